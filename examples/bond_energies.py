"""The bonds of ethanol, from the weakest up."""

from ase.build import molecule
from ase.units import kcal, mol

from ase_ead import EADCalculator

atoms = molecule("CH3CH2OH")
bonds = EADCalculator().get_bond_energies(atoms)
for k in bonds.energies.argsort():
    first, second = (f"{atoms.symbols[i]}{i}" for i in bonds.pairs[k])
    print(f"{first}-{second}: {bonds.energies[k] / (kcal / mol):.1f} kcal/mol")
