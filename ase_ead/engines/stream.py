"""The stream that every engine feeds with (step, positions, cell)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ase_ead.errors import StructureError
from ase_ead.network import Evaluator


class Dipoles(NamedTuple):
    """Of F frames: steps (F,), cell dipoles (F, 3) in e·Å, and volumes (F,) in Å³."""

    steps: np.ndarray
    dipoles: np.ndarray
    volumes: np.ndarray


class FrameStream:
    """Drops repeated steps, evaluates frames in batches, and hands their dipoles to `sink` in order.

    A frame whose bonds have changed raises StructureError, once every frame before it has been handed on.
    """

    def __init__(
        self, evaluator: Evaluator, sink: Callable[[Dipoles], None], *, after_step: int = -1
    ) -> None:
        self.evaluator, self._sink, self._last_step = evaluator, sink, after_step
        self._waiting: list[tuple[int, np.ndarray, np.ndarray]] = []

    def add(self, step: int, positions: np.ndarray, cell: np.ndarray) -> None:
        if step <= self._last_step:
            return
        self._last_step = step
        self._waiting.append((step, np.array(positions), np.array(cell)))
        if len(self._waiting) >= self.evaluator.batch_size:
            self.flush()

    def flush(self) -> None:
        """Evaluate the frames that wait for their batch to fill."""
        if not self._waiting:
            return
        steps, positions, cells = map(np.array, zip(*self._waiting, strict=True))
        try:
            dipoles = self.evaluator.atomic_dipoles(positions, cells).sum(axis=1)
        except StructureError as error:
            del self._waiting[error.frame :]
            self.flush()
            raise StructureError(f"At step {steps[error.frame]}: {error}") from None
        self._waiting.clear()
        self._sink(Dipoles(steps, dipoles, np.abs(np.linalg.det(cells))))
