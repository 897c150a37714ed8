"""What the model says of itself, on its way to the user."""

import json
from dataclasses import replace

import ase.io
import numpy as np
import pytest
import torch
from molecules import DATA
from test_observer import drifting, verlet
from test_recorder import OPTIONS, feed, table, waters
from test_run import COMMAND
from typer.testing import CliRunner

from ase_ead import DielectricObserver
from ase_ead.cli import app
from ase_ead.engines.recorder import Recorder
from ase_ead.errors import UnfamiliarChemistry
from ase_ead.network import load_model, save_model
from ase_ead.network.uncertainty import ErrorModel

NEW = "H2O has groups that no training molecule has"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """It knows only methane, and expects an error of 0.01 e·Å on every atom, so 0.01 √N on a cell."""
    plain, path = load_model(DATA / "model_1.safetensors"), tmp_path_factory.mktemp("model") / "m.safetensors"
    errors = ErrorModel(plain.network.architecture.channels).float().requires_grad_(False)
    errors.second.zero_()
    errors.offsets.fill_(torch.tensor(0.01**2).log())
    save_model(path, replace(plain, errors=errors, info=replace(plain.info, groups=["C4(H1,H1,H1,H1)"])))
    return path


@pytest.mark.filterwarnings("error::ase_ead.errors.UnfamiliarChemistry")
def test_a_run_gives_the_error_and_the_command_everywhere_and_after_resuming(model, tmp_path):
    arguments = [*COMMAND, "--ps", "0.02", "--out", str(tmp_path), "--model", str(model)]
    first = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert first.stderr.count(NEW) == 1
    again = CliRunner().invoke(app, arguments, catch_exceptions=False)  # evaluates no frame
    summary = json.loads((tmp_path / "summary.json").read_text())
    spread = (table(tmp_path / "dipoles.csv")[:, 2:5] ** 2).sum(axis=1).mean() ** 0.5
    assert summary["model_error"] == pytest.approx(0.09, rel=1e-4)
    assert summary["model_error_share"] == pytest.approx(0.09 / spread, rel=1e-4)
    assert summary["force_field"]["model_error"] is None and NEW in summary["unfamiliar"][0]
    for text in (first.stdout, again.stdout, (tmp_path / "report.html").read_text(encoding="utf-8")):
        assert NEW in text and "`ase-ead finetune water --temperature 300 --out tuned.safetensors`" in text
        assert "0.09 e·Å by the model" in text


def test_a_recorder_leaves_a_structure_to_fine_tune_on(model, tmp_path, no_drawing):
    recorder = Recorder(waters(0), tmp_path / "my run", model=model, **OPTIONS)
    with pytest.warns(UnfamiliarChemistry):
        feed(recorder, range(40))
        result = recorder.close()
    assert f"ase-ead finetune '{tmp_path}/my run/structure.extxyz' --out" in result.summary["warnings"][0]
    assert result.summary["model_error"] == pytest.approx(0.01 * 6**0.5, rel=1e-4)
    np.testing.assert_allclose(
        ase.io.read(tmp_path / "my run/structure.extxyz").positions, waters(0).positions, atol=1e-7
    )


def test_the_observer_gives_both(model):
    observer = DielectricObserver(dyn := verlet(drifting()), 300, model=model)
    with pytest.warns(UnfamiliarChemistry, match="ase-ead finetune"):
        dyn.run(40)
    assert NEW in observer.unfamiliar[0] and "Dipole error: 0.024 e·Å" in repr(observer.spectrum())
