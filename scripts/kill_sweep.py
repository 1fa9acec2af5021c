"""Kills a grid sweep at 50 random times, and checks that its results equal an uninterrupted run.

python scripts/kill_sweep.py
"""

import random
import shutil
import signal
import sqlite3
import sys
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

import harness

KILL_COUNT = 50
PLUGIN_PATH = Path(__file__).parent.parent / "tests" / "counting.py"
SWEEP_COMMAND = [
    sys.executable,
    "-P",
    "-m",
    "harness",
    "sweep",
    "--task",
    "demo",
    "--arch",
    "counting",
]
SWEEP_COMMAND += ["--sampler", "grid", "--workers", "2", "--set", "pause=0.1"]
SWEEP_COMMAND += ["--set", "smoothing=" + ",".join(map(str, range(1, 31)))]


def start_sweep(workspace: Path) -> psutil.Popen:
    if not workspace.exists():
        (workspace / "architectures").mkdir(parents=True)
        shutil.copy(PLUGIN_PATH, workspace / "architectures")
        (workspace / "harness.toml").touch()
    with (workspace / "output").open("w") as output:
        return psutil.Popen(SWEEP_COMMAND, cwd=workspace, stdout=output, stderr=output)


def has_finished_trial(workspace: Path) -> bool:
    """Whether the sweep has finished a trial since it was last started."""
    return "on validation" in (workspace / "output").read_text()


def interrupt_sweep(workspace: Path, rng: random.Random) -> str | None:
    """Start and kill the sweep. Return a description of the kill, or None if it finished first."""
    process = start_sweep(workspace)
    # With only a random delay, every kill on a slow machine would occur during start-up.
    if rng.random() < 0.8:
        while process.poll() is None and not has_finished_trial(workspace):
            time.sleep(0.05)
    with suppress(psutil.TimeoutExpired):
        assert process.wait(rng.uniform(0, 2)) == 0, "the sweep failed"
        return None
    children = process.children()
    stop_signal = rng.choice([signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
    description = stop_signal.name
    workers = [child for child in children if "popen_loky" in str(child.cmdline())]
    if workers and rng.random() < 0.3:
        rng.choice(workers).kill()
        time.sleep(rng.uniform(0, 1))
        description += " after killing a worker"
    with suppress(psutil.NoSuchProcess):
        children += process.children()
        process.send_signal(stop_signal)
    process.wait(30)
    _, alive = psutil.wait_procs(children, timeout=10)
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive), "a worker is orphaned"
    return description


def finish_sweep(workspace: Path) -> dict[str, list[object]]:
    assert start_sweep(workspace).wait() == 0, "the sweep failed"
    runs = harness.runs("demo", workspace=workspace)
    with closing(sqlite3.connect(workspace / "mlflow" / "mlflow.db")) as connection:
        logged_runs = sorted(connection.execute("SELECT name, status FROM runs"))
    [row] = harness.leaderboard(check=True, workspace=workspace).itertuples()
    return {
        "trials": sorted((str(run.params), run.state, run.val_f1) for run in runs.itertuples()),
        "MLflow runs": logged_runs,
        "leaderboard values": [row.trials, row.val_f1, row.test_f1],
    }


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        rng = random.Random(0)
        kill_counts = Counter[str]()
        expected = finish_sweep(Path(temporary_directory, "uninterrupted"))
        sweep_count = mid_search_count = 0
        while kill_counts.total() < KILL_COUNT:
            sweep_count += 1
            workspace = Path(temporary_directory, f"killed-{sweep_count}")
            while kill_counts.total() < KILL_COUNT and (
                description := interrupt_sweep(workspace, rng)
            ):
                kill_counts[description] += 1
                mid_search_count += has_finished_trial(workspace)
            for name, actual in finish_sweep(workspace).items():
                assert actual == expected[name], f"the {name} differ"
    print(
        f"{KILL_COUNT} kills over {sweep_count} sweeps, {mid_search_count} mid-search:",
        dict(kill_counts),
    )
    print("Identical:", ", ".join(f"{len(actual)} {name}" for name, actual in expected.items()))
