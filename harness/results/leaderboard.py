"""A task's leaderboard, computed from its records alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from harness.datasets.folds import Partition
from harness.results.comparisons import Comparison, Ranking
from harness.results.contrasts import (
    compute_embedding_contrasts,
    compute_pooled_effects,
    compute_variant_contrasts,
)
from harness.results.precedence import get_budget, select_row_records
from harness.results.records import ResultRecord, TaskMetadata
from harness.results.rows import LeaderboardRow
from harness.results.selection import find_cheaper_row, rank_for_selection
from harness.results.store import ResultStore
from harness.storage.workspace import Workspace
from harness.utils.errors import HarnessError, format_truncated_list, format_unknown_name


class Leaderboard:
    """The rows of one task.

    Attributes:
        task: The task's metadata.
        all_records: Every record of the task, including outdated and superseded ones.
        rows: Systems, ensembles and entries, from the best test score to the worst. Rows without a
            test score follow, in the order of `rank_for_selection`.
        superseded_rows: Records whose row belongs to a larger or later sweep.
        curve_points: The points of the learning curves, sorted by system and size.
        outdated_count: The number of records that are omitted because they come from other data,
            splits or pretrained weights.
    """

    def __init__(self, task: TaskMetadata, records: list[ResultRecord]) -> None:
        self.task = task
        self.all_records = records
        current = [record for record in records if LeaderboardRow(record, task).is_current]
        current.sort(key=lambda record: (get_budget(record), record.created))
        points = _drop_outdated_points([point for point in current if point.kind == "curve_point"])
        finalists = [record for record in current if record.kind != "curve_point"]
        self.outdated_count = len(records) - len(points) - len(finalists)
        self.rows = self._build_rows(finalists)
        self.superseded_rows = [
            LeaderboardRow(record, task, records, is_primary=False)
            for record in finalists
            if not any(row.record is record for row in self.rows)
        ]
        points_by_key = {(point.system, point.size): point for point in points}
        self.curve_points = [
            LeaderboardRow(points_by_key[key], task, records) for key in sorted(points_by_key)
        ]

    @property
    def records(self) -> list[ResultRecord]:
        return [row.record for row in [*self.rows, *self.curve_points]]

    @property
    def tested_rows(self) -> list[LeaderboardRow]:
        return [row for row in self.rows if row.test]

    @cached_property
    def selection_order(self) -> list[LeaderboardRow]:
        """The trained rows from best to worst, judged without test labels. Ties go by name."""
        rows = (row for row in self.rows if row.is_selectable)
        return rank_for_selection(sorted(rows, key=lambda r: (r.record.system, r.record.created)))

    @property
    def selected_row(self) -> LeaderboardRow | None:
        """The recommended system, which `predict`, `submit` and `load` use by default."""
        return next(iter(self.selection_order), None)

    @cached_property
    def cheaper_row(self) -> LeaderboardRow | None:
        """The best system that is much cheaper than the selected one, and within noise of it."""
        return find_cheaper_row(self.selection_order)

    @cached_property
    def partitions(self) -> list[Partition]:
        """Those of the rows' cross-validated scores, the most common first."""
        counts = Counter(row.partition for row in self.rows if row.partition)
        return sorted(counts, key=lambda partition: (counts[partition], partition), reverse=True)

    @property
    def fold_count(self) -> int | None:
        """The number of folds that most rows have, or None if none has any."""
        return self.partitions[0].fold_count if self.partitions else None

    @cached_property
    def test_ranking(self) -> Ranking:
        return Ranking(self.tested_rows)

    @cached_property
    def curve_ranking(self) -> Ranking:
        """The ranking of the curve points that have the largest size."""
        max_size = max((point.record.size or 0 for point in self.curve_points), default=None)
        points = [point for point in self.curve_points if point.record.size == max_size]
        return Ranking(sorted(points, key=_get_sort_key))

    @property
    def ties_with_best(self) -> dict[LeaderboardRow, bool]:
        return self.test_ranking.ties_with_best

    @cached_property
    def contrasts(self) -> list[Comparison]:
        """Pretrained minus learnt embeddings, for each architecture."""
        return compute_embedding_contrasts(self.rows)

    @cached_property
    def pooled_effects(self) -> dict[str, Comparison]:
        return compute_pooled_effects(self.rows)

    @cached_property
    def variant_contrasts(self) -> dict[LeaderboardRow, Comparison]:
        return {contrast.row: contrast for contrast in compute_variant_contrasts(self.rows)}

    def get_rank(self, row: LeaderboardRow) -> int | None:
        """Return the 1-based rank, or None if other rows have a test score and `row` has none."""
        return self._ranks.get(row)

    def get_row(self, name: str) -> LeaderboardRow:
        """Look up a row, which may be superseded.

        Args:
            name: A row's name or qualified name, its name with the title of its vectors, or an
                architecture that has exactly one plain system, or a variant that only one has.

        Raises:
            HarnessError: If no row matches `name`.
        """
        for row in [*self.rows, *self.superseded_rows]:
            if name in _list_names(row):
                return row
        matches = [row for row in self.rows if row.is_primary and _get_short_name(row) == name]
        if len(matches) == 1:
            return matches[0]
        if any(row.record.variant.label for row in matches):
            names = format_truncated_list(sorted(row.name for row in matches))
            raise HarnessError(f"The name {name!r} is ambiguous. Use one of {names}.")
        kind = f"system on task {self.task.name}'s leaderboard called"
        raise HarnessError(format_unknown_name(kind, name, [row.name for row in self.rows]))

    @cached_property
    def _ranks(self) -> dict[LeaderboardRow, int]:
        """Rows with equal scores have equal ranks."""
        rows = self.tested_rows or self.rows
        ranks_by_score: dict[float, int] = {}
        return {row: ranks_by_score.setdefault(row.score, rank) for rank, row in enumerate(rows, 1)}

    def _build_rows(self, records: Iterable[ResultRecord]) -> list[LeaderboardRow]:
        records_by_system: dict[str, list[ResultRecord]] = defaultdict(list)
        for record in records:
            records_by_system[record.system].append(record)
        rows = []
        for system_records in records_by_system.values():
            first, *others = rank_for_selection(
                LeaderboardRow(record, self.task, self.all_records)
                for record in select_row_records(system_records)
            )
            rows += [first, *(replace(row, is_primary=False) for row in others)]
        rows.sort(key=_get_sort_key)
        untested_rows = rank_for_selection(row for row in rows if not row.test)
        return [row for row in rows if row.test] + untested_rows


