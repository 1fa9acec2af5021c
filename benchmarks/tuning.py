"""What a full grid, and each class imbalance strategy, gain over the paper's settings for `bilstm`.

    python -m benchmarks.tuning

Every score is on validation, over ten seeds that the grid did not use.
"""

from tempfile import TemporaryDirectory

import harness
from benchmarks.common import print_header, print_row
from benchmarks.quality import (
    CONFIG,
    format_difference_interval,
    format_mean_and_std,
    score_seeds,
    train_harness,
)
from harness import Config, Network


def find_best_grid_config(task: str) -> Config:
    with TemporaryDirectory() as workspace:
        harness.sweep(
            task, arch="bilstm", embeddings="learnt", sampler="grid", seeds=0, workspace=workspace
        )
        trials = harness.runs(task, workspace=workspace)
    best = trials.loc[trials.val_f1.idxmax()]
    print(f"{len(trials)} trials took {trials.seconds.sum():.0f} core-seconds. The best scored")
    print(f"{best.val_f1:.3f} with {best.params}\n")
    return dict(best.params)


def compare_with_defaults(task: str, overrides: dict[str, Config]) -> None:
    default_scores = score_seeds(train_harness, task, CONFIG)
    print_row(task, "the paper's", format_mean_and_std(default_scores), "")
    for name, override in overrides.items():
        scores = score_seeds(train_harness, task, CONFIG | override)
        print_row(
            task,
            name,
            format_mean_and_std(scores),
            format_difference_interval(scores, default_scores),
        )


if __name__ == "__main__":
    strategies = [
        strategy
        for strategy in Network.space["imbalance"].allowed
        if strategy != CONFIG["imbalance"]
    ]
    imbalance_configs = {
        f"imbalance={strategy}": {"imbalance": strategy} for strategy in strategies
    }
    grid = {"the grid's best": find_best_grid_config("B")}
    print_header("Task", "Settings", "Validation F1", "Difference, 95% interval")
    compare_with_defaults("B", grid | imbalance_configs)
    compare_with_defaults("C", imbalance_configs)
