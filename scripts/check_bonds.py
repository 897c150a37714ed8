"""The bond model against B3LYP, against the DIM-NN paper's findings, and against measured dissociation energies."""

import argparse
import csv
from collections import defaultdict
from pathlib import Path

import ase.io
import numpy as np
from ase import Atoms
from label_bond_checks import FILE, from_smiles
from label_supplement import atomisation
from matplotlib.figure import Figure
from rdkit import Chem, rdBase
from scipy.stats import spearmanr

from ase_ead.bonds import KCAL, BondEnergies, BondEvaluator
from ase_ead.bonds.matching import matching_bonds
from ase_ead.chemistry.lewis import lewis_structure
from ase_ead.dft.b3lyp import b3lyp_energy
from ase_ead.report.molecules import draw_bonds, panels_of
from ase_ead.training.qm9 import read_qm9

# Frames of the paper's dimnn_molecules.extxyz, and their B3LYP energies in eV from `b3lyp_energy`.
LARGE = {"morphine": 52, "vitamin B5": 63, "vitamin D2": 62, "cis": 47, "trans": 48}
ENERGIES = Path("data/bonds/large.csv")


def solved(evaluator: BondEvaluator, structures: list[Atoms]) -> list[tuple[Atoms, BondEnergies]]:
    """Those that are not refused, in kcal/mol."""
    found = zip(structures, evaluator.of_structures(structures), strict=True)
    return [(a, b._replace(energies=b.energies / KCAL)) for a, b in found if isinstance(b, BondEnergies)]


def between(atoms: Atoms, bonds: BondEnergies, first: int, second: int) -> np.ndarray:
    return (np.sort(atoms.numbers[bonds.pairs]) == [first, second]).all(axis=1)


def real_geometries(evaluator: BondEvaluator) -> None:
    cases, errors = ase.io.read(FILE, ":"), defaultdict(dict)
    for atoms, expected, bonds in zip(cases, atomisation(cases), evaluator.of_structures(cases), strict=True):
        if isinstance(bonds, BondEnergies):
            errors[atoms.info["group"]][atoms.info["name"]] = (bonds.energies.sum() - expected) / KCAL
        else:
            print(f"Refused {atoms.info['name']}: {bonds}")
    for group, found in errors.items():
        worst, mean = max(found, key=lambda name: abs(found[name])), np.abs(list(found.values())).mean()
        print(f"{group}: {mean:.2f} on {len(found)}; worst {found[worst]:+.1f}, {worst}")


def small_molecules(evaluator: BondEvaluator, qm9: dict[int, Atoms]) -> None:
    for name, index, hydrogens in (
        ("methane", 1, 4),
        ("ethane", 7, 3),
        ("propane", 13, 2),
        ("isobutane", 21, 1),
    ):
        ((atoms, bonds),) = solved(evaluator, [qm9[index]])
        to_hydrogen = between(atoms, bonds, 1, 6)
        carbons = bonds.pairs[to_hydrogen, 0]
        print(
            f"C–H of {name}: {bonds.energies[to_hydrogen][np.bincount(carbons)[carbons] == hydrogens].mean():.2f}"
        )
    for name, index in (("pyrrole", 50), ("furan", 52)):
        ((atoms, bonds),) = solved(evaluator, [qm9[index]])
        print(
            f"Single C–C of {name}: {bonds.energies[(between(atoms, bonds, 6, 6) * bonds.lengths).argmax()]:.1f}"
        )


def carbon_bonds(found: list[tuple[Atoms, BondEnergies]], picture: Path) -> None:
    points = defaultdict(list)
    for atoms, bonds in found:
        orders = [
            str(b.GetBondType()).lower()
            for b in lewis_structure(atoms.numbers, bonds.pairs, atoms.positions).GetBonds()
        ]
        for k in np.flatnonzero(between(atoms, bonds, 6, 6)):
            points[orders[k]].append((bonds.lengths[k], bonds.energies[k]))
    figure = Figure((6, 4), layout="constrained")
    axes = figure.subplots()
    for order in ("single", "aromatic", "double", "triple"):
        lengths, energies = np.transpose(points[order])
        axes.plot(lengths, energies, ".", markersize=1, label=order)
        print(f"C–C {order}: 98 % of {len(energies)} within {np.percentile(energies, [1, 99]).round()}")
    axes.set(xlabel="C–C length, Å", ylabel="Bond energy, kcal/mol")
    axes.legend(markerscale=10, frameon=False)
    figure.savefig(picture, dpi=110)


