"""Exports leaderboards as flat dicts and CSV."""

import csv
import io
from typing import Any

from harness.reporting.tables import describe_effect
from harness.reporting.variants import flatten_variant
from harness.results.leaderboard import Leaderboard
from harness.results.rows import LeaderboardRow
from harness.tables.writer import escape_csv_formula

_CURVE_COLUMNS = (
    "task",
    "system",
    "arch",
    "embeddings",
    "seeds",
    "metric",
    "test_score",
    "test_sd",
    "test_low",
    "test_high",
    "test_f1",
)


def to_flat_rows(leaderboards: list[Leaderboard]) -> list[dict[str, Any]]:
    """Return a dict for each row. `*_f1` is macro-F1, and `*_score` is the task's metric."""
    return [
        _flatten_row(leaderboard, row) for leaderboard in leaderboards for row in leaderboard.rows
    ]


def to_flat_curve_rows(leaderboard: Leaderboard) -> list[dict[str, Any]]:
    """Return a dict for each curve point. Its `test` item holds every test metric."""
    flat_rows = []
    for point in leaderboard.curve_points:
        columns = _flatten_row(leaderboard, point)
        selected = {name: columns[name] for name in _CURVE_COLUMNS}
        flat_rows.append(selected | {"size": point.record.size, "test": point.test})
    return flat_rows


def _flatten_row(leaderboard: Leaderboard, row: LeaderboardRow) -> dict[str, Any]:
    record = row.record
    metric = leaderboard.task.metric
    low, high = row.interval or (None, None)
    cv_low, cv_high = row.cv_interval or (None, None)
    contrast = {contrast.row: contrast for contrast in leaderboard.contrasts}.get(row)
    gain = contrast.estimate if contrast else None
    return {
        "task": leaderboard.task.name,
        "rank": leaderboard.get_rank(row),
        "system": row.name,
        "arch": record.arch,
        "embeddings": record.embeddings,
        "vectors": record.vectors.title if record.vectors else None,
        "width": record.embedding_dimension,
        "coverage": record.vectors.coverage if record.vectors else None,
        "trials": record.trial_count,
        "seeds": len(record.seeds),
        "metric": metric,
        "selected": row is leaderboard.selected_row,
        "cv_score": row.cv.get(metric),
        "cv_f1": row.cv.get("macro_f1"),
        "cv_low": cv_low,
        "cv_high": cv_high,
        "val_score": row.validation.get(metric),
        "test_score": row.test.get(metric),
        "test_sd": row.test_std,
        "test_low": low,
        "test_high": high,
        "val_f1": row.validation.get("macro_f1"),
        "test_f1": row.test.get("macro_f1"),
        "level_with_top": leaderboard.ties_with_best.get(row),
        "place": row.competition_rank,
        "gain_over_learnt": gain and gain.value,
        "gain_low": gain and gain.low,
        "gain_high": gain and gain.high,
        "verdict": contrast and describe_effect(contrast),
        "seconds": row.seconds,
        **flatten_variant(leaderboard, row),
        "device": "+".join(record.devices) or None,
        "selection_score": row.selection_score,
        "selected_by": row.selected_by,
        "adjusted_score": row.adjusted_score,
        "cheaper_alternative": row is leaderboard.cheaper_row,
    }


def render_csv(leaderboards: list[Leaderboard]) -> str:
    rows = to_flat_rows(leaderboards)
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerows([*rows[:1], *(map(escape_csv_formula, row.values()) for row in rows)])
    return buffer.getvalue()
