"""Jobs that belong together: the seeds of a final model, a curve point's subsets, or folds."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import Any, Generic, TypeVar

from harness.core.metrics import Array
from harness.execution.dispatch import Executor, PendingJob, dispatch_jobs
from harness.execution.jobs import Job, JobResult

Key = TypeVar("Key", bound=Hashable)


class RunGroup(Generic[Key]):
    """Jobs whose results count only if all succeed, as omitting a failed one would bias the mean.

    Args:
        keys: Identifies each job, such as by its seed or fold.
        build_job: Called when a worker is free, so that large jobs are not all in memory.
        on_result: Takes each successful result. By default, results are kept in `results`.
    """

    def __init__(
        self,
        keys: Iterable[Key],
        build_job: Callable[[Key], Job],
        on_result: Callable[[Key, JobResult], None] | None = None,
    ) -> None:
        self.keys = list(keys)
        self.error: str | None = None
        self._results: dict[Key, JobResult] = {}
        self._build_job = build_job
        self._on_result = on_result or self._results.__setitem__
        self._pending_count = len(self.keys)

    @property
    def results(self) -> Mapping[Key, JobResult]:
        """In the order of `keys`."""
        return {key: self._results[key] for key in self.keys}

    def list_probabilities(self) -> list[Array]:
        """Return each job's probabilities for its `texts`, in the order of `keys`."""
        results = self.results.values()
        return [result.probabilities for result in results if result.probabilities is not None]

    def iter_jobs(self, on_success: Callable[[], None]) -> Iterator[PendingJob]:
        if not self.keys:
            on_success()
        for key in self.keys:
            if self.error is None:
                yield PendingJob(
                    self._build_job(key), partial(self._receive_result, key, on_success)
                )

    def _receive_result(self, key: Key, on_success: Callable[[], None], result: JobResult) -> None:
        if result.run.error:
            self.error = self.error or result.run.error
            return
        self._on_result(key, result)
        self._pending_count -= 1
        if not self._pending_count:
            on_success()


def execute_groups(
    groups: Mapping[Key, RunGroup[Any]],
    executor: Executor,
    on_success: Callable[[Key], None] = lambda key: None,
) -> dict[Key, str]:
    """Run every group's jobs in order, and return the error of each group that failed.

    Args:
        groups: The groups, by whatever each belongs to.
        executor: Runs the jobs.
        on_success: Called with a group's key as soon as all its jobs have succeeded.
    """
    jobs = chain.from_iterable(
        group.iter_jobs(partial(on_success, key)) for key, group in groups.items()
    )
    dispatch_jobs(executor, lambda: next(jobs, None))
    return {key: group.error for key, group in groups.items() if group.error}
