"""Geometries away from QM9's minima, and their energies by GFN2-xTB, corrected towards B3LYP."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from ase.data import covalent_radii
from ase.units import Bohr, Hartree, fs, kB, kcal, mol
from rdkit import Chem
from rdkit.Chem import rdForceFieldHelpers, rdMolTransforms
from rdkit.ForceField.rdForceField import ForceField
from tblite.interface import Calculator

from ase_ead.chemistry.contacts import BROKEN, FORMED
from ase_ead.chemistry.lewis import lewis_structure
from ase_ead.training.qm9 import FIRST_SUPPLEMENT, GRID, Molecules, on_grid

# Products of two atomic numbers: C–H, N–H, O–H, C–C, C–N and C–O have terms of their own.
_OWN_TERM = np.array([6, 7, 8, 36, 42, 48])
_TURNABLE = Chem.MolFromSmarts("*~[!D1&!$(*#*)]-&!@[!D1&!$(*#*)]~*")
_MASS, _TIME_STEP, _STEPS = 10.0, 2 * fs, 80  # one mass for all atoms allows the long step
_MOST_STRAIN = 4 * kcal / mol  # for each atom


def displace(minima: Molecules, hot: bool = False, seed: int = 0) -> Molecules:
    """Three geometries of each molecule, and more of the small ones that liquids are made of.

    With `hot`, they are frames of MD at up to 1500 K instead: a small molecule has few vibrations to learn from.

    Their `energies` are the terms of the rise from the minimum, which a calibration weighs: see `_Rise`.
    """
    found = []
    for one in minima.each():
        rng = np.random.default_rng([seed + 2 * hot, one.indices[0]])
        heavy = np.count_nonzero(one.numbers > 1)
        rounds = 1 if seed else 60 if heavy <= 2 else 12 if heavy <= 4 else 3 if heavy <= 6 else 1
        rounds = max(rounds, 12 * (one.indices[0] >= FIRST_SUPPLEMENT))
        rounds = (500 if heavy <= 2 else 100 if heavy <= 4 else 14) if hot else rounds
        with suppress(ValueError, RuntimeError):  # no Lewis structure, MMFF type or converged SCF
            rise = _Rise(one)
            for positions in map(on_grid, _geometries(one, rise.pairs[: rise.bond_count], rounds, hot, rng)):
                if rise.same_bonds(positions * GRID):
                    terms = rise.terms(positions * GRID)
                    if terms[0] < _MOST_STRAIN * len(positions):
                        found.append(
                            one._replace(energies=terms[None].astype(np.float32), positions=positions)
                        )
    return Molecules.joined(found)


def _geometries(
    one: Molecules, bonds: np.ndarray, rounds: int, hot: bool, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """In each round: the minimum with noise, an MMFF94 conformer, and a frame of MD from that conformer."""
    minimum = one.positions * GRID
    molecule = lewis_structure(one.numbers, bonds, minimum)
    parameters = rdForceFieldHelpers.MMFFGetMoleculeProperties(molecule)
    torsions = {frozenset(atoms[1:3]): atoms for atoms in molecule.GetSubstructMatches(_TURNABLE)}
    for round_ in range(rounds):
        if not hot or parameters is None:
            yield minimum + rng.normal(0, rng.uniform(0.005, 0.07 if hot else 0.04), minimum.shape)
        if parameters is None:
            continue
        conformer = molecule.GetConformer()
        conformer.SetPositions(minimum)
        for a, b, c, d in torsions.values():
            if rng.random() < 0.3:
                rdMolTransforms.SetDihedralDeg(conformer, a, b, c, d, rng.uniform(0, 360))
        field = rdForceFieldHelpers.MMFFGetMoleculeForceField(molecule, parameters)
        field.Minimize(maxIts=40)
        start = conformer.GetPositions()
        if round_ < 2 and not hot:
            yield start
        yield _langevin(field, start, rng.uniform(150, 1500 if hot else 650), rng)


def _langevin(
    field: ForceField, positions: np.ndarray, temperature_K: float, rng: np.random.Generator
) -> np.ndarray:
    """The last frame of a short, strongly coupled run, by the BAOAB scheme."""
    x, memory = positions.flatten(), 0.95
    kicks = rng.normal(0, (kB * temperature_K / _MASS) ** 0.5, (_STEPS + 1, len(x)))
    velocities = kicks[0]
    for kick in (1 - memory**2) ** 0.5 * kicks[1:]:
        listed = x.tolist()
        field.CalcEnergy(listed)  # RDKit's gradient uses the distances that this caches
        before = velocities - _TIME_STEP * kcal / mol / _MASS * np.array(field.CalcGrad(listed))
        velocities = memory * before + kick
        x += _TIME_STEP / 2 * (before + velocities)
    return x.reshape(-1, 3)


def near_pairs(partners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of one molecule's atoms that are one bond apart, and two."""
    bonded = _adjacency(partners)
    return np.argwhere(np.triu(bonded)), np.argwhere(np.triu(bonded @ bonded & ~bonded, 1))


