"""Occupied Kohn-Sham orbitals in a Gaussian basis, whichever program made them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from ase import Atoms
from ase.units import Bohr
from pyscf import gto
from pyscf.pbc import gto as periodic_gto

from ase_ead.errors import EADError

PSEUDOPOTENTIAL = "gth-blyp"


class DFTError(EADError):
    """A calculation that failed or did not converge."""


@dataclass(frozen=True)
class Wavefunction:
    system: gto.MoleBase  # atoms, basis and, if periodic, the lattice
    orbitals: np.ndarray  # (basis functions, occupied orbitals), real, at the Γ point
    level: str


def build_system(atoms: Atoms, basis: Any) -> gto.MoleBase:
    """PySCF's description of the atoms in a basis."""
    settings = {
        "atom": list(zip(atoms.symbols, atoms.positions / Bohr, strict=True)),
        "unit": "bohr",
        "basis": basis,
        "pseudo": PSEUDOPOTENTIAL,
        "verbose": 0,
    }
    if not atoms.pbc.any():
        return gto.M(**settings)
    # A lattice is the same with its vectors reversed, and PySCF wants it right-handed.
    lattice = atoms.cell.array * atoms.cell.handedness / Bohr
    return periodic_gto.M(**settings, a=lattice, precision=1e-5, use_loose_rcut=True)


def integrals(name: str, bra: gto.MoleBase, ket: gto.MoleBase) -> np.ndarray:
    """A one-electron matrix in atomic units, summed over the ket's images if there is a lattice."""
    if isinstance(bra, periodic_gto.Cell):
        return periodic_gto.cell._intor_cross_screened(name, bra, ket)
    return gto.intor_cross(name, bra, ket)
