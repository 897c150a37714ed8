"""Values and error bars, against processes whose ε(ω) is known in closed form (processes.py)."""

import numpy as np
import pytest
from ase import units
from processes import EPS_INF, KELVIN, UNIT_VARIANCE, VOLUME, Debye, Lorentz, dipoles, exact, filled

from ase_ead import DielectricAccumulator


def deviations(spectrum, terms, low=0, high=np.inf):
    """Of ε′ and ε″ from the truth, in their standard errors: (2, points)."""
    f = spectrum.frequency_THz
    miss, error = spectrum.epsilon - exact(terms, f), spectrum.epsilon_error
    return np.array([miss.real / error.real, miss.imag / error.imag])[:, (low < f) & (f < high)]


def assert_covers(z, slack):
    """A normal deviate lies within one σ 68.3 % of the time, and within two 95.4 %."""
    assert np.mean(np.abs(z) < 1) == pytest.approx(0.683, abs=slack)
    assert np.mean(np.abs(z) < 2) == pytest.approx(0.954, abs=slack / 2)


def test_one_spectrum_resolves_slow_relaxation_and_a_narrow_line():
    line = Lorentz(0.05, 30, 0.12)  # 4 cm⁻¹ wide
    terms = [Debye(70, 8), line]
    s = filled(dipoles(terms, 0, 1_500_000, 2), 2).spectrum()
    assert s.frequency_THz[0] < 1e-3 and s.frequency_THz[-1] == pytest.approx(250, rel=0.002)
    assert s.static == pytest.approx(72.05, abs=3 * s.static_error) and s.static_error < 4
    assert s.relaxation_time_ps == pytest.approx(8, abs=3 * s.relaxation_time_error_ps)
    assert (s.epsilon.imag > 0).all()
    near = np.abs(s.frequency_THz - 30) < 1
    assert s.epsilon.imag[near].max() == pytest.approx(0.05 * 30 / 0.12, rel=0.2)
    assert np.ptp(s.epsilon.real[near]) == pytest.approx(0.05 * 30 / 0.12, rel=0.25)
    for low, high, slack in [(0, 1, 0.15), (1, 25, 0.08), (25, 100, 0.05)]:
        of_real, of_imaginary = deviations(s, terms, low, high)
        assert_covers(of_imaginary, slack)
        assert_covers(of_real, 2 * slack)  # all points near a line share the error of its strength
    assert np.abs(deviations(s, terms, 100)).mean() < 1  # these errors also allow for the folded tail


def test_errors_of_the_relaxation_cover_the_truth():
    terms = [Debye(30, 2)]
    spectra = [filled(dipoles(terms, seed, 3000, 200), 200).spectrum() for seed in range(120)]
    spectra = [s for s in spectra if s.converged]
    assert len(spectra) >= 118
    assert_covers([(s.static - 32) / s.static_error for s in spectra], 0.12)
    assert_covers([(s.relaxation_time_ps - 2) / s.relaxation_time_error_ps for s in spectra], 0.14)
    assert_covers(np.hstack([deviations(s, terms) for s in spectra]), 0.06)
    # √(2τ/3T): Zwanzig and Ailawadi, Phys. Rev. 182, 280, for three components.
    assert np.median([s.static_error for s in spectra]) == pytest.approx(30 * np.sqrt(4 / 1800), rel=0.15)


@pytest.mark.parametrize("axes", [[1, 1, 1], [3**0.5, 0, 0]])
def test_errors_of_the_optical_constants_cover_the_truth(axes):
    terms = [Lorentz(1, 15, 6)]
    z = []
    for seed in range(6):
        s = filled(dipoles(terms, seed, 50_000, 4) * axes, 4).spectrum()
        shown = (s.frequency_THz > 5) & (s.frequency_THz < 25)
        index = np.sqrt(exact(terms, s.frequency_THz))
        alpha = 2 * (2e12 * np.pi * s.frequency_THz) * index.imag / 2.99792458e10  # 2ωk/c
        miss, error = s.refractive_index - index, s.refractive_index_error
        of_alpha = (s.absorption_per_cm - alpha) / s.absorption_error_per_cm
        z.append(np.array([miss.real / error.real, miss.imag / error.imag, of_alpha])[:, shown])
    for quantity in np.hstack(z):
        assert_covers(quantity, 0.1)