def _adjacency(partners: np.ndarray) -> np.ndarray:
    return (partners[:, :, None] == np.arange(len(partners))).any(axis=1)


def wilson_matrix(positions: np.ndarray, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs' distances (P,), and their derivatives (P, 3 N)."""
    apart = positions[pairs[:, 1]] - positions[pairs[:, 0]]
    distances = np.linalg.norm(apart, axis=1)
    ends = np.diff(np.eye(len(positions))[pairs], axis=1).swapaxes(1, 2)
    return distances, (ends * (apart / distances[:, None])[:, None]).reshape(len(pairs), -1)


def slopes_of(gradient: np.ndarray, positions: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """A Cartesian gradient as derivatives by the pairs' distances, by damped least squares."""
    wilson = wilson_matrix(positions, pairs)[1]
    return np.linalg.solve(wilson @ wilson.T + 0.01 * np.eye(len(pairs)), wilson @ gradient.ravel())


class _Rise:
    """The energy of one molecule above its QM9 minimum, in terms that add up to B3LYP's with fitted weights.

    The first term is xTB's rise less its slope at that minimum, where B3LYP has none. The slope is taken in
    the distances across one and two bonds, so that it turns with the groups. The other terms are the squared
    changes of those distances, by kind, and mend xTB's force constants.
    """

    def __init__(self, one: Molecules) -> None:
        numbers, minimum = one.numbers.astype(int), one.positions * GRID
        bonds, across = near_pairs(one.partners)
        self.pairs, self.bond_count = np.vstack([bonds, across]), len(bonds)
        own = numbers[bonds].prod(axis=1)[:, None] == _OWN_TERM
        kinds = np.where(own.any(axis=1), own.argmax(axis=1), len(_OWN_TERM))
        self._kinds = np.append(kinds, len(_OWN_TERM) + 1 + (numbers[across] > 1).all(axis=1))
        self._bonded, self._contact = _adjacency(one.partners), np.add.outer(*[covalent_radii[numbers]] * 2)

        self._xtb = Calculator("GFN2-xTB", numbers, minimum / Bohr)
        self._xtb.set("verbosity", 0)
        self._xtb.set("accuracy", 30.0)
        self._state = self._xtb.singlepoint()
        self._energy = float(self._state.get("energy")) * Hartree
        gradient = self._state.get("gradient") * Hartree / Bohr

        self._distances, self._slopes = (
            wilson_matrix(minimum, self.pairs)[0],
            slopes_of(gradient, minimum, self.pairs),
        )

    def same_bonds(self, positions: np.ndarray) -> bool:
        gaps = np.linalg.norm(positions[:, None] - positions, axis=2) - self._contact
        return not np.triu(np.where(self._bonded, gaps > BROKEN, gaps < FORMED), 1).any()

    def terms(self, positions: np.ndarray) -> np.ndarray:
        """In eV, then Å²."""
        self._xtb.update(positions / Bohr)
        self._state = self._xtb.singlepoint(self._state)
        change = np.linalg.norm(np.diff(positions[self.pairs], axis=1)[:, 0], axis=1) - self._distances
        rise = float(self._state.get("energy")) * Hartree - self._energy - self._slopes @ change
        return np.append(rise, np.bincount(self._kinds, change**2, len(_OWN_TERM) + 3))
