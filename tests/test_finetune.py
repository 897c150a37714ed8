import operator
from dataclasses import replace

import ase.io
import numpy as np
import pytest
from ase.build import molecule
from ase.neighborlist import neighbor_list
from command import ase_ead
from hypothesis import given, settings
from hypothesis import strategies as st
from molecules import from_smiles, liquid

from ase_ead import EADError
from ase_ead.chemistry import Topology
from ase_ead.liquids import sampling
from ase_ead.network import load_model
from ase_ead.training.carving import carve
from ase_ead.workflows.finetune import finetune
from ase_ead.workflows.finetune_cells import NamedLiquid, OwnFrames


def bond_lengths(atoms):
    pairs = Topology.from_atoms(atoms).bonds
    return np.array([atoms.get_distance(i, j, mic=True) for i, j in pairs])


@settings(max_examples=4)
@given(index=st.integers(0, 2), seed=st.integers(0, 1000))
def test_a_carved_cell_has_the_molecules_and_the_density_of_the_large_one(index, seed):
    small = liquid(index)
    large = small * (3, 2, 2)
    large.wrap()
    cell = carve(Topology.from_atoms(large), large.positions, large.cell.array, np.random.default_rng(seed))
    assert 60 < len(cell) < 160
    assert len(cell) / cell.get_volume() == pytest.approx(len(large) / large.get_volume())
    assert np.abs(bond_lengths(cell)[:, None] - bond_lengths(small)).min(axis=1).max() < 1e-6
    molecules = Topology.from_atoms(cell).molecules
    i, j, distances = neighbor_list("ijd", cell, 3.0)
    assert distances[molecules[i] != molecules[j]].min() > 1.45


def test_a_rare_solute_is_carved_often_and_a_gas_gives_clusters():
    gas = molecule("H2O", cell=[12] * 3, pbc=True) * (4, 4, 4) + molecule("CH4")
    gas.positions[-5:] += 6
    topology, rng = Topology.from_atoms(gas), np.random.default_rng(0)
    pieces = [carve(topology, gas.positions, gas.cell.array, rng) for _ in range(30)]
    assert not any(piece.pbc.any() for piece in pieces)
    assert sum("C" in piece.symbols for piece in pieces) >= 10


def test_test_cells_come_from_later_frames_than_training_cells(tmp_path):
    frames = [molecule("H2") for _ in range(450)]
    for index, frame in enumerate(frames):
        frame.positions[:, 2] = 0, 0.7 + 0.0003 * index
    ase.io.write(tmp_path / "run.extxyz", frames)
    source, rng = OwnFrames([tmp_path / "run.extxyz"]), np.random.default_rng(0)
    training, test = ([np.ptp(source.task(kind, rng)[2]) for _ in range(50)] for kind in (True, False))
    assert max(training) + 0.0003 * 40 < min(test)


def test_a_named_mixture_gives_cells_of_its_ratio():
    cell = operator.call(*NamedLiquid(["water:3", "ethanol:1"], 300).task(True, np.random.default_rng(2)))
    sizes = np.bincount(Topology.from_atoms(cell).molecules)
    assert (sizes == 3).sum() / (sizes == 9).sum() == pytest.approx(3, abs=0.4)
    assert cell.info["smiles"] == "O.CCO"


def test_a_varied_force_field_that_explodes_gives_way_to_the_plain_one(monkeypatch):
    def too_stiff(solvent, rng):
        tried.append(solvent)
        bonds = [(i, j, 1000 * stiffness, length) for i, j, stiffness, length in solvent.parameters.bonds]
        return replace(solvent, parameters=replace(solvent.parameters, bonds=bonds))

    tried = []
    monkeypatch.setattr(sampling, "perturbed", too_stiff)
    cell = operator.call(*NamedLiquid(["methanol"], 300).task(True, np.random.default_rng(2)))
    assert tried and cell.info["temperature_K"] == 300


def test_the_command_lowers_the_error_of_an_unfamiliar_molecule_and_keeps_its_labels(tmp_path):
    ase.io.write(tmp_path / "hf.xyz", molecule("HF"))
    out, options = tmp_path / "hf.safetensors", ("--cells", 8, "--test-cells", 3, "--epochs", 40, "--jobs", 1)
    done = ase_ead("finetune", tmp_path / "hf.xyz", "--out", out, *options)
    errors = {row[0]: float(row[2]) for row in map(str.split, done.stdout.splitlines()[2:4])}
    assert errors["after"] < errors["before"] / 2
    assert "one structure" in done.stdout
    assert load_model(out).info.groups == ["F1(H1)", "H1(F1)"]

    labels = {path: path.stat().st_mtime_ns for path in tmp_path.glob("hf.safetensors.labels/t*/*")}
    with pytest.raises(EADError, match="--overwrite"):
        finetune([tmp_path / "hf.xyz"], out)
    with pytest.raises(EADError, match="labels of another system or seed"):
        finetune([tmp_path / "hf.xyz"], out, seed=1, overwrite=True)
    finetune([tmp_path / "hf.xyz"], out, cells=8, test_cells=3, epochs=1, overwrite=True)
    assert len(labels) == 11 and all(path.stat().st_mtime_ns == time for path, time in labels.items())


@pytest.mark.parametrize(
    ("system", "options", "message"),
    [
        (["missing.xtc"], {}, "missing.xtc"),
        (["bensene"], {}, "did you mean benzene"),
        (["water"], {"top": "water.pdb"}, "describe a trajectory"),
        (["water"], {"cells": 0}, "1 to 10,000"),
        ("water", {}, "must be a list"),
    ],
)
def test_bad_requests_are_refused_before_anything_is_written(tmp_path, system, options, message):
    with pytest.raises(EADError, match=message):
        finetune(system, tmp_path / "model", **options)
    assert not list(tmp_path.iterdir())


def test_a_polymer_is_refused():
    chain = from_smiles("C" * 50)
    with pytest.raises(EADError, match="152 atoms, over the limit"):
        carve(Topology.from_atoms(chain), chain.positions, chain.cell.array, np.random.default_rng(0))
