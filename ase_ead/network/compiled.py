"""Networks compiled for the CPU ahead of time by torch, once for each model and machine."""

import hashlib
import inspect
import logging
import os
import platform
import shutil
import time
import warnings
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from platformdirs import user_cache_path
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from ase_ead.files import replacing

# Arguments to trace, and the varying axes of each of their tensors. Only the shapes matter: they should be
# typical, and all different so that none are taken as equal.
Example = tuple[tuple[Any, ...], list[dict[int, Any]]]
_COMPILE_AFTER_SECONDS = 45.0  # of uncompiled evaluation: about what compiling takes


class Compilable:
    """Calls a network's machine code if this machine has it, and compiles it once that pays.

    `variant` tells apart the examples of one network.
    """

    def __init__(
        self, network: nn.Module, example: Callable[[], Example], *, possible: bool, variant: str = ""
    ) -> None:
        self.uncompiled, self._example, self._possible, self._variant = network, example, possible, variant
        self._code = load(self._path) if possible else None
        self._uncompiled_seconds = 0.0

    def __call__(self, *arguments: Any) -> Any:
        """The network's result, which is a tensor or a list of several."""
        if self._code:
            results = self._code.run([leaf.contiguous() for leaf in tree_leaves(arguments)])
            return results if len(results) > 1 else results[0]
        start = time.monotonic()
        result = self.uncompiled(*arguments)
        self._uncompiled_seconds += time.monotonic() - start
        if self._uncompiled_seconds > _COMPILE_AFTER_SECONDS:
            self.compile()
        return result

    def compile(self) -> None:
        """Now, unless this machine has done so before or has no C++ compiler."""
        if self._possible and not self._code and has_compiler():
            self._possible = False
            if not self._path.exists():
                _build(self.uncompiled, self._example(), self._path)
            self._code = load(self._path)

    @cached_property
    def _path(self) -> Path:
        """Where the cache keeps this network. The name covers all that the machine code depends on."""
        from numpy._core._multiarray_umath import __cpu_features__

        machine = torch.__version__, platform.machine(), platform.libc_ver(), __cpu_features__
        designs = [getattr(module, "architecture", None) for module in self.uncompiled.modules()]
        digest = hashlib.sha256(repr((machine, self._variant, designs)).encode())
        for folder in sorted({Path(__file__).parent, Path(inspect.getfile(type(self.uncompiled))).parent}):
            for source in sorted(folder.glob("*.py")):
                digest.update(source.read_bytes())
        for tensor in self.uncompiled.state_dict().values():
            digest.update(tensor.numpy().tobytes())
        return user_cache_path("ase-ead") / f"network-{digest.hexdigest()[:24]}.pt2"


def has_compiler() -> bool:
    return (
        shutil.which(os.environ.get("CXX", "clang++" if platform.system() == "Darwin" else "g++")) is not None
    )


def keep_freed_memory() -> None:
    """Spare each batch the page faults of fresh memory.

    glibc returns large blocks to the system until it has seen a larger one freed, up to 32 MiB.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


def load(path: Path) -> Any:
    """The cached network, if there is a sound one."""
    if not path.exists():
        return None
    try:
        # torch's public loader wraps this one, and takes seconds to import the compiler that it does not use.
        return torch._C._aoti.AOTIModelPackageLoader(str(path), "model", False, 1, -1)
    except RuntimeError:
        path.unlink(missing_ok=True)
        return None


def _build(network: nn.Module, example: Example, path: Path) -> None:
    """Compile for batches of any size. If that fails, say so and leave the uncompiled network in use."""
    from torch._inductor import aoti_compile_and_package

    inputs, layout = tree_flatten(example[0])
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with warnings.catch_warnings(action="ignore"), replacing(path) as temporary:
            program = torch.export.export(_Flat(network, layout), (inputs,), dynamic_shapes=(example[1],))
            aoti_compile_and_package(
                program, package_path=str(temporary), inductor_configs={"cpp.dynamic_threads": True}
            )
    except Exception as error:  # compilers fail in many ways, and none of them should end a long run
        reason = str(error).strip().partition("\n")[0]
        logging.getLogger(__name__).warning("The network was not compiled, and will be slower: %s", reason)


class _Flat(nn.Module):
    """The network with a plain list of tensors for its input."""

    def __init__(self, network: nn.Module, layout: Any) -> None:
        super().__init__()
        self.network, self._layout = network, layout

    def forward(self, inputs: list[Tensor]) -> Any:
        return self.network(*tree_unflatten(inputs, self._layout))
