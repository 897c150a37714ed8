"""The bond graph of a structure, and the checks that later frames still have it."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np
from ase import Atoms
from ase.data import chemical_symbols, covalent_radii
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order

from ase_ead.chemistry.electrons import (
    CLOSED_SHELLS_ONLY,
    VALENCE,
    C,
    Electrons,
    H,
    assign_electrons,
    components,
)
from ase_ead.chemistry.geometry import MAX_COORDINATE, Neighbours, NeighbourSearch, nearest_image, reduce_cell
from ase_ead.chemistry.naming import name_atoms
from ase_ead.errors import StructureError

# Distances in Å beyond the sum of two covalent radii. Atoms within BONDED are bonded. In later frames
# a bond may stretch to BROKEN and other atoms may approach to FORMED, so that vibrations stop no run.
FORMED, BONDED, BROKEN = 0.2, 0.35, 0.5
OVERLAPPING = 0.65  # as a fraction of that sum
_REACH = 2 * covalent_radii[list(VALENCE)].max()


@dataclass(frozen=True, eq=False)
class Topology:
    """What stays the same along a trajectory of N atoms with B bonds."""

    numbers: np.ndarray  # (N,)
    pbc: np.ndarray  # (3,)
    bonds: np.ndarray  # (B, 2), lower index first
    molecules: np.ndarray  # (N,) each atom's molecule; molecules are numbered in order of their first atoms
    electrons: Electrons

    @classmethod
    def from_atoms(cls, atoms: Atoms) -> "Topology":
        """Find the bonds from the distances. Anything but neutral closed-shell molecules is refused."""
        numbers, pbc = atoms.numbers.copy(), atoms.pbc.copy()
        if not len(atoms):
            raise StructureError("There are no atoms: give at least one molecule.")
        check_elements(numbers, [chemical_symbols[z] for z in VALENCE], "The method", "remove such atoms")
        check_charge(atoms)
        _check_finite(numbers, atoms.positions)
        cell = reduce_cell(atoms.cell.array, pbc)
        neighbours = NeighbourSearch(_REACH + BONDED)(atoms.positions, cell, pbc)
        pairs = _close_pairs(numbers, neighbours, BONDED)
        # A hydrogen that has a short bond may come as near to another atom as in a later frame.
        short = _close_pairs(numbers, neighbours, FORMED)
        held = np.isin(np.arange(len(atoms)), short) & (numbers == H)
        pairs = np.concatenate([short[held[short].any(axis=1)], pairs[~held[pairs].any(axis=1)]])
        bonds = np.unique(pairs, axis=0)
        topology = cls(numbers, pbc, bonds, components(len(atoms), bonds), assign_electrons(numbers, bonds))
        whole = topology._follow_bonds(atoms.positions, cell)
        endless = topology._stretch(whole) > BONDED + 1e-6
        if endless.any() or len(bonds) < len(pairs):
            raise StructureError(
                f"The molecule of {name_atoms(numbers, bonds[endless.argmax()])} is bonded to its own periodic "
                "image: only finite molecules are covered, so enlarge the cell."
            )
        topology._check_unsaturated_carbons(whole)
        return topology

    @cached_property
    def partners(self) -> np.ndarray:
        """(N, 4) the atoms bonded to each atom, then -1."""
        table = np.full((len(self.numbers), 4), -1)
        table[self.bonds, self.slots] = self.bonds[:, ::-1]
        return table

    @cached_property
    def slots(self) -> np.ndarray:
        """(B, 2) each bond's column in the `partners` rows of its two atoms."""
        ends = self.bonds.ravel()
        order = np.argsort(ends, kind="stable")
        slots = np.empty_like(ends)
        slots[order] = np.arange(len(ends)) - np.searchsorted(ends[order], ends[order])
        return slots.reshape(-1, 2)

    def make_whole(self, positions: np.ndarray, cell: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Positions with every molecule in one piece near the origin, and the reduced cell."""
        _check_finite(self.numbers, positions)
        cell = reduce_cell(cell, self.pbc)
        whole = self._follow_bonds(positions, cell)
        stretch = self._stretch(whole)
        if stretch.max() > BROKEN:
            pair = self.bonds[stretch.argmax()]
            length = np.linalg.norm(nearest_image(np.subtract(*positions[pair]), cell, self.pbc))
            raise StructureError(
                f"The bond between {name_atoms(self.numbers, pair)} has broken ({length:.2f} Å): reactions "
                "are not covered; in MD, lower the time step or the temperature."
            )
        return whole, cell

    def check_contacts(self, neighbours: Neighbours) -> None:
        """Refuse a frame in which atoms overlap or a new bond has formed."""
        pairs = _close_pairs(self.numbers, neighbours, FORMED)
        new = (self.partners[pairs[:, 0]] != pairs[:, 1:]).all(axis=1)
        if new.any():
            raise StructureError(
                f"A new bond has formed between {name_atoms(self.numbers, pairs[new][0])}: reactions are not "
                "covered; in MD, lower the time step or the temperature."
            )

    @cached_property
    def _parents(self) -> np.ndarray:
        """A spanning tree of each molecule. Its first atom is the root, and its own parent."""
        count = len(self.numbers)
        roots = np.unique(self.molecules, return_index=True)[1]
        edges = np.vstack([self.bonds, np.column_stack([roots, np.full_like(roots, count)])])
        graph = coo_array((np.ones(len(edges)), tuple(edges.T)), shape=(count + 1, count + 1))
        parents = breadth_first_order(graph.tocsr(), count, directed=False)[1][:count].astype(int)
        parents[roots] = roots
        return parents

    def _follow_bonds(self, positions: np.ndarray, cell: np.ndarray) -> np.ndarray:
        above = self._parents
        offsets = nearest_image(positions - positions[above], cell, self.pbc)
        while ((higher := above[above]) != above).any():  # each pass doubles the path that is summed
            offsets += offsets[above]
            above = higher
        return nearest_image(positions[above] - positions[0], cell, self.pbc) + offsets

    def _stretch(self, whole: np.ndarray) -> np.ndarray:
        first, second = self.bonds.T
        radii = covalent_radii[self.numbers]
        return np.linalg.norm(whole[first] - whole[second], axis=1) - radii[first] - radii[second]

    def _check_unsaturated_carbons(self, whole: np.ndarray) -> None:
        """Hydrogens lost from two adjacent carbons look like a π bond, but leave the wrong shape."""
        degree = (self.partners >= 0).sum(axis=1)
        carbons = np.flatnonzero((self.numbers == C) & (degree > 1) & (degree < 4))
        partners = self.partners[carbons]
        arms = (whole[partners] - whole[carbons, None]) * (partners >= 0)[..., None]
        arms /= np.maximum(np.linalg.norm(arms, axis=2, keepdims=True), 1e-9)
        # Two bonds: |Σû| is 0 in a line and 1 at 120°. Three: their volume is 0 in a plane, 0.77 on sp³ carbon.
        bent = np.linalg.norm(arms.sum(axis=1), axis=1) > 0.85
        pyramidal = np.abs(np.linalg.det(arms[:, :3])) > 0.6
        odd = np.zeros(len(self.numbers), bool)
        odd[carbons] = np.where(degree[carbons] == 2, bent, pyramidal)
        suspects = self.bonds[odd[self.bonds].all(axis=1)]
        single = (self._stretch(whole) > -0.14) & (self.numbers[self.bonds] == C).any(axis=1)
        # A carbon with one bond is real only in a triple bond; one misshapen carbon may be a hot frame.
        stubs = self.bonds[single & ((self.numbers == C) & (degree == 1))[self.bonds].any(axis=1)]
        missing = np.union1d(suspects, stubs)
        if len(missing):
            raise StructureError(
                f"Hydrogens seem to be missing at {name_atoms(self.numbers, missing)}: {CLOSED_SHELLS_ONLY}."
            )


def check_charge(atoms: Atoms) -> None:
    """Refuse structures that are marked as charged or magnetic."""
    # Force-field charges are rounded, so only half an electron or more counts as a charge.
    for charge in (atoms.get_initial_charges().sum(), atoms.info.get("charge", 0)):
        if isinstance(charge, Real) and abs(float(charge)) >= 0.5:
            raise StructureError(f"The atoms carry a charge of {charge:+g} e: ions are not covered.")
    if np.abs(atoms.get_initial_magnetic_moments().sum(axis=0)).max() >= 0.5:
        raise StructureError("The atoms carry a net magnetic moment: radicals are not covered.")


def check_elements(numbers: np.ndarray, symbols: list[str], subject: str, remedy: str) -> None:
    """Refuse atoms whose element is not among `symbols`."""
    foreign = np.flatnonzero(~np.isin(numbers, [chemical_symbols.index(symbol) for symbol in symbols]))
    if len(foreign):
        raise StructureError(
            f"{subject} covers only {', '.join(symbols)}, not {name_atoms(numbers, foreign)}: {remedy}."
        )


def _check_finite(numbers: np.ndarray, positions: np.ndarray) -> None:
    sound = np.abs(positions) < MAX_COORDINATE
    if not sound.all():
        raise StructureError(
            f"The position of {name_atoms(numbers, np.flatnonzero(~sound.all(axis=1)))} is NaN or beyond "
            f"{MAX_COORDINATE:g} Å: check the input; in MD, lower the time step."
        )


def _close_pairs(numbers: np.ndarray, neighbours: Neighbours, margin: float) -> np.ndarray:
    """(P, 2) pairs within their covalent radii plus `margin`, lower index first. Overlaps are refused."""
    radii = covalent_radii[numbers]
    near = (neighbours.distances < (radii + radii.max() + margin)[:, None]) & (
        neighbours.index >= np.arange(len(numbers))[:, None]
    )
    first, column = np.nonzero(near)
    second, distances = neighbours.index[first, column], neighbours.distances[first, column]
    contact = radii[first] + radii[second]
    overlaps = np.flatnonzero(distances < OVERLAPPING * contact)
    if len(overlaps):
        k = overlaps[0]
        raise StructureError(
            f"Overlapping {name_atoms(numbers, [first[k], second[k]])} are {distances[k]:.2f} Å apart: "
            "remove duplicates, and check that positions and cell are in Å."
        )
    return np.column_stack([first, second])[distances < contact + margin]
