"""Small cells to label, from force fields that differ from one cell to the next."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
from ase import Atoms

from ase_ead.liquids.build import typical_density
from ase_ead.liquids.composition import Components, mass_in_box
from ase_ead.liquids.equilibration import Equilibration
from ase_ead.liquids.solvent import Solvent
from ase_ead.training.carving import MIN_VOLUME


def molecular_volume(solvent: Solvent) -> float:
    """In Å³, in the liquid at room temperature."""
    return mass_in_box([(solvent, 1)]) / typical_density([(solvent, 1)])


def fill_cell(solvents: Sequence[Solvent], atoms: int, shares: Sequence[float] | None = None) -> Components:
    """At least one molecule of each, about `atoms` atoms, and volumes in the ratio of `shares`."""
    volumes = np.array([molecular_volume(solvent) for solvent in solvents])
    sizes = np.array([len(s.numbers) for s in solvents])
    share = np.ones(len(solvents)) if shares is None else np.array(shares)
    counts = np.ones(len(solvents), dtype=int)
    while True:
        scarcest = np.argmin((counts + 0.5) * volumes / share)
        if counts @ volumes >= 1.06 * MIN_VOLUME and counts @ sizes + sizes[scarcest] / 2 > atoms:
            return list(zip(solvents, counts.tolist(), strict=True))
        counts[scarcest] += 1


def sample_cells(
    components: Components,
    rng: np.random.Generator,
    *,
    temperature_K: float,
    density_g_cm3: float,
    picoseconds: float,
) -> Iterator[Atoms]:
    """Frames of one MD run, `picoseconds` apart."""
    edge = (mass_in_box(components) / density_g_cm3) ** (1 / 3)
    box = Equilibration(components, temperature_K, edge, int(rng.integers(2**30)), lambda: None)
    box.pack()
    numbers = np.concatenate([np.tile(solvent.numbers, count) for solvent, count in components])
    while True:
        box.done = 0
        box.constant_volume(picoseconds)
        cell = Atoms(numbers, box.positions.round(4), cell=np.eye(3) * round(edge, 4), pbc=True)
        cell.info = {
            "name": " + ".join(solvent.name for solvent, _ in components),
            "smiles": ".".join(solvent.smiles for solvent, _ in components),
            "temperature_K": round(temperature_K, 1),
        }
        yield cell


def perturbed(solvent: Solvent, rng: np.random.Generator) -> Solvent:
    """The molecule in a force field as far from its own as other force fields and DFT are.

    Bonds and angles that had the same parameters move together, as they would in a real one.
    """
    old = solvent.parameters
    charge, size, twist = rng.uniform(0.85, 1.2), rng.uniform(0.95, 1.02), rng.uniform(0.5, 1.2)
    longer = {row[-1]: row[-1] + rng.normal(0.003, 0.014) for row in (*old.bonds, *old.morse)}
    wider = {row[-1]: row[-1] + rng.normal(0, 2.0) * (row[-1] < 170) for row in old.angles}
    new = dataclasses.replace(
        old,
        atoms=[(q * charge, sigma * size, epsilon) for q, sigma, epsilon in old.atoms],
        sites=[(*row[:-1], row[-1] * charge) for row in old.sites],
        bonds=[(*row[:-1], longer[row[-1]]) for row in old.bonds],
        morse=[(*row[:-1], longer[row[-1]]) for row in old.morse],
        angles=[(*row[:-1], wider[row[-1]]) for row in old.angles],
        torsions=[(*row[:4], row[4] * twist, *row[5:]) for row in old.torsions],
    )
    return dataclasses.replace(solvent, parameters=new)
