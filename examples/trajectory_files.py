"""From a GROMACS trajectory to dipoles, and to a report that has the force field's own dipoles beside the model's.

The files are 44 fs of rigid TIP4P water, from the tests. On the command line, the two calls are

    ase-ead dipoles md.xtc --top md.gro --out dipoles.csv --atomic
    ase-ead spectrum md.xtc TIP4P=Mtot.xvg --top md.gro --volume 1000 --temperature 300 --split --out water
"""

from pathlib import Path

from ase_ead.engines.trajectory import open_trajectory
from ase_ead.workflows.dipoles import write_dipoles
from ase_ead.workflows.spectrum import compute_spectrum

folder = Path(__file__).parents[1] / "tests/data/gromacs"
trajectory, top = folder / "md.xtc", folder / "md.gro"

write_dipoles(open_trajectory(trajectory, top), "dipoles.csv", atomic=True)

sources = [trajectory, f"TIP4P={folder / 'Mtot.xvg'}"]
print(compute_spectrum(sources, "water", top=top, volume=1000, temperature_K=300, split=True))
