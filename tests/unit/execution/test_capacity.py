import pytest

from harness.architectures.bilstm import BiLSTM
from harness.architectures.transformer import Transformer
from harness.execution import capacity
from harness.training import devices


class Encoder(Transformer):
    gigabytes = 2
    gpu_gigabytes = 5


@pytest.fixture(autouse=True)
def eight_cores(monkeypatch):
    monkeypatch.setattr(capacity.loky, "cpu_count", lambda only_physical_cores=False: 8)
    monkeypatch.setattr(capacity, "get_memory_limit", lambda: 100e9)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.mark.parametrize(("limit", "expected"), [(1e9, 1), (7e9, 3), (100e9, 8)])
def test_the_worker_count_fits_the_memory_limit(monkeypatch, limit, expected):
    monkeypatch.setattr(capacity, "get_memory_limit", lambda: limit)
    assert capacity.get_max_worker_count([BiLSTM, Encoder], "cpu") == expected


@pytest.mark.parametrize(
    ("architecture", "device", "gpu_memory", "expected"),
    [
        (Encoder, "auto", [16e9], 3),
        (Encoder, "auto", [4e9], 1),
        (Encoder, "auto", [24e9, 12e9], 4),
        (Encoder, "auto", [80e9], 8),
        (Encoder, "auto", [], 8),
        (Encoder, "cpu", [4e9], 8),
        (BiLSTM, "auto", [4e9], 8),
        (BiLSTM, "cuda", [4e9], 2),
    ],
)
def test_the_worker_count_fits_the_gpus_in_use(
    monkeypatch, architecture, device, gpu_memory, expected
):
    for module in (capacity, devices):
        monkeypatch.setattr(module, "list_gpu_memory", lambda _: gpu_memory)
    assert capacity.get_max_worker_count([architecture], device) == expected


@pytest.mark.parametrize(("job_count", "expected"), [(1, 8), (3, 2), (8, 1), (20, 1)])
def test_concurrent_jobs_divide_the_cores(job_count, expected):
    assert capacity.compute_thread_count(job_count) == expected


@pytest.mark.parametrize(("limit", "expected"), [("1", 1), ("3", 3), ("64", 8), ("", 8)])
def test_omp_num_threads_limits_the_thread_count(monkeypatch, limit, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert capacity.compute_thread_count(1) == expected


@pytest.mark.parametrize(
    ("architecture", "thread_count", "load", "expected_count"),
    [(Encoder, 8, 9.0, 1), (Encoder, 8, 1.0, 0), (Encoder, 1, 9.0, 0), (BiLSTM, 8, 9.0, 0)],
)
def test_only_a_multithreaded_fit_on_busy_cores_warns(
    monkeypatch, architecture, thread_count, load, expected_count
):
    warnings = []
    monkeypatch.setattr(capacity, "print_warning", warnings.append)
    monkeypatch.setattr(capacity.psutil, "cpu_count", lambda: 8)
    monkeypatch.setattr(capacity.psutil, "getloadavg", lambda: (load, 0.0, 0.0))
    capacity.warn_if_overloaded([architecture], "cpu", thread_count)
    assert len(warnings) == expected_count
