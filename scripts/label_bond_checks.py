"""B3LYP energies of molecules from 300 K liquids and of MMFF94 structures, to check the bond model on.

Missing cases are computed and appended to the file. None of them is trained on.
"""

import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import ase.io
import numpy as np
from ase import Atoms

from ase_ead.chemistry import Topology
from ase_ead.dft.b3lyp import b3lyp_energy
from ase_ead.liquids import find_solvent
from ase_ead.liquids.build import typical_density
from ase_ead.liquids.molecules import conformer
from ase_ead.liquids.sampling import sample_cells
from ase_ead.training.qm9 import read_qm9

FILE = Path("data/bonds/checks.extxyz")
# All catalogue liquids of H, C, N, O and F that are in QM9's test split or not in QM9, and six that are trained on.
LIQUIDS = {
    "test split": "acetonitrile;toluene;1-propanol;tert-butanol;2,2,2-trifluoroethanol;methyl tert-butyl ether;"
    "tetrahydrofuran;1,4-dioxane;ethyl acetate;gamma-butyrolactone;dimethylformamide;nitrobenzene;pyridine;"
    "pyrrole;aniline;heptane",
    "not in QM9": "methyl benzoate;formic acid;acetic acid;dimethyl carbonate;nitromethane;triethylamine;"
    "morpholine;hexafluorobenzene",
    "trained": "water;methanol;ethanol;benzene;acetone;formamide",
}
MMFF_CASES = 20


def from_liquid(name: str) -> Atoms:
    solvent = find_solvent(name)
    components = [(solvent, max(10, 130 // len(solvent.numbers)))]
    options = {"temperature_K": 300, "density_g_cm3": typical_density(components), "picoseconds": 3}
    cell = next(sample_cells(components, np.random.default_rng(zlib.crc32(name.encode())), **options))
    topology = Topology.from_atoms(cell)
    first = topology.molecules == 0
    return Atoms(cell.numbers[first], topology.make_whole(cell.positions, cell.cell.array)[0][first])


def from_smiles(smiles: str) -> Atoms:
    molecule = conformer(smiles)
    return Atoms(
        [atom.GetAtomicNum() for atom in molecule.GetAtoms()], molecule.GetConformer().GetPositions()
    )


def cases() -> Iterator[tuple[str, str, Callable[[], Atoms]]]:
    for group, names in LIQUIDS.items():
        for name in names.split(";"):
            yield f"liquid, {group}", name, partial(from_liquid, name)
    test = [atoms.info["smiles"] for atoms in read_qm9(test=True)]
    for smiles in np.random.default_rng(0).choice(test, MMFF_CASES, replace=False).tolist():
        yield "MMFF, test split", smiles, partial(from_smiles, smiles)


if __name__ == "__main__":
    done = {atoms.info["name"] for atoms in ase.io.read(FILE, ":")} if FILE.exists() else set()
    for group, name, make in cases():
        if name not in done:
            atoms = make()
            atoms.info = {"group": group, "name": name, "b3lyp": b3lyp_energy(atoms)}
            ase.io.write(FILE, atoms, append=True)
