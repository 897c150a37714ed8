"""The EAD network: what DFT adds to the model EAD."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from ase.data import covalent_radii
from torch import Tensor, nn

from ase_ead.chemistry import VALENCE
from ase_ead.network import layers
from ase_ead.network.ewald import smooth_field, smooth_kernel
from ase_ead.network.graph import Graph
from ase_ead.network.layers import Features, vector_part
from ase_ead.network.surroundings import (
    Pairs,
    clebsch_gordan,
    describe_bonds,
    describe_pairs,
    envelope,
    gather,
)

ELEMENTS = max(VALENCE) + 1
_FIELD_SCALE = 4.0  # Å³: brings the field of dipoles of order one to order one
_OUTPUT_SCALE, _WHOLE_SCALE = 0.05, 0.2  # e·Å: the sizes of a correction, and of an EAD


@dataclass(frozen=True)
class Architecture:
    channels: int = 32
    bond_hidden: int = 32
    atom_hidden: int = 48
    layers: str = "bfbfb"  # after the density layer: b for messages along bonds, f for the long-range field
    delta: bool = True  # start from the model EAD, and see it; otherwise learn the whole EAD


class EADNetwork(nn.Module):
    """A NequIP-style network with a long-range field, from a `Graph` and its model EADs to EADs."""

    coupling: Tensor
    radii: Tensor

    def __init__(self, architecture: Architecture, coupling: Tensor | None = None) -> None:
        super().__init__()
        self.architecture = architecture
        channels = architecture.channels
        self.register_buffer("coupling", (clebsch_gordan() if coupling is None else coupling).float())
        self.register_buffer("radii", torch.tensor(covalent_radii[:ELEMENTS], dtype=torch.float32))
        self.elements = nn.Parameter(0.5 * torch.randn(ELEMENTS, channels))
        self.model_input = layers.weight(1, channels)
        self.density = layers.DensityConvolution(2 * ELEMENTS, channels)
        self.convolutions = nn.ModuleList(
            layers.DipoleField(channels)
            if kind == "f"
            else layers.BondConvolution(channels, architecture.bond_hidden)
            for kind in architecture.layers
        )
        self.interactions = nn.ModuleList(
            layers.SelfInteraction(channels, architecture.atom_hidden) for _ in architecture.layers
        )
        self.readout = layers.weight(channels, 1, 0.1)

    def forward(self, graph: Graph, model_dipoles: Tensor) -> Tensor:
        """(F, n, 3) EADs in e·Å, from model EADs of the same shape."""
        return self.read_out(self.features(graph, model_dipoles), graph, model_dipoles)

    def features(self, graph: Graph, model_dipoles: Tensor) -> Features:
        numbers, incoming, positions, neighbours, vectors, own = (
            getattr(graph, name).flatten(0, 1)
            for name in ("numbers", "incoming", "positions", "neighbours", "vectors", "own")
        )
        pairs = describe_pairs(neighbours, vectors, self.coupling)
        bonds = describe_bonds(graph.bonds, incoming, positions, gather(self.radii, numbers), self.coupling)
        field = self._field(graph, pairs, own)
        # A neighbour's kind is twice its atomic number, plus 1 within the molecule.
        s, v, t = self.density(2 * gather(numbers, neighbours) + own.long(), pairs)
        x = [
            s + gather(self.elements, graph.numbers.reshape(-1, 1)),
            v + model_dipoles.reshape(-1, 3, 1) * self.model_input if self.architecture.delta else v,
            t,
        ]
        for convolution, interaction in zip(self.convolutions, self.interactions, strict=True):
            x = interaction(convolution(x, field if isinstance(convolution, layers.DipoleField) else bonds))
        return x

    def read_out(self, x: Features, graph: Graph, model_dipoles: Tensor) -> Tensor:
        learned = (x[1] * self.readout.T).sum(-1).view_as(model_dipoles) * (graph.numbers > 0)[..., None]
        return model_dipoles + _OUTPUT_SCALE * learned if self.architecture.delta else _WHOLE_SCALE * learned

    def _field(self, graph: Graph, pairs: Pairs, own: Tensor) -> Callable[[Tensor], Tensor]:
        frames, places = graph.numbers.shape
        smooth = smooth_field(graph.positions, graph.wavevectors, graph.wave_weights)
        near = _short_range_kernel(pairs.distances, own, pairs.harmonics)
        to_vectors = vector_part(self.coupling, layers.DIPOLES)
        present = (graph.numbers > 0)[..., None, None]

        def field(dipoles: Tensor) -> Tensor:
            far = smooth(dipoles.reshape(frames, places, 3, -1) * present).flatten(0, 1)
            products = near @ gather(dipoles.flatten(1), pairs.neighbours)
            return _FIELD_SCALE * (far + (products.flatten(1) @ to_vectors).view_as(dipoles))

        return field


def _short_range_kernel(distances: Tensor, own: Tensor, pair_harmonics: Tensor) -> Tensor:
    """(A, 6, K) the ℓ = 0 and ℓ = 2 parts of what the smooth field lacks.

    With them it is the field of other molecules' point dipoles, and has none of one's own molecule nearby.
    """
    isotropic, radial = smooth_kernel(distances)
    fade, radial = envelope(distances), radial * distances**2
    zeroth = -fade * (isotropic + radial / 3)
    second = (2 / 3) ** 0.5 * fade * (3 * (1 - own) / distances**3 - radial)
    return torch.cat([zeroth[:, None], second[:, None] * pair_harmonics[:, 4:]], 1)
