"""A bond graph as RDKit's molecule."""

import numpy as np
from rdkit import Chem, rdBase
from rdkit.Chem import rdDetermineBonds


def skeleton(numbers: np.ndarray, bonds: np.ndarray) -> Chem.Mol:
    """With single bonds only, and the atoms and bonds in the given order."""
    molecule = Chem.RWMol()
    for number in numbers.tolist():
        molecule.GetAtomWithIdx(molecule.AddAtom(Chem.Atom(number))).SetNoImplicit(True)
    for first, second in bonds.tolist():
        molecule.AddBond(first, second, Chem.BondType.SINGLE)
    return molecule.GetMol()


def lewis_structure(numbers: np.ndarray, bonds: np.ndarray, positions: np.ndarray) -> Chem.Mol:
    """One neutral molecule with its bond orders. ValueError or RuntimeError if RDKit finds none that fit."""
    molecule, conformer = skeleton(numbers, bonds), Chem.Conformer(len(numbers))
    conformer.SetPositions(np.ascontiguousarray(positions, float))
    molecule.AddConformer(conformer)
    with rdBase.BlockLogs():
        rdDetermineBonds.DetermineBondOrders(molecule, charge=0, maxIterations=10_000)
    return molecule
