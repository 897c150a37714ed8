"""Estimate the static ε that each flexible water model would give with the network's dipoles.

The two cell dipoles are almost proportional, so their ratio converges in picoseconds where ε takes nanoseconds.
ε = ε∞ + ratio² (ε_ff − 1), with the force field's own published ε_ff.
"""

from dataclasses import replace

import numpy as np

from ase_ead import EADCalculator
from ase_ead.liquids import Dynamics, build_liquid, find_solvent
from ase_ead.liquids.water import SPC_FW, TIP4P_2005F

calc = EADCalculator()
for parameters, published in ((TIP4P_2005F, 55.3), (SPC_FW, 79.6)):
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
    ratio = np.sqrt(squares[0] / squares[1])
    print(f"{parameters.name}: ratio {ratio:.3f}, ε about {liquid.eps_inf + ratio**2 * (published - 1):.0f}")
