"""The executor against a real scheduler and workers on loopback, with a job that needs no data."""

import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from distributed import Client

import harness
from harness.execution import cluster
from harness.execution.dispatch import PendingJob, dispatch_jobs

LOOPBACK_OPTIONS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture(autouse=True)
def short_timeouts(monkeypatch):
    monkeypatch.setattr(cluster, "REASSIGN_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr(cluster, "STALL_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr(cluster, "execute_job", lambda expression, device: eval(expression))


@pytest.fixture
def scheduler(service, free_port):
    port = free_port()
    process = service("dask", "scheduler", "--port", port, *LOOPBACK_OPTIONS, port=port)
    process.address = f"tcp://127.0.0.1:{port}"
    return process


@pytest.fixture
def client(scheduler):
    with Client(scheduler.address, set_as_default=False) as client:
        yield client


@pytest.fixture
def start_worker(service, scheduler, client, wait_until):
    def start_worker_process(**environment):
        known_addresses = set(client.nthreads())
        options = ["--nthreads", "1", "--no-nanny", "--local-directory", ".", *LOOPBACK_OPTIONS]
        options += ["--memory-limit", "1GiB"]
        process = service("dask", "worker", scheduler.address, *options, env=environment)
        [process.address] = wait_until(lambda: set(client.nthreads()) - known_addresses)
        return process

    return start_worker_process


GET_PID = "__import__('os').getpid()"
# Dask's memory monitor pauses a worker above this fraction of its limit.
PAUSE_WORKER = (
    "setattr(next(iter(__import__('distributed').Worker._instances)).memory_manager, "
    "'memory_pause_fraction', 0.001) or __import__('time').sleep(2)"
)


def run_jobs(executor, *jobs):
    results = []
    pending_jobs = (PendingJob(job, results.append) for job in jobs)
    dispatch_jobs(executor, lambda: next(pending_jobs, None))
    return results


def test_a_paused_worker_finishes_its_job_and_then_the_error_names_memory(scheduler, start_worker):
    worker = start_worker()
    with cluster.open_dask_executor(scheduler.address, None, {}) as executor:
        assert run_jobs(executor, PAUSE_WORKER) == [None]
        with pytest.raises(harness.HarnessError, match=f"{worker.address}: paused.*1.00 GiB"):
            run_jobs(executor, GET_PID)


def test_a_job_is_reassigned_from_a_paused_worker(scheduler, client, start_worker):
    first = start_worker()
    with cluster.open_dask_executor(scheduler.address, None, {}) as executor:
        assert run_jobs(executor, GET_PID) == [first.pid]
        client.run(eval, PAUSE_WORKER)
        second = start_worker()
        # The executor has not polled since, so it assigns this job to the paused worker.
        assert run_jobs(executor, GET_PID) == [second.pid]


def test_losing_every_worker_is_reported_and_a_new_one_continues(
    scheduler, start_worker, monkeypatch, wait_until
):
    warnings = []
    monkeypatch.setattr(cluster, "print_warning", warnings.append)
    first = start_worker()
    with (
        cluster.open_dask_executor(scheduler.address, None, {}) as executor,
        ThreadPoolExecutor() as threads,
    ):
        run_jobs(executor, GET_PID)
        first.kill()
        results = threads.submit(run_jobs, executor, GET_PID)
        try:
            wait_until(lambda: any("All workers have left" in text for text in warnings))
        finally:
            second = start_worker()
        assert results.result() == [second.pid]


def test_misconfigured_workers_are_reported_and_get_no_jobs(
    scheduler, client, start_worker, tmp_path
):
    package = tmp_path / "other" / "harness"
    shutil.copytree(Path(harness.__file__).parent, package)
    (package / "added.py").touch()
    (tmp_path / "missing").mkdir()
    (tmp_path / "missing" / "harness.py").write_text("raise ModuleNotFoundError('harness')")
    causes = {
        start_worker(PYTHONPATH=str(tmp_path / "other")).address: "has version",
        start_worker(PYTHONPATH=str(tmp_path / "missing")).address: "cannot load the package",
        (unwritable := start_worker().address): "setup failed: Cannot write",
    }
    Path(client.scheduler_info()["workers"][unwritable]["local_directory"], "harness").touch()
    with cluster.open_dask_executor(scheduler.address, None, {"key": Path(__file__)}) as executor:
        with pytest.raises(harness.HarnessError, match="No worker") as error:
            run_jobs(executor, GET_PID)
        for address, cause in causes.items():
            assert f"{address}: {cause}" in str(error.value)
        worker = start_worker()
        assert run_jobs(executor, GET_PID, GET_PID) == [worker.pid] * 2


@pytest.mark.parametrize("stop_signal", [signal.SIGSTOP, signal.SIGKILL])
def test_unresponsive_scheduler_raises(scheduler, monkeypatch, stop_signal):
    with (
        pytest.raises(harness.HarnessError, match=r"The Dask scheduler .* run the command again"),
        cluster.open_dask_executor(scheduler.address, None, {}) as executor,
    ):
        monkeypatch.setattr(cluster, "SCHEDULER_TIMEOUT_SECONDS", 1)
        os.kill(scheduler.pid, stop_signal)
        run_jobs(executor, GET_PID)


def test_a_worker_without_the_requested_device_gets_no_job(scheduler, start_worker):
    worker = start_worker(CUDA_VISIBLE_DEVICES="")
    with (
        cluster.open_dask_executor(scheduler.address, None, {}, "cuda") as executor,
        pytest.raises(harness.HarnessError, match=f"{worker.address}: .*cuda is not available"),
    ):
        run_jobs(executor, GET_PID)
