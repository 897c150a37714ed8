"""How far a model is from its labels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ase_ead.network import Model
from ase_ead.network.evaluator import network_for
from ase_ead.training.dataset import Example, collate

REFERENCE_ATOMS = 380  # the size of the paper's cells
ALL = "all frames"


@dataclass(frozen=True)
class Score:
    """In e·Å per Cartesian component. Cell dipoles are scaled by √(380/N), as independent errors add up."""

    frames: int
    error: float  # mean absolute error of the cell dipole
    spread: float  # standard deviation of the labelled cell dipole
    atomic_error: float | None  # mean absolute error of the EADs, where they are labelled


def score(model: Model, examples: Sequence[Example], device: torch.device) -> dict[str, Score]:
    """The score of each liquid by name, then of all frames."""
    network = network_for(model, np.concatenate([example.topology.numbers for example in examples]), device)
    rows = defaultdict(list)
    for example in examples:
        batch = collate([example], device)
        predicted = network(batch.graph, batch.model_dipoles)[0, :, :3].double().cpu().numpy()
        rows[example.name].append((example, predicted))
    everything = [row for group in rows.values() for row in group]
    return {name: _score(group) for name, group in [*sorted(rows.items()), (ALL, everything)]}


def _score(rows: list[tuple[Example, np.ndarray]]) -> Score:
    scales = np.sqrt([[REFERENCE_ATOMS / len(example)] for example, _ in rows])
    labelled = np.array([example.dipole for example, _ in rows]) * scales
    errors = np.array([predicted.sum(axis=0) for _, predicted in rows]) * scales - labelled
    atomic = [predicted - e.atomic_dipoles for e, predicted in rows if e.atomic_dipoles is not None]
    atomic_error = float(np.abs(np.concatenate(atomic)).mean()) if atomic else None
    return Score(len(rows), float(np.abs(errors).mean()), float(labelled.std()), atomic_error)
