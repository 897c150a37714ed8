"""A spectrum from your own OpenMM `Simulation`; here it is a small box of flexible TIP4P-Ew.

The run is kept to a few seconds. A real study equilibrates first and runs for nanoseconds.
"""

from openmm import LangevinMiddleIntegrator, Vec3, app

from ase_ead import DielectricReporter

force_field = app.ForceField("tip4pew.xml")
box = app.Modeller(app.Topology(), [])
box.addSolvent(force_field, model="tip4pew", boxSize=Vec3(1.2, 1.2, 1.2))
system = force_field.createSystem(box.topology, app.PME, nonbondedCutoff=0.55, rigidWater=False)
simulation = app.Simulation(box.topology, system, LangevinMiddleIntegrator(300, 0.1, 0.0005))
simulation.context.setPositions(box.positions)
simulation.minimizeEnergy(maxIterations=20)
simulation.context.setVelocitiesToTemperature(300, 1)

with DielectricReporter("water-openmm", temperature_K=300) as reporter:
    simulation.reporters.append(reporter)
    simulation.step(80)
print(reporter.results)
