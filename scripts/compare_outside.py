"""Compare the bundled model with other people's DFT, from files that are not part of this project."""

import argparse

import ase.io
import numpy as np

from ase_ead import EADCalculator, EADError
from ase_ead.chemistry import VALENCE, nearest_image

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--wannier", nargs="*", default=[], help="cells with Wannier centres as species X")
parser.add_argument("--born", help="molecules with a dipole in e·Å, and bec[i, 3b + a] = dM_a/dr_ib")
args = parser.parse_args()
calc = EADCalculator()

for path in args.wannier:
    cell = ase.io.read(path)
    expected = np.array([VALENCE.get(z, -2) for z in cell.numbers]) @ cell.positions
    atoms = cell[cell.numbers > 0]
    error = nearest_image(calc.get_dipole_moment(atoms) - expected, cell.cell.array, cell.pbc)
    print(f"{path}: {np.abs(error).mean() * (380 / len(atoms)) ** 0.5:.3f} e·Å, scaled to 380 atoms")

if args.born:
    dipoles, charges = [], []
    for atoms in (molecules := ase.io.read(args.born, ":")):
        try:
            born = calc.get_born_charges(atoms)
        except EADError as error:
            print(error)
            continue
        charges.append(born - atoms.arrays["bec"].reshape(-1, 3, 3).transpose(0, 2, 1))
        dipoles.append(calc.get_dipole_moment(atoms) - atoms.get_dipole_moment())
    print(
        f"{len(dipoles)} of {len(molecules)} molecules: dipole {np.abs(dipoles).mean():.3f} e·Å per component,"
    )
    print(f"Born charges {np.abs(np.concatenate(charges)).mean():.3f} e per element")
