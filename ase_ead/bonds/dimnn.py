"""The diatomics-in-molecules network: a molecule's atomisation energy as a sum over its bonds."""

from dataclasses import dataclass

import torch
from ase.data import covalent_radii
from ase.units import kcal, mol
from torch import Tensor, nn
from torch.nn.functional import silu

from ase_ead.bonds.graph import MoleculeGraph
from ase_ead.network import layers
from ase_ead.network.layers import Features
from ase_ead.network.surroundings import (
    BOND_BASIS,
    Bonds,
    clebsch_gordan,
    describe_bonds,
    describe_pairs,
    gather,
)

ELEMENTS = ("H", "C", "N", "O", "F")
TYPES = 15  # pairs of them
KINDS = 4 * len(ELEMENTS)  # of atoms, by their number of bonds
KCAL = kcal / mol
MORSE = 2.0  # 1/Å: the steepness of a typical bond's well
_NEAR_SCALE, _FAR_SCALE = 10 * KCAL, KCAL


@dataclass(frozen=True)
class Architecture:
    channels: int = 32
    bond_hidden: int = 48
    atom_hidden: int = 64
    branch_hidden: int = 24
    layers: str = "pbpb"  # after the first layer: b for messages along bonds, p between all near pairs


def bond_types(numbers: Tensor) -> Tensor:
    """(B,) the index of each pair of elements, from their atomic numbers (2, B)."""
    first, second = (numbers - 5).clamp(min=0)
    higher = torch.maximum(first, second)
    return higher * (higher + 1) // 2 + torch.minimum(first, second)


def bond_kinds(graph: MoleculeGraph) -> Tensor:
    """(B,) an index below KINDS² by both atoms' elements and numbers of bonds, the same in either order."""
    kinds = gather(atom_kinds(graph), graph.bonds[:, ::2])
    return KINDS * kinds.amin(0) + kinds.amax(0)


def atom_kinds(graph: MoleculeGraph) -> Tensor:
    return 4 * (graph.numbers - 5).clamp(min=0) + (graph.incoming[:, 1:] >= 0).sum(1)


class Branches(nn.Module):
    """From its atoms' features to a number for each bond. Each type of bond has a perceptron of its own."""

    def __init__(self, channels: int, hidden: int, branch_hidden: int) -> None:
        super().__init__()
        self.describe = layers.weight(6 * channels + BOND_BASIS, hidden)
        self.bias = nn.Parameter(torch.zeros(1, hidden))
        self.first = layers.weight(hidden, TYPES * branch_hidden)
        self.first_bias = nn.Parameter(0.3 * torch.randn(TYPES, branch_hidden))
        self.second = nn.Parameter(0.03 * torch.randn(TYPES, branch_hidden))

    def forward(self, x: Features, bonds: Bonds, types: Tensor) -> Tensor:
        # Harmonics of odd ℓ change sign with the direction, so each way sees the bond from its own end.
        one_way = torch.cat(
            [(gather(part, bonds.ends[0]) * y).sum(1) for part, y in zip(x, bonds.harmonics, strict=True)], -1
        )
        ends = one_way.unflatten(0, (-1, 2))
        both = torch.cat([ends, ends.flip(1), bonds.basis.unflatten(0, (-1, 2))], -1)
        descriptor = silu(both @ self.describe + self.bias).mean(1)
        rows = TYPES * torch.arange(types.shape[0], device=types.device) + types
        hidden = gather((descriptor @ self.first).view(-1, self.second.shape[1]), rows)
        return (silu(hidden + gather(self.first_bias, types)) * gather(self.second, types)).sum(-1)


class DIMNetwork(nn.Module):
    """Each bond's energy is a near part, which sees only the bonds attached to it, and a small far part."""

    coupling: Tensor
    radii: Tensor
    typical: Tensor  # the energy from which each kind of bond starts

    def __init__(self, architecture: Architecture, coupling: Tensor | None = None) -> None:
        super().__init__()
        self.architecture = architecture
        channels, hidden = architecture.channels, architecture.bond_hidden
        self.register_buffer("coupling", (clebsch_gordan() if coupling is None else coupling).float())
        self.register_buffer("radii", torch.tensor(covalent_radii[:10], dtype=torch.float32))
        self.register_buffer("typical", torch.zeros(KINDS**2))
        self.elements = nn.Parameter(0.5 * torch.randn(10, channels))
        self.embedding = layers.BondEmbedding(channels, hidden)
        self.first = layers.SelfInteraction(channels, architecture.atom_hidden)
        self.convolutions = nn.ModuleList(
            layers.PairConvolution(channels) if kind == "p" else layers.BondConvolution(channels, hidden)
            for kind in architecture.layers
        )
        self.interactions = nn.ModuleList(
            layers.SelfInteraction(channels, architecture.atom_hidden) for _ in architecture.layers
        )
        self.near, self.far = (Branches(channels, hidden, architecture.branch_hidden) for _ in range(2))

    def forward(self, graph: MoleculeGraph) -> Tensor:
        """(2, B) the near and far parts of each bond's energy, in eV and positive when bound."""
        radii = gather(self.radii, gather(graph.numbers, graph.bonds))
        bonds = describe_bonds(graph.bonds, graph.incoming, graph.positions, radii, self.coupling)
        vectors = gather(graph.positions, graph.neighbours).mT - graph.positions[..., None]
        pairs = describe_pairs(graph.neighbours, vectors, self.coupling)
        types = bond_types(gather(graph.numbers, graph.bonds[:, ::2]))

        x = self.first(self.embedding(gather(self.elements, graph.numbers), bonds))
        near = gather(self.typical, bond_kinds(graph)) + _NEAR_SCALE * self.near(x, bonds, types)
        for convolution, interaction in zip(self.convolutions, self.interactions, strict=True):
            x = interaction(
                convolution(x, pairs if isinstance(convolution, layers.PairConvolution) else bonds)
            )
        return torch.stack([near, _FAR_SCALE * self.far(x, bonds, types)])
