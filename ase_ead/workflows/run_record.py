"""What a run keeps of one kind of dipole, the model's or the force field's."""

from pathlib import Path

import numpy as np

from ase_ead.dielectric import DielectricAccumulator, Spectrum
from ase_ead.dielectric.archive import Arrays, nested, section
from ase_ead.dielectric.spectrum import Static
from ase_ead.engines.history import History
from ase_ead.engines.series import Series
from ase_ead.engines.stream import Dipoles
from ase_ead.workflows.run_folder import COARSE_DIPOLES, DIPOLES
from ase_ead.workflows.run_settings import RunSettings


class Record:
    """A fine series, and a coarse one that spans the whole run and alone goes on when sampling thins."""

    def __init__(self, folder: Path, settings: RunSettings, eps_inf: float) -> None:
        def series(stride: int, name: str) -> Series:
            interval_fs = stride * settings.timestep_fs
            accumulator = DielectricAccumulator(interval_fs, settings.temperature_K, eps_inf, zero_mean=True)
            return Series(accumulator, stride, folder / name)

        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.fine, self.coarse = (
            series(settings.stride, DIPOLES),
            series(settings.coarse_stride, COARSE_DIPOLES),
        )
        self.history = History()

    def extend(self, frames: Dipoles, *, fine: bool) -> None:
        self.coarse.extend(frames)
        if fine:
            self.fine.extend(frames)
        # The history weighs its samples equally, so a coarse frame counts once for each fine one it replaces.
        weight = 1 if fine else self.coarse.stride // self.fine.stride
        times_ps = frames.steps * self.fine.timestep_fs / 1000
        self.history.extend(np.repeat(times_ps, weight), np.repeat(frames.dipoles, weight, axis=0))

    @property
    def _thinned(self) -> bool:
        """Whether the coarse series spans more than the fine one, and enough to be analysed."""
        coarse, fine = self.coarse.accumulator.samples, self.fine.accumulator.samples
        return coarse * self.coarse.stride > fine * self.fine.stride and coarse >= 50

    def running_static(self) -> Static:
        return (self.coarse if self._thinned else self.fine).accumulator.running_static()

    def spectrum(self) -> Spectrum:
        fine = self.fine.accumulator
        return self.coarse.accumulator.spectrum(fine=fine) if self._thinned else fine.spectrum()

    def _parts(self) -> dict[str, Series | History]:
        return {"fine": self.fine, "coarse": self.coarse, "history": self.history}

    def state(self) -> Arrays:
        return {
            key: value
            for name, part in self._parts().items()
            for key, value in nested(name, part.state()).items()
        }

    def restore(self, state: Arrays) -> None:
        for name, part in self._parts().items():
            part.restore(section(name, state))
