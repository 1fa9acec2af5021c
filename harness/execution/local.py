"""Workers on this machine, each a separate process."""

import os
from collections.abc import Collection, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import closing, contextmanager
from contextvars import ContextVar

import loky

from harness.core.devices import DeviceOption
from harness.execution import worker
from harness.execution.dispatch import WorkerDiedError
from harness.execution.jobs import Job, JobResult
from harness.execution.worker import ResourcePaths
from harness.systems.plugins import Plugin
from harness.utils.context_variables import use_value

MAX_PRESTARTED_WORKERS = 4
"""How many workers fit in memory is not known until the architectures are loaded."""

# Otherwise glibc returns each batch's buffers to the OS, which causes page faults.
ALLOCATOR_ENVIRONMENT = {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}
_WORKER_ENVIRONMENT = {
    **dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"),
    # By default an OpenMP thread busy-waits for milliseconds, which is very slow on busy cores.
    "GOMP_SPINCOUNT": "10000",
    **ALLOCATOR_ENVIRONMENT,
    # loky would treat a worker's cache of encoded texts as a memory leak, and restart it.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",
}

_spare_workers: ContextVar[list[loky.ProcessPoolExecutor] | None] = ContextVar(
    "spare_workers", default=None
)


@contextmanager
def prestart_workers(plugins: Collection[Plugin], worker_count: int | None) -> Iterator[None]:
    """Start workers that import `plugins` while the caller loads its data.

    Each `LocalExecutor` in the block borrows them, so that several sweeps import their libraries
    once. They stop when the outermost such block ends.

    Args:
        plugins: The architectures that jobs are likely to use.
        worker_count: The number of workers that the user requested, if any.
    """
    with _use_spare_workers() as workers:
        while len(workers) < min(worker_count or loky.cpu_count(), MAX_PRESTARTED_WORKERS):
            workers.append(_start_worker(plugins))
        yield


@contextmanager
def open_local_executor(
    worker_count: int, resource_paths: ResourcePaths, device: DeviceOption, thread_count: int
) -> Iterator["LocalExecutor"]:
    with (
        _use_spare_workers() as workers,
        closing(
            LocalExecutor(worker_count, resource_paths, device, thread_count, workers)
        ) as executor,
    ):
        yield executor


@contextmanager
def _use_spare_workers() -> Iterator[list[loky.ProcessPoolExecutor]]:
    """Yield the enclosing block's idle workers, or else a list that is stopped on exit."""
    if (workers := _spare_workers.get()) is not None:
        yield workers
        return
    workers = []
    try:
        with use_value(_spare_workers, workers):
            yield workers
    finally:
        _stop_workers(workers)


class LocalExecutor:
    """Uses a single-process pool per worker, so that a crash fails only that worker's job."""

    def __init__(
        self,
        worker_count: int,
        resource_paths: ResourcePaths,
        device: DeviceOption,
        thread_count: int,
        spare_workers: list[loky.ProcessPoolExecutor],
    ) -> None:
        self.worker_count = worker_count
        self._device = device
        self._thread_count = thread_count
        self._resource_paths = resource_paths
        self._spare_workers = spare_workers
        _stop_workers(spare_workers, kept_count=worker_count)
        self._idle_workers: list[loky.ProcessPoolExecutor] = []
        self._busy_workers: dict[Future[JobResult], loky.ProcessPoolExecutor] = {}

    def submit(self, job: Job) -> Future[JobResult]:
        try:
            executor = self._acquire_worker(job.plugin)
            future = executor.submit(worker.execute_job, job, self._device, self._thread_count)
        except BrokenExecutor:  # the worker died while idle
            return self.submit(job)
        self._busy_workers[future] = executor
        return future

    def result(self, future: Future[JobResult]) -> JobResult:
        executor = self._busy_workers.pop(future)
        if isinstance(future.exception(), BrokenExecutor | SystemExit):
            executor.shutdown(kill_workers=True)
            raise WorkerDiedError
        self._idle_workers.append(executor)
        return future.result()

    def check_workers(self) -> None:
        """Nothing to check: the future of a worker that dies fails."""

    def close(self) -> None:
        self._spare_workers += self._idle_workers
        _stop_workers(list(self._busy_workers.values()))

    def _acquire_worker(self, plugin: Plugin) -> loky.ProcessPoolExecutor:
        if self._idle_workers:
            return self._idle_workers.pop()
        executor = self._spare_workers.pop() if self._spare_workers else _start_worker([plugin])
        executor.submit(worker.register_resources, self._resource_paths)
        return executor


def _start_worker(plugins: Collection[Plugin]) -> loky.ProcessPoolExecutor:
    executor = loky.ProcessPoolExecutor(
        1, initializer=worker.start_local, initargs=(os.getpid(),), env=_WORKER_ENVIRONMENT
    )
    executor.submit(worker.preload_architectures, plugins)  # the first call starts the process
    return executor


def _stop_workers(workers: list[loky.ProcessPoolExecutor], kept_count: int = 0) -> None:
    while len(workers) > kept_count:
        workers.pop().shutdown(kill_workers=True)
