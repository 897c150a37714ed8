"""Structural formulas with their bonds coloured by a value."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ase import Atoms
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import CenteredNorm, Normalize
from matplotlib.figure import Figure
from rdkit import Chem
from rdkit.Chem import rdDepictor

from ase_ead.bonds import KCAL, BondEnergies
from ase_ead.chemistry.electrons import components
from ase_ead.chemistry.lewis import lewis_structure, skeleton
from ase_ead.errors import EADError
from ase_ead.files import replacing

MOST_ATOMS = 300
_COLUMNS = 3


class Panel(NamedTuple):
    """One molecule. A bond whose value is NaN is grey."""

    title: str
    atoms: Atoms
    pairs: np.ndarray  # (B, 2)
    values: np.ndarray  # (B,) in kcal/mol
    indices: np.ndarray  # (N,) the numbers by which the atoms are known
    is_change: bool = False


def panels_of(title: str, atoms: Atoms, bonds: BondEnergies, *, is_change: bool = False) -> list[Panel]:
    """The first molecule of each formula in a structure."""
    molecules, found = components(len(atoms), bonds.pairs), dict[bytes, np.ndarray]()
    order = np.argsort(molecules, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(molecules[order])) + 1):
        found.setdefault(np.bincount(atoms.numbers[members]).tobytes(), members)
    panels = []
    for members in found.values():
        if len(members) > MOST_ATOMS:
            raise EADError(
                f"{title} has a molecule of over {MOST_ATOMS} atoms, too many to draw: leave out --draw."
            )
        own = np.isin(bonds.pairs[:, 0], members)
        pairs = np.searchsorted(members, bonds.pairs[own])
        panels.append(Panel(title, atoms[members], pairs, bonds.energies[own] / KCAL, members, is_change))
    return panels


def draw_bonds(path: Path, panels: Sequence[Panel]) -> None:
    """Energies share one scale of colours, and changes another."""
    columns, rows = min(_COLUMNS, len(panels)), -(-len(panels) // _COLUMNS)
    side = float(np.clip(1.25 * max(len(panel.atoms) for panel in panels) ** 0.5, 4, 16))
    figure = Figure((side * columns, (side + 0.9) * rows), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False).ravel()
    for axes in grid:
        axes.set_axis_off()
    scales = [ScalarMappable(Normalize(), "viridis"), ScalarMappable(CenteredNorm(), "coolwarm_r")]
    for is_change, scale in enumerate(scales):
        if chosen := [k for k, panel in enumerate(panels) if panel.is_change == is_change]:
            values = np.concatenate([panels[k].values for k in chosen])
            scale.norm.autoscale(
                np.concatenate([values + pad for pad in (-0.5, 0.5)])[np.tile(np.isfinite(values), 2)]
            )
            for k in chosen:
                _draw(grid[k], panels[k], scale)
            label = f"{'Change in bond' if is_change else 'Bond'} energy, kcal/mol"
            figure.colorbar(
                scale, ax=grid[chosen], location="bottom", label=label, shrink=0.7, aspect=30, fraction=0.05
            )
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=130)


def _draw(axes: Axes, panel: Panel, scale: ScalarMappable) -> None:
    molecule = skeleton(panel.atoms.numbers, panel.pairs)
    with suppress(ValueError, RuntimeError):  # then all bonds are drawn as single lines
        molecule = lewis_structure(panel.atoms.numbers, panel.pairs, panel.atoms.positions)
        Chem.Kekulize(molecule, clearAromaticFlags=True)
    molecule.UpdatePropertyCache(strict=False)
    rdDepictor.Compute2DCoords(molecule, nFlipsPerSample=3, nSample=100, sampleSeed=1)
    places = molecule.GetConformer().GetPositions()[:, :2]
    for (first, second), bond, value in zip(
        places[panel.pairs], molecule.GetBonds(), panel.values, strict=True
    ):
        order, across = int(bond.GetBondTypeAsDouble()), 0.08 * (second - first)[::-1] * [1, -1]
        colour = "0.8" if np.isnan(value) else tuple(scale.to_rgba(np.array([value]))[0])
        for shift in np.arange(order) - (order - 1) / 2:
            axes.plot(
                *np.transpose([first, second] + shift * across), color=colour, linewidth=7 - 1.7 * order
            )
        if np.isfinite(value):
            box = {"boxstyle": "round,pad=0.1", "facecolor": "white", "linewidth": 0, "alpha": 0.8}
            text = f"{value:+.1f}" if panel.is_change else f"{value:.0f}"
            axes.annotate(text, (first + second) / 2, size=7, ha="center", va="center", bbox=box)
    for place, symbol, index in zip(places, panel.atoms.symbols, panel.indices, strict=True):
        box = {"boxstyle": "circle,pad=0.05", "facecolor": "white", "linewidth": 0}
        axes.annotate(f"{symbol}{index}", place, size=8, weight="bold", ha="center", va="center", bbox=box)
    axes.set_title(panel.title[:60], size=10, parse_math=False)
    axes.set_aspect("equal", adjustable="datalim")
    axes.margins(0.08)
