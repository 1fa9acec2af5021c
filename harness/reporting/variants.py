"""The paired differences between variants and their baselines, as a table and as flat values."""

from typing import Any

from harness.reporting.formatting import TextTable
from harness.reporting.tables import build_comparison_cells
from harness.results.comparisons import Comparison
from harness.results.leaderboard import Leaderboard
from harness.results.rows import LeaderboardRow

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
        "variant_on": contrast and contrast.split,
        "variant_difference": estimate and estimate.value,
        "variant_low": estimate and estimate.low,
        "variant_high": estimate and estimate.high,
        "variant_p": contrast and contrast.p,
        "variant_verdict": contrast and contrast.get_verdict(),
    }


def _build_cells(contrast: Comparison) -> dict[str, str]:
    names = {"Variant": contrast.row.name, "Baseline": contrast.baseline.name}
    return names | build_comparison_cells(contrast, contrast.get_verdict(), {})
