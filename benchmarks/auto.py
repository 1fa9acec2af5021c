"""`harness auto` against fastText's autotuner and AutoIntent, with the same time limit and splits.

    python -m venv PEERS
    PEERS/bin/pip install fasttext==0.9.3 'autointent[sentence-transformers]==0.4.0'
    python -m benchmarks.auto PEERS/bin/python --timeout 60 [TASK ...]

Tasks must be single-label. Each system runs once, alone, with an empty cache of encoder outputs.
Seconds include imports and the test predictions. Run it once beforehand to download the encoders.
"""

import argparse
import json
import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from sklearn.metrics import f1_score

import harness
from benchmarks.common import (
    CPU_COUNT,
    get_empty_cache_environment,
    measure_seconds,
    print_header,
    print_row,
    run_harness,
)
from harness.datasets.task import Task, load_task
from harness.datasets.task_file import TaskFile

PEERS = ("fastText", "AutoIntent")
TASKS = ("A", "B", "C", "edos-a", "edos-b", "edos-c", "cmsb")


def run_auto(task: Task, timeout: int) -> list[str]:
    """Return the selected system's score with the seconds taken, its name, and all scores."""
    with TemporaryDirectory() as workspace:
        options = ["--task", task.name, "--timeout", timeout, "--workspace", workspace]
        usage = run_harness("auto", *options, environment=get_empty_cache_environment(workspace))
        rows = harness.leaderboard(task=task.name, workspace=workspace)
    selected = rows[rows.selected].iloc[0]
    scores = [f"{x.system} {x.val_f1:.3f} / {x.test_f1:.3f}" for x in rows.itertuples()]
    return [f"{selected.test_f1:.3f} ({usage.seconds:.0f} s)", selected.system, ", ".join(scores)]


def run_peer(peer: str, task: Task, arguments: argparse.Namespace) -> str:
    """Return the peer's score with the seconds taken."""
    data = {
        name: {"texts": list(split.texts), "labels": split.targets.tolist()}
        for name, split in {"train": task.train, "validation": task.validation}.items()
    }
    data["test"] = {"texts": list(task.test.texts)}
    settings = {"embedder": arguments.embedder, "thread_count": CPU_COUNT}
    with TemporaryDirectory() as directory:
        input_path, output_path = Path(directory, "input.json"), Path(directory, "output.json")
        input_path.write_text(json.dumps(data | settings), encoding="ascii")
        command = [arguments.python.absolute(), "-P", Path(__file__).with_name("auto_peers.py")]
        command += [peer, str(arguments.timeout), input_path, output_path]
        environment = os.environ | get_empty_cache_environment(directory)
        seconds = measure_seconds(
            lambda: subprocess.run(
                command, cwd=directory, env=environment, stdout=subprocess.DEVNULL, check=False
            )
        )
        if not output_path.exists():  # fastText's last fit can diverge to NaN.
            return f"failed ({seconds:.0f} s)"
        predictions = json.loads(output_path.read_bytes())
    labels = range(len(task.labels))
    score = f1_score(task.test.targets, predictions, labels=labels, average="macro")
    return f"{score:.3f} ({seconds:.0f} s)"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("python", type=Path, help="the interpreter of the peers' environment")
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--timeout", type=int, default=60)
    parser.add_argument(
        "--embedder", default="sentence-transformers/all-MiniLM-L6-v2", help="AutoIntent's"
    )
    arguments = parser.parse_intermixed_args()
    print_header("Task", *PEERS, "auto", "Its selected system", "Validation / test")
    for name in arguments.tasks:
        task = load_task(TaskFile.from_name(name, harness.Workspace()))
        scores = [run_peer(peer, task, arguments) for peer in PEERS]
        print_row(name, *scores, *run_auto(task, arguments.timeout))


if __name__ == "__main__":
    main()
