"""What defines a run: the choices that a resumed run must repeat."""

import hashlib
import math
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from ase_ead.dielectric import DielectricAccumulator
from ase_ead.dielectric.settings import require_between, require_count
from ase_ead.engines.record import Record
from ase_ead.errors import EADError
from ase_ead.liquids import Liquid
from ase_ead.liquids.build import build_box, known_density
from ase_ead.liquids.composition import Components
from ase_ead.liquids.limits import check_seed, check_temperature
from ase_ead.liquids.md_settings import MDSettings
from ase_ead.network import ModelInfo

ENGINES = {"openmm": "OpenMM", "lammps": "LAMMPS", "ipi": "i-PI driving LAMMPS"}
MAX_BEADS = 128
_WARM_UP_PS = 2.0
_LONGEST_STEP_FS = 0.5
_COARSE_FS = 100.0


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    components: Components
    temperature_K: float
    density_g_cm3: float | None
    frame_interval_fs: float
    equilibration_ps: float
    eps_inf: float | None
    seed: int
    engine: str = "openmm"
    beads: int = 1
    lammps_arguments: tuple[str, ...] = ()  # these alone may change on resuming

    def __post_init__(self) -> None:
        require_between("--frame-interval-fs", self.frame_interval_fs, 0.1, 10_000)
        if self.eps_inf is not None:
            require_between("--eps-inf", self.eps_inf, 1, 20)
        check_temperature(self.temperature_K)
        check_seed(self.seed)
        require_count("--beads", self.beads, MAX_BEADS)
        if self.engine not in ENGINES:
            raise EADError(f"--engine is {self.engine!r}; give one of {', '.join(ENGINES)}.")
        if self.beads > 1 and self.engine != "ipi":
            raise EADError("Path integrals run in i-PI only; add --engine ipi, or leave out --beads.")
        if self.lammps_arguments and self.engine == "openmm":
            raise EADError("OpenMM takes no --lammps-args; add --engine lammps, or leave them out.")

    def of(self, replica: int) -> Self:
        """Replica 1 is the run itself. The others' seeds are too large to be any run's own by chance."""
        seed = int(np.random.default_rng([self.seed, replica]).integers(2**62, 2**63))
        return self if replica == 1 else replace(self, seed=seed)

    @property
    def simulates_density(self) -> bool:
        return known_density(self.components, self.temperature_K, self.density_g_cm3)[0] is None

    def build(self, **options: Any) -> Liquid:
        return build_box(
            self.components,
            temperature_K=self.temperature_K,
            density_g_cm3=self.density_g_cm3,
            seed=self.seed,
            equilibration_ps=self.equilibration_ps,
            **options,
        )

    @property
    def md(self) -> MDSettings:
        return MDSettings(
            engine=self.engine,
            beads=self.beads,
            timestep_fs=self.timestep_fs,
            seed=int(self.seed),
            warm_up_ps=min(self.equilibration_ps, _WARM_UP_PS),
            lammps_arguments=self.lammps_arguments,
        )

    @property
    def stride(self) -> int:
        """MD steps per frame."""
        return math.ceil(self.frame_interval_fs / _LONGEST_STEP_FS - 1e-9)

    @property
    def coarse_stride(self) -> int:
        return self.stride * max(1, round(_COARSE_FS / self.frame_interval_fs))

    @property
    def timestep_fs(self) -> float:
        return self.frame_interval_fs / self.stride

    def record(self, eps_inf: float, folder: Path | None = None) -> Record:
        accumulator = DielectricAccumulator(
            self.stride * self.timestep_fs, self.temperature_K, eps_inf, zero_mean=True
        )
        return Record(accumulator, self.stride, folder, coarse_stride=self.coarse_stride)

    def ratios(self) -> list[tuple[str, str]]:
        """Each name with its mole ratio, which is blank for a pure liquid."""
        common = math.gcd(*(count for _, count in self.components))
        return [(s.name, str(n // common) if len(self.components) > 1 else "") for s, n in self.components]

    def default_folder(self) -> Path:
        """benzene-300K, water3-ethanol1-300K. A name that no folder can have is made safe, and unique."""
        name = "-".join(name + ratio for name, ratio in self.ratios())
        safe = re.sub(r"[^\w,-]+", "_", name.replace(" ", "-"))[:80]
        if safe != name.replace(" ", "-"):
            safe += f"-{hashlib.sha256(name.encode()).hexdigest()[:6]}"
        return Path(f"{safe}-{self.temperature_K:g}K")

    def stored(self, model: ModelInfo) -> dict[str, Any]:
        """Named as the user gives them, for the message that refuses a different run."""
        return {
            "the molecules": " + ".join(f"{count} {solvent.smiles}" for solvent, count in self.components),
            "--temperature": self.temperature_K,
            "--density": self.density_g_cm3,
            "--frame-interval-fs": self.frame_interval_fs,
            "--equilibration-ps": self.equilibration_ps,
            "--eps-inf": self.eps_inf,
            "--seed": self.seed,
            "--model": model.digest[:16],
            "--engine": None if self.engine == "openmm" else self.engine,
            "--beads": None if self.beads == 1 else self.beads,
        }
