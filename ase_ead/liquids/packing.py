"""A first arrangement of molecules in a periodic cube, by Packmol."""

import subprocess
import tempfile
from pathlib import Path

import ase.io
import numpy as np
from ase import Atoms
from packmol.cli import get_binary_path

from ase_ead.errors import EADError
from ase_ead.liquids.composition import Components


def pack(components: Components, edge: float, *, seed: int) -> np.ndarray:
    """Positions (N, 3) of whole molecules, 2 Å apart through the boundaries too."""
    script = f"tolerance 2.0\nfiletype xyz\noutput box.xyz\nseed {seed}\nnloop 50\npbc {edge} {edge} {edge}\n"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for index, (solvent, count) in enumerate(components):
            ase.io.write(folder / f"{index}.xyz", Atoms(solvent.numbers, solvent.positions), format="xyz")
            script += f"structure {index}.xyz\nnumber {count}\nend structure\n"
        (folder / "box.inp").write_text(script)
        done = subprocess.run([get_binary_path(), "-i", "box.inp"], cwd=folder, capture_output=True)
        if done.returncode:
            raise EADError(
                f"Packmol could not fit the molecules into a {edge:.1f} Å box; "
                "ask for more atoms or a lower density."
            )
        return np.loadtxt(folder / "box.xyz", skiprows=2, usecols=(1, 2, 3))
