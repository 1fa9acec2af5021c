"""Summarizes a leaderboard in a few sentences."""

from collections import defaultdict

from harness.reporting.formatting import format_interval, format_metric_name, format_score
from harness.results.comparisons import EmbeddingContrast, PooledEffect, Ranking
from harness.results.leaderboard import Leaderboard
from harness.results.rows import LeaderboardRow
from harness.utils.errors import format_truncated_list

_VERDICT_PHRASES = {
    "helps": "helps",
    "hurts": "hurts",
    "equivalent": "is equivalent for",
    "no clear difference": "makes no clear difference to",
}


def summarize_leaderboard(leaderboard: Leaderboard) -> str:
    """Describe the ranking, the effect of pretrained vectors, and the learning curves."""
    if not leaderboard.records:
        return "No system has been swept on the current data."
    pooled_titles = {effect.title for effect in leaderboard.pooled_effects}
    contrasts_by_title: dict[str, list[EmbeddingContrast]] = defaultdict(list)
    for contrast in leaderboard.contrasts:
        vectors = contrast.pretrained.record.vectors
        if vectors and vectors.title not in pooled_titles:
            contrasts_by_title[vectors.title].append(contrast)
    sentences = [summarize_ranking(leaderboard)]
    sentences += map(_describe_pooled_effect, leaderboard.pooled_effects)
    sentences += [_describe_contrasts(*item) for item in contrasts_by_title.items()]
    if leaderboard.curve_points:
        sentences.append(_describe_curves(leaderboard.curve_ranking))
    return " ".join(filter(None, sentences))


def summarize_ranking(leaderboard: Leaderboard) -> str:
    """Name the recommended system and the best test score. Empty if there are no rows."""
    if not leaderboard.rows:
        return ""
    sentences = [_describe_recommendation(leaderboard), _describe_test_ranking(leaderboard)]
    return " ".join(filter(None, sentences))


def describe_selection(leaderboard: Leaderboard) -> str:
    """Return the phrase that follows "selected": the scores that the selected row won on."""
    selected_row = leaderboard.selected_row
    if not (selected_row and selected_row.cv):
        return "on validation"
    if all(row.cv for row in leaderboard.selection_order):
        return "by cross-validation"
    return "by cross-validation, and on validation against systems without folds"


def _describe_recommendation(leaderboard: Leaderboard) -> str:
    if (selected_row := leaderboard.selected_row) is None:
        return ""
    metric = leaderboard.task.metric
    scores = {
        row: (row.cv if selected_row.cv else row.validation).get(metric)
        for row in leaderboard.selection_order
    }
    score = scores.pop(selected_row)
    tied_rows = [row for row in scores if scores[row] == score]
    tie = f", equal to {_format_names(tied_rows)}" if tied_rows else ""
    return (
        f"Recommended: {selected_row.name} ({format_metric_name(metric)} {format_score(score)}"
        f"{tie}), selected {describe_selection(leaderboard)}."
    )


def _describe_test_ranking(leaderboard: Leaderboard) -> str:
    ranking = leaderboard.test_ranking
    if not ranking.rows:
        return "There are no test scores."
    top_row = ranking.rows[0]
    score = _format_named_score(top_row)
    if len(ranking.best_rows) > 1:
        return f"The best test score ({score}) is shared by {_format_names(ranking.best_rows)}."
    subject = "It" if top_row is leaderboard.selected_row else top_row.name
    if len(ranking.rows) == 1:
        return f"{subject} has the only test score ({score})."
    return f"{subject} scores best on test ({score}), {_describe_ties(ranking)}."


def _describe_ties(ranking: Ranking) -> str:
    other_count = len(ranking.rows) - 1
    tie_count = sum(ranking.ties_with_best.values())
    if tie_count == other_count:
        return "but no other system can be told apart from it"
    if tie_count:
        return f"but {tie_count} of the other {other_count} systems cannot be told apart from it"
    if len(ranking.ties_with_best) < other_count:
        return "with too few seeds for a significance test"
    return "clearly ahead of the rest"


def _describe_curves(ranking: Ranking) -> str:
    best_rows = ranking.best_rows
    verb = "scores" if len(best_rows) == 1 else "tie as"
    sentence = (
        f"On the learning curves, {_format_names(best_rows)} {verb} best with "
        f"{best_rows[0].record.size:,} labels ({_format_named_score(best_rows[0])})"
    )
    if len(best_rows) == 1 and len(ranking.rows) > 1:
        sentence += f", {_describe_ties(ranking)}"
    return f"{sentence}."


def _describe_pooled_effect(effect: PooledEffect) -> str:
    estimate = effect.estimate
    families = format_truncated_list(item.learnt.record.family for item in effect.contrasts)
    subject = f"the mean of {families}" if len(effect.contrasts) > 1 else families
    return (
        f"Against learnt embeddings, using {effect.title} vectors "
        f"{_VERDICT_PHRASES[effect.verdict]} {subject} in cross-validation "
        f"({format_score(estimate.value, '+')}, 95% interval "
        f"{format_interval(estimate.low, estimate.high, '+')})."
    )


def _describe_contrasts(title: str, contrasts: list[EmbeddingContrast]) -> str:
    """`contrasts` are those of the vectors called `title`."""
    tested = [contrast for contrast in contrasts if contrast.p is not None]
    if not tested:
        return f"On {title} against learnt embeddings there is {contrasts[0].verdict}."
    families_by_verdict: dict[str, list[str]] = defaultdict(list)
    for contrast in tested:
        families_by_verdict[contrast.verdict].append(contrast.learnt.record.family)
    findings = " and ".join(
        f"{phrase} {format_truncated_list(families_by_verdict[verdict])}"
        for verdict, phrase in _VERDICT_PHRASES.items()
        if verdict in families_by_verdict
    )
    differences = [contrast.estimate.value for contrast in tested if contrast.estimate]
    if len(differences) > 1:
        effect = format_interval(min(differences), max(differences), "+")
    else:
        effect = format_score(differences[0], "+")
    return f"Against learnt embeddings, using {title} vectors {findings} on test ({effect})."


def _format_names(rows: list[LeaderboardRow]) -> str:
    return format_truncated_list(row.name for row in rows)


def _format_named_score(row: LeaderboardRow) -> str:
    return f"{format_metric_name(row.task.metric)} {format_score(row.score)}"
