"""`ase-ead dipoles` and `ase-ead spectrum` on trajectories. The calculator and the accumulator are the references."""

import csv
from functools import cache
from itertools import accumulate

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from command import ase_ead
from molecules import DATA, from_smiles, skewed_mixture
from processes import KELVIN, UNIT_VARIANCE, VOLUME, Lorentz, dipoles, filled
from scipy.spatial.transform import Rotation
from trajectories import WRITERS, ipi, refused, run, waters, with_mdtraj, write

from ase_ead import DielectricAccumulator, EADCalculator
from ase_ead.chemistry import Topology
from ase_ead.engines.constraints import Constraints
from ase_ead.engines.phonopy import nac_params, write_born
from ase_ead.engines.species import find_species
from ase_ead.engines.stream import Dipoles
from ase_ead.engines.terms import Terms
from ase_ead.engines.trajectory import open_trajectory
from ase_ead.workflows.dipoles import write_dipoles
from ase_ead.workflows.spectrum import compute_spectrum

FRAMES = run(16)
calculator = cache(EADCalculator)


def of_calculator(frames):
    return np.array([calculator().get_dipole_moment(atoms) for atoms in frames])


expected = cache(lambda: of_calculator(FRAMES))


def rows(path):
    return np.loadtxt(path, delimiter=",", skiprows=1, ndmin=2)


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_dipoles_of_the_calculator(tmp_path, name):
    write_dipoles(
        open_trajectory(*write(tmp_path, name, FRAMES[:3]), frame_interval_fs=2), tmp_path / "a.csv"
    )
    table = rows(tmp_path / "a.csv")
    np.testing.assert_allclose(table[:, 1], [0, 2, 4])
    np.testing.assert_allclose(table[:, 2:5], expected()[:3], atol=1e-4)
    np.testing.assert_allclose(table[:, 5], [atoms.get_volume() for atoms in FRAMES[:3]], rtol=1e-5)


def test_atoms_may_move_by_lattice_vectors_and_beads_are_averaged(tmp_path):
    moved, other = [atoms.copy() for atoms in FRAMES[:3]], run(3, seed=1)
    for seed, atoms in enumerate(moved):
        atoms.positions += np.random.default_rng(seed).integers(-9, 9, (17, 3)) @ atoms.cell
    write_dipoles(open_trajectory(write(tmp_path, "run.extxyz", moved)[0]), tmp_path / "a.csv")
    np.testing.assert_allclose(rows(tmp_path / "a.csv")[:, 2:5], expected()[:3], atol=1e-4)
    paths = [tmp_path / f"run.pos_{bead}.xyz" for bead in (0, 1)]
    ipi(paths[0], FRAMES[:4], units="angstrom")
    ipi(paths[1], other, bead=1, units="angstrom")
    written = write_dipoles(open_trajectory(paths), tmp_path / "a.csv")
    np.testing.assert_allclose(
        rows(tmp_path / "a.csv")[:, 2:5], (expected()[:3] + of_calculator(other)) / 2, atol=1e-4
    )
    assert "only some beads' files reach" in written.warnings[0]


def test_the_command_gives_water_its_sign_and_unit(tmp_path):
    ase.io.write(tmp_path / "water.xyz", molecule("H2O"), format="xyz")  # its hydrogens lie below the oxygen
    done = ase_ead("dipoles", "water.xyz", "--out", "water.csv", "--atomic", "--bec", cwd=tmp_path)
    assert done.stdout == "Frames: 1. Dipoles in e·Å: water.csv, water.atoms.extxyz\n"
    assert "time_fs is nan" in done.stderr
    assert (tmp_path / "water.csv").read_text().startswith("step,time_fs,Mx,My,Mz,volume\n")
    # 1.855 D is measured (CRC Handbook).
    np.testing.assert_allclose(rows(tmp_path / "water.csv")[0, 2:5], [0, 0, -0.386], atol=0.1)


