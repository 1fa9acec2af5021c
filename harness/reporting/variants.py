"""The paired differences between variants and their baselines, as a table and as flat values."""

from typing import Any, Literal

from harness.reporting.columns import ScoreColumn
from harness.reporting.formatting import MISSING_CELL, TextTable
from harness.reporting.tables import build_difference_cells
from harness.results.leaderboard import Leaderboard
from harness.results.rows import LeaderboardRow
from harness.results.variant_contrasts import VariantContrast

TITLE = "Variants against their baselines"
GUIDE = (
    "Each difference is the variant minus its baseline. Intervals are uncorrected, and p is "
    "corrected by Holm's method within this table."
)


def build_variant_table(leaderboard: Leaderboard) -> TextTable:
    return TextTable.from_rows(list(map(_build_cells, leaderboard.variant_contrasts.values())))


def flatten_variant(leaderboard: Leaderboard, row: LeaderboardRow) -> dict[str, Any]:
    """Return the columns that describe `row` as a variant. Each is None for a plain system."""
    variant = row.record.variant
    contrast = leaderboard.variant_contrasts.get(row)
    estimate = contrast.estimate if contrast else None
    return {
        "variant": variant.label or None,
        "extra_rows": variant.extra_data and variant.extra_data.row_count,
        "baseline": contrast and contrast.baseline.name,
        "variant_on": contrast and _get_split_name(contrast),
        "variant_difference": estimate and estimate.value,
        "variant_low": estimate and estimate.low,
        "variant_high": estimate and estimate.high,
        "variant_p": contrast and contrast.p,
        "variant_verdict": contrast and contrast.verdict,
    }


def _get_split_name(contrast: VariantContrast) -> Literal["cv", "test"] | None:
    if contrast.estimate is None:
        return None
    return "cv" if contrast.is_cross_validated else "test"


def _build_cells(contrast: VariantContrast) -> dict[str, str]:
    split = _get_split_name(contrast)
    return {
        "Variant": contrast.row.name,
        "Baseline": contrast.baseline.name,
        "On": ScoreColumn(split, contrast.row.task.metric).split_title if split else MISSING_CELL,
        **build_difference_cells(contrast.estimate, contrast.p),
        "Verdict": ": ".join(filter(None, [contrast.verdict, contrast.problem])),
    }
