import numpy as np
import pytest
import torch
from ase import Atoms
from ase.build import bulk, graphene, molecule
from hypothesis import given
from hypothesis import strategies as st
from molecules import FUNCTIONAL_GROUPS, from_smiles, liquid, skewed_mixture
from rdkit import Chem

from ase_ead import EADError
from ase_ead.chemistry import NeighbourSearch, Topology, reduce_cell


@pytest.mark.parametrize("smiles", FUNCTIONAL_GROUPS)
def test_bonds_are_rdkits(smiles):
    mol = Chem.AddHs(Chem.MolFromSmiles(smiles))
    expected = sorted(sorted([b.GetBeginAtomIdx(), b.GetEndAtomIdx()]) for b in mol.GetBonds())
    assert Topology.from_atoms(from_smiles(smiles, rattle=0.04)).bonds.tolist() == expected


@pytest.mark.parametrize(
    ("smiles", "subsystems"),
    [
        ("CC", []),
        ("CO", [[1]]),
        ("C=CCC=C", [[0, 1], [3, 4]]),
        ("C=CC=CC", [[0, 1, 2, 3]]),
        ("CNc1ccccc1", [[1, 2, 3, 4, 5, 6, 7]]),
        ("CS(C)(=O)=O", [[3], [4]]),
    ],
)
def test_pi_subsystems_follow_conjugation(smiles, subsystems):
    found = Topology.from_atoms(from_smiles(smiles)).electrons.subsystems
    assert [atoms.tolist() for atoms in found] == subsystems


@given(st.integers(0, 2**31))
def test_molecules_are_made_whole_from_any_images(seed):
    atoms = skewed_mixture()
    moved = atoms.copy()
    moved.positions += np.random.default_rng(seed).integers(-40, 40, (len(atoms), 3)) @ atoms.cell
    topology = Topology.from_atoms(moved)
    whole, _ = topology.make_whole(moved.positions, moved.cell.array)
    assert topology.molecules.tolist() == [0] * 8 + [1] * 3 + [2] * 6
    for index in range(3):
        shifts = (whole - atoms.positions)[topology.molecules == index]
        assert np.ptp(shifts, axis=0).max() < 1e-9


def test_a_chain_longer_than_the_cell_is_made_whole():
    atoms = from_smiles("C#CC#CC#CC#CC#C")
    atoms.rotate(atoms.positions[9] - atoms.positions[0], [2, 1, 0])
    extended = atoms.positions - atoms.positions[0]
    atoms.set_cell([10, 10, 10])
    atoms.pbc = True
    atoms.wrap()
    whole, _ = Topology.from_atoms(atoms).make_whole(atoms.positions, atoms.cell.array)
    np.testing.assert_allclose(whole - whole[0], extended, atol=1e-9)


@pytest.mark.parametrize(
    "smiles",
    """[CH3] [OH-] [OH3+] [NH4+] CC(=O)[O-] [O-]C([O-])=O [NH3+]CC(=O)[O-] [CH2] [Cl-] [CH2]c1ccccc1 [N]=O
    [O]c1ccccc1 CS(=O)(=O)[O-] c1cc[nH+]cc1 [CH2]c1cccc([CH2])c1""".split(),
)
def test_ions_and_radicals_are_refused_by_name(smiles):
    with pytest.raises(EADError, match=r"atoms? [A-Z]l?\d.*radicals|Too many bonds on atom O0"):
        Topology.from_atoms(from_smiles(smiles))


@pytest.mark.parametrize(
    "smiles", ["O", "CO", "CC", "CCO", "CC#N", "c1ccccc1", "C1CCCCC1", "CCCCCC", "CC(C)=O"]
)
def test_united_atoms_are_refused(smiles):
    atoms = from_smiles(smiles)
    with pytest.raises(EADError, match="missing hydrogens"):
        Topology.from_atoms(atoms[atoms.numbers > 1])


