"""Comparisons between leaderboard rows: best scores, statistical ties and embedding contrasts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from harness.core.metrics import Array, get_sign
from harness.results.records import ResultRecord
from harness.results.rows import LeaderboardRow
from harness.results.statistics import (
    ALPHA,
    Estimate,
    adjust_p_values_holm,
    average_samples,
    compute_cross_validation_estimate,
    compute_paired_difference,
)
from harness.text.embeddings import LEARNT

Key = TypeVar("Key")
RowPair = tuple[LeaderboardRow, LeaderboardRow]


@dataclass(frozen=True)
class Ranking:
    """Rows that have test scores, from best to worst."""

    rows: Sequence[LeaderboardRow]

    @property
    def best_rows(self) -> list[LeaderboardRow]:
        """The rows whose test score equals the best."""
        return find_best_rows({row: row.signed_score for row in self.rows})

    @cached_property
    def ties_with_best(self) -> dict[LeaderboardRow, bool]:
        """For each row that can be tested against the first, whether they are statistically tied.

        The truly best system is rejected only if the first row beats it significantly, so Holm's
        correction counts only the comparisons with the first row (Hsu 1984).
        """
        if not (self.rows and self.rows[0].is_testable):
            return {}
        best, *others = self.rows
        p_values = {
            row: compute_paired_difference(best.sample, row.sample).p
            for row in others
            if row.is_testable
        }
        return {row: p >= ALPHA for row, p in adjust_p_values(p_values).items()}


@dataclass(frozen=True)
class EmbeddingContrast:
    """Pretrained against learnt embeddings in one architecture."""

    pretrained: LeaderboardRow
    learnt: LeaderboardRow
    estimate: Estimate | None
    """Pretrained minus learnt. None unless both rows have cross-validation or a test score."""
    p: float | None
    """Adjusted for the task's other contrasts. None if the rows are not comparable."""

    @property
    def is_cross_validated(self) -> bool:
        """Whether `estimate` is on the folds. Otherwise it is on the test set."""
        return bool(self.pretrained.cv and self.learnt.cv)

    @property
    def verdict(self) -> str:
        if self.p is None or self.estimate is None:
            return f"no verdict: {find_comparison_problem(self.pretrained, self.learnt)}"
        return _describe_effect(self.estimate, self.p)


@dataclass(frozen=True)
class PooledEffect:
    """One set of vectors against learnt embeddings, averaged over cross-validated architectures."""

    title: str
    contrasts: Sequence[EmbeddingContrast]
    estimate: Estimate

    @property
    def verdict(self) -> str:
        return _describe_effect(self.estimate, self.estimate.p)


def _describe_effect(estimate: Estimate, p: float) -> str:
    if p < ALPHA:
        return "helps" if estimate.is_gain else "hurts"
    return "equivalent" if estimate.is_equivalent() else "no clear difference"


def collect_fold_scores(pairs: Sequence[RowPair], metric: str) -> tuple[Array, Array]:
    """Return the first and the second rows' mean score on each fold that all rows have.

    Averaging within a fold comes first, since architectures share its items.
    """
    scores = [[row.compute_fold_scores(metric) for row in pair] for pair in pairs]
    count = min(len(row_scores) for pair in scores for row_scores in pair)
    first, second = np.mean(
        [[row_scores[:count] for row_scores in pair] for pair in scores], axis=0
    )
    return first, second


def estimate_difference(pairs: Sequence[RowPair]) -> Estimate | None:
    """Return the mean of first minus second: by cross-validation if all have it, else on test."""
    rows = [row for pair in pairs for row in pair]
    if rows[0].fold_count and all(row.cv for row in rows):
        first, second = collect_fold_scores(pairs, rows[0].task.metric)
        estimate = compute_cross_validation_estimate(first - second, rows[0].fold_count)
    elif all(row.test for row in rows):
        sides = ([row.sample for row in side] for side in zip(*pairs, strict=True))
        estimate = compute_paired_difference(*map(average_samples, sides))
    else:
        return None
    return replace(estimate, sign=get_sign(rows[0].task.metric))


