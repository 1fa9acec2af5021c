"""The planned comparisons of a leaderboard: of embeddings, and of variants with their baselines."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from harness.datasets.folds import Partition
from harness.results.comparisons import (
    Comparison,
    RowPair,
    adjust_comparisons,
    compare_on_folds,
    compare_rows,
    find_shared_partition,
    has_equal_budget,
)
from harness.results.rows import LeaderboardRow
from harness.text.embeddings import LEARNT


def compute_embedding_contrasts(rows: Sequence[LeaderboardRow]) -> list[Comparison]:
    """Compare each primary row that has pretrained vectors with its learnt-embedding baseline."""
    return _compare_family(
        (row, _find_embedding_baseline(row, rows, LEARNT))
        for row in _sort_primary_rows(rows)
        if row.record.vectors
    )


def compute_variant_contrasts(rows: Sequence[LeaderboardRow]) -> list[Comparison]:
    """Compare each primary row of a variant with its baseline, if that is among `rows`."""
    return _compare_family(
        (
            row,
            _find_baseline(row, [r for r in rows if r.record.system == row.record.baseline_system]),
        )
        for row in sorted(rows, key=lambda row: row.name)
        if row.is_primary
    )


def compute_pooled_effects(rows: Sequence[LeaderboardRow]) -> dict[str, Comparison]:
    """Return, by the vectors' title, their mean effect over the cross-validated architectures."""
    titles = sorted({row.record.vectors.title for row in rows if row.record.vectors})
    pairs = {
        title: filter_by_partition(pair_by_embeddings(rows, title, LEARNT)) for title in titles
    }
    return {
        title: effect
        for title in titles
        if pairs[title] and (effect := compare_on_folds(pairs[title]))
    }


def pair_by_embeddings(rows: Sequence[LeaderboardRow], first: str, second: str) -> list[RowPair]:
    """Return each architecture's rows with `first` and `second`, at equal search budgets.

    Variants are left out, since they would count their architecture again.
    """
    rows = [row for row in rows if not row.record.variant.label]
    pairs = [
        (row, baseline)
        for row in _sort_primary_rows(rows)
        if _has_embeddings(row, first) and (baseline := _find_embedding_baseline(row, rows, second))
    ]
    return [pair for pair in pairs if has_equal_budget(*pair)]


def filter_by_partition(pairs: Sequence[RowPair]) -> list[RowPair]:
    """Return the largest group of `pairs` that are cross-validated on the same folds."""
    groups: dict[Partition, list[RowPair]] = defaultdict(list)
    for pair in pairs:
        if partition := find_shared_partition(pair):
            groups[partition].append(pair)
    return max(groups.values(), key=len, default=[])


def _compare_family(
    pairs: Iterable[tuple[LeaderboardRow, LeaderboardRow | None]],
) -> list[Comparison]:
    comparisons = (compare_rows([(row, baseline)]) for row, baseline in pairs if baseline)
    return adjust_comparisons(list(filter(None, comparisons)))


def _sort_primary_rows(rows: Sequence[LeaderboardRow]) -> list[LeaderboardRow]:
    primary_rows = (row for row in rows if row.is_primary)
    return sorted(primary_rows, key=lambda row: (row.record.family, row.name))


def _has_embeddings(row: LeaderboardRow, name: str) -> bool:
    vectors = row.record.vectors
    return name in (row.record.embeddings, vectors and vectors.title)


def _find_embedding_baseline(
    row: LeaderboardRow, rows: Sequence[LeaderboardRow], embeddings: str
) -> LeaderboardRow | None:
    family = (other for other in rows if other.record.family == row.record.family)
    return _find_baseline(row, [other for other in family if _has_embeddings(other, embeddings)])


def _find_baseline(
    row: LeaderboardRow, candidates: Sequence[LeaderboardRow]
) -> LeaderboardRow | None:
    """Return the candidate that differs least from `row` in other ways than the one compared."""

    def get_similarity(other: LeaderboardRow) -> tuple[bool, ...]:
        comparison = compare_rows([(row, other)])
        has_same_dimension = other.record.embedding_dimension == row.record.embedding_dimension
        is_conclusive = comparison is not None and comparison.caveat is None
        return comparison is not None, is_conclusive, has_same_dimension, other.is_primary

    return max(candidates, key=get_similarity, default=None)
