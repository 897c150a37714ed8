"""Print the coverage figures of docs/spectrum.md: `python tests/coverage_table.py`."""

import numpy as np
from processes import Debye, Lorentz, dipoles, filled
from test_dielectric_values import deviations


def shares(z):
    return f"{np.mean(np.abs(z) < 1):.0%} / {np.mean(np.abs(z) < 2):.0%}" if np.size(z) else "-"


print("Debye, 200 runs: length in τ, converged, and within 1σ / 2σ of those: static ε, τ")
for times in (20, 35, 50, 100, 1000):
    runs = [filled(dipoles([Debye(30, 2)], (times, k), 20 * times, 100), 100) for k in range(200)]
    done = [s for run in runs if (s := run.running_static()).converged]
    of_time = [(s.fit.time_ps - 2) / s.fit.time_error_ps for s in done if s.fit]
    print(times, f"{len(done) / 200:.0%}", shares([(s.value - 32) / s.error for s in done]), shares(of_time))

print("Debye and two lines, 20 runs of 200 ps at 2 fs: THz, and within 1σ / 2σ: ε′, ε″")
terms = [Debye(70, 8), Lorentz(1, 19, 5), Lorentz(0.05, 100, 1)]
spectra = [filled(dipoles(terms, k, 100_000, 2), 2).spectrum() for k in range(20)]
for low, high in [(0, 0.1), (0.1, 10), (10, 125), (125, 250)]:
    print(low, high, *map(shares, np.hstack([deviations(s, terms, low, high) for s in spectra])))
