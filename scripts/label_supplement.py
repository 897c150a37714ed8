"""B3LYP minima of small molecules with the everyday groups that QM9 lacks, such as C=CH2 and COOH.

`label` appends the missing ones to data/bonds/supplement.extxyz; several can run at once with --part.
`bundle` puts their energies on QM9's scale, and writes the file that the package trains on.
"""

import argparse
from pathlib import Path

import ase.io
import numpy as np
from ase import Atoms
from ase.optimize import BFGS
from label_bond_checks import from_smiles
from rdkit import Chem, rdBase
from scipy.optimize import minimize
from tblite.ase import TBLite

from ase_ead.chemistry import Topology
from ase_ead.dft.b3lyp import b3lyp_energy, b3lyp_gradient
from ase_ead.training.displaced import near_pairs, slopes_of, wilson_matrix
from ase_ead.training.qm9 import FIRST_SUPPLEMENT, SUPPLEMENT, read_qm9

FOLDER = Path("data/bonds")
SMILES = """
    C=C C=CC C=CCC C/C=C/C C(/C)=C/C C=C(C)C CC=C(C)C C=CC=C C=CC(=C)C C=C/C=C/C C=CCC=C C=CC#C C=C1CC1 C=C1CCC1
    C=C1CCCC1 C=CC(C)C C=CC#N C=CC=O C=CC(C)=O C=C(C)C=O C=CCO C=CO C=COC C=CN C=CN(C)C C=CCN C=COC=O C=CC(=O)O
    C=CC(N)=O C=CC(=O)OC C=CF C=C(F)F FC=CF FC(F)=C(F)F C=CCF C=C=C CC=C=C C=C=O CC=C=O C1=CC1 C1=CCC1 C1=CC=CC1
    CC(C)=C(C)C C=CC1CC1
    CCC(=O)O OCC(=O)O NCC(=O)O CC(O)C(=O)O OC(=O)C=O OC(=O)C(=O)O OC(=O)C#C OC(=O)O COC(=O)O NC(=O)O
    FCC(=O)O OC(=O)C(F)(F)F O=COC=O CC(=O)OC=O O=C=O
    CC[N+](=O)[O-] C=C[N+](=O)[O-] CO[N+](=O)[O-] O[N+](=O)[O-] CN=O CON=O
    CF FCF FC(F)F CCF CC(C)F CC(F)F FCCF CC(C)(C)F CC(C)(F)F OCCF COCF COC(F)F CC(=O)F O=CF FCC#N
    CC(=O)CF FC1CC1 NCCF F
    OO COO COOC CCOO CC(=O)OO C1COOC1 NN CNN CNNC CN(C)N NNC=O NO CNO CON CN(C)O ONC=O CN=NC CC=NN
    C=N CC=N C=NC CC=NC CC(C)=N C=NO CN=C=O N=C=O CN=C=NC NC#N CN(C)C#N COC#N CN=[N+]=[N-] N#N [HH]
    CN CCN CNC CN(C)C CCCN CC(C)N CCNC CCN(C)C CCNCC NCCN NCCO CC(C)(C)N C1CCNC1 COCCN NC(N)=N
    OCO COCO CC(O)O CC(O)OC C=C1C=CC=C1 C=CC=CC=C C=Cc1ccco1 CC(C)C(=O)O CCCC(=O)O OC(=O)c1ccco1
""".split()


def minimum(smiles: str) -> Atoms:
    """xTB's minimum, moved to that of xTB with B3LYP's slope: one quasi-Newton step."""
    atoms = from_smiles(smiles)
    atoms.calc = TBLite(verbosity=0)
    BFGS(atoms, logfile=None).run(fmax=0.02, steps=100)
    pairs = np.vstack(near_pairs(Topology.from_atoms(atoms).partners))
    slopes = slopes_of(b3lyp_gradient(atoms) + atoms.get_forces(), atoms.positions, pairs)

    def corrected(flat: np.ndarray) -> tuple[float, np.ndarray]:
        atoms.positions = flat.reshape(-1, 3)
        distances, wilson = wilson_matrix(atoms.positions, pairs)
        return atoms.get_potential_energy() + slopes @ distances, slopes @ wilson - atoms.get_forces().ravel()

    best = minimize(corrected, atoms.positions.flatten(), jac=True, method="BFGS", options={"gtol": 3e-3})
    return Atoms(atoms.numbers, best.x.reshape(-1, 3))


def label(part: int, parts: int) -> None:
    def key(smiles: str) -> str:
        with rdBase.BlockLogs():
            return Chem.CanonSmiles(smiles, useChiral=0)

    everything = (atoms for test in (False, True) for atoms in read_qm9(test=test))
    in_qm9 = {key(atoms.info["smiles"]) for atoms in everything if np.count_nonzero(atoms.numbers > 1) <= 8}
    path = FOLDER / "supplement.extxyz"
    done = {atoms.info["smiles"] for atoms in ase.io.read(path, ":")} if path.exists() else set()
    for smiles in SMILES[part::parts]:
        if key(smiles) not in in_qm9 and f"[{smiles}]" not in done:
            atoms = minimum(smiles)
            # ASE would read the SMILES F as false.
            atoms.info = {"smiles": f"[{smiles}]", "b3lyp": b3lyp_energy(atoms)}
            ase.io.write(path, atoms, append=True)


def atomisation(structures: list[Atoms]) -> np.ndarray:
    """From `info["b3lyp"]` to QM9's scale, in eV. The energy of each element is fitted on QM9's own molecules."""

    def counts(some: list[Atoms]) -> np.ndarray:
        return np.array([np.bincount(atoms.numbers, minlength=10)[[1, 6, 7, 8, 9]] for atoms in some])

    known = [
        atoms for atoms in ase.io.read(FOLDER / "calibration.extxyz", ":") if "atomisation" in atoms.info
    ]
    free = np.linalg.lstsq(counts(known), [a.info["b3lyp"] + a.info["atomisation"] for a in known])[0]
    return counts(structures) @ free - [atoms.info["b3lyp"] for atoms in structures]


def bundle() -> None:
    structures = ase.io.read(FOLDER / "supplement.extxyz", ":")
    structures.sort(key=lambda atoms: SMILES.index(atoms.info["smiles"][1:-1]))
    for index, (atoms, energy) in enumerate(
        zip(structures, atomisation(structures), strict=True), FIRST_SUPPLEMENT
    ):
        atoms.info = {"index": index, "smiles": atoms.info["smiles"], "atomisation": round(energy, 5)}
    ase.io.write(SUPPLEMENT, structures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["label", "bundle"])
    parser.add_argument("--part", type=int, nargs=2, default=(0, 1), metavar=("K", "OF"))
    args = parser.parse_args()
    label(*args.part) if args.step == "label" else bundle()
