"""Tables of dipoles, and `ase-ead spectrum` on them. No model runs here."""

import gzip
import json
import subprocess
import sys

import numpy as np
import pytest
from molecules import DATA
from processes import EPS_INF, KELVIN, VOLUME, Debye, dipoles, filled
from scipy import constants
from trajectories import refused

from ase_ead.engines.tabulated import DipoleTables
from ase_ead.engines.timeline import Timing
from ase_ead.engines.trajectory import open_trajectory
from ase_ead.workflows.spectrum import compute_spectrum
from ase_ead.workflows.spectrum_sources import group_runs

DEBYE = 1e-21 / constants.c / constants.e / 1e-10  # in e·Å
BOHR = constants.value("Bohr radius") * 1e10
M = dipoles([Debye(10, 1)], 0, 40, 2).round(4)
HEADER = "step,time_fs,Mx,My,Mz,volume"


def table(values=M, steps=None, interval_fs=2.0, header=HEADER):
    steps = 4 * np.arange(len(values)) if steps is None else steps
    rows = (
        f"{s},{s * interval_fs / 4:.12g},{x:.7f},{y:.7f},{z:.7f},{VOLUME:.2f}"
        for s, (x, y, z) in zip(steps, values, strict=True)
    )
    return "\n".join([header, *rows, ""])


def saved(folder, text, name="a.csv"):
    (folder / name).write_bytes(text.encode())
    return folder / name


def read(*paths, interval=None, overrule=True, **options):
    tables = DipoleTables(paths, Timing(frame_interval_fs=interval, even=True, overrule=overrule), **options)
    chunks = [chunk for chunk, _ in tables]
    return np.concatenate([c.dipoles for c in chunks]), np.concatenate([c.volumes for c in chunks]), tables


def _cells(change):
    return lambda text: "".join(",".join(change(line.split(","))) + "\n" for line in text.splitlines())


@pytest.mark.parametrize(
    "save",
    [
        str,
        str.upper,
        str.rstrip,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", ", "),
        lambda text: "# " + text.replace(",", "   "),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", " ").replace(".", ","),
        lambda text: "Water, run 3,,,,\n,,,,,\n" + text.replace("\n", "\n\n") + ",,,,,\n",
        lambda text: text.replace("\n80,", f"\n# restart\n{HEADER}\n80,"),
        lambda text: text.replace(HEADER, "Step,Time [fs],M_x (e·Å),M_y (e·Å),M_z (e·Å),Volume (Å³)"),
        lambda text: text.replace(HEADER, "step,t,dipole x,dipole y,dipole z,V\n,fs,eA,eA,eA,A^3"),
        _cells(lambda cells: [f'"{cell}"' for cell in cells]),
        _cells(lambda cells: [f'"{cell}"'.replace(".", ",") for cell in cells]),
        lambda text: text.replace("4000.00", '"4,000.00"'),
        lambda text: text.replace(",", ";").replace(".", ",").replace("4000,00", "4.000,00"),
        _cells(lambda cells: ["label", *cells[::-1], ""]),
    ],
)
def test_tables_as_people_save_them(tmp_path, save):
    values, volumes, tables = read(saved(tmp_path, save(table())))
    np.testing.assert_allclose(values, M)
    assert (set(volumes), tables.timeline.survey, tables.notes) == ({VOLUME}, (40, 0, 4, 2.0), [])


@pytest.mark.parametrize(
    ("header", "options", "scale"),
    [
        ("step,time_fs,Mx_D,My_D,Mz_D,volume", {}, DEBYE),
        ("step,time_fs,mu_x (a.u.),mu_y (a.u.),mu_z (a.u.),volume", {}, BOHR),
        (f"# dipoles in Debye\n{HEADER}", {}, DEBYE),
        ("step,time_fs,x,y,z,volume", {"unit": "e*nm"}, 10),
        ("", {"columns": "-,time_fs,Mx,My,Mz,volume", "unit": "debye"}, DEBYE),
        (HEADER, {"unit": "debye"}, DEBYE),
        (HEADER, {"unit": "debye", "overrule": False}, 1),
    ],
)
def test_units(tmp_path, header, options, scale):
    np.testing.assert_allclose(
        read(saved(tmp_path, table(header=header)), **options)[0], scale * M, rtol=1e-6
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table(header="step,time_fs,x,y,z,volume"), "does not tell the dipoles' unit: give --unit"),
        (table(header=""), "not clear which of the 6 columns of .* hold the dipole.*--columns"),
        (
            table(header="step,time,Mx,My,Mz,volume"),
            "does not tell the time between its frames: give --frame-int",
        ),
        (table(header="step,time_fs,Mx,My,Mz,energy"), "does not tell a volume for every row: give --volume"),
        (table(header="step,time_fs,Mx,My,Mz,volume_litre"), "column volume in a unit that is not known"),
        (table(header="step,Mx,Mx,My,Mz,volume"), "column x more than once"),
        (
            table().replace(f"{M[30, 0]:.7f}", "nan"),
            "line 32 should hold 6 columns, with numbers for.*'120,60,nan",
        ),
        (table().replace(f",{M[3, 0]:.7f}", ""), "line 5 should hold 6 columns"),
        (table(M[:9], [0, 4, 8, 12, 20, 24, 28, 32, 36]), "uneven.*--last-step 12 or --first-step 20"),
        ("nothing here\n", "no rows of three or more numbers"),
    ],
    ids=lambda value: value[:25],
)
def test_tables_that_are_refused(tmp_path, text, message):
    with refused(message):
        read(saved(tmp_path, text))


