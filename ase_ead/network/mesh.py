"""The smooth field of `ewald` on a mesh, in time N log N: Essmann's smooth particle mesh, for dipoles."""

from collections.abc import Callable
from functools import lru_cache
from math import pi

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor

from ase_ead.network.ewald import wave_weights
from ase_ead.network.surroundings import gather

_ORDER, _SPACING = 5, 0.85  # of the B-splines, and the most Å between two points of the mesh
_AT_A_TIME = 500  # atoms, for the CPU's cache


def mesh_field(positions: Tensor, cells: np.ndarray) -> Callable[[Tensor], Tensor]:
    """The map from dipoles (F, n, 3, C) to their smooth field, in periodic cells (F or 1, 3, 3).

    The dipoles become a charge density through the gradients of their splines, which also read the field.
    """
    frames, count, _ = positions.shape
    lengths = np.linalg.norm(cells, axis=2).max(axis=0)
    shape = tuple(next_fast_len(int(np.ceil(length / _SPACING)), real=True) for length in lengths)
    kernel = _kernel(cells.tobytes(), shape, positions.dtype, positions.device)[:, None]
    to_mesh = positions.new_tensor(np.linalg.inv(cells) * shape)
    places = positions @ to_mesh
    lower = _splines(places - places.floor(), _ORDER - 1)
    (x, y, z), (dx, dy, dz) = (
        part.unbind(2)
        for part in (_raised(lower, places - places.floor()), _padded(lower, 1) - _padded(lower, 0))
    )
    steps = torch.arange(_ORDER, device=positions.device)
    i, j, k = ((places[..., axis, None].floor().long() - steps) % shape[axis] for axis in range(3))
    factors = torch.stack([dx, x, x], 2), torch.stack([y, dy, y], 2), torch.stack([z, z, dz], 2)
    size = _AT_A_TIME if positions.is_cpu else count
    pieces = [
        (
            some,
            _outer(torch.mul, *(factor[:, some] for factor in factors)),
            _outer(torch.add, i[:, some] * shape[1] * shape[2], j[:, some] * shape[2], k[:, some]).view(
                frames, 1, -1
            ),
        )
        for some in (slice(start, start + size) for start in range(0, count, size))
    ]

    def field(dipoles: Tensor) -> Tensor:
        channels = dipoles.shape[-1]
        on_mesh = torch.einsum("fxa,fnxc->afcn", to_mesh, dipoles).contiguous()[..., None]
        density = dipoles.new_zeros(frames, channels, int(np.prod(shape)))
        for some, slopes, points in pieces:
            charges = on_mesh[0, :, :, some] * slopes[:, None, :, 0]
            for axis in (1, 2):
                charges.addcmul_(on_mesh[axis, :, :, some], slopes[:, None, :, axis])
            density.scatter_add_(2, points.expand(-1, channels, -1), charges.flatten(2))
        spectrum = kernel * torch.fft.rfftn(density.unflatten(2, shape), dim=(2, 3, 4))
        potential = (
            torch.fft.irfftn(spectrum, shape, dim=(2, 3, 4), norm="forward").flatten(2).mT.contiguous()
        )
        first = potential.shape[1] * torch.arange(frames, device=dipoles.device)[:, None, None]
        felt = [
            slopes @ gather(potential.flatten(0, 1), points.view(frames, -1, _ORDER**3) + first)
            for _, slopes, points in pieces
        ]
        return -torch.einsum("fxa,fnac->fnxc", to_mesh, torch.cat(felt, 1))

    return field


def _outer(combine: Callable[[Tensor, Tensor], Tensor], x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    return combine(x[..., None], combine(y[..., None], z[..., None, :]).flatten(-2)[..., None, :]).flatten(-2)


def _splines(fractions: Tensor, order: int) -> Tensor:
    """(..., order) the cardinal B-spline at each fraction plus 0, 1, 2..."""
    return (
        torch.ones_like(fractions)[..., None]
        if order == 1
        else _raised(_splines(fractions, order - 1), fractions)
    )


def _raised(lower: Tensor, fractions: Tensor) -> Tensor:
    """M_n(u) = (u M_n−1(u) + (n − u) M_n−1(u − 1)) / (n − 1)."""
    order = lower.shape[-1] + 1
    u = fractions[..., None] + torch.arange(order, device=lower.device)
    return (u * _padded(lower, 1) + (order - u) * _padded(lower, 0)) / (order - 1)


def _padded(values: Tensor, after: int) -> Tensor:
    return torch.nn.functional.pad(values, (1 - after, after))


@lru_cache(maxsize=1)
def _kernel(cell_bytes: bytes, shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    """Each wavevector's weight, with the splines' smoothing, sinc to their order, undone at both ends."""
    cells = np.frombuffer(cell_bytes).reshape(-1, 3, 3)
    waves = [
        np.fft.fftfreq(shape[0])[:, None, None],
        np.fft.fftfreq(shape[1])[:, None],
        np.fft.rfftfreq(shape[2]),
    ]
    steps = 2 * pi * np.linalg.inv(cells) * shape
    metric = (steps.mT @ steps)[..., None, None, None]
    squares = sum(metric[:, a, b] * waves[a] * waves[b] for a in range(3) for b in range(3))
    x, y, z = (np.sinc(wave) ** (2 * _ORDER) for wave in waves)
    volumes = np.abs(np.linalg.det(cells))[:, None, None, None]
    weights = wave_weights(np.where(squares, squares, np.inf), volumes) / (2 * x * y * z)
    return torch.as_tensor(weights, dtype=dtype, device=device)
