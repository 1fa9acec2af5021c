"""Paired tests between leaderboard rows. Every verdict is that of a `Comparison`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from harness.core.metrics import get_sign
from harness.datasets.folds import Partition
from harness.results.records import ResultRecord
from harness.results.rows import LeaderboardRow
from harness.results.statistics import (
    DEFAULT_MARGIN,
    Estimate,
    ScoreSample,
    Verdict,
    adjust_p_values_holm,
    average_samples,
    compute_cross_validation_estimate,
    compute_paired_difference,
)

Split = Literal["cv", "validation", "test"]
RowPair = tuple[LeaderboardRow, LeaderboardRow]

ONE_SEED = "about these models, as one seed does not show how retraining varies"
UNEQUAL_BUDGETS = "about these rows, as their search budgets are unequal"
UNADJUSTED = "biased, as a validation score includes some benefit of tuning"


@dataclass(frozen=True)
class Comparison:
    """The mean over `pairs` of the first row's score minus the second's."""

    pairs: Sequence[RowPair]
    split: Split
    scores: tuple[float, float]
    """The mean score of the first rows, and of the second rows."""
    estimate: Estimate
    measures_seeds: bool = True
    """False if a trained row's variance over seeds is missing from `estimate`."""
    is_biased: bool = False
    """Whether a score includes some benefit of choices that were made on `split`."""
    adjusted_p: float | None = None
    """Set if it is one of a family of tests."""

    @property
    def row(self) -> LeaderboardRow:
        return self.pairs[0][0]

    @property
    def baseline(self) -> LeaderboardRow:
        return self.pairs[0][1]

    @property
    def p(self) -> float:
        return self.estimate.p if self.adjusted_p is None else self.adjusted_p

    @property
    def caveat(self) -> str | None:
        """What limits the verdict, as a phrase that follows "The verdict is"."""
        conditions = {
            UNADJUSTED: self.is_biased,
            ONE_SEED: not self.measures_seeds,
            UNEQUAL_BUDGETS: any(map(_is_confounded_by_budget, self.pairs)),
        }
        return ", and ".join(text for text, applies in conditions.items() if applies) or None

    def get_verdict(self, margin: float = DEFAULT_MARGIN) -> Verdict:
        return self.estimate.get_verdict(margin, self.adjusted_p)


@dataclass(frozen=True)
class Ranking:
    """Rows that have test scores, from best to worst."""

    rows: Sequence[LeaderboardRow]

    @property
    def best_rows(self) -> list[LeaderboardRow]:
        """The rows whose test score equals the best, sorted by name."""
        best_rows = (row for row in self.rows if row.signed_score == self.rows[0].signed_score)
        return sorted(best_rows, key=lambda row: row.name)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """Each other row against the first.

        The truly best system is rejected only if the first row beats it significantly, so Holm's
        correction counts only the comparisons with the first row (Hsu 1984).
        """
        comparisons = (compare_on_test([(row, self.rows[0])]) for row in self.rows[1:])
        return adjust_comparisons(list(filter(None, comparisons)))

    @cached_property
    def ties_with_best(self) -> dict[LeaderboardRow, bool]:
        """For each row but the first, whether it is not significantly worse than the first."""
        return {item.row: item.get_verdict() != "worse" for item in self.comparisons}


def compare_rows(pairs: Sequence[RowPair]) -> Comparison | None:
    """Compare by the task's metric on shared folds, or else on test, or else on validation."""
    return compare_on_folds(pairs) or compare_on_test(pairs) or compare_on_validation(pairs)


def compare_on_folds(pairs: Sequence[RowPair], metric: str | None = None) -> Comparison | None:
    """Compare on the repeats that all rows have. Return None if they share no partition.

    Averaging within a fold comes first, since the pairs share its items.
    """
    partition = find_shared_partition([row for pair in pairs for row in pair])
    if partition is None:
        return None
    metric = metric or pairs[0][0].task.metric
    scores = [[row.compute_fold_scores(metric) for row in pair] for pair in pairs]
    count = min(len(row_scores) for pair in scores for row_scores in pair)
    first, second = np.mean([[item[:count] for item in pair] for pair in scores], axis=0)
    estimate = compute_cross_validation_estimate(first - second, partition.fold_count)
    means = float(first.mean()), float(second.mean())
    return Comparison(pairs, "cv", means, replace(estimate, sign=get_sign(metric)))


def compare_on_test(pairs: Sequence[RowPair]) -> Comparison | None:
    """Compare by the task's metric. Return None unless every row has a test score."""
    metric = pairs[0][0].task.metric
    return compare_samples(pairs, "test", metric, lambda row: row.sample if row.test else None)


def compare_on_validation(pairs: Sequence[RowPair]) -> Comparison | None:
    """Compare the adjusted scores. Return None unless every record stores their resamples."""
    metric = pairs[0][0].task.metric
    return compare_samples(pairs, "validation", metric, lambda row: row.validation_sample)


def compare_samples(
    pairs: Sequence[RowPair],
    split: Split,
    metric: str,
    get_sample: Callable[[LeaderboardRow], ScoreSample | None],
) -> Comparison | None:
    """Compare on a held-out `split`. Return None unless `get_sample` has every row's scores."""
    rows = dict.fromkeys(row for pair in pairs for row in pair)
    samples = {row: sample for row in rows if (sample := get_sample(row))}
    if len(samples) < len(rows):
        return None
    sides = zip(*pairs, strict=True)
    first, second = (average_samples([samples[row] for row in side]) for side in sides)
    estimate = replace(compute_paired_difference(first, second), sign=get_sign(metric))
    measures_seeds = all(samples[row].measures_seeds for row in rows if row.has_seeds)
    is_biased = split == "validation" and not all(row.is_fully_adjusted(metric) for row in rows)
    return Comparison(pairs, split, (first.mean, second.mean), estimate, measures_seeds, is_biased)


def adjust_comparisons(comparisons: Sequence[Comparison]) -> list[Comparison]:
    """Return `comparisons` as one family of tests, with Holm's correction."""
    p_values = adjust_p_values_holm([item.estimate.p for item in comparisons])
    return [replace(item, adjusted_p=p) for item, p in zip(comparisons, p_values, strict=True)]


def find_shared_partition(rows: Sequence[LeaderboardRow]) -> Partition | None:
    """Return the partition of the rows' cross-validated scores, if all have the same one."""
    partitions = {row.partition for row in rows}
    return partitions.pop() if len(partitions) == 1 else None


def has_equal_budget(first: LeaderboardRow, second: LeaderboardRow) -> bool:
    return _get_search_budget(first.record) == _get_search_budget(second.record)


def _get_search_budget(record: ResultRecord) -> tuple[int, str] | None:
    search = record.search
    return (record.trial_count, search.sampler) if search and record.trial_count else None


def _is_confounded_by_budget(pair: RowPair) -> bool:
    """Embeddings, and a variant, are meant to be all that differs within one architecture."""
    first, second = (row.record for row in pair)
    compares_embeddings = first.family == second.family and first.embeddings != second.embeddings
    compares_variant = (
        second.system == first.baseline_system or first.system == second.baseline_system
    )
    return (compares_embeddings or compares_variant) and not has_equal_budget(*pair)
