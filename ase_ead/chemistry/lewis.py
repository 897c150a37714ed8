"""Bond orders for a bond graph, by RDKit."""

import numpy as np
from rdkit import Chem, rdBase
from rdkit.Chem import rdDetermineBonds


def lewis_structure(numbers: np.ndarray, bonds: np.ndarray, positions: np.ndarray) -> Chem.Mol:
    """One neutral molecule, with its atoms and bonds in the given order. ValueError if no bond orders fit."""
    molecule = Chem.RWMol()
    for number in numbers.tolist():
        molecule.GetAtomWithIdx(molecule.AddAtom(Chem.Atom(number))).SetNoImplicit(True)
    for first, second in bonds.tolist():
        molecule.AddBond(first, second, Chem.BondType.SINGLE)
    conformer = Chem.Conformer(len(numbers))
    conformer.SetPositions(np.ascontiguousarray(positions, float))
    molecule.AddConformer(conformer)
    with rdBase.BlockLogs():
        rdDetermineBonds.DetermineBondOrders(molecule, charge=0, maxIterations=10_000)
    return molecule.GetMol()
