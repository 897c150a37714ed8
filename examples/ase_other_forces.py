"""ASE's dynamics with forces from GFN1-xTB (`pip install tblite`), and dipoles from this model.

A machine-learned potential goes in the same place: only the line that sets `forces` knows what it is.
The run is kept to a few seconds, on one molecule in a cell of the liquid's density.
A real study takes hundreds of atoms, equilibrates them, and runs for nanoseconds.
"""

import numpy as np
from ase import units
from ase.build import molecule
from ase.md.bussi import Bussi
from tblite.ase import TBLite

from ase_ead import DielectricObserver, EADCalculator

forces = TBLite(method="GFN1-xTB", verbosity=0)

atoms = molecule("CH3OH", cell=[4.1] * 3, pbc=True)
atoms.calc = EADCalculator(forces=forces)
rng = np.random.default_rng(1)
atoms.set_momenta(rng.normal(size=(len(atoms), 3)) * np.sqrt(300 * units.kB * atoms.get_masses()[:, None]))

dyn = Bussi(atoms, 0.5 * units.fs, temperature_K=300, taut=10_000 * units.fs, rng=rng)
observer = DielectricObserver(dyn, temperature_K=300)
dyn.run(32)
print(observer.spectrum())
print("Last dipole in e·Å:", atoms.get_dipole_moment())