def find_best_rows(scores: Mapping[LeaderboardRow, float]) -> list[LeaderboardRow]:
    """Return the rows whose score equals the highest in `scores`, sorted by name."""
    best_score = max(scores.values(), default=None)
    return sorted((row for row in scores if scores[row] == best_score), key=lambda row: row.name)


def has_equal_budget(first: LeaderboardRow, second: LeaderboardRow) -> bool:
    return _get_search_budget(first.record) == _get_search_budget(second.record)


def find_comparison_problem(first: LeaderboardRow, second: LeaderboardRow) -> str | None:
    """Return why `estimate_difference` of two rows does not isolate what differs between them."""
    if not (first.cv and second.cv):
        if not (first.test and second.test):
            return "no test score"
        if not (first.is_testable and second.is_testable):
            return "one seed"
    return None if has_equal_budget(first, second) else "unequal search budgets"


def pair_by_embeddings(rows: Sequence[LeaderboardRow], first: str, second: str) -> list[RowPair]:
    """Return each architecture's plain rows with `first` and `second`, at equal budget."""
    rows = [row for row in rows if not row.record.variant.label]
    pairs = [
        (row, baseline)
        for row in _sort_primary_rows(rows)
        if _has_embeddings(row, first) and (baseline := _find_baseline(row, rows, second))
    ]
    return [pair for pair in pairs if has_equal_budget(*pair)]


def compute_embedding_contrasts(rows: Sequence[LeaderboardRow]) -> list[EmbeddingContrast]:
    """Contrast each primary row that has pretrained vectors with its learnt-embedding baseline."""
    estimates = {
        (row, baseline): estimate_difference([(row, baseline)])
        for row in _sort_primary_rows(rows)
        if row.record.vectors and (baseline := _find_baseline(row, rows, LEARNT))
    }
    p_values = adjust_p_values(
        {pair: e.p for pair, e in estimates.items() if e and not find_comparison_problem(*pair)}
    )
    return [EmbeddingContrast(*pair, e, p_values.get(pair)) for pair, e in estimates.items()]


def compute_pooled_effects(contrasts: Sequence[EmbeddingContrast]) -> list[PooledEffect]:
    """Variants are left out, since they would count their architecture again."""
    contrasts_by_title: dict[str, list[EmbeddingContrast]] = defaultdict(list)
    for contrast in contrasts:
        record = contrast.pretrained.record
        is_comparable = contrast.is_cross_validated and contrast.p is not None
        if record.vectors and is_comparable and not record.variant.label:
            contrasts_by_title[record.vectors.title].append(contrast)
    return [
        PooledEffect(title, group, estimate)
        for title, group in contrasts_by_title.items()
        if (estimate := estimate_difference([(item.pretrained, item.learnt) for item in group]))
    ]


def _sort_primary_rows(rows: Sequence[LeaderboardRow]) -> list[LeaderboardRow]:
    primary_rows = (row for row in rows if row.is_primary)
    return sorted(primary_rows, key=lambda row: (row.record.family, row.name))


def _has_embeddings(row: LeaderboardRow, name: str) -> bool:
    vectors = row.record.vectors
    return name in (row.record.embeddings, vectors and vectors.title)


def _find_baseline(
    row: LeaderboardRow, rows: Sequence[LeaderboardRow], embeddings: str
) -> LeaderboardRow | None:
    """Return the most comparable row with the architecture of `row` and these `embeddings`."""
    candidates = [
        other
        for other in rows
        if _has_embeddings(other, embeddings) and other.record.family == row.record.family
    ]
    return max(
        candidates,
        key=lambda other: (
            find_comparison_problem(row, other) is None,
            other.record.embedding_dimension == row.record.embedding_dimension,
            other.is_primary,
        ),
        default=None,
    )


def _get_search_budget(record: ResultRecord) -> tuple[int, str] | None:
    search = record.search
    return (record.trial_count, search.sampler) if search and record.trial_count else None


def adjust_p_values(p_values: Mapping[Key, float]) -> dict[Key, float]:
    return dict(zip(p_values, adjust_p_values_holm(list(p_values.values())), strict=True))
