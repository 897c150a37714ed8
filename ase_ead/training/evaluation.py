"""How far a model is from its labels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from ase_ead.network import Model
from ase_ead.network.evaluator import network_for
from ase_ead.network.uncertainty import REFERENCE_ATOMS, Predictor
from ase_ead.training.dataset import Example, collate
from ase_ead.training.loss import with_born_charges

ALL = "all frames"


@dataclass(frozen=True)
class Score:
    """Per Cartesian component, in e·Å and e. Cell dipoles are scaled by √(380/N), as independent errors add up."""

    frames: int
    error: float  # mean absolute error of the cell dipole
    spread: float  # standard deviation of the labelled cell dipole
    atomic_error: float | None  # mean absolute error of the EADs, where they are labelled
    born_error: float | None  # likewise of the Born charges
    covered: float | None  # the share of frames whose error is shorter than twice its estimate


class _Result(NamedTuple):
    labelled: np.ndarray  # (3,) the scaled dipole
    error: np.ndarray  # (3,) likewise
    estimate: float
    atomic_errors: np.ndarray  # flat, and empty without such labels
    born_errors: np.ndarray


def score(model: Model, examples: Sequence[Example], device: torch.device) -> dict[str, Score]:
    """The score of each liquid by name, then of all frames."""
    network = network_for(model, np.concatenate([example.topology.numbers for example in examples]), device)
    results = defaultdict(list)
    for example in examples:
        results[example.name].append(_compare(network, example, device))
    everything = [result for group in results.values() for result in group]
    return {name: _score(group) for name, group in [*sorted(results.items()), (ALL, everything)]}


def _compare(predictor: Predictor, example: Example, device: torch.device) -> _Result:
    batch = collate([example], device)
    output = predictor(batch.graph, batch.model_dipoles)[0].double().cpu().numpy()
    dipoles, scale = output[:, :3], np.sqrt(REFERENCE_ATOMS / len(example))
    born_errors = np.zeros(0)
    if batch.born is not None:
        born_errors = (with_born_charges(predictor.network, batch)[1] - batch.born.charges).numpy(force=True)
    return _Result(
        example.dipole * scale,
        (dipoles.sum(axis=0) - example.dipole) * scale,
        np.sqrt(output[:, 3].sum()) * scale,
        np.zeros(0) if example.atomic_dipoles is None else (dipoles - example.atomic_dipoles).ravel(),
        born_errors.ravel(),
    )


def _score(results: list[_Result]) -> Score:
    labelled, errors, estimates, *others = zip(*results, strict=True)
    atomic, born = (float(np.abs(e).mean()) if len(e) else None for e in map(np.concatenate, others))
    within = np.linalg.norm(errors, axis=1) < 2 * np.array(estimates)
    covered = None if np.isnan(estimates).any() else float(within.mean())
    return Score(len(results), float(np.abs(errors).mean()), float(np.std(labelled)), atomic, born, covered)