def test_atomic_dipoles_and_born_charges_for_viewers(tmp_path):
    atoms = FRAMES[0].copy()
    atoms.rotate(50, (1, 2, 3), rotate_cell=True)
    trajectory = open_trajectory(write(tmp_path, "run.traj", [atoms])[0])
    for suffix in "extxyz", "lammpstrj":
        write_dipoles(
            trajectory, tmp_path / "a.csv", atomic=True, bec=True, atoms_out=tmp_path / f"a.{suffix}"
        )
    read = ase.io.read(tmp_path / "a.extxyz")
    born = calculator().get_born_charges(atoms)
    assert np.abs(born - born.swapaxes(1, 2)).max() > 0.01
    np.testing.assert_allclose(read.arrays["bec"].reshape(-1, 3, 3), born, atol=1e-4)
    np.testing.assert_allclose(read.arrays["dipoles"], calculator().get_atomic_dipoles(atoms), atol=1e-5)

    read, columns = (
        ase.io.read(tmp_path / "a.lammpstrj"),
        np.loadtxt(tmp_path / "a.lammpstrj", skiprows=9, usecols=range(6, 19)),
    )
    np.testing.assert_allclose(read.cell, FRAMES[0].cell, atol=1e-6)
    np.testing.assert_allclose(columns[:, :3], calculator().get_atomic_dipoles(FRAMES[0]), atol=1e-4)
    np.testing.assert_allclose(
        columns[:, 4:].reshape(-1, 3, 3), calculator().get_born_charges(FRAMES[0]), atol=1e-3
    )
    assert abs(columns[:, 3].sum()) < 1e-5


def test_a_refused_frame_keeps_the_work_before_it_and_earlier_files(tmp_path):
    broken = FRAMES[3].copy()
    broken.positions[-1] += 1.5
    trajectory = open_trajectory(path := write(tmp_path, "run.extxyz", [*FRAMES[:3], broken])[0])
    (out := tmp_path / "a.csv").write_text("earlier")
    with refused(
        "run.extxyz: At step 12: The bond .* has broken.*--last-step.*The 3 frames before are in .*a.partial.csv"
    ):
        write_dipoles(trajectory, out)
    assert out.read_text() == "earlier"
    np.testing.assert_allclose(rows(tmp_path / "a.partial.csv")[:, 2:5], expected()[:3], atol=1e-4)
    with refused("a file that this job uses already"):
        write_dipoles(trajectory, out, atoms_out=path)


def test_ions_are_refused_by_name(tmp_path):
    ase.io.write(tmp_path / "a.xyz", waters() + Atoms("Na", [[1, 3, 3]]))
    with refused("not atom Na6"):
        write_dipoles(open_trajectory(tmp_path / "a.xyz"), tmp_path / "a.csv")


def test_constrained_bonds_are_noticed(tmp_path):
    def rigid(trajectory):
        constraints = Constraints(trajectory.topology)
        for frame in trajectory:
            constraints.add(frame)
        return constraints.rigid(), constraints.warnings()

    kinds, [warning] = rigid(open_trajectory(DATA / "gromacs/md.xtc", DATA / "gromacs/md.gro"))
    assert kinds == ["H–O–H", "O–H"]
    assert "the H–O–H bend (near 1650 cm⁻¹), the O–H stretch (3200 to 3700 cm⁻¹)" in warning
    assert rigid(open_trajectory(*write(tmp_path, "run.xtc", FRAMES))) == ([], [])
    held = [atoms.copy() for atoms in FRAMES]
    for atoms in held:
        for hydrogen in 14, 15, 16:
            atoms.set_distance(11, hydrogen, 1.09, fix=0, mic=True)
    assert rigid(open_trajectory(*write(tmp_path, "run.traj", held)))[0] == ["C–H"]


