import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from ase.units import Bohr
from command import ase_ead
from molecules import from_smiles, liquid
from pyscf import dft

from ase_ead import EADError
from ase_ead.chemistry import Topology
from ase_ead.dft.molecules import solve
from ase_ead.dft.projection import project
from ase_ead.dft.wavefunction import Wavefunction, build_system
from ase_ead.workflows.label import label

pytestmark = pytest.mark.filterwarnings("ignore:Function int1e_r")


def labels_of(frames, folder, **options):
    ase.io.write(folder / "in.extxyz", frames)
    campaign = label([folder / "in.extxyz"], folder / "out", jobs=1, **options)
    return campaign, [ase.io.read(path) for path in (folder / "out").iterdir()]


def quick_ground_state(atoms):
    scf = dft.RKS(build_system(atoms, "gth-szv"), xc="lda").density_fit(auxbasis="def2-universal-jfit")
    scf.grids.level = 0
    return scf.run(conv_tol=1e-5)


@pytest.mark.parametrize("smiles", ["O.O", "C[N+](=O)[O-]", "CS(C)=O", "FC(Cl)=O", "c1cc[nH]c1"])
def test_eads_are_neutral_and_sum_to_pyscfs_dipole(smiles):
    atoms = from_smiles(smiles, 0.03) if "." not in smiles else molecule("H2O") + molecule("H2O")
    atoms.positions[3:] += 2.0 * ("." in smiles)
    atoms.translate([20, -30, 10])
    scf = quick_ground_state(atoms)
    result = project(
        atoms, Topology.from_atoms(atoms), Wavefunction(scf.mol, scf.mo_coeff[:, scf.mo_occ > 0], "")
    )
    expected = scf.dip_moment(unit="au", verbose=0) * Bohr
    np.testing.assert_allclose(result.atomic_dipoles.sum(axis=0), expected, atol=1e-6)
    assert np.abs(result.charges).max() < 1e-8


def test_orbitals_that_are_not_the_ground_state_are_refused():
    atoms = molecule("C2H4")
    scf, topology = quick_ground_state(atoms), Topology.from_atoms(atoms)
    with pytest.raises(EADError, match="does not match the bond graph"):
        project(atoms, topology, Wavefunction(scf.mol, scf.mo_coeff[:, [0, 1, 2, 3, 4, 6]], ""))
    with pytest.raises(EADError, match="not orthonormal"):
        project(atoms, topology, Wavefunction(scf.mol, scf.mo_coeff[::-1, :6], ""))


def test_the_command_labels_reports_failures_and_resumes(tmp_path):
    water = molecule("H2O", info={"name": "water"})
    ase.io.write(tmp_path / "in.extxyz", [water, from_smiles("[CH3]")])
    first = ase_ead("label", tmp_path / "in.extxyz", "--out", tmp_path / "out")
    assert (first.returncode, first.stdout.split(",")[0]) == (1, "1 frames labelled")
    assert "frame 1: An ion, a radical or missing hydrogens at atom C0" in first.stderr
    (path,) = (tmp_path / "out").iterdir()
    found = ase.io.read(path)
    assert (found.info["name"], found.info["gauge"], found.info["level"][:8]) == ("water", 1, "BLYP/GTH")
    expected = solve(water).dip_moment(unit="au", verbose=0) * Bohr
    np.testing.assert_allclose(found.arrays["ead"].sum(axis=0), expected, atol=1e-6)
    np.testing.assert_allclose(found.get_dipole_moment(), expected, atol=1e-6)
    assert expected[2] < 0  # the hydrogens of ASE's water lie towards -z

    again = label([tmp_path / "in.extxyz", path], tmp_path / "out")
    assert (again.found, again.labelled, len(again.failures)) == (1, 0, 1)


@pytest.mark.parametrize("pbc", [False, pytest.param(True, marks=pytest.mark.needs("cp2k.ssmp"))])
def test_an_unconverged_frame_never_becomes_a_label(tmp_path, pbc):
    campaign, written = labels_of(molecule("H2O", cell=[6] * 3, pbc=pbc), tmp_path, max_cycles=2)
    assert not written
    assert "did not converge in 2 cycles" in campaign.failures[0]


@pytest.mark.needs("cp2k.ssmp")
@pytest.mark.parametrize("index", range(3))
def test_liquid_cells_have_their_reference_dipoles(tmp_path, index):
    atoms = liquid(index)
    atoms.wrap()
    _, (found,) = labels_of(atoms, tmp_path)
    np.testing.assert_allclose(found.arrays["ead"].sum(axis=0), atoms.info["reference_dipole"], atol=0.02)


@pytest.mark.needs("cp2k.ssmp")
def test_cp2k_in_a_skewed_left_handed_cell_agrees_with_pyscf(tmp_path):
    """The reference is the isolated molecule in the same basis; its images polarise it a little."""
    atoms = from_smiles("FCCl", 0.02)
    scf = solve(atoms, basis="gth-dzvp-molopt-sr")
    expected = project(
        atoms, Topology.from_atoms(atoms), Wavefunction(scf.mol, scf.mo_coeff[:, scf.mo_occ > 0], "")
    )
    boxed = Atoms(atoms, cell=[[9, 1, 0], [12, 10, 2], [1, -2, -9]], pbc=True)
    boxed.wrap()
    _, (found,) = labels_of(boxed, tmp_path)
    np.testing.assert_allclose(found.arrays["ead"], expected.atomic_dipoles, atol=0.005)


def test_what_dft_cannot_do_is_reported_at_once(tmp_path):
    large = liquid() * (2, 1, 1)
    large.pbc = False
    campaign, written = labels_of([molecule("H2O", cell=[9] * 3, pbc=(1, 1, 0)), large], tmp_path)
    assert not written
    assert any("Slabs and wires" in failure for failure in campaign.failures)
    assert any("252 atoms are over the limit of 150" in failure for failure in campaign.failures)


def test_a_missing_cp2k_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("sys.executable", str(tmp_path / "python"))
    with pytest.raises(EADError, match="conda install -c conda-forge"):
        labels_of(liquid(), tmp_path)


def test_born_charges_by_finite_fields_are_the_derivative_of_the_dipole(tmp_path):
    """The reference is a central difference of PySCF's dipole, with no field."""
    atoms = from_smiles("OCl", 0.03)
    labels_of(atoms, tmp_path)
    campaign, (found,) = labels_of([atoms, liquid()], tmp_path, bec=True)
    assert campaign.labelled == 1 and "only on molecules and clusters" in campaign.failures[0]
    step = 0.003 * np.random.default_rng(0).normal(size=(3, 3))
    ahead, behind = (
        solve(Atoms(atoms.numbers, atoms.positions + sign * step)).dip_moment(unit="au", verbose=0) * Bohr
        for sign in (1, -1)
    )
    change = np.einsum("iab,ib->a", found.arrays["bec"].reshape(-1, 3, 3), step)
    np.testing.assert_allclose(change, (ahead - behind) / 2, atol=0.01 * 0.003)
    assert np.linalg.norm(change) > 0.1 * 0.003
    assert labels_of(atoms, tmp_path, bec=True)[0].found == 1