def test_bare_numbers_compressed(tmp_path):
    np.savetxt(tmp_path / "a.dat.gz", M)
    values, volumes, _ = read(tmp_path / "a.dat.gz", interval=1, unit="e*angstrom", cell="10,20,30")
    np.testing.assert_allclose(values, M)
    np.testing.assert_allclose(volumes, 6000)


def test_restarts_and_a_last_row_that_is_cut(tmp_path):
    order = np.r_[0:30, 20:40]
    for cut in 2, 9, 20, 45:
        values, _, tables = read(saved(tmp_path, table(M[order], 4 * order)[:-cut]))
        np.testing.assert_allclose(values, M[:39])
        assert "dropped: 10" in " ".join(tables.notes)


def test_gmx_dipoles_agrees_with_the_charges_of_tip4p():
    import mdtraj

    sites = 10 * mdtraj.load(DATA / "gromacs/md.xtc", top=DATA / "gromacs/md.gro").xyz.reshape(12, 29, 4, 3)
    arms = (sites - sites[:, :, :1] + 5) % 10 - 5
    values, volumes, tables = read(DATA / "gromacs/Mtot.xvg", cell=DATA / "gromacs/md.gro")
    np.testing.assert_allclose(values, np.einsum("s,fmsa->fa", [0, 0.52, 0.52, -1.04], arms), atol=1e-3)
    assert (volumes[0], tables.timeline.survey.interval_fs) == (pytest.approx(1000), 4)


def test_xvg_times_that_run_out_of_digits(tmp_path):
    heading = [line for line in (DATA / "gromacs/Mtot.xvg").read_text().splitlines() if line[0] in "#@"]
    values = dipoles([Debye(10, 1)], 0, 2000, 2)
    rows = (f"{998 + 0.002 * k:10g}  {x} {y} {z} 0" for k, (x, y, z) in enumerate(values))  # gmx's format
    found, _, tables = read(saved(tmp_path, "\n".join([*heading, *rows, ""]), "a.xvg"), volume=VOLUME)
    np.testing.assert_allclose(found, DEBYE * values, rtol=1e-6)
    assert tables.timeline.survey.interval_fs == 2


def test_cp2k_moments_have_the_sign_of_water_and_no_doubled_step():
    values, volumes, tables = read(DATA / "cp2k-water/moments.dat", interval=0.5)
    frames = list(open_trajectory(DATA / "cp2k-water/water-pos-1.xyz"))
    assert len(values) == len(frames) == 12
    for dipole, (oxygen, *hydrogens) in zip(values, (frame.positions for frame in frames), strict=True):
        bisector = np.mean(hydrogens, axis=0) - oxygen
        assert dipole @ bisector / np.linalg.norm(bisector) == pytest.approx(2.1 * DEBYE, rel=0.05)
    np.testing.assert_allclose(volumes, 156.80184, rtol=1e-5)  # water-1.cell
    assert tables.notes == ["Frames that a restart wrote again were dropped: 1."]


CELL = np.array([[9.0, 0, 0], [3, 10, 0], [-2, 4, 11]])


def folded(values, cell):
    return values - np.rint(values @ np.linalg.inv(cell)) @ cell


def moments(values, cell):
    matrix = "".join(
        f"  [{a}] [ {x:.8f} {y:.8f} {z:.8f} ] [i]\n"
        for a, (x, y, z) in zip("XYZ", cell.T / DEBYE, strict=True)
    )
    return "".join(
        f"{matrix}  Dipole moment [Debye]\n    X= {x:.7E} Y= {y:.7E} Z= {z:.7E}  Total= 1.0\n"
        for x, y, z in folded(values, cell) / DEBYE
    )


