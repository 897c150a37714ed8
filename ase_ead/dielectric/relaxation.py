"""The slowest relaxation: a Debye term on a flat background, fitted to the low end of the spectrum."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares
from scipy.special import chdtri

from ase_ead.dielectric.bands import Bands

# The gain in -2 ln(likelihood) over a flat spectrum that a Debye term needs; chance gives it once in 10⁴.
_SIGNIFICANT = 18.0
# Real relaxations are not exactly Debye's: deviations of this size do not reject a fit.
_TOLERANCE = 0.1


@dataclass(frozen=True)
class DebyeFit:
    """P(f) = 4 Δε τ / (1 + (2πfτ)²) + background, fitted below `window_THz`."""

    strength: float
    time_ps: float
    time_error_ps: float
    background: float
    window_THz: float

    @property
    def corner_THz(self) -> float:
        return 1 / (2 * np.pi * self.time_ps)

    def debye(self, frequency: np.ndarray) -> np.ndarray:
        return 4 * self.strength * self.time_ps / (1 + (frequency / self.corner_THz) ** 2)


def _deviance(bands: Bands, model: np.ndarray) -> np.ndarray:
    """Each band's -2 ln(likelihood), above that of a perfect fit (Whittle's likelihood)."""
    ratio = bands.density / model
    return bands.dof * np.maximum(ratio - np.log(ratio) - 1, 0)


def _model(bands: Bands, log_corner: np.ndarray, background: np.ndarray) -> np.ndarray:
    """The best-scaled spectrum with this corner, whose background is that multiple of Debye's last value."""
    debye = 1 / (1 + (bands.frequency / np.exp(log_corner)) ** 2)
    shape = debye + background * debye[..., -1:]
    return shape * np.average(bands.density / shape, axis=-1, weights=bands.dof, keepdims=True)


def _fit(bands: Bands) -> tuple[DebyeFit | None, np.ndarray]:
    """The fit, or None where a flat spectrum does as well, and the fitted densities."""
    f = bands.frequency
    flat = np.full_like(f, np.average(bands.density, weights=bands.dof))
    corners = np.linspace(np.log(f[0] / 30), np.log(3 * f[-1]), 60)
    backgrounds = np.append(0, np.geomspace(0.1, 1e5, 19))
    grid = _deviance(bands, _model(bands, corners[:, None, None], backgrounds[:, None])).sum(axis=-1)
    if _deviance(bands, flat).sum() - grid.min() < _SIGNIFICANT:
        return None, flat

    def residuals(parameters: np.ndarray) -> np.ndarray:
        model = _model(bands, parameters[0], np.expm1(parameters[1]))
        return np.sign(bands.density - model) * np.sqrt(_deviance(bands, model))

    row, column = np.unravel_index(grid.argmin(), grid.shape)
    start = [corners[row], np.log1p(backgrounds[column]) + 0.01]
    best = least_squares(residuals, start, bounds=([corners[0] - 1, 0], [corners[-1] + 1, 30]), ftol=1e-6)
    model = _model(bands, best.x[0], np.expm1(best.x[1]))
    corner, background = np.exp(best.x[0]), model[-1] * -np.expm1(-best.x[1])
    time = 1 / (2 * np.pi * corner)
    strength = (model[0] - background) * (1 + (f[0] / corner) ** 2) / (4 * time)
    error = time * np.sqrt(np.linalg.pinv(best.jac.T @ best.jac)[0, 0])
    return DebyeFit(*map(float, (strength, time, error, background, bands.upper[-1]))), model


def widening_fits(cells: Bands, highest_THz: float) -> Iterator[DebyeFit]:
    """Significant fits over windows that start at zero and double, until one no longer describes the data."""
    bands = cells.grouped(lambda frequency, width, _: width >= 0.1 * frequency)
    bands = bands[(bands.frequency <= highest_THz) & (bands.density > 0)]
    if len(bands.frequency) < 4:
        return
    window = bands.frequency[min(7, len(bands.frequency) - 1)]
    while window < 2 * bands.frequency[-1]:
        inside = bands[bands.frequency <= window]
        fit, model = _fit(inside)
        misfit = _deviance(inside, model) / (1 + _TOLERANCE**2 * inside.dof / 2)
        if misfit.sum() > chdtri(len(misfit), 1e-5):
            return
        if fit:
            yield fit
        window *= 2


def slowest_relaxation(fits: list[DebyeFit]) -> DebyeFit | None:
    """The first fit that reaches 6 times its corner frequency, or else the widest that passes 1.5 times."""
    past_corner = [fit for fit in fits if fit.window_THz >= 1.5 * fit.corner_THz]
    complete = [fit for fit in past_corner if fit.window_THz >= 6 * fit.corner_THz]
    return next(iter(complete or past_corner[::-1]), None)
