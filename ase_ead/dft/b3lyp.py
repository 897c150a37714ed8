"""Energies at QM9's level of theory, B3LYP/6-31G(2df,p), with PySCF."""

import numpy as np
from ase import Atoms
from ase.units import Bohr, Hartree
from pyscf import dft, gto

from ase_ead.dft.molecules import converged


def b3lyp_energy(atoms: Atoms) -> float:
    """In eV. It is off QM9's by a few kcal/mol, so take differences, or fit the offset of each element."""
    return _solve(atoms, 2).e_tot * Hartree


def b3lyp_gradient(atoms: Atoms) -> np.ndarray:
    """(N, 3) in eV/Å, on a coarse grid."""
    return _solve(atoms, 1).run(conv_tol_grad=1e-3).nuc_grad_method().kernel() * Hartree / Bohr


def _solve(atoms: Atoms, grid_level: int) -> dft.rks.RKS:
    system = gto.M(atom=list(zip(atoms.numbers.tolist(), atoms.positions, strict=True)), basis="6-31g(2df,p)")
    system.verbose, system.max_memory = 0, 14_000
    scf = dft.RKS(system, xc="b3lyp").density_fit(auxbasis="def2-universal-jkfit")
    scf.grids.level = 0  # most cycles run on the coarsest grid
    rough = scf.run(conv_tol=1e-4, conv_check=False, chkfile=None).make_rdm1()
    scf.grids.level = grid_level
    scf.grids.reset()
    return converged(scf.run(rough, conv_tol=1e-5, conv_tol_grad=5e-3))
