"""The training set of the bond model: QM9's minima, and geometries displaced from them."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from ase_ead.training.qm9 import Molecules, pack, read_qm9

# Of the terms from `displace`: the least-squares fit to B3LYP that scripts/calibrate_xtb.py prints.
CALIBRATION = np.array([1.0, 0, 0, 0, 0, 0, 0, 0, 0, 0])
_TASK = 250  # molecules


def prepare(
    folder: Path, *, jobs: int | None = None, progress: Callable[[int, int], None] = lambda done, total: None
) -> tuple[Molecules, Molecules, np.ndarray]:
    """The minima outside the test split, the displaced geometries, and each one's place among the minima.

    What `folder` lacks is made and saved there piece by piece, so an interrupted call goes on where it was.
    """
    folder.mkdir(parents=True, exist_ok=True)
    if not (path := folder / "minima-1.npz").exists():
        pack(list(read_qm9(test=False))).save(path)
    minima = Molecules.load(path)
    heavy = np.add.reduceat(minima.numbers > 1, np.cumsum(minima.sizes, dtype=int) - minima.sizes, dtype=int)
    chosen = np.flatnonzero((heavy <= 7) | (minima.indices % 4 == 1))
    count = -(-len(chosen) // _TASK)
    paths = [folder / f"displaced-1-{k:03}.npz" for k in range(count)]
    if tasks := {path: (minima.take(chosen[k::count]),) for k, path in enumerate(paths) if not path.exists()}:
        from ase_ead.training.displaced import displace
        from ase_ead.workflows.pool import completed

        for done, (path, task) in enumerate(completed(displace, tasks, jobs=jobs), count - len(tasks) + 1):
            task.result().save(path)
            progress(done, count)
    displaced = Molecules.joined([Molecules.load(path) for path in paths])
    parents = np.searchsorted(minima.indices, displaced.indices)
    energies = minima.energies[parents] - displaced.energies @ CALIBRATION
    return minima, displaced._replace(energies=energies), parents
