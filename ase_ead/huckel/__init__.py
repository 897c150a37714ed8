"""The model EAD: hybrids, extended-Hückel orbitals, molecular-atomic orbitals (MAOs) and their dipoles.

Every number and rule in this package is part of the gauge, in which labels and models are expressed.
A change to any result needs a new `GAUGE`, new labels and new models.
"""

from ase_ead.huckel.basis import EXPONENTS_PER_BOHR2
from ase_ead.huckel.model import HuckelModel, Subsystems

GAUGE = 1

__all__ = ["EXPONENTS_PER_BOHR2", "GAUGE", "HuckelModel", "Subsystems"]
