"""Opens an executor whose workers have the examples and resources that some systems need."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from importlib.util import find_spec

from harness.core.devices import DeviceOption
from harness.execution.capacity import (
    compute_thread_count,
    get_max_worker_count,
    warn_if_overloaded,
)
from harness.execution.dispatch import Executor
from harness.execution.examples_file import write_examples
from harness.execution.local import open_local_executor
from harness.execution.worker import ResourcePaths
from harness.storage.workspace import Workspace
from harness.systems.system import System
from harness.utils.errors import HarnessError
from harness.utils.temporary import create_temporary_directory


@contextmanager
def open_executor(
    systems: Sequence[System],
    workspace: Workspace,
    workers: int | None = None,
    cluster: str | None = None,
    device: DeviceOption = "auto",
    job_count: int | None = None,
) -> Iterator[Executor]:
    """Yield an executor for jobs of `systems`.

    Args:
        systems: Every system that a job will be built from.
        workspace: Holds the temporary files.
        workers: The maximum number of concurrent jobs. By default, what the cores and memory allow.
        cluster: A Dask scheduler's address. By default, workers are local processes.
        device: Each worker resolves it on its own machine.
        job_count: The most jobs that can be ready at once, if known. They divide the cores.
    """
    with create_temporary_directory(workspace.private_directory) as directory:
        paths = {item.key: item.path for system in systems for item in system.resources}
        for key, system in {system.data_key: system for system in systems}.items():
            paths[key] = directory / key
            write_examples(paths[key], system.build_data())
        if cluster:
            context = _open_cluster(cluster, workers, paths, device)
        else:
            architectures = {system.architecture for system in systems}
            workers = workers or get_max_worker_count(architectures, device)
            thread_count = compute_thread_count(min(workers, job_count or workers))
            warn_if_overloaded(architectures, device, thread_count)
            context = open_local_executor(workers, paths, device, thread_count)
        with context as executor:
            yield executor


def _open_cluster(
    address: str, workers: int | None, paths: ResourcePaths, device: DeviceOption
) -> AbstractContextManager[Executor]:
    if find_spec("distributed") is None:
        raise HarnessError('--cluster needs Dask. In the checkout, run: pip install ".[cluster]"')
    from harness.execution.cluster import open_dask_executor

    return open_dask_executor(address, workers, paths, device)
