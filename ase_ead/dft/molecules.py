"""Molecules and clusters with PySCF."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from ase import Atoms
from pyscf import dft

from ase_ead.dft.wavefunction import DFTError, Wavefunction, build_system

LEVEL = "BLYP/GTH/TZV2P-MOLOPT, PySCF"
_BASIS = "gth-tzv2p-molopt"
_FIELD = 3e-4  # hartree / (e bohr)
_STORED_FUNCTIONS = 500  # up to this size of basis, its integrals and grid values take under 4 GB

# PySCF says this of its own pseudopotential integrals for S and Cl, which it then computes rightly.
warnings.filterwarnings("ignore", r"Function int1e_r\d_origi\w* not found", module="pyscf")


class _StoredGrid(dft.numint.NumInt):
    """Keeps the basis functions on the grid from one cycle to the next: MOLOPT's are dear to evaluate."""

    _blocks: list[tuple] | None = None

    def block_loop(self, mol: Any, grids: Any, nao: int, deriv: int, *args: Any, **options: Any) -> Iterator:
        blocks = super().block_loop(mol, grids, nao, deriv, *args, **options)
        if deriv != 1:
            return blocks
        self._blocks = self._blocks or [(values.copy(order="K"), *rest) for values, *rest in blocks]
        return iter(self._blocks)


def solve(atoms: Atoms, *, basis: str = _BASIS, max_cycles: int = 60) -> dft.rks.RKS:
    """PySCF's converged ground state."""
    scf = dft.RKS(build_system(atoms, basis), xc="blyp").density_fit(auxbasis="def2-universal-jfit")
    scf.grids.level = 2
    if scf.mol.nao <= _STORED_FUNCTIONS:
        scf.with_df.build()
        scf._numint = _StoredGrid()
    return _converged(scf.run(conv_tol=1e-9, max_cycle=max_cycles, chkfile=None))


def wavefunction(scf: dft.rks.RKS) -> Wavefunction:
    return Wavefunction(scf.mol, scf.mo_coeff[:, scf.mo_occ > 0], LEVEL)


def born_charges(scf: dft.rks.RKS) -> np.ndarray:
    """Z[i, a, b] = dM_a / dr_ib = dF_ib / dE_a, from the forces with and without a weak field E."""
    system, core = scf.mol, scf.get_hcore()
    with system.with_common_origin(system.atom_coords().mean(axis=0)):
        position = system.intor("int1e_r")
        position_gradient = system.intor("int1e_irp").reshape(3, 3, *core.shape)  # ⟨μ|r_a ∇_b|ν⟩

    def forces(field: np.ndarray) -> np.ndarray:
        polarised = scf.copy()
        polarised.get_hcore = lambda *_: core + np.tensordot(field, position, 1)
        density = _converged(polarised.run(scf.make_rdm1(), conv_tol_grad=5e-7, conv_check=False)).make_rdm1()
        # PySCF's gradient lacks the field's pull on the nuclei and on the basis functions that move with them.
        moving = np.einsum("a,abmn,mn->nb", field, position_gradient, density)
        electrons = 2 * np.add.reduceat(moving, system.aoslice_by_atom()[:, 2])
        return np.outer(system.atom_charges(), field) + electrons - polarised.nuc_grad_method().kernel()

    without = forces(np.zeros(3))
    return np.stack([forces(field) - without for field in _FIELD * np.eye(3)], axis=1) / _FIELD


def _converged(scf: dft.rks.RKS) -> dft.rks.RKS:
    if not scf.converged:
        raise DFTError(f"PySCF's SCF did not converge in {scf.max_cycle} cycles: check the structure.")
    return scf
