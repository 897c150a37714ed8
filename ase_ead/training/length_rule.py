"""A first guess of bond energies from lengths alone, which settles how the network splits a total."""

import numpy as np
import torch
from ase.data import covalent_radii
from scipy.optimize import least_squares

from ase_ead.bonds.dimnn import TYPES, bond_types
from ase_ead.chemistry.contacts import adjacency
from ase_ead.training.qm9 import Molecules

_OWN_DECAY = bond_types(torch.tensor([[6, 6, 6], [6, 7, 8]])).numpy()


class LengthRule:
    """Pauling's rule that a shorter bond is stronger, D exp(−r/ρ), fitted to the totals of unstrained molecules.

    Each type has its D. C–C, C–N and C–O have their own ρ; the others vary too little in length, and share one.
    """

    def __init__(self, minima: Molecules) -> None:
        graph = adjacency(len(minima.numbers), minima.bonds())
        paths = graph @ graph
        paths.setdiag(0)
        in_small_ring = (paths * graph).sum(axis=1) + (paths > 1).sum(axis=1)
        unstrained = np.flatnonzero(np.bincount(minima.owners(), in_small_ring) == 0)
        # A sample will do, with all the small molecules: some are alone in having their type of bond.
        small = unstrained[minima.sizes[unstrained] < 11]
        some = minima.take(np.union1d(small, unstrained[:: 1 + len(unstrained) // 5000]))
        bonds = some.bonds()
        described, owners = self._describe(some, bonds), some.owners()[bonds[:, 0]]
        start = np.append(np.full(TYPES, 4.0), np.full(4, 0.37))

        def misfit(values: np.ndarray) -> np.ndarray:
            """The second part holds the values of types that do not occur."""
            totals = np.bincount(owners, self._energies(values, *described))
            return np.append(totals - some.energies, 0.01 * (values - start))

        self._values = least_squares(misfit, start, loss="soft_l1", f_scale=0.1, ftol=1e-6).x

    def __call__(self, molecules: Molecules, bonds: np.ndarray) -> np.ndarray:
        """(B,) in eV."""
        return self._energies(self._values, *self._describe(molecules, bonds))

    @staticmethod
    def _describe(molecules: Molecules, bonds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        numbers = molecules.numbers[bonds].astype(int)
        return bond_types(torch.from_numpy(numbers.T)).numpy(), molecules.lengths(bonds) - covalent_radii[
            numbers
        ].sum(axis=1)

    @staticmethod
    def _energies(values: np.ndarray, types: np.ndarray, stretch: np.ndarray) -> np.ndarray:
        decays = np.full(TYPES, values[-1])
        decays[_OWN_DECAY] = values[-4:-1]
        return values[types] * np.exp(-stretch / decays[types])
