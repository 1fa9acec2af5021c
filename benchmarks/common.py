"""Shared helpers: data loading, resource measurement and Markdown table output."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from statistics import median
from typing import Any

import numpy  # noqa: F401  (loads the BLAS that `print_header` describes)
import psutil
from loky import ProcessPoolExecutor, cpu_count
from threadpoolctl import threadpool_info

from harness import Data, Workspace
from harness.datasets.task import load_task
from harness.datasets.task_file import TaskFile
from harness.execution.local import ALLOCATOR_ENVIRONMENT
from harness.systems.system import build_training_data
from harness.text.embeddings import LEARNT, find_vectors

CPU_COUNT = cpu_count()


def create_parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser with the `--runs` option."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--runs", type=int, default=3, help="report the median of this many runs")
    return parser


def measure_medians(measure: Callable[[], Mapping[str, float]], run_count: int) -> dict[str, float]:
    """Call `measure` `run_count` times, and return the median of each value that it returns.

    `measure` times the harness and its peers and returns their ratios too, so that each ratio
    compares timings of a single run.
    """
    runs = [measure() for _ in range(run_count)]
    return {name: median(run[name] for run in runs) for name in runs[0]}


def create_peer_pool(process_count: int = 1) -> ProcessPoolExecutor:
    """Return processes that share the cores, with the workers' allocator and denormal settings."""
    return ProcessPoolExecutor(
        process_count,
        initializer=_configure_torch,
        initargs=(CPU_COUNT // process_count,),
        # loky restarts a process whose memory grows, which would discard its caches.
        env={**ALLOCATOR_ENVIRONMENT, "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"},
    )


def _configure_torch(thread_count: int) -> None:
    import torch  # Slow to import, and not every benchmark has a peer.

    torch.set_flush_denormal(True)  # Only the threads that start later inherit this flag.
    torch.set_num_threads(thread_count)


@cache
def load_training_data(task: str, embeddings: str = LEARNT) -> Data:
    workspace = Workspace()
    vectors = None if embeddings == LEARNT else find_vectors(embeddings, workspace).load(workspace)
    return replace(
        build_training_data(load_task(TaskFile.from_name(task, workspace))), vectors=vectors
    )


@dataclass(frozen=True)
class ResourceUsage:
    seconds: float
    """Wall time of the whole process."""
    coordinator_cpu: float
    coordinator_mb: float
    worker_mb: float
    """The peak resident memory of the largest worker."""


def run_harness(
    *arguments: object,
    settings: dict[str, Any] | None = None,
    environment: Mapping[str, str] | None = None,
) -> ResourceUsage:
    """Measure the CLI, with a `--set` for each of `settings` and the variables in `environment`."""
    options = [f"--set={name}={value}" for name, value in (settings or {}).items()]
    command = [sys.executable, "-P", "-m", "harness", *map(str, arguments), *options]
    cpu_seconds = 0.0
    coordinator_bytes = worker_bytes = 0
    start_time = time.perf_counter()
    variables = {**os.environ, **(environment or {})}
    process = psutil.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=variables
    )
    while True:
        with suppress(psutil.NoSuchProcess):
            cpu_seconds = sum(process.cpu_times()[:2])
            coordinator_bytes = max(coordinator_bytes, process.memory_info().rss)
            worker_bytes = max(
                [worker_bytes, *(child.memory_info().rss for child in process.children())]
            )
        with suppress(psutil.TimeoutExpired):
            if process.wait(0.25):
                raise RuntimeError(f"Command failed: {' '.join(command)}")
            return ResourceUsage(
                time.perf_counter() - start_time,
                cpu_seconds,
                coordinator_bytes / 1e6,
                worker_bytes / 1e6,
            )


def get_empty_cache_environment(directory: str) -> dict[str, str]:
    """Return the variables that move the user's caches into `directory`, but not the downloads."""
    from huggingface_hub.constants import HF_HOME  # Only with the `transformer` extra.

    data_directory = str(Workspace().data_dir)
    return {"XDG_CACHE_HOME": directory, "HF_HOME": HF_HOME, "HARNESS_DATA": data_directory}


def measure_seconds(function: Callable[[], object], repeat_count: int = 1) -> float:
    """Return the median wall time of `repeat_count` calls of `function`."""
    durations = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return sorted(durations)[repeat_count // 2]


def print_header(*names: str) -> None:
    kernels = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    print(f"{CPU_COUNT} cores, OpenBLAS kernel {', '.join(sorted(kernels))}\n")
    print_row(*names)
    print("|" + "---|" * len(names))


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
