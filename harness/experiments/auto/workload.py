"""Measures the machine and the task, so that a sweep's duration can be estimated before it runs."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import regex
from threadpoolctl import threadpool_limits

from harness.core.devices import DeviceOption
from harness.datasets.task import Task
from harness.execution.capacity import compute_thread_count
from harness.training.devices import resolve_device

_MIN_ENGLISH_FRACTION = 0.75
_SAMPLE_SIZE = 2000
_TEXTS_PER_PASSAGE = 20
"""A single short text has too few letters to identify its language."""
_BYTES_PER_TOKEN = 4.4
_MAX_TOKENS = 128
_MATRIX_SIZE = 768
_MAX_CORE_FLOPS = 150e9
"""A higher rate comes from a coprocessor or from several threads, and predicts little else."""
_GPU_SPEED_UP = 10
"""Over one core. It is a lower bound for a laptop's GPU, and has not been measured."""


@dataclass(frozen=True)
class Machine:
    core_count: int
    core_flops: float
    """One core's float32 operations per second in a matrix product."""
    has_gpu: bool

    @classmethod
    def measure(cls, device: DeviceOption, workers: int | None) -> Self:
        matrix = np.ones((_MATRIX_SIZE, _MATRIX_SIZE), np.float32)
        durations = []
        with threadpool_limits(1):
            for _ in range(3):
                start_time = time.perf_counter()
                for _ in range(4):
                    np.matmul(matrix, matrix)
                durations.append((time.perf_counter() - start_time) / 4)
        core_count = min(compute_thread_count(1), workers or math.inf)
        flops = min(2 * _MATRIX_SIZE**3 / float(np.median(durations)), _MAX_CORE_FLOPS)
        return cls(int(core_count), flops, resolve_device(device) != "cpu")

    @property
    def cpu_flops(self) -> float:
        return self.core_count * self.core_flops

    @property
    def encoder_flops(self) -> float:
        return max(self.cpu_flops, _GPU_SPEED_UP * self.core_flops if self.has_gpu else 0)


@dataclass(frozen=True)
class Workload:
    """A task's size. Token counts are estimated from the texts' lengths."""

    train_count: int
    label_count: int
    train_tokens: float
    validation_tokens: float
    test_tokens: float
    untruncated_train_tokens: float
    is_english: bool

    @classmethod
    def from_task(cls, task: Task, predicts_test: bool = True) -> Self:
        splits = (task.train.texts, task.validation.texts, task.test.texts if predicts_test else [])
        train, validation, test = (_estimate_token_count(texts, _MAX_TOKENS) for texts in splits)
        texts = task.train.texts
        untruncated = _estimate_token_count(texts, math.inf)
        return cls(
            len(texts), len(task.labels), train, validation, test, untruncated, _is_english(texts)
        )


def _estimate_token_count(texts: Sequence[str], max_tokens: float) -> float:
    sizes = (len(text.encode(errors="ignore")) for text in texts)
    return sum(min(2 + size / _BYTES_PER_TOKEN, max_tokens) for size in sizes)


def _is_english(texts: Sequence[str]) -> bool:
    """Return whether most passages of a sample are English, by their character bigrams."""
    import chardet  # slow to import

    sample = texts[:: max(1, len(texts) // _SAMPLE_SIZE)]
    languages = []
    for start in range(0, len(sample), _TEXTS_PER_PASSAGE):
        passage = " ".join(sample[start : start + _TEXTS_PER_PASSAGE]).lower()
        words = regex.findall(r"[\p{L}\p{M}]+", passage)
        languages.append(chardet.detect(" ".join(words).encode())["language"])
    return languages.count("en") > _MIN_ENGLISH_FRACTION * len(languages)
