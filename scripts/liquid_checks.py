"""Make the two checks that need a special liquid cell: its Born charges, and a trajectory to label."""

import argparse
from pathlib import Path

import ase.io
import numpy as np
from ase import Atoms

from ase_ead.chemistry import Topology
from ase_ead.dft.cp2k import run_cp2k
from ase_ead.dft.labels import write_label
from ase_ead.dft.projection import project
from ase_ead.liquids import Dynamics, build_liquid

STEP = 0.02  # Å
# An atom's dipole ripples as it crosses the grid. At the labels' 200 Ry, that would swamp the derivative.
CUTOFF_RY, TOLERANCE = 400, 1e-4
FRAME_INTERVAL_FS = 5.0


def born_column(cell: Atoms, atom: int, axis: int) -> np.ndarray:
    """dM / dr by central differences of the DFT dipole."""
    dipoles, topology = [], Topology.from_atoms(cell)
    for step in (STEP, -STEP):
        moved = cell.copy()
        moved.positions[atom, axis] += step
        wavefunction = run_cp2k(moved, tolerance=TOLERANCE, cutoff_Ry=CUTOFF_RY)
        dipoles.append(project(moved, topology, wavefunction).atomic_dipoles.sum(axis=0))
    return (dipoles[0] - dipoles[1]) / (2 * STEP)


def add_born_charges(cell: Atoms, columns: int) -> Atoms | None:
    """Fill in one more of `columns` random (atom, axis) columns of `bec`. The rest is NaN."""
    charges = cell.arrays["bec"].reshape(-1, 3, 3)
    rng = np.random.default_rng(0)
    for atom, axis in list(zip(rng.permutation(len(cell)), rng.integers(3, size=len(cell)), strict=True))[
        :columns
    ]:
        if np.isnan(charges[atom, 0, axis]):
            charges[atom, :, axis] = born_column(cell, atom, axis)
            cell.arrays["bec"] = charges.reshape(-1, 9)
            return cell
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["born", "trajectory"])
    parser.add_argument("count", type=int, help="columns of the Born tensors, or frames")
    parser.add_argument("--out", type=Path, required=True, help="extended XYZ; Born charges are resumed")
    parser.add_argument("--liquid", default="C=CC(=O)OC")
    parser.add_argument("--atoms", type=int, default=72)
    args = parser.parse_args()
    liquid = build_liquid([args.liquid], atoms=args.atoms, equilibration_ps=10)
    cell = Atoms(liquid.atoms.numbers, liquid.atoms.positions.round(4), cell=liquid.atoms.cell, pbc=True)
    cell.info["name"] = liquid.components[0][0].name
    if args.kind == "born":
        cell.arrays["bec"] = np.full((len(cell), 9), np.nan)
        cell = ase.io.read(args.out) if args.out.exists() else cell
        while add_born_charges(cell, args.count):
            write_label(args.out, cell)
        return
    dynamics, frames = Dynamics(liquid), []
    for index in range(args.count):
        frames.append(cell.copy())
        frames[-1].positions = dynamics.positions().round(4)
        frames[-1].info["time_fs"] = index * FRAME_INTERVAL_FS
        dynamics.step(round(FRAME_INTERVAL_FS / dynamics.timestep_fs))
    ase.io.write(args.out, frames)


if __name__ == "__main__":
    main()
