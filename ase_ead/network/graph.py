"""What the network sees of a batch of frames."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ase_ead.chemistry import NeighbourSearch, Topology
from ase_ead.errors import StructureError
from ase_ead.network.ewald import reciprocal_lattice

CUTOFF = 5.0  # Å
MAX_ATOMS = 10_000
_IMAGE_CODE = np.array([1.0, 1e3, 1e6])


class Graph(NamedTuple):
    """F frames with n places each, K neighbour slots, E directed bonds and W wavevectors.

    Indices count places through the whole batch. Frames without a cell have W = 0.
    """

    numbers: Tensor  # (F, n) atomic numbers; 0 where a smaller frame leaves a place empty
    bonds: Tensor  # (2, E) receivers and senders
    incoming: Tensor  # (F, n, 4) the bonds that each atom receives, then -1
    positions: Tensor  # (F, n, 3) with molecules whole
    neighbours: Tensor  # (F, n, K)
    vectors: Tensor  # (F, n, 3, K) to the neighbours; zero in an empty slot
    own: Tensor  # (F, n, K) 1 for a neighbour in the same molecule, and not in its periodic image
    wavevectors: Tensor  # (F, W, 3)
    wave_weights: Tensor  # (F, W)

    def displaced(self, displacements: Tensor) -> "Graph":
        """The graph with its atoms moved by (F, n, 3) and the same neighbours: the way in for derivatives."""
        change = displacements.flatten(0, 1)[self.neighbours].mT - displacements[..., None]
        filled = self.vectors.any(2, keepdim=True)
        return self._replace(positions=self.positions + displacements, vectors=self.vectors + change * filled)


def prepare_frame(
    topology: Topology,
    positions: np.ndarray,
    cell: np.ndarray,
    search: NeighbourSearch | None = None,
    dtype: str = "float32",
) -> tuple[np.ndarray, ...]:
    """Check a frame and return its fields of `Graph`, from `positions` on."""
    if len(positions) > MAX_ATOMS:
        raise StructureError(f"{len(positions)} atoms are over the limit of {MAX_ATOMS}: use a smaller cell.")
    whole, cell = topology.make_whole(positions, cell)
    neighbours = (search or NeighbourSearch(CUTOFF))(whole, cell, topology.pbc)
    topology.check_contacts(neighbours)
    own = topology.molecules[neighbours.index] == topology.molecules[:, None]
    if topology.pbc.any():
        # Along this axis, each lattice vector is a different whole number.
        axis = np.linalg.inv(cell) @ _IMAGE_CODE
        along = whole @ axis
        own &= np.abs(along[neighbours.index] - along[:, None] - neighbours.vectors @ axis) < 0.5
    vectors = neighbours.vectors.transpose(0, 2, 1).astype(dtype, order="C")
    return whole, neighbours.index.clip(min=0), vectors, own, *reciprocal_lattice(whole, cell, topology.pbc)


def bond_fields(topologies: Sequence[Topology]) -> tuple[Tensor, ...]:
    """The fields of `Graph` that do not change along a trajectory."""
    partners = stack([topology.partners for topology in topologies], torch.int64, -1)
    frame, receiver, slot = (partners >= 0).nonzero().T
    bonds = torch.stack([receiver, partners[frame, receiver, slot]]) + frame * partners.shape[1]
    incoming = torch.full_like(partners, -1)
    incoming[frame, receiver, slot] = torch.arange(len(frame))
    return stack([topology.numbers for topology in topologies], torch.int64), bonds, incoming


def frame_fields(frames: Sequence[tuple[np.ndarray, ...]], dtype: torch.dtype) -> tuple[Tensor, ...]:
    """The other fields of `Graph`, from the results of `prepare_frame`."""
    positions, indices, *rest = zip(*frames, strict=True)
    neighbours = stack(indices, torch.int64)
    neighbours += neighbours.shape[1] * torch.arange(len(frames))[:, None, None]
    return stack(positions, dtype), neighbours, *(stack(arrays, dtype) for arrays in rest)


def stack(arrays: Sequence[np.ndarray], dtype: torch.dtype, fill: int = 0) -> Tensor:
    """Stack arrays, padding each axis to its largest size."""
    stacked = torch.empty(len(arrays), *map(max, zip(*(a.shape for a in arrays), strict=True)), dtype=dtype)
    view = stacked.numpy()
    if any(array.shape != view.shape[1:] for array in arrays):
        view.fill(fill)
    for target, array in zip(view, arrays, strict=True):
        target[tuple(map(slice, array.shape))] = array
    return stacked
