"""The executor interface, and the loop that keeps an executor's workers busy."""

import math
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol

from harness.core.run import RunResult
from harness.execution.jobs import Job, JobResult
from harness.utils.context_variables import use_value
from harness.utils.progress import log_progress

MAX_ATTEMPTS = 3
POLL_SECONDS = 1.0

_stop_time = ContextVar("stop_time", default=math.inf)


@dataclass(frozen=True)
class PendingJob:
    job: Job
    on_result: Callable[[JobResult], None]


class WorkerDiedError(Exception):
    """The process that was running a job has exited."""


class TimeLimitError(Exception):
    """Jobs were still running at the time given to `limit_dispatch`."""


class Executor(Protocol):
    """Runs `worker.execute_job` somewhere. `executors.open_executor` chooses the implementation."""

    @property
    def worker_count(self) -> int:
        """The number of jobs that can run now."""

    def submit(self, job: Job) -> Future[JobResult]: ...

    def result(self, future: Future[JobResult]) -> JobResult:
        """Return a finished job's result. Raises `WorkerDiedError` if there is none."""

    def check_workers(self) -> None:
        """Raise `HarnessError` if the submitted jobs cannot finish."""


def limit_dispatch(stop_time: float) -> AbstractContextManager[None]:
    """Make `dispatch_jobs` raise `TimeLimitError` once `time.monotonic` passes `stop_time`."""
    return use_value(_stop_time, stop_time)


def dispatch_jobs(executor: Executor, get_next_job: Callable[[], PendingJob | None]) -> None:
    """Run jobs until there are none. One is requested only when a worker is free."""
    running: dict[Future[JobResult], tuple[PendingJob, int]] = {}
    finished_count = 0
    with log_progress(lambda: f"Jobs: {finished_count:,} finished, {len(running)} running"):
        while True:
            while len(running) < executor.worker_count and (pending := get_next_job()):
                running[executor.submit(pending.job)] = pending, 1
            if not running:
                return
            if time.monotonic() > _stop_time.get():
                raise TimeLimitError
            executor.check_workers()
            finished, _ = wait(running, POLL_SECONDS, FIRST_COMPLETED)
            for future in finished:
                pending, attempt = running.pop(future)
                try:
                    result = executor.result(future)
                except WorkerDiedError:
                    if attempt < MAX_ATTEMPTS:
                        running[executor.submit(pending.job)] = pending, attempt + 1
                        continue
                    error = f"its worker died {MAX_ATTEMPTS} times, perhaps from lack of memory"
                    result = JobResult(RunResult(state="failed", error=error))
                finished_count += 1
                pending.on_result(result)
