"""Reading users' structure files."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import ase.io
from ase import Atoms

from ase_ead.errors import EADError


def read_structures(paths: Sequence[str | Path]) -> Iterator[tuple[str, Atoms]]:
    """Yield each frame with its name for messages. A folder stands for the .xyz and .extxyz files under it."""
    for path in map(Path, paths):
        if not path.exists():
            raise EADError(f"{path} does not exist: check the path.")
        files = sorted(path.rglob("[!.]*.*xyz")) if path.is_dir() else [path]
        if not files:
            raise EADError(f"{path} holds no .xyz or .extxyz file: name a file, or a folder of labels.")
        for file in files:
            for index, atoms in enumerate(_read(file)):
                yield f"{file}, frame {index}", atoms


def _read(path: Path) -> list[Atoms]:
    frames: Any
    try:
        if path.suffix.lower() in (".xyz", ".extxyz"):
            lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
            frames = [ase.io.read(io.StringIO(text), format="extxyz") for text in _xyz_frames(lines)]
        else:
            frames = ase.io.read(path, ":", do_not_split_by_at_sign=True)
    except Exception as error:  # ASE's readers raise whatever their parsing runs into
        reason = " ".join(f"{type(error).__name__}: {error}".split())
        raise EADError(
            f"{path} is not a structure file that ASE can read ({reason}): check its format."
        ) from error
    if not frames:
        raise EADError(f"{path} holds no structures: check the file.")
    return list(frames)


def _xyz_frames(lines: list[str]) -> Iterator[str]:
    """The text of each frame. ASE alone would silently stop at a blank line between two."""
    start = 0
    while start < len(lines):
        if not (count := lines[start].strip()):
            start += 1
        elif count.isdecimal():
            yield "\n".join(lines[start : (start := start + int(count) + 2)])
        else:
            raise ValueError(f"line {start + 1} should hold the number of atoms, and has {count[:40]!r}")
