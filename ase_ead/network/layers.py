"""Equivariant layers. Features are scalars, vectors and rank-2 tensors in e3nn's basis: (atoms, 2ℓ+1, channels)."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

Features = Sequence[Tensor]
SIZES = (1, 3, 5)
PAIR_BASIS, BOND_BASIS = 16, 4
SOURCES = 8  # scalars, and vectors, that an atom shows to its neighbours
DIPOLES = 4  # learned dipoles whose field reaches everywhere


class Surroundings(NamedTuple):
    """The geometry of A atoms with K neighbour slots and E directed bonds, shared by all layers."""

    neighbours: Tensor  # (A, K)
    pair_basis: Tensor  # (A, K, PAIR_BASIS), zero in empty slots
    pair_harmonics: Tensor  # (A, 9, K)
    bonds: Tensor  # (2, E)
    incoming: Tensor  # (A, 4)
    bond_basis: Tensor  # (E, BOND_BASIS)
    bond_harmonics: Features  # (E, 2ℓ+1, 1)
    bond_coupling: Tensor  # (E, 3, 5, 1): the product with the bond's direction, between ℓ = 1 and ℓ = 2
    coupling: Tensor  # (3, 3, 5) Clebsch-Gordan coefficients
    field: Callable[[Tensor], Tensor]  # dipoles (A, 3, DIPOLES) -> their field at other molecules


def clebsch_gordan() -> Tensor:
    """e3nn's coupling of two vectors to ℓ = 2, as an orthonormal (3, 3, 5) table.

    Model files store it: their weights mean nothing in another basis, and loading one need not import e3nn.
    """
    from e3nn import o3

    return o3.wigner_3j(1, 1, 2, dtype=torch.float64) * 5**0.5


def harmonics(directions: Tensor, coupling: Tensor) -> Tensor:
    """Spherical harmonics up to ℓ = 2, each of norm 1: (A, 3, K) -> (A, 9, K)."""
    products = (directions[:, :, None] * directions[:, None]).flatten(1, 2)
    second = 1.5**0.5 * coupling.flatten(0, 1).T @ products
    return torch.cat([torch.ones_like(directions[:, :1]), directions, second], 1)


def lower(products: Tensor, coupling: Tensor) -> Tensor:
    """The vector part (A, 3, C) of products (A, 5, 3, C) of a rank-2 tensor and a vector."""
    return (coupling.mT.flatten(1)[..., None] * products.flatten(1, 2)[:, None]).sum(2)


def gather(values: Tensor, index: Tensor) -> Tensor:
    return values.index_select(0, index.flatten()).unflatten(0, index.shape)


def weight(inputs: int, outputs: int, gain: float = 1.0) -> nn.Parameter:
    return nn.Parameter(torch.randn(inputs, outputs) * gain / inputs**0.5)


class Linear(nn.Module):
    """Mixes the channels of each ℓ."""

    def __init__(self, inputs: Sequence[int], outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        self.weights = nn.ParameterList(weight(count, outputs, gain) for count in inputs)

    def forward(self, x: Features) -> Features:
        return [part @ matrix for part, matrix in zip(x, self.weights, strict=True)]


class Gates(nn.Module):
    """A perceptron from invariants to `count` sets of channel weights."""

    def __init__(self, inputs: int, hidden: int, count: int, channels: int) -> None:
        super().__init__()
        self.first, self.second = weight(inputs, hidden), weight(hidden, count * channels, 0.5)
        self.first_bias = nn.Parameter(torch.zeros(1, hidden))
        self.second_bias = nn.Parameter(0.3 * torch.randn(1, count * channels))
        self.channels = channels

    def forward(self, invariants: Sequence[Tensor]) -> Sequence[Tensor]:
        hidden = silu(torch.cat(list(invariants), -1) @ self.first + self.first_bias)
        return (hidden @ self.second + self.second_bias)[:, None].split(self.channels, -1)


class SelfInteraction(nn.Module):
    """The nonlinearity on each atom: invariants of its features gate a mixture of them."""

    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        self.mix = Linear([channels] * 2, channels)
        self.gates = Gates(3 * channels, hidden, 3, channels)

    def forward(self, x: Features) -> Features:
        mixed = self.mix(x[1:])
        gates = self.gates([x[0][:, 0], *((a * b).sum(1) for a, b in zip(x[1:], mixed, strict=True))])
        return [x[0] + gates[0], x[1] + gates[1] * mixed[0], x[2] + gates[2] * mixed[1]]


class BondConvolution(nn.Module):
    """Messages along bonds, which carry conjugation: weighted tensor products with the bond's harmonics.

    The weights depend on the bond's length and on both atoms' features projected on the bond.
    """

    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        self.gates = Gates(6 * channels + BOND_BASIS, hidden, 7, channels)
        self.mix = Linear([channels] * 3, channels, 0.5)

    def forward(self, x: Features, around: Surroundings) -> Features:
        y, coupling = around.bond_harmonics, around.bond_coupling
        receiver, sender = ([gather(part, end) for part in x] for end in around.bonds)
        along = [(part * harmonic).sum(1) for part, harmonic in zip(receiver + sender, [*y, *y], strict=True)]
        g = self.gates([*along, around.bond_basis])
        messages = [
            g[0],
            g[1] * y[1] + g[2] * sender[1] + g[3] * (coupling * sender[2][:, None]).sum(2),
            g[4] * y[2] + g[5] * sender[2] + g[6] * (coupling * sender[1][:, :, None]).sum(1),
        ]
        used = (around.incoming >= 0)[..., None, None]
        sums = [(gather(message, around.incoming.clamp(min=0)) * used).sum(1) for message in messages]
        return [old + new for old, new in zip(x, self.mix(sums), strict=True)]


def moments(sources: Tensor, radial: Tensor, around: Surroundings) -> Tensor:
    """Σ_j Y_ℓm(r̂_ij) R_c(r_ij) source_jc, (A, 9, C): one matrix product over the neighbour table."""
    return around.pair_harmonics @ (around.pair_basis @ radial * gather(sources, around.neighbours))


class DensityConvolution(nn.Module):
    """The first layer: the density of the elements around each atom."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.radial = weight(PAIR_BASIS, channels)
        self.mix = Linear([channels] * 3, channels)

    def forward(self, elements: Tensor, around: Surroundings) -> Features:
        return self.mix(moments(elements, self.radial, around).split(SIZES, 1))


