"""The paper's loss."""

from typing import NamedTuple

import torch
from torch import Tensor

from ase_ead.network.eadnn import EADNetwork
from ase_ead.training.dataset import Batch


class Weights(NamedTuple):
    cell: float  # the paper's a
    atomic: float  # b
    born: float  # c
    molecular: float


def dipole_loss(network: EADNetwork, batch: Batch, weights: Weights) -> Tensor:
    """a |ΔM| + b Σ_I |Δμ_I| + c Σ_I |ΔZ_I| + m Σ_molecules |Σ_I Δμ_I|, per atom.

    The paper's EADNN has a = b = 1, its BECNN a = c = 1, and both m = 0. Errors within a molecule are not
    independent, and what is left of their sum is what reaches the cell dipole, which m weighs.
    A frame has only the terms for which it has labels.
    """
    terms = []
    if weights.born and batch.born is not None:
        predicted, charges = with_born_charges(network, batch)
        terms.append((weights.born, (charges - batch.born.charges).flatten(2)))
    else:
        predicted = network(batch.graph, batch.model_dipoles)
    errors = (predicted - batch.atomic_dipoles) * batch.has_atomic[:, None, None]
    of_molecules = torch.zeros_like(errors).scatter_add(
        1, batch.molecules[..., None].expand_as(errors), errors
    )
    terms += [
        (weights.cell, predicted.sum(1) - batch.dipoles),
        (weights.atomic, errors),
        (weights.molecular, of_molecules),
    ]
    total = torch.stack([weight * error.norm(dim=-1).sum() for weight, error in terms]).sum()
    return total / (batch.graph.numbers > 0).sum()


def with_born_charges(network: EADNetwork, batch: Batch) -> tuple[Tensor, Tensor]:
    """EADs (F, n, 3) and Born charges (F, n, 3, 3), both differentiable in the network's weights."""
    assert batch.born is not None
    with torch.enable_grad():
        move = torch.zeros_like(batch.model_dipoles, requires_grad=True)
        model_dipoles = batch.model_dipoles + torch.einsum("fiajb,fjb->fia", batch.born.model_jacobian, move)
        predicted = network(batch.graph.displaced(move), model_dipoles)
        rows = [torch.autograd.grad(total, move, create_graph=True)[0] for total in predicted.sum((0, 1))]
    return predicted, torch.stack(rows, 2)