def test_a_spectrum_resumes_is_split_and_has_a_table_beside_it(tmp_path, no_drawing):
    first, top = write(tmp_path, "run.xtc", FRAMES[:10], "a")
    second, _ = write(tmp_path, "run.xtc", FRAMES[8:], "b")
    options = {"top": top, "temperature_K": 300, "split": True, "volume": 1000}
    compute_spectrum([first], tmp_path / "out", **options | {"volume": None})
    results = compute_spectrum([first, second, f"TIP4P={DATA}/gromacs/Mtot.xvg"], tmp_path / "out", **options)
    np.testing.assert_allclose(rows(tmp_path / "out/dipoles.csv")[:, 2:5], expected(), atol=1e-4)
    reference = DielectricAccumulator(2, 300, results.spectrum.eps_inf)
    reference.extend(expected(), [atoms.get_volume() for atoms in FRAMES])
    np.testing.assert_allclose(results.spectrum.epsilon, reference.spectrum().epsilon, rtol=1e-3)
    assert results.summary["compared"]["TIP4P"]["eps_inf"] == pytest.approx(results.spectrum.eps_inf)
    assert any("no bulk liquid" in warning for warning in results.summary["warnings"])
    with (tmp_path / "out/spectrum-parts.csv").open() as file:
        parts = list(csv.DictReader(file))
    own, cross = (
        [float(row["eps_imag"]) for row in parts if row["part"] == name] for name in ("self", "cross")
    )
    np.testing.assert_allclose(np.add(own, cross), results.spectrum.epsilon.imag, rtol=1e-5)
    assert {"self H2O", "cross C2H4O2 with C2H3N"} < {row["part"] for row in parts}


def test_frames_every_picosecond_give_the_static_value_and_the_relaxation(tmp_path, no_drawing):
    """One rigid water in Debye's rotational diffusion: τ = 1/(2D), and ε - ε∞ = μ²/(3 ε₀ V k_B T)."""
    water, count, time_ps = molecule("H2O", cell=[np.cbrt(VOLUME)] * 3, pbc=True), 2000, 4
    turns = Rotation.from_rotvec(np.random.default_rng(0).normal(0, np.sqrt(1 / time_ps), (count, 3)))
    path = accumulate(turns.as_matrix(), np.matmul)
    frames = [Atoms(water, positions=water.positions @ turn.T + 5) for turn in path]
    with_mdtraj(tmp_path / "a.trr", frames, np.arange(count))
    results = compute_spectrum(
        [tmp_path / "a.trr"], tmp_path / "out", elements="O,H,H", temperature_K=KELVIN, split=True
    )
    spectrum, squared = results.spectrum, (of_calculator([water]) ** 2).sum()
    assert spectrum.static - spectrum.eps_inf == pytest.approx(squared / (3 * UNIT_VARIANCE), rel=0.03)
    assert spectrum.relaxation_time_ps == pytest.approx(time_ps, rel=0.2)
    assert results.summary["constrained_bonds"] == ["H–O–H", "O–H"]


def test_a_fault_late_in_a_file_is_found_before_any_work(tmp_path):
    path, _ = write(tmp_path, "run-pos-1.xyz", FRAMES[:12] + FRAMES[13:])
    with refused("the time steps are uneven"):
        compute_spectrum([path], tmp_path / "out", temperature_K=300)
    with refused("A spectrum needs 8 frames, and .* has 3"):
        compute_spectrum([path], tmp_path / "out", temperature_K=300, first_step=50)
    assert not (tmp_path / "out").exists()


def test_a_restart_on_another_path_puts_no_jump_into_the_spectrum(tmp_path, no_drawing):
    frames = run(20)
    for atoms in frames[10:]:
        atoms.positions *= -1
    paths = [
        write(tmp_path, "run.extxyz", part, name)[0]
        for name, part in (("a", frames[:10]), ("b", frames[10:]))
    ]
    results = compute_spectrum(paths, tmp_path / "out", temperature_K=300, frame_interval_fs=2)
    assert any("2 pieces are pooled" in warning for warning in results.summary["warnings"])


def test_isomers_are_species_of_their_own():
    atoms = Atoms()
    for place, smiles in enumerate(["CCO", "COC", "OCC", "O"]):
        atoms += Atoms(part := from_smiles(smiles), positions=part.positions + 9 * place)
    species = find_species(Topology.from_atoms(atoms))
    assert (species.names, species.of_molecules.tolist()) == (["C2H6O", "C2H6O #2", "H2O"], [0, 1, 0, 2])


