"""`ase-ead run --replicas`, on local processes and on a real Dask cluster."""

import json
import os
import shutil
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster
from test_run import SMALL, contents, table

from ase_ead import DielectricAccumulator, EADError
from ase_ead.dielectric.archive import read_archive, write_archive
from ase_ead.liquids import Liquid
from ase_ead.workflows import run_replicas
from ase_ead.workflows.run import run_liquid

pytestmark = pytest.mark.usefixtures("no_drawing")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Two workers on loopback, which start elsewhere than the runs and so cannot see their folders."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("workers"))
        options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": 0}
        cluster = LocalCluster(n_workers=2, threads_per_worker=1, **options)
    with cluster, Client(cluster, set_as_default=False) as connected:
        yield connected


@pytest.fixture(autouse=True)
def short_rounds(monkeypatch, tmp_path):
    monkeypatch.setattr(run_replicas, "ROUND_SIZE", 81 * 80)  # 20 frames
    monkeypatch.chdir(tmp_path)


def run(client, **options):
    return run_liquid(["water"], out="run", scheduler=client.scheduler.address, **SMALL | options)


def assert_pooled(frames):
    """Each replica has each of its frames once, and the spectra are those of all of them."""
    summary = json.loads(Path("run/summary.json").read_text())
    assert summary["frames"] == sum(frames)
    for kind in ("", "force-field"):
        whole, firsts = DielectricAccumulator(2, 300, summary["eps_inf"], zero_mean=True), set()
        for replica, count in zip(summary["replicas"], frames, strict=True):
            rows = table(Path("run", replica["folder"], kind, "dipoles.csv"))
            assert rows[:, 0].tolist() == [4 * (k + 1) for k in range(count)]
            assert (
                np.abs(np.diff(rows[:, 2:5], axis=0)).max() < 0.6
            )  # another configuration would differ by more
            one = DielectricAccumulator(2, 300, summary["eps_inf"], zero_mean=True)
            one.extend(rows[:, 2:5], rows[:, 5])
            whole.merge(one)
            firsts.add(tuple(rows[0]))
        assert len(firsts) == len(frames)
        found, expected = table(Path("run", kind, "spectrum.csv")), whole.spectrum()
        np.testing.assert_allclose(found[:, 1:3] @ [1, 1j], expected.epsilon, atol=1e-4)
        np.testing.assert_allclose(found[:, 3:5] @ [1, 1j], expected.epsilon_error, atol=1e-4)


def test_replicas_extend_resume_and_outlive_one_that_breaks(client):
    run_liquid(["water"], ps=0.02, out="run", **SMALL)
    before = Path("run/dipoles.csv").read_bytes()

    def interrupt(progress):
        if progress.stage == "Running" and progress.done > 0.03:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(client, ps=0.06, replicas=3, progress=interrupt)
    assert not json.loads(Path("run/summary.json").read_text())["finished"]
    run(client, ps=0.06)  # the folder remembers its replicas
    assert_pooled([30, 30, 30])
    assert Path("run/dipoles.csv").read_bytes().startswith(before)

    state = read_archive(path := "run/replicas/2/checkpoint.npz", "checkpoint")
    state["md/velocities"][1] += 12 * (state["md/positions"][1] - state["md/positions"][0])  # some 70 eV
    write_archive(path, "checkpoint", state)
    result = run(client, ps=0.08)
    assert_pooled([40, 30, 40])
    assert result.summary["warnings"][-1].startswith("In run/replicas/2: At step 124")

    run_liquid(["water"], ps=0.02, out="run", overwrite=True, **SMALL)
    assert not Path("run/replicas").exists()


def test_replicas_share_a_simulated_density_and_converge_together(client, monkeypatch):
    verdicts = iter([False, True])  # a real run to 5 % would take hours
    monkeypatch.setattr(run_replicas, "known_well", lambda _: next(verdicts))
    monkeypatch.setattr(run_replicas, "_SHORTEST_COARSE_ROUND_PS", 0.2)
    options = {
        "atoms": 90,
        "equilibration_ps": 0,
        "until_converged": True,
        "scheduler": client.scheduler.address,
    }
    result = run_liquid(["water:12", "methanol:1"], ps=0.02, out="run", replicas=2, **options)
    first, second = (Liquid.load(f"run/{place}/liquid.json").atoms for place in (".", "replicas/2"))
    assert result.summary["density_source"].startswith("simulated")
    assert first.get_volume() == pytest.approx(second.get_volume(), rel=1e-12)
    assert np.abs(first.positions - second.positions).max() > 1
    assert [replica["duration_ps"] for replica in result.summary["replicas"]] == [0.1, 0.1]
    assert table("run/replicas/2/dipoles-coarse.csv")[:, 1].tolist() == [100]


def test_a_killed_worker_changes_nothing(client):
    def kill():
        while not (busy := [worker for worker, keys in client.processing().items() if keys]):
            time.sleep(0.01)
        os.kill(pids[busy[0]], signal.SIGKILL)
        killed.append(busy[0])

    def watch(progress):
        if progress.stage == "Running" and not killer.ident:
            killer.start()

    pids, killed, killer = client.run(os.getpid), [], threading.Thread(target=kill, daemon=True)
    run(client, ps=0.04, replicas=2, progress=watch)
    assert killed
    assert_pooled([20, 20])
    shutil.move("run", "cluster")
    run_liquid(["water"], ps=0.04, out="run", replicas=2, jobs=1, **SMALL)
    for name in ("dipoles.csv", "replicas/2/dipoles.csv"):
        np.testing.assert_allclose(table(Path("cluster", name)), table(Path("run", name)), atol=1e-3)


def test_a_workers_error_reaches_the_user_and_nothing_is_written(client, tmp_path):
    with pytest.raises(EADError, match=r"The box would be .* wide"):
        run(client, ps=0.02, replicas=2, atoms=51)
    assert not contents(tmp_path)
