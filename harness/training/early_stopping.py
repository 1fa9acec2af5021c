"""Early stopping on a moving average of the validation score."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean


@dataclass(frozen=True)
class EarlyStopping:
    """Stops a run when its moving average has had no new maximum for `patience` epochs."""

    patience: int
    window_size: int = 3
    """The number of epochs in the moving average."""
    min_step_count: int = 200
    """No run stops before this many optimizer steps, since a small dataset has short epochs."""

    def should_stop(self, scores: Sequence[float], step_count: int) -> bool:
        """Return whether to stop after epochs with these `scores` and `step_count` steps."""
        if not scores or step_count < self.min_step_count:
            return False
        averages = [
            fmean(scores[max(0, end - self.window_size) : end]) for end in range(1, len(scores) + 1)
        ]
        epochs_since_maximum = len(averages) - 1 - averages.index(max(averages))
        return epochs_since_maximum >= self.patience
