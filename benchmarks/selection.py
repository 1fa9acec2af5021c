"""The test score of the selected row, against that of a rule without a margin or trial adjustment.

Each round draws a small task from a real task's training split, and sweeps four systems on it with
folds. Each subset of the systems is then treated as if it had been swept without folds, and both
rules select from the same records. The test texts are the real task's, and select nothing.

Usage: python -m benchmarks.selection [--rounds N] [--workers N] [TASK ...]
"""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import product
from statistics import fmean
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd

import harness
from benchmarks.common import print_header, print_row
from harness import Workspace
from harness.datasets.task import Split, Task, load_task
from harness.datasets.task_file import TaskFile
from harness.execution.local import prestart_workers
from harness.results.leaderboard import Leaderboard, read_leaderboard
from harness.results.records import ResultRecord
from harness.results.rows import LeaderboardRow
from harness.tracking.tracker import Tracker

TASKS = ("A", "B", "C", "cmsb", "edos-a", "edos-b")
SAMPLE_SIZE = 750
MAX_TEST_SIZE = 1000
SWEEP_OPTIONS = {
    "arch": ["tfidf", "bilstm", "frozen-encoder"],
    "embeddings": ["learnt", "glove.6B.50d"],
    "encoder": "sentence-transformers/all-MiniLM-L6-v2",
    "trials": 8,
    "seeds": 1,
}
POOLS = ("Systems", "Systems and their ensemble")


def sample_rows(task: Task, split: Split, size: int, seed: int) -> pd.DataFrame:
    labels = [task.labels[target] for target in split.targets]
    table = pd.DataFrame({"text": split.texts, "label": labels})
    return table.sample(min(size, len(table)), random_state=seed)


def sweep_sample(task: Task, seed: int, workers: int | None) -> Leaderboard:
    train = sample_rows(task, task.train, SAMPLE_SIZE, seed)
    test = sample_rows(task, task.test, MAX_TEST_SIZE, seed=0)
    with TemporaryDirectory() as root:
        harness.add_task("sample", train, test=test, text="text", label="label", workspace=root)
        rows = harness.sweep("sample", **SWEEP_OPTIONS, workers=workers, workspace=root)
        harness.ensemble("sample", list(rows.system), name="all", workspace=root)
        return read_leaderboard(Workspace(root), "sample")


def iter_scenarios(leaderboard: Leaderboard, has_ensemble: bool) -> Iterator[Leaderboard]:
    """Yield the leaderboard for each subset of the systems that keeps its folds."""

    def set_folds(record: ResultRecord, has_folds: bool) -> ResultRecord:
        return record if has_folds else record.model_copy(update={"cross_validations": []})

    systems = [record for record in leaderboard.records if record.kind == "system"]
    ensembles = [record for record in leaderboard.records if record.kind == "ensemble"]
    for mask in product([False, True], repeat=len(systems)):
        records = list(map(set_folds, systems, mask))
        if has_ensemble:
            records += [set_folds(record, all(mask)) for record in ensembles]
        yield Leaderboard(leaderboard.task, records)


def select_without_margin(rows: Sequence[LeaderboardRow]) -> LeaderboardRow:
    """A row without folds wins if it beats every row with folds on validation, by any margin.

    Only the choice of epochs is taken out of a validation score.
    """
    metric, labels = rows[0].task.metric, rows[0].task.labels

    def compute_epoch_benefit(row: LeaderboardRow) -> float:
        if row.member_rows:
            return fmean(map(compute_epoch_benefit, row.member_rows))
        evaluations = (seed.get_unbiased(metric) for seed in row.record.seeds)
        return row.validation[metric] - fmean(e.compute_metric(metric, labels) for e in evaluations)

    best = max(
        rows, key=lambda row: (row.validation[metric] - compute_epoch_benefit(row), bool(row.cv))
    )
    return max((row for row in rows if row.cv), key=lambda row: row.cv[metric]) if best.cv else best


def score_rules(leaderboard: Leaderboard, has_ensemble: bool) -> np.ndarray:
    """Return the mean test score over the scenarios: of the harness's rule, and of the other."""
    choices = [
        (scenario.selection_order[0].score, select_without_margin(scenario.rows).score)
        for scenario in iter_scenarios(leaderboard, has_ensemble)
    ]
    return np.mean(choices, axis=0)


def print_scores(name: str, pool: str, rounds: np.ndarray) -> None:
    differences = rounds[:, 0] - rounds[:, 1]
    standard_error = differences.std(ddof=1) / len(differences) ** 0.5
    means = (f"{score:.4f}" for score in rounds.mean(axis=0))
    print_row(name, pool, *means, f"{differences.mean():+.4f} ± {standard_error:.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--rounds", type=int, default=3, help="samples of each task")
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    print_header("Task", "Rows", "Selected", "Without a margin", "Difference ± standard error")
    all_scores = []
    with (
        patch.object(Tracker, "log_in_background", lambda _: nullcontext()),
        patch.object(Tracker, "sync_runs"),
        patch("harness.experiments.publishing.write_leaderboard"),
        prestart_workers([], arguments.workers),
    ):
        for name in arguments.tasks:
            task = load_task(TaskFile.from_name(name, Workspace()))
            samples = [sweep_sample(task, s, arguments.workers) for s in range(arguments.rounds)]
            scores = np.array([[score_rules(s, False), score_rules(s, True)] for s in samples])
            print_scores(name, "Both", scores.mean(axis=1))
            all_scores.append(scores)
    scores = np.concatenate(all_scores)
    for index, pool in enumerate(POOLS):
        print_scores("All", pool, scores[:, index])
    print_scores("All", "Both", scores.mean(axis=1))


if __name__ == "__main__":
    main()