def large_molecules(evaluator: BondEvaluator, geometries: Path, picture: Path) -> None:
    with ENERGIES.open() as file:
        known = {row["name"]: float(row["b3lyp_eV"]) for row in csv.DictReader(file)}
    found = {}
    for name, frame in LARGE.items():
        atoms = ase.io.read(geometries, frame)
        atoms.info["b3lyp"] = known.get(name) or b3lyp_energy(atoms)
        found[name] = atoms, (bonds := next(evaluator.of_structures([atoms])))
        print(f"{name}: {bonds.energies.sum() / KCAL:.1f}, and by B3LYP {atomisation([atoms])[0] / KCAL:.1f}")
    (cis, before), (trans, after) = found["cis"], found["trans"]
    changes = after.energies - before.energies[matching_bonds(trans, after.pairs, cis, before.pairs)]
    skeleton = changes[between(trans, after, 6, 6)]
    print(f"trans above cis: {-changes.sum() / KCAL:.1f}; in C–C bonds {-skeleton.sum() / KCAL:.1f}")
    draw_bonds(picture, panels_of("trans less cis", trans, after._replace(energies=changes), is_change=True))


def dissociation(evaluator: BondEvaluator, table: Path) -> None:
    """A bond is named by its radical. Where several hydrogens give the same one, their mean counts."""
    pairs, total = [], 0
    with table.open() as file, rdBase.BlockLogs():
        for row in (row for row in csv.DictReader(file) if row["B_Type"] == "C-H"):
            total += 1
            molecule = Chem.AddHs(Chem.MolFromSmiles(row["Compound"]))
            radical = Chem.CanonSmiles(
                max(row["Radical1"], row["Radical2"], key=lambda s: s != "[H]"), useChiral=0
            )
            for atoms, bonds in solved(evaluator, [from_smiles(row["Compound"])]):
                same = [
                    k
                    for k in np.flatnonzero(between(atoms, bonds, 1, 6))
                    if without(molecule, *bonds.pairs[k].tolist()) == radical
                ]
                pairs += [(bonds.energies[same].mean(), float(row["BDE"]))] if same else []
    ours, measured = np.transpose(pairs)
    print(
        f"C–H dissociation energies, {len(pairs)} of {total}: "
        f"mean absolute difference {np.abs(ours - measured).mean():.1f}, "
        f"mean difference {(ours - measured).mean():+.1f}, rank correlation {spearmanr(ours, measured).statistic:.2f}"
    )


def without(molecule: Chem.Mol, carbon: int, hydrogen: int) -> str:
    radical = Chem.RWMol(molecule)
    radical.GetAtomWithIdx(carbon).SetNoImplicit(True)
    radical.RemoveAtom(hydrogen)
    Chem.SanitizeMol(radical)
    return Chem.CanonSmiles(Chem.MolToSmiles(radical), useChiral=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    parser.add_argument("--other", help="a model from another seed")
    parser.add_argument("--geometries", type=Path, help="dimnn_molecules.extxyz, from TensorMol")
    parser.add_argument("--dissociation", type=Path, help="BDE_DB.csv, from iBonD")
    parser.add_argument("--pictures", type=Path, default=Path("docs"))
    args = parser.parse_args()
    evaluator, test = BondEvaluator(args.model), list(read_qm9(test=True))
    print("Energies and mean absolute errors in kcal/mol")
    found = solved(evaluator, test)
    errors = np.abs([bonds.energies.sum() - atoms.info["energy"] / KCAL for atoms, bonds in found])
    print(
        f"Test split: {errors.mean():.3f} on {len(found)} of {len(test)}; 99 % within {np.percentile(errors, 99):.2f}"
    )
    real_geometries(evaluator)
    small_molecules(evaluator, {atoms.info["index"]: atoms for atoms in [*test, *read_qm9(test=False)]})
    carbon_bonds(found[::2], args.pictures / "carbon-bonds.png")
    if args.other:
        others = zip(
            found, BondEvaluator(args.other).of_structures([atoms for atoms, _ in found]), strict=True
        )
        apart = np.abs(
            np.concatenate(
                [a.energies - b.energies / KCAL for (_, a), b in others if isinstance(b, BondEnergies)]
            )
        )
        print(
            f"Two seeds: {apart.mean():.2f} apart on {len(apart)} bonds; 99 % within {np.percentile(apart, 99):.2f}"
        )
    if args.geometries:
        large_molecules(evaluator, args.geometries, args.pictures / "bicycloheptane.png")
    if args.dissociation:
        dissociation(evaluator, args.dissociation)


if __name__ == "__main__":
    main()
