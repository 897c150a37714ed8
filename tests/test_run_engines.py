"""`ase-ead run` in LAMMPS and i-PI. OpenMM, an independent implementation, gives the expected values."""

import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import openmm
import pytest
from ase import units
from test_force_field import energy_and_forces
from test_run import SMALL, assert_whole, table

from ase_ead import EADCalculator, EADError
from ase_ead.dielectric.archive import read_archive
from ase_ead.liquids import Liquid, build_liquid
from ase_ead.liquids.lammps_input import FORCE_FIELD, LammpsInput
from ase_ead.liquids.md_settings import MDSettings
from ase_ead.liquids.system import create_system, cutoff_for
from ase_ead.workflows.run import run_liquid
from ase_ead.workflows.run_md import md_blocks

pytestmark = [pytest.mark.needs("lmp"), pytest.mark.usefixtures("no_drawing")]
KJ = 4.184


@pytest.fixture(scope="module")
def wet():
    """TIP4P water beside a molecule with impropers and 1-4 pairs, some of them far outside the box."""
    liquid = build_liquid(["water:8", "acetone:1"], atoms=100, density_g_cm3=0.9, equilibration_ps=0)
    liquid.atoms.positions[:30] += 7 * liquid.atoms.cell[0]
    return liquid


@pytest.fixture(scope="module")
def dry():
    components = ["methyl benzoate", "acetonitrile"]
    return build_liquid(components, atoms=240, density_g_cm3=0.6, equilibration_ps=0)


# Without water, Lennard-Jones forces fade by another polynomial in the last Å before the cutoff.
@pytest.mark.parametrize(("name", "per_atom", "force"), [("wet", 1e-4, 0.002), ("dry", 3e-4, 0.01)])
def test_lammps_has_openmms_energy_and_forces(request, tmp_path, name, per_atom, force):
    """In kcal/mol and Å, with both Ewald sums converged, and without the constant tail correction."""
    liquid = request.getfixturevalue(name)
    for file, text in LammpsInput(liquid).files(MDSettings(), 0).items():
        (tmp_path / file).write_text(text.replace(" 1e-4\n", " 1e-6\n"))
    script = (
        f"include {FORCE_FIELD}\nrun 0\nprint $(pe) file energy\n"
        "write_dump all custom forces fx fy fz modify sort id format float %.8f\n"
    )
    subprocess.run(["lmp", "-screen", "none"], input=script, text=True, cwd=tmp_path, check=True)
    edge = liquid.atoms.cell[0, 0]
    system = create_system(liquid.components, edge, cutoff_for(edge))
    nonbonded = next(f for f in system.getForces() if isinstance(f, openmm.NonbondedForce))
    nonbonded.setEwaldErrorTolerance(1e-6)
    nonbonded.setUseDispersionCorrection(False)
    energy, forces = energy_and_forces(system, liquid.atoms.positions)
    found = float((tmp_path / "energy").read_text()), np.loadtxt(tmp_path / "forces", skiprows=9)
    assert found[0] == pytest.approx(energy / KJ, abs=per_atom * len(forces))
    np.testing.assert_allclose(found[1], forces / KJ / 10, atol=force)


def test_a_missing_lammps_is_named_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setattr("ase_ead.liquids.lammps_dynamics.search_path", lambda: str(tmp_path))
    with pytest.raises(EADError, match="needs `lmp` on PATH"):
        run_liquid(["water"], out=tmp_path / "run", engine="ipi")
    assert not (tmp_path / "run").exists()


def last_block(liquid, settings, state, steps):
    with md_blocks(liquid, settings, state, steps=steps, block=len(steps)) as blocks:
        return next(blocks)


@pytest.mark.parametrize("engine", ["lammps", pytest.param("ipi", marks=pytest.mark.needs("i-pi"))])
def test_the_engines_move_atoms_alike(wet, engine):
    """Over 8 fs atoms move some 0.1 Å, of which the thermostats' noise is a few per cent."""
    start = {"step": np.array(0)}
    moved = last_block(wet, MDSettings(engine=engine, timestep_fs=0.1), start, range(80, 81))
    expected = last_block(wet, MDSettings(timestep_fs=0.1), start, range(80, 81))
    assert np.abs(expected["positions"] - wet.atoms.positions).max() > 0.15
    np.testing.assert_allclose(moved["positions"], expected["positions"], atol=0.03)
    assert np.corrcoef(moved["state/velocities"].ravel(), expected["state/velocities"].ravel())[0, 1] > 0.98
    assert moved["state/velocities"].std() == pytest.approx(expected["state/velocities"].std(), rel=0.05)


