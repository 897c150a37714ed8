"""Whether steps that come again bring the same frames as before."""

from collections.abc import Callable

import numpy as np

from ase_ead.dielectric.archive import Arrays
from ase_ead.engines.stream import Dipoles

_SAME = 5e-3  # e·Å: above the rounding of restart files, and below what a femtosecond changes


class Repeats:
    """Remembers the dipoles of frames 1, 2, 4, 8, … and of the last one."""

    def __init__(self) -> None:
        self._rows = np.empty((0, 5))  # frame number, step, dipole

    def extend(self, frames: Dipoles) -> None:
        numbers = self._rows[:, 0].max(initial=0) + np.arange(1, len(frames.steps) + 1)
        rows = np.concatenate([self._rows, np.column_stack([numbers, frames.steps, frames.dipoles])])
        counts = rows[:, 0].astype(int)
        self._rows = rows[(counts & (counts - 1) == 0) | (counts == counts[-1])]

    @property
    def first_step(self) -> int:
        return int(self._rows[0, 1])

    def differs(self, step: int, dipole: Callable[[], np.ndarray]) -> bool:
        """False also for a step that is not remembered, whose `dipole` is then not called."""
        rows = self._rows[self._rows[:, 1] == step]
        return bool(len(rows) and np.abs(rows[0, 2:] - dipole()).max() > _SAME)

    def steps(self) -> np.ndarray:
        return self._rows[:, 1]

    def state(self) -> Arrays:
        return {"rows": self._rows}

    def restore(self, state: Arrays) -> None:
        self._rows = state["rows"]
