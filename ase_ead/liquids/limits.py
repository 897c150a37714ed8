"""The ranges of the settings that building and running share."""

from numbers import Integral

from ase_ead.errors import EADError


def check_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise EADError(f"{name} = {value:g} is out of range; give {low:g} to {high:g}.")


def check_temperature(temperature_K: float) -> None:
    if not 80 <= temperature_K <= 1000:
        raise EADError(f"A temperature of {temperature_K:g} K is out of range; give 80 to 1000, in kelvin.")


def check_seed(seed: int) -> None:
    if not isinstance(seed, Integral) or seed < 0:
        raise EADError(f"The seed {seed!r} cannot be used; give a whole number, 0 or more.")
