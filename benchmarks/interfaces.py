"""Start-up, prediction through each interface, and loading vectors, each against a peer.

python -m benchmarks.interfaces

The stock loop is `peers.Classifier.predict`: our `tokenise` on each text, and padded batches of 256
on all cores, with the workers' allocator and denormal settings. Both sides start each call with an
empty tokenizer cache, and all texts are distinct.
"""

import csv
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import harness
from benchmarks import peers
from benchmarks.common import (
    create_parser,
    create_peer_pool,
    load_training_data,
    measure_medians,
    measure_seconds,
    print_header,
    print_row,
    run_harness,
)
from harness.core.space import get_defaults
from harness.text.tokenizer import clear_token_cache
from harness.text.vector_files import load_vectors

TASK, DIMENSION = "A", 100
CONFIG = get_defaults(harness.Network.space_with(vectors=False))
MAX_CALL_COUNT = 201

Timings = dict[tuple[str, str], tuple[float, float]]
"""Our seconds and the peer's, by the operation's name and the peer's."""


def print_comparisons(measure: Callable[[], Timings], run_count: int) -> None:
    names: dict[tuple[str, str], None] = {}

    def measure_values() -> dict[str, float]:
        values = {}
        for (name, peer), (seconds, peer_seconds) in measure().items():
            names[name, peer] = None
            values[name] = seconds
            values[f"{name}/peer"] = peer_seconds
            values[f"{name}/ratio"] = peer_seconds / seconds
        return values

    medians = measure_medians(measure_values, run_count)
    for name, peer in names:
        seconds, peer_seconds = medians[name], medians[f"{name}/peer"]
        ratio = medians[f"{name}/ratio"]
        print_row(name, f"{seconds:.3g}", peer, f"{peer_seconds:.3g}", f"{ratio:.2f}")


def time_command(*command: str | Path, repeat_count: int = 1) -> float:
    run_command = partial(subprocess.run, command, check=True, capture_output=True)
    return measure_seconds(run_command, repeat_count)


def measure_startup() -> Timings:
    seconds = time_command(Path(sys.executable).with_name("harness"), "--help", repeat_count=11)
    peer_seconds = time_command(sys.executable, "-c", "import click", repeat_count=11)
    return {("`harness --help`", "importing click"): (seconds, peer_seconds)}


def time_prediction(model: Any, texts: list[str], sizes: Sequence[int]) -> list[float]:
    """For each of `sizes`, return the median seconds of calls on disjoint slices of `texts`."""
    model.predict(["A warm-up call loads the kernels."])

    def time_call(start: int, size: int) -> float:
        clear_token_cache()
        return measure_seconds(partial(model.predict, texts[start : start + size]))

    return [
        median(
            time_call(start, size)
            for start in range(0, len(texts) - size + 1, size)[: MAX_CALL_COUNT if size == 1 else 5]
        )
        for size in sizes
    ]


def time_stock_loop(texts: list[str], sizes: Sequence[int]) -> list[float]:
    config = CONFIG | {"epochs": 0}
    _, model = peers.train(peers.STOCK["bilstm"], config, load_training_data(TASK), 0)
    return time_prediction(model, texts, sizes)


def prepare_prediction(directory: Path, text_count: int) -> Callable[[], Timings]:
    """Train a model, and return a function that times it on tweets that it has not seen."""
    options = {"embeddings": "learnt", "seeds": 1, "folds": 0, "test": False}
    settings = CONFIG | {"epochs": 1}
    harness.sweep(TASK, arch="bilstm", settings=settings, workspace=directory, **options)
    from mlflow import pyfunc  # after the sweep, which turns MLflow's telemetry off

    with (harness.Workspace().data_dir / "corpora" / "tweets.txt").open(encoding="utf-8") as file:
        tweets = list(dict.fromkeys(map(str.strip, file)))[:text_count]
    pd.DataFrame({"tweet": tweets}).to_csv(directory / "new.csv", index=False)
    command = ["predict", "--task", TASK, directory / "new.csv", "--out", directory / "out.csv"]
    models = {
        "Python": harness.load(TASK, workspace=directory),
        "MLflow": pyfunc.load_model(str(next(directory.glob("mlflow/**/MLmodel")).parent)),
    }
    sizes = sorted({1, min(1000, len(tweets)), len(tweets)})

    def measure_prediction() -> Timings:
        with create_peer_pool() as pool:
            peer_seconds = pool.submit(time_stock_loop, tweets, sizes).result()
        seconds = {name: time_prediction(model, tweets, sizes) for name, model in models.items()}
        timings = {
            (f"{name} model, {size:,} texts", "stock loop"): (
                seconds[name][index],
                peer_seconds[index],
            )
            for index, size in enumerate(sizes)
            for name in models
        }
        timings[f"`harness predict`, {len(tweets):,} texts", "importing torch, stock loop"] = (
            run_harness(*command, "--workspace", directory).seconds,
            time_command(sys.executable, "-c", "import torch") + peer_seconds[-1],
        )
        return timings

    return measure_prediction


def prepare_vector_loading(directory: Path, word_count: int) -> Callable[[], Timings]:
    """Write a vectors file, and return a function that times loading it into an empty cache."""
    path = directory / "vectors.txt"
    generator = np.random.default_rng(0)
    lines = [
        " ".join(f"{x:.5g}" for x in vector)
        for vector in generator.normal(0, 0.5, (5000, DIMENSION))
    ]
    with path.open("w") as file:
        file.writelines(f"word{index} {lines[index % len(lines)]}\n" for index in range(word_count))
    options = {"sep": " ", "header": None, "quoting": csv.QUOTE_NONE, "na_filter": False}

    def measure_vector_loading() -> Timings:
        peer_seconds = measure_seconds(lambda: pd.read_csv(path, index_col=0, **options))
        with TemporaryDirectory() as cache:
            return {
                (f"{word_count:,} × {DIMENSION} vectors, {name} load", "`pandas.read_csv`"): (
                    measure_seconds(lambda: load_vectors(path, Path(cache)).lookup(["word7"])),
                    peer_seconds,
                )
                for name in ("first", "later")
            }

    return measure_vector_loading


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--texts", type=int, default=100_000, help="the largest prediction's size")
    parser.add_argument("--words", type=int, default=1_200_000, help="the vectors file's rows")
    arguments = parser.parse_args()
    print_header("Operation", "Seconds", "Peer", "Peer seconds", "Speedup")
    print_comparisons(measure_startup, arguments.runs)
    with TemporaryDirectory() as directory:
        print_comparisons(prepare_prediction(Path(directory), arguments.texts), arguments.runs)
        print_comparisons(prepare_vector_loading(Path(directory), arguments.words), arguments.runs)


if __name__ == "__main__":
    main()
