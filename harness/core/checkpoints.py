"""Checkpoint policies: which epoch's weights a training run returns."""

from collections.abc import Sequence
from typing import Literal

CheckpointPolicy = Literal["first_best", "last_best", "last"]
"""The earliest or the latest epoch with the highest validation score, or the final epoch."""


def is_latest_epoch_selected(policy: CheckpointPolicy, scores: Sequence[float]) -> bool:
    """Return whether `policy` selects the latest epoch, given each epoch's score so far."""
    *earlier_scores, latest_score = scores
    if policy == "last" or not earlier_scores:
        return True
    if policy == "first_best":
        return latest_score > max(earlier_scores)
    return latest_score >= max(earlier_scores)