def test_a_large_slow_term_does_not_leak_into_the_infrared():
    line = Lorentz(0.01, 60, 5)
    time = np.arange(100_000) * 0.002
    swing = 1e3 * np.sqrt(UNIT_VARIANCE) * np.sin(time[:, None] * [0.31, 0.53, 0.77] + 1)  # Δε of 500,000
    s = filled(dipoles([line], 0, len(time), 2) + swing, 2).spectrum()
    assert_covers(deviations(s, [line], 30, 100)[1], 0.06)


def test_a_weak_terahertz_peak_stands_out_in_200_ps_of_a_non_polar_liquid():
    terms = [Lorentz(0.012, 2.2, 2.6), Lorentz(0.02, 20, 0.4)]
    s = filled(dipoles(terms, 1, 100_000, 2), 2).spectrum()
    band = (s.frequency_THz > 0.3) & (s.frequency_THz < 6)
    loss = s.epsilon.imag[band]
    assert s.frequency_THz[band][loss.argmax()] == pytest.approx(2, abs=0.5)
    assert (s.epsilon_error.imag / s.epsilon.imag)[band][loss.argmax()] < 0.09
    assert loss.max() > 3 * max(loss[0], loss[-1])
    assert s.converged and s.static == pytest.approx(EPS_INF + 0.032, abs=3 * s.static_error)
    assert s.lowest_converged_THz == pytest.approx(0.1)  # as the paper finds for 200 ps


def test_a_pure_vibration_has_a_static_value_and_no_relaxation_time():
    s = filled(dipoles([Lorentz(0.5, 10, 1)], 0, 50_000, 4), 4).spectrum()
    assert s.static == pytest.approx(EPS_INF + 0.5, abs=4 * s.static_error)
    assert np.isnan(s.relaxation_time_ps) and "no Debye relaxation resolved" in str(s)


def test_resolution_can_be_chosen():
    accumulator = filled(dipoles([Lorentz(0.5, 2, 0.1)], 0, 100_000, 4), 4)
    s = accumulator.spectrum(resolution_THz=0.03)
    assert s.bandwidth_THz[(s.frequency_THz > 1.6) & (s.frequency_THz < 5)].max() < 0.04
    assert s.epsilon.imag.max() == pytest.approx(10, rel=0.3)


@pytest.mark.parametrize("times", [0.2, 1, 5, 20])
def test_short_runs_give_no_static_value_although_they_underrate_their_own_relaxation_time(times):
    terms = [Debye(70, 8), Lorentz(1.5, 18, 8)]
    for seed in range(12):
        accumulator = filled(dipoles(terms, seed, int(times * 2000), 4), 4)
        assert not accumulator.running_static().converged
    s = accumulator.spectrum()
    assert np.isnan([s.relaxation_time_ps, s.relaxation_time_error_ps]).all()
    assert (s.summary()["static"], s.summary()["static_error"]) == (None, None)
    assert s.summary()["static"] is None and "Static ε: not converged" in str(s)


def test_the_mean_is_subtracted_unless_it_is_declared_zero():
    samples = dipoles([Debye(30, 1)], 0, 5000, 100)
    about_mean = EPS_INF + samples.var(axis=0).mean() / UNIT_VARIANCE
    assert filled(samples + 1e6, 100).spectrum().static == pytest.approx(about_mean, rel=1e-6)
    about_zero = EPS_INF + (samples**2).mean() / UNIT_VARIANCE
    assert filled(samples, 100, zero_mean=True).spectrum().static == pytest.approx(about_zero, rel=1e-6)
    assert not filled(samples + 30, 100, zero_mean=True).spectrum().converged


def test_a_changing_volume_enters_by_its_mean():
    samples = dipoles([Debye(30, 1)], 0, 5000, 100)
    breathing = DielectricAccumulator(100, KELVIN, EPS_INF)
    breathing.extend(samples, np.linspace(1.8, 2.2, 5000) * VOLUME)
    expected = EPS_INF + samples.var(axis=0).mean() / UNIT_VARIANCE / 2
    assert breathing.spectrum().static == pytest.approx(expected, rel=1e-6)


