"""From a packed box to a liquid.

Masses do not change the distribution of positions, so most of the time is spent with heavy hydrogens and a
long step. A last short stage has the true masses.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import openmm

from ase_ead.errors import EADError
from ase_ead.liquids.composition import Components, molecules_of
from ase_ead.liquids.packing import pack
from ase_ead.liquids.simulation import Simulation, draw_seed
from ase_ead.liquids.system import create_system, cutoff_for

HEAVY_HYDROGEN = 4.0  # g/mol
LONG_STEP_FS = 2.0
TRUE_STEP_FS = 0.5
FINAL_PS = 0.4
CHUNK = 100  # steps between looks at the box and reports of progress
BOILED = 1.25  # a box that grows this much wider than at room temperature, twice the volume, holds vapour
PACKING_SCALE = 1.12  # Packmol works in a box this much wider, where it always has room
PACKING_STIFFNESS = 30  # of the bond angles while the box is squeezed, over the force field's


def chunks(picoseconds: float, timestep_fs: float = LONG_STEP_FS) -> int:
    return int(np.ceil(picoseconds * 1000 / timestep_fs / CHUNK))


def _with_stiff_angles(system: openmm.System) -> openmm.System:
    """Packed atoms as large as chlorine overlap enough to turn a carbon inside out, where it would stay."""
    for force in system.getForces():
        if isinstance(force, openmm.HarmonicAngleForce):
            for index in range(force.getNumAngles()):
                *term, stiffness = force.getAngleParameters(index)
                force.setAngleParameters(index, *term, PACKING_STIFFNESS * stiffness)
    return system


@dataclass
class Equilibration:
    """The stages, each of which moves `positions` and `edge` on. `tick` is called after every chunk.

    After `restore`, the stages leave out the chunks that the state has behind it.
    """

    components: Components
    temperature_K: float
    edge: float
    seed: int
    tick: Callable[[], None]

    def __post_init__(self) -> None:
        self.random = np.random.default_rng(self.seed)
        self.done = 0  # chunks
        self._first_edge = self.edge
        self._volumes: list[float] = []  # after each chunk of NPT

    def state(self) -> dict[str, Any]:
        return {"positions": self.positions, "edge": self.edge, "done": self.done, "volumes": self._volumes}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.positions, self.edge = state["positions"], float(state["edge"])
        self.done, self._volumes = int(state["done"]), state["volumes"].tolist()
        self.random = np.random.default_rng([self.seed, self.done])

    def pack(self) -> None:
        """Pack loosely and squeeze in steps, so that no bond ends up through a ring."""
        target = self.edge
        self.edge *= PACKING_SCALE
        self.positions = pack(self.components, self.edge, seed=draw_seed(self.random))
        simulation = self._simulation(_with_stiff_angles(self._system(cutoff_for(target))))
        for edge in np.linspace(self.edge, target, 4)[1:].tolist():
            self._resize(edge)
            simulation.place(self.positions, edge)
            simulation.minimise()
            self.positions = simulation.positions()

    def constant_pressure(self, picoseconds: float) -> None:
        """NPT at 1 atm. The box ends at its mean volume over the last two thirds."""
        built_for, volumes = np.inf, self._volumes
        if self.done > len(volumes):
            return
        while self.done < chunks(picoseconds):
            # The cutoff follows the box, so that it always leaves room for 20 % less volume.
            if not 0.97 < self.edge / built_for < 1.03:
                built_for = self.edge
                system = self._system(cutoff_for(self.edge, share=0.45))
                barostat = openmm.MonteCarloBarostat(1.01325, self.temperature_K, 20)
                barostat.setRandomNumberSeed(draw_seed(self.random))
                system.addForce(barostat)
                simulation = self._simulation(system)
            self._advance(simulation)
            volumes.append(self.edge**3)
            if self.edge > BOILED * self._first_edge:
                raise EADError(
                    f"The liquid boils at {self.temperature_K:g} K and 1 atm in this force field; "
                    "lower the temperature or give a density."
                )
            self.tick()
        self._resize(float(np.mean(volumes[len(volumes) // 3 :]) ** (1 / 3)))

    def constant_volume(self, picoseconds: float) -> np.ndarray:
        """Strongly coupled NVT. Returns the velocities."""
        simulation = self._simulation(self._system(cutoff_for(self.edge)))
        simulation.minimise()
        self.done = min(self.done, end := len(self._volumes) + chunks(picoseconds))
        while self.done < end:
            self._advance(simulation)
            self.tick()
        system = create_system(self.components, self.edge, cutoff_for(self.edge))
        simulation = self._simulation(system, timestep_fs=TRUE_STEP_FS, friction_per_ps=20.0)
        for _ in range(chunks(FINAL_PS, TRUE_STEP_FS)):
            self._advance(simulation)
            self.tick()
        return simulation.velocities()

    def _system(self, cutoff: float) -> openmm.System:
        system = create_system(self.components, self.edge, cutoff)
        numbers = np.concatenate([solvent.numbers for solvent in molecules_of(self.components)])
        for hydrogen in np.flatnonzero(numbers == 1).tolist():
            system.setParticleMass(hydrogen, HEAVY_HYDROGEN)
        return system

    def _simulation(
        self, system: openmm.System, *, timestep_fs: float = LONG_STEP_FS, friction_per_ps: float = 2.0
    ) -> Simulation:
        return Simulation(
            system,
            self.positions,
            temperature_K=self.temperature_K,
            timestep_fs=timestep_fs,
            friction_per_ps=friction_per_ps,
            seed=draw_seed(self.random),
        )

    def _advance(self, simulation: Simulation) -> None:
        simulation.step(CHUNK)
        self.positions, self.edge = simulation.positions(), simulation.edge()
        self.done += 1

    def _resize(self, edge: float) -> None:
        """Scale the molecules' centres with the box, and bring them into it."""
        sizes = np.array([len(solvent.numbers) for solvent in molecules_of(self.components)])
        centres = np.add.reduceat(self.positions, np.cumsum(sizes) - sizes) / sizes[:, None]
        self.positions = self.positions + np.repeat(
            centres % self.edge * edge / self.edge - centres, sizes, 0
        )
        self.edge = edge
