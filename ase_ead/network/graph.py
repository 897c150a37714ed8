"""What the network sees of a batch of frames."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ase_ead.chemistry import Topology, find_neighbours
from ase_ead.errors import StructureError
from ase_ead.network.ewald import reciprocal_lattice

CUTOFF = 5.0  # Å
MAX_ATOMS = 10_000


class Graph(NamedTuple):
    """F frames with n places each, K neighbour slots, E directed bonds and W wavevectors.

    Indices count places through the whole batch; -1 is an empty slot. Frames without a cell have W = 0.
    """

    numbers: Tensor  # (F, n) atomic numbers; 0 where a smaller frame leaves a place empty
    molecules: Tensor  # (F, n)
    bonds: Tensor  # (2, E) receivers and senders
    incoming: Tensor  # (F, n, 4) the bonds that each atom receives
    positions: Tensor  # (F, n, 3) with molecules whole
    neighbours: Tensor  # (F, n, K) counted within the frame
    vectors: Tensor  # (F, n, K, 3) to the neighbours
    wavevectors: Tensor  # (F, W, 3)
    wave_weights: Tensor  # (F, W)


def prepare_frame(topology: Topology, positions: np.ndarray, cell: np.ndarray) -> tuple[np.ndarray, ...]:
    """Check a frame and return its fields of `Graph`, from `positions` on."""
    if len(positions) > MAX_ATOMS:
        raise StructureError(f"{len(positions)} atoms are over the limit of {MAX_ATOMS}: use a smaller cell.")
    whole, cell = topology.make_whole(positions, cell)
    neighbours = find_neighbours(whole, cell, topology.pbc, CUTOFF)
    topology.check_contacts(neighbours)
    return whole, neighbours.index, neighbours.vectors, *reciprocal_lattice(whole, cell, topology.pbc)


def bond_fields(topologies: Sequence[Topology]) -> tuple[Tensor, ...]:
    """The fields of `Graph` that do not change along a trajectory."""
    places = max(len(topology.numbers) for topology in topologies)
    partners = _stack([topology.partners for topology in topologies], -1, torch.int64)
    frame, receiver, slot = (partners >= 0).nonzero().T
    bonds = torch.stack([receiver, partners[frame, receiver, slot]]) + frame * places
    incoming = torch.full_like(partners, -1)
    incoming[frame, receiver, slot] = torch.arange(len(frame))
    numbers = _stack([topology.numbers for topology in topologies], 0, torch.int64)
    return numbers, _stack([topology.molecules for topology in topologies], -1, torch.int64), bonds, incoming


def frame_fields(frames: Sequence[tuple[np.ndarray, ...]], dtype: torch.dtype) -> tuple[Tensor, ...]:
    """The other fields of `Graph`, from the results of `prepare_frame`."""
    positions, neighbours, *rest = zip(*frames, strict=True)
    return _stack(positions, 0, dtype), _stack(neighbours, -1, torch.int64), *(_stack(a, 0, dtype) for a in rest)


def _stack(arrays: Sequence[np.ndarray], fill: int, dtype: torch.dtype) -> Tensor:
    """Stack arrays, padding each axis to its largest size."""
    stacked = torch.empty(len(arrays), *map(max, zip(*(a.shape for a in arrays), strict=True)), dtype=dtype)
    view = stacked.numpy()
    view.fill(fill)
    for target, array in zip(view, arrays, strict=True):
        target[tuple(map(slice, array.shape))] = array
    return stacked
