"""How messages name atoms."""

import numpy as np
from ase.data import chemical_symbols
from numpy.typing import ArrayLike

_MOST_NAMED = 6


def name_atoms(numbers: np.ndarray, indices: ArrayLike) -> str:
    """Element and zero-based index of each atom, as in 'atoms C0, H7'."""
    indices = np.ravel(indices)
    names = ", ".join(f"{chemical_symbols[numbers[i]]}{i}" for i in indices[:_MOST_NAMED])
    more = f" and {len(indices) - _MOST_NAMED} more" if len(indices) > _MOST_NAMED else ""
    return f"atom{'s' * (len(indices) > 1)} {names}{more}"
