"""Bond energies of many molecules, of two isomers side by side, and along a trajectory."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from ase import Atoms

from ase_ead.bonds import BondEnergies, BondEvaluator
from ase_ead.bonds.evaluator import check_bond_elements
from ase_ead.bonds.matching import equivalent_bonds
from ase_ead.chemistry.topology import BondWatch
from ase_ead.engines.trajectory import Trajectory
from ase_ead.errors import EADError, StructureError
from ase_ead.workflows.bond_inputs import Entry

_STRUCTURES, _ATOMS = 512, 12_000  # read at a time


class Result(NamedTuple):
    name: str
    atoms: Atoms
    bonds: BondEnergies
    built: bool = False


class Kinds(NamedTuple):
    """Of K kinds of equivalent bonds, over all their frames. Energies are in eV."""

    first: Result  # the first frame, with each bond at the mean of its kind
    examples: np.ndarray  # (K,) the first bond of each kind
    formulas: list[str]  # of its molecule
    counts: np.ndarray  # (K,) bonds in a frame
    spreads: np.ndarray  # (K,) standard deviations
    frames: int
    left_out: float  # the share of bonds whose molecule was outside the training range
    reason: str  # for the first of them


def evaluate_entries(evaluator: BondEvaluator, entries: Iterable[Entry]) -> Iterator[Result | EADError]:
    """In order. An error names its molecule."""
    waiting = iter(entries)
    while some := list(islice(waiting, _STRUCTURES)):
        found = evaluator.of_structures([entry.atoms for entry in some if isinstance(entry.atoms, Atoms)])
        for name, atoms, built in some:
            bonds = next(found) if isinstance(atoms, Atoms) else atoms
            if isinstance(atoms, Atoms) and isinstance(bonds, BondEnergies):
                yield Result(name, atoms, bonds, built)
            else:
                yield EADError(f"{name}: {bonds}")


def along_trajectory(
    evaluator: BondEvaluator, trajectory: Trajectory, progress: Callable[[int], None] = lambda frames: None
) -> Kinds:
    """The mean and spread of each kind of bond, in constant memory. Every bead of a path integral counts."""
    topology = trajectory.topology
    check_bond_elements(topology.numbers)
    kinds, watch = equivalent_bonds(topology), BondWatch(topology)
    examples = np.unique(kinds, return_index=True)[1]
    sums, frames, seen, reason = np.zeros((4, len(kinds))), 0, 0, ""
    waiting = iter(trajectory)
    while some := list(islice(waiting, max(1, _ATOMS // len(topology.numbers)))):
        beads = len(some[0].beads)
        positions, cells = (
            np.concatenate([f.beads for f in some]),
            np.repeat([f.cell for f in some], beads, axis=0),
        )
        with trajectory.located():
            try:
                whole = watch.whole_frames(positions, cells)
            except StructureError as error:
                raise StructureError(f"At step {some[error.frame // beads].step}: {error}") from None
        energies, lengths, refusal = evaluator.of_frames(topology, whole)
        counted = np.isfinite(energies)
        sums += np.nansum([counted, energies, energies**2, lengths * counted], axis=1)
        frames, seen, reason = frames + len(some), seen + energies.size, reason or refusal
        progress(frames)
    samples, *totals = (np.bincount(kinds, row) for row in sums)
    if not samples.all():
        raise EADError(f"{trajectory.name}: {reason}")
    means, squares, lengths = totals / samples
    first = trajectory.atoms.copy()
    first.positions = topology.make_whole(first.positions, first.cell.array)[0]
    molecules = topology.molecules[topology.bonds[examples, 0]]
    formulas = {
        k: first.symbols[topology.molecules == k].get_chemical_formula() for k in set(molecules.tolist())
    }
    return Kinds(
        Result(trajectory.name, first, BondEnergies(topology.bonds, means[kinds], lengths[kinds])),
        examples,
        [formulas[k] for k in molecules.tolist()],
        np.bincount(kinds),
        np.sqrt(np.maximum(squares - means**2, 0)),
        frames,
        1 - samples.sum() / seen,
        reason,
    )
