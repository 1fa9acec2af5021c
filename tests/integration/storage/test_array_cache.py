import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest

from harness import HarnessError
from harness.storage import array_cache
from harness.storage.array_cache import ArrayRequest, get_arrays, use_array_cache

SHAPE = (50, 100)  # 10 kB


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return array_cache.get_cache_directory()


def request_values(*values, partitions=("a",), on_compute=lambda: None):
    """Request an array filled with each value. Return the values that had to be computed."""
    computed = []

    def compute_arrays(keys):
        on_compute()
        computed.extend(key[0] for key in keys)
        return np.stack([np.full(SHAPE, key[0], np.float16) for key in keys])

    requests = [
        ArrayRequest(
            name, [bytes([value]) + name.encode() for value in values], SHAPE, compute_arrays
        )
        for name in partitions
    ]
    with use_array_cache():
        arrays = get_arrays(requests)
    assert len(arrays) == len(values) * len(partitions)
    assert all((array == key[0]).all() and array.shape == SHAPE for key, array in arrays.items())
    return computed


def test_only_missing_arrays_are_computed():
    assert request_values(1, 2) == [1, 2]
    assert request_values(2, 3, 1) == [3]
    assert request_values(1, partitions=["b"]) == [1]


def test_nothing_is_written_outside_the_context_or_with_a_limit_of_zero(
    cache_directory, monkeypatch
):
    get_arrays([ArrayRequest("a", [b"k"], SHAPE, lambda _: np.zeros((1, *SHAPE), np.float16))])
    monkeypatch.setenv("HARNESS_CACHE_GB", "0")
    assert request_values(1) == request_values(1) == [1]
    assert not cache_directory.exists()


def test_the_least_recently_used_file_is_evicted(cache_directory, monkeypatch):
    monkeypatch.setenv("HARNESS_CACHE_GB", "0.000025")
    request_values(1)
    request_values(2)
    for path in cache_directory.glob("*/*.arrow"):
        os.utime(path, (0, 0))
    assert request_values(1) == []
    request_values(3)
    assert sum(path.stat().st_size for path in cache_directory.glob("*/*.arrow")) < 25_000
    assert request_values(1, 3) == []
    assert request_values(2) == [2]


@pytest.mark.parametrize("limit", ["0.000025", "many", "-1", "nan"])
def test_an_invalid_or_exceeded_limit_is_refused_before_computing(monkeypatch, limit):
    monkeypatch.setenv("HARNESS_CACHE_GB", limit)
    with pytest.raises(HarnessError, match="HARNESS_CACHE_GB"):
        request_values(1, 2, 3, on_compute=pytest.fail)


@pytest.mark.parametrize("kept_bytes", [0, 100, 9000])
def test_a_truncated_file_is_computed_again(cache_directory, kept_bytes):
    request_values(1)
    [path] = cache_directory.glob("*/*.arrow")
    os.truncate(path, kept_bytes)
    assert request_values(1) == [1]
    assert request_values(1) == []


def test_concurrent_requests_divide_the_partitions():
    barrier = Barrier(2, timeout=60)  # each thread must compute while the other does
    with ThreadPoolExecutor(2) as pool:
        options = {"partitions": ["a", "b"], "on_compute": barrier.wait}
        futures = [pool.submit(request_values, 1, **options) for _ in range(2)]
    assert [future.result() for future in futures] == [[1], [1]]


def test_a_killed_process_leaves_its_finished_files_and_no_lock():
    script = f"""
import os, numpy as np
from harness.storage import array_cache as cache
cache.MAX_FILE_BYTES = 1
def compute_arrays(keys):
    if keys[0][0] == 3:
        os.kill(os.getpid(), 9)
    return np.full((1, *{SHAPE}), keys[0][0], np.float16)
with cache.use_array_cache():
    keys = [bytes([value]) + b"a" for value in (1, 2, 3)]
    cache.get_arrays([cache.ArrayRequest("a", keys, {SHAPE}, compute_arrays)])
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert request_values(1, 2, 3) == [3]
