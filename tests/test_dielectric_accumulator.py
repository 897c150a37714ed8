"""Feeding, merging and storing an accumulator, and what it refuses."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from processes import EPS_INF, KELVIN, UNIT_VARIANCE, VOLUME, Debye, Lorentz, dipoles, exact, filled
from scipy.spatial.transform import Rotation

from ase_ead import DielectricAccumulator, EADError

SAMPLES = dipoles([Debye(30, 2)], 0, 60_000, 100)  # enough to start a second level
DATA = Path(__file__).parent / "data"


def assert_identical(first, second):
    a, b = first.spectrum(), second.spectrum()
    assert a.running == b.running
    np.testing.assert_array_equal([a.epsilon, a.epsilon_error], [b.epsilon, b.epsilon_error])


@settings(derandomize=True, deadline=None, max_examples=6)
@given(st.lists(st.integers(0, len(SAMPLES)), max_size=5), st.sampled_from(["dipole", "current"]))
def test_chunking_changes_nothing(cuts, route):
    options = {"route": route, "highest_vibration_THz": 1}
    pieces = DielectricAccumulator(100, KELVIN, EPS_INF, **options)
    for piece in np.split(SAMPLES, sorted(cuts)):
        for row in piece[:3000]:
            pieces.add(row, VOLUME)
        pieces.extend(piece[3000:], np.full(len(piece[3000:]), VOLUME))
    assert_identical(pieces, filled(SAMPLES, 100, **options))


def test_looking_saving_and_loading_change_nothing(tmp_path):
    first = filled(SAMPLES[:55_001], 100)
    first.spectrum()
    first.save(tmp_path / "saved")
    resumed = DielectricAccumulator.load(tmp_path / "saved")
    resumed.extend(SAMPLES[55_001:], VOLUME)
    assert_identical(resumed, filled(SAMPLES, 100))


def test_a_file_of_format_1_still_loads():
    """It holds M = (k mod 2, 0, 0) for k < 1000, whose variance is 1/4."""
    s = DielectricAccumulator.load(DATA / "accumulator-1.npz").spectrum()
    assert s.static == pytest.approx(EPS_INF + 0.25 / 3 / UNIT_VARIANCE) and s.duration_ps == 2


def test_rotation_and_offset_change_nothing():
    turned = filled(Rotation.from_rotvec([1, 2, 3]).apply(SAMPLES) + np.array([1e4, -50, 3]), 100).spectrum()
    s = filled(SAMPLES, 100).spectrum()
    assert turned.static == pytest.approx(s.static)
    np.testing.assert_allclose(turned.epsilon, s.epsilon, rtol=1e-6)


def test_merged_runs_converge_where_one_does_not():
    terms = [Debye(30, 2), Lorentz(0.1, 50, 3)]
    runs = [dipoles(terms, seed, 10_000, 4) for seed in range(12)]
    total = filled(runs[0], 4)
    alone = total.spectrum()
    for run in runs[1:]:
        total.merge(filled(run, 4))
    s = total.spectrum()
    assert s.converged and not alone.converged and s.duration_ps == 480
    assert s.static == pytest.approx(EPS_INF + np.vstack(runs).var(axis=0).mean() / UNIT_VARIANCE)
    assert s.relaxation_time_ps == pytest.approx(2, abs=3 * s.relaxation_time_error_ps)
    z = (s.epsilon - exact(terms, s.frequency_THz)).imag / s.epsilon_error.imag
    assert z[s.frequency_THz < 80].std() == pytest.approx(1, abs=0.1)  # joining end to end would add steps


def test_memory_is_flat():
    accumulator, sizes = DielectricAccumulator(2, KELVIN), []
    for _ in range(50):
        accumulator.extend(SAMPLES, VOLUME)
        sizes.append(sum(array.nbytes for array in accumulator.state().values()))
    assert max(sizes) < 3e6 < accumulator.samples * 24 / 20


def test_a_constant_dipole_gives_the_electronic_permittivity():
    s = filled(np.ones((100, 3)), 2).spectrum()
    assert s.static == EPS_INF and (s.epsilon == EPS_INF).all()


@pytest.mark.parametrize("interval_fs", [2, 1000])
@pytest.mark.parametrize("samples", [8, 3000])
def test_files_and_plot(tmp_path, interval_fs, samples):
    s = filled(SAMPLES[:samples], interval_fs).spectrum()
    s.write_csv(tmp_path / "s.csv")
    header, *rows = (tmp_path / "s.csv").read_text().splitlines()
    assert header.startswith("frequency_THz,eps_real,eps_imag,")
    np.testing.assert_allclose([float(row.split(",")[2]) for row in rows], s.epsilon.imag, rtol=1e-7)
    figure = s.plot(tmp_path / "s.svg")
    assert ("not converged" in figure.get_suptitle().splitlines()[0]) == (not s.converged)
    assert (tmp_path / "s.svg").stat().st_size


def test_no_torch_is_imported():
    script = "import sys; from ase_ead import DielectricAccumulator; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda a: a.add([0, np.nan, 0], 1.0), "Sample 5 has the dipole"),
        (lambda a: a.extend([[0, 0, 0], [np.inf, 0, 0]], 1.0), "Sample 6 has the dipole"),
        (lambda a: a.add([0, 0, 0], 0.0), "Sample 5 has the volume 0"),
        (lambda a: a.add([0, 0, 0], None), "Sample 5 has the volume nan"),
        (lambda a: a.add([0, 0], 1.0), "give add.. 3 numbers"),
        (lambda a: a.add("abc", 1.0), "real numbers"),
        (lambda a: a.extend(np.zeros((3, 7)), 1.0), r"shape \(3, 7\)"),
        (lambda a: a.extend(np.zeros((4, 3)), [1, 2]), "one volume or n"),
        (lambda a: a.spectrum(), "needs 8 samples and there are 5"),
        (lambda a: a.merge(a), "with itself"),
        (lambda a: a.merge(DielectricAccumulator(2, 350, EPS_INF)), "temperature_K 300.0 and 350"),
        (lambda a: a.merge(filled(SAMPLES[:9], 4)), "frame_interval_fs 2 and 4"),
        (lambda a: DielectricAccumulator(0, 300), "frame_interval_fs is 0"),
        (lambda a: DielectricAccumulator(2, np.nan), "temperature_K is nan"),
        (lambda a: DielectricAccumulator(2, 300, 0.5), "eps_inf is 0.5"),
        (lambda a: DielectricAccumulator(2, 300, route="velocity"), "give 'dipole'"),
        (lambda a: DielectricAccumulator(20, 300, route="current"), "sample every 4 fs"),
    ],
)
def test_bad_input_is_refused_and_adds_nothing(act, message):
    accumulator = filled(SAMPLES[:5], 2)
    with pytest.raises(EADError, match=message):
        act(accumulator)
    assert accumulator.samples == 5


def test_damaged_foreign_and_future_files_are_refused(tmp_path):
    path = tmp_path / "a.npz"
    filled(SAMPLES[:100], 2).save(path)
    whole = path.read_bytes()
    flipped = whole[:9000] + bytes([whole[9000] ^ 1]) + whole[9001:]
    for content in (b"", whole[: len(whole) // 2], flipped, b"time,Mx\n"):
        path.write_bytes(content)
        with pytest.raises(EADError, match="is damaged"):
            DielectricAccumulator.load(path)
    np.savez(path, kind="accumulator", version=2)
    with pytest.raises(EADError, match="format version 2"):
        DielectricAccumulator.load(path)
