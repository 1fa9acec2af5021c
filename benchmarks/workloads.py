"""Each command on each task type, long texts, many classes and ten times the rows.

python -m benchmarks.workloads

The data is generated, and the commands are called in this process. The first row has the base
case's seconds. The others are multiples of the base case's time in the same run.
"""

import io
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import harness
from benchmarks.common import (
    create_parser,
    measure_medians,
    measure_seconds,
    print_header,
    print_row,
)
from harness.core.targets import TaskType
from harness.datasets.splits import compute_token_key
from harness.text.tokenizer import clear_token_cache

TASK = "generated"
SYSTEM, BASELINE = "bilstm/learnt", "majority"
VOCABULARY_SIZE = 50_000
ANNOTATOR_COUNT = 5
SCORER_SOURCE = """from sklearn.metrics import f1_score

def score(gold, predicted):
    return f1_score(gold, predicted, average="macro")
"""


@dataclass(frozen=True)
class Workload:
    """A task's shape. The test file has a quarter as many rows as the training file."""

    row_count: int
    word_count: int = 20
    class_count: int = 4
    task_type: TaskType = "single_label"
    is_pair: bool = False
    has_scorer: bool = False

    @property
    def text_columns(self) -> list[str]:
        return ["first", "second"] if self.is_pair else ["text"]


def list_workloads(row_count: int) -> dict[str, Workload]:
    base = Workload(row_count)
    return {
        "base": base,
        "multi-label": replace(base, task_type="multi_label", class_count=28),
        "soft labels": replace(base, task_type="soft_label"),
        "pairs": replace(base, is_pair=True),
        "scorer": replace(base, has_scorer=True),
        "10× words": replace(base, word_count=10 * base.word_count),
        "50× classes": replace(base, class_count=50 * base.class_count),
        "10× rows": replace(base, row_count=10 * row_count),
    }


def generate_table(workload: Workload, row_count: int, seed: int) -> pd.DataFrame:
    """Words follow Zipf's law, and each text starts with a word that tells its first label."""
    generator = np.random.default_rng(seed)
    letters = str.maketrans("0123456789", "aeioulnrst")
    words = np.array([f"w{index}".translate(letters) for index in range(VOCABULARY_SIZE)])
    frequencies = 1 / np.arange(1, VOCABULARY_SIZE + 1)
    classes = generator.permutation(row_count) % workload.class_count
    columns: dict[str, Any] = {"id": [f"{seed}-{row}" for row in range(row_count)]}
    for name in workload.text_columns:
        shape = (row_count, workload.word_count)
        rows = generator.choice(words, shape, p=frequencies / frequencies.sum())
        rows[:, 0] = words[-1 - classes]
        columns[name] = list(map(" ".join, rows.tolist()))
    extra_count = {"single_label": 0, "multi_label": 1, "soft_label": ANNOTATOR_COUNT - 1}
    shape = (row_count, extra_count[workload.task_type])
    labels = np.column_stack([classes, generator.integers(workload.class_count, size=shape)])
    columns["label"] = [",".join(f"c{index}" for index in row) for row in labels.tolist()]
    return pd.DataFrame(columns)


def prepare_commands(workload: Workload, directory: Path) -> dict[str, Callable[[], object]]:
    """Write the task's files, and return the commands in the order in which they must run."""
    train, test = directory / "train.csv", directory / "test.csv"
    generate_table(workload, workload.row_count, seed=0).to_csv(train, index=False)
    generate_table(workload, workload.row_count // 4, seed=1).to_csv(test, index=False)
    options: dict[str, Any] = {"test": test, "text": workload.text_columns}
    options["soft_label" if workload.task_type == "soft_label" else "label"] = "label"
    if workload.task_type != "single_label":
        options["label_separator"] = ","
    if workload.has_scorer:
        (directory / "scorer.py").write_text(SCORER_SOURCE)
        options["scorer"] = f"{directory / 'scorer.py'}:score"
    sweep_options = {"embeddings": "learnt", "search": False, "settings": {"epochs": 1}}
    commands = {
        "task add": partial(harness.add_task, TASK, train, **options),
        "sweep": partial(
            harness.sweep, TASK, arch=["bilstm", BASELINE], seeds=2, folds=0, **sweep_options
        ),
        "cross-validate": partial(harness.cross_validate, TASK),
        "compare": partial(harness.compare, TASK, SYSTEM, BASELINE, on="validation"),
        "errors": partial(harness.errors, TASK),
        "predict": partial(harness.predict, TASK, train, directory / "out.csv", system=SYSTEM),
    }
    return {name: partial(command, workspace=directory) for name, command in commands.items()}


def time_commands(workload: Workload) -> dict[str, float]:
    seconds = {}
    log = io.StringIO()
    with TemporaryDirectory() as directory, redirect_stdout(log), redirect_stderr(log):
        for name, command in prepare_commands(workload, Path(directory)).items():
            clear_token_cache()
            compute_token_key.cache_clear()
            seconds[name] = measure_seconds(command)
    return seconds


def measure_workloads(workloads: dict[str, Workload]) -> dict[str, float]:
    """Return the seconds of "base" and the ratios of the others, keyed by "WORKLOAD/COMMAND"."""
    seconds = {name: time_commands(workload) for name, workload in workloads.items()}
    return {
        f"{name}/{command}": duration / (1 if name == "base" else seconds["base"][command])
        for name, durations in seconds.items()
        for command, duration in durations.items()
    }


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--rows", type=int, default=4000, help="the base case's training rows")
    parser.add_argument("--cases", nargs="+", help="the cases to time beside the base case")
    arguments = parser.parse_args()
    workloads = list_workloads(arguments.rows)
    workloads = {name: workloads[name] for name in ["base", *(arguments.cases or workloads)]}
    commands = list(time_commands(Workload(row_count=100)))  # Imports, and compiles the kernels.
    print_header("Case", *(f"`{command}`" for command in commands))
    medians = measure_medians(partial(measure_workloads, workloads), arguments.runs)
    for name in workloads:
        template = "{:.2f} s" if name == "base" else "{:.1f}×"
        print_row(name, *(template.format(medians[f"{name}/{command}"]) for command in commands))


if __name__ == "__main__":
    main()
