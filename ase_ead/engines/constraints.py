"""Bonds that a trajectory holds fixed, and the bands that its spectrum therefore lacks."""

import numpy as np
from ase.data import chemical_symbols

from ase_ead.chemistry import Topology, nearest_image, reduce_cell
from ase_ead.engines.trajectory import Frame

_FEWEST_FRAMES, _MOST_FRAMES, _SHORTEST_FS = 3, 200, 10.0
# In Å. The stiffest bonds vary by 0.015 at 300 K. Rounding to 0.01 Å, as in xtc and gro, alone gives 0.004.
_RIGID, _RIGID_IF_ROUNDED = 0.0015, 0.006
_BANDS_PER_CM = {
    "C–H": "2850 to 3300",
    "N–H": "3200 to 3500",
    "O–H": "3200 to 3700",
    "S–H": "2550 to 2600",
    "C–C": "800 to 2250",
    "C–N": "1000 to 2260",
    "C–O": "1000 to 1800",
    "C–F": "1000 to 1400",
    "C–Cl": "600 to 800",
    "C–S": "600 to 750",
    "N–O": "900 to 1550",
    "O–S": "1030 to 1350",
    "H–O–H": "near 1650",
}


class Constraints:
    """Watches the lengths of the bonds, and water's H···H distance, over the first frames that it is given."""

    def __init__(self, topology: Topology) -> None:
        numbers, partners = topology.numbers, topology.partners[:, :2]
        waters = partners[(numbers == 8) & ((numbers[partners] == 1) & (partners >= 0)).all(axis=1)]
        self._pairs, self._pbc = np.concatenate([topology.bonds, waters]), topology.pbc
        ends = (sorted(pair, key=lambda z: (z == 1, z)) for pair in numbers[topology.bonds].tolist())
        self._kinds = np.array(
            ["–".join(chemical_symbols[z] for z in pair) for pair in ends] + ["H–O–H"] * len(waters)
        )
        self._times: list[float] = []
        self._sums, self._rounded = np.zeros((2, len(self._pairs))), True

    def add(self, frame: Frame) -> None:
        if len(self._times) < _MOST_FRAMES:
            first, second = frame.positions[self._pairs.T]
            vectors = nearest_image(first - second, reduce_cell(frame.cell, self._pbc), self._pbc)
            lengths = np.linalg.norm(vectors, axis=1)
            self._sums += lengths, lengths**2
            self._rounded &= bool(np.abs(first - first.round(2)).max(initial=0) < 1e-4)
            self._times.append(frame.time_fs)

    def rigid(self) -> list[str]:
        """The kinds of bond, such as 'O–H', of which a tenth or more keep their lengths."""
        if len(self._times) < _FEWEST_FRAMES or self._times[-1] - self._times[0] < _SHORTEST_FS:
            return []
        count = len(self._times)
        variance = (self._sums[1] - self._sums[0] ** 2 / count) / (count - 1)
        fixed = variance < (_RIGID_IF_ROUNDED if self._rounded else _RIGID) ** 2
        share = 0.1 if count >= 8 else 0.6  # over a few frames, some free bonds stand still by chance
        return [
            kind for kind in np.unique(self._kinds).tolist() if fixed[self._kinds == kind].mean() >= share
        ]

    def warnings(self) -> list[str]:
        bands = [
            f"the {kind} {'bend' if kind == 'H–O–H' else 'stretch'}"
            + (f" ({_BANDS_PER_CM[kind]} cm⁻¹)" if kind in _BANDS_PER_CM else "")
            for kind in self.rigid()
        ]
        said = (
            f"The trajectory has constrained bonds. Their bands are missing from its spectrum: {', '.join(bands)}. "
            "The relaxation is still valid; for the infrared, run without constraints, with steps of 0.5 fs."
        )
        return [said] if bands else []
