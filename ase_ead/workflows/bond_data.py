"""The training set of the bond model: QM9's minima and the supplement's, and geometries displaced from them."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from ase_ead.training.qm9 import Molecules, pack, read_qm9, read_supplement

# Of the terms from `displace`: the least-squares fit to B3LYP that scripts/calibrate_xtb.py prints.
CALIBRATION = np.array([1.062, 1.086, 0.18, 0.639, -0.965, 0.27, -1.895, 1.476, -0.214, 0.621])
_TASK = 250  # molecules
_HOT_TASKS = 8


def prepare(
    folder: Path, *, jobs: int | None = None, progress: Callable[[int, int], None] = lambda done, total: None
) -> tuple[Molecules, Molecules]:
    """The minima outside the test split, and the displaced geometries.

    What `folder` lacks is made and saved there piece by piece, so an interrupted call goes on where it was.
    """
    folder.mkdir(parents=True, exist_ok=True)
    if not (path := folder / "minima-1.npz").exists():
        pack(list(read_qm9(test=False))).save(path)
    minima = Molecules.load(path)
    chosen = np.flatnonzero((_heavy_atoms(minima) <= 7) | (minima.indices % 4 == 1))
    count = -(-len(chosen) // _TASK)
    pieces = {folder / f"displaced-1-{k:03}.npz": minima.take(chosen[k::count]) for k in range(count)}
    pieces[folder / "displaced-1-supplement.npz"] = supplement = pack(list(read_supplement()))
    minima = Molecules.joined([minima, supplement])
    small = np.flatnonzero(_heavy_atoms(minima) <= 6)
    pieces |= (
        hot := {
            folder / f"hot-1-{k}.npz": minima.take(small[k::_HOT_TASKS])
            for k in range(min(_HOT_TASKS, len(small)))
        }
    )
    if tasks := {path: (some, path in hot) for path, some in pieces.items() if not path.exists()}:
        from ase_ead.training.displaced import displace
        from ase_ead.workflows.pool import completed

        for done, (path, task) in enumerate(
            completed(displace, tasks, jobs=jobs), len(pieces) - len(tasks) + 1
        ):
            task.result().save(path)
            progress(done, len(pieces))
    displaced = Molecules.joined([Molecules.load(path) for path in pieces])
    parents = np.searchsorted(minima.indices, displaced.indices)
    energies = minima.energies[parents] - displaced.energies @ CALIBRATION
    return minima, displaced._replace(energies=energies)


def _heavy_atoms(molecules: Molecules) -> np.ndarray:
    return np.bincount(molecules.owners(), molecules.numbers > 1)
