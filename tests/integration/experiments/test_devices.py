"""The `device` option and thread counts. tests/gpu has the cases that need a GPU."""

from functools import partial

import loky
import pytest
import torch

import harness
from harness.architectures.bilstm import BiLSTM
from harness.architectures.lstm_scratch import LSTMScratch
from harness.architectures.majority import Majority
from harness.architectures.tfidf import TfIdf
from harness.architectures.transformer import Transformer
from harness.core.space import get_defaults
from harness.execution import worker
from harness.execution.jobs import DataKeys, Job
from harness.results.store import ResultStore
from harness.testing.toy_data import make_toy_data
from harness.text import tokenizer
from harness.text.preprocessing import Preprocessing
from harness.training import devices

UNAVAILABLE_DEVICE = "cuda" if torch.backends.mps.is_available() else "mps"
CORE_COUNT = loky.cpu_count(only_physical_cores=True)
THREADED_PLUGIN = """
import torch

from harness.architectures import majority
from harness.training.devices import get_thread_count


class Threaded(majority.Majority):
    is_multithreaded = True

    @classmethod
    def fit(cls, *arguments):
        assert torch.get_num_threads() == get_thread_count()
        return super().fit(*arguments)
"""


@pytest.mark.parametrize("gpu_type", ["cuda", "mps"])
@pytest.mark.parametrize(
    ("architecture", "uses_gpu_by_default", "uses_gpu_on_request"),
    [
        (TfIdf, False, False),
        (BiLSTM, False, True),
        (LSTMScratch, True, True),
        (Transformer, True, True),
    ],
)
def test_each_family_runs_where_it_is_faster_unless_a_device_is_requested(
    monkeypatch, gpu_type, architecture, uses_gpu_by_default, uses_gpu_on_request
):
    monkeypatch.setattr(devices, "list_gpu_memory", lambda name: [8e9] if name == gpu_type else [])
    select_device = partial(devices.select_device, architecture)
    assert select_device("auto") == (gpu_type if uses_gpu_by_default else "cpu")
    assert select_device(gpu_type) == (gpu_type if uses_gpu_on_request else "cpu")
    assert select_device("cpu") == "cpu"


@pytest.mark.parametrize(
    ("device", "message"),
    [
        (UNAVAILABLE_DEVICE, f"device {UNAVAILABLE_DEVICE} is not available"),
        ("gpu", "device.*cuda"),
    ],
)
@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        ("sweep", ["B"]),
        ("cross_validate", ["B"]),
        ("train", ["B", "tfidf"]),
        ("curve", ["B"]),
        ("pretrain", []),
        ("predict", ["B", "texts.csv"]),
        ("mistakes", ["B"]),
        ("load", ["B"]),
    ],
)
def test_an_unusable_device_is_refused_before_any_work(
    tmp_path, function, arguments, device, message
):
    with pytest.raises(harness.HarnessError, match=message):
        getattr(harness, function)(*arguments, device=device, workspace=tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_gpu_is_refused_if_no_selected_architecture_supports_it(sweep, monkeypatch):
    monkeypatch.setattr(devices, "list_gpu_memory", lambda _: [8e9])
    with pytest.raises(harness.HarnessError, match="--device applies to none"):
        sweep(arch="tfidf", device="cuda")


def test_records_trials_and_rows_name_the_device(swept):
    for record in ResultStore(harness.Workspace(swept), "toy").read_records():
        assert {(seed.device, seed.thread_count) for seed in record.seeds} == {("cpu", 1)}
    assert set(harness.runs("toy", workspace=swept).device) == {"cpu"}
    assert set(harness.leaderboard(workspace=swept).device) == {"cpu"}


@pytest.mark.skipif(CORE_COUNT < 2, reason="needs two cores")
def test_a_multithreaded_fit_gets_the_cores_that_other_jobs_leave(
    workspace_root, sweep, monkeypatch
):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    (workspace_root / "architectures" / "threaded.py").write_text(THREADED_PLUGIN)
    for seed_count in (1, 2):
        sweep(arch="threaded", search=False, trials=None, seeds=seed_count, workers=2)
    records = ResultStore(harness.Workspace(workspace_root), "toy").read_records()
    seeds = max((record.seeds for record in records), key=len)
    assert [seed.thread_count for seed in seeds] == [CORE_COUNT, CORE_COUNT // 2]


def test_prediction_speed_is_measured_on_the_cpu(monkeypatch, request):
    device_types = []

    class Recording(Majority):
        supports_gpu = True

        @classmethod
        def restore(cls, state, vectors):
            device_types.append(devices.get_device_type())
            return super().restore(state, vectors)

    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    monkeypatch.setattr(devices, "list_gpu_memory", lambda _: [8e9])
    monkeypatch.setattr(worker, "_load_architecture", lambda _: Recording)
    monkeypatch.setattr(worker, "_load_data", lambda _: make_toy_data(2, False))
    keys = DataKeys("", (), tokenizer.VERSION, Preprocessing())
    result = worker.execute_job(Job(None, keys, {}, 0, texts=["a"], measures_cost=True), "mps")
    assert result.run.device == "mps"
    assert result.cost.texts_per_second > 0
    assert device_types == ["mps", "cpu"]


def test_an_awd_lstm_trains_with_the_selected_thread_count(request):
    thread_counts = set()
    hook = torch.nn.modules.module.register_module_forward_pre_hook(
        lambda *_: thread_counts.add(torch.get_num_threads())
    )
    request.addfinalizer(hook.remove)
    config = get_defaults(LSTMScratch.space) | {"epochs": 1, "batch_size": 512}
    with devices.use_device("cpu", thread_count=3):
        LSTMScratch.fit(config, make_toy_data(2, False), 0, lambda *_: None)
    assert thread_counts == {3}
