"""Force-field tables to an OpenMM System. Real atoms come first, then the massless sites."""

from math import radians

import numpy as np
import openmm
from ase.data import atomic_masses

from ase_ead.liquids.composition import Components, molecules_of
from ase_ead.liquids.parameters import COULOMB_14, LENNARD_JONES_14, Parameters

NM = 0.1  # per Å
KJ = 4.184  # per kcal
MAX_CUTOFF = 9.0  # Å
SWITCH_WIDTH = 1.0  # Å over which Lennard-Jones forces fade, so that the cutoff heats nothing
EWALD_TOLERANCE = 5e-4


def cutoff_for(edge: float, *, share: float = 0.495) -> float:
    return min(MAX_CUTOFF, share * edge)


def create_system(components: Components, edge: float, cutoff: float) -> openmm.System:
    """A periodic cube with PME and the Lennard-Jones tail correction, and no constraints. Lengths in Å."""
    system = openmm.System()
    system.setDefaultPeriodicBoxVectors(*np.eye(3) * edge * NM)
    nonbonded = openmm.NonbondedForce()
    nonbonded.setNonbondedMethod(nonbonded.PME)
    nonbonded.setCutoffDistance(cutoff * NM)
    nonbonded.setUseSwitchingFunction(True)
    nonbonded.setSwitchingDistance((cutoff - SWITCH_WIDTH) * NM)
    nonbonded.setEwaldErrorTolerance(EWALD_TOLERANCE)
    placed = []
    for solvent in molecules_of(components):
        placed.append((system.getNumParticles(), solvent.parameters))
        for number, (charge, sigma, epsilon) in zip(solvent.numbers, solvent.parameters.atoms, strict=True):
            system.addParticle(atomic_masses[number])
            nonbonded.addParticle(charge, sigma * NM, epsilon * KJ)
    for first, parameters in placed:
        _add_exceptions(nonbonded, parameters, first)
        _add_sites(system, nonbonded, parameters, first)
    for force in (*_bonded_forces(placed), nonbonded):
        system.addForce(force)
    return system


def _add_exceptions(nonbonded: openmm.NonbondedForce, parameters: Parameters, first: int) -> None:
    for i, j, bonds in parameters.neighbours():
        (q1, sigma1, epsilon1), (q2, sigma2, epsilon2) = parameters.atoms[i], parameters.atoms[j]
        charges = (bonds == 3) * COULOMB_14 * q1 * q2
        epsilon = (bonds == 3) * LENNARD_JONES_14 * (epsilon1 * epsilon2) ** 0.5
        nonbonded.addException(first + i, first + j, charges, (sigma1 + sigma2) / 2 * NM, epsilon * KJ)


def _add_sites(
    system: openmm.System, nonbonded: openmm.NonbondedForce, parameters: Parameters, first: int
) -> None:
    for *atoms, weight, charge in parameters.sites:
        parents = [first + atom for atom in atoms]
        site = system.addParticle(0.0)
        system.setVirtualSite(site, openmm.ThreeParticleAverageSite(*parents, 1 - 2 * weight, weight, weight))
        nonbonded.addParticle(charge, 0.0, 0.0)
        for parent in parents:
            nonbonded.addException(site, parent, 0.0, 0.0, 0.0)


def _bonded_forces(placed: list[tuple[int, Parameters]]) -> list[openmm.Force]:
    bonds, angles = openmm.HarmonicBondForce(), openmm.HarmonicAngleForce()
    torsions = openmm.PeriodicTorsionForce()
    morse = openmm.CustomBondForce("depth * (1 - exp(-beta * (r - r0)))^2")
    for name in ("depth", "beta", "r0"):
        morse.addPerBondParameter(name)
    for first, parameters in placed:
        for i, j, stiffness, length in parameters.bonds:
            bonds.addBond(first + i, first + j, length * NM, 2 * stiffness * KJ / NM**2)
        for i, j, depth, beta, length in parameters.morse:
            morse.addBond(first + i, first + j, (depth * KJ, beta / NM, length * NM))
        for *atoms, stiffness, angle in parameters.angles:
            angles.addAngle(*(first + atom for atom in atoms), radians(angle), 2 * stiffness * KJ)
        for *atoms, height, periods, phase in parameters.torsions:
            torsions.addTorsion(*(first + atom for atom in atoms), periods, radians(phase), height * KJ)
    return [bonds, morse, angles, torsions]
