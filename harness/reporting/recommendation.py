"""Explains the recommended system: which score selected it, and what would nearly do."""

from harness.reporting.formatting import format_metric_name, format_score
from harness.results.leaderboard import Leaderboard
from harness.results.rows import LeaderboardRow
from harness.results.selection import compute_speed_ratio, estimate_validation_difference
from harness.utils.errors import format_truncated_list


def describe_recommendation(leaderboard: Leaderboard) -> str:
    """Return a few sentences on the selected row. Empty if there is none."""
    if (selected := leaderboard.selected_row) is None:
        return ""
    deciding_score = selected.selected_by, selected.selection_score
    tied_names = [
        row.name
        for row in leaderboard.selection_order[1:]
        if (row.selected_by, row.selection_score) == deciding_score
    ]
    score = f"{format_metric_name(selected.task.metric)} {format_score(selected.selection_score)}"
    tie = f", equal to {format_truncated_list(tied_names)}" if tied_names else ""
    sentences = [
        f"Recommended: {selected.name} ({score}{tie}), selected {describe_selection(leaderboard)}.",
        _describe_challenge(leaderboard),
        _describe_remaining_bias(selected),
        _describe_cheaper_row(leaderboard),
    ]
    return " ".join(filter(None, sentences))


def describe_selection(leaderboard: Leaderboard) -> str:
    """Return the phrase that follows "selected": the score that the selected row won on."""
    selected = leaderboard.selected_row
    return "by cross-validation" if selected and selected.cv else "on adjusted validation"


def _describe_challenge(leaderboard: Leaderboard) -> str:
    """Give the scores of the best row without folds against the incumbent, if there are both."""
    order = leaderboard.selection_order
    incumbent = next((row for row in order if row.cv), None)
    challenger = next((row for row in order if not row.cv), None)
    if not (incumbent and challenger) or challenger.adjusted_score is None:
        return ""
    if (estimate := estimate_validation_difference(challenger, incumbent)) is None:
        return ""
    scores = (
        f"({format_score(challenger.adjusted_score)} against "
        f"{format_score(challenger.adjusted_score - estimate.value)}, standard error "
        f"{format_score(estimate.standard_error)})"
    )
    if challenger is order[0]:
        return (
            f"There it beats {incumbent.name}, the best by cross-validation, by more than one "
            f"standard error {scores}."
        )
    return (
        f"{challenger.name}, which has no folds, does not beat it by one standard error on "
        f"adjusted validation {scores}."
    )


def _describe_remaining_bias(selected: LeaderboardRow) -> str:
    if selected.cv or selected.is_fully_adjusted(selected.task.metric):
        return ""
    return (
        "Its score is still biased upward: its record lacks what is needed to take out the whole "
        "benefit of its tuning."
    )


def _describe_cheaper_row(leaderboard: Leaderboard) -> str:
    if (row := leaderboard.cheaper_row) is None:
        return ""
    ratio, verb = compute_speed_ratio(row, leaderboard.selection_order[0])
    rounded_ratio = float(f"{ratio:.2g}")
    return f"{row.name} is within noise of it, and {verb} {rounded_ratio:,.0f} times as fast."
