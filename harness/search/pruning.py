"""Successive halving: at each rung, a trial continues only if it is among the best to reach it.

Between rungs, a trial that stops improving continues only if it is among the best of all.
"""

import heapq
import math
from collections import defaultdict
from statistics import median

import numpy as np

from harness.core.run import RunResult
from harness.execution.pruning_rule import PruningRule

RUNGS = (1, 2, 3, 6, 12, 24)
MAX_FIRST_RUNG = 3
"""An earlier rung applies only if the warm-up has ended. Where learning takes many epochs, as it
often does on pretrained vectors, the first scores do not predict the best."""
KEPT_FRACTION = 0.5
PLATEAU_KEPT_FRACTION = 0.25
MIN_TRIALS_PER_RUNG = 3
TOP_RUN_COUNT = 3
"""The warm-up is half of the median best epoch of this many best runs."""


class SuccessiveHalvingPruner:
    def __init__(self) -> None:
        self._scores_by_rung: dict[int, list[float]] = defaultdict(list)
        self._peaks: list[tuple[float, int]] = []
        """Each run's best score, and the number of the epoch that had it."""

    def record_run(self, run: RunResult) -> None:
        for rung in RUNGS:
            if rung <= len(run.epochs):
                self._scores_by_rung[rung].append(max(epoch.score for epoch in run.epochs[:rung]))
        if run.score is not None:
            self._peaks.append((run.score, run.best_epoch))

    def build_rule(self, max_epochs: int) -> PruningRule:
        """Return the rule for a trial of `max_epochs`, whose last epoch is not worth pruning."""
        if len(self._peaks) < MIN_TRIALS_PER_RUNG:
            return PruningRule()
        best_epochs = [epoch for _, epoch in heapq.nlargest(TOP_RUN_COUNT, self._peaks)]
        warmup_epochs = math.ceil(median(best_epochs) / 2)
        first_rung = min(warmup_epochs, MAX_FIRST_RUNG)
        thresholds = {
            rung: _compute_threshold(scores, KEPT_FRACTION)
            for rung, scores in self._scores_by_rung.items()
            if len(scores) >= MIN_TRIALS_PER_RUNG and first_rung <= rung < max_epochs
        }
        best_scores = [score for score, _ in self._peaks]
        plateau_threshold = _compute_threshold(best_scores, PLATEAU_KEPT_FRACTION)
        return PruningRule(thresholds, plateau_threshold, range(warmup_epochs, max_epochs))


def _compute_threshold(scores: list[float], kept_fraction: float) -> float:
    return float(np.quantile(scores, 1 - kept_fraction))
