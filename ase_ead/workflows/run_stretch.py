"""A stretch of MD with its dipoles: the unit in which a run advances, here or on a worker."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ase_ead.dielectric.archive import Arrays, section
from ase_ead.engines.stream import Dipoles, FrameStream
from ase_ead.errors import StructureError, UnfamiliarChemistry
from ase_ead.liquids import Liquid
from ase_ead.liquids.md_settings import MDSettings
from ase_ead.network import Evaluator
from ase_ead.workflows.run_md import md_blocks

_COARSE_BLOCK = 8


class Stretch(NamedTuple):
    """`md` is the state after it. `failure` is the message that ended the dynamics for good, or else empty."""

    frames: Dipoles
    charge_dipoles: np.ndarray
    md: Arrays
    failure: str
    unfamiliar: list[str]


def joined(parts: list[Stretch]) -> Stretch:
    frames = Dipoles(*map(np.concatenate, zip(*(part.frames[:4] for part in parts), strict=True)))
    return parts[-1]._replace(frames=frames, charge_dipoles=np.concatenate([p.charge_dipoles for p in parts]))


@contextmanager
def stretches(
    evaluator: Evaluator, liquid: Liquid, settings: MDSettings, md: Arrays, *, steps: range, fine: bool
) -> Iterator[Iterator[Stretch]]:
    """The frames at `steps`, a batch at a time, up to a failure."""

    def evaluated(blocks: Iterator[Arrays]) -> Iterator[Stretch]:
        state = md
        for block in blocks:
            stretch = _evaluate(evaluator, liquid, block, state)
            yield stretch
            if stretch.failure:
                return
            state = stretch.md

    settings = replace(settings, device=str(evaluator.device))
    size = max(1, evaluator.batch_size // settings.beads)
    with (
        md_blocks(
            liquid, settings, md, steps=steps, block=size if fine else min(size, _COARSE_BLOCK)
        ) as blocks,
        warnings.catch_warnings(action="ignore", category=UnfamiliarChemistry),  # the run words it itself
    ):
        yield evaluated(blocks)


def _evaluate(evaluator: Evaluator, liquid: Liquid, block: Arrays, before: Arrays) -> Stretch:
    batches = [Dipoles(np.empty(0, int), np.empty((0, 3)), np.empty(0), np.empty(0))]
    stream, failure = FrameStream(evaluator, batches.append), str(block.get("error", ""))
    try:
        for step, positions in zip(block["steps"].tolist(), block["positions"], strict=True):
            stream.add(step, positions, liquid.atoms.cell.array)
        stream.flush()
    except StructureError as error:
        failure = str(error)
    frames = batches[-1]._replace(atomic=None)  # a block is at most one batch
    charges = liquid.dipole_charges
    of_charges = [(charges @ beads).mean(axis=0) for beads in block["positions"][: len(frames.steps)]]
    md = {"step": frames.steps.max(initial=int(before["step"]))} if failure else section("state", block)
    return Stretch(frames, np.reshape(of_charges, (-1, 3)), md, failure, list(evaluator.unfamiliar))
