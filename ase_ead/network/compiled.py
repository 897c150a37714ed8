"""The network compiled for the CPU ahead of time by torch, once for each model and machine."""

import hashlib
import logging
import os
import platform
import shutil
import warnings
from collections.abc import Callable
from pathlib import Path

import torch
from platformdirs import user_cache_path
from torch import Tensor

from ase_ead.files import replacing
from ase_ead.network.graph import Graph
from ase_ead.network.uncertainty import Predictor

Forward = Callable[[Graph, Tensor], Tensor]
# The axes of each field of `Graph` whose size varies.
_VARYING = Graph._make([(0, 1), (1,), (0, 1), (0, 1), (0, 1, 2), (0, 1, 3), (0, 1, 2), (0, 1), (0, 1)])


def has_compiler() -> bool:
    return (
        shutil.which(os.environ.get("CXX", "clang++" if platform.system() == "Darwin" else "g++")) is not None
    )


def keep_freed_memory() -> None:
    """Spare each batch the page faults of fresh memory.

    glibc returns large blocks to the system until it has seen a larger one freed, up to 32 MiB.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


def package_path(network: Predictor, periodic: bool) -> Path:
    """Where the cache keeps this network. The name covers all that the machine code depends on."""
    from numpy._core._multiarray_umath import __cpu_features__

    machine = torch.__version__, platform.machine(), platform.libc_ver(), __cpu_features__
    digest = hashlib.sha256(repr((machine, periodic, network.network.architecture)).encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    for tensor in network.state_dict().values():
        digest.update(tensor.cpu().numpy().tobytes())
    return user_cache_path("ase-ead") / f"network-{digest.hexdigest()[:24]}.pt2"


def build(network: Predictor, path: Path, periodic: bool) -> None:
    """Compile for batches of any size. If that fails, say so and leave the uncompiled network in use."""
    from torch._inductor import aoti_compile_and_package

    graph = _example(periodic)
    varying = _VARYING if periodic else _VARYING._replace(wavevectors=(0,), wave_weights=(0,))  # type: ignore[arg-type]
    shapes = [dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in (*varying, (0, 1))]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with warnings.catch_warnings(action="ignore"), replacing(path) as temporary:
            inputs = [*graph, torch.zeros_like(graph.positions)]
            program = torch.export.export(_Flat(network), (inputs,), dynamic_shapes=(shapes,))
            aoti_compile_and_package(
                program, package_path=str(temporary), inductor_configs={"cpp.dynamic_threads": True}
            )
    except Exception as error:  # compilers fail in many ways, and none of them should end a long run
        reason = str(error).strip().partition("\n")[0]
        logging.getLogger(__name__).warning("The network was not compiled, and will be slower: %s", reason)


def load(path: Path) -> Forward | None:
    """The cached network, if there is a sound one."""
    if not path.exists():
        return None
    try:
        # torch's public loader wraps this one, and takes seconds to import the compiler that it does not use.
        runner = torch._C._aoti.AOTIModelPackageLoader(str(path), "model", False, 1, -1)
    except RuntimeError:
        path.unlink(missing_ok=True)
        return None
    return lambda graph, model_dipoles: runner.run([*graph, model_dipoles.contiguous()])[0]


class _Flat(torch.nn.Module):
    """The network with a plain list of tensors for its input."""

    def __init__(self, network: Predictor) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: list[Tensor]) -> Tensor:
        return self.network(Graph(*inputs[:-1]), inputs[-1])


def _example(periodic: bool) -> Graph:
    """An input to trace. Only its shapes matter: typical, and all different so that none are taken as equal."""
    frames, places, slots, bonds, waves = 2, 383, 57, 1531, 421 * periodic
    return Graph(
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
