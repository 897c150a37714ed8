"""The training loop. It is a function of its settings and data, so a resumed run equals an unbroken one."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import torch

from ase_ead.errors import EADError
from ase_ead.network.compiled import keep_freed_memory
from ase_ead.network.eadnn import Architecture, EADNetwork
from ase_ead.network.model_file import read_tensors, write_tensors
from ase_ead.training.dataset import Example, collate
from ase_ead.training.loss import Weights, dipole_loss
from ase_ead.training.soap import Soap

_CHECKPOINT_SECONDS = 30
_WARM_UP = 0.03  # of the run
_BORN_ATOM = 3  # an atom with Born charges fills a batch as much as so many others


@dataclass(frozen=True, kw_only=True)
class Settings:
    epochs: int = 200
    batch_atoms: int = 250
    learning_rate: float = 5e-3
    weight_decay: float = 0.05
    cell_weight: float = 1.0
    atomic_weight: float = 1.0
    molecular_weight: float = 2.0
    born_weight: float = 0.3
    seed: int = 0
    architecture: Architecture = field(default_factory=Architecture)

    def __post_init__(self) -> None:
        weights = self.weights
        if min(self.epochs, self.batch_atoms) < 1 or self.seed < 0 or not (min(weights) >= 0 < sum(weights)):
            raise EADError(
                "Epochs and batch size must be positive, the seed and the loss weights not negative."
            )
        if not 0 < self.learning_rate < 1:
            raise EADError(f"The learning rate is {self.learning_rate:g}: give one between 0 and 1.")

    @property
    def weights(self) -> Weights:
        return Weights(self.cell_weight, self.atomic_weight, self.born_weight, self.molecular_weight)


def fit(
    examples: Sequence[Example],
    settings: Settings,
    checkpoint: Path,
    device: torch.device,
    progress: Callable[[int, float], None],
    *,
    start: EADNetwork | None = None,
    overwrite: bool = False,
) -> EADNetwork:
    """Train a network, going on from `checkpoint` if it exists. `progress` gets each epoch's number and loss.

    `start` is a network to begin from, in place of random weights.
    The checkpoint of another job is refused, or with `overwrite` replaced.
    """
    keep_freed_memory()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        network = deepcopy(start) if start else EADNetwork(settings.architecture)
    network.to(device, torch.float32).requires_grad_(True)
    optimiser = Soap(network.parameters(), settings.weight_decay)
    state = network.state_dict() | optimiser.state
    job = {"settings": asdict(settings), "labels": _digest(examples, start)}
    try:
        first_epoch, first_batch = _resume(checkpoint, job, state) if checkpoint.exists() else (0, 0)
    except EADError:
        if not overwrite:
            raise
        first_epoch, first_batch = 0, 0

    saved = time.monotonic()
    for epoch in range(first_epoch, settings.epochs):
        batches = _batches(examples, settings.batch_atoms, np.random.default_rng([settings.seed, epoch]))
        losses = []
        for index in range(first_batch if epoch == first_epoch else 0, len(batches)):
            if time.monotonic() - saved > _CHECKPOINT_SECONDS:
                write_tensors(checkpoint, "checkpoint", state, {"job": job, "next": [epoch, index]})
                saved = time.monotonic()
            batch = collate(batches[index], device)
            loss = dipole_loss(network, batch, settings.weights)
            network.zero_grad()
            loss.backward()
            if not torch.nn.utils.clip_grad_norm_(network.parameters(), 0.3).isfinite():
                raise EADError(f"Training diverged in epoch {epoch + 1}: lower the learning rate.")
            done = (epoch + (index + 0.5) / len(batches)) / settings.epochs
            optimiser.step(settings.learning_rate * min(done / _WARM_UP, 1 - done))
            losses.append(loss.item())
        progress(epoch + 1, float(np.mean(losses)))
    return network.requires_grad_(False).cpu()


def _batches(examples: Sequence[Example], atoms: int, rng: np.random.Generator) -> list[list[Example]]:
    """Random batches of about `atoms` atoms, of frames alike in periodicity, labels and, to pad little, size."""
    alike = defaultdict(list)
    for index in rng.permutation(len(examples)):
        example = examples[index]
        alike[example.topology.pbc.any(), bool(example.born), round(np.log2(len(example) / 110))].append(
            example
        )
    batches = []
    for (_, born, _), group in alike.items():
        size = sum(map(len, group)) * (_BORN_ATOM if born else 1)
        count = int(np.clip(round(size / atoms), 1, len(group)))
        batches += [group[start::count] for start in range(count)]
    return [batches[index] for index in rng.permutation(len(batches))]


def _resume(checkpoint: Path, job: dict, state: dict[str, torch.Tensor]) -> tuple[int, int]:
    tensors, description, _ = read_tensors(checkpoint, "checkpoint")
    saved = description["job"]
    architecture = Architecture(**saved["settings"]["architecture"])
    saved["settings"] = asdict(Settings(**saved["settings"] | {"architecture": architecture}))
    if changed := [name for name in job if saved[name] != job[name]]:
        raise EADError(
            f"{checkpoint} belongs to a run with other {' and '.join(changed)}: repeat that run's command, "
            "choose another --out, or start again with --overwrite."
        )
    for name, tensor in state.items():
        tensor.copy_(tensors[name])
    return tuple(description["next"])


def _digest(examples: Sequence[Example], start: EADNetwork | None) -> str:
    digest = hashlib.sha256("".join(f"{e.key}{e.dipole.round(4)}" for e in examples).encode())
    for tensor in start.state_dict().values() if start else ():
        digest.update(tensor.numpy().tobytes())
    return digest.hexdigest()
