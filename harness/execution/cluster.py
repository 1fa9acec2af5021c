"""Workers on a Dask cluster. They need the package installed, but no shared disk or internet.

Dask waits indefinitely for a worker that is paused or disconnected. So the executor assigns each
job to a worker that it has set up, and polls the scheduler to reassign the jobs that cannot run.
"""

import asyncio
import time
from collections import deque
from collections.abc import Coroutine, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from dask.utils import format_bytes
from distributed import Client, KilledWorker

from harness.core.devices import DeviceOption
from harness.execution.cluster_worker import get_build_id, set_up_worker
from harness.execution.dispatch import WorkerDiedError
from harness.execution.jobs import Job, JobResult
from harness.execution.worker import ResourcePaths, execute_job
from harness.utils.console import print_message, print_warning
from harness.utils.errors import HarnessError

CONNECT_TIMEOUT_SECONDS = 10
SCHEDULER_TIMEOUT_SECONDS = 30
POLL_INTERVAL_SECONDS = 0.5
REASSIGN_TIMEOUT_SECONDS = 5
"""How long a paused worker may hold a job without executing it."""
STALL_TIMEOUT_SECONDS = 15
"""How long to wait when every worker is paused or failed its setup."""
HEARTBEAT_WARNING_SECONDS = 60
REMINDER_INTERVAL_SECONDS = 300

_RESUME_HINT = "Finished trials are kept: run the command again."
_INSTALL_HINT = "Install this version of sharedtask-harness there, and restart the worker"

Result = TypeVar("Result")


@dataclass
class _Submission:
    job: Job
    future: Future[JobResult] = field(default_factory=Future)
    """Held by the caller. It stays pending if an attempt is cancelled and reassigned."""

    def copy_result(self, attempt: Future[JobResult]) -> None:
        if attempt.cancelled():
            return
        if error := attempt.exception():
            self.future.set_exception(error)
        else:
            self.future.set_result(attempt.result())


@dataclass
class _Worker:
    address: str
    info: dict[str, Any]
    """The scheduler's latest description of the worker."""
    is_set_up: bool = False
    setup_error: str | None = None
    assignment: tuple[_Submission, Future[JobResult]] | None = None
    last_active: float = field(default_factory=time.monotonic)
    last_heartbeat: float = field(default_factory=time.monotonic)

    @property
    def is_busy(self) -> bool:
        return self.assignment is not None and not self.assignment[1].done()

    @property
    def is_usable(self) -> bool:
        return self.is_set_up and self.info["status"] == "running"

    @property
    def error(self) -> str | None:
        """The failure that prevents the worker from accepting jobs, if any."""
        if self.setup_error or self.info["status"] != "paused":
            return self.setup_error
        limit = format_bytes(self.info["memory_limit"] or 0)
        return f"paused by Dask near its memory limit of {limit}. Raise its --memory-limit"

    def update_info(self, info: dict[str, Any]) -> None:
        now = time.monotonic()
        previous_error = self.error
        if info["last_seen"] != self.info["last_seen"]:
            self.last_heartbeat = now
        elif now - self.last_heartbeat > HEARTBEAT_WARNING_SECONDS:
            self.last_heartbeat = now
            print_warning(
                f"Worker {self.address} sends no heartbeat. Waiting until Dask removes it."
            )
        self.info = info
        if info["status"] == "running" or info["metrics"].get("task_counts", {}).get("executing"):
            self.last_active = now
        if self.error and not previous_error:
            print_warning(f"Worker {self.address}: {self.error}.")

    def cancel_attempt(self) -> _Submission | None:
        """Cancel the current attempt and return its submission, unless it has finished."""
        if self.assignment is None:
            return None
        submission, attempt = self.assignment
        self.assignment = None
        return submission if attempt.cancel() else None


