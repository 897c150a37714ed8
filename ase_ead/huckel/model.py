"""The paper's model calculation for all subsystems of a structure, batched over frames."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from ase.units import Bohr
from torch import Tensor

from ase_ead.chemistry import VALENCE, Topology, name_atoms
from ase_ead.chemistry.electrons import H, lookup
from ase_ead.errors import StructureError
from ase_ead.huckel import basis
from ase_ead.huckel.orbitals import bonding_orbital, isometry, occupied_orbitals

_TOLERANCE = 1e-6


class Subsystems(NamedTuple):
    """G subsystems of one shape, with n orbitals and Q electron pairs each, in F frames."""

    atoms: Tensor  # (n, G) the atom of each orbital
    orbitals: Tensor  # (n, 4, F, G) on the atom's s, px, py, pz
    molecular: Tensor  # (F, G, n, Q) X: the occupied model orbitals
    isometry: Tensor  # (F, G, n, Q) X⁻¹ transposed: row i is the MAO of orbital i in terms of those
    centres: Tensor  # (n, 3, F, G) the atoms' positions, from the first
    moments: Tensor  # (n, n, 3, F, G) ⟨a|r|b⟩ from the same origin


@dataclass(frozen=True)
class _Layout:
    """The part of `Subsystems` that the bond graph fixes."""

    atoms: Tensor  # (n, G)
    rows: Tensor  # (n, G) each orbital's row in its table: of the hybrids, or of the spare orbitals
    exponents: Tensor  # (n, 1, G)
    energies: Tensor  # (n, 4, 1, G)
    same_atom: Tensor  # (n, n, 1, G)


class HuckelModel:
    """Model orbitals and EADs for one topology. Positions are (F, N, 3), float64, with molecules whole."""

    def __init__(self, topology: Topology, device: str | torch.device = "cpu") -> None:
        self._numbers = numbers = topology.numbers
        self._device = device
        self._exponents = lookup(basis.EXPONENTS_PER_BOHR2, numbers) / Bohr**2
        self._energies = lookup(basis.ENERGIES, numbers)[:, [0, 1, 1, 1]]
        electrons = topology.electrons

        heavy = np.flatnonzero(numbers != H)
        partners = topology.partners[heavy].T
        self._heavy, self._partners = self._tensor(heavy), self._tensor(partners)
        self._bonded = self._tensor((partners >= 0)[:, None].astype(float))
        column = np.cumsum(numbers != H) - 1
        # The table of hybrids ends with hydrogen's s orbital.
        ends = topology.bonds
        rows = np.where(numbers[ends] == H, 4 * len(heavy), topology.slots * len(heavy) + column[ends])
        self._sigma = self._layout(ends, rows)
        self._sigma_isometry = self._tensor(np.sqrt(electrons.shares / 2)[..., None])

        self._unsaturated = self._tensor(np.flatnonzero(electrons.spare_orbitals[heavy]))
        column = np.cumsum(electrons.spare_orbitals > 0) - 1
        is_full = electrons.spare_electrons == 2 * electrons.spare_orbitals
        alike = defaultdict(list)
        for atoms in electrons.subsystems:
            full, shared = atoms[is_full[atoms]], atoms[~is_full[atoms]]
            orbitals = [(atom, k) for atom in (*full, *shared) for k in range(electrons.spare_orbitals[atom])]
            occupied, in_full = (
                electrons.spare_electrons[atoms].sum() // 2,
                electrons.spare_orbitals[full].sum(),
            )
            alike[int(occupied), int(in_full), len(orbitals), len(shared)].append((orbitals, shared))
        self._pi = []
        for (occupied, in_full, _, _), group in alike.items():
            owners, ranks = np.array([orbitals for orbitals, _ in group]).transpose(2, 0, 1)
            shared = np.array([atoms for _, atoms in group])
            members = self._tensor((owners[:, in_full:, None] == shared[:, None]).astype(float))
            layout = self._layout(owners, ranks * len(self._unsaturated) + column[owners])
            self._pi.append(
                (layout, occupied, in_full, members, self._tensor(electrons.spare_electrons[shared] / 2))
            )
        self._valence = self._tensor(lookup(VALENCE, numbers).astype(float))

    def subsystems(self, positions: Tensor) -> list[Subsystems]:
        """The σ bonds, then the π subsystems grouped by shape."""
        arms = (positions[:, self._partners] - positions[:, None, self._heavy]).permute(1, 3, 0, 2)
        hybrids = basis.hybrids(arms.contiguous(), self._bonded)
        with torch.no_grad():
            missing = (hybrids * hybrids).sum((0, 1)) - self._bonded.sum(0)
            self._require_zero(
                missing, self._heavy, "The bond angles are impossible at {}: check the geometry."
            )
        s_orbital = positions.new_tensor([1, 0, 0, 0])[:, None, None].expand(4, len(positions), 1)
        orbitals, centres, hamiltonian, overlap, moments = _matrices(
            self._sigma, torch.cat([*hybrids, s_orbital], -1), positions
        )
        x = bonding_orbital(hamiltonian, overlap)
        solved = [
            Subsystems(self._sigma.atoms, orbitals, x, self._sigma_isometry.expand_as(x), centres, moments)
        ]

        spare = torch.cat([*basis.spare_orbitals(hybrids[..., self._unsaturated])], -1)
        for layout, occupied, in_full, members, pairs in self._pi:
            orbitals, centres, hamiltonian, overlap, moments = _matrices(layout, spare, positions)
            x = occupied_orbitals(hamiltonian, overlap, occupied)
            solved.append(
                Subsystems(layout.atoms, orbitals, x, isometry(x, in_full, members, pairs), centres, moments)
            )
        return solved

    def atomic_dipoles(self, positions: Tensor) -> Tensor:
        """(F, N, 3) model EADs in e·Å: μ_I = −2 Σ_i ⟨χ̃_Ii| r − R_I |χ̃_Ii⟩ over the MAOs χ̃ of atom I."""
        dipoles = positions.new_zeros(3, *positions.shape[:2])
        charges = self._valence.repeat(len(positions), 1)
        for part in self.subsystems(positions):
            maos = (part.isometry @ part.molecular.mT).permute(2, 3, 0, 1).contiguous()
            weights = part.isometry.square().sum(-1).permute(2, 0, 1)
            applied = basis.product(maos[:, :, None], part.moments)
            moments = (maos[:, :, None] * applied).sum(1) - weights[:, None] * part.centres
            dipoles = dipoles.index_add(2, part.atoms.flatten(), torch.cat([*moments], -1), alpha=-2)
            charges.index_add_(1, part.atoms.flatten(), torch.cat([*weights.detach()], -1), alpha=-2)
        # The EAD of a charged atom would depend on the origin.
        message = (
            "No neutral closed shell fits {}: check the geometry there; ions and radicals are not covered."
        )
        self._require_zero(charges, torch.arange(charges.shape[1]), message)
        return dipoles.permute(1, 2, 0)

    def _require_zero(self, values: Tensor, atoms: Tensor, message: str) -> None:
        """Refuse the first frame in which `values` (F, atoms) do not vanish."""
        if not (values.abs() < _TOLERANCE).all():
            bad = ~(values.abs() < _TOLERANCE).cpu().numpy()
            frame = int(bad.any(axis=1).argmax())
            raise StructureError(
                message.format(name_atoms(self._numbers, atoms.cpu().numpy()[bad[frame]])), frame
            )

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(np.ascontiguousarray(array), device=self._device)

    def _layout(self, atoms: np.ndarray, rows: np.ndarray) -> _Layout:
        atoms = atoms.T
        return _Layout(
            self._tensor(atoms),
            self._tensor(rows.T),
            self._tensor(self._exponents[atoms][:, None]),
            self._tensor(self._energies[atoms].transpose(0, 2, 1)[:, :, None]),
            self._tensor((atoms[:, None] == atoms)[:, :, None]),
        )


def _matrices(layout: _Layout, table: Tensor, positions: Tensor) -> tuple[Tensor, ...]:
    """Orbitals, centres, H (F, G, n, n), S (likewise) and moments, from a table (4, F, rows) of orbitals."""
    orbitals = table[..., layout.rows].permute(2, 0, 1, 3).contiguous()
    centres = positions[:, layout.atoms].permute(1, 3, 0, 2).contiguous()
    centres = centres - centres[0]
    overlap, moments = basis.integrals(orbitals, centres, layout.exponents)
    hamiltonian = basis.hamiltonian(orbitals, layout.energies, layout.same_atom, overlap)
    return orbitals, centres, hamiltonian.permute(2, 3, 0, 1), overlap.permute(2, 3, 0, 1), moments
