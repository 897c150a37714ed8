"""What an accumulator must be told about its samples."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

from ase_ead.dielectric.folding import clean_below
from ase_ead.errors import EADError


def require_between(name: str, value: object, lowest: float, highest: float = math.inf) -> None:
    if not (isinstance(value, Real) and math.isfinite(value) and lowest <= float(value) <= highest):
        allowed = f"from {lowest:g} to {highest:g}" if highest < math.inf else f"of at least {lowest:g}"
        raise EADError(f"{name} is {value}; give a number {allowed}.")


def require_count(name: str, value: object, highest: int) -> None:
    if not (isinstance(value, Integral) and 1 <= int(value) <= highest):
        raise EADError(f"{name} is {value}; give a whole number from 1 to {highest}.")


@dataclass(frozen=True)
class Settings:
    frame_interval_fs: float
    temperature_K: float
    eps_inf: float
    zero_mean: bool
    route: str
    highest_vibration_THz: float

    def __post_init__(self) -> None:
        require_between("frame_interval_fs", self.frame_interval_fs, 0.1, 1e9)
        require_between("temperature_K", self.temperature_K, 0.1)
        require_between("eps_inf", self.eps_inf, 1)
        require_between("highest_vibration_THz", self.highest_vibration_THz, 0)
        if self.route not in ("dipole", "current"):
            raise EADError(f"route is {self.route!r}; give 'dipole' for samples of M or 'current' for dM/dt.")
        if self.route == "current" and self.zero_mean:
            raise EADError("Samples of dM/dt do not tell the mean of M; leave out zero_mean.")
        if self.route == "current" and not self.clean_below_THz:
            raise EADError(
                f"Vibrations fold all over the spectrum of dM/dt taken every {self.frame_interval_fs:g} fs; "
                f"sample every {500 / self.highest_vibration_THz:g} fs or less, or accumulate M itself."
            )

    @property
    def interval_ps(self) -> float:
        return self.frame_interval_fs / 1000

    @property
    def nyquist_THz(self) -> float:
        return 0.5 / self.interval_ps

    @property
    def clean_below_THz(self) -> float:
        return clean_below(self.interval_ps, self.highest_vibration_THz)
