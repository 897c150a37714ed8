"""Random dipoles whose ε(ω) is known in closed form, sampled without discretisation error."""

from dataclasses import dataclass

import numpy as np
from scipy import constants, linalg, signal

from ase_ead import DielectricAccumulator

VOLUME, KELVIN, EPS_INF = 4000.0, 300.0, 2.0
# ⟨M_x²⟩ in (e·Å)² that adds 1 to the static ε: ε₀ V k_B T in SI (Neumann, Mol. Phys. 50, 841).
UNIT_VARIANCE = constants.epsilon_0 * VOLUME * 1e-30 * constants.k * KELVIN / (constants.e * 1e-10) ** 2


@dataclass
class Debye:
    strength: float
    time_ps: float

    def susceptibility(self, f):
        return self.strength / (1 - 2j * np.pi * f * self.time_ps)

    def sample(self, rng, n, interval_fs):
        kept = np.exp(-interval_fs / 1000 / self.time_ps)
        noise = rng.standard_normal((3, n))
        noise[:, 1:] *= np.sqrt(1 - kept**2)
        return np.sqrt(self.strength * UNIT_VARIANCE) * signal.lfilter([1], [1, -kept], noise).T


@dataclass
class Lorentz:
    """An underdamped Langevin oscillator; `width_THz` is the full width of its line."""

    strength: float
    centre_THz: float
    width_THz: float

    def susceptibility(self, f):
        return self.strength * self.centre_THz**2 / (self.centre_THz**2 - f**2 - 1j * self.width_THz * f)

    def sample(self, rng, n, interval_fs):
        return self.with_rate(rng, n, interval_fs)[0]

    def with_rate(self, rng, n, interval_fs):
        """M and dM/dt per fs. The state (M, Ṁ/ω₀) has unit covariance."""
        omega, gamma = 2e-3 * np.pi * self.centre_THz, 2e-3 * np.pi * self.width_THz
        step = linalg.expm(np.array([[0, omega], [-omega, -gamma]]) * interval_fs)
        kicks = rng.standard_normal((3, n, 2))
        kicks[:, 1:] = kicks[:, 1:] @ np.linalg.cholesky(np.eye(2) - step @ step.T).T
        values, vectors = np.linalg.eig(step)
        mode = signal.lfilter([1], [1, -values[0]], kicks @ np.linalg.inv(vectors)[0]).T
        position, velocity = (
            2 * (mode * v).real * np.sqrt(self.strength * UNIT_VARIANCE) for v in vectors[:, 0]
        )
        return position, omega * velocity


def dipoles(terms, seed, n, interval_fs):
    rng = np.random.default_rng(seed)
    return sum(term.sample(rng, n, interval_fs) for term in terms)


def exact(terms, f):
    return EPS_INF + sum(term.susceptibility(f) for term in terms)


def filled(samples, interval_fs, **options):
    accumulator = DielectricAccumulator(interval_fs, KELVIN, EPS_INF, **options)
    accumulator.extend(samples, VOLUME)
    return accumulator
