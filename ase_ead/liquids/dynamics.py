"""Molecular dynamics fit for a spectrum: flexible molecules, a short step, a weak thermostat."""

from collections.abc import Mapping

import numpy as np

from ase_ead.errors import EADError
from ase_ead.liquids.limits import check_range, check_seed, check_temperature
from ase_ead.liquids.liquid import Liquid
from ase_ead.liquids.md_settings import noise_seed
from ase_ead.liquids.simulation import Simulation
from ase_ead.liquids.system import create_system, cutoff_for


class Dynamics:
    """Langevin NVT in OpenMM, without constraints, from the liquid's positions and velocities.

    Arrays cover real atoms only, in ASE's units. The liquid is left as it is. With the `device` "cuda", it
    runs on the GPU if OpenMM has a platform for it.
    """

    def __init__(
        self,
        liquid: Liquid,
        *,
        timestep_fs: float = 0.5,
        friction_per_ps: float = 0.1,
        seed: int = 0,
        threads: int = 1,
        device: str = "cpu",
        temperature_K: float | None = None,
    ) -> None:
        self.temperature_K = liquid.temperature_K if temperature_K is None else temperature_K
        check_temperature(self.temperature_K)
        check_range("timestep_fs", timestep_fs, 0.01, 1)
        check_range("friction_per_ps", friction_per_ps, 0, 1000)
        check_range("threads", threads, 1, 256)
        check_seed(seed)
        self.timestep_fs, self.friction_per_ps = timestep_fs, friction_per_ps
        self._seed, self._threads, self._device = seed, threads, device
        self.cell = liquid.atoms.cell.array.copy()
        self._charges = liquid.dipole_charges
        self._system = create_system(liquid.components, self.cell[0, 0], cutoff_for(self.cell[0, 0]))
        velocities = liquid.atoms.get_velocities() * (self.temperature_K / liquid.temperature_K) ** 0.5
        self.restore({"positions": liquid.atoms.positions, "velocities": velocities})

    def step(self, steps: int = 1) -> None:
        self._simulation.step(steps)

    def positions(self) -> np.ndarray:
        """(N, 3) in Å, unwrapped."""
        return self._simulation.positions()

    def charge_dipole(self, positions: np.ndarray) -> np.ndarray:
        """M = Σ q r in e·Å, massless sites included, for whole molecules (N, 3) or (F, N, 3)."""
        return self._charges @ positions

    def state(self) -> dict[str, np.ndarray]:
        """Positions, and velocities half a step earlier: all that `restore` needs, on any machine."""
        return {"positions": self.positions(), "velocities": self._simulation.velocities()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Go on from a state."""
        positions, velocities = (np.array(state.get(key, ()), float) for key in ("positions", "velocities"))
        shape = (len(self._charges), 3)
        if any(array.shape != shape or not np.isfinite(array).all() for array in (positions, velocities)):
            raise EADError(
                f"The state lacks finite positions and velocities of {shape[0]} atoms; start anew."
            )
        self._simulation = Simulation(
            self._system,
            positions,
            velocities,
            temperature_K=self.temperature_K,
            timestep_fs=self.timestep_fs,
            friction_per_ps=self.friction_per_ps,
            seed=noise_seed(self._seed, positions),
            threads=self._threads,
            device=self._device,
        )
