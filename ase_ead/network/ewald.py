"""The electric field of point dipoles, split as Ewald did into a smooth part and a short-ranged one.

Fields are in e/Å². A periodic cell has no macroscopic field, as in periodic DFT.
"""

from collections.abc import Callable
from functools import lru_cache
from math import pi

import numpy as np
import torch
from torch import Tensor

from ase_ead.errors import StructureError

SMEARING = 1.6  # Å, the width of the Gaussian dipoles that make the smooth field
MAX_WAVENUMBER = 2.2  # 1/Å, where that Gaussian has fallen to 0.002
MAX_VOLUME = 100.0**3  # Å³
MAX_WAVES_TIMES_ATOMS = 2e8
_VACUUM = 40.0  # Å between the images of a slab or wire


def reciprocal_lattice(
    positions: np.ndarray, cell: np.ndarray, pbc: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Wavevectors (W, 3) of half the reciprocal lattice, and their weights 8π exp(−k²σ²/2) / (V k²).

    A slab or wire is repeated behind vacuum. Vanishing wavevectors along the open directions then restore
    its depolarising field (Yeh and Berkowitz's correction).
    """
    if not pbc.any():
        return np.zeros((0, 3)), np.zeros(0)
    if not pbc.all():
        across = (positions - positions.mean(axis=0)) @ cell[~pbc].T
        cell = np.where(pbc[:, None], cell, cell * (2 * np.linalg.norm(across, axis=1).max() + _VACUUM))
    volume = abs(np.linalg.det(cell))
    if (
        volume > MAX_VOLUME
        or len(positions) * volume * MAX_WAVENUMBER**3 / (12 * pi**2) > MAX_WAVES_TIMES_ATOMS
    ):
        raise StructureError(
            f"A cell of {volume:.3g} Å³ is over the limit of the long-range sum for this many atoms: "
            "remove vacuum, or set pbc=False for a molecule or cluster."
        )
    return _waves(cell.tobytes(), tuple(pbc))


@lru_cache(maxsize=4)
def _waves(cell_bytes: bytes, pbc: tuple[bool, ...]) -> tuple[np.ndarray, np.ndarray]:
    cell = np.frombuffer(cell_bytes).reshape(3, 3)
    volume = abs(np.linalg.det(cell))
    reach = (MAX_WAVENUMBER * np.linalg.norm(cell, axis=1) / (2 * pi)).astype(int)
    indices = np.indices(2 * reach + 1).reshape(3, -1).T - reach
    waves = indices[len(indices) // 2 + 1 :] @ (2 * pi * np.linalg.inv(cell).T)
    waves = waves[np.linalg.norm(waves, axis=1) < MAX_WAVENUMBER]
    squares = (waves * waves).sum(axis=1)
    # The taper keeps the field continuous when a changing cell moves a wavevector past the limit.
    taper = np.minimum(1, 10 * (1 - squares / MAX_WAVENUMBER**2))
    weights = 8 * pi / volume * np.exp(-squares * SMEARING**2 / 2) / squares * taper
    normals = cell[~np.array(pbc)]
    normals = 1e-5 * normals / np.linalg.norm(normals, axis=1, keepdims=True)
    return np.vstack([waves, normals]), np.append(
        weights, [4e10 * pi / volume / len(normals) for _ in normals]
    )


def smooth_field(positions: Tensor, wavevectors: Tensor, weights: Tensor) -> Callable[[Tensor], Tensor]:
    """The map from dipoles (F, n, 3, C) to the smooth part of their field, each atom's own included.

    With a lattice, E_i = −Σ_k w_k k Σ_j (k·μ_j) cos k·(r_i − r_j). Without one, a sum over pairs.
    """
    if wavevectors.shape[1] == 0:
        apart = positions[:, :, None] - positions[:, None]
        squares = (apart * apart).sum(-1)
        other = squares > 0
        isotropic, radial = smooth_kernel(torch.where(other, squares, 1.0).sqrt())
        isotropic = torch.where(other, isotropic, -((2 / pi) ** 0.5) / (3 * SMEARING**3))

        def over_pairs(dipoles: Tensor) -> Tensor:
            along = torch.einsum("fijx,fjxc->fijc", apart, dipoles) * radial[..., None]
            return torch.einsum("fij,fjxc->fixc", isotropic, dipoles) + apart.mT @ along

        return over_pairs

    phases = positions @ wavevectors.mT
    waves = phases.cos(), phases.sin()
    k, weights = wavevectors.mT[:, :, None], weights[:, None, None]

    def over_waves(dipoles: Tensor) -> Tensor:
        # Rows of dipoles against the wide matrices: BLAS is twice as fast this way round.
        rows = dipoles.flatten(2).mT
        structure = [(k * (rows @ wave).unflatten(1, (3, -1))).sum(1, keepdim=True) for wave in waves]
        even, odd = (
            (k * weights * s).flatten(1, 2) @ wave.mT for s, wave in zip(structure, waves, strict=True)
        )
        return -(even + odd).mT.reshape(dipoles.shape)

    return over_waves


def smooth_kernel(distances: Tensor) -> tuple[Tensor, Tensor]:
    """A and B in the field A μ + B r (r·μ) of a Gaussian dipole. A point dipole has −1/r³ and 3/r⁵."""
    x = distances / (2**0.5 * SMEARING)
    gaussian = (2 / pi) ** 0.5 / SMEARING * torch.exp(-x * x)
    isotropic = (gaussian - torch.erf(x) / distances) / distances**2
    return isotropic, -(gaussian / SMEARING**2 + 3 * isotropic) / distances**2
