"""Make liquid cells to label. Each cell comes from an MD run of its own, seeded by the split and its number."""

import argparse
import sys
import zlib

import ase.io
import numpy as np
from ase import Atoms

from ase_ead import EADError
from ase_ead.liquids import build_liquid, find_solvent
from ase_ead.liquids.build import typical_density

MIN_VOLUME = 10.2**3  # Å³


def sample(names: list[str], atoms: int, split: str, number: int) -> Atoms:
    """One cell with about equal volumes of the named liquids. Training cells are heated, strained and rattled."""
    rng = np.random.default_rng(zlib.crc32(f"{split} {names} {atoms} {number}".encode()))
    solvents = [find_solvent(name) for name in names]
    volumes = np.array([s.mass / typical_density([(s, 1)]) / 0.602214 for s in solvents])
    sizes = np.array([len(s.numbers) for s in solvents])
    counts = np.maximum(1, np.rint(atoms / volumes / (sizes / volumes).sum())).astype(int)
    while counts @ volumes < 1.06 * MIN_VOLUME:
        counts[np.argmin(counts * volumes)] += 1
    varied = split == "train"
    temperature = rng.uniform(280, 480) if varied else 300.0
    density = typical_density(list(zip(solvents, counts, strict=True))) * (
        rng.uniform(0.92, 1.06) if varied else 1
    )
    cell = build_liquid(
        [f"{s.name}:{count}" for s, count in zip(solvents, counts, strict=True)],
        atoms=int(counts @ sizes),
        temperature_K=temperature,
        density_g_cm3=density,
        seed=int(rng.integers(2**30)),
        equilibration_ps=3.0 if varied else 10.0,
    ).atoms
    cell = Atoms(cell.numbers, cell.positions, cell=cell.cell, pbc=True)
    if varied:
        cell.rattle(rng.uniform(0, 0.03), rng=rng)
    cell.info = {
        "name": " + ".join(s.name for s in solvents),
        "smiles": ".".join(s.smiles for s in solvents),
        "temperature_K": round(temperature, 1),
    }
    return cell


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split", choices=["train", "validation", "test"])
    parser.add_argument("liquids", nargs="+")
    parser.add_argument("--out", required=True, help="extended XYZ file to append to")
    parser.add_argument("--rounds", type=int, nargs=2, required=True, metavar=("FIRST", "STOP"))
    parser.add_argument("--atoms", type=int, default=100)
    parser.add_argument(
        "--mix", type=int, default=1, help="liquids in each cell; a round uses each liquid once"
    )
    args = parser.parse_args()
    for number in range(*args.rounds):
        names = np.random.default_rng(number).permutation(args.liquids)
        for group in np.array_split(names, len(names) // args.mix):
            try:
                ase.io.write(args.out, sample(group.tolist(), args.atoms, args.split, number), append=True)
            except EADError as error:
                print(f"{' + '.join(group)}: {error}", file=sys.stderr)


if __name__ == "__main__":
    main()
