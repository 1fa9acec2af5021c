"""How time and memory grow with the number of trials and with the size of a task.

python -m benchmarks.scale [GRID_TRIAL_COUNT ...]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import harness
from benchmarks.common import load_training_data, print_header, print_row, run_harness
from harness.search.study import StudyStore

INSTANT_PLUGIN = """
import numpy as np
from harness import Architecture, Parameter, Range, State

class Instant(Architecture):
    space = dict.fromkeys("abcd", Parameter(0.0, Range(0, 9), grid=tuple(map(float, range(10)))))

    @classmethod
    def fit(cls, config, data, seed, on_epoch):
        model = cls()
        for epoch in range(5):
            on_epoch(1.0, model.probabilities(data.validation.texts))
        return model

    def probabilities(self, texts):
        return np.random.default_rng().dirichlet([1, 1], len(texts))

    @classmethod
    def restore(cls, state, vectors):
        return cls()
"""


def benchmark_trial_count(workspace: Path, sampler: str, trial_count: int) -> None:
    """Run trials that do no training, to measure only the coordinator's overhead."""
    (workspace / "harness.toml").touch()
    (workspace / "architectures").mkdir()
    (workspace / "architectures" / "instant.py").write_text(INSTANT_PLUGIN)
    sweep = ["sweep", "--task", "demo", "--arch", "instant", "--seeds", 0, "--workspace", workspace]
    sweep += ["--sampler", sampler, "--trials", trial_count]
    usage = run_harness(*sweep)
    reopen_usage = run_harness(*sweep)
    [study] = StudyStore(harness.Workspace(workspace).get_task_directory("demo")).list_studies()
    trials_per_second = (trial_count - 1) / (
        study.trials[-1].finished - study.trials[0].finished
    ).total_seconds()
    values = (
        trials_per_second,
        trial_count / usage.seconds,
        usage.coordinator_mb,
        reopen_usage.seconds,
    )
    print_row(f"{sampler}, {trial_count:,}", *(f"{value:.0f}" for value in values))


def benchmark_task_size(workspace: Path, copy_count: int) -> None:
    """Train on copies of task A. Each text gets a new token, so the vocabulary also grows."""
    data = load_training_data("A")
    rows = [
        (f"{text} {max(text.split(), key=len).lower()}{'abcdefghij'[copy_index]}", target)
        for copy_index in range(copy_count)
        for split in (data.train, data.validation)
        for text, target in zip(split.texts, split.targets, strict=True)
    ]
    table = pd.DataFrame(rows, columns=["text", "label"])
    harness.add_task("large", table, text="text", label="label", workspace=workspace)
    train = ["train", "--task", "large", "--arch", "bilstm", "--workspace", workspace]
    usage = run_harness(*train, settings={"epochs": 2})
    epoch_seconds = harness.runs("large", workspace=workspace).seconds[0] / 2
    print_row(
        f"{len(rows):,}", f"{usage.seconds:.0f}", f"{epoch_seconds:.1f}", f"{usage.worker_mb:.0f}"
    )


if __name__ == "__main__":
    print_header(
        "Trials",
        "Completed per second",
        "Logged per second",
        "Coordinator, MB",
        "Seconds to reopen",
    )
    grid_cases = [("grid", int(count)) for count in sys.argv[1:] or (1000, 10_000)]
    for case in [("tpe", 300), *grid_cases]:
        with TemporaryDirectory() as temporary_directory:
            benchmark_trial_count(Path(temporary_directory), *case)
    print_header("Texts", "Seconds for `train`, 2 epochs", "Seconds per epoch", "Worker, MB")
    for copy_count in (1, 10):
        with TemporaryDirectory() as temporary_directory:
            benchmark_task_size(Path(temporary_directory), copy_count)
