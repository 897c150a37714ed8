"""Molecules and clusters with PySCF."""

import warnings

import numpy as np
from ase import Atoms
from pyscf import dft, lib

from ase_ead.dft.exchange import Exchange
from ase_ead.dft.wavefunction import DFTError, Wavefunction, build_system

LEVEL = "BLYP/GTH/TZV2P-MOLOPT, PySCF"
_BASIS = "gth-tzv2p-molopt"
_FIELD = 3e-4  # hartree / (e bohr)
_STORED_FUNCTIONS = 500  # up to this size of basis, its integrals and grid values take under 4 GB

# PySCF says this of its own pseudopotential integrals for S and Cl, which it then computes rightly.
warnings.filterwarnings("ignore", r"Function int1e_r\d_origi\w* not found", module="pyscf")


def solve(atoms: Atoms, *, basis: str = _BASIS, max_cycles: int = 60) -> dft.rks.RKS:
    """PySCF's converged ground state."""
    scf = dft.RKS(build_system(atoms, basis), xc="blyp").density_fit(auxbasis="def2-universal-jfit")
    scf.grids.level = 2
    if store := scf.mol.nao <= _STORED_FUNCTIONS:
        scf.with_df.build()
    scf._numint = Exchange(store=store)
    return converged(scf.run(conv_tol=1e-9, max_cycle=max_cycles, chkfile=None))


def wavefunction(scf: dft.rks.RKS) -> Wavefunction:
    return Wavefunction(scf.mol, scf.mo_coeff[:, scf.mo_occ > 0], LEVEL)


def born_charges(scf: dft.rks.RKS) -> np.ndarray:
    """Z[i, a, b] = dM_a / dr_ib = dF_ib / dE_a, from the forces with and without a weak field E."""
    system, core = scf.mol, scf.get_hcore()
    with system.with_common_origin(system.atom_coords().mean(axis=0)):
        position = system.intor("int1e_r")
        position_gradient = system.intor("int1e_irp").reshape(3, 3, *core.shape)  # ⟨μ|r_a ∇_b|ν⟩

    def polarised(field: np.ndarray) -> dft.rks.RKS:
        state = scf.copy()
        state.get_hcore = lambda *_: core + np.tensordot(field, position, 1)
        return converged(state.run(scf.make_rdm1(), conv_tol_grad=5e-7, conv_check=False))

    fields = _FIELD * np.eye(4, 3, -1)  # none, then along each axis
    states = [polarised(field) for field in fields]
    densities = np.array([state.make_rdm1() for state in states])
    # PySCF's gradient lacks the field's pull on the nuclei and on the basis functions that move with them.
    moving = np.einsum("ka,abmn,kmn->nkb", fields, position_gradient, densities, optimize=True)
    electrons = 2 * np.add.reduceat(moving, system.aoslice_by_atom()[:, 2])
    forces = system.atom_charges()[:, None, None] * fields + electrons - _gradients(states, densities)
    return (forces[:, 1:] - forces[:, :1]) / _FIELD


def _gradients(states: list[dft.rks.RKS], densities: np.ndarray) -> np.ndarray:
    """(N, states, 3) energy gradients. The integrals' derivatives, which take most of the time, are shared."""
    scf, gradients = states[0], []
    coulomb = scf.nuc_grad_method().get_j(scf.mol, densities)
    for k, state in enumerate(states):
        method = state.nuc_grad_method()
        method.get_veff = lambda *_, k=k: lib.tag_array(coulomb[k], aux=coulomb.aux[k, k])
        gradients.append(method.kernel())
    return np.stack(gradients, axis=1) + scf._numint.gradients(scf.mol, scf.grids, scf.xc, densities)


def converged(scf: dft.rks.RKS) -> dft.rks.RKS:
    if not scf.converged:
        raise DFTError(f"PySCF's SCF did not converge in {scf.max_cycle} cycles: check the structure.")
    return scf
