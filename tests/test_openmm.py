"""The reporter, in OpenMM's own `Simulation`. Expected frames come from a second reporter."""

import json

import openmm
import pytest
from ase import Atoms
from openmm import app, unit
from routes import assert_recorded, assert_sign_of_water, recorded, water

from ase_ead import DielectricReporter, EADError


def simulation(integrator=None, *, model="tip3p", method=app.CutoffPeriodic, barostat=False, **options):
    topology, atoms = app.Topology(), water()
    chain = topology.addChain()
    for _ in range(len(atoms) // 3):
        residue = topology.addResidue("HOH", chain)
        oxygen = topology.addAtom("O", app.element.oxygen, residue)
        for name in ("H1", "H2"):
            topology.addBond(oxygen, topology.addAtom(name, app.element.hydrogen, residue))
    topology.setPeriodicBoxVectors([[0.96, 0, 0], [0.03, 0.95, 0], [-0.02, 0.04, 0.97]])
    force_field = app.ForceField(f"{model}.xml")
    box = app.Modeller(topology, atoms.positions / 10 * unit.nanometer)
    box.addExtraParticles(force_field)
    system = force_field.createSystem(box.topology, method, 0.42, **{"rigidWater": False} | options)
    if barostat:
        system.addForce(openmm.MonteCarloBarostat(1, 300, 1))
        system.getForce(system.getNumForces() - 1).setRandomNumberSeed(1)
    integrator = integrator or openmm.VerletIntegrator(0.0005)
    made = app.Simulation(box.topology, system, integrator, openmm.Platform.getPlatformByName("Reference"))
    made.context.setPositions(box.positions)
    made.context.computeVirtualSites()
    return made


def frame(run):
    state = run.context.getState(getPositions=True, enforcePeriodicBox=True)
    real = [atom.element is not None for atom in run.topology.atoms()]
    positions = state.getPositions(asNumpy=True).value_in_unit(unit.angstrom)[real]
    cell = state.getPeriodicBoxVectors(asNumpy=True).value_in_unit(unit.angstrom)
    return Atoms(water().numbers, positions, cell=cell, pbc=True)


def frames(run, count):
    """The present frame, and `count` more, in calls that end between frames."""
    seen = [frame(run)]
    for _ in range(count):
        run.step(3)
        run.step(1)
        seen.append(frame(run))
    return seen


def test_virtual_sites_heavy_hydrogens_and_npt_give_the_calculators_dipoles(tmp_path):
    run = simulation(model="tip4pew", barostat=True, hydrogenMass=4 * unit.amu)
    with DielectricReporter(tmp_path, 300) as reporter:
        run.reporters.append(reporter)
        seen = frames(run, 4)
    run.step(8)
    assert_recorded(tmp_path, range(0, 17, 4), seen)
    assert len({atoms.get_volume() for atoms in seen}) > 1
    assert_sign_of_water(recorded(tmp_path)[2][0], water())


def test_a_run_resumed_from_an_older_checkpoint_equals_an_unbroken_one(tmp_path):
    first, second, checkpoint = simulation(), simulation(), str(tmp_path / "state")
    with DielectricReporter(tmp_path / "out", 300) as reporter:
        first.reporters += [app.CheckpointReporter(checkpoint, 10), reporter]
        first.step(10)
        assert recorded(tmp_path / "out")[0] == [0, 4, 8]  # what a crash now would leave
        first.step(7)
    second.loadCheckpoint(checkpoint)
    with DielectricReporter(tmp_path / "out", 300) as reporter:
        second.reporters.append(reporter)
        second.step(14)
        assert reporter.recorder.record.fine.accumulator.runs == 1
    assert_recorded(tmp_path / "out", range(0, 25, 4), frames(simulation(), 6))


@pytest.mark.usefixtures("no_drawing")
def test_rigid_water_is_said_to_lack_its_bands(tmp_path):
    run = simulation(openmm.VerletIntegrator(0.002), rigidWater=True)
    run.context.applyConstraints(1e-6)
    with DielectricReporter(tmp_path, 300, frame_interval_fs=4) as reporter:
        run.reporters.append(reporter)
        run.step(16)
    assert "O–H stretch" in " ".join(json.loads((tmp_path / "summary.json").read_text())["warnings"])
    assert "not converged" in str(reporter.results)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda run: setattr(run, "currentStep", 0), "went back from 4 to 0: attach after the equilibration"),
        (lambda run: run.integrator.setStepSize(0.001), "time step changed from 0.5 to 1 fs"),
    ],
)
def test_a_changed_clock_is_refused(tmp_path, change, message):
    run = simulation()
    with DielectricReporter(tmp_path, 300) as reporter:
        run.reporters.append(reporter)
        run.step(4)
        change(run)
        with pytest.raises(EADError, match=message):
            run.step(4)


def test_refusals(tmp_path):
    run = simulation(method=app.NoCutoff)
    run.reporters.append(DielectricReporter(tmp_path / "out", 300))
    with pytest.raises(EADError, match="needs a bulk liquid"):
        run.step(1)
    with pytest.raises(EADError, match="one bead of a ring polymer"):
        run.reporters[0].describeNextReport(simulation(openmm.RPMDIntegrator(2, 300, 1, 0.0005)))
    with pytest.raises(EADError, match="device 'abacus'"):
        DielectricReporter(tmp_path / "out", 300, device="abacus")
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(EADError, match="holds other files"):
        DielectricReporter(tmp_path, 300)
