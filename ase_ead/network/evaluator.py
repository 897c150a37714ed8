"""From coordinates to EADs and Born charges, for the frames of one topology."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ase_ead.chemistry import NeighbourSearch, Topology
from ase_ead.chemistry.topology import check_elements
from ase_ead.errors import EADError, StructureError, UnfamiliarChemistry
from ase_ead.huckel import HuckelModel
from ase_ead.network import compiled
from ase_ead.network.graph import CUTOFF, Graph, bond_fields, frame_fields, prepare_frame
from ase_ead.network.model_file import Model
from ase_ead.network.uncertainty import Familiarity, Predictor

# The network is fastest on what fits the CPU's cache; the model EAD's small matrices want larger batches.
_BATCH_ATOMS, _NETWORK_ATOMS = 12800, 1600
_SKIN = 0.8  # Å
_COMPILE_AFTER_SECONDS = 60.0  # of uncompiled evaluation: about what compiling takes


class Prediction(NamedTuple):
    dipoles: np.ndarray  # (F, N, 3) EADs in e·Å
    errors: np.ndarray  # (F,) the expected RMS length of each cell dipole's error; NaN without an error model


def torch_device(name: str) -> torch.device:
    """The device of that name, if this machine has it."""
    try:
        torch.empty(0, dtype=torch.float64, device=name)
    except (RuntimeError, AssertionError, TypeError) as error:
        raise EADError(
            f"The device {name!r} is not available to this build of torch: use 'cpu', or 'cuda' with a GPU build."
        ) from error
    return torch.device(name)


def network_for(
    model: Model, numbers: np.ndarray, device: torch.device, dtype: torch.dtype = torch.float32
) -> Predictor:
    """A copy of the model's network on a device, if the model covers these elements."""
    remedy = "make one that does with `ase-ead label` and `ase-ead train`"
    check_elements(numbers, model.info.elements, "This model", remedy)
    return deepcopy(Predictor(model.network, model.errors)).to(device, dtype).requires_grad_(False)


class Evaluator:
    """Evaluates a model on frames that share one bond graph, and checks that they do."""

    def __init__(
        self, model: Model, topology: Topology, device: str = "cpu", dtype: torch.dtype = torch.float32
    ) -> None:
        compiled.keep_freed_memory()
        self.topology = topology
        self.batch_size = max(1, _BATCH_ATOMS // len(topology.numbers))
        self._device, self._dtype = torch_device(device), dtype
        self._network = network_for(model, topology.numbers, self._device, dtype)
        self._huckel = HuckelModel(topology, self._device)
        search, precision = NeighbourSearch(CUTOFF, _SKIN), torch.finfo(dtype).dtype
        self._prepare = partial(prepare_frame, topology, search=search, dtype=precision)
        self._bond_fields: dict[int, list[Tensor]] = {}
        self._compilable = dtype == torch.float32
        self._compiled = compiled.load(self._package) if self._compilable else None
        self._uncompiled_seconds = 0.0
        self._familiarity = Familiarity(topology, model.info.groups)
        self.unfamiliar: list[str] = []  # sentences on the chemistry that is far from the training set

    def compile(self) -> None:
        """Compile the network now, unless this machine has done so before or has no C++ compiler.

        An evaluator also does this by itself, once it has spent a minute uncompiled.
        """
        if self._compilable and not self._compiled and compiled.has_compiler():
            self._compilable = False
            if not self._package.exists():
                compiled.build(self._network, self._package, bool(self.topology.pbc.any()), self._device)
            self._compiled = compiled.load(self._package)

    @cached_property
    def _package(self) -> Path:
        return compiled.package_path(self._network, bool(self.topology.pbc.any()), self._device)

    def atomic_dipoles(self, positions: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """EADs (F, N, 3) in e·Å, from positions (F, N, 3) and cells (F, 3, 3)."""
        return self.predict(positions, cells).dipoles

    def predict(self, positions: np.ndarray, cells: np.ndarray) -> Prediction:
        """The EADs with their estimated error. The first frames with unfamiliar chemistry bring a warning."""
        results = np.empty((*positions.shape[:2], 4))
        for start in range(0, len(positions), self.batch_size):
            batch, began = slice(start, start + self.batch_size), time.monotonic()
            with _frames_from(start), torch.no_grad():
                results[batch] = self._batch(positions[batch], cells[batch]).cpu().numpy()
            self._uncompiled_seconds += time.monotonic() - began
            if self._uncompiled_seconds > _COMPILE_AFTER_SECONDS:
                self.compile()
        if len(results):
            self._check_familiarity(results[..., 3].mean(axis=0))
        return Prediction(results[..., :3], np.sqrt(results[..., 3].sum(axis=1)))

    def born_charges(self, positions: np.ndarray, cell: np.ndarray) -> np.ndarray:
        """Z[i, a, b] = dM_a / dr_ib of one frame, in e."""
        frame = self._prepare(positions, cell)
        with torch.enable_grad():
            move = torch.zeros(
                1, *positions.shape, dtype=torch.float64, device=self._device, requires_grad=True
            )
            model_dipoles = self._huckel.atomic_dipoles(torch.from_numpy(frame[0]).to(self._device) + move)
            graph = self._graph([frame]).displaced(move.to(self._dtype))
            results = self._network(graph, model_dipoles.to(self._dtype))[0]
            dipole = results[:, :3].sum(0)
            rows = [torch.autograd.grad(component, move, retain_graph=True)[0][0] for component in dipole]
        self._check_familiarity(results[:, 3].detach().cpu().numpy())
        charges = torch.stack(rows, 1)
        # The model obeys the sum rule exactly; this only removes the rounding of single precision.
        return (charges - charges.mean(0)).cpu().numpy()

    def _check_familiarity(self, variances: np.ndarray) -> None:
        if not self.unfamiliar and (doubts := self._familiarity.doubts(variances)):
            self.unfamiliar = doubts
            remedy = "To adapt the model, run `ase-ead finetune STRUCTURE_OR_TRAJECTORY --out MODEL`."
            warnings.warn(" ".join([*doubts, remedy]), UnfamiliarChemistry, stacklevel=2)

    def _batch(self, positions: np.ndarray, cells: np.ndarray) -> Tensor:
        frames = []
        for index, frame in enumerate(zip(positions, cells, strict=True)):
            with _frames_from(index):
                frames.append(self._prepare(*frame))
        whole = torch.from_numpy(np.stack([frame[0] for frame in frames])).to(self._device)
        model_dipoles = self._huckel.atomic_dipoles(whole).to(self._dtype)
        network = self._compiled or self._network
        size = max(1, _NETWORK_ATOMS // positions.shape[1]) if self._device.type == "cpu" else len(frames)
        parts = (slice(start, start + size) for start in range(0, len(frames), size))
        return torch.cat([network(self._graph(frames[part]), model_dipoles[part]) for part in parts])

    def _graph(self, frames: list[tuple[np.ndarray, ...]]) -> Graph:
        if len(frames) not in self._bond_fields:
            fields = bond_fields([self.topology] * len(frames))
            self._bond_fields[len(frames)] = [field.to(self._device) for field in fields]
        moving = (field.to(self._device) for field in frame_fields(frames, self._dtype))
        return Graph(*self._bond_fields[len(frames)], *moving)


@contextmanager
def _frames_from(start: int) -> Iterator[None]:
    """Count the frame of a `StructureError` from `start`."""
    try:
        yield
    except StructureError as error:
        error.frame += start
        raise
