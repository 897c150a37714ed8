"""Molecules and clusters with PySCF."""

import warnings

from ase import Atoms
from pyscf import dft

from ase_ead.dft.wavefunction import DFTError, Wavefunction, build_system

LEVEL = "BLYP/GTH/TZV2P-MOLOPT, PySCF"
_BASIS = "gth-tzv2p-molopt"

# PySCF says this of its own pseudopotential integrals for S and Cl, which it then computes rightly.
warnings.filterwarnings("ignore", r"Function int1e_r\d_origi_sph not found", module="pyscf")


def solve(atoms: Atoms, *, basis: str = _BASIS, max_cycles: int = 60) -> dft.rks.RKS:
    """PySCF's converged ground state."""
    scf = dft.RKS(build_system(atoms, basis), xc="blyp").density_fit(auxbasis="def2-universal-jfit")
    scf.run(conv_tol=1e-9, max_cycle=max_cycles, chkfile=None)
    if not scf.converged:
        raise DFTError(f"PySCF's SCF did not converge in {max_cycles} cycles: check the structure.")
    return scf


def run_pyscf(atoms: Atoms, *, max_cycles: int = 60) -> Wavefunction:
    """The ground state of a molecule or cluster in vacuum."""
    scf = solve(atoms, max_cycles=max_cycles)
    return Wavefunction(scf.mol, scf.mo_coeff[:, scf.mo_occ > 0], LEVEL)
