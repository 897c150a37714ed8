"""Make liquid cells to label. Each cell comes from an MD run of its own, seeded by its kind and its number."""

import argparse
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

import ase.io
import numpy as np
from ase import Atoms
from ase.geometry import find_mic

from ase_ead import EADError
from ase_ead.liquids import find_solvent
from ase_ead.liquids.build import typical_density
from ase_ead.liquids.composition import Components, molecules_of
from ase_ead.liquids.sampling import fill_cell, perturbed, sample_cells
from ase_ead.training.carving import delocalised


def seeded(*seed: object) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(repr(seed).encode()))


def groups(names: list[str], mix: int, rng: np.random.Generator) -> Iterator[list[str]]:
    """Each name once. Fluorine doubles the cost of a cell, so its molecules share theirs."""
    fluorine = {name for name in names if 9 in find_solvent(name).numbers}
    for part in (sorted(fluorine), [name for name in names if name not in fluorine]):
        if part:
            for group in np.array_split(rng.permutation(part), max(1, round(len(part) / mix))):
                yield group.tolist()


def sample(components: Components, varied: bool, rng: np.random.Generator) -> Atoms:
    """A cell at 300 K in the plain force field, or one in which everything is varied."""
    density = typical_density(components)
    if not varied:
        return next(sample_cells(components, rng, temperature_K=300, density_g_cm3=density, picoseconds=6))
    cells = sample_cells(
        [(perturbed(solvent, rng), count) for solvent, count in components],
        rng,
        temperature_K=rng.triangular(220, 300, 600),
        density_g_cm3=density * rng.triangular(0.8, 1.02, 1.1),
        picoseconds=1.6,
    )
    return delocalised(next(cells), rng, rng.choice([0, 0.3, 0.6, 1], p=[0.45, 0.25, 0.15, 0.15]))


def clusters(cell: Atoms, components: Components, size: int, rng: np.random.Generator) -> Iterator[Atoms]:
    """Around one molecule of each liquid, the `size` nearest molecules, in vacuum."""
    solvents = molecules_of(components)
    owners = np.repeat(np.arange(len(solvents)), [len(solvent.numbers) for solvent in solvents])
    for liquid, _ in components:
        centre = rng.choice([k for k, solvent in enumerate(solvents) if solvent is liquid])
        images = []
        for k, solvent in enumerate(solvents):
            molecule = cell[owners == k]
            apart = (molecule.positions[:, None] - cell.positions[owners == centre]).reshape(-1, 3)
            nearest, distances = find_mic(apart, cell.cell)
            molecule.translate((nearest - apart)[distances.argmin()])
            images.append((distances.min(), solvent, molecule))
        _, members, parts = zip(*sorted(images, key=lambda image: image[0])[:size], strict=True)
        cluster = sum(parts, Atoms())
        cluster.positions = (cluster.positions - cluster.positions.mean(axis=0)).round(4)
        cluster.info = {
            "name": " + ".join(solvent.name for solvent in members),
            "smiles": ".".join(solvent.smiles for solvent in members),
        }
        yield cluster


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split", choices=["train", "validation", "validation-varied", "test", "test-varied"])
    parser.add_argument("liquids", nargs="+", help="names, SMILES, or files with one in each line")
    parser.add_argument("--out", required=True, help="extended XYZ file to append to")
    parser.add_argument("--rounds", type=int, nargs=2, required=True, metavar=("FIRST", "STOP"))
    parser.add_argument("--atoms", type=int, default=105)
    parser.add_argument("--mix", type=int, default=1, help="liquids in each cell; a round uses each once")
    parser.add_argument("--aqueous", type=float, default=0, help="the share of cells that get water too")
    parser.add_argument("--cut", type=int, help="write clusters of this many molecules in place of the cells")
    parser.add_argument("--cut-atoms", type=int, nargs=2, default=(1, 150), metavar=("FEWEST", "MOST"))
    args = parser.parse_args()
    names = [
        n for x in args.liquids for n in (Path(x).read_text().splitlines() if x.endswith(".txt") else [x])
    ]
    fewest, most = args.cut_atoms
    if args.cut:
        names = [name for name in names if fewest <= len(find_solvent(name).numbers) <= most]
    for number in range(*args.rounds):
        for group in groups(names, args.mix, seeded(args.split, number)):
            rng = seeded(args.split, group, args.atoms, number)
            shares = [1.0] * len(group)
            if rng.random() < args.aqueous and "water" not in group:
                group, shares = [*group[:3], "water"], [*shares[:3], rng.uniform(0.3, 4)]
            try:
                components = fill_cell([find_solvent(name) for name in group], args.atoms, shares)
                cell = sample(components, args.split not in ("validation", "test"), rng)
                cut = clusters(cell, components, args.cut, rng) if args.cut else ()
                frames = [cluster for cluster in cut if len(cluster) <= most] if args.cut else [cell]
                ase.io.write(args.out, frames, append=True)
            except EADError as error:
                print(f"{' + '.join(group)}: {error}", file=sys.stderr)


if __name__ == "__main__":
    main()