def test_a_lammps_run_extends_and_leaves_input_that_the_adapter_runs(tmp_path):
    out, options = tmp_path / "run", {"engine": "lammps", **SMALL}
    run_liquid(["water"], ps=0.04, out=out, **options)
    script = out / "lammps/in.lammps"
    script.write_text(mine := script.read_text() + "# mine\n")
    with pytest.raises(EADError, match="LAMMPS does not start with"):
        run_liquid(["water"], ps=0.08, out=out, lammps_args=["-no-such"], **options)
    log = tmp_path / "my log"
    result = run_liquid(["water"], ps=0.08, out=out, lammps_args=["-log", str(log)], **options)
    assert_whole(out, 40)
    assert "tip4p/long" in log.read_text() and script.read_text() == mine
    assert result.summary["engine"] == "lammps" and not result.summary["warnings"]
    with pytest.raises(EADError, match="holds a run with --engine lammps, not the default"):
        run_liquid(["water"], ps=0.08, out=out, **SMALL)

    command = mine.splitlines()[0].split()[2:]
    subprocess.run([sys.executable, "-m", "ase_ead", *command], cwd=script.parent, check=True)
    again = table(script.with_name("results") / "dipoles.csv")[1:]
    np.testing.assert_allclose(again, table(out / "dipoles.csv")[:20], atol=1e-3)


@pytest.mark.needs("i-pi")
def test_a_path_integral_run_extends_and_leaves_input_that_the_adapter_runs(tmp_path):
    out, options = tmp_path / "run", {"engine": "ipi", "beads": 3, "atoms": 81, "equilibration_ps": 0.03}
    run_liquid(["water"], ps=0.02, out=out, **options)
    with pytest.raises(EADError, match=r"LAMMPS stopped \(ERROR: Invalid command-line argument"):
        run_liquid(["water"], ps=0.04, out=out, lammps_args=["-no-such"], **options)
    run_liquid(["water"], ps=0.04, out=out, **options)
    assert_whole(out, 20)
    atoms, state = Liquid.load(out / "liquid.json").atoms, read_archive(out / "checkpoint.npz", "checkpoint")
    calculator, dipoles = EADCalculator(), []
    for atoms.positions in state["md/positions"]:
        dipoles.append(calculator.get_property("dipole", atoms))
    np.testing.assert_allclose(table(out / "dipoles.csv")[-1, 2:5], np.mean(dipoles, axis=0), atol=1e-4)
    # Each bead is at 3 T. A free proton's three beads spread by ħ√((1 - 1/9)/(12 m kT)) = 0.11 Å along each axis.
    assert (atoms.get_masses()[:, None] * state["md/velocities"] ** 2).mean() == pytest.approx(
        900 * units.kB, rel=0.25
    )
    assert 0.06 < state["md/positions"][:, atoms.numbers == 1].var(axis=0).mean() ** 0.5 < 0.11

    inputs = out / "ipi"
    socket = Path("/tmp/ipi_" + re.search(r"all ipi (\S+)", (inputs / "in.lammps").read_text())[1])
    client = [sys.executable, "-m", "ase_ead", "ipi", "input.xml", "--out", "results"]
    started = [subprocess.Popen(command, cwd=inputs) for command in (["i-pi", "input.xml"], client)]
    try:
        while not socket.exists() and started[0].poll() is None:
            time.sleep(0.05)
        started.append(subprocess.Popen(["lmp", "-in", "in.lammps", "-screen", "none"], cwd=inputs))
        assert started[1].wait(120) == 0
    finally:
        for process in started:
            process.kill()
            process.wait()
    assert table(inputs / "results/dipoles.csv")[:, 0].tolist() == list(range(0, 41, 4))
