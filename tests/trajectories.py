"""A small run, written in every format by that format's own library where it has one."""

import struct
import warnings

import ase.io
import mdtraj
import numpy as np
import pytest
from ase import Atoms
from ase.units import Bohr
from molecules import skewed_mixture

from ase_ead import EADError

CELL = [7.6, 8.35, 8.8, 80, 100, 73]
STRIDE, INTERVAL_FS = 4, 2.0


def refused(text):
    """Expect an EADError of one line that holds the text."""
    return pytest.raises(EADError, match=rf"\A[^\n]*{text}[^\n]*\Z")


def run(count=10, seed=0):
    """Wrapped frames of a triclinic cell that grows. Coordinates are multiples of 0.01 Å, which every format keeps."""
    start, frames = skewed_mixture(), []
    for index in range(count):
        atoms = start.copy()
        atoms.cell = np.add(CELL, [0.01 * index, 0, 0, 0, 0, 0])
        atoms.rattle(0.02, seed=100 * seed + index)
        atoms.wrap()
        atoms.positions = atoms.positions.round(2)
        atoms.info["step"] = STRIDE * index
        frames.append(atoms)
    return frames


def time_fs(atoms):
    return atoms.info["step"] * INTERVAL_FS / STRIDE


def with_mdtraj(path, frames, times_ps=None):
    topology = mdtraj.Topology()
    residue = topology.add_residue("MOL", topology.add_chain())
    for index, symbol in enumerate(frames[0].symbols):
        topology.add_atom(f"{symbol}{index}", mdtraj.element.get_by_symbol(symbol), residue)
    cells = np.array([atoms.cell.cellpar() for atoms in frames])
    times = [time_fs(atoms) / 1000 for atoms in frames] if times_ps is None else times_ps
    positions = np.array([atoms.positions for atoms in frames]) / 10
    with warnings.catch_warnings(action="ignore"):
        mdtraj.Trajectory(positions, topology, times, cells[:, :3] / 10, cells[:, 3:]).save(str(path))


def pdb(path, frames):
    ase.io.write(path, frames, format="proteindatabank")


def with_ase(path, frames):
    ase.io.write(path, frames)


def ipi(path, frames, bead=0, units="atomic_unit", key="positions"):
    from ipi.engine.atoms import Atoms as IpiAtoms
    from ipi.engine.cell import Cell
    from ipi.utils.io import print_file

    with path.open("w") as file:
        for atoms in frames:
            beads = IpiAtoms(len(atoms))
            beads.q, beads.names = atoms.positions.ravel() / Bohr, atoms.get_chemical_symbols()
            title = f"Step:  {atoms.info['step']:10d}  Bead:   {bead:5d} "
            cell = Cell(atoms.cell.array.T / Bohr)
            print_file(path.suffix[1:], beads, cell, file, title, key, "length", units, units)


def cp2k(path, frames):
    """As in tests/data/cp2k-water."""
    with (
        path.open("w") as file,
        path.with_name(path.name.replace("-pos-1.xyz", "-1.cell")).open("w") as cells,
    ):
        cells.write("#   Step   Time [fs]       Ax [Angstrom]\n")
        for atoms in frames:
            step, time = atoms.info["step"], time_fs(atoms)
            file.write(f"{len(atoms):8}\n i = {step:8}, time = {time:12.3f}, E = -17.1730434869\n")
            file.writelines(f"{a.symbol:>3}{a.x:20.10f}{a.y:20.10f}{a.z:20.10f}\n" for a in atoms)
            print(step, time, *atoms.cell.array.ravel(), atoms.get_volume(), file=cells)


def data_file(path, atoms, **options):
    """Types 1 to 4 are O, C, N and H."""
    ase.io.write(path, atoms, format="lammps-data", specorder=list("OCNH"), **{"masses": True} | options)


def dump(path, frames):
    """Unsorted, with numeric types. The box follows LAMMPS's manual, Howto triclinic."""
    with path.open("w") as file:
        for atoms in frames:
            (a, _, _), (xy, b, _), (xz, yz, c) = atoms.cell
            file.write(f"ITEM: TIMESTEP\n{atoms.info['step']}\nITEM: NUMBER OF ATOMS\n{len(atoms)}\n")
            file.write("ITEM: BOX BOUNDS xy xz yz pp pp pp\n")
            file.write(f"{xz} {a + xy} {xy}\n0 {b + yz} {xz}\n0 {c} {yz}\nITEM: ATOMS id type x y z\n")
            for k in np.random.default_rng(atoms.info["step"]).permutation(len(atoms)):
                x, y, z = atoms.positions[k]
                file.write(f"{k + 1} {'OCNH'.index(atoms.symbols[k]) + 1} {x:.5f} {y:.5f} {z:.5f}\n")


def dcd_by_hand(path, positions, cell_record, version, end="<"):
    """One frame, with the six numbers of its cell as given."""

    def record(data):
        return struct.pack(f"{end}i", len(data)) + data + struct.pack(f"{end}i", len(data))

    control = struct.pack(f"{end}9if10i", 1, 0, 1, *[0] * 6, 0.02, 1, *[0] * 8, version)
    parts = [
        b"CORD" + control,
        struct.pack(f"{end}i80s", 1, b"* title"),
        struct.pack(f"{end}i", len(positions)),
    ]
    parts += [
        struct.pack(f"{end}6d", *cell_record),
        *(axis.astype(f"{end}f4").tobytes() for axis in positions.T),
    ]
    path.write_bytes(b"".join(map(record, parts)))


WRITERS = {
    **dict.fromkeys(["run.xtc", "run.trr", "run.dcd", "run.nc", "run.gro"], with_mdtraj),
    **dict.fromkeys(["run.extxyz", "run.traj"], with_ase),
    "run.pdb": pdb,
    "run.pos_0.xyz": ipi,
    "run-pos-1.xyz": cp2k,
    "run.lammpstrj": dump,
}


def write(folder, name, frames, prefix=""):
    """The file, and the topology that it needs."""
    WRITERS[name](folder / f"{prefix}{name}", frames)
    top = None
    if name.endswith(("xtc", "trr", "dcd", "nc")):
        with_mdtraj(top := folder / "top.gro", frames[:1])
    elif name.endswith("lammpstrj"):
        data_file(top := folder / "top.data", frames[0], atom_style="full")
    return folder / f"{prefix}{name}", top


def assert_same(trajectory, frames, tolerance=6e-5):
    read = list(trajectory)
    assert trajectory.atoms.get_chemical_symbols() == frames[0].get_chemical_symbols()
    np.testing.assert_allclose([f.positions for f in read], [a.positions for a in frames], atol=tolerance)
    np.testing.assert_allclose([f.cell for f in read], [a.cell[:] for a in frames], atol=tolerance)


def waters(count=2):
    atoms = Atoms("OH2", [[0, 0, 0], [0.96, 0, 0], [-0.24, 0.93, 0]], cell=[3.5, 6, 6], pbc=True)
    return atoms.repeat((count, 1, 1))
