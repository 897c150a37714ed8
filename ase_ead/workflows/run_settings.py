"""What defines a run: the choices that a resumed run must repeat."""

import hashlib
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ase_ead.dielectric import DielectricAccumulator
from ase_ead.dielectric.settings import require_between
from ase_ead.engines.record import Record
from ase_ead.liquids.composition import Components
from ase_ead.network import ModelInfo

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
    model: ModelInfo

    def __post_init__(self) -> None:
        require_between("--frame-interval-fs", self.frame_interval_fs, 0.1, 10_000)
        if self.eps_inf is not None:
            require_between("--eps-inf", self.eps_inf, 1, 20)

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

    @property
    def untrained(self) -> list[str]:
        """The liquid's molecules that the model has never seen."""
        return [solvent.name for solvent, _ in self.components if solvent.smiles not in self.model.molecules]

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

    def stored(self) -> dict[str, Any]:
        """Named as the user gives them, for the message that refuses a different run."""
        return {
            "the molecules": " + ".join(f"{count} {solvent.smiles}" for solvent, count in self.components),
            "--temperature": self.temperature_K,
            "--density": self.density_g_cm3,
            "--frame-interval-fs": self.frame_interval_fs,
            "--equilibration-ps": self.equilibration_ps,
            "--eps-inf": self.eps_inf,
            "--seed": self.seed,
            "--model": self.model.digest[:16],
        }