def test_hydrogens_missing_from_adjacent_carbons_are_noticed():
    atoms = from_smiles("CCO")
    del atoms[[3, 6]]
    with pytest.raises(EADError, match="Hydrogens seem to be missing at atoms C0, C1"):
        Topology.from_atoms(atoms)


def changed(atoms, **attributes):
    for name, value in attributes.items():
        setattr(atoms, name, value)
    return atoms


@pytest.mark.parametrize(
    ("atoms", "message"),
    [
        (Atoms(), "no atoms"),
        (molecule("SiH4"), "covers only H, C, N, O, F, S, Cl, not atom Si0"),
        (molecule("H2O") + Atoms("X", [[0, 0, 0]]), "not atom X3"),
        (molecule("O2"), "radicals"),
        (changed(molecule("H2O"), info={"charge": 1}), r"charge of \+1 e"),
        (molecule("H2O", charges=[-2, 0.5, 0.5]), "charge of -1 e"),
        (molecule("H2O") + molecule("H2O"), "Overlapping atoms O0, O3 are 0.00 Å apart"),
        (changed(liquid(), positions=liquid().positions / 10), "overlap.*in Å"),
        (changed(molecule("H2O"), positions=[[0, 0, 0], [np.nan, 0, 0], [1, 0, 0]]), "atom H1 is NaN"),
        (molecule("H2O", pbc=True), "cell is missing"),
        (molecule("H2O", pbc=True, cell=[1.2, 1.2, 1.2]), "only 1.20 Å thick"),
        (bulk("C", cubic=True), "own periodic image"),
        (graphene(size=(3, 3, 1), vacuum=5), "own periodic image"),
    ],
)
def test_bad_structures_get_one_line(atoms, message):
    with pytest.raises(EADError, match=message) as error:
        Topology.from_atoms(atoms)
    assert "\n" not in str(error.value)


def test_a_very_short_hydrogen_bond_is_no_bond():
    """Path-integral frames of water have O···H down to 1.3 Å."""
    dimer = Atoms(
        "OH2OH2", [(0, 0, 0), (1.08, 0, 0), (-0.3, 0.92, 0), (2.36, 0, 0), (2.9, 0, 0.78), (2.9, 0, -0.78)]
    )
    assert Topology.from_atoms(dimer).molecules.tolist() == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize("pbc", [(1, 1, 1), (1, 1, 0), (0, 0, 0)])
@pytest.mark.parametrize("make", [liquid, skewed_mixture, lambda: molecule("H2O", cell=[3.5, 4, 60])])
def test_the_search_of_a_gpu_finds_what_vesin_finds(make, pbc):
    atoms, pbc = make(), np.array(pbc, bool)
    positions = torch.tensor(atoms.positions + np.random.default_rng(0).normal(0, 0.2, (3, len(atoms), 3)))
    cells = np.array([reduce_cell(scale * atoms.cell.array, pbc) for scale in (1, 1.02, 0.97)])
    search = NeighbourSearch(5.0)
    tables = [method(positions, cells, pbc) for method in (search.by_vesin, search.by_bins)]
    order = [table.distances.argsort(stable=True) for table in tables]
    expected, found = (
        [table.distances.gather(2, k), table.index.sort().values]
        for table, k in zip(tables, order, strict=True)
    )
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*((table.vectors * table.index[:, :, None]).sum(-1) for table in tables))


@pytest.mark.parametrize("smiles", ["C1C2CC1C2", "C1C2CC1O2"])
def test_the_bridgeheads_of_a_small_cage_are_not_bonded(smiles):
    atoms = from_smiles(smiles)
    atoms.set_distance(1, 3, 1.8, fix=0.5)  # B3LYP has 1.88 and 1.79 Å
    assert len(Topology.from_atoms(atoms).bonds) == Chem.AddHs(Chem.MolFromSmiles(smiles)).GetNumBonds()
