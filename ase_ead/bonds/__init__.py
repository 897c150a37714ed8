"""DIM-NN: the energy of each bond, from a network that is trained on atomisation energies alone."""

from ase_ead.bonds.dimnn import KCAL
from ase_ead.bonds.evaluator import BondEnergies, BondEvaluator

__all__ = ["KCAL", "BondEnergies", "BondEvaluator"]
