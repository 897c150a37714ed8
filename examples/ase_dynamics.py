"""A spectrum from ASE's own dynamics. Any calculator can supply the forces; here it is a flexible TIP3P.

The run is kept to a few seconds, from a lattice. A real study equilibrates first and runs for nanoseconds.
"""

import numpy as np
from ase import Atoms, units
from ase.calculators.ff import ForceField
from ase.calculators.mixing import SumCalculator
from ase.calculators.tip3p import TIP3P, angleHOH, rOH
from ase.md.langevin import Langevin
from ase.utils.ff import Angle, Bond

from ase_ead import DielectricObserver

angle = np.radians(angleHOH)
water = Atoms("OH2", [[0, 0, 0], [rOH, 0, 0], [rOH * np.cos(angle), rOH * np.sin(angle), 0]])
water.cell, water.pbc = [3.107] * 3, True
atoms = water.repeat(3)
oxygens = range(0, len(atoms), 3)
springs = ForceField(
    bonds=[Bond(o, o + h, k=46.0, b0=rOH) for o in oxygens for h in (1, 2)],
    angles=[Angle(o + 1, o, o + 2, k=3.3, a0=angle) for o in oxygens],
)
atoms.calc = SumCalculator([TIP3P(rc=4.5), springs])

dyn = Langevin(atoms, 0.5 * units.fs, temperature_K=300, friction=1e-4 / units.fs, fixcm=False)
observer = DielectricObserver(dyn, temperature_K=300)
dyn.run(200)
spectrum = observer.spectrum()
print(spectrum)
spectrum.plot("water.png")