def test_flips_by_the_polarisation_quantum_are_unfolded(tmp_path):
    values = dipoles([Debye(70, 1)], 1, 9000, 1)
    values -= values[0]
    assert np.abs(folded(values, CELL) - values).max() > 9
    cube = np.cbrt(VOLUME) * np.eye(3)
    for found, _, tables in [
        read(saved(tmp_path, moments(values, CELL), "a.dat"), interval=1),
        read(saved(tmp_path, table(folded(values + 7, cube) - 7))),
        read(saved(tmp_path, table(folded(values, CELL * np.cbrt(VOLUME / 990)))), cell=CELL),
    ]:
        np.testing.assert_allclose(found, values, atol=1e-4)
        assert "were unfolded" in tables.notes[0]
    with refused("leaps at step .*give that as --cell"):
        read(tmp_path / "a.csv")
    with refused("leaps at step .*print it more often"):
        read(saved(tmp_path, moments(values[::200], CELL), "a.dat"), interval=200)
    with refused("known only up to a quantum: leave out --zero-mean"):
        path = saved(tmp_path, moments(values[:20], CELL), "a.dat")
        compute_spectrum([path], tmp_path / "out", temperature_K=300, frame_interval_fs=1, zero_mean=True)


def test_rows_every_picosecond_give_the_static_value_and_the_relaxation(tmp_path, no_drawing):
    values = dipoles([Debye(70, 8)], 2, 20_000, 1000)
    (path := tmp_path / "a.csv.gz").write_bytes(gzip.compress(table(values, interval_fs=1000).encode(), 1))
    spectrum = compute_spectrum([path], tmp_path / "out", temperature_K=KELVIN, eps_inf=EPS_INF).spectrum
    assert spectrum.static == pytest.approx(72, abs=3 * spectrum.static_error)
    assert spectrum.relaxation_time_ps == pytest.approx(8, rel=0.1)
    np.testing.assert_allclose(spectrum.epsilon, filled(values, 1000).spectrum().epsilon, rtol=1e-5)
    assert (tmp_path / "out/dipoles.csv").read_text().splitlines()[-1].startswith("79996,19999000,")

    again = compute_spectrum([tmp_path / "out"], tmp_path / "again").summary  # takes the folder's T and ε∞
    assert again["static"] == pytest.approx(spectrum.static)
    for options, message in [
        ({"last_step": 400}, "holds 20000 frames, more than the 101 given"),
        ({"temperature_K": 310, "first_step": -1}, "temperature"),
    ]:
        with refused(message):
            compute_spectrum([tmp_path / "out"], tmp_path / "again", **options)
    with refused("would be replaced by the output"):
        compute_spectrum([tmp_path / "out"], tmp_path / "out", overwrite=True)


def test_tables_that_join_in_time_are_one_run_and_others_are_compared(tmp_path):
    first, other = (
        saved(tmp_path, table(M[:25]), "a.csv"),
        saved(tmp_path, table(2 * M[1:], 4 * np.arange(1, 40)), "c.csv"),
    )
    second = saved(tmp_path, table(M[20:], 4 * np.arange(20, 40)), "b.csv")

    def groups(*arguments):
        return [run.paths for run in group_runs(arguments, lambda paths: DipoleTables(paths, Timing()))]

    assert groups(first, second, other) == [[first, second], [other]]
    assert groups(first, other) == [[first], [other]]
    assert groups(f"A={first}", f"B={second}", f"A={other}") == [[first, other], [second]]
    with refused("does not tell the temperature: give --temperature"):
        compute_spectrum([first], tmp_path / "out")
    with refused("--split needs each molecule's dipole"):
        compute_spectrum([first], tmp_path / "out", split=True)
    assert not (tmp_path / "out").exists()


def test_the_command_compares_tables_without_torch_and_keeps_names_as_text(tmp_path):
    name = "<b>$\\frac$ DFT"
    arguments = [f"{name}={DATA}/cp2k-water/moments.dat", DATA / "gromacs/Mtot.xvg", "--out", tmp_path]
    arguments += ["--temperature", "300", "--frame-interval-fs", "0.5", "--volume", "1000"]
    command = [sys.executable, "-X", "importtime", "-m", "ase_ead", "spectrum", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Static ε: not converged" in done.stdout
    assert "ε∞ was not given" in done.stdout
    assert "torch" not in done.stderr
    summary = json.loads((tmp_path / "summary.json").read_text())
    [other] = summary["compared"].values()
    assert (summary["volume"], summary["duration_ps"]) == pytest.approx((156.80, 0.006), rel=1e-4)
    assert (other["volume"], other["duration_ps"]) == pytest.approx((1000, 0.048))
    report = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;$\\frac$ DFT" in report
    assert name not in report
