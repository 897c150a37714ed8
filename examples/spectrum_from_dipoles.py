"""A spectrum from dipoles that you already have. Here they are a Debye process, so the answer is known."""

import numpy as np
from scipy.signal import lfilter

from ase_ead import DielectricAccumulator

interval_fs, tau_ps, volume = 2.0, 1.0, 4000.0
kept = np.exp(-interval_fs / 1000 / tau_ps)
noise = np.random.default_rng(0).normal(0, 4.0, (500_000, 3))  # 4 e·Å in this volume adds 28.0 to ε
dipoles = lfilter([np.sqrt(1 - kept**2)], [1, -kept], noise, axis=0)

accumulator = DielectricAccumulator(frame_interval_fs=interval_fs, temperature_K=300, eps_inf=2.0)
accumulator.extend(dipoles, volume)
spectrum = accumulator.spectrum()
print(spectrum)  # the truth is ε = 30.0 and τ = 1 ps
spectrum.plot("debye.png")
