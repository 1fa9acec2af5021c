"""The columns of the ranking tables, by the names that `--columns` takes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from harness.reporting.formatting import (
    MISSING_CELL,
    format_duration,
    format_interval,
    format_metric_name,
    format_score,
)
from harness.results.leaderboard import Leaderboard
from harness.results.rows import LeaderboardRow

_SPLIT_TITLES = {"cv": "CV", "val": "Validation", "test": "Test"}
_ADJUSTED_TITLE = "Adjusted validation"


@dataclass(frozen=True)
class DetailColumn:
    """A column that is not a score, so no cell is the best."""

    title: str
    format_cell: Callable[[LeaderboardRow], str]


@dataclass(frozen=True)
class ScoreColumn:
    split: str
    """`cv`, `val`, `test` or, for the task's metric, `adjusted`."""
    metric: str

    @property
    def split_title(self) -> str:
        return _SPLIT_TITLES.get(self.split, _ADJUSTED_TITLE)

    @property
    def title(self) -> str:
        return f"{self.split_title} {format_metric_name(self.metric)}"

    def format_cell(self, row: LeaderboardRow) -> str:
        if self.split == "adjusted":
            return format_score(row.adjusted_score)
        scores = {"cv": row.cv, "val": row.validation, "test": row.test}[self.split]
        return format_score(scores.get(self.metric))


Column = DetailColumn | ScoreColumn


def get_column(name: str, task_metric: str) -> Column:
    """Look up a column.

    Args:
        name: A key of `DETAIL_COLUMNS`, or `SPLIT_METRIC`. As in the CSV export, the metric
            `score` is `task_metric`, and `f1` is macro-F1.
        task_metric: The task's metric.
    """
    if name in DETAIL_COLUMNS:
        return DETAIL_COLUMNS[name]
    split, _, metric = name.partition("_")
    return ScoreColumn(split, {"score": task_metric, "f1": "macro_f1"}.get(metric, metric))


def list_column_names(leaderboards: Iterable[Leaderboard]) -> list[str]:
    """Return the names that `get_column` accepts for at least one of `leaderboards`."""
    rows = (row for leaderboard in leaderboards for row in leaderboard.rows)
    metrics = dict.fromkeys(metric for row in rows for metric in row.validation | row.test)
    scores = (f"{split}_{name}" for name in ["score", "f1", *metrics] for split in _SPLIT_TITLES)
    return [*DETAIL_COLUMNS, "adjusted_score", *scores]


def list_selection_columns(leaderboard: Leaderboard) -> list[str]:
    """Return the scores that select: adjusted validation only if a trained row has no folds."""
    has_all_folds = all(row.cv for row in leaderboard.selection_order)
    return ["cv_score"] if has_all_folds else ["cv_score", "adjusted_score"]


def _format_optional_interval(interval: tuple[float, float] | None) -> str:
    return format_interval(*interval) if interval else MISSING_CELL


def _format_count(count: int | None) -> str:
    return str(count or MISSING_CELL)


def _format_competition_rank(row: LeaderboardRow) -> str:
    if not (row.competition_rank and row.task.published):
        return MISSING_CELL
    return f"{row.competition_rank} of {len(row.task.published.teams) + 1}"


def _format_speed(row: LeaderboardRow) -> str:
    """Round to two significant digits, since the speed comes from one short measurement."""
    if not row.inference:
        return MISSING_CELL
    speed = float(f"{row.inference.texts_per_second:.2g}")
    return f"{speed:,.0f}" if speed >= 10 else str(speed)


def _format_model_size(row: LeaderboardRow) -> str:
    return MISSING_CELL if row.export_bytes is None else f"{row.export_bytes / 1e6:,.1f}"


DETAIL_COLUMNS = {
    "cv_interval": DetailColumn(
        "CV interval", lambda row: _format_optional_interval(row.cv_interval)
    ),
    "test_interval": DetailColumn(
        "95% interval", lambda row: _format_optional_interval(row.interval)
    ),
    "test_sd": DetailColumn("SD", lambda row: format_score(row.test_std)),
    "place": DetailColumn("Place", _format_competition_rank),
    "width": DetailColumn("Width", lambda row: _format_count(row.record.embedding_dimension)),
    "trials": DetailColumn("Trials", lambda row: _format_count(row.record.trial_count)),
    "seeds": DetailColumn("Seeds", lambda row: _format_count(len(row.record.seeds))),
    "seconds": DetailColumn("Time", lambda row: format_duration(row.seconds)),
    "speed": DetailColumn("Texts/s", _format_speed),
    "size": DetailColumn("MB", _format_model_size),
}
