"""The production run: MD, the stream of dipoles, and checkpoints that hold both at the same step."""

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ase_ead.dielectric.accumulator import FEWEST_SAMPLES
from ase_ead.dielectric.archive import Arrays, nested, section
from ase_ead.dielectric.spectrum import CONVERGED_TIMES, Static
from ase_ead.engines.folder import CHECKPOINT_S, FORCE_FIELD, LIQUID, write_checkpoint
from ase_ead.engines.stream import Dipoles, FrameStream
from ase_ead.errors import StructureError
from ase_ead.liquids import Liquid
from ase_ead.network import Evaluator
from ase_ead.workflows.run_md import md_blocks
from ase_ead.workflows.run_settings import RunSettings

TARGET_ERROR = 0.05


class Progress(NamedTuple):
    """`done` of `total`, in ps once MD runs. While converging, the total is an estimate."""

    stage: str
    done: float
    total: float
    static: Static | None = None


def known_well(static: Static) -> bool:
    return static.converged and static.error <= TARGET_ERROR * static.value


def needed_ps(static: Static, duration_ps: float) -> float:
    """The length at which `known_well` is expected to hold, as errors fall with 1/√T."""
    for_error = duration_ps * (static.error / (TARGET_ERROR * static.value)) ** 2
    return max(for_error, CONVERGED_TIMES * static.slowest_time_ps, 1.05 * duration_ps)


class Production:
    """`failure` is the message that ended the dynamics for good, such as a broken bond, or else empty."""

    def __init__(self, folder: Path, settings: RunSettings, liquid: Liquid, started: float) -> None:
        self.folder, self.settings, self.liquid, self._started = folder, settings, liquid, started
        self.eps_inf = settings.eps_inf or liquid.eps_inf
        (folder / FORCE_FIELD).mkdir(exist_ok=True)
        self.model, self.charges = (settings.record(self.eps_inf, f) for f in (folder, folder / FORCE_FIELD))
        self.failure = ""
        self._md: Arrays = {"step": np.array(0)}
        self._in_step = True  # False while the records and the MD state stand at different steps

    @property
    def frames(self) -> int:
        """How many were sampled finely."""
        return self.model.fine.accumulator.samples

    @property
    def duration_ps(self) -> float:
        return int(self._md["step"]) * self.settings.timestep_fs / 1000

    @property
    def wall_time_s(self) -> float:
        """Of all sittings."""
        return time.monotonic() - self._started

    def restore(self, state: Arrays) -> None:
        self.model.restore(section("model", state))
        self.charges.restore(section("charges", state))
        self._md, self.failure = section("md", state), str(state["failure"])
        self._started -= float(state["wall_time_s"])

    def checkpoint(self) -> bool:
        """Save, unless an interruption caught a block half recorded. The last checkpoint then stands."""
        if self._in_step:
            state = nested("model", self.model.state()) | nested("charges", self.charges.state())
            state |= {"failure": np.array(self.failure), "wall_time_s": np.array(self.wall_time_s)}
            write_checkpoint(self.folder, state | nested("md", self._md))
        return self._in_step

    def sample_finely(self, evaluator: Evaluator, frames: int, progress: Callable[[Progress], None]) -> None:
        """Run until there are that many frames in all."""
        stride, interval_ps = self.settings.stride, self.settings.frame_interval_fs / 1000
        first = int(self._md["step"]) + stride

        def watch(static: Static | None) -> bool:
            progress(Progress("Running", self.frames * interval_ps, frames * interval_ps, static))
            return False

        self._run(evaluator, range(first, first + (frames - self.frames) * stride, stride), True, watch)

    def converge(self, evaluator: Evaluator, progress: Callable[[Progress], None]) -> None:
        """Run on, sampling coarsely, until the model's static ε is known to 5 %."""

        def watch(static: Static | None) -> bool:
            assert static
            progress(Progress("Converging", self.duration_ps, needed_ps(static, self.duration_ps), static))
            return known_well(static)

        if not self.failure and not known_well(self.model.running_static()):
            stride = self.settings.coarse_stride
            first = (int(self._md["step"]) // stride + 1) * stride
            self._run(evaluator, range(first, sys.maxsize, stride), False, watch)

    def _run(
        self, evaluator: Evaluator, steps: range, fine: bool, watch: Callable[[Static | None], bool]
    ) -> None:
        if self.failure or not steps:
            return
        start = partial(
            md_blocks, self.folder / LIQUID, timestep_fs=self.settings.timestep_fs, seed=self.settings.seed
        )
        static, analysed_ps, saved = None, 0.0, time.monotonic()
        block = evaluator.batch_size if fine else min(evaluator.batch_size, 8)
        with start(self._md, steps=steps, block=block) as blocks:
            for frames in blocks:
                self._record(evaluator, frames, fine)
                if due := time.monotonic() - saved > CHECKPOINT_S:
                    self.checkpoint()
                    saved = time.monotonic()
                if self.frames >= FEWEST_SAMPLES and (due or self.duration_ps > 1.05 * analysed_ps):
                    static, analysed_ps = self.model.running_static(), self.duration_ps
                if self.failure or watch(static):
                    return

    def _record(self, evaluator: Evaluator, block: Arrays, fine: bool) -> None:
        evaluated: list[Dipoles] = []
        stream, failure = FrameStream(evaluator, evaluated.append), str(block.get("error", ""))
        try:
            for step, positions in zip(block["steps"].tolist(), block["positions"], strict=True):
                stream.add(step, positions, self.liquid.atoms.cell.array)
            stream.flush()
        except StructureError as error:
            failure = str(error)
        self._in_step = False
        for frames in evaluated:  # at most one batch
            self.model.extend(frames, fine=fine)
            self.charges.extend(
                frames._replace(dipoles=block["charge_dipoles"][: len(frames.steps)], errors=None), fine=fine
            )
            self._md = {"step": frames.steps[-1]} if failure else section("state", block)
        self.failure, self._in_step = failure, True
