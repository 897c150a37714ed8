"""One substance: its molecule, its force field, and what has been measured on the pure liquid."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from ase.data import atomic_masses

from ase_ead.liquids.parameters import Parameters, Rows

ROOM_K = 298.15


@dataclass(frozen=True, kw_only=True)
class Solvent:
    """Atoms are in the order of RDKit's `AddHs(MolFromSmiles(smiles))`. None stands for no measurement."""

    name: str
    smiles: str
    numbers: tuple[int, ...] = field(repr=False)
    positions: Rows = field(repr=False)  # one conformer, Å
    parameters: Parameters = field(repr=False)
    aliases: tuple[str, ...] = ()
    densities: Rows = field(default=(), repr=False)  # (K, g/cm³) of the liquid, by rising temperature
    refractive_index: float | None = None  # at 589 nm
    refractive_index_K: float = 293.15
    melting_K: float | None = None
    critical_K: float | None = None

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`."""
        converted = {
            "parameters": Parameters.from_dict(data["parameters"]),
            **{key: tuple(data[key]) for key in ("numbers", "aliases")},
            **{key: tuple(map(tuple, data[key])) for key in ("positions", "densities")},
        }
        return cls(**{**data, **converted})

    @property
    def mass(self) -> float:
        """In g/mol."""
        return float(atomic_masses[list(self.numbers)].sum())

    @property
    def density_g_cm3(self) -> float | None:
        """The measured density at 25 °C."""
        return self.density_at(ROOM_K)

    def density_at(self, temperature_K: float) -> float | None:
        """The measured density in g/cm³, or None outside the temperatures that were measured."""
        if not self.densities or not self.densities[0][0] <= temperature_K <= self.densities[-1][0]:
            return None
        temperatures, densities = np.transpose(self.densities)
        return float(np.interp(temperature_K, temperatures, densities))
