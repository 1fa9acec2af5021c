"""A real Dask scheduler and workers on loopback, each worker in a separate directory."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

import harness
from harness.models.transformer.toy import build_toy_model

GRID_SWEEP = ["sweep", "--task", "toy", "--arch", "counting", "--sampler", "grid", "--seeds", "2"]
GRID_SWEEP += ["--set", "pause=0.05", "--set", "smoothing=1,2,3,4,5,6"]
LOOPBACK_OPTIONS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def cluster(service, free_port, tmp_path):
    port = free_port()
    service("dask", "scheduler", "--port", port, *LOOPBACK_OPTIONS, port=port)
    address = f"tcp://127.0.0.1:{port}"

    def start_worker(name):
        log = tmp_path / name
        log.touch()
        environment = {"EPOCH_LOG": str(log), "XDG_CACHE_HOME": str(tmp_path / f"{name}-cache")}
        options = ["--nthreads", "1", "--no-nanny", "--local-directory", "."]
        return service("dask", "worker", address, *options, *LOOPBACK_OPTIONS, env=environment), log

    return address, start_worker


def list_trial_results(workspace_root):
    runs = harness.runs("toy", workspace=workspace_root)
    return sorted((str(run.params), run.state, run.val_f1) for run in runs.itertuples())


def test_results_equal_local_ones_when_workers_join_and_die(
    cluster, cli, in_process_cli, workspace_root, new_workspace, wait_until
):
    address, start_worker = cluster
    first, first_log = start_worker("first")
    process = cli.start(*GRID_SWEEP, "--cluster", address, cwd=workspace_root)
    wait_until(lambda: len(first_log.read_text().split()) > 8)
    os.killpg(first.pid, signal.SIGKILL)
    # Workers that join later get the texts and the plugin from the scheduler, not from the disk.
    texts_paths = list(workspace_root.glob(".harness/.draft-*/" + "?" * 16))
    assert len(texts_paths) == 1 + 5  # the training split, and each fold's part of it
    for path in texts_paths:
        path.unlink()
    logs = [start_worker(name)[1] for name in ("second", "third")]
    _, stderr = process.communicate(timeout=300)
    assert process.returncode == 0, stderr
    assert all(log.read_text() for log in logs)

    local_workspace = new_workspace()
    [row] = in_process_cli.json(*GRID_SWEEP, cwd=local_workspace)
    assert list_trial_results(workspace_root) == list_trial_results(local_workspace)
    assert harness.leaderboard(workspace=workspace_root).test_f1[0] == row["test_f1"]


def test_dry_run_measures_time_on_cluster_workers(cluster, in_process_cli, workspace_root):
    address, start_worker = cluster
    _, log = start_worker("only")
    [row] = in_process_cli.json(*GRID_SWEEP, "--cluster", address, "--dry-run", cwd=workspace_root)
    assert row["seconds"] > 0 and len(log.read_text().split()) == 2


def test_vectors_are_sent_to_a_worker_without_file_access(
    cluster, cli, workspace_root, tmp_path, wait_until
):
    address, start_worker = cluster
    (workspace_root / "vectors.txt").write_text("awful -1 0.5\nlovely 1 0.5\n")
    arguments = ["sweep", "--task", "toy", "--arch", "bilstm", "--trials", "1"]
    arguments += ["--embeddings", "vectors.txt"]
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    process = cli.start(
        *arguments, "--seeds", "0", "--cluster", address, cwd=workspace_root, env=environment
    )
    wait_until(lambda: "no worker yet" in process.stderr.readline())
    shutil.rmtree(tmp_path / "cache")
    (workspace_root / "vectors.txt").unlink()
    start_worker("only")
    process.communicate(timeout=300)
    assert list(harness.runs("toy", workspace=workspace_root).state) == ["complete"]


def test_unreachable_scheduler_raises(sweep, free_port, monkeypatch):
    monkeypatch.setattr("harness.execution.cluster.CONNECT_TIMEOUT_SECONDS", 1)
    with pytest.raises(harness.HarnessError, match="No Dask scheduler"):
        sweep(cluster=f"tcp://127.0.0.1:{free_port()}")


@pytest.mark.parametrize("cache_is_writable", [True, False])
def test_workers_on_one_machine_get_different_ranks(tmp_path, cache_is_writable):
    code = "from harness.execution.ranks import *; print(acquire_local_rank()[0]); input()"
    if not cache_is_writable:
        (tmp_path / "cache").touch()
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "TMPDIR": str(tmp_path)}
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": environment}
    workers = [subprocess.Popen([sys.executable, "-u", "-c", code], **options) for _ in range(2)]
    assert {int(worker.stdout.readline()) for worker in workers} == {0, 1}
    for worker in workers:
        worker.communicate(b"\n")


def test_a_worker_caches_encoder_states_on_its_own_disk(cluster, sweep, reviews, tmp_path):
    address, start_worker = cluster
    start_worker("first")
    for part in build_toy_model([text for _, text, _ in reviews(200)], layer_count=2):
        part.save_pretrained(tmp_path / "tiny")
    options = {"encoder": str(tmp_path / "tiny"), "settings": {"layers": 1, "epochs": 1}}
    rows = sweep(arch="transformer", trials=1, seeds=1, cluster=address, **options)
    assert rows.test_f1.notna().all()
    assert list(tmp_path.glob("first-cache/harness/encoder-states/*/*.arrow"))
