"""From coordinates to EADs and Born charges, for the frames of one topology."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ase_ead.chemistry import NeighbourSearch, Topology
from ase_ead.chemistry.topology import check_elements
from ase_ead.errors import EADError, StructureError, UnfamiliarChemistry
from ase_ead.huckel import HuckelModel
from ase_ead.network import compiled
from ase_ead.network.ewald import periodic_cells
from ase_ead.network.graph import Graph, bond_fields, moving_fields
from ase_ead.network.large import ByLayers
from ase_ead.network.model_file import Model
from ase_ead.network.surroundings import CUTOFF
from ase_ead.network.uncertainty import Familiarity, Predictor

MAX_ATOMS, MAX_BORN_ATOMS = 120_000, 10_000
_MESH_FROM = 2.5e7  # atoms times Å³: about 1500 atoms of a liquid
_CURRENT_STEP = 0.003  # Å
# The network is fastest on what fits the CPU's cache; the model EAD's small matrices want larger batches.
_BATCH_ATOMS, _NETWORK_ATOMS = 12800, 1600
_GPU_ATOMS = 50_000
_SKIN = 0.8  # Å


class Prediction(NamedTuple):
    dipoles: np.ndarray  # (F, N, 3) EADs in e·Å
    errors: np.ndarray  # (F,) the expected RMS length of each cell dipole's error; NaN without an error model


def torch_device(name: str) -> torch.device:
    """The device of that name, if this machine has it. 'auto' is a GPU if there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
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
        self.device, self._dtype = torch_device(device), dtype
        on_cpu, count = self.device.type == "cpu", len(topology.numbers)
        _check_size(count, MAX_ATOMS, "")
        self.batch_size = max(1, (_BATCH_ATOMS if on_cpu else _GPU_ATOMS) // count)
        self._part_size = max(1, _NETWORK_ATOMS // count) if on_cpu else self.batch_size
        self._network = network_for(model, topology.numbers, self.device, dtype)
        self._huckel = HuckelModel(topology, self.device)
        self._search = NeighbourSearch(CUTOFF, _SKIN, dtype)
        self._bond_fields: dict[int, list[Tensor]] = {}
        self._compilable = on_cpu and dtype == torch.float32
        self._familiarity = Familiarity(topology, model.info.groups)
        self.unfamiliar: list[str] = []  # sentences on the chemistry that is far from the training set

    def compile(self) -> None:
        """Compile the network now, unless this machine has done so before or has no C++ compiler.

        An evaluator also does this by itself, once it has spent about a minute uncompiled. A GPU needs none.
        """
        # Before it has seen a cell, it takes the atoms for a liquid.
        (self._by_layers if self._on_mesh(10.0 * len(self.topology.numbers)) else self._forward).compile()

    @cached_property
    def _forward(self) -> compiled.Compilable:
        periodic = bool(self.topology.pbc.any())
        example = partial(_example, periodic)
        return compiled.Compilable(self._network, example, possible=self._compilable, variant=f"{periodic=}")

    @cached_property
    def _by_layers(self) -> ByLayers:
        return ByLayers(self._network, compilable=self._compilable)

    def _on_mesh(self, volume: float) -> bool:
        return bool(self.topology.pbc.any()) and volume * len(self.topology.numbers) > _MESH_FROM

    def atomic_dipoles(self, positions: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """EADs (F, N, 3) in e·Å, from positions (F, N, 3) and cells (F, 3, 3)."""
        return self.predict(positions, cells).dipoles

    def predict(self, positions: np.ndarray, cells: np.ndarray) -> Prediction:
        """The EADs with their estimated error. The first frames with unfamiliar chemistry bring a warning."""
        results = np.empty((*positions.shape[:2], 4))
        for start in range(0, len(positions), self.batch_size):
            batch = slice(start, start + self.batch_size)
            with _frames_from(start), torch.no_grad():
                results[batch] = self._batch(positions[batch], cells[batch]).cpu().numpy()
        if len(results):
            self._check_familiarity(results[..., 3].mean(axis=0))
        return Prediction(results[..., :3], np.sqrt(results[..., 3].sum(axis=1)))

    def born_charges(self, positions: np.ndarray, cell: np.ndarray) -> np.ndarray:
        """Z[i, a, b] = dM_a / dr_ib of one frame, in e."""
        _check_size(len(positions), MAX_BORN_ATOMS, " for Born charges")
        whole, cells = self.topology.whole_frames(positions[None], cell[None], self.device)
        graph, boxes = self._graph(whole, cells)
        with torch.enable_grad():
            move = torch.zeros_like(whole, requires_grad=True)
            model_dipoles = self._huckel.atomic_dipoles(whole + move)
            inputs = graph.displaced(move.to(self._dtype)), model_dipoles.to(self._dtype)
            (results,) = self._network(*inputs) if boxes is None else self._by_layers(*inputs, boxes)
            dipole = results[:, :3].sum(0)
            rows = [torch.autograd.grad(component, move, retain_graph=True)[0][0] for component in dipole]
        self._check_familiarity(results[:, 3].detach().cpu().numpy())
        charges = torch.stack(rows, 1)
        # The model obeys the sum rule exactly; this only removes the rounding of single precision.
        return (charges - charges.mean(0)).cpu().numpy()

    def current(self, positions: np.ndarray, velocities: np.ndarray, cell: np.ndarray) -> np.ndarray:
        """Ṁ = Σ Z·v of one frame, as a central difference along the velocities."""
        speed = np.sqrt(np.square(velocities).sum(axis=1))
        if not np.isfinite(speed).all():
            raise EADError("Some velocities are NaN: check the input; in MD, lower the time step.")
        time = _CURRENT_STEP / (max(np.sqrt(np.square(speed).mean()), speed.max() / 4) or 1)
        ahead, behind = self.atomic_dipoles(
            positions + [[[time]], [[-time]]] * velocities, np.array([cell, cell])
        )
        return (ahead - behind).sum(axis=0) / (2 * time)

    def _check_familiarity(self, variances: np.ndarray) -> None:
        if not self.unfamiliar and (doubts := self._familiarity.doubts(variances)):
            self.unfamiliar = doubts
            remedy = "To adapt the model, run `ase-ead finetune STRUCTURE_OR_TRAJECTORY --out MODEL`."
            warnings.warn(" ".join([*doubts, remedy]), UnfamiliarChemistry, stacklevel=2)

    def _batch(self, positions: np.ndarray, cells: np.ndarray) -> Tensor:
        whole, cells = self.topology.whole_frames(positions, cells, self.device)
        parts, graphs = [slice(k, k + self._part_size) for k in range(0, len(whole), self._part_size)], []
        for part in parts:
            with _frames_from(part.start):
                graphs.append(self._graph(whole[part], cells[part]))
        model_dipoles = self._huckel.atomic_dipoles(whole).to(self._dtype)
        return torch.cat(
            [
                self._forward(graph, model_dipoles[part])
                if boxes is None
                else self._by_layers(graph, model_dipoles[part], boxes)
                for (graph, boxes), part in zip(graphs, parts, strict=True)
            ]
        )

    def _graph(self, whole: Tensor, cells: np.ndarray) -> tuple[Graph, np.ndarray | None]:
        """With the cells of its mesh, if it is to have one."""
        if len(whole) not in self._bond_fields:
            fields = bond_fields([self.topology] * len(whole))
            self._bond_fields[len(whole)] = [field.to(self.device) for field in fields]
        boxes = periodic_cells(whole, cells, self.topology.pbc)
        on_mesh = self._on_mesh(np.abs(np.linalg.det(boxes)).max())
        moving = moving_fields(self.topology, whole, cells, boxes, self._search, on_mesh=on_mesh)
        return Graph(*self._bond_fields[len(whole)], *moving), boxes if on_mesh else None


def _check_size(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise EADError(f"{count} atoms are over the limit of {limit}{what}: use a smaller cell.")


def _example(periodic: bool) -> compiled.Example:
    frames, places, slots, bonds, waves = 2, 383, 57, 1531, 421 * periodic
    graph = Graph(
        torch.zeros(frames, places, dtype=torch.int64),
        torch.zeros(2, bonds, dtype=torch.int64),
        torch.zeros(frames, places, 4, dtype=torch.int64),
        torch.zeros(frames, places, 3),
        torch.zeros(frames, places, slots, dtype=torch.int64),
        torch.zeros(frames, places, 3, slots),
        torch.zeros(frames, places, slots),
        torch.zeros(frames, waves, 3),
        torch.zeros(frames, waves),
    )
    inputs = graph, torch.zeros(frames, places, 3)
    of_waves = (0, 1) if periodic else (0,)
    varying = (0, 1), (1,), (0, 1), (0, 1), (0, 1, 2), (0, 1, 3), (0, 1, 2), of_waves, of_waves, (0, 1)
    return inputs, [dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in varying]


@contextmanager
def _frames_from(start: int) -> Iterator[None]:
    """Count the frame of a `StructureError` from `start`."""
    try:
        yield
    except StructureError as error:
        error.frame += start
        raise
