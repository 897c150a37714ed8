"""An equilibrated box, with all that is needed to go on simulating it."""

import dataclasses
import json
from pathlib import Path
from typing import Self

import numpy as np
from ase import Atoms

from ase_ead.errors import EADError
from ase_ead.files import replacing
from ase_ead.liquids.composition import Components, mass_in_box, molecules_of
from ase_ead.liquids.optics import electronic_permittivity
from ase_ead.liquids.solvent import Solvent

FORMAT, VERSION = "ase-ead liquid", 1


def cubic_box(components: Components, edge: float, positions: np.ndarray, velocities: np.ndarray) -> Atoms:
    numbers = np.concatenate([solvent.numbers for solvent in molecules_of(components)])
    return Atoms(numbers, positions, velocities=velocities, cell=[edge] * 3, pbc=True)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Liquid:
    """`atoms` holds real atoms with velocities, as whole molecules in the order of `components`."""

    atoms: Atoms
    components: Components
    temperature_K: float
    density_source: str

    @property
    def density_g_cm3(self) -> float:
        return mass_in_box(self.components) / float(self.atoms.get_volume())

    @property
    def force_field(self) -> str:
        return " + ".join(dict.fromkeys(solvent.parameters.name for solvent, _ in self.components))

    @property
    def eps_inf(self) -> float:
        """The electronic n² below the visible, at this density."""
        return electronic_permittivity(self.components, self.density_g_cm3)[0]

    @property
    def eps_inf_source(self) -> str:
        return electronic_permittivity(self.components, self.density_g_cm3)[1]

    @property
    def dipole_charges(self) -> np.ndarray:
        """(N,) charges that give the force field's dipole of whole molecules, massless sites included."""
        return np.concatenate([np.tile(s.parameters.dipole_charges(), n) for s, n in self.components])

    def to_json(self) -> str:
        """In ASE's units, with the force field."""
        data = {
            "format": FORMAT,
            "version": VERSION,
            "temperature_K": self.temperature_K,
            "density_source": self.density_source,
            "components": [(dataclasses.asdict(solvent), count) for solvent, count in self.components],
            "edge": self.atoms.cell[0, 0],
            "positions": self.atoms.positions.tolist(),
            "velocities": self.atoms.get_velocities().tolist(),
        }
        return json.dumps(data, separators=(",", ":")) + "\n"

    def save(self, path: str | Path) -> None:
        with replacing(path) as temporary:
            temporary.write_text(self.to_json())

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        data = json.loads(text)
        if (data["format"], data["version"]) != (FORMAT, VERSION):
            raise ValueError(f"its format is {data['format']!r}, version {data['version']!r}")
        components = [(Solvent.from_dict(solvent), count) for solvent, count in data["components"]]
        state = np.array([data["positions"], data["velocities"]], dtype=float)
        if not (np.isfinite(state).all() and data["edge"] > 0):
            raise ValueError("its coordinates are impossible")
        return cls(
            atoms=cubic_box(components, data["edge"], *state),
            components=components,
            temperature_K=float(data["temperature_K"]),
            density_source=data["density_source"],
        )

    @classmethod
    def load(cls, path: str | Path) -> Self:
        try:
            return cls.from_json(Path(path).read_text())
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise EADError(f"{path} cannot be read as a saved liquid ({error}); build it again.") from error
