"""The supervised training loop. Each model family supplies its step code as a `Trainer`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Generic, TypeVar

from torch import Tensor

from harness.core.checkpoints import CheckpointPolicy, is_latest_epoch_selected
from harness.core.contract import OnEpoch
from harness.nn.kernels.arithmetic import FloatArray
from harness.training import runtime
from harness.training.devices import get_thread_count
from harness.training.early_stopping import EarlyStopping

Checkpoint = TypeVar("Checkpoint")


class Trainer(ABC, Generic[Checkpoint]):
    """A network with its optimizer and its encoded data."""

    @abstractmethod
    def start_epoch(self, epoch_index: int) -> Sequence[Tensor]:
        """Enter training mode, and return the example indices of each batch."""

    @abstractmethod
    def train_batch(self, batch: Tensor) -> float:
        """Take one optimizer step, and return the batch's mean loss."""

    @abstractmethod
    def predict_validation(self, epoch_index: int) -> FloatArray:
        """Return the validation probabilities, of shape (n_examples, n_labels)."""

    @abstractmethod
    def create_checkpoint(self) -> Checkpoint:
        """Return the current weights. Unless the policy is "last", they must be a copy."""

    def use_runtime_settings(self) -> AbstractContextManager[None]:
        """Return the context in which an epoch is trained and validated."""
        return runtime.use_deterministic_settings(get_thread_count())


def run_training_loop(
    trainer: Trainer[Checkpoint],
    epoch_count: int,
    compute_score: Callable[[FloatArray], float],
    on_epoch: OnEpoch,
    checkpoint_policy: CheckpointPolicy,
    early_stopping: EarlyStopping | None = None,
) -> Checkpoint:
    """Train and validate epoch by epoch.

    Args:
        trainer: The step code of a model family.
        epoch_count: The maximum number of epochs, at least 1.
        compute_score: Scores validation probabilities. It is called exactly once per epoch,
            because a refit passes a counter.
        on_epoch: Receives each epoch's mean loss and validation probabilities.
        checkpoint_policy: Selects the epoch to return.
        early_stopping: Ends the run before `epoch_count`. With None, every epoch runs.

    Returns:
        The checkpoint of the selected epoch.
    """
    scores: list[float] = []
    step_count = 0
    for epoch_index in range(epoch_count):
        with trainer.use_runtime_settings():
            batches = trainer.start_epoch(epoch_index)
            total_loss = sum(trainer.train_batch(batch) * len(batch) for batch in batches)
            probabilities = trainer.predict_validation(epoch_index)
        step_count += len(batches)
        on_epoch(total_loss / sum(map(len, batches)), probabilities)
        scores.append(compute_score(probabilities))
        if is_latest_epoch_selected(checkpoint_policy, scores):
            checkpoint = trainer.create_checkpoint()
        if early_stopping and early_stopping.should_stop(scores, step_count):
            break
    return checkpoint
