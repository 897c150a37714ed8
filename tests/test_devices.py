"""The GPU path, on a real one if there is one, and always on a mock that checks where each tensor is."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from mock_gpu import MockGPU
from molecules import DATA, from_smiles, liquid, skewed_mixture

from ase_ead import EADCalculator, EADError
from ase_ead.chemistry import Topology
from ase_ead.network import Evaluator, load_model
from ase_ead.network.eadnn import Architecture
from ase_ead.training.dataset import read_examples
from ase_ead.training.loop import Settings, fit

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
GPUS = pytest.mark.parametrize("gpu", [MockGPU, pytest.param(nullcontext, marks=NO_GPU)])


def slab():
    atoms = skewed_mixture()
    atoms.pbc = (1, 1, 0)
    return atoms


def test_the_mock_notices_a_tensor_left_behind():
    with MockGPU(), pytest.raises(AssertionError, match="mixes devices"):
        torch.ones(2, device="cuda") + torch.ones(2)


@GPUS
@pytest.mark.parametrize("mesh_from", [np.inf, 0])
@pytest.mark.parametrize("make", [liquid, slab, lambda: from_smiles("CC#N", 0.02)])
def test_a_gpu_gives_what_the_cpu_gives(gpu, make, mesh_from, monkeypatch):
    monkeypatch.setattr("ase_ead.network.evaluator._MESH_FROM", mesh_from)

    def results(calc):
        return (
            calc.get_atomic_dipoles(atoms),
            calc.get_born_charges(atoms),
            calc.get_bond_energies(atoms).energies,
        )

    atoms = make()
    with gpu():
        found = results(EADCalculator(device="cuda"))
    for ours, expected in zip(found, results(EADCalculator()), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-4)


@GPUS
def test_a_gpu_names_the_bad_frame(gpu):
    atoms = skewed_mixture()
    positions, cells = (
        np.repeat(atoms.positions[None], 5, axis=0),
        np.repeat(atoms.cell.array[None], 5, axis=0),
    )
    with gpu():
        evaluator = Evaluator(load_model(), Topology.from_atoms(atoms), "cuda")
        for atom, shift, message in (
            (9, np.nan, "NaN"),
            (9, 2.0, "broken"),
            (slice(8, 11), positions[0, 0] - positions[0, 8], "Overlapping"),
        ):
            spoilt = positions.copy()
            spoilt[3, atom] += shift
            with pytest.raises(EADError, match=message) as error:
                evaluator.predict(spoilt, cells)
            assert error.value.frame == 3


def test_the_host_waits_for_each_batch_and_not_for_each_frame():
    atoms, waits = liquid(), []
    for frames in (2, 20):
        with MockGPU() as gpu:
            cells = atoms.cell.array * np.linspace(1, 1.001, frames)[:, None, None]
            evaluator = Evaluator(load_model(), Topology.from_atoms(atoms), "cuda")
            evaluator.predict(np.repeat(atoms.positions[None], frames, axis=0), cells)
        waits.append(gpu.waits)
    assert 0 < waits[0] == waits[1]


@GPUS
def test_a_gpu_trains_as_the_cpu_does(gpu, tmp_path):
    examples, losses = read_examples([DATA / "labels_1.extxyz"]), []
    settings = Settings(epochs=2, architecture=Architecture(4, 4, 4, "bf"))
    for device, context in (("cpu", nullcontext), ("cuda", gpu)):
        with context():
            fit(
                examples,
                settings,
                tmp_path / device,
                torch.device(device),
                lambda _, loss: losses.append(loss),
            )
    np.testing.assert_allclose(losses[2:], losses[:2], rtol=0.05)
