"""The frame stream, through ASE's dynamics."""

import numpy as np
import pytest
from ase import Atoms, units
from ase.build import molecule
from ase.calculators.lj import LennardJones
from ase.md.nptberendsen import NPTBerendsen
from ase.md.verlet import VelocityVerlet
from ase.optimize import BFGS
from molecules import DATA, from_smiles

from ase_ead import DielectricAccumulator, DielectricObserver, EADCalculator, EADError
from ase_ead.chemistry import Topology
from ase_ead.dielectric.archive import read_archive
from ase_ead.engines.history import History
from ase_ead.engines.refraction import estimate_eps_inf
from ase_ead.network import load_model, save_model


def drifting():
    """Two waters whose atoms drift slowly, under forces too weak to matter."""
    atoms = molecule("H2O") + molecule("H2O")
    atoms.positions[3:] += 3
    atoms.cell, atoms.pbc = [[6, 0, 0], [1, 6, 0], [0, 1, 6]], True
    atoms.set_velocities(np.random.default_rng(0).normal(0, 0.01, (6, 3)))
    atoms.calc = LennardJones(epsilon=1e-6, sigma=0.5, rc=2.5)
    return atoms


def verlet(atoms, timestep_fs=0.5):
    return VelocityVerlet(atoms, timestep_fs * units.fs)


def table(path):
    return np.loadtxt(path, delimiter=",", skiprows=1, ndmin=2)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    path = tmp_path_factory.mktemp("unbroken") / "dipoles.csv"
    dyn = verlet(drifting())
    observer = DielectricObserver(dyn, temperature_K=300, dipole_file=path)
    dyn.run(40)
    return table(path), observer.spectrum()


def test_npt_frames_are_the_calculators_dipoles_every_2_fs(tmp_path):
    atoms, calculator, expected = drifting(), EADCalculator(), []
    dyn = NPTBerendsen(atoms, 0.5 * units.fs, temperature_K=3, pressure_au=0.1, compressibility_au=20)
    observer = DielectricObserver(dyn, temperature_K=300, eps_inf=1.8, dipole_file=tmp_path / "d.csv")
    dyn.attach(lambda: expected.append([*calculator.get_property("dipole", atoms), atoms.get_volume()]), 4)
    dyn.run(40)
    rows, expected = table(tmp_path / "d.csv"), np.array(expected)
    assert (tmp_path / "d.csv").read_text().startswith("step,time_fs,Mx,My,Mz,volume\n")
    np.testing.assert_array_equal(rows[:, :2], [[4 * k, 2 * k] for k in range(11)])
    np.testing.assert_allclose(rows[:, 2:], expected, atol=1e-4)
    assert np.ptp(expected[:, 3]) > 1
    by_hand = DielectricAccumulator(2, 300, 1.8)
    by_hand.extend(expected[:, :3], expected[:, 3])
    np.testing.assert_allclose(observer.spectrum().epsilon, by_hand.spectrum().epsilon, atol=1e-5)


def test_no_frame_is_doubled_or_dropped_however_the_run_is_cut(tmp_path, unbroken):
    atoms, path = drifting(), tmp_path / "d.csv"
    dyn = verlet(atoms)
    observer = DielectricObserver(dyn, temperature_K=300, dipole_file=path)
    dyn.run(0)
    dyn.run(8)  # ASE repeats step 0
    dyn.nsteps = 0
    dyn.run(5)
    observer.attach(dyn := verlet(atoms))
    dyn.run(7)
    observer.save(tmp_path / "saved.npz")
    restart = atoms.copy()
    dyn.run(9)  # lost in a crash
    restart.calc = drifting().calc
    observer = DielectricObserver(
        dyn := verlet(restart), 300, dipole_file=path, resume=tmp_path / "saved.npz"
    )
    dyn.run(20)
    np.testing.assert_allclose(table(path), unbroken[0], atol=1e-5)
    np.testing.assert_allclose(observer.spectrum().epsilon, unbroken[1].epsilon, atol=1e-5)
    with pytest.raises(EADError, match="another value of temperature_K"):
        DielectricObserver(dyn, 350, dipole_file=path, resume=tmp_path / "saved.npz")


def test_a_jump_between_dynamics_starts_a_new_run():
    atoms = drifting()
    observer = DielectricObserver(dyn := verlet(atoms), 300)
    dyn.run(40)
    smooth = observer.spectrum().epsilon.imag.max()
    atoms.rotate(180, "x", rotate_cell=True)
    observer.attach(dyn := verlet(atoms))
    dyn.run(40)
    assert observer.accumulator.samples == 22
    assert observer.spectrum().epsilon.imag.max() < 3 * smooth


