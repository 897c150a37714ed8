"""Loading LAMMPS's library and torch's into one process. This module must not import numpy or torch."""

import os
import shutil
import sys
from collections.abc import Sequence
from ctypes import CDLL, RTLD_GLOBAL
from functools import cache
from importlib import import_module, util
from pathlib import Path
from typing import Any

from ase_ead.errors import EADError
from ase_ead.programs import search_path

_FORMER_PRELOAD = "ASE_EAD_FORMER_PRELOAD"


def open_lammps(arguments: Sequence[str] = (), *, may_restart: bool = False) -> Any:
    """A `lammps` object with these command-line arguments, from this Python's module or the one beside `lmp`.

    A LAMMPS from another environment needs its own C++ runtime and OpenSSL, and the first ones loaded serve
    the whole process. So call this before other imports, or let it restart the program with LAMMPS preloaded.
    """
    restarted = _FORMER_PRELOAD in os.environ
    if restarted:
        os.environ["LD_PRELOAD"] = os.environ.pop(_FORMER_PRELOAD)
    try:
        return _module().lammps(cmdargs=list(arguments))
    except OSError as error:
        if may_restart and not restarted and (library := _prefix() / "lib" / "liblammps.so").exists():
            former = os.environ.get("LD_PRELOAD", "")
            preload = {"LD_PRELOAD": f"{former} {library}", _FORMER_PRELOAD: former}
            os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | preload)
        raise EADError(
            f"LAMMPS's library does not load ({error}): open LAMMPS before other imports, "
            "or install ase-ead into LAMMPS's environment."
        ) from error
    except RuntimeError as error:
        raise EADError(
            f"LAMMPS does not start with the arguments `{' '.join(arguments)}`: see its message above."
        ) from error


def close_lammps(lmp: Any) -> None:
    """End LAMMPS, Kokkos and MPI, for which the ranks wait. `lmp.finalize` would end Python too, and crash."""
    lmp.close()
    lmp.lib.lammps_kokkos_finalize()
    lmp.lib.lammps_mpi_finalize()


def import_torch() -> None:
    """Import torch bound to its own BLAS.

    LAMMPS makes its libraries global. torch would call that OpenBLAS's `cblas_sgemm_batch`, and crash in it.
    """
    flags = sys.getdlopenflags()
    if hasattr(CDLL(None), "dgemm_"):
        sys.setdlopenflags(flags | getattr(os, "RTLD_DEEPBIND", 0))  # other systems bind by library anyway
    try:
        import_module("torch")
    finally:
        sys.setdlopenflags(flags)


@cache
def _module() -> Any:
    prefix = _prefix()
    if (mpich := prefix / "lib" / "libmpi.so.12").exists():  # PyPI's LAMMPS needs it, and cannot find it
        CDLL(str(mpich), RTLD_GLOBAL)
    return import_module("lammps") if prefix == Path(sys.prefix) and _installed() else _borrow(prefix)


def _installed() -> bool:
    spec = util.find_spec("lammps")
    return bool(spec and spec.origin)  # a mere folder of that name has no origin


@cache
def _prefix() -> Path:
    if _installed():
        return Path(sys.prefix)
    if program := shutil.which("lmp", path=search_path()):
        return Path(program).resolve().parents[1]
    raise EADError("LAMMPS is not on PATH as `lmp`: install it, with `conda install -c conda-forge lammps`.")


def _borrow(prefix: Path) -> Any:
    """The module of another environment. It is plain ctypes, so any Python can run it."""
    source = next(prefix.glob("lib/python3*/*-packages/lammps/__init__.py"), None)
    spec = util.spec_from_file_location("lammps", source) if source else None
    if not spec or not spec.loader:
        raise EADError(f"The LAMMPS in {prefix} has no Python module: build it with `make install-python`.")
    module: Any = util.module_from_spec(spec)
    sys.modules["lammps"] = module
    spec.loader.exec_module(module)
    # The module asks for the library by its bare name, which only that environment's own Python resolves.
    module.core.CDLL = lambda name, mode: CDLL(str(prefix / "lib" / name) if name else name, mode)
    return module
