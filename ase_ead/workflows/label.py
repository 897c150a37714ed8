"""A labelling campaign: structures in, one label file for each out."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from pathlib import Path
from queue import SimpleQueue

from ase import Atoms
from pyscf import lib

from ase_ead.chemistry import Topology
from ase_ead.dft.cp2k import find_cp2k, run_cp2k
from ase_ead.dft.labels import structure_key, write_label
from ase_ead.dft.molecules import run_pyscf
from ase_ead.dft.projection import project
from ase_ead.errors import EADError
from ase_ead.structures import read_structures

MAX_PERIODIC_ATOMS = 1000
MAX_ISOLATED_ATOMS = 150
MAX_VOLUME = 30.0**3  # Å³


@dataclass
class Campaign:
    """How far a campaign has come, in frames."""

    total: int
    found: int  # labelled by an earlier run
    labelled: int = 0
    failures: list[str] = field(default_factory=list)  # one line each: the frame and the cause


def label(
    structures: Sequence[str | Path],
    out: str | Path,
    *,
    jobs: int | None = None,
    max_cycles: int = 60,
    tolerance: float = 1e-3,
    progress: Callable[[Campaign], None] = lambda campaign: None,
) -> Campaign:
    """Label every frame that `out` does not hold yet, `jobs` at a time (by default, one on each core)."""
    out = Path(out)
    frames = {
        out / f"{structure_key(atoms)}.extxyz": (name, atoms) for name, atoms in read_structures(structures)
    }
    waiting = {path: frame for path, frame in frames.items() if not path.exists()}
    if any(atoms.pbc.all() for _, atoms in waiting.values()):
        find_cp2k()
    out.mkdir(parents=True, exist_ok=True)
    campaign = Campaign(total=len(frames), found=len(frames) - len(waiting))
    progress(campaign)

    cores = (
        sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
    )
    jobs = jobs or len(cores)
    free: SimpleQueue[int] = SimpleQueue()
    for job in range(jobs):
        free.put(cores[job % len(cores)])
    pool = ThreadPoolExecutor(jobs, initializer=lambda: _claim(free.get()))
    try:
        names = {
            pool.submit(label_frame, atoms, path, max_cycles, tolerance): name
            for path, (name, atoms) in waiting.items()
        }
        for future in as_completed(names):
            try:
                future.result()
                campaign.labelled += 1
            except EADError as error:
                campaign.failures.append(f"{names[future]}: {error}")
            progress(campaign)
    finally:
        pool.shutdown(cancel_futures=True)
    return campaign


def label_frame(atoms: Atoms, path: Path, max_cycles: int, tolerance: float) -> None:
    """Run DFT on one frame, project it and write its label file."""
    periodic = atoms.pbc.all()
    if atoms.pbc.any() and not periodic:
        raise EADError(
            "Slabs and wires cannot be labelled: add vacuum and make the cell periodic in all directions."
        )
    if len(atoms) > (limit := MAX_PERIODIC_ATOMS if periodic else MAX_ISOLATED_ATOMS):
        raise EADError(
            f"{len(atoms)} atoms are over the limit of {limit} for DFT: label a smaller structure."
        )
    topology = Topology.from_atoms(atoms)
    if periodic and atoms.cell.volume > MAX_VOLUME:
        raise EADError(
            f"The cell is over the limit of {MAX_VOLUME:.0f} Å³ for DFT: shrink it, or set pbc=False."
        )
    whole = Atoms(atoms.numbers, pbc=atoms.pbc)
    whole.positions, whole.cell = topology.make_whole(atoms.positions, atoms.cell.array)
    wavefunction = (
        run_cp2k(whole, tolerance=tolerance, max_cycles=max_cycles)
        if periodic
        else run_pyscf(whole, max_cycles=max_cycles)
    )
    if periodic:
        atoms.info["scf_tolerance"] = tolerance
    projection = project(whole, topology, wavefunction)
    write_label(
        path, atoms, projection.atomic_dipoles, wavefunction.level, projection.smallest_singular_value
    )


def _claim(core: int) -> None:
    """Keep this thread and its CP2K on one core: left alone, every CP2K pins itself to the first."""
    lib.num_threads(1)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {core})
