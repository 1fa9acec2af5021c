"""The stored result of training one configuration once."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from harness.core.devices import DeviceType
from harness.core.evaluation import Evaluation
from harness.utils.serialization import StrictModel


class EpochResult(StrictModel, frozen=True):
    loss: float
    score: float
    macro_f1: float
    seconds: float
    """Since the run began."""
    evaluation: Evaluation | None = None
    """Kept only where the score is the best so far, since a run can end on no other epoch."""


class DivisionScores(StrictModel, frozen=True):
    """A run's signed scores on one division of the validation split, at the epoch chosen there."""

    choosing: float
    """On the three fifths that choose."""
    held_out: float
    """On the other two."""


class RunResult(StrictModel, frozen=True):
    state: Literal["complete", "pruned", "failed"]
    epochs: list[EpochResult] = []
    score: float | None = None
    """The task's metric on validation, negated if lower is better, as is each epoch's score."""
    evaluation: Evaluation | None = None
    cross_fitted: Evaluation | None = None
    """Where the best epoch was kept: each validation fold scored at the others' best epoch."""
    divisions: list[DivisionScores] = Field(default=[], exclude_if=lambda scores: not scores)
    """For cross-fitting the choice among runs. Formats 1 and 2 did not store them."""
    seconds: float = 0.0
    error: str | None = None
    kept_last: bool = False
    """Whether the model is the last epoch's, which an earlier one may equal in score."""
    device: DeviceType | None = None
    """Where it was trained. Like `thread_count`, None if that was not recorded."""
    thread_count: int | None = None

    @classmethod
    def from_best_epoch(
        cls, state: Literal["complete", "pruned"], epochs: list[EpochResult]
    ) -> "RunResult":
        best = max(epochs, key=lambda epoch: epoch.score)
        return cls(
            state=state,
            epochs=epochs,
            score=best.score,
            evaluation=best.evaluation,
            seconds=epochs[-1].seconds,
        )

    @classmethod
    def from_error(
        cls, error: Exception, epochs: Sequence[EpochResult] = (), seconds: float = 0
    ) -> "RunResult":
        reason = f"{type(error).__name__}: {error}"
        return cls(state="failed", epochs=list(epochs), seconds=seconds, error=reason)

    @property
    def best_epoch(self) -> int:
        """The epoch that was kept, counted from 1. It is 0 for a model that has no epochs."""
        scores = [epoch.score for epoch in self.epochs]
        if self.kept_last or self.score not in scores:
            return len(scores)
        return scores.index(self.score) + 1

    def truncate_epochs(self, epochs: int) -> "RunResult":
        """Return the result of the same run with at most `epochs` epochs."""
        if epochs > len(self.epochs):
            return self
        run = RunResult.from_best_epoch("complete", self.epochs[:epochs])
        if epochs == len(self.epochs):
            run = run.model_copy(update={"divisions": self.divisions})
        return run.with_hardware(self.device, self.thread_count)

    def with_hardware(self, device: DeviceType | None, thread_count: int | None) -> "RunResult":
        return self.model_copy(update={"device": device, "thread_count": thread_count})


class InferenceCost(StrictModel, frozen=True):
    """The cost of using one trained model."""

    texts_per_second: float
    """From raw texts to probabilities, for each second of one core's time."""
    model_bytes: int
    """The size of its saved state, without the resources that it refers to."""
    resource_bytes: dict[str, int] | None = Field(default=None, exclude_if=lambda x: x is None)
    """The size of the word vectors and the encoder in its export, by key. None in format 2."""
