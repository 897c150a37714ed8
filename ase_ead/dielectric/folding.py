"""What sampling does to a spectrum: everything above the Nyquist frequency folds back below it."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import median_filter

from ase_ead.dielectric.bands import Bands
from ase_ead.dielectric.relaxation import DebyeFit

# 4170 cm⁻¹, above the O-H stretch of force fields and of DFT.
HIGHEST_VIBRATION_THZ = 125.0
# No narrow band of an organic liquid is this strong, so a stronger relaxation is not one folded onto zero.
_STRONGEST_LINE = 0.2
_FOLDED_SHARE = 0.1
# Beyond this many corner frequencies, a line too weak to be noticed could still shift ε′ by its whole error.
_REACH = 25


def clean_below(interval_ps: float, highest_vibration_THz: float) -> float:
    """Where no vibration can fold to: f lands on 1/Δt - f, and a fifth is kept clear for its wing."""
    nyquist = 0.5 / interval_ps
    return (
        nyquist if highest_vibration_THz <= nyquist else max(0.8 * (2 * nyquist - highest_vibration_THz), 0)
    )


def is_relaxation(fit: DebyeFit, fluctuation: float) -> bool:
    """Whether a Debye term in folded data is too strong to be a vibration that landed on zero."""
    return fit.strength > min(_STRONGEST_LINE, fluctuation / 2)


def relaxation_limit(bands: Bands, fit: DebyeFit) -> float:
    """The frequency up to which the Debye term is nine tenths of the spectrum; any excess may be folded."""
    debye = fit.debye(bands.frequency)
    excess = bands.density > 1.03 * (debye + fit.background) * (1 + 2 / bands.dof**0.5) ** 2.5  # 3.5 σ of χ²
    beyond = bands.upper > min(fit.window_THz, _REACH * max(fit.corner_THz, bands.frequency[0]))
    doubtful = excess | beyond | (fit.background > _FOLDED_SHARE * debye)
    first = int(np.append(doubtful, True).argmax())
    if excess[first : first + 1].any():
        first -= 2  # the line's wing
    return float(bands.upper[first - 1]) if first > 0 else 0.0


def unfold_tail(bands: Bands, interval_ps: float) -> tuple[Bands, np.ndarray]:
    """Return a Debye tail, P = b/f², to where it came from, and give what it adds to ε′ from above Nyquist.

    Sampled, the tail reads b/(f sinc(fΔt))², and b is read off at the Nyquist frequency. Smooth dynamics
    have no such tail and are left as they are; processes with white noise in Ṁ do.
    """
    f, nyquist = bands.frequency, 0.5 / interval_ps
    kept = np.sinc(f * interval_ps) ** 2
    level = bands.density * f**2 * kept
    b = level[f >= min(0.9 * nyquist, f[-1])].mean()
    share = b / np.maximum(median_filter(level, 31, mode="mirror"), b + np.finfo(float).tiny)
    return replace(bands, density=bands.density * (1 - share * (1 - kept))), b / f * np.arctanh(f / nyquist)


def misplaced_dispersion(bands: Bands, count: int, interval_ps: float, fit: DebyeFit | None) -> np.ndarray:
    """How far ε′ moves in the first `count` bands if all but the relaxation above them lies at 1/Δt - f."""
    doubtful = bands.density - (fit.debye(bands.frequency) if fit else 0)
    strength, seen = (doubtful * bands.width)[count:], bands.frequency[count:]
    mirrored = 1 / interval_ps - seen
    shifts = [
        f**2 * strength @ (1 / (seen**2 - f**2) - 1 / (mirrored**2 - f**2)) for f in bands.frequency[:count]
    ]
    return np.array(shifts)
