"""The training loop. It is a function of its settings and data, so a resumed run equals an unbroken one."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map

from ase_ead.errors import EADError
from ase_ead.network.compiled import has_compiler, keep_freed_memory
from ase_ead.network.model_file import read_tensors, write_tensors
from ase_ead.training.soap import Soap

_CHECKPOINT_SECONDS = 30
_COMPILE_FROM_STEPS = 500
_WARM_UP = 0.03  # of the run


@dataclass(frozen=True, kw_only=True)
class Schedule:
    architecture: Any
    epochs: int
    batch_atoms: int
    learning_rate: float
    weight_decay: float
    seed: int = 0

    def __post_init__(self) -> None:
        if min(self.epochs, self.batch_atoms) < 1 or self.seed < 0:
            raise EADError("Epochs and batch size must be positive, and the seed not negative.")
        if not 0 < self.learning_rate < 1:
            raise EADError(f"The learning rate is {self.learning_rate:g}: give one between 0 and 1.")


class Lesson(Protocol):
    """What a network is to learn."""

    digest: str  # of the labels
    one_shape: bool  # all batches have tensors of the same shapes

    def batches(self, rng: np.random.Generator) -> Sequence[Any]:
        """Those of one epoch."""

    def collate(self, batch: Any) -> Any:
        """Its tensors, on the CPU."""

    def loss(self, network: Any, tensors: Any) -> Tensor: ...


def descend(
    network: nn.Module,
    lesson: Lesson,
    settings: Schedule,
    checkpoint: Path,
    device: torch.device,
    progress: Callable[[int, float], None],
    overwrite: bool,
) -> None:
    """Train in place, going on from `checkpoint` if it exists. `progress` gets each epoch's number and loss.

    The checkpoint of another job is refused, or with `overwrite` replaced.
    """
    keep_freed_memory()
    network.to(device, torch.float32).requires_grad_(True)
    optimiser = Soap(network.parameters(), settings.weight_decay)
    state = network.state_dict() | optimiser.state
    job = {"settings": asdict(settings), "labels": lesson.digest}
    try:
        first_epoch, first_batch = (
            _resume(checkpoint, settings, job, state) if checkpoint.exists() else (0, 0)
        )
    except EADError:
        if not overwrite:
            raise
        first_epoch, first_batch = 0, 0

    replayed = lesson.one_shape and device.type == "cuda"
    steps = settings.epochs * len(lesson.batches(np.random.default_rng(0)))
    compiled = lesson.one_shape and steps > _COMPILE_FROM_STEPS and has_compiler()
    loss_of = torch.compile(lesson.loss, dynamic=False) if compiled else lesson.loss
    sums = torch.zeros(
        2, device=device
    )  # of the losses and the gradients' norms: reading them waits for a GPU

    def step(tensors: Any) -> None:
        network.zero_grad()
        loss = loss_of(network, tensors)
        loss.backward()
        sums.add_(torch.stack([loss.detach(), nn.utils.clip_grad_norm_(network.parameters(), 0.3)]))
        optimiser.update()

    def check(epoch: int) -> None:
        if not sums.isfinite().all():
            raise EADError(f"Training diverged in epoch {epoch + 1}: lower the learning rate.")

    take_step = _Replay(step) if replayed else step
    saved = time.monotonic()
    for epoch in range(first_epoch, settings.epochs):
        batches = lesson.batches(np.random.default_rng([settings.seed, epoch]))
        indices = range(first_batch if epoch == first_epoch else 0, len(batches))
        sums.zero_()
        for index in indices:
            if time.monotonic() - saved > _CHECKPOINT_SECONDS:
                check(epoch)
                write_tensors(checkpoint, "checkpoint", state, {"job": job, "next": [epoch, index]})
                saved = time.monotonic()
            done = (epoch + (index + 0.5) / len(batches)) / settings.epochs
            with optimiser.stepping(settings.learning_rate * min(done / _WARM_UP, 1 - done)):
                take_step(on_device(lesson.collate(batches[index]), device))
        check(epoch)
        progress(epoch + 1, sums[0].item() / len(indices))
    network.zero_grad()
    network.requires_grad_(False).cpu()


def on_device(tensors: Any, device: torch.device) -> Any:
    return tree_map(lambda leaf: None if leaf is None else leaf.to(device, non_blocking=True), tensors)


class _Replay:
    """Records a step as a CUDA graph and replays it. Launching its small kernels takes longer than they do."""

    def __init__(self, step: Callable[[Any], None]) -> None:
        self._step, self._calls = step, 0
        self._graph, self._stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()

    def __call__(self, tensors: Any) -> None:
        self._calls += 1
        if self._calls < 3:  # libraries set themselves up in the first steps, which must not be recorded
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                self._step(tensors)
            torch.cuda.synchronize()
            return
        if self._calls == 3:
            self._inputs = tree_leaves(tensors)
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._step(tensors)
        torch._foreach_copy_(self._inputs, tree_leaves(tensors))
        self._graph.replay()


def _resume(checkpoint: Path, settings: Schedule, job: dict, state: dict[str, Tensor]) -> tuple[int, int]:
    tensors, description, _ = read_tensors(checkpoint, "checkpoint")
    saved = description["job"]
    if saved["settings"].keys() <= job["settings"].keys():  # a setting that it lacks had its default
        architecture = type(settings.architecture)(**saved["settings"]["architecture"])
        saved["settings"] = asdict(replace(type(settings)(**saved["settings"]), architecture=architecture))
    if changed := [name for name in job if saved[name] != job[name]]:
        raise EADError(
            f"{checkpoint} belongs to a run with other {' and '.join(changed)}: repeat that run's command, "
            "choose another --out, or start again with --overwrite."
        )
    for name, tensor in state.items():
        tensor.copy_(tensors[name])
    return tuple(description["next"])