class FieldOnly(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.vectors, self.mix = weight(channels, DIPOLES), weight(DIPOLES, channels, 0.5)

    def forward(self, x: Features, around: Surroundings) -> Features:
        return [x[0], x[1] + around.field(x[1] @ self.vectors) @ self.mix, x[2]]


class FieldConvolution(nn.Module):
    """What other atoms do to an atom: learned contacts within the cutoff, and the field of learned dipoles."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.scalars, self.vectors = weight(channels, SOURCES), weight(channels, SOURCES + DIPOLES)
        self.radial = weight(PAIR_BASIS, 2 * SOURCES)
        self.mix = Linear([2 * SOURCES, 3 * SOURCES + DIPOLES, 2 * SOURCES], channels, 0.5)

    def forward(self, x: Features, around: Surroundings) -> Features:
        vectors, dipoles = (x[1] @ self.vectors).split([SOURCES, DIPOLES], -1)
        sources = torch.cat([x[0] @ self.scalars, vectors], 1).flatten(1)
        radial = torch.cat([self.radial[:, :SOURCES], self.radial[:, SOURCES:].repeat(1, 3)], 1)
        summed = moments(sources, radial, around).unflatten(2, (4, SOURCES))
        # The products with the neighbours' vectors are coupled after the sum, once for each atom.
        s, v = summed[:, :, 0].split(SIZES, 1), summed[:, :, 1:].split(SIZES, 1)
        coupling = around.coupling[..., None]
        trace = v[1].diagonal(0, 1, 2).sum(-1)[:, None]
        lowered = lower(v[2], around.coupling)
        raised = (coupling * v[1][:, :, :, None]).sum((1, 2))
        paths = [[s[0], trace], [s[1], v[0][:, 0], lowered, around.field(dipoles)], [s[2], raised]]
        return [old + new for old, new in zip(x, self.mix([torch.cat(p, -1) for p in paths]), strict=True)]