class DaskExecutor:
    def __init__(
        self,
        client: Client,
        max_workers: int | None,
        resource_paths: ResourcePaths,
        device: DeviceOption,
    ) -> None:
        self._client = client
        self._device = device
        self._max_workers = max_workers
        self._resource_contents = {key: path.read_bytes() for key, path in resource_paths.items()}
        self._workers: dict[tuple[str, str], _Worker] = {}
        self._queue: deque[_Submission] = deque()
        self._setup: Future[None] | None = None
        self._placeholder_task: object = None
        self._has_had_workers = False
        self._next_poll = self._next_reminder = self._last_progress = time.monotonic()

    @property
    def worker_count(self) -> int:
        # With no usable worker, one job waits in the queue.
        worker_count = max(1, sum(worker.is_usable for worker in self._workers.values()))
        return min(worker_count, self._max_workers or worker_count)

    def submit(self, job: Job) -> Future[JobResult]:
        submission = _Submission(job)
        self._queue.append(submission)
        self._assign_jobs()
        return submission.future

    def result(self, future: Future[JobResult]) -> JobResult:
        return future.result()

    def check_workers(self) -> None:
        if time.monotonic() < self._next_poll:
            return
        self._update_workers()
        self._set_up_new_workers()
        self._assign_jobs()
        self._check_progress()
        self._next_poll = time.monotonic() + POLL_INTERVAL_SECONDS

    def _update_workers(self) -> None:
        # A restarted worker can have the same address, but has a new directory.
        infos = {
            (address, info["local_directory"]): info
            for address, info in self._fetch_worker_infos().items()
        }
        for key in self._workers.keys() - infos.keys():
            if submission := self._workers.pop(key).cancel_attempt():
                print_warning(f"Worker {key[0]} left the cluster during a job.")
                submission.future.set_exception(WorkerDiedError())
        for key, info in infos.items():
            worker = self._workers.setdefault(key, _Worker(key[0], info))
            worker.update_info(info)
            is_stalled = time.monotonic() - worker.last_active > REASSIGN_TIMEOUT_SECONDS
            if is_stalled and (submission := worker.cancel_attempt()):
                self._queue.appendleft(submission)

    def _fetch_worker_infos(self) -> dict[str, dict[str, Any]]:
        scheduler = self._client.scheduler
        cause = "closed the connection"
        if scheduler is not None and self._client.status == "running":
            try:
                identity = self._client.sync(
                    scheduler.identity, callback_timeout=SCHEDULER_TIMEOUT_SECONDS
                )
                return dict(identity["workers"])
            except TimeoutError:
                cause = f"did not answer for {SCHEDULER_TIMEOUT_SECONDS} s"
            except (OSError, RuntimeError) as error:
                cause = f"is unreachable ({error})"
        raise HarnessError(f"The Dask scheduler {cause}. {_RESUME_HINT}")

    def _set_up_new_workers(self) -> None:
        """Set up one batch at a time, in the background: the files can be gigabytes."""
        if self._setup is not None and not self._setup.done():
            return
        workers = [
            worker
            for worker in self._workers.values()
            if not (worker.is_set_up or worker.setup_error)
        ]
        self._setup = self._start_coroutine(self._set_up_workers(workers)) if workers else None

    async def _set_up_workers(self, workers: list[_Worker]) -> None:
        errors = {}
        addresses = [worker.address for worker in workers]
        for address, build_id in (await self._call_on_workers(addresses, get_build_id)).items():
            if isinstance(build_id, Exception):
                errors[address] = f"cannot load the package ({build_id!r}). {_INSTALL_HINT}"
            elif build_id != get_build_id():
                errors[address] = f"has version {build_id}, not {get_build_id()}. {_INSTALL_HINT}"
        if addresses := [address for address in addresses if address not in errors]:
            causes = await self._call_on_workers(
                addresses, set_up_worker, self._resource_contents, self._device
            )
            for address, cause in causes.items():
                if cause is not None:
                    errors[address] = f"setup failed: {str(cause).rstrip('.')}"
        for worker in workers:
            worker.setup_error = errors.get(worker.address)
            worker.is_set_up = worker.setup_error is None
            if worker.setup_error:
                print_warning(f"Worker {worker.address}: {worker.setup_error}.")

    async def _call_on_workers(
        self, addresses: list[str], *function_and_arguments: Any
    ) -> dict[str, Any]:
        """Call a function on workers, and return each worker's result or exception."""
        try:
            return dict(
                await self._client.run(
                    *function_and_arguments, workers=addresses, on_error="return"
                )
            )
        except Exception as error:
            return dict.fromkeys(addresses, error)

    def _assign_jobs(self) -> None:
        for worker in self._workers.values():
            if self._queue and worker.is_usable and not worker.is_busy:
                submission = self._queue.popleft()
                attempt = self._start_coroutine(
                    self._execute_on_worker(submission.job, worker.address)
                )
                attempt.add_done_callback(submission.copy_result)
                worker.assignment = submission, attempt

    async def _execute_on_worker(self, job: Job, address: str) -> JobResult:
        try:
            task = self._client.submit(
                execute_job, job, self._device, workers=[address], pure=False
            )
            try:
                return await task
            finally:
                task.release()
        except KilledWorker:
            raise WorkerDiedError from None
        except CancelledError as error:
            raise HarnessError(
                f"The Dask scheduler cancelled a job: {error} {_RESUME_HINT}"
            ) from None
        except (Exception, SystemExit) as error:
            cause = f"{error} ({error.__cause__!r})" if error.__cause__ else str(error)
            raise HarnessError(
                f"A job for worker {address} failed with {type(error).__name__}: {cause}\n"
                f"Check the installation there and on the scheduler. {_RESUME_HINT}"
            ) from error

    def _check_progress(self) -> None:
        """Report a wait for workers, and raise if none of the cluster's workers can run a job."""
        now = time.monotonic()
        workers = self._workers.values()
        if not workers or any(worker.is_busy or not worker.error for worker in workers):
            self._last_progress = now
        elif self._queue and now - self._last_progress > STALL_TIMEOUT_SECONDS:
            causes = "".join(f"\n  {worker.address}: {worker.error}." for worker in workers)
            raise HarnessError(f"No worker of the cluster can run a job:{causes}\n{_RESUME_HINT}")
        if workers:
            self._has_had_workers = True
            self._next_reminder = now
            self._placeholder_task = None
        elif now >= self._next_reminder:
            self._next_reminder = now + REMINDER_INTERVAL_SECONDS
            # An adaptive cluster starts workers only while its scheduler has a task.
            self._placeholder_task = self._client.submit(int, pure=False)
            if self._has_had_workers:
                print_warning(
                    "All workers have left the cluster. The sweep continues when one joins."
                )
            else:
                print_message("The cluster has no worker yet. The sweep starts when one joins.")

    def _start_coroutine(self, coroutine: Coroutine[Any, Any, Result]) -> Future[Result]:
        loop: Any = self._client.loop  # Tornado declares `asyncio_loop` only on a subclass
        return asyncio.run_coroutine_threadsafe(coroutine, loop.asyncio_loop)


@contextmanager
def open_dask_executor(
    address: str,
    max_workers: int | None,
    resource_paths: ResourcePaths,
    device: DeviceOption = "auto",
) -> Iterator[DaskExecutor]:
    """Connect to the scheduler at `address`. Each worker gets a copy of `resource_paths`."""
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise HarnessError(f"No Dask scheduler answers at the --cluster address: {error}") from None
    try:
        executor = DaskExecutor(client, max_workers, resource_paths, device)
        executor.check_workers()
        yield executor
    finally:
        with suppress(OSError):  # includes the timeout of a scheduler that does not answer
            client.close(timeout=2)
