"""Sweeps in subprocesses that are interrupted by signals and I/O errors."""

import os
import random
import resource
import signal
import time
from collections import Counter

import psutil
import pytest

import harness

GRID_SEARCH = ["sweep", "--task", "toy", "--arch", "counting", "--sampler", "grid"]
GRID_SEARCH += ["--workers", "2", "--set", "pause=0.08", "--set", "smoothing=1,2,3,4"]
GRID_SWEEP = [*GRID_SEARCH, "--seeds", "2"]
MAX_EPOCHS = 6


def list_trial_results(workspace_root):
    runs = harness.runs("toy", workspace=workspace_root)
    return sorted((str(run.params), run.state, run.val_f1) for run in runs.itertuples())


@pytest.fixture(scope="module")
def undisturbed(new_workspace, in_process_cli):
    workspace_root = new_workspace()
    [row] = in_process_cli.json(*GRID_SWEEP, cwd=workspace_root)
    return list_trial_results(workspace_root), row["test_f1"]


@pytest.fixture
def training(cli, workspace_root, tmp_path, wait_until):
    """Starts a sweep, and returns its process and a worker once that worker is training."""
    log = tmp_path / "epochs"

    def start_sweep(*arguments):
        log.write_text("")
        environment = os.environ | {"EPOCH_LOG": str(log)}
        process = cli.start(
            *(arguments or GRID_SWEEP), cwd=workspace_root, env=environment, start_new_session=True
        )
        return process, psutil.Process(int(wait_until(lambda: log.read_text().split())[0]))

    return start_sweep


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_killed_sweep_resumes_without_losing_or_duplicating_trials(
    training, in_process_cli, workspace_root, undisturbed, mlflow_runs, wait_until, tmp_path
):
    def has_started_second_run():
        epoch_counts = Counter((tmp_path / "epochs").read_text().split())
        return max(epoch_counts.values()) > MAX_EPOCHS

    rng = random.Random(0)
    stored_trials = set()
    for stop_signal in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL):
        process, _ = training()
        wait_until(has_started_second_run)
        children = process.children(recursive=True)
        time.sleep(rng.uniform(0, 0.1))
        process.send_signal(stop_signal)
        process.communicate(timeout=300)
        assert process.returncode in (-stop_signal, 128 + stop_signal)
        wait_until(lambda: all(map(has_exited, children)), timeout=20)  # noqa: B023
        previous_trials = stored_trials
        stored_trials = set(list_trial_results(workspace_root))
        assert previous_trials < stored_trials < set(undisturbed[0])

    [row] = in_process_cli.json(*GRID_SWEEP, cwd=workspace_root)
    assert (list_trial_results(workspace_root), row["test_f1"]) == undisturbed
    _, parents, children = mlflow_runs(workspace_root)
    assert (len(parents), len(children)) == (1, 24)
    assert {run.info.status for run in parents + children} == {"FINISHED"}


def test_trial_of_a_killed_worker_is_retried(training, workspace_root, undisturbed):
    process, worker = training(*GRID_SEARCH, "--seeds", "0")
    worker.kill()
    process.communicate(timeout=300)
    assert process.returncode == 0
    assert list_trial_results(workspace_root) == undisturbed[0]


def test_running_sweep_is_listed_locks_its_task_and_exits_on_sigint(training, cli, workspace_root):
    process, worker = training("sweep", "--task", "toy", "--arch", "counting", "--set", "pause=600")
    assert "running" in set(harness.runs("toy", workspace=workspace_root).state)
    assert f"process {process.pid}" in cli(*GRID_SWEEP, cwd=workspace_root, code=2).stderr

    os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    _, stderr = process.communicate(timeout=300)
    assert process.returncode == 130
    assert "run the same command again" in stderr and "Traceback" not in stderr
    assert has_exited(worker)
    assert harness.runs("toy", workspace=workspace_root).empty
    harness.leaderboard(check=True, workspace=workspace_root)


SIGNALLED_IN_A_DESTRUCTOR = """
import signal, time

class Garbage:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

Garbage()
time.sleep(600)
"""


def test_signal_raised_in_a_destructor_still_terminates_the_command(cli, workspace_root):
    (workspace_root / "architectures" / "slow.py").write_text(SIGNALLED_IN_A_DESTRUCTOR)
    process = cli.start("sweep", "--task", "toy", "--arch", "slow", cwd=workspace_root)
    _, stderr = process.communicate(timeout=300)
    assert process.returncode == 128 + signal.SIGTERM
    assert "run the same command again" in stderr


def test_concurrent_sweeps_of_two_tasks_keep_both_rows(cli, workspace_root):
    options = ["--arch", "counting", "--trials", "3", "--seeds", "1", "--workers", "1"]
    (workspace_root / "mlflow" / "mlflow.db").unlink()  # so that they also race to create the store
    processes = [
        cli.start("sweep", "--task", task, *options, cwd=workspace_root) for task in ("toy", "demo")
    ]
    for process in processes:
        _, stderr = process.communicate(timeout=300)
        assert process.returncode == 0 and "Warning" not in stderr, stderr
    assert sorted(harness.leaderboard(check=True, workspace=workspace_root).task) == ["demo", "toy"]


def test_full_disk_raises_and_leaves_the_study_resumable(
    cli, in_process_cli, workspace_root, sweep, undisturbed
):
    sweep(trials=1, seeds=0)
    size = (workspace_root / ".harness" / "tasks" / "toy" / "studies.db").stat().st_size

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    assert (
        "Cannot store"
        in cli(*GRID_SWEEP, cwd=workspace_root, code=2, preexec_fn=limit_file_size).stderr
    )
    [row] = in_process_cli.json(*GRID_SWEEP, cwd=workspace_root)
    assert (row["trials"], row["test_f1"]) == (24, undisturbed[1])
