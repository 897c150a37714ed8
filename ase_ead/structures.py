"""Reading users' structure files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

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
    try:
        frames = ase.io.read(path, ":", do_not_split_by_at_sign=True)
    except Exception as error:  # ASE's readers raise whatever their parsing runs into
        raise EADError(
            f"{path} is not a structure file that ASE can read ({error!r}): check its format."
        ) from error
    if not frames:
        raise EADError(f"{path} holds no structures: check its format.")
    return list(frames)