def test_the_current_route_gives_the_same_line():
    line = Lorentz(0.1, 100, 4)
    _, rate = line.with_rate(np.random.default_rng(0), 100_000, 2)
    s = filled(rate / units.fs, 2, route="current").spectrum()
    assert_covers(deviations(s, [line], 85, 115), 0.1)


def test_the_current_route_gives_the_relaxation_and_admits_when_noise_spoils_it():
    rng = np.random.default_rng(0)
    rate = np.diff(Debye(30, 0.5).sample(rng, 100_000, 4), axis=0) / (4 * units.fs)
    s = filled(rate, 4, route="current").spectrum()
    assert s.static == pytest.approx(32, abs=3 * s.static_error)
    assert s.relaxation_time_ps == pytest.approx(0.5, abs=3 * s.relaxation_time_error_ps)
    assert (
        not filled(rate + rng.normal(0, 0.3 * rate.std(), rate.shape), 4, route="current")
        .spectrum()
        .converged
    )


@pytest.mark.parametrize(
    ("interval_fs", "samples"), [(10, 150_000), (20, 80_000), (50, 40_000), (1000, 5000)]
)
def test_coarse_sampling_keeps_the_relaxation_and_shows_no_folded_line(interval_fs, samples):
    terms = [Debye(30, 5), Lorentz(0.5, 99.2, 0.1), Lorentz(0.5, 52.3, 0.3)]
    s = filled(dipoles(terms, 0, samples, interval_fs), interval_fs).spectrum()
    assert s.static == pytest.approx(33, abs=3 * s.static_error)
    assert s.relaxation_time_ps == pytest.approx(5, abs=3 * s.relaxation_time_error_ps)
    assert 1.5 / (2 * np.pi * 5) < s.frequency_THz[-1] <= s.limit_THz < 0.75  # 99.2 THz folds to 0.8 or 0.2
    assert np.abs(deviations(s, terms)).max() < 4
    assert "folded" in str(s)


def test_sampling_at_5_fs_stops_below_where_a_stretch_would_fold():
    terms = [Lorentz(0.05, 110, 1), Lorentz(0.05, 50, 1)]
    s = filled(dipoles(terms, 0, 40_000, 5), 5).spectrum()
    assert 55 < s.frequency_THz[-1] < 200 - 125
    assert np.mean(np.abs(deviations(s, terms, 45, 55)) < 2) > 0.9


def test_a_line_folded_onto_zero_is_not_taken_for_a_relaxation():
    terms = [Lorentz(0.02, 100, 0.3), Lorentz(0.04, 20, 5)]
    samples = dipoles(terms, 0, 50_000, 10)
    s = filled(samples, 10).spectrum()
    assert s.static == pytest.approx(EPS_INF + 0.06, abs=3 * s.static_error)
    assert np.isnan(s.relaxation_time_ps) and s.limit_THz == 0 and not len(s.epsilon)


def test_rigid_molecules_may_be_sampled_more_coarsely():
    terms = [Lorentz(0.04, 20, 5)]
    s = filled(dipoles(terms, 0, 30_000, 10), 10, highest_vibration_THz=35).spectrum()
    assert s.limit_THz == 50
    assert_covers(deviations(s, terms, 10, 30)[1], 0.1)


def test_a_fine_part_supplies_the_infrared_of_a_long_coarse_run():
    terms = [Debye(30, 5), Lorentz(0.1, 50, 3)]
    samples = dipoles(terms, 0, 600_000, 4)
    s = filled(samples[::25], 100).spectrum(fine=filled(samples[:50_000], 4))
    assert s.duration_ps == 2400 and s.frequency_THz[0] < 1e-3 and s.limit_THz == 125
    assert (np.diff(s.frequency_THz) > 0).all() and s.lowest_converged_THz < 0.01
    assert np.abs(deviations(s, terms, 0, 2)).max() < 4
    assert_covers(deviations(s, terms, 2, 80), 0.08)
