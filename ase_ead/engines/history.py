"""A dipole's history for plots, thinned as the run grows so that its size stays bounded."""

import numpy as np

from ase_ead.dielectric.archive import Arrays

_POINTS = 2048


class History:
    """`rows` holds every `spacing`-th sample: its time in ps, M, and the mean of M² up to it."""

    def __init__(self) -> None:
        self.rows = np.empty((0, 5))
        self._samples, self._spacing, self._squares = 0, 1, 0.0

    def extend(self, times_ps: np.ndarray, dipoles: np.ndarray) -> None:
        counts = self._samples + np.arange(1, len(dipoles) + 1)
        squares = self._squares + (dipoles**2).sum(axis=1).cumsum()
        self._samples, self._squares = int(counts[-1]), float(squares[-1])
        rows = np.column_stack([times_ps, dipoles, squares / counts])
        self.rows = np.concatenate([self.rows, rows[counts % self._spacing == 0]])
        while len(self.rows) > _POINTS:
            self.rows, self._spacing = self.rows[1::2], 2 * self._spacing

    def state(self) -> Arrays:
        return {"rows": self.rows, "sums": np.array([self._samples, self._spacing, self._squares])}

    def restore(self, state: Arrays) -> None:
        samples, spacing, self._squares = state["sums"].tolist()
        self.rows, self._samples, self._spacing = state["rows"], int(samples), int(spacing)
