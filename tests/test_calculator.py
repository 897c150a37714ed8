from copy import deepcopy

import ase.io
import numpy as np
import pytest
import torch
from ase import Atoms, units
from ase.build import molecule
from ase.calculators.calculator import PropertyNotImplementedError
from ase.calculators.emt import EMT
from ase.calculators.lj import LennardJones
from ase.md.verlet import VelocityVerlet
from ase.vibrations import Infrared
from hypothesis import given
from hypothesis import strategies as st
from molecules import from_smiles, liquid, skewed_mixture
from scipy.spatial.transform import Rotation

from ase_ead import EADCalculator, EADError
from ase_ead.chemistry import Topology
from ase_ead.network import Evaluator

seeds = st.integers(0, 2**31)
boundaries = st.sampled_from([(1, 1, 1), (1, 1, 0), (0, 1, 0), (0, 0, 0)])


@pytest.fixture(scope="module")
def calc():
    return EADCalculator()


def mixture(pbc=True):
    atoms = skewed_mixture()
    atoms.pbc = pbc
    return atoms


def test_water_has_its_measured_dipole_pointing_to_the_hydrogens(calc):
    """1.855 D (Clough et al., J. Chem. Phys. 59, 2254)."""
    water = molecule("H2O", calculator=calc)
    towards_hydrogens = water.positions[1:].mean(axis=0) - water.positions[0]
    along = water.get_dipole_moment() @ towards_hydrogens / np.linalg.norm(towards_hydrogens)
    assert along / units.Debye == pytest.approx(1.855, abs=0.2)


def test_a_liquid_has_the_dipole_of_dft(calc):
    atoms = liquid()
    np.testing.assert_allclose(calc.get_dipole_moment(atoms), atoms.info["reference_dipole"], atol=0.1)


def test_atomic_and_molecular_dipoles_add_up(calc):
    atoms = mixture()
    atomic = calc.get_atomic_dipoles(atoms)
    expected = [atomic[:8].sum(axis=0), atomic[8:11].sum(axis=0), atomic[11:].sum(axis=0)]
    np.testing.assert_allclose(calc.get_molecular_dipoles(atoms), expected, atol=1e-12)
    np.testing.assert_allclose(calc.get_dipole_moment(atoms), atomic.sum(axis=0), atol=1e-12)


@given(seeds, boundaries, st.booleans())
def test_eads_follow_symmetry_operations_images_and_order(calc, seed, pbc, mirror):
    rng, atoms = np.random.default_rng(seed), mixture(pbc)
    turn, order = Rotation.random(rng=rng).as_matrix() * (-1 if mirror else 1), rng.permutation(len(atoms))
    images = (rng.integers(-30, 30, (len(atoms), 3)) * pbc) @ atoms.cell
    positions = (atoms.positions + images + rng.normal(0, 100, 3)) @ turn.T
    moved = Atoms(atoms.numbers[order], positions[order], cell=atoms.cell @ turn.T, pbc=pbc)
    expected = calc.get_atomic_dipoles(atoms)[order] @ turn.T
    # A wire's distant images lie on a square grid, which does not turn with it.
    tolerance = 2e-4 if sum(pbc) == 1 else 2e-5
    np.testing.assert_allclose(calc.get_atomic_dipoles(moved), expected, atol=tolerance)


def test_any_cell_of_the_lattice_gives_the_same_eads(calc):
    atoms, sheared = mixture(), mixture()
    sheared.cell = np.array([[1, 0, 0], [7, 1, 0], [-5, 9, 1]]) @ atoms.cell
    sheared.wrap()
    expected = calc.get_atomic_dipoles(atoms)
    np.testing.assert_allclose(calc.get_atomic_dipoles(sheared), expected, atol=1e-5)
    np.testing.assert_allclose(
        calc.get_atomic_dipoles(atoms * (2, 1, 3)), np.tile(expected, (6, 1)), atol=1e-5
    )


@pytest.mark.parametrize("pbc", [(1, 1, 1), (1, 1, 0), (1, 0, 0)])
def test_a_large_box_gives_the_isolated_answer(calc, pbc):
    cluster, boxed = mixture(False), mixture(pbc)
    boxed.cell = [60, 60, 60]
    np.testing.assert_allclose(calc.get_dipole_moment(boxed), calc.get_dipole_moment(cluster), atol=1e-3)


