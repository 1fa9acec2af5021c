"""Validation F1 of `bilstm` at the paper's settings over ten seeds, against plain PyTorch's.

python -m benchmarks.quality [TASK ...]
"""

import sys
from collections.abc import Callable
from functools import partial
from statistics import fmean, stdev

from scipy.stats import ttest_ind

from benchmarks import peers
from benchmarks.common import (
    CPU_COUNT,
    create_peer_pool,
    load_training_data,
    print_header,
    print_row,
)
from harness import Config
from harness.architectures.bilstm import BiLSTM
from harness.core.space import get_defaults
from harness.execution.fit import run_training

SEEDS = range(1, 11)
CONFIG = get_defaults(BiLSTM.space_with(vectors=False))


def train_harness(task: str, config: Config, seed: int) -> float:
    run = run_training(BiLSTM, config, load_training_data(task), seed).run
    assert run.score is not None, run.error
    return run.score


def train_peer(task: str, config: Config, seed: int) -> float:
    return max(peers.train(peers.EXACT, config, load_training_data(task), seed)[0])


def score_seeds(fit: Callable[[str, Config, int], float], task: str, config: Config) -> list[float]:
    with create_peer_pool(CPU_COUNT) as pool:
        return list(pool.map(partial(fit, task, config), SEEDS))


def format_mean_and_std(scores: list[float]) -> str:
    return f"{fmean(scores):.3f} ± {stdev(scores):.3f}"


def format_difference_interval(first: list[float], second: list[float]) -> str:
    """Format Welch's 95% interval for the difference of the means."""
    low, high = ttest_ind(first, second, equal_var=False).confidence_interval()
    return f"{low:+.3f} to {high:+.3f}"


if __name__ == "__main__":
    print_header("Task", "Ours", "Plain", "Difference, 95% interval")
    for task in sys.argv[1:] or ("B", "A"):
        scores = [score_seeds(fit, task, CONFIG) for fit in (train_harness, train_peer)]
        print_row(task, *map(format_mean_and_std, scores), format_difference_interval(*scores))
