import ase.io
import numpy as np
import pytest
import scipy.linalg
import torch
from ase import Atoms
from ase.build import molecule
from ase.units import Bohr
from hypothesis import given
from hypothesis import strategies as st
from molecules import DATA, FUNCTIONAL_GROUPS, from_smiles
from pyscf import gto
from scipy.spatial.transform import Rotation

from ase_ead import EADError
from ase_ead.chemistry import Topology
from ase_ead.huckel import HuckelModel, basis, orbitals


def model_ead(atoms):
    return (
        HuckelModel(Topology.from_atoms(atoms)).atomic_dipoles(torch.tensor(atoms.positions)[None])[0].numpy()
    )


def test_integrals_are_pyscfs():
    centres, exponents = np.array([[0.1, -0.2, 0.3], [0.9, 0.5, -0.4]]), [0.3, 0.5]
    shells = {name: [[0, [e, 1]], [1, [e, 1]]] for name, e in zip("CO", exponents, strict=True)}
    mol = gto.M(atom=list(zip("CO", centres / Bohr, strict=True)), unit="bohr", basis=shells)
    overlap, moments = basis.integrals(
        torch.eye(4, dtype=torch.float64).repeat(2, 1),
        torch.tensor(centres.repeat(4, axis=0)),
        torch.tensor(np.repeat(exponents, 4) / Bohr**2),
    )
    np.testing.assert_allclose(overlap, mol.intor("int1e_ovlp"), atol=1e-12)
    np.testing.assert_allclose(moments.permute(2, 0, 1), mol.intor("int1e_r") * Bohr, atol=1e-12)


@pytest.mark.parametrize("degrees", [55, 104.5, 180])
def test_hybrids_are_scipys_polar_factor(degrees):
    arms = np.zeros((4, 3))
    arms[0, 0], arms[1, :2] = 1.1, 1.4 * np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    raw = np.column_stack([np.ones(2), 3**0.5 * arms[:2] / [[1.1], [1.4]]])
    found = basis.hybrids(torch.tensor(arms), torch.tensor([1.0, 1, 0, 0], dtype=torch.float64))
    np.testing.assert_allclose(found, np.vstack([scipy.linalg.polar(raw)[0], np.zeros((2, 4))]), atol=1e-9)


def test_bonding_orbital_is_scipys_lowest_eigenvector():
    overlap = np.array([[1, 0.6], [0.6, 1]])
    hamiltonian = np.array([[-13.6, -14.8], [-14.8, -19.2]])
    found = orbitals.bonding_orbital(torch.tensor(hamiltonian), torch.tensor(overlap))
    np.testing.assert_allclose(
        found[:, 0], np.abs(scipy.linalg.eigh(hamiltonian, overlap)[1][:, 0]), atol=1e-12
    )


def test_isometry_of_a_two_centre_bond_is_the_papers():
    x, members = torch.tensor([[0.3], [0.8]], dtype=torch.float64), torch.eye(2, dtype=torch.float64)
    found = orbitals.isometry(x, 0, members, torch.tensor([0.5, 0.5], dtype=torch.float64))
    np.testing.assert_allclose(found, [[0.5**0.5]] * 2, atol=1e-9)


def test_a_full_atom_is_the_limit_of_a_large_lambda():
    """The reference is the plain fixed-point iteration with scipy's polar factor, at λ = 1e7."""
    x = np.random.default_rng(1).normal(size=(5, 3))
    scale = np.array([1e7, 1, 1, 1, 1])
    for _ in range(500):
        expected = scipy.linalg.polar(scale[:, None] * x)[0]
        scale[1:] *= (0.5 / (expected[1:] ** 2).sum(axis=1)) ** 0.5
    identity = torch.eye(4, dtype=torch.float64)
    found = orbitals.isometry(torch.tensor(x), 1, identity, identity.diagonal() / 2)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("smiles", FUNCTIONAL_GROUPS)
def test_derivatives_match_finite_differences_at_the_minimum_and_off_it(smiles):
    atoms = from_smiles(smiles)
    model = HuckelModel(Topology.from_atoms(atoms))
    positions = torch.tensor(
        np.stack([atoms.positions, from_smiles(smiles, 0.04).positions]), requires_grad=True
    )
    weights, direction = torch.tensor(np.random.default_rng(0).normal(size=(2, *positions.shape)))
    (gradient,) = torch.autograd.grad((model.atomic_dipoles(positions) * weights).sum(), positions)
    plus, minus = (model.atomic_dipoles(positions.detach() + step * direction) for step in (1e-5, -1e-5))
    expected = ((plus - minus) * weights).sum((1, 2)) / 2e-5
    np.testing.assert_allclose((gradient * direction).sum((1, 2)), expected, atol=1e-4)


@given(st.sampled_from(FUNCTIONAL_GROUPS), st.integers(0, 2**31), st.booleans())
def test_eads_follow_rotation_reflection_translation_and_order(smiles, seed, mirror):
    rng = np.random.default_rng(seed)
    atoms = from_smiles(smiles, 0.03, seed)
    turn, order = Rotation.random(rng=rng).as_matrix() * (-1 if mirror else 1), rng.permutation(len(atoms))
    moved = Atoms(atoms.numbers[order], atoms.positions[order] @ turn.T + rng.normal(0, 50, 3))
    np.testing.assert_allclose(model_ead(moved), model_ead(atoms)[order] @ turn.T, atol=1e-7)


def test_directions_are_the_papers():
    """The paper's EADs point to the bond on H and to the ring's centre on C; its sign is the reverse of ours."""
    benzene = molecule("C6H6")
    outward = (model_ead(benzene) * benzene.positions).sum(axis=1) / np.linalg.norm(benzene.positions, axis=1)
    assert (outward > 0.05).all()
    np.testing.assert_allclose(np.linalg.norm(model_ead(benzene), axis=1), outward, atol=1e-5)


def test_the_gauge_has_not_moved():
    """Stored labels and models depend on these values, which gauge 1 gave when it was frozen."""
    for atoms in ase.io.read(DATA / "gauge_1.extxyz", ":"):
        np.testing.assert_allclose(model_ead(atoms), atoms.arrays["model_ead"], atol=1e-6)


def test_a_flat_methane_is_refused():
    atoms = Atoms("CH4", 1.1 * np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0]]))
    with pytest.raises(EADError, match="bond angles are impossible at atom C0"):
        model_ead(atoms)
