"""What runs in a worker process, local or on a cluster: a job in, a result out."""

import gc
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from harness.core.contract import Architecture, Data, RefitData, State
from harness.core.devices import DeviceOption
from harness.core.metrics import Array
from harness.core.run import InferenceCost, RunResult
from harness.execution.examples_file import read_examples
from harness.execution.fit import run_training
from harness.execution.jobs import DataKeys, Job, JobResult
from harness.execution.ranks import acquire_local_rank
from harness.storage.array_cache import use_array_cache
from harness.systems.plugins import Plugin
from harness.systems.resources import attach_resource
from harness.text.tokenizer import clear_token_cache, use_tokenizer_version
from harness.training.devices import get_device_type, get_thread_count, select_device, use_device
from harness.utils.errors import HarnessError

ResourcePaths = Mapping[str, Path]
"""The files that jobs read, by content hash."""

_TIMED_TEXT_COUNTS = (50, 500)
_MIN_TIMED_SECONDS = 0.3
"""A model that takes longer on the fewer texts is not timed on more."""

_resource_paths: dict[str, Path] = {}
# Seeds and thread limits belong to the whole process, and a cluster's worker may have threads.
_job_lock = threading.Lock()


def register_resources(paths: ResourcePaths) -> None:
    _resource_paths.update(paths)


def start_local(coordinator_pid: int) -> None:
    """Initialize a local worker, which exits when its coordinator does, even by SIGKILL."""

    def watch_coordinator() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(coordinator_pid)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch_coordinator, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the coordinator handles Ctrl-C
    os.dup2(2, 1)  # what a plugin prints must not mix with results


def preload_architectures(plugins: Iterable[Plugin]) -> None:
    """Import `plugins` before their first job, which reports any error.

    Imports create many permanent objects. Scanning them for cycles takes a fifth of the time.
    """
    gc.disable()
    for plugin in plugins:
        with suppress(HarnessError):
            _load_architecture(plugin)
    gc.freeze()
    gc.enable()


def execute_job(job: Job, device: DeviceOption = "auto", thread_count: int = 1) -> JobResult:
    """Run `job` on the requested `device`, or on at most `thread_count` threads of the CPU."""
    with _job_lock, use_tokenizer_version(job.data.tokenizer_version):
        architecture = _load_architecture(job.plugin)
        data = _load_data(job.data)
        if job.state and architecture.uses_encoder:
            job = replace(job, state=replace(job.state, encoder=data.language_model))
        try:
            with _use_hardware(architecture, device, thread_count), use_array_cache():
                result = _obtain_model(job, architecture, data)
                if result.state and job.texts:
                    probabilities = _predict_texts(job, architecture, data, result.state)
                    result = replace(result, probabilities=probabilities)
                run = result.run.with_hardware(get_device_type(), get_thread_count())
            if result.state and job.measures_cost:
                result = replace(result, cost=_measure_cost(job, architecture, data, result.state))
        except Exception as error:  # whatever a plugin raises fails this job and no other
            return JobResult(RunResult.from_error(error))
        result = replace(result, run=run)
        return result if job.returns_model else replace(result, state=None, validation=None)


def _obtain_model(job: Job, architecture: type[Architecture], data: Data) -> JobResult:
    unscored = RunResult(state="complete")
    if job.state and not job.returns_model:
        return JobResult(unscored, job.state)
    if job.is_refit:
        model = architecture.fit(job.config, RefitData.from_data(data), job.seed, lambda *_: None)
        return JobResult(unscored, model.state())
    output = run_training(architecture, job.config, data, job.seed, job.pruning_rule, job.state)
    if output.model is None or not (job.returns_model or job.texts):
        return JobResult(output.run)
    return JobResult(output.run, output.model.state(), output.validation)


def _restore_predictor(
    job: Job, architecture: type[Architecture], data: Data, state: State
) -> Callable[[Sequence[str]], Array]:
    """Restore the model as it would be loaded, so that a score is that of the saved model."""
    settings = json.loads(json.dumps(state.settings))
    model = architecture.restore(replace(state, settings=settings), data.vectors)
    preprocessing = job.data.preprocessing
    return lambda texts: np.asarray(model.probabilities(preprocessing.transform_texts(texts)))


def _predict_texts(job: Job, architecture: type[Architecture], data: Data, state: State) -> Array:
    probabilities = _restore_predictor(job, architecture, data, state)(job.texts)
    expected_shape = (len(job.texts), len(data.labels))
    if probabilities.shape != expected_shape or not np.isfinite(probabilities).all():
        raise ValueError(f"probabilities must be finite and have shape {expected_shape}")
    return probabilities


def _measure_cost(
    job: Job, architecture: type[Architecture], data: Data, state: State
) -> InferenceCost:
    """Time one thread of the CPU, whatever the job's device, so that systems are comparable.

    The texts are those of the most typical length, which form batches as a large input's do.
    """
    mean_length = np.mean([len(text) for text in job.texts])
    typical_texts = sorted(job.texts, key=lambda text: abs(len(text) - mean_length))
    with _use_hardware(architecture, "cpu", thread_count=1):
        predict = _restore_predictor(job, architecture, data, state)
        predict(job.texts[:1])  # loads the kernels
        for text_count in _TIMED_TEXT_COUNTS:
            texts = typical_texts[:text_count]
            clear_token_cache()
            start_time = time.process_time()  # excludes other processes' load
            predict(texts)
            seconds = max(time.process_time() - start_time, 1e-6)
            if seconds >= _MIN_TIMED_SECONDS:
                break
    array_bytes = sum(np.asarray(array).nbytes for array in state.arrays.values())
    return InferenceCost(
        texts_per_second=round(len(texts) / seconds, 1),
        model_bytes=len(json.dumps(state.settings)) + array_bytes,
        resource_bytes={
            key: _resource_paths[key].stat().st_size
            for kind, key in job.data.resources
            if kind == "vectors" or (kind == "encoder" and state.encoder)
        },
    )


@lru_cache(maxsize=8)
def _load_data(keys: DataKeys) -> Data:
    data = read_examples(_resource_paths[keys.examples], keys.preprocessing)
    for kind, key in keys.resources:
        data = attach_resource(data, kind, _resource_paths[key])
    return data


@cache
def _load_architecture(plugin: Plugin) -> type[Architecture]:
    """Load a plugin, then limit the libraries that it imported to one thread."""
    architecture = plugin.load_architecture()
    threadpool_limits(1)
    return architecture


def _use_hardware(
    architecture: type[Architecture], device: DeviceOption, thread_count: int
) -> AbstractContextManager[None]:
    """Select the job's device, this worker's GPU among several, and torch's thread count."""
    device_type = select_device(architecture, device)
    if device_type != "cpu" or not architecture.is_multithreaded:
        thread_count = 1
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(thread_count)
        if device_type == "cuda" and (gpu_count := torch.cuda.device_count()) > 1:
            torch.cuda.set_device(acquire_local_rank()[0] % gpu_count)
    return use_device(device_type, thread_count)
