"""A memory-mapped cache of arrays that are costly to compute, shared by a machine's processes.

Arrays are appended in immutable files, each written atomically, so a killed process loses only
the file that it was computing. The least recently used files are deleted at the size limit.
"""

import math
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import numpy as np
import pyarrow as pa
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from platformdirs import user_cache_path

from harness.utils.context_variables import use_value
from harness.utils.errors import HarnessError
from harness.utils.files import write_atomically

LIMIT_VARIABLE = "HARNESS_CACHE_GB"
DEFAULT_LIMIT_GIGABYTES = 20
MAX_FILE_BYTES = 16 << 20

HalfArray = NDArray[np.float16]

_is_enabled = ContextVar("is_cache_enabled", default=False)


@dataclass(frozen=True)
class ArrayRequest:
    """A request for arrays of one shape."""

    partition: str
    """The subdirectory of the cache. Within it, a key determines its array."""
    keys: Sequence[bytes]
    shape: tuple[int, ...]
    compute_arrays: Callable[[Sequence[bytes]], HalfArray]
    """Maps some of `keys` to their stacked arrays."""

    @property
    def array_bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(np.float16).itemsize


def use_array_cache(enabled: bool = True) -> AbstractContextManager[None]:
    """Outside this context, `get_arrays` neither reads nor writes the cache."""
    return use_value(_is_enabled, enabled)


def get_cache_directory() -> Path:
    return user_cache_path("harness") / "encoder-states"


def get_cache_limit() -> float:
    """Return the maximum size of the cache, in bytes."""
    value = os.environ.get(LIMIT_VARIABLE) or DEFAULT_LIMIT_GIGABYTES
    with suppress(ValueError):
        if float(value) >= 0:
            return float(value) * 1e9
    raise HarnessError(f"Invalid {LIMIT_VARIABLE}={value}: expected a number, at least 0.")


def get_arrays(requests: Sequence[ArrayRequest]) -> dict[bytes, HalfArray]:
    """Return the array of every key, and compute only those that the cache lacks."""
    arrays: dict[bytes, HalfArray] = {}
    if not (_is_enabled.get() and get_cache_limit()):
        for request in requests:
            arrays.update(zip(request.keys, request.compute_arrays(request.keys), strict=True))
        return arrays
    _check_size(sum(len(request.keys) * request.array_bytes for request in requests))
    # The first pass skips the partitions that other processes hold, which divides the work.
    for is_blocking in (False, True):
        for request in requests:
            if not all(key in arrays for key in request.keys):
                directory = get_cache_directory() / request.partition
                with suppress(Timeout), FileLock(directory / ".lock", blocking=is_blocking):
                    arrays |= _fill_partition(directory, request)
    return arrays


def _check_size(byte_count: int) -> None:
    if byte_count > (limit := get_cache_limit()):
        raise HarnessError(
            f"These texts need {byte_count / 1e9:.3g} GB in {get_cache_directory()}, and the limit "
            f"is {limit / 1e9:g} GB. Raise {LIMIT_VARIABLE}, or lower max_tokens."
        )


def _fill_partition(directory: Path, request: ArrayRequest) -> dict[bytes, HalfArray]:
    arrays: dict[bytes, HalfArray] = {}
    for path in directory.glob("*.arrow"):
        arrays |= _read_file(path, request)
    missing = [key for key in request.keys if key not in arrays]
    row_count = max(1, MAX_FILE_BYTES // request.array_bytes)
    for start in range(0, len(missing), row_count):
        keys, path = missing[start : start + row_count], directory / f"{uuid4().hex}.arrow"
        computed = request.compute_arrays(keys)
        _evict_files(get_cache_limit() - computed.nbytes)
        _write_file(path, keys, computed)
        # Another process may evict the file before it is mapped.
        arrays |= dict(zip(keys, computed, strict=True)) | _read_file(path, request)
    return arrays


def _write_file(path: Path, keys: Sequence[bytes], arrays: HalfArray) -> None:
    values = pa.FixedSizeListArray.from_arrays(arrays.reshape(-1), arrays[0].size)
    batch = pa.record_batch({"key": keys, "values": values})
    with (
        write_atomically(path) as temporary_path,
        pa.OSFile(str(temporary_path), "wb") as file,
        pa.ipc.new_file(file, batch.schema) as writer,
    ):
        writer.write_batch(batch)


def _read_file(path: Path, request: ArrayRequest) -> dict[bytes, HalfArray]:
    """Return the requested arrays that the file has, or none if it is missing or damaged."""
    try:
        with pa.memory_map(str(path)) as file:
            batch = pa.ipc.open_file(file).get_batch(0)
        rows = batch["values"].values.to_numpy().reshape(len(batch), *request.shape)
        stored = dict(zip(batch["key"].to_pylist(), rows, strict=True))
        arrays = {key: stored[key] for key in request.keys if key in stored}
        if arrays:
            os.utime(path)
    except (OSError, ValueError):
        return {}
    return arrays


def _evict_files(max_bytes: float) -> None:
    files = []
    for path in get_cache_directory().glob("*/*.arrow"):
        with suppress(OSError):  # evicted by another process
            files.append((path.stat(), path))
    total_bytes = sum(status.st_size for status, _ in files)
    for status, path in sorted(files, key=lambda file: file[0].st_mtime_ns):
        if total_bytes <= max_bytes:
            return
        with suppress(OSError):  # Windows does not delete a mapped file
            path.unlink()
            total_bytes -= status.st_size