def read_leaderboard(workspace: Workspace, task: str) -> Leaderboard:
    store = ResultStore(workspace, task)
    if (metadata := store.read_task_metadata()) is None:
        raise HarnessError(
            f"Task {task} has no results in {workspace.root}. Run: harness sweep --task {task}"
        )
    return Leaderboard(metadata, store.read_records())


def read_leaderboards(workspace: Workspace) -> list[Leaderboard]:
    """Return the leaderboard of each task that has records, sorted by task name."""
    stores = ResultStore.list_stores(workspace)
    leaderboards = [read_leaderboard(workspace, store.directory.name) for store in stores]
    return [leaderboard for leaderboard in leaderboards if leaderboard.all_records]


def _get_sort_key(row: LeaderboardRow) -> tuple[bool, float, str]:
    return not row.test, -row.signed_score, row.name


def _get_short_name(row: LeaderboardRow) -> str:
    return row.record.variant.label or row.record.arch


def _list_names(row: LeaderboardRow) -> list[str]:
    names = [row.name, row.qualified_name]
    if vectors := row.record.vectors:
        names.append(row.name.replace(f"/{row.record.embeddings}", f"/{vectors.title}"))
    return names


def _drop_outdated_points(points: list[ResultRecord]) -> list[ResultRecord]:
    """Keep the points that use the same pretrained resources as their system's newest point.

    A system's name stays the same when its language model or vector file is replaced.
    """
    newest = {point.system: point for point in sorted(points, key=lambda point: point.created)}
    return [
        point
        for point in points
        if _get_resource_keys(point) == _get_resource_keys(newest[point.system])
    ]


def _get_resource_keys(record: ResultRecord) -> tuple[str | None, str | None]:
    model_key = record.pretrained.key if record.pretrained else None
    vectors_checksum = record.vectors.checksum if record.vectors else None
    return model_key, vectors_checksum
