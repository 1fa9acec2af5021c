"""How often cross-validation calls equal systems different, or beats chance on random labels.

Each round draws a small task from OLID A's training texts. Two copies of one architecture differ in
their seeds and in a random 30% of the training texts that each never sees. Their expected scores
are therefore equal, while their difference persists across the folds of a round.

Usage: python -m benchmarks.false_verdicts [ARCHITECTURE:ROUNDS ...]
"""

import sys
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.stats import binomtest
from threadpoolctl import threadpool_limits

from harness import Workspace
from harness.core.metrics import Array
from harness.core.scoring import evaluate_probabilities
from harness.core.space import get_defaults
from harness.datasets.folds import DEFAULT_FOLD_COUNT, Fold, make_folds
from harness.datasets.task import Task, load_task
from harness.datasets.task_file import TaskFile
from harness.execution.fit import run_training
from harness.results.statistics import ALPHA, compute_cross_validation_estimate
from harness.storage import registry
from harness.systems.plugins import Plugin
from harness.systems.system import System

TRAIN_SIZE = 400
VALIDATION_SIZE = 100
VISIBLE_FRACTION = 0.7
REPEAT_COUNTS = (1, 3)
RANDOM_LABEL_ROUNDS = 20


def sample_task(source: Task, generator: np.random.Generator) -> Task:
    rows = generator.choice(len(source.train.texts), TRAIN_SIZE + VALIDATION_SIZE, replace=False)
    train, validation = (source.train.select_rows(part) for part in np.split(rows, [TRAIN_SIZE]))
    return replace(source, train=train, validation=validation)


def score_folds(
    system: System, task: Task, folds: Sequence[Fold], generator: np.random.Generator
) -> Array:
    """Train `system` at its defaults without each fold, and score it on that fold of `task`."""
    scores = []
    for fold in folds:
        data = replace(system, fold=fold).build_data()
        seed = int(generator.integers(2**31))
        model = run_training(system.architecture, get_defaults(system.space), data, seed).model
        assert model, "training succeeded"
        examples = task.train.select_rows(fold.rows)
        probabilities = model.probabilities(examples.texts)
        evaluation = evaluate_probabilities(task.target_type, examples.targets, probabilities)
        scores.append(evaluation.compute_metric(task.metric, task.labels))
    return np.array(scores)


def simulate_differences(system: System, generator: np.random.Generator) -> Array:
    task = sample_task(system.task, generator)
    folds = make_folds(task.train, DEFAULT_FOLD_COUNT, max(REPEAT_COUNTS))
    scores = []
    for _ in range(2):
        visible = task.train.select_rows(
            np.flatnonzero(generator.random(TRAIN_SIZE) < VISIBLE_FRACTION)
        )
        copy = replace(system, task=replace(task, train=visible))
        scores.append(score_folds(copy, task, folds, generator))
    return scores[0] - scores[1]


def simulate_random_labels(system: System, generator: np.random.Generator) -> Array:
    task = sample_task(system.task, generator)
    train, validation = (
        replace(split, targets=generator.integers(2, size=len(split.texts)))
        for split in (task.train, task.validation)
    )
    task = replace(task, train=train, validation=validation)
    folds = make_folds(train, DEFAULT_FOLD_COUNT)
    return score_folds(replace(system, task=task), task, folds, generator)


def report_architecture(system: System, round_count: int) -> None:
    generator = np.random.default_rng(0)
    rounds = [simulate_differences(system, generator) for _ in range(round_count)]
    for repeat_count in REPEAT_COUNTS:
        fold_differences = (values[: DEFAULT_FOLD_COUNT * repeat_count] for values in rounds)
        count = sum(
            compute_cross_validation_estimate(values, DEFAULT_FOLD_COUNT).p < ALPHA
            for values in fold_differences
        )
        low, high = binomtest(count, round_count).proportion_ci()
        print(
            f"{system.name}, {repeat_count} repeats: called different in {count} of {round_count} "
            f"rounds (95% interval {low:.1%} to {high:.1%})"
        )
    means = [simulate_random_labels(system, generator).mean() for _ in range(RANDOM_LABEL_ROUNDS)]
    standard_error = np.std(means, ddof=1) / RANDOM_LABEL_ROUNDS**0.5
    print(f"{system.name}, random labels: {np.mean(means):.3f} ± {standard_error:.3f}", flush=True)


def main() -> None:
    workspace = Workspace()
    task = load_task(TaskFile.from_name("A", workspace))
    entries = registry.discover_architectures(workspace)
    for argument in sys.argv[1:] or ["tfidf:100", "bilstm:30"]:
        name, round_count = argument.split(":")
        plugin = Plugin.from_entry(entries[name])
        system = System(task, plugin, plugin.load_architecture())
        with threadpool_limits(1):
            report_architecture(system, int(round_count))


if __name__ == "__main__":
    main()
