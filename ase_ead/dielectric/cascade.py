"""The power spectrum of an endless series, from 1/(2T) to the Nyquist frequency, in bounded memory.

Each level cuts its samples into blocks, tallies their cosine transforms in the band that it serves, and
hands a low-passed, decimated copy to the next level. The last level still holds its whole history, so the
lowest frequencies see the run in one piece. Blocks are fixed by sample count, so it makes no difference
how the samples arrive.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import dct, dst

BLOCK = 32768
# A block is cut only once half a block follows it, so that the last one is never too short to resolve lines.
CAPACITY = BLOCK * 3 // 2
DECIMATION = 32

# Flat to 1e-6 below half the next level's Nyquist frequency; whatever would fold there is down by 120 dB.
_LOW_PASS = np.kaiser(16 * DECIMATION, 12.5) * np.sinc(
    np.arange(0.5 - 8 * DECIMATION, 8 * DECIMATION) / DECIMATION
)
_LOW_PASS /= _LOW_PASS.sum()
_UNTAPERED = 32

# Lower edges of the tally's cells, in THz: 2 % apart, then 1 cm⁻¹ through the infrared, then 0.1 %.
EDGES = np.concatenate(
    [[0.0], np.geomspace(1e-9, 1.5, 1068)[:-1], np.arange(50, 4500) * 0.03, np.geomspace(135, 5e3, 3614)]
)


def cosine_power(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Squared cosine coefficients |X_k|², k = 1 … n-1, and how many independent ones each counts as.

    X_k = -(sine transform of the increments)_k / (2 sin(πk/2n)). Tapering the increments, in which a Debye
    term is white, keeps it out of the infrared. The lowest k stay untapered, since a taper would blur them.
    """
    n = len(samples)
    k = np.arange(1, n)
    taper = np.sin(np.pi / 2 * np.minimum(np.minimum(k, n - k) / (0.1 * n), 1)) ** 2
    taper /= np.sqrt(np.mean(taper**2))
    increments = np.diff(samples, axis=0) * taper[:, None]
    coefficients = dst(increments, type=1, axis=0, norm="ortho") / (2 * np.sin(np.pi * k / (2 * n)))[:, None]
    coefficients[:_UNTAPERED] = dct(samples - samples[0], axis=0, norm="ortho")[1 : _UNTAPERED + 1]
    return (coefficients**2).sum(axis=1), np.where(k > _UNTAPERED, 1 / np.mean(taper**4), 1.0)


def decimate(samples: np.ndarray) -> np.ndarray:
    return sliding_window_view(samples, len(_LOW_PASS), axis=0)[::DECIMATION] @ _LOW_PASS


@dataclass
class Cascade:
    """`tally` is (3, cells): the count of coefficients, and sums of their frequency and their density."""

    interval_ps: float
    levels: list[np.ndarray] = field(default_factory=list)
    tally: np.ndarray = field(default_factory=lambda: np.zeros((3, len(EDGES))))

    def push(self, block: np.ndarray, level: int = 0) -> None:
        if level == len(self.levels):
            self.levels.append(block[:0])
        samples = np.concatenate([self.levels[level], block])
        while len(samples) >= CAPACITY:
            self.tally += self._tallied(samples[:BLOCK], level, last=False)
            self.push(decimate(samples[: BLOCK + len(_LOW_PASS) - DECIMATION]), level + 1)
            samples = samples[BLOCK:].copy()
        self.levels[level] = samples

    def total(self) -> np.ndarray:
        """The tally as it would be if the series ended here."""
        tally, handed_down = self.tally.copy(), np.empty((0, 3))
        for level, held in enumerate(self.levels):
            samples, last = np.concatenate([held, handed_down]), level == len(self.levels) - 1
            if len(samples) > 1:
                tally += self._tallied(samples, level, last=last)
            if not last:
                handed_down = decimate(samples)
        return tally

    def _tallied(self, samples: np.ndarray, level: int, *, last: bool) -> np.ndarray:
        interval = self.interval_ps * DECIMATION**level
        power, count = cosine_power(samples)
        of_nyquist = np.arange(1, len(samples)) / len(samples)
        count *= (of_nyquist >= (0 if last else 0.5 / DECIMATION)) & (of_nyquist < (0.5 if level else 1))
        frequency = of_nyquist / (2 * interval)
        cell = np.searchsorted(EDGES, frequency, side="right") - 1
        terms = (count, count * frequency, count * 2 * interval * power)
        return np.array([np.bincount(cell, term, len(EDGES)) for term in terms])
