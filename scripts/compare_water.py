"""Measure by how much the network's dipoles raise ε − ε∞ over each flexible water model's own charges.

The two cell dipoles are almost proportional, so their ratio converges in picoseconds where ε takes nanoseconds.
"""

from dataclasses import replace

import numpy as np

from ase_ead import EADCalculator
from ase_ead.liquids import Dynamics, build_liquid, find_solvent
from ase_ead.liquids.water import SPC_FW, TIP4P_2005F

calc = EADCalculator()
for parameters in (TIP4P_2005F, SPC_FW):
    liquid = build_liquid(
        [replace(find_solvent("water"), parameters=parameters)], atoms=192, equilibration_ps=10
    )
    dynamics, atoms, squares = Dynamics(liquid), liquid.atoms.copy(), np.zeros(2)
    for _ in range(100):
        dynamics.step(200)
        atoms.positions = dynamics.positions()
        squares += np.square([calc.get_dipole_moment(atoms), dynamics.charge_dipole(atoms.positions)]).sum(
            axis=1
        )
    print(f"{parameters.name}: ⟨M²⟩ is {squares[0] / squares[1]:.2f} times that of its own charges")
