"""Project one molecule of every functional group, and print the worst neutrality, dipole sum and overlap."""

import sys
from pathlib import Path

import numpy as np
from ase.units import Bohr
from pyscf import dft

from ase_ead.chemistry import Topology
from ase_ead.dft.projection import project
from ase_ead.dft.wavefunction import Wavefunction, build_system

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from molecules import FUNCTIONAL_GROUPS, from_smiles

print(f"{'SMILES':32} {'charge/e':>9} {'dipole/eÅ':>9} {'singular':>9}")
for smiles in FUNCTIONAL_GROUPS:
    atoms = from_smiles(smiles, rattle=0.03)
    # The checks are exact in any basis, so a small one and a coarse grid will do.
    scf = dft.RKS(build_system(atoms, "gth-dzv"), xc="blyp").density_fit(auxbasis="def2-universal-jfit")
    scf.grids.level = 0
    scf.run(conv_tol=1e-5)
    result = project(
        atoms, Topology.from_atoms(atoms), Wavefunction(scf.mol, scf.mo_coeff[:, scf.mo_occ > 0], "")
    )
    error = result.atomic_dipoles.sum(axis=0) - scf.dip_moment(unit="au", verbose=0) * Bohr
    worst = np.abs(result.charges).max(), np.abs(error).max()
    print(f"{smiles:32} {worst[0]:9.0e} {worst[1]:9.0e} {result.smallest_singular_value:9.2f}", flush=True)
