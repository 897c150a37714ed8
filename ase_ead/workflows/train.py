"""From label files to a model file, and a model's errors on other label files."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from ase.data import chemical_symbols
from filelock import FileLock, Timeout

from ase_ead.errors import EADError
from ase_ead.network import Model, ModelInfo, load_model, save_model
from ase_ead.network.evaluator import torch_device
from ase_ead.training.dataset import Example, LabelKeys, read_examples
from ase_ead.training.evaluation import Score, score
from ase_ead.training.loop import Settings, fit

Paths = Sequence[str | Path]


def train(
    labels: Paths,
    out: str | Path,
    *,
    test: Paths = (),
    settings: Settings | None = None,
    keys: LabelKeys | None = None,
    device: str = "cpu",
    overwrite: bool = False,
    announce: Callable[[str], None] = lambda text: None,
    progress: Callable[[int, float], None] = lambda epoch, loss: None,
) -> dict[str, Score]:
    """Train a model and save it with its errors on the test frames, which are also returned.

    Without `test`, every tenth frame is held out. The test frames are used once, after the last step.
    An interrupted call resumes from the checkpoint beside `out`.
    """
    out, settings, where = Path(out), settings or Settings(), torch_device(device)
    if out.is_dir() or (out.exists() and not overwrite):
        raise EADError(f"{out} exists: name a new model file with --out, or replace a file with --overwrite.")
    training, held_out = _split(read_examples(labels, keys), read_examples(test, keys))
    with_atomic = sum(example.atomic_dipoles is not None for example in training)
    if not with_atomic and not settings.cell_weight:
        raise EADError("The frames have only cell dipoles, whose weight is zero: give that term a weight.")
    amount = {"frames": len(training), "atoms": sum(map(len, training))}
    announce(
        f"Training on {amount['frames']} frames ({amount['atoms']} atoms): all with the dipole, "
        f"{with_atomic} with EADs. {len(held_out)} other frames are for the test."
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    checkpoint = out.with_name(out.name + ".checkpoint")
    try:
        with FileLock(lock := out.with_name(f".{out.name}.lock"), blocking=False):
            network = fit(training, settings, checkpoint, where, progress, overwrite=overwrite)
            info = ModelInfo(
                elements=[chemical_symbols[z] for z in sorted(_elements(training))],
                level="; ".join(sorted({example.level for example in training})),
                molecules=sorted({smiles for example in training for smiles in example.smiles}),
                training=amount | {name: v for name, v in asdict(settings).items() if name != "architecture"},
            )
            scores = score(Model(network, info), held_out, where) if held_out else {}
            errors = {name: round(result.error, 4) for name, result in scores.items()}
            save_model(out, Model(network, replace(info, test_errors=errors)))
            checkpoint.unlink(missing_ok=True)
    except Timeout:
        raise EADError(f"Another run is training {out}: wait for it, or choose another --out.") from None
    lock.unlink(missing_ok=True)
    return scores


def evaluate(
    labels: Paths, model: str | Path | None = None, *, keys: LabelKeys | None = None, device: str = "cpu"
) -> dict[str, Score]:
    """A model's score on each liquid of the label files, then on all frames."""
    return score(load_model(model), read_examples(labels, keys), torch_device(device))


def _split(examples: list[Example], test: list[Example]) -> tuple[list[Example], list[Example]]:
    """Training and test frames. Examples are in the order of their hashes, so every tenth is a random choice."""
    if not test:
        training = [example for index, example in enumerate(examples) if index % 10 != 9]
        known = _elements(training)
        return (
            training + [example for example in examples[9::10] if not _elements([example]) <= known],
            [example for example in examples[9::10] if _elements([example]) <= known],
        )
    if shared := {example.key for example in examples} & {example.key for example in test}:
        raise EADError(f"{len(shared)} test frames are also training frames: keep them in separate folders.")
    if unknown := _elements(test) - _elements(examples):
        symbols = ", ".join(chemical_symbols[z] for z in sorted(unknown))
        raise EADError(f"The test frames contain {symbols}, and no training frame does: add some that do.")
    return examples, test


def _elements(examples: list[Example]) -> set[int]:
    return {z for example in examples for z in example.topology.numbers.tolist()}
