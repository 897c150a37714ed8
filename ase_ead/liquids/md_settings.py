"""How a liquid is propagated, in whichever engine."""

from dataclasses import dataclass

import numpy as np

from ase_ead.errors import EADError

FRICTION_PER_PS = 0.1


class EngineError(EADError):
    """A fault of the MD program and not of the dynamics, so that the run can be resumed."""


@dataclass(frozen=True, kw_only=True)
class MDSettings:
    """`warm_up_ps` is how long ring polymers are thermostatted strongly before step 0. `device` is the model's."""

    engine: str = "openmm"
    beads: int = 1
    timestep_fs: float = 0.5
    seed: int = 0
    warm_up_ps: float = 0.0
    lammps_arguments: tuple[str, ...] = ()
    device: str = "cpu"


def noise_seed(seed: int, positions: np.ndarray) -> int:
    """The run's seed and where it stands fix a thermostat's noise, so that no stretch of it comes twice."""
    random = np.random.default_rng([seed, *positions.ravel()[:12].view(np.uint64).tolist()])
    return int(random.integers(1, 900_000_000))  # LAMMPS takes no larger one