def test_self_and_cross_terms_of_molecules_with_a_known_correlation():
    """Each of 40 waters has a line of its own at 10 THz. At 30 THz all move as one, and an HF against them."""
    atoms = waters(40) + Atoms("HF", [[0, 3, 3], [0.92, 3, 3]])
    count, together = 4000, dipoles([Lorentz(0.01, 30, 2)], 0, 4000, 2)
    atomic = np.zeros((count, len(atoms), 3))
    for water in range(40):
        atomic[:, 3 * water] = dipoles([Lorentz(1, 10, 2)], water + 1, count, 2)
        atomic[:, 3 * water + 1] = together
    atomic[:, -1] = -10 * together
    terms, resumed = (Terms(Topology.from_atoms(atoms), 2) for _ in range(2))
    terms.extend(Dipoles(None, None, None, atomic=atomic[:1500]))
    resumed.restore(terms.state())
    resumed.extend(Dipoles(None, None, None, atomic=atomic[1500:]))
    spectrum = filled(atomic.sum(axis=1), 2).spectrum()
    parts, f = resumed.parts(spectrum), spectrum.frequency_THz

    def strength(name, low, high):  # Δε = (2/π) ∫ ε″/f df
        return 2 / np.pi * (parts[name].eps_imag * spectrum.bandwidth_THz / f)[(low < f) & (f < high)].sum()

    assert strength("self H2O", 0, 20) == pytest.approx(40, rel=0.1)
    assert strength("cross H2O", 0, 20) == pytest.approx(0, abs=8)
    one = strength("self HF", 25, 35) / 100
    assert one == pytest.approx(0.01, rel=0.35)
    assert strength("cross H2O", 25, 35) == pytest.approx(40 * 39 * one, rel=0.05)
    assert strength("cross H2O with HF", 25, 35) == pytest.approx(-2 * 40 * 10 * one, rel=0.05)
    assert not parts["cross HF"].eps_imag.any()


def test_born_charges_reach_phonopy_in_its_order(tmp_path):
    """A long wave's field acts through q·Z, the change of the dipole along q, here from finite differences."""
    from phonopy import Phonopy
    from phonopy.file_IO import parse_BORN
    from phonopy.structure.atoms import PhonopyAtoms

    atoms = skewed_mixture()
    cell = PhonopyAtoms(atoms.get_chemical_symbols(), cell=atoms.cell[:], positions=atoms.positions)
    phonon = Phonopy(cell, np.eye(3, dtype=int), primitive_matrix="P")
    phonon.force_constants = np.zeros((17, 17, 3, 3))
    phonon.nac_params = parameters = nac_params(phonon, eps_inf=2, calculator=calculator())
    phonon.run_qpoints([[0, 0, 0]], nac_q_direction=atoms.cell[:] @ [0, 0, 1], with_dynamical_matrices=True)
    shifted = [
        Atoms(atoms, positions=atoms.positions + d * np.eye(51)[k].reshape(-1, 3))
        for k in range(3)
        for d in (0.005, -0.005)
    ]
    charge = -np.diff(of_calculator(shifted)[:, 2].reshape(3, 2))[:, 0] / 0.01
    block = 4 * np.pi * 14.39965 / (2 * atoms.get_volume()) * np.outer(charge, charge) / phonon.masses[0]
    np.testing.assert_allclose(
        phonon.qpoints.dynamical_matrices[0, :3, :3].real, block, atol=0.02 * block.max()
    )

    write_born(tmp_path / "BORN", phonon, eps_inf=2, calculator=calculator())
    read = parse_BORN(phonon.primitive, filename=tmp_path / "BORN")
    np.testing.assert_allclose(read["born"], parameters["born"], atol=1e-6)
    np.testing.assert_allclose(read["dielectric"], 2 * np.eye(3))
    with refused("eps_inf is no electronic permittivity"):
        nac_params(phonon, eps_inf=[2, 2], calculator=calculator())