def test_molecules_polarise_each_other_beyond_the_cutoff(calc):
    """Head to tail, each water gains α 2μ/r³, with the measured α = 1.45 Å³ (CRC Handbook)."""
    water = molecule("H2O")
    pair = water + water
    pair.positions[3:, 2] += 7.0
    alone = calc.get_dipole_moment(water)[2]
    gained = calc.get_dipole_moment(pair)[2] / 2 - alone
    assert gained == pytest.approx(1.45 * 2 * alone / 7.0**3, rel=0.5)


@pytest.mark.parametrize("pbc", [(1, 1, 1), (1, 1, 0), (0, 0, 0)])
def test_born_charges_are_finite_differences(calc, pbc):
    atoms = mixture(pbc)
    exact = Evaluator(calc.model, Topology.from_atoms(atoms), dtype=torch.float64)
    steps = 1e-4 * np.eye(atoms.positions.size).reshape(-1, len(atoms), 3)
    cells = np.broadcast_to(atoms.cell, (len(steps), 3, 3))
    plus, minus = (exact.atomic_dipoles(atoms.positions + s, cells).sum(axis=1) for s in (steps, -steps))
    expected = ((plus - minus) / 2e-4).reshape(-1, 3, 3).transpose(0, 2, 1)
    assert np.abs(expected - expected.transpose(0, 2, 1)).max() > 0.05
    assert np.abs(expected.sum(axis=0)).max() < 1e-5
    np.testing.assert_allclose(calc.get_born_charges(atoms), expected, atol=2e-4)


def test_born_charges_of_a_perfect_benzene_ring_have_its_symmetry(calc):
    angles = np.arange(6) * np.pi / 3
    ring = np.column_stack([np.cos(angles), np.sin(angles), np.zeros(6)])
    charges = calc.get_born_charges(Atoms("C6H6", np.vstack([1.39 * ring, 2.48 * ring])))
    turn = Rotation.from_euler("z", 60, degrees=True).as_matrix()
    np.testing.assert_allclose(charges[[1, 7]], turn @ charges[[0, 6]] @ turn.T, atol=1e-4, equal_nan=False)
    assert np.abs(charges.sum(axis=0)).max() < 1e-12


def test_the_dipole_is_smooth_where_a_neighbour_crosses_the_cutoff(calc):
    pair = molecule("H2O") + molecule("H2O")
    pair.positions[3:, 0] += 5.0
    exact = Evaluator(calc.model, Topology.from_atoms(pair), dtype=torch.float64)
    shift = np.zeros((6, 3))
    shift[3:, 0] = 1e-6
    inside, outside = (exact.born_charges(pair.positions + s, pair.cell.array) for s in (-shift, shift))
    np.testing.assert_allclose(inside, outside, atol=1e-6)


def test_one_calculator_serves_isomers_and_leaves_the_atoms_alone(calc):
    ethanol, ether = from_smiles("CCO"), from_smiles("COC")
    ether = ether[[0, 2, 1, *range(3, 9)]]
    before = ether.copy()
    calc.get_dipole_moment(ethanol)
    calc.get_atomic_dipoles(ether)[:] = 0
    np.testing.assert_allclose(calc.get_atomic_dipoles(ether), EADCalculator().get_atomic_dipoles(ether))
    assert ether == before


def test_atoms_can_be_copied_with_their_calculator(calc):
    water = molecule("H2O", calculator=calc)
    expected = calc.get_molecular_dipoles(water)
    np.testing.assert_allclose(deepcopy(water).calc.get_molecular_dipoles(water), expected)


def test_forces_pass_through_without_the_model():
    atoms, reference = mixture(), mixture()
    atoms.calc, reference.calc = EADCalculator(forces=LennardJones()), LennardJones()
    assert atoms.get_potential_energy() == reference.get_potential_energy()
    np.testing.assert_array_equal(atoms.get_forces(), reference.get_forces())
    np.testing.assert_array_equal(atoms.get_stress(), reference.get_stress())
    assert "dipole" not in atoms.calc.results


def test_forces_without_a_force_calculator_say_what_to_do(calc):
    with pytest.raises(PropertyNotImplementedError, match="forces="):
        molecule("H2O", calculator=calc).get_forces()


