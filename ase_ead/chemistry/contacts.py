"""Which atoms are close enough to be bonded."""

import numpy as np
import torch
from ase.data import covalent_radii
from scipy.sparse import coo_array, csr_array
from torch import Tensor

from ase_ead.chemistry.electrons import MOST_BONDS, lookup
from ase_ead.chemistry.naming import name_atoms
from ase_ead.chemistry.neighbours import Neighbours
from ase_ead.errors import StructureError

# Distances in Å beyond the sum of two covalent radii. Atoms within BONDED are bonded. In later frames
# a bond may stretch to BROKEN and other atoms may approach to FORMED, so that vibrations stop no run.
FORMED, BONDED, BROKEN = 0.2, 0.35, 0.5
OVERLAPPING = 0.65  # as a fraction of that sum


def without_diagonals(numbers: np.ndarray, bonds: np.ndarray, short: np.ndarray) -> np.ndarray:
    """Across a small cage, such as bicyclo[1.1.1]pentane, saturated atoms are as close as in a long bond."""
    crowded = np.bincount(bonds.ravel(), minlength=len(numbers)) > lookup(MOST_BONDS, numbers)
    diagonal = crowded[bonds].all(axis=1)
    if diagonal.any():
        diagonal &= ~np.isin(bonds @ [len(numbers), 1], short @ [len(numbers), 1])
        diagonal[diagonal] = shared_partners(len(numbers), bonds, bonds[diagonal]) > 1
    return bonds[~diagonal]


def adjacency(count: int, bonds: np.ndarray) -> csr_array:
    """1 between bonded atoms, either way round."""
    graph = coo_array((np.ones(len(bonds)), tuple(bonds.T)), shape=(count, count)).tocsr()
    return graph + graph.T


def shared_partners(count: int, bonds: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """For each pair, the number of atoms that are bonded to both."""
    graph = adjacency(count, bonds)
    return (graph[pairs[:, 0]] * graph[pairs[:, 1]]).sum(axis=1)


def close_pairs(numbers: np.ndarray, neighbours: Neighbours, margin: float) -> tuple[Tensor, Tensor]:
    """Pairs within their covalent radii plus `margin`, and their distances less those radii. Overlaps are refused.

    The pairs are (P, 3): the frame, the lower index and the higher one.
    """
    index, _, distances = neighbours
    radii = distances.new_tensor(covalent_radii[numbers])
    later = index >= torch.arange(len(numbers), device=index.device)[:, None]
    slots = ((distances < (radii + radii.max() + margin)[:, None]) & later).flatten().nonzero()[:, 0]
    rows, second, distances = slots // index.shape[2], index.take(slots), distances.take(slots)
    pairs = torch.stack([rows // len(numbers), rows % len(numbers), second], 1)
    contact = radii.take(pairs[:, 1]) + radii.take(second)
    if len(overlaps := (distances < OVERLAPPING * contact).nonzero()):
        frame, *atoms = pairs[(k := int(overlaps[0]))].tolist()
        raise StructureError(
            f"Overlapping {name_atoms(numbers, atoms)} are {distances[k]:.2f} Å apart: "
            "remove duplicates, and check that positions and cell are in Å.",
            frame,
        )
    close = (distances < contact + margin).nonzero()[:, 0]
    return pairs.index_select(0, close), (distances - contact).take(close)
