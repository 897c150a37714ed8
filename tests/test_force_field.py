"""Energies against other implementations, and parameterisation with AmberTools."""

import dataclasses
import shutil
import sys
from pathlib import Path

import numpy as np
import openmm
import pytest
from openmm import app
from parmed.amber import AmberParm

from ase_ead import EADError
from ase_ead.liquids import amber, build_liquid, catalogue, find_solvent
from ase_ead.liquids.molecules import conformer
from ase_ead.liquids.system import create_system
from ase_ead.liquids.water import SPC_FW


def energy_and_forces(system, positions):
    """kJ/mol and kJ/mol/nm in double precision, for positions in Å."""
    context = openmm.Context(
        system, openmm.VerletIntegrator(1e-3), openmm.Platform.getPlatformByName("Reference")
    )
    context.setPositions(np.pad(positions, ((0, system.getNumParticles() - len(positions)), (0, 0))) / 10)
    context.computeVirtualSites()
    state = context.getState(energy=True, forces=True)
    return state.getPotentialEnergy()._value, state.getForces(asNumpy=True)._value[: len(positions)]


def in_vacuum(solvent, count):
    system = create_system([(solvent, count)], 30, 9)
    nonbonded = next(force for force in system.getForces() if isinstance(force, openmm.NonbondedForce))
    nonbonded.setNonbondedMethod(nonbonded.NoCutoff)
    return system


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / name)


# Linear angles, impropers, rings with shared 1-4 pairs, several terms on one torsion, sulfur.
@pytest.mark.needs("antechamber")
@pytest.mark.parametrize(
    "name", ["phenylacetylene", "methyl benzoate", "ethanol", "sulfolane", "nitromethane"]
)
def test_catalogue_matches_openmms_reading_of_amber_files(name, tmp_path):
    solvent = find_solvent(name)
    parm = AmberParm(str(amber.write_prmtop(conformer(solvent.smiles), tmp_path))) * 2
    for atom, (charge, *_) in zip(parm.atoms, solvent.parameters.atoms * 2, strict=True):
        assert charge == pytest.approx(atom.charge, abs=0.01)
        atom.charge = charge
    parm.save(str(tmp_path / "dimer.prmtop"))
    reference = app.AmberPrmtopFile(str(tmp_path / "dimer.prmtop")).createSystem()
    first = np.array(solvent.positions)
    positions = np.concatenate([first, first + np.array([0, 0, np.ptp(first[:, 2]) + 2.5])])
    positions += np.random.default_rng(0).normal(0, 0.08, positions.shape)
    energy, forces = energy_and_forces(in_vacuum(solvent, 2), positions)
    expected_energy, expected_forces = energy_and_forces(reference, positions)
    assert energy == pytest.approx(expected_energy, abs=0.01)
    assert forces == pytest.approx(expected_forces, abs=0.2)


def test_no_torsion_runs_through_a_linear_angle():
    for solvent in catalogue().values():
        linear = {frozenset(row[:3]) for row in solvent.parameters.angles if row[-1] > 170}
        for row in solvent.parameters.torsions:
            assert not linear & {frozenset(row[:3]), frozenset(row[1:4])}


def test_water_dimer_follows_the_published_equations():
    # González and Abascal, J. Chem. Phys. 135, 224516 (2011), table I, in kJ/mol and Å.
    dimer = np.array(
        [[[0, 0, 0], [0.98, 0, 0], [-0.25, 0.9, 0]], [[2.8, 0, 0], [3.2, -0.4, 0.8], [3.1, -0.4, -0.8]]]
    )
    arms = dimer[:, 1:] - dimer[:, :1]
    lengths = np.linalg.norm(arms, axis=2)
    angles = np.arccos((arms[:, 0] * arms[:, 1]).sum(axis=1) / lengths.prod(axis=1))
    expected = (432.581 * (1 - np.exp(-2.287 * (lengths - 0.9419))) ** 2).sum()
    expected += (367.81 / 2 * (angles - np.radians(107.4)) ** 2).sum()
    expected += 4 * 0.7749 * ((3.1644 / 2.8) ** 12 - (3.1644 / 2.8) ** 6)
    sites = dimer.copy()
    sites[:, 0] += 0.13194 * arms.sum(axis=1)
    charges = 0.5564 * np.array([-2, 1, 1])
    expected += 1389.3546 * charges @ (1 / np.linalg.norm(sites[0][:, None] - sites[1], axis=2)) @ charges
    water = find_solvent("water")
    assert energy_and_forces(in_vacuum(water, 2), dimer.reshape(6, 3))[0] == pytest.approx(expected, abs=1e-3)
    assert water.parameters.dipole_charges() @ dimer[1] == pytest.approx(charges @ sites[1])


def test_another_water_model_is_one_argument():
    water = dataclasses.replace(find_solvent("water"), parameters=SPC_FW)
    liquid = build_liquid([water], atoms=90, equilibration_ps=0.4)
    assert liquid.force_field == "SPC/Fw"
    lengths = np.linalg.norm(liquid.atoms.positions[1::3] - liquid.atoms.positions[::3], axis=1)
    assert lengths.mean() == pytest.approx(1.031, abs=0.015)  # Wu, Tepper and Voth (2006), in the liquid


@pytest.mark.needs("antechamber")
def test_a_new_molecule_needs_ambertools_once(cache, monkeypatch, tmp_path):
    # Not on PATH, but beside the interpreter, as in a conda environment that was never activated.
    monkeypatch.setattr(sys, "executable", str(Path(shutil.which("antechamber")).with_name("python")))
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    monkeypatch.delenv("AMBERHOME", raising=False)
    solvent = find_solvent("acrylonitrile")
    assert solvent.smiles == "C=CC#N"
    assert solvent.density_g_cm3 == pytest.approx(0.801, abs=0.005)  # handbook value at 25 °C
    assert abs(sum(solvent.parameters.dipole_charges())) < 1e-10

    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_solvent("N#CC=C") == solvent


def test_missing_ambertools_is_explained(cache, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(EADError, match=r"needs AmberTools; install it with `conda install"):
        find_solvent("CCCF")


@pytest.mark.needs("antechamber")
def test_a_molecule_that_gaff_lacks_is_refused(cache):
    with pytest.raises(EADError, match="GAFF2 has no parameters"):
        find_solvent("Cl")


@pytest.mark.needs("antechamber")
def test_an_unmeasured_liquid_gets_a_simulated_density_and_an_estimated_index(cache):
    liquid = build_liquid(["FCCOCCl"], atoms=100, equilibration_ps=0)
    assert liquid.density_source.startswith("simulated")
    assert "RDKit" in liquid.eps_inf_source
    assert 1.7 < liquid.eps_inf < 2.2  # halogenated ethers have n between 1.3 and 1.48
