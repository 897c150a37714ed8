"""ε″ split into what molecules contribute by themselves and in pairs, by species."""

from itertools import combinations

import numpy as np
from scipy.sparse import csr_array

from ase_ead.chemistry import Topology
from ase_ead.dielectric import Spectrum
from ase_ead.dielectric.archive import Arrays
from ase_ead.dielectric.cascade import Cascade
from ase_ead.engines.species import find_species
from ase_ead.engines.stream import Dipoles
from ase_ead.errors import EADError
from ase_ead.report import Part

_GROUPS, _MOST_SPECIES = 16, 6


class Terms:
    """With M = Σ μ_m, the power P[M] is Σ P[μ_m] (self) plus the terms of pairs of molecules (cross).

    To bound memory, a species' molecules are summed into at most 16 groups, with random signs. Pairs within
    a group then cancel on average, and the groups' powers add up to the self term. Up to 16 molecules it is exact.
    """

    def __init__(self, topology: Topology, frame_interval_fs: float) -> None:
        self.names, kinds = find_species(topology)
        if len(self.names) > _MOST_SPECIES:
            raise EADError(
                f"The cell has {len(self.names)} species, and --split covers {_MOST_SPECIES}: leave it out."
            )
        members = [(kinds == kind).astype(float) for kind in range(len(self.names))]
        self._pairs = list(combinations(range(len(members)), 2))
        weights = [*members, *(members[a] + members[b] for a, b in self._pairs)]
        self._groups = []
        signs = np.random.default_rng(0).choice([-1.0, 1.0], len(kinds))
        for member in members:
            group, count = (member.cumsum() - 1) % _GROUPS, min(int(member.sum()), _GROUPS)
            self._groups.append(slice(len(weights), len(weights) + count))
            weights += [member * signs * (group == index) for index in range(count)]
        self._weights = csr_array(np.array(weights)[:, topology.molecules])
        self._cascades = [Cascade(frame_interval_fs / 1000) for _ in weights]

    def extend(self, frames: Dipoles) -> None:
        assert frames.atomic is not None
        sums = self._weights @ frames.atomic.swapaxes(0, 1).reshape(frames.atomic.shape[1], -1)
        for cascade, series in zip(self._cascades, sums, strict=True):
            cascade.push(series.reshape(-1, 3))

    def state(self) -> Arrays:
        levels = zip(*(cascade.levels for cascade in self._cascades), strict=True)
        held = {f"level{level}": np.array(samples) for level, samples in enumerate(levels)}
        return {"tallies": np.array([cascade.tally for cascade in self._cascades]), **held}

    def restore(self, state: Arrays) -> None:
        for index, cascade in enumerate(self._cascades):
            cascade.tally = state["tallies"][index].copy()
            cascade.levels = [state[f"level{level}"][index] for level in range(len(state) - 1)]

    def parts(self, spectrum: Spectrum) -> dict[str, Part]:
        """At the spectrum's frequencies. The terms of the species add up to its ε″, as do "self" and "cross"."""
        tallies = np.array([cascade.total() for cascade in self._cascades])
        count, frequency = tallies[0, :2]
        edges = np.append(0, spectrum.bandwidth_THz.cumsum())
        cells = frequency / np.maximum(count, np.finfo(float).tiny)
        power = np.array([np.histogram(cells, edges, weights=tally[2])[0] for tally in tallies])
        terms = self._terms(power)
        total = np.maximum(sum(value for value, _ in terms.values()), np.finfo(float).tiny)
        if len(self.names) > 1:
            kinds = {
                kind: [term for name, term in terms.items() if name.startswith(kind)]
                for kind in ("self", "cross")
            }
            sums = {
                kind: (np.sum([v for v, _ in of], axis=0), np.linalg.norm([e for _, e in of], axis=0))
                for kind, of in kinds.items()
            }
            terms = sums | terms
        value, error = spectrum.epsilon.imag / total, spectrum.epsilon_error.imag / total
        return {name: Part(spectrum.frequency_THz, v * value, e * error) for name, (v, e) in terms.items()}

    def _terms(self, power: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Each term's power, and the power of a single series that would have the same standard error."""
        terms = {}
        for kind, (name, groups) in enumerate(zip(self.names, self._groups, strict=True)):
            label = f" {name}" if len(self.names) > 1 else ""
            own, scatter = power[groups].sum(axis=0), np.linalg.norm(power[groups], axis=0)
            terms[f"self{label}"] = own, scatter
            terms[f"cross{label}"] = (
                power[kind] - own,
                np.hypot(power[kind], scatter) * (len(power[groups]) > 1),
            )
        for both, (a, b) in enumerate(self._pairs, len(self.names)):
            between = power[both] - power[a] - power[b]
            terms[f"cross {self.names[a]} with {self.names[b]}"] = (
                between,
                np.sqrt(2 * power[a] * power[b] + between**2 / 2),
            )
        return terms
