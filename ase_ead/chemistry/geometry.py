"""Cells, periodic images and neighbour tables."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from ase.geometry import complete_cell, minkowski_reduce
from vesin import NeighborList

from ase_ead.errors import StructureError

MIN_CELL_HEIGHT = 3.0  # Å
MAX_COORDINATE = 1e7  # Å


class Neighbours(NamedTuple):
    """For each of N atoms, K slots. An empty slot has index -1 and a zero vector."""

    index: np.ndarray  # type: ignore[assignment]  # (N, K)
    vectors: np.ndarray  # (N, K, 3), from the atom to the neighbour's image
    distances: np.ndarray  # (N, K)


def reduce_cell(cell: np.ndarray, pbc: np.ndarray) -> np.ndarray:
    """The most compact cell of the same lattice, with unit normals along the open directions."""
    return _reduce(np.asarray(cell, float).tobytes(), tuple(pbc.tolist())).copy()


@lru_cache(maxsize=4)
def _reduce(cell_bytes: bytes, periodic: tuple[bool, ...]) -> np.ndarray:
    cell, pbc = np.frombuffer(cell_bytes).reshape(3, 3), np.array(periodic)
    if not pbc.any():
        return np.eye(3)
    lattice = cell[pbc]
    if not np.isfinite(lattice).all() or np.linalg.det(lattice @ lattice.T) < 1e-6:
        raise StructureError("The cell is missing, flat or NaN: set the cell, or pbc=False for a molecule.")
    cell = complete_cell(np.where(pbc[:, None], cell, 0.0))
    metric = np.abs(cell @ cell.T)
    if (np.triu(metric, 1) > 0.3 * np.minimum.outer(metric.diagonal(), metric.diagonal())).any():
        cell = np.array(minkowski_reduce(cell, pbc)[0])
    height = (1 / np.linalg.norm(np.linalg.inv(cell), axis=0))[pbc].min()
    if height < MIN_CELL_HEIGHT:
        raise StructureError(
            f"The cell is only {height:.2f} Å thick, under the limit of {MIN_CELL_HEIGHT:g} Å: "
            "check that it is in Å, or repeat it."
        )
    return cell


def nearest_image(vectors: np.ndarray, cell: np.ndarray, pbc: np.ndarray) -> np.ndarray:
    """The image of each vector within the reduced `cell` centred on zero: the shortest, if it is short."""
    return vectors - (np.rint(vectors @ np.linalg.inv(cell)) * pbc) @ cell


class NeighbourSearch:
    """Finds the neighbours within `cutoff`. Along a trajectory, a `skin` in Å lets it reuse its work."""

    def __init__(self, cutoff: float, skin: float = 0.0) -> None:
        # Room for 0.12 atoms per Å³ around each atom suits a liquid; 0.3 is far denser than diamond.
        widths = (int(density * 4 / 3 * np.pi * cutoff**3) + 10 for density in (0.12, 0.3))
        self._lists = [
            NeighborList(cutoff=cutoff, full_list=True, padded_to=width, skin=skin, n_threads=1)
            for width in widths
        ]

    def __call__(self, positions: np.ndarray, cell: np.ndarray, pbc: np.ndarray) -> Neighbours:
        """A table no wider than its fullest row."""
        # Given numpy arrays, vesin leaves its results in reference cycles, and memory creeps up over a run.
        inputs = [torch.tensor(np.ascontiguousarray(array)) for array in (positions, cell, pbc)]
        for search in self._lists:
            width = search.padded_to
            needed, *columns = search.compute(*inputs, "njDd", copy=False)
            if needed <= len(positions) * width:
                tables = [
                    column.numpy().reshape(len(positions), width, *column.shape[1:]) for column in columns
                ]
                used = max(2, np.count_nonzero(tables[0].max(axis=0) >= 0))
                return Neighbours(*(table[:, :used] for table in tables))
        raise StructureError(
            f"Atoms overlap: some have over {width} others within {search.cutoff:g} Å. "
            "Check that the positions are in Å."
        )
