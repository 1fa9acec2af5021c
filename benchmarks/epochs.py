"""Seconds per epoch of `harness sweep`, against stock and hand-tuned PyTorch, on all cores.

    python -m benchmarks.epochs [--runs N] [CASE ...]

Stock PyTorch is one process with a thread per core, and hand-tuned PyTorch is one per core.
Every epoch includes validation. The peers are timed warm, without their start-up. A ratio is given
for the steady state, from the first trial's start to the last one's end, and for the whole command.
The last column is the steady rate of our matrix products, as a fraction of `sgemm`'s on all cores.
"""

from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import peers
from benchmarks.common import (
    CPU_COUNT,
    create_parser,
    create_peer_pool,
    load_training_data,
    measure_medians,
    measure_seconds,
    print_header,
    print_row,
    run_harness,
)
from benchmarks.operations import count_epoch_operations, measure_sgemm_rate
from harness import Config, Network, Workspace
from harness.architectures.bilstm import BiLSTM
from harness.architectures.bilstm_bigru_cnn import BiLSTMBiGRUCNN
from harness.architectures.bilstm_cnn import BiLSTMCNN
from harness.architectures.cnn_bilstm import CNNBiLSTM
from harness.core.contract import Examples
from harness.core.space import get_defaults
from harness.search.study import StudyStore

GLOVE = "glove.6B.50d"
TRIAL_COUNT = 2 * CPU_COUNT
ARCHITECTURES: dict[str, type[Network]] = {
    "bilstm": BiLSTM,
    "cnn-bilstm": CNNBiLSTM,
    "bilstm-cnn": BiLSTMCNN,
    "bilstm-bigru-cnn": BiLSTMBiGRUCNN,
}


@dataclass(frozen=True)
class Case:
    task: str
    epochs: int
    """Epochs per harness trial."""
    arch: str = "bilstm"
    embeddings: str = "learnt"
    settings: dict[str, Any] = field(default_factory=dict)
    peer_epochs: int = 2

    @property
    def config(self) -> Config:
        return get_defaults(Network.space_with(self.embeddings != "learnt")) | self.settings


CASES = {
    "A": Case("A", 25, peer_epochs=1),
    "channels": Case("B", 10, settings={"dropout_kind": "channel"}),
    "frozen": Case("B", 15, embeddings=GLOVE, settings={"frozen": True}),
    "tuned": Case("B", 15, embeddings=GLOVE, settings={"frozen": False}),
    "units=200": Case("B", 3, settings={"units": 200}, peer_epochs=1),
    "B": Case("B", 15),
    "units=100": Case("B", 6, settings={"units": 100}, peer_epochs=1),
    "batch=128": Case("B", 15, settings={"batch_size": 128}),
    "cnn-bilstm": Case("B", 15, "cnn-bilstm"),
    "bilstm-cnn": Case("B", 10, "bilstm-cnn"),
    "bilstm-bigru-cnn": Case("B", 6, "bilstm-bigru-cnn", peer_epochs=1),
}


def measure_harness_epoch(case: Case) -> tuple[float, float]:
    """Return seconds per epoch, without and with the command's start-up and shutdown."""
    learning_rates = ",".join(str(0.001 + 1e-6 * index) for index in range(TRIAL_COUNT))
    settings = {**case.config, "lr": learning_rates, "epochs": case.epochs, "patience": case.epochs}
    with TemporaryDirectory() as workspace:
        system = ["--task", case.task, "--arch", case.arch, "--embeddings", case.embeddings]
        search = ["--sampler", "grid", "--no-prune", "--seeds", 0, "--workspace", workspace]
        usage = run_harness("sweep", *system, *search, settings=settings)
        [study] = StudyStore(Workspace(workspace).get_task_directory(case.task)).list_studies()
        trials = study.trials
    end_times = [trial.finished.timestamp() for trial in trials]
    start = min(end - trial.seconds for end, trial in zip(end_times, trials, strict=True))
    epochs = sum(trial.epochs_trained for trial in trials)
    return (max(end_times) - start) / epochs, usage.seconds / epochs


def measure_peer_epoch(peer: peers.Peer, case: Case) -> float:
    data = load_training_data(case.task, case.embeddings)
    warmup_examples = Examples(data.train.texts[:300], data.train.targets[:300])
    warmup_data = replace(data, train=warmup_examples, validation=warmup_examples)
    peers.train(peer, {**case.config, "epochs": 1}, warmup_data, 0)
    peers.train(peer, {**case.config, "epochs": 0}, data, 0)  # encodes the texts
    config = {**case.config, "epochs": case.peer_epochs}
    return measure_seconds(lambda: peers.train(peer, config, data, 0)) / case.peer_epochs


def measure_case(
    case: Case, operation_count: int, threaded_pool: Executor, per_core_pool: Executor
) -> dict[str, float]:
    """Time the peers, `sgemm` and the harness once, and return the times and their ratios."""
    stock = threaded_pool.submit(measure_peer_epoch, peers.STOCK[case.arch], case)
    peer_seconds = {"stock": stock.result()}
    if case.arch == "bilstm":
        durations = per_core_pool.map(
            partial(measure_peer_epoch, peers.HAND_TUNED), [case] * CPU_COUNT
        )
        peer_seconds["hand-tuned"] = 1 / sum(1 / duration for duration in durations)
    sgemm_futures = [per_core_pool.submit(measure_sgemm_rate) for _ in range(CPU_COUNT)]
    sgemm_rate = sum(future.result() for future in sgemm_futures)
    steady_seconds, command_seconds = measure_harness_epoch(case)
    return {
        **peer_seconds,
        "steady": steady_seconds,
        "command": command_seconds,
        **{f"steady × {peer}": time / steady_seconds for peer, time in peer_seconds.items()},
        **{f"command × {peer}": time / command_seconds for peer, time in peer_seconds.items()},
        "sgemm": sgemm_rate / 1e9,
        "fraction": operation_count / steady_seconds / sgemm_rate,
    }


COLUMNS = {
    "stock": ("Stock", ".2f"),
    "hand-tuned": ("Hand-tuned", ".2f"),
    "steady": ("Ours, steady", ".2f"),
    "steady × stock": ("× stock", ".1f"),
    "steady × hand-tuned": ("× hand-tuned", ".1f"),
    "command": ("Ours, whole command", ".2f"),
    "command × stock": ("× stock", ".1f"),
    "command × hand-tuned": ("× hand-tuned", ".1f"),
    "sgemm": ("`sgemm`, GFLOP/s", ".0f"),
    "fraction": ("Fraction of `sgemm`", ".0%"),
}
"""The heading and the format of each value of `measure_case`."""


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}")
    arguments = parser.parse_args()
    if unknown_names := set(arguments.cases) - set(CASES):
        parser.error(f"unknown cases: {', '.join(sorted(unknown_names))}")
    print_header("Case", "Our epochs", *(heading for heading, _ in COLUMNS.values()))
    with create_peer_pool() as threaded_pool, create_peer_pool(CPU_COUNT) as per_core_pool:
        for name in arguments.cases or CASES:
            case = CASES[name]
            data = load_training_data(case.task, case.embeddings)
            operation_count = count_epoch_operations(ARCHITECTURES[case.arch], case.config, data)
            measure = partial(measure_case, case, operation_count, threaded_pool, per_core_pool)
            medians = measure_medians(measure, arguments.runs)
            cells = [
                format(medians[key], format_spec) if key in medians else "–"
                for key, (_, format_spec) in COLUMNS.items()
            ]
            print_row(name, TRIAL_COUNT * case.epochs, *cells)


if __name__ == "__main__":
    main()
