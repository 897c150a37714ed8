"""Label files: extended XYZ with the EADs, the dipole, the level of theory and the gauge."""

import hashlib
from pathlib import Path

import ase.io
import numpy as np
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator

from ase_ead.files import replacing
from ase_ead.huckel import GAUGE

LABEL_FORMAT = 1
EAD_KEY, BEC_KEY = "ead", "bec"


def structure_key(atoms: Atoms) -> str:
    """A name for a geometry that survives being written as text, so that each is labelled once."""
    geometry = np.concatenate([atoms.positions, atoms.cell.array * atoms.pbc[:, None]])
    text = " ".join(f"{value:.8f}" for value in geometry.ravel() + 0.0)
    return hashlib.sha256(f"{atoms.symbols} {atoms.pbc.tolist()} {text}".encode()).hexdigest()[:16]


def make_label(atoms: Atoms, atomic_dipoles: np.ndarray, level: str, singular_value: float) -> Atoms:
    """The frame with its EADs. Its descriptive fields are kept; results from other programs are not."""
    label = Atoms(atoms.numbers, atoms.positions, cell=atoms.cell, pbc=atoms.pbc)
    label.info = {
        key: value
        for key, value in atoms.info.items()
        if np.isscalar(value) and key not in ("dipole", "scf_tolerance")
    }
    label.info |= {
        "label_format": LABEL_FORMAT,
        "level": level,
        "gauge": GAUGE,
        "dipole_unit": "e*Angstrom",
        "smallest_singular_value": round(singular_value, 4),
    }
    label.arrays[EAD_KEY] = atomic_dipoles
    label.calc = SinglePointCalculator(label, dipole=atomic_dipoles.sum(axis=0))
    return label


def write_label(path: Path, label: Atoms) -> None:
    with replacing(path) as temporary:
        ase.io.write(temporary, label, format="extxyz")
