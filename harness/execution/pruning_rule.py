"""The condition on which a worker ends a run early."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class PruningRule:
    """Thresholds for a run's best score so far. By default, no run is pruned."""

    thresholds: Mapping[int, float] = field(default_factory=dict)
    """By epoch number, counted from 1."""
    plateau_threshold: float = -math.inf
    """Applies after an epoch that did not improve on the best score."""
    plateau_epochs: range = range(0)
    """The numbers of the epochs after which `plateau_threshold` can apply."""

    def should_prune(self, scores: Sequence[float]) -> bool:
        """Return whether to end a run whose epochs so far have these validation `scores`."""
        *earlier_scores, latest_score = scores
        threshold = self.thresholds.get(len(scores), -math.inf)
        is_plateau = latest_score <= max(earlier_scores, default=-math.inf)
        if is_plateau and len(scores) in self.plateau_epochs:
            threshold = max(threshold, self.plateau_threshold)
        return max(scores) < threshold
