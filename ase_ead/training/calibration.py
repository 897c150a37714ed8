"""Fitting the error model to a trained network."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ase_ead.network.eadnn import EADNetwork
from ase_ead.network.uncertainty import ErrorModel, Evidence, evidence
from ase_ead.training.dataset import Example, collate

MIN_FRAMES = 5
_MOST_FRAMES = 800
_STEPS = 200
# What is assumed until enough held-out frames say otherwise: the powers p and q, and the stiffness of the priors.
_NOVELTY, _STRAIN = 3.0, 1.0
_PERCEPTRON_PRIOR, _PRIOR = 20.0, 0.6


class Residuals(NamedTuple):
    """A atoms in P parts: molecules, or whole frames where only their dipole is labelled."""

    evidence: Evidence
    parts: Tensor  # (A,)
    frames: Tensor  # (P,)
    errors: Tensor  # (P, 3) of each part's dipole

    def sigmas(self, model: ErrorModel) -> Tensor:
        return torch.zeros(len(self.errors)).index_add(0, self.parts, model(self.evidence)).sqrt()


def calibrate(
    network: EADNetwork, training: Sequence[Example], held_out: Sequence[Example]
) -> ErrorModel | None:
    """The training frames tell what is usual, and held-out frames how errors grow away from it.

    Training residuals are left out: they are smallest where a rare group has been learned by heart.
    """
    if len(held_out) < MIN_FRAMES:
        return None
    seen, unseen = _residuals(network, training[:_MOST_FRAMES]), _residuals(network, held_out)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = ErrorModel(network.architecture.channels).float()
    _describe(model, seen.evidence)
    model.novelty.data.fill_(_NOVELTY)
    model.strain.data.fill_(_STRAIN)
    _match_scale(model, unseen)
    _maximise_posterior(model, unseen)
    _match_scale(model, unseen)
    return model.requires_grad_(False)


@torch.no_grad()
def _residuals(network: EADNetwork, examples: Sequence[Example]) -> Residuals:
    columns, count = [], 0
    for index, example in enumerate(examples):
        batch = collate([example], torch.device("cpu"))
        x = network.features(batch.graph, batch.model_dipoles)
        predicted = network.read_out(x, batch.graph, batch.model_dipoles)[0]
        if example.atomic_dipoles is None:
            parts, errors = torch.zeros_like(batch.molecules[0]), predicted.sum(0) - batch.dipoles
        else:
            parts = batch.molecules[0]
            errors = torch.zeros(int(parts.max()) + 1, 3).index_add(
                0, parts, predicted - batch.atomic_dipoles[0]
            )
        columns.append((*evidence(x, batch.graph), parts + count, torch.full((len(errors),), index), errors))
        count += len(errors)
    *seen, parts, frames, errors = map(torch.cat, zip(*columns, strict=True))
    return Residuals(Evidence(*seen), parts, frames, errors)


def _describe(model: ErrorModel, data: Evidence) -> None:
    """Store what is usual in the training set."""
    model.lengths.scatter_reduce_(
        0, data.bond_kinds.flatten(), data.bond_lengths.flatten(), "mean", include_self=False
    )
    model.centres[:] = data.features.mean(0)
    for number in data.numbers.unique():
        model.centres[number] = data.features[data.numbers == number].mean(0)
    variances, axes = torch.linalg.eigh((data.features - model.centres[data.numbers]).T.double().cov())
    model.whitening[:] = axes / (variances + 1e-3 * variances.mean()).sqrt()
    squares = ((data.features - model.centres[data.numbers]) @ model.whitening).square().mean(1)
    model.spreads.scatter_reduce_(0, data.numbers, squares, "mean", include_self=False).clamp_(min=0.1)


@torch.no_grad()
def _match_scale(model: ErrorModel, data: Residuals) -> None:
    """Make the frames' errors 1 in units of their estimates, as a root mean square."""
    frames = int(data.frames.max()) + 1
    errors = torch.zeros(frames, 3).index_add(0, data.frames, data.errors)
    variances = torch.zeros(frames).index_add(0, data.frames, data.sigmas(model).square())
    model.offsets.data += (errors.square().sum(1) / variances).mean().log()


def _maximise_posterior(model: ErrorModel, data: Residuals) -> None:
    """For errors with density ∝ exp(−|Δ|/sσ), whose long tail keeps a few outliers from deciding. s is free."""
    optimiser = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(_STEPS):
        sigmas = data.sigmas(model)
        misfit = len(sigmas) * (data.errors.norm(dim=1) / sigmas).mean().log() + sigmas.log().sum()
        powers = torch.stack([model.novelty - _NOVELTY, model.strain - _STRAIN])
        prior = _PRIOR * torch.cat([model.offsets - model.offsets.mean(), powers]).square().sum()
        prior = prior + _PERCEPTRON_PRIOR * (model.first.square().sum() + model.second.square().sum())
        optimiser.zero_grad()
        (misfit + prior).backward()
        optimiser.step()
        for power in (model.novelty, model.strain):  # the estimate always grows away from the training set
            power.data.clamp_(min=0.5)
