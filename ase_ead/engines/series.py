"""Where a stream's dipoles end up: an accumulator and a dipole file, checkpointed together."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from ase_ead.dielectric import DielectricAccumulator
from ase_ead.dielectric.archive import Arrays, nested, section
from ase_ead.engines.stream import Dipoles
from ase_ead.engines.table import DipoleTable


class Series:
    """Keeps the frames whose step is a multiple of `stride`.

    What follows a gap is merged as a run of its own, so that no jump enters the spectrum.
    """

    def __init__(self, accumulator: DielectricAccumulator, stride: int, path: Path | None = None) -> None:
        self.accumulator, self.stride, self.last_step = accumulator, stride, -1
        self.timestep_fs = accumulator.settings.frame_interval_fs / stride
        self._table = DipoleTable(path, self.timestep_fs) if path else None

    def extend(self, frames: Dipoles) -> None:
        frames = Dipoles(*(column[frames.steps % self.stride == 0] for column in frames))
        if not len(frames.steps):
            return
        if self._table:
            self._table.append(frames)
        gaps = np.flatnonzero(np.diff(frames.steps, prepend=self.last_step) != self.stride)
        for index, run in enumerate(np.split(np.arange(len(frames.steps)), gaps)):
            if index:
                fresh = DielectricAccumulator(**asdict(self.accumulator.settings))
                self.accumulator = fresh.merge(self.accumulator)
            self.accumulator.extend(frames.dipoles[run], frames.volumes[run])
        self.last_step = int(frames.steps[-1])

    def state(self) -> Arrays:
        if self._table:
            self._table.sync()
        marks = np.array([self.last_step, self._table.size if self._table else 0])
        return {"marks": marks, **nested("accumulator", self.accumulator.state())}

    def restore(self, state: Arrays) -> None:
        self.accumulator = DielectricAccumulator.from_state(section("accumulator", state))
        self.last_step, size = state["marks"].tolist()
        if self._table:
            self._table = DipoleTable(self._table.path, self.timestep_fs, size)
