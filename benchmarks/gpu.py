"""Fits per minute on task B: `harness sweep` on the CPU cores and on a GPU, and stock PyTorch.

    python -m benchmarks.gpu [ARCHITECTURE ...]

A fit has default hyperparameters and a fixed number of epochs, each with validation. Rates exclude
each process's first fit, which loads the data and the kernels. The encoder has the dimensions of
RoBERTa-base, random weights and a token per word, so nothing is downloaded.
"""

import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from loky import ProcessPoolExecutor

from benchmarks import peers
from benchmarks.common import (
    CPU_COUNT,
    load_training_data,
    measure_seconds,
    print_header,
    print_row,
    run_harness,
)
from harness import Architecture, Network, Workspace
from harness.architectures.bilstm import BiLSTM
from harness.architectures.lstm_scratch import LSTMScratch
from harness.architectures.transformer import Transformer
from harness.core.space import get_defaults
from harness.execution.capacity import get_max_worker_count
from harness.models.transformer.serialization import import_transformers
from harness.models.transformer.toy import build_toy_model
from harness.search.study import StudyStore


@dataclass(frozen=True)
class Case:
    architecture: type[Architecture]
    epoch_count: int
    timed_fits_per_process: int
    cpu_process_counts: tuple[int, ...]


TASK = "B"
CASES = {
    "bilstm": Case(BiLSTM, 5, 2, (1, CPU_COUNT)),
    "lstm-scratch": Case(LSTMScratch, 2, 2, (1, CPU_COUNT)),
    "transformer": Case(Transformer, 1, 1, (1,)),
}
ENCODER_VOCABULARY_SIZE = 50_265


def save_random_encoder(directory: Path) -> None:
    transformers = import_transformers()
    _, tokenizer = build_toy_model([text.lower() for text in load_training_data(TASK).train.texts])
    tokenizer.save_pretrained(directory)
    config = transformers.BertConfig(vocab_size=ENCODER_VOCABULARY_SIZE)
    transformers.BertModel(config).save_pretrained(directory)


def measure_harness_rate(arch: str, device: str, worker_count: int) -> float:
    """Return fits per minute, from the time at which `worker_count` trials have finished."""
    case = CASES[arch]
    architecture, epoch_count = case.architecture, case.epoch_count
    settings = get_defaults(architecture.space_with(vectors=False)) | {"epochs": epoch_count}
    if "patience" in settings:
        settings["patience"] = epoch_count
    trial_count = (1 + case.timed_fits_per_process) * worker_count
    settings["lr"] = ",".join(str(settings["lr"] + 1e-8 * index) for index in range(trial_count))
    with TemporaryDirectory() as workspace:
        system = ["--task", TASK, "--arch", arch, "--device", device, "--workspace", workspace]
        if architecture.uses_embeddings:
            system += ["--embeddings", "learnt"]
        if architecture.uses_encoder:
            save_random_encoder(Path(workspace, "encoder"))
            system += ["--encoder", str(Path(workspace, "encoder"))]
        search = ["--sampler", "grid", "--no-prune", "--seeds", 0, "--workers", worker_count]
        run_harness("sweep", *system, *search, settings=settings)
        [study] = StudyStore(Workspace(workspace).get_task_directory(TASK)).list_studies()
        trials = study.trials
    outcomes = [(trial.epochs_trained, trial.run.device) for trial in trials]
    if outcomes != [(epoch_count, device)] * trial_count:
        errors = {trial.run.error for trial in trials}
        raise RuntimeError(
            f"Expected {trial_count} trials of {epoch_count} epochs on {device}. Errors: {errors}"
        )
    end_times = sorted(trial.finished.timestamp() for trial in trials)
    return 60 * (trial_count - worker_count) / (end_times[-1] - end_times[worker_count - 1])


def fit_peer(arch: str) -> None:
    torch.set_num_threads(1)
    epoch_count = CASES[arch].epoch_count
    config = get_defaults(Network.space_with(vectors=False))
    config |= {"epochs": epoch_count, "patience": epoch_count}
    peers.train(peers.STOCK[arch], config, load_training_data(TASK), seed=0, device="cuda")


def measure_peer_rate(arch: str, process_count: int) -> float:
    """Return fits per minute of `process_count` processes that share the GPU."""
    fit_count = CASES[arch].timed_fits_per_process * process_count
    with ProcessPoolExecutor(process_count) as pool:
        list(pool.map(fit_peer, [arch] * process_count))
        return (
            60 * fit_count / measure_seconds(lambda: list(pool.map(fit_peer, [arch] * fit_count)))
        )


def main(names: list[str]) -> None:
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a CUDA device, and torch finds none.")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    print_header("Architecture", "Implementation", "Device", "Processes", "Fits per minute")
    for arch in names:
        case = CASES[arch]
        label = f"{arch}, {case.epoch_count} epochs"
        default_count = get_max_worker_count([case.architecture], "cuda")
        gpu_process_counts = sorted({1, min(4, default_count), default_count})
        for device, counts in {"cuda": gpu_process_counts, "cpu": case.cpu_process_counts}.items():
            for count in counts:
                rate = measure_harness_rate(arch, device, count)
                print_row(label, "harness", device, count, f"{rate:.1f}")
        if arch in peers.STOCK:
            for count in gpu_process_counts:
                print_row(label, "stock", "cuda", count, f"{measure_peer_rate(arch, count):.1f}")


if __name__ == "__main__":
    main(sys.argv[1:] or list(CASES))
