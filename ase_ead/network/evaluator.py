"""From coordinates to EADs and Born charges, for the frames of one topology."""

from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from ase_ead.chemistry import Topology
from ase_ead.chemistry.topology import check_elements
from ase_ead.errors import EADError, StructureError
from ase_ead.huckel import HuckelModel
from ase_ead.network.graph import Graph, bond_fields, frame_fields, prepare_frame
from ase_ead.network.model_file import Model

_BATCH_ATOMS = 3200


def torch_device(name: str) -> torch.device:
    """The device of that name, if this machine has it."""
    try:
        torch.empty(0, dtype=torch.float64, device=name)
    except (RuntimeError, AssertionError, TypeError) as error:
        raise EADError(
            f"The device {name!r} is not available to this build of torch: use 'cpu', or 'cuda' with a GPU build."
        ) from error
    return torch.device(name)


class Evaluator:
    """Evaluates a model on frames that share one bond graph, and checks that they do."""

    def __init__(
        self, model: Model, topology: Topology, device: str = "cpu", dtype: torch.dtype = torch.float32
    ) -> None:
        remedy = "make one that does with `ase-ead label` and `ase-ead train`"
        check_elements(topology.numbers, model.info.elements, "This model", remedy)
        self.topology = topology
        self.batch_size = max(1, _BATCH_ATOMS // len(topology.numbers))
        self._device, self._dtype = torch_device(device), dtype
        self._network = deepcopy(model.network).to(self._device, dtype).requires_grad_(False)
        self._huckel = HuckelModel(topology, self._device)
        self._bond_fields: dict[int, list[Tensor]] = {}

    def compile(self) -> None:
        pass

    def atomic_dipoles(self, positions: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """EADs (F, N, 3) in e·Å, from positions (F, N, 3) and cells (F, 3, 3)."""
        dipoles = np.empty(positions.shape)
        for start in range(0, len(positions), self.batch_size):
            batch = slice(start, start + self.batch_size)
            try:
                with torch.inference_mode():
                    dipoles[batch] = self._dipoles(*self._graph(positions[batch], cells[batch])).cpu().numpy()
            except StructureError as error:
                error.frame += start
                raise
        return dipoles

    def born_charges(self, positions: np.ndarray, cell: np.ndarray) -> np.ndarray:
        """Z[i, a, b] = dM_a / dr_ib of one frame, in e."""
        graph, whole = self._graph(positions[None], cell[None])
        with torch.enable_grad():
            whole.requires_grad_()
            dipole = self._dipoles(graph._replace(positions=whole.to(self._dtype)), whole).sum((0, 1))
            rows = [torch.autograd.grad(component, whole, retain_graph=True)[0][0] for component in dipole]
        charges = torch.stack(rows, 1)
        # The model obeys the sum rule exactly; this only removes the rounding of single precision.
        return (charges - charges.mean(0)).cpu().numpy()

    def _dipoles(self, graph: Graph, whole: Tensor) -> Tensor:
        return self._network(graph, self._huckel.atomic_dipoles(whole).to(self._dtype))

    def _graph(self, positions: np.ndarray, cells: np.ndarray) -> tuple[Graph, Tensor]:
        """The network's input, and its positions in double precision for the model EAD."""
        frames = []
        for index, frame in enumerate(zip(positions, cells, strict=True)):
            try:
                frames.append(prepare_frame(self.topology, *frame))
            except StructureError as error:
                error.frame = index
                raise
        if len(frames) not in self._bond_fields:
            with torch.inference_mode(False):
                fields = bond_fields([self.topology] * len(frames))
                self._bond_fields = {len(frames): [field.to(self._device) for field in fields]}
        moving = (field.to(self._device) for field in frame_fields(frames, self._dtype))
        whole = torch.from_numpy(np.stack([frame[0] for frame in frames])).to(self._device)
        return Graph(*self._bond_fields[len(frames)], *moving), whole
