"""From a stream of cell dipoles to ε(ω), with standard errors, in bounded memory."""

from ase_ead.dielectric.accumulator import DielectricAccumulator
from ase_ead.dielectric.spectrum import Spectrum

__all__ = ["DielectricAccumulator", "Spectrum"]
