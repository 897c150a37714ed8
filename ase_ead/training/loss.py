"""The paper's loss."""

import torch
from torch import Tensor

from ase_ead.training.dataset import Batch


def dipole_loss(predicted: Tensor, batch: Batch, *, cell: float, atomic: float, molecular: float) -> Tensor:
    """a |ΔM| + b Σ_I |Δμ_I| + m Σ_molecules |Σ_I Δμ_I|, per atom, for EADs (F, n, 3).

    The paper's EADNN has a = b = 1 and m = 0. Errors within a molecule are not independent, and what is left of
    their sum is what reaches the cell dipole, which m weighs. A frame without EADs has only the first term.
    """
    errors = (predicted - batch.atomic_dipoles) * batch.has_atomic[:, None, None]
    of_molecules = torch.zeros_like(errors).scatter_add(
        1, batch.molecules[..., None].expand_as(errors), errors
    )
    terms = (cell, predicted.sum(1) - batch.dipoles), (atomic, errors), (molecular, of_molecules)
    total = torch.stack([weight * error.norm(dim=-1).sum() for weight, error in terms]).sum()
    return total / (batch.graph.numbers > 0).sum()
