"""Fit the weights that turn xTB's energies of displaced geometries into B3LYP's.

Missing B3LYP energies are computed and appended to the file. Only training molecules are used.
"""

import argparse
from pathlib import Path

import ase.io
import numpy as np
from ase import Atoms
from ase.units import kcal, mol

from ase_ead.dft.b3lyp import b3lyp_energy
from ase_ead.training.displaced import displace
from ase_ead.training.qm9 import GRID, pack, read_qm9

MOLECULES = 60


def label(path: Path, done: set[int]) -> None:
    """Each molecule's minimum, then its displaced geometries with their terms and their rise by B3LYP."""
    everything = list(read_qm9(test=False))
    small = [atoms for atoms in everything if np.count_nonzero(atoms.numbers > 1) <= 5]
    order = np.random.default_rng(0).permutation(len(small))[:MOLECULES]
    fluorides = [atoms for atoms in everything if 9 in atoms.numbers][:4]
    chosen = {atoms.info["index"]: atoms for atoms in [*(small[k] for k in order), *fluorides]}
    for minimum in (atoms for index, atoms in chosen.items() if index not in done):
        frames = [minimum]
        for one in displace(pack([minimum]), seed=1).each():
            info = {"index": minimum.info["index"], "terms": one.energies[0]}
            frames.append(Atoms(one.numbers, one.positions * GRID, info=info))
        minimum.info["atomisation"] = minimum.info.pop("energy")
        for atoms in frames:
            atoms.info["b3lyp"] = b3lyp_energy(atoms)
            atoms.info["rise"] = atoms.info["b3lyp"] - minimum.info["b3lyp"]
        ase.io.write(path, frames, append=True)


def weights(terms: np.ndarray, rises: np.ndarray) -> np.ndarray:
    """Least squares, with a slight pull towards plain xTB."""
    plain = np.eye(terms.shape[1])[0]
    normal = terms.T @ terms + 1e-4 * np.eye(len(plain))
    return plain + np.linalg.solve(normal, terms.T @ (rises - terms @ plain))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, nargs="?", default=Path("data/bonds/calibration.extxyz"))
    path = parser.parse_args().file
    label(path, {atoms.info["index"] for atoms in ase.io.read(path, ":")} if path.exists() else set())
    frames = [atoms.info for atoms in ase.io.read(path, ":") if "terms" in atoms.info]
    index, terms, rises = (np.array([info[key] for info in frames]) for key in ("index", "terms", "rise"))
    unseen = [terms[k] @ weights(terms[index != own], rises[index != own]) for k, own in enumerate(index)]
    print("Weights:", weights(terms, rises).round(3).tolist())
    print(f"{len(rises)} geometries of {len(set(index))} molecules. Means in kcal/mol:")
    for name, values in (("rise", rises), ("error", terms[:, 0] - rises), ("calibrated", unseen - rises)):
        print(f"  {name}: {np.abs(values).mean() / (kcal / mol):.2f}")


if __name__ == "__main__":
    main()
