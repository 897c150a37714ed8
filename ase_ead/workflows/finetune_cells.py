"""Where fine-tuning gets its structures: MD of a named liquid, or pieces of the user's own frames.

A source's `task` is a function that makes one cell, followed by its arguments, so that any worker can do it.
"""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms

from ase_ead.chemistry import Topology
from ase_ead.engines.trajectory import Frame, open_trajectory
from ase_ead.errors import EADError
from ase_ead.training.carving import CELL_ATOMS, carve, delocalised, is_liquid

_KEPT_FRAMES = 100
_MD_PS = 6.0


class NamedLiquid:
    """Each cell ends an MD run of its own. Half of the training cells are in a perturbed force field."""

    note = "The test cells come from MD runs of their own."
    periodic = True

    def __init__(self, components: Sequence[str], temperature_K: float) -> None:
        from ase_ead.liquids import find_solvent
        from ase_ead.liquids.composition import parse_component
        from ase_ead.liquids.limits import check_temperature
        from ase_ead.liquids.sampling import fill_cell, molecular_volume

        check_temperature(temperature_K)
        parts = [(find_solvent(name), moles) for name, moles in map(parse_component, components)]
        shares = [moles * molecular_volume(solvent) for solvent, moles in parts]
        self._components = fill_cell([solvent for solvent, _ in parts], CELL_ATOMS, shares)
        self._temperature_K = temperature_K
        self.identity = repr(([(s.smiles, count) for s, count in self._components], float(temperature_K)))

    def task(self, training: bool, rng: np.random.Generator) -> tuple:
        return _simulate, self._components, self._temperature_K, training, rng


class OwnFrames:
    """Training cells are cut from the first 60 % of a trajectory, and test cells from the last 30 %."""

    def __init__(self, paths: Sequence[str | Path], **options: Any) -> None:
        trajectory = open_trajectory(paths, **options)
        self._topology, self._name = trajectory.topology, Path(paths[0]).name
        self._frames = _thinned(trajectory)
        self.periodic = is_liquid(self._topology, self._frames[0].cell)
        self.identity = hashlib.sha256(b"".join(f.positions.tobytes() for f in self._frames)).hexdigest()
        self.note = (
            "The test cells come from a later part of the trajectory."
            if len(self._frames) > 1
            else "All cells come from one structure, so other configurations will have larger errors."
        )

    def task(self, training: bool, rng: np.random.Generator) -> tuple:
        count = len(self._frames)
        first, stop = (0, max(1, int(0.6 * count))) if training else (int(0.7 * count), count)
        frame = self._frames[rng.integers(first, stop)]
        # Displaced atoms keep the cells from repeating each other where the frames are few.
        strength = rng.uniform(0.05, 0.5) if training or count == 1 else 0.0
        return _cut, self._topology, rng.choice(frame.beads), frame.cell, self._name, strength, rng


def _simulate(components: list, temperature_K: float, training: bool, rng: np.random.Generator) -> Atoms:
    from ase_ead.liquids.build import typical_density
    from ase_ead.liquids.sampling import perturbed, sample_cells

    density = components[0][0].density_at(temperature_K) if len(components) == 1 else None
    density = density or typical_density(components)

    def cell(parts: list, temperature_K: float, density: float) -> Atoms:
        return next(
            sample_cells(parts, rng, temperature_K=temperature_K, density_g_cm3=density, picoseconds=_MD_PS)
        )

    if training and rng.random() < 0.5:
        varied = [(perturbed(solvent, rng), count) for solvent, count in components]
        # Stronger charges can pull a hydrogen into its neighbour. The cell is then made in the plain force field.
        with suppress(EADError):
            hot = cell(varied, temperature_K * rng.uniform(1, 1.4), density * rng.uniform(0.95, 1.05))
            return delocalised(hot, rng, rng.uniform(0, 0.6))
    return cell(components, temperature_K, density)


def _cut(
    topology: Topology,
    positions: np.ndarray,
    cell: np.ndarray,
    name: str,
    strength: float,
    rng: np.random.Generator,
) -> Atoms:
    piece = delocalised(carve(topology, positions, cell, rng), rng, strength)
    piece.info["name"] = name
    return piece


def _thinned(frames: Iterable[Frame]) -> list[Frame]:
    """Evenly spaced frames of a run of any length, in one pass."""
    kept: list[Frame] = []
    spacing = 1
    for index, frame in enumerate(frames):
        if index % spacing == 0:
            kept.append(frame)
        if len(kept) == 2 * _KEPT_FRAMES:
            kept, spacing = kept[::2], 2 * spacing
    return kept
