"""A pruned `bilstm` search, against an unpruned Optuna loop over stock PyTorch.

    python -m benchmarks.search

Both search the same space, with learnt embeddings. Ours is the whole command, and begins with the
defaults and the starting configurations, none of which comes from OLID. The peer begins at random,
and its imports and data loading are not timed. Each finalist is then cross-validated, untimed, by
the harness on the same folds and seeds, so that only the configurations differ.
"""

import time
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import optuna

import harness
from benchmarks import peers
from benchmarks.common import (
    create_parser,
    create_peer_pool,
    load_training_data,
    print_header,
    print_row,
    run_harness,
)
from harness import Config
from harness.search.config import SearchConfig

SYSTEM = {"arch": "bilstm", "embeddings": "learnt"}
SYSTEM_OPTIONS = [f"--{name}={value}" for name, value in SYSTEM.items()]


class SearchResult(NamedTuple):
    seconds: float
    epoch_count: int
    finalist: Config


def run_stock_search(task: str, trial_count: int, seed: int) -> SearchResult:
    data = load_training_data(task)
    space = harness.Network.space_with(vectors=False)
    distributions = SearchConfig.from_space(space, {}, "tpe", prune=False).distributions
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    epoch_count = 0
    start_time = time.perf_counter()
    for trial_index in range(trial_count):
        trial = study.ask(distributions)
        scores, _ = peers.train(peers.STOCK["bilstm"], trial.params, data, trial_index)
        study.tell(trial, max(scores))
        epoch_count += len(scores)
    return SearchResult(time.perf_counter() - start_time, epoch_count, study.best_params)


def run_harness_search(task: str, trial_count: int) -> SearchResult:
    with TemporaryDirectory() as workspace:
        options = ["--trials", trial_count, "--seeds", 0, "--workspace", workspace]
        seconds = run_harness("sweep", "--task", task, *SYSTEM_OPTIONS, *options).seconds
        trials = harness.runs(task, workspace=workspace)
    finalist = trials.params[trials[trials.state == "complete"].val_f1.idxmax()]
    return SearchResult(seconds, int(trials.epochs_trained.sum()), finalist)


def compute_cv_f1(task: str, config: Config) -> float:
    with TemporaryDirectory() as workspace:
        options = {"search": False, "seeds": 1, "test": False, "workspace": workspace}
        return harness.sweep(task, settings=config, **SYSTEM, **options).cv_f1.item()


def compare_searches(task: str, trial_count: int, run_count: int, peer_run_count: int) -> None:
    run_harness_search(task, 1)  # compiles the kernels
    ours, stock = [], []
    for run_index in range(max(run_count, peer_run_count)):
        if run_index < run_count:
            ours.append(run_harness_search(task, trial_count))
        if run_index < peer_run_count:
            with create_peer_pool() as pool:
                stock.append(pool.submit(run_stock_search, task, trial_count, run_index).result())
    print_header("Search", "Seconds", "Epochs", "Cross-validated F1", "Each run's seconds and F1")
    median_seconds = {}
    for name, results in {"Ours": ours, "Stock": stock}.items():
        seconds, epoch_counts, finalists = zip(*results, strict=True)
        scores = [compute_cv_f1(task, finalist) for finalist in finalists]
        median_seconds[name] = median(seconds)
        print_row(
            name,
            f"{median(seconds):.1f}",
            median(epoch_counts),
            f"{median(scores):.3f}",
            "; ".join(map("{:.1f}, {:.3f}".format, seconds, scores)),
        )
    print(f"\n{median_seconds['Stock'] / median_seconds['Ours']:.1f} times as fast")


if __name__ == "__main__":
    parser = create_parser(__doc__)
    parser.add_argument("--peer-runs", type=int, help="runs of the stock loop; default: --runs")
    parser.add_argument("--task", default="B")
    parser.add_argument("--trials", type=int, default=30)
    arguments = parser.parse_args()
    peer_run_count = arguments.peer_runs or arguments.runs
    compare_searches(arguments.task, arguments.trials, arguments.runs, peer_run_count)
