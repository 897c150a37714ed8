"""Born charges for phonopy's non-analytical correction."""

from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.units import Bohr, Hartree
from numpy.typing import ArrayLike

from ase_ead.calculator import EADCalculator
from ase_ead.chemistry import Topology
from ase_ead.engines.refraction import estimate_eps_inf
from ase_ead.errors import EADError
from ase_ead.files import replacing


def nac_params(
    phonon: Any, *, eps_inf: ArrayLike | None = None, calculator: EADCalculator | None = None
) -> dict[str, Any]:
    """What to assign to `phonon.nac_params`, for a `Phonopy` in eV and Å.

    The charges are those of its primitive cell, in e, with Z[i, a, b] = dM_a / dr_ib as phonopy has it.
    `eps_inf` is a number or a 3 × 3 tensor; by default a number estimated from the bonds and the density.
    """
    cell = phonon.primitive
    atoms = Atoms(cell.symbols, cell=cell.cell, scaled_positions=cell.scaled_positions, pbc=True)
    born = (calculator or EADCalculator()).get_born_charges(atoms)
    if eps_inf is None:
        eps_inf = estimate_eps_inf(Topology.from_atoms(atoms), atoms.get_volume())
    tensor = np.array(eps_inf, float)
    tensor = tensor * np.eye(3) if tensor.ndim == 0 else tensor
    if tensor.shape != (3, 3) or not (tensor.diagonal() >= 1).all():
        raise EADError(
            "eps_inf is no electronic permittivity: give a number of at least 1, or a 3 × 3 tensor."
        )
    return {"born": born, "dielectric": tensor, "factor": Hartree * Bohr}


def write_born(
    path: str | Path,
    phonon: Any,
    *,
    eps_inf: ArrayLike | None = None,
    calculator: EADCalculator | None = None,
) -> None:
    """The BORN file of phonopy's command line, which lists only the atoms that symmetry does not give."""
    from phonopy.file_IO import write_BORN

    parameters = nac_params(phonon, eps_inf=eps_inf, calculator=calculator)
    with replacing(path) as temporary:
        write_BORN(phonon.primitive, parameters["born"], parameters["dielectric"], filename=str(temporary))
