"""What the tests of the engines share. Their reference is the calculator, on frames that the engine wrote."""

from functools import cache
from pathlib import Path

import ase.io
import numpy as np

from ase_ead import EADCalculator

ROOT = Path(__file__).parents[1]
SAME = 5e-5  # e·Å from the calculator, so that any two routes agree to 1e-4


@cache
def calculator():
    return EADCalculator()


def dipole(atoms):
    return calculator().get_dipole_moment(atoms)


def water():
    atoms = ase.io.read(ROOT / "plugins" / "water.xyz", format="xyz")
    atoms.cell, atoms.pbc = [9.32] * 3, True
    return atoms


def recorded(folder):
    """Steps, times, dipoles and volumes."""
    table = np.loadtxt(folder / "dipoles.csv", delimiter=",", skiprows=1, ndmin=2)
    return table[:, 0].astype(int).tolist(), table[:, 1], table[:, 2:5], table[:, 5]


def assert_recorded(folder, steps, frames):
    """Each frame is an `Atoms`, or a list of beads."""
    found, _, dipoles, volumes = recorded(folder)
    beads = [frame if isinstance(frame, list) else [frame] for frame in frames]
    assert found == list(steps)
    np.testing.assert_allclose(
        dipoles, [np.mean([dipole(b) for b in f], axis=0) for f in beads], atol=SAME, rtol=0
    )
    np.testing.assert_allclose(volumes, [frame[0].get_volume() for frame in beads], atol=0.01)


def assert_sign_of_water(found, atoms):
    """A dipole points from negative to positive charge: along that of SPC's charges."""
    fixed = np.tile([-0.82, 0.41, 0.41], len(atoms) // 3) @ atoms.positions
    assert found @ fixed > 0.5 * np.linalg.norm(found) * np.linalg.norm(fixed)
