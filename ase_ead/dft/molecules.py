"""Molecules and clusters with PySCF."""

import warnings

import numpy as np
from ase import Atoms
from pyscf import dft

from ase_ead.dft.wavefunction import DFTError, Wavefunction, build_system

LEVEL = "BLYP/GTH/TZV2P-MOLOPT, PySCF"
_BASIS = "gth-tzv2p-molopt"
_FIELD = 1e-3  # hartree / (e bohr)

# PySCF says this of its own pseudopotential integrals for S and Cl, which it then computes rightly.
warnings.filterwarnings("ignore", r"Function int1e_r\d_origi\w* not found", module="pyscf")


def solve(atoms: Atoms, *, basis: str = _BASIS, max_cycles: int = 60) -> dft.rks.RKS:
    """PySCF's converged ground state."""
    scf = dft.RKS(build_system(atoms, basis), xc="blyp").density_fit(auxbasis="def2-universal-jfit")
    return _converged(scf.run(conv_tol=1e-9, max_cycle=max_cycles, chkfile=None))


def wavefunction(scf: dft.rks.RKS) -> Wavefunction:
    return Wavefunction(scf.mol, scf.mo_coeff[:, scf.mo_occ > 0], LEVEL)


def born_charges(scf: dft.rks.RKS) -> np.ndarray:
    """Z[i, a, b] = dM_a / dr_ib = dF_ib / dE_a, by central differences of the forces in a field E."""
    system, core, ground = scf.mol, scf.get_hcore(), scf.make_rdm1()
    with system.with_common_origin(system.atom_coords().mean(axis=0)):
        position = system.intor("int1e_r")
        position_gradient = system.intor("int1e_irp").reshape(3, 3, *core.shape)  # ⟨μ|r_a ∇_b|ν⟩
    charges = np.einsum("i,ab->iab", system.atom_charges(), np.eye(3))
    for axis in range(3):
        guess = ground
        for field in (_FIELD, -_FIELD):
            polarised = scf.copy()
            polarised.get_hcore = lambda *_, hamiltonian=core + field * position[axis]: hamiltonian
            density = _converged(polarised.run(guess, conv_tol_grad=1e-6, conv_check=False)).make_rdm1()
            # PySCF's gradient lacks the field's own term, through the basis functions that move with an atom.
            moving = np.einsum("bmn,mn->nb", position_gradient[axis], density)
            forces = 2 * field * np.add.reduceat(moving, system.aoslice_by_atom()[:, 2])
            charges[:, axis] += (forces - polarised.nuc_grad_method().kernel()) / (2 * field)
            guess = 2 * ground - density
    return charges


def _converged(scf: dft.rks.RKS) -> dft.rks.RKS:
    if not scf.converged:
        raise DFTError(f"PySCF's SCF did not converge in {scf.max_cycle} cycles: check the structure.")
    return scf
