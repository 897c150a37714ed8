"""The EAD network: what DFT adds to the model EAD."""

from dataclasses import dataclass

import torch
from ase.data import covalent_radii
from torch import Tensor, nn

from ase_ead.chemistry import VALENCE
from ase_ead.network import layers
from ase_ead.network.ewald import smooth_field, smooth_kernel
from ase_ead.network.graph import CUTOFF, Graph
from ase_ead.network.layers import Features, Surroundings, gather, harmonics, vector_part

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
        self.register_buffer("coupling", (layers.clebsch_gordan() if coupling is None else coupling).float())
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
        around = self._surroundings(graph)
        s, v, t = self.density(around)
        x = [
            s + gather(self.elements, graph.numbers.reshape(-1, 1)),
            v + model_dipoles.reshape(-1, 3, 1) * self.model_input if self.architecture.delta else v,
            t,
        ]
        for convolution, interaction in zip(self.convolutions, self.interactions, strict=True):
            x = interaction(convolution(x, around))
        return x

    def read_out(self, x: Features, graph: Graph, model_dipoles: Tensor) -> Tensor:
        learned = (x[1] * self.readout.T).sum(-1).view_as(model_dipoles) * (graph.numbers > 0)[..., None]
        return model_dipoles + _OUTPUT_SCALE * learned if self.architecture.delta else _WHOLE_SCALE * learned

    def _surroundings(self, graph: Graph) -> Surroundings:
        frames, places = graph.numbers.shape
        positions, neighbours, vectors, own = (
            field.flatten(0, 1) for field in (graph.positions, graph.neighbours, graph.vectors, graph.own)
        )
        squares = (vectors * vectors).sum(1)
        distances = torch.where(squares > 0, squares, CUTOFF**2).sqrt()
        pair_harmonics = harmonics(vectors / distances[:, None], self.coupling)

        ends = gather(positions, graph.bonds)
        lengths = (ends[1] - ends[0]).norm(dim=-1, keepdim=True)
        bond_directions = (ends[1] - ends[0]) / lengths
        bond_harmonics = harmonics(bond_directions.T[None], self.coupling).permute(2, 1, 0)
        contact = gather(self.radii, gather(graph.numbers.flatten(), graph.bonds)).sum(0)[:, None]
        stretch = 5 * (lengths - contact)
        bond_basis = torch.cat([2 * stretch, stretch * stretch, lengths - 1.2, torch.tanh(3 * stretch)], -1)

        smooth = smooth_field(graph.positions, graph.wavevectors, graph.wave_weights)
        near = _short_range_kernel(distances, own, pair_harmonics)
        to_vectors = vector_part(self.coupling, layers.DIPOLES)
        present = (graph.numbers > 0)[..., None, None]

        def field(dipoles: Tensor) -> Tensor:
            far = smooth(dipoles.reshape(frames, places, 3, -1) * present).flatten(0, 1)
            products = near @ gather(dipoles.flatten(1), neighbours)
            return _FIELD_SCALE * (far + (products.flatten(1) @ to_vectors).view_as(dipoles))

        return Surroundings(
            pair_kinds=2 * gather(graph.numbers.flatten(), neighbours) + own.long(),
            pair_basis=_pair_basis(distances),
            pair_harmonics=pair_harmonics,
            bonds=graph.bonds,
            incoming=graph.incoming.flatten(0, 1),
            bond_basis=bond_basis,
            bond_harmonics=bond_harmonics.contiguous().split(layers.SIZES, 1),
            bond_coupling=(bond_directions @ self.coupling.flatten(1)).view(-1, 3, 5, 1),
            field=field,
        )


def _envelope(distances: Tensor) -> Tensor:
    """Falls from 1 to 0, with zero slope, at the cutoff."""
    return (1 - (distances / CUTOFF).square().square().square()).square()


def _pair_basis(distances: Tensor) -> Tensor:
    """Gaussians in ln r that fade as 1/r³, as a neighbour's influence does."""
    centres = torch.linspace(0.1, 1.6, layers.PAIR_BASIS, dtype=distances.dtype, device=distances.device)
    fade = _envelope(distances) / (1 + (distances / 1.8) ** 3)
    # The floor keeps the far tails from becoming denormal numbers, which are slow.
    return torch.exp(-12 * (distances.log()[..., None] - centres).square().clamp(max=1.5)) * fade[..., None]


def _short_range_kernel(distances: Tensor, own: Tensor, pair_harmonics: Tensor) -> Tensor:
    """(A, 6, K) the ℓ = 0 and ℓ = 2 parts of what the smooth field lacks.

    With them it is the field of other molecules' point dipoles, and has none of one's own molecule nearby.
    """
    isotropic, radial = smooth_kernel(distances)
    envelope, radial = _envelope(distances), radial * distances**2
    zeroth = -envelope * (isotropic + radial / 3)
    second = (2 / 3) ** 0.5 * envelope * (3 * (1 - own) / distances**3 - radial)
    return torch.cat([zeroth[:, None], second[:, None] * pair_harmonics[:, 4:]], 1)
