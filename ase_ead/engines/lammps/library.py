"""Finding and opening LAMMPS's library. This module must not import numpy or torch: see `open_lammps`."""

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


def open_lammps(arguments: Sequence[str] = ()) -> Any:
    """A `lammps` object with these command-line arguments, from this Python's module or the one beside `lmp`.

    Call it before importing numpy or torch: a LAMMPS from another environment needs its own C++ runtime,
    and the first one loaded serves the whole process.
    """
    try:
        return _module().lammps(cmdargs=list(arguments))
    except OSError as error:
        raise EADError(
            f"LAMMPS's library does not load ({error}): open LAMMPS before importing numpy or torch, "
            "or install ase-ead into LAMMPS's environment."
        ) from error
    except RuntimeError as error:
        raise EADError(
            f"LAMMPS does not start with the arguments `{' '.join(arguments)}`: see its message above."
        ) from error


@cache
def _module() -> Any:
    own = util.find_spec("lammps")
    prefix = Path(sys.prefix) if own and own.origin else _prefix_of_program()
    if (mpich := prefix / "lib" / "libmpi.so.12").exists():  # PyPI's LAMMPS needs it, and cannot find it
        CDLL(str(mpich), RTLD_GLOBAL)
    return import_module("lammps") if own and own.origin else _borrow(prefix)


def _prefix_of_program() -> Path:
    program = shutil.which("lmp", path=search_path())
    if not program:
        raise EADError(
            "LAMMPS is not on PATH as `lmp`: install it, with `conda install -c conda-forge lammps`."
        )
    return Path(program).resolve().parents[1]


def _borrow(prefix: Path) -> Any:
    """The module of another environment. It is plain ctypes, so any Python can run it."""
    source = next(prefix.glob("lib/python3*/*-packages/lammps/__init__.py"), None)
    spec = source and util.spec_from_file_location("lammps", source)
    if not spec or not spec.loader:
        raise EADError(f"The LAMMPS in {prefix} has no Python module: build it with `make install-python`.")
    module = sys.modules["lammps"] = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    # The module asks for the library by its bare name, which only that environment's own Python resolves.
    module.core.CDLL = lambda name, mode: CDLL(str(prefix / "lib" / name) if name else name, mode)
    return module