def test_a_checkpoint_of_format_1_still_resumes(tmp_path):
    """It was saved after 40 steps. Which model it names is beside the point."""
    atoms = drifting()
    atoms.positions = read_archive(DATA / "observer-1.npz", "observer")["positions"]
    observer = DielectricObserver(dyn := verlet(atoms), 300, resume=DATA / "observer-1.npz")
    dyn.run(8)
    assert observer.spectrum().duration_ps == pytest.approx(13 * 0.002)


def test_the_model_of_the_atoms_calculator_is_used(tmp_path, unbroken):
    other = load_model()
    for parameter in other.network.parameters():
        parameter *= 0.5
    save_model(tmp_path / "other.safetensors", other)
    atoms = drifting()
    atoms.calc = EADCalculator(tmp_path / "other.safetensors", forces=atoms.calc)
    DielectricObserver(dyn := verlet(atoms), 300, dipole_file=tmp_path / "d.csv")
    dyn.run(0)
    np.testing.assert_allclose(table(tmp_path / "d.csv")[0, 2:5], atoms.get_dipole_moment(), atol=1e-5)
    assert np.abs(atoms.get_dipole_moment() - unbroken[0][0, 2:5]).max() > 1e-3


def test_a_broken_bond_is_named_and_every_frame_before_it_is_kept(tmp_path):
    atoms = drifting()
    outwards = atoms.get_distance(0, 1, vector=True) / atoms.get_distance(0, 1)
    atoms.set_velocities(np.outer([0, 1, 0, 0, 0, 0], outwards) * 0.024 / units.fs)  # 0.5 Å after 21 fs
    observer = DielectricObserver(dyn := verlet(atoms), 300, dipole_file=tmp_path / "d.csv")
    with pytest.raises(EADError, match=r"At step 44: The bond between .* has broken"):
        dyn.run(60)
    assert table(tmp_path / "d.csv")[:, 0].tolist() == list(range(0, 44, 4))
    assert observer.spectrum().duration_ps == pytest.approx(0.022)


@pytest.mark.parametrize(("timestep_fs", "interval_fs"), [(0.3, 1.8), (1, 2), (3, 3)])
def test_default_sampling(timestep_fs, interval_fs):
    observer = DielectricObserver(verlet(drifting(), timestep_fs), 300)
    assert observer.accumulator.settings.frame_interval_fs == interval_fs


def test_refusals(tmp_path):
    (tmp_path / "d.csv").write_text("mine")
    with pytest.raises(EADError, match="overwrite=True"):
        DielectricObserver(verlet(drifting()), 300, dipole_file=tmp_path / "d.csv")
    assert (tmp_path / "d.csv").read_text() == "mine"
    with pytest.raises(EADError, match="needs a bulk liquid"):
        DielectricObserver(verlet(molecule("H2O")), 300)
    with pytest.raises(EADError, match="BFGS has no time step"):
        DielectricObserver(BFGS(drifting()), 300)
    with pytest.raises(EADError, match="whole number of steps"):
        DielectricObserver(verlet(drifting()), 300, interval=2.5)
    observer = DielectricObserver(dyn := verlet(drifting()), 300)
    with pytest.raises(EADError, match="other atoms"):
        observer.attach(verlet(Atoms("Ar")))
    dyn.dt *= 2
    with pytest.raises(EADError, match=r"changed from 0\.5 to 1 fs"):
        dyn.run(1)


# Densities and sodium-line indices at 20 °C: CRC Handbook, "Physical constants of organic compounds".
@pytest.mark.parametrize(
    ("smiles", "density", "index"),
    [
        ("O", 0.998, 1.333),
        ("c1ccccc1", 0.877, 1.501),
        ("CC(C)=O", 0.790, 1.359),
        ("CC#N", 0.786, 1.344),
        ("ClC(Cl)Cl", 1.483, 1.446),
        ("CS(C)=O", 1.101, 1.479),
    ],
)
def test_the_default_eps_inf_is_near_the_measured_index(smiles, density, index):
    atoms = from_smiles(smiles)
    volume = atoms.get_masses().sum() / density / 0.602214
    assert estimate_eps_inf(Topology.from_atoms(atoms), volume) == pytest.approx(0.98 * index**2, rel=0.03)


def test_the_history_stays_small_and_even():
    history, samples = History(), np.random.default_rng(0).normal(size=(100_000, 3))
    for piece in np.array_split(np.arange(len(samples)), 37):
        history.extend(piece + 1.0, samples[piece])
    kept = history.rows[:, 0].astype(int)
    assert 1000 < len(kept) <= 2048 and set(np.diff(kept)) == {kept[0]}
    np.testing.assert_array_equal(history.rows[:, 1:4], samples[kept - 1])
    assert history.rows[-1, 4] == pytest.approx((samples[: kept[-1]] ** 2).sum(axis=1).mean())