def test_infrared_intensities_are_those_of_the_born_charges(tmp_path):
    water = molecule("H2O", calculator=EADCalculator(forces=EMT()))
    infrared = Infrared(water, name=tmp_path / "ir", delta=0.005)
    infrared.run()
    infrared.read()
    modes = np.array([infrared.get_mode(index) for index in range(9)])
    expected = (np.einsum("iab,kib->ka", water.calc.get_born_charges(water), modes) ** 2).sum(axis=1)
    np.testing.assert_allclose(infrared.intensities, expected / units.Debye**2, rtol=0.01, atol=1e-3)


@pytest.mark.parametrize("suffix", ["extxyz", "traj", "db"])
def test_results_can_be_written_after_any_request(tmp_path, suffix):
    atoms = mixture()
    atoms.calc = EADCalculator(forces=EMT())
    atoms.calc.get_atomic_dipoles(atoms)
    properties = atoms.get_properties(["dipole", "born_effective_charges", "energy"])
    np.testing.assert_array_equal(properties["born_effective_charges"], atoms.calc.get_born_charges(atoms))
    ase.io.write(tmp_path / f"out.{suffix}", atoms)
    back = ase.io.read(tmp_path / f"out.{suffix}")
    np.testing.assert_allclose(back.get_dipole_moment(), properties["dipole"])
    assert back.get_potential_energy() == pytest.approx(properties["energy"])


def test_a_trajectory_holds_each_frames_own_dipole(tmp_path, calc):
    water = molecule("H2O", calculator=EADCalculator(forces=EMT()))
    dynamics = VelocityVerlet(water, 0.2 * units.fs)
    with ase.io.Trajectory(tmp_path / "md.traj", "w", water, properties=["dipole", "forces"]) as trajectory:
        dynamics.attach(trajectory.write)
        dynamics.run(3)
    frames = ase.io.read(tmp_path / "md.traj", ":")
    assert len(frames) == 4
    for frame in frames:
        np.testing.assert_allclose(frame.get_dipole_moment(), calc.get_dipole_moment(frame), atol=1e-6)


def test_a_broken_bond_is_named_and_leaves_no_stale_result(calc):
    water = molecule("H2O", calculator=calc)
    water.get_dipole_moment()
    water.positions[2, 1] -= 1.0
    for _ in range(2):
        with pytest.raises(EADError, match="bond between atoms O0, H2 has broken"):
            water.get_dipole_moment()


def test_a_charge_set_after_a_calculation_is_refused(calc):
    water = molecule("H2O", calculator=calc)
    water.get_dipole_moment()
    water.info["charge"] = -1
    with pytest.raises(EADError, match="charge of -1"):
        water.get_dipole_moment()


def test_limits_and_devices_are_refused_by_name(calc):
    with pytest.raises(EADError, match="over the limit of 10000 for Born charges"):
        calc.get_born_charges(mixture() * (9, 9, 8))
    cluster = Atoms("H2" * 5001, [[3.0 * (k // 2), 0, 0.74 * (k % 2)] for k in range(10_002)])
    with pytest.raises(EADError, match="structures without a cell: 10000 atoms"):
        calc.get_dipole_moment(cluster)
    with pytest.raises(EADError, match="remove vacuum, or set pbc=False"):
        calc.get_dipole_moment(molecule("H2O", cell=[500] * 3, pbc=True))
    with pytest.raises(EADError, match="device 'abacus' is not available"):
        EADCalculator(device="abacus")


def test_the_current_is_the_born_charges_times_the_velocities(calc):
    atoms = mixture()
    with pytest.raises(EADError, match="needs velocities"):
        calc.get_dipole_current(atoms)
    atoms.set_velocities(np.zeros((len(atoms), 3)))
    assert not calc.get_dipole_current(atoms).any()
    atoms.set_momenta(
        np.random.default_rng(0).normal(0, 0.16, (len(atoms), 3)) * atoms.get_masses()[:, None] ** 0.5
    )
    expected = np.einsum("iab,ib->a", calc.get_born_charges(atoms), atoms.get_velocities())
    np.testing.assert_allclose(calc.get_dipole_current(atoms), expected, atol=1e-3 * np.linalg.norm(expected))
