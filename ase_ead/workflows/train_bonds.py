"""From QM9 to a bond model's file, and its errors."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ase import Atoms

from ase_ead.bonds import KCAL, BondEnergies, BondEvaluator
from ase_ead.bonds.domain import Domain
from ase_ead.bonds.model import BondModel, save_bond_model
from ase_ead.network.evaluator import torch_device
from ase_ead.training.bond_lesson import BondLesson, BondSettings
from ase_ead.training.descent import descend
from ase_ead.training.qm9 import FIRST_SUPPLEMENT, GRID, Molecules, read_qm9
from ase_ead.workflows.bond_data import prepare
from ase_ead.workflows.train import check_new_model, sole_run


class Error(NamedTuple):
    mean: float  # absolute, of the total in kcal/mol
    structures: int
    refused: int


def train_bonds(
    out: str | Path,
    data: str | Path,
    settings: BondSettings | None = None,
    *,
    jobs: int | None = None,
    device: str = "cpu",
    overwrite: bool = False,
    progress: Callable[[int, int, str], None] = lambda done, total, note: None,
) -> dict[str, Error]:
    """Train and save a model, and return its errors on the validation molecules. The test split is never read.

    The folder `data` keeps the training set. An interrupted call resumes from it and from a checkpoint.
    """
    out, settings, where = Path(out), settings or BondSettings(), torch_device(device)
    check_new_model(out, overwrite)
    with sole_run(out) as checkpoint:
        sets = prepare(
            Path(data), jobs=jobs, progress=lambda done, total: progress(done, total, "displacing")
        )
        (minima, displaced), held_out = (
            [some.take(np.flatnonzero(is_validation(some.indices) == held)) for some in sets]
            for held in (False, True)
        )
        lesson = BondLesson(minima, displaced, settings)
        network = lesson.new_network()
        descend(
            network,
            lesson,
            settings,
            checkpoint,
            where,
            lambda epoch, loss: progress(epoch, settings.epochs, f"loss {loss:.3f} kcal/mol"),
            overwrite,
        )
        info = {name: value for name, value in asdict(settings).items() if name != "architecture"}
        info |= {"minima": len(minima.sizes), "displaced": len(displaced.sizes)}
        save_bond_model(out, BondModel(network, domain_of(minima, displaced), info))
    evaluator = BondEvaluator(out, device)
    return {
        f"validation {name}": error(
            evaluator, [Atoms(m.numbers, GRID * m.positions) for m in some.each()], some.energies
        )
        for name, some in zip(("minima", "displaced"), held_out, strict=True)
    }


def is_validation(indices: np.ndarray) -> np.ndarray:
    """One in 27 of the molecules outside the test split, but for the 1000 smallest, on which liquids depend."""
    return (indices % 100 >= 97) & (indices > 1000) & (indices < FIRST_SUPPLEMENT)


def domain_of(minima: Molecules, displaced: Molecules) -> Domain:
    domain = Domain()
    for molecules in (minima, displaced):
        ends = np.cumsum(molecules.sizes, dtype=int)
        for some in np.array_split(np.arange(len(ends)), 1 + len(ends) // 500):
            domain.include(molecules.take(some, ends).graph(), minima=molecules is minima)
    return domain


def error_on_test(model: str | Path | None, device: str = "cpu") -> Error:
    """On QM9's test split, by the route that users' molecules take."""
    structures = list(read_qm9(test=True))
    return error(BondEvaluator(model, device), structures, np.array([a.info["energy"] for a in structures]))


def error(evaluator: BondEvaluator, structures: Sequence[Atoms], energies: np.ndarray) -> Error:
    found = [
        b.energies.sum() if isinstance(b, BondEnergies) else np.nan
        for b in evaluator.of_structures(structures)
    ]
    errors = np.abs(found - energies) / KCAL
    count = int(np.isfinite(errors).sum())
    return Error(float(np.nansum(errors) / count) if count else np.nan, count, len(errors) - count)
