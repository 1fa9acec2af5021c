"""Summarizes a leaderboard in a few sentences."""

from collections import defaultdict

from harness.reporting.formatting import format_interval, format_metric_name, format_score
from harness.reporting.recommendation import describe_recommendation
from harness.results.comparisons import ONE_SEED, Comparison, Ranking
from harness.results.leaderboard import Leaderboard
from harness.results.rows import LeaderboardRow
from harness.utils.errors import format_truncated_list

_VERDICT_PHRASES = {
    "better": "helps",
    "worse": "hurts",
    "equivalent": "is equivalent for",
    "undecided": "makes no clear difference to",
}
_SPLIT_PHRASES = {"cv": "in cross-validation", "validation": "on validation", "test": "on test"}


def summarize_leaderboard(leaderboard: Leaderboard) -> str:
    """Describe the ranking, the effect of pretrained vectors, and the learning curves."""
    if not leaderboard.records:
        return "No system has been swept on the current data."
    contrasts_by_title: dict[str, list[Comparison]] = defaultdict(list)
    for contrast in leaderboard.contrasts:
        vectors = contrast.row.record.vectors
        if vectors and vectors.title not in leaderboard.pooled_effects:
            contrasts_by_title[vectors.title].append(contrast)
    sentences = [summarize_ranking(leaderboard)]
    sentences += [_describe_pooled_effect(*item) for item in leaderboard.pooled_effects.items()]
    sentences += [_describe_contrasts(*item) for item in contrasts_by_title.items()]
    if leaderboard.curve_points:
        sentences.append(_describe_curves(leaderboard.curve_ranking))
    return " ".join(filter(None, sentences))


def summarize_ranking(leaderboard: Leaderboard) -> str:
    """Name the recommended system and the best test score. Empty if there are no rows."""
    if not leaderboard.rows:
        return ""
    sentences = [describe_recommendation(leaderboard), _describe_test_ranking(leaderboard)]
    return " ".join(filter(None, sentences))


def _describe_test_ranking(leaderboard: Leaderboard) -> str:
    ranking = leaderboard.test_ranking
    if not ranking.rows:
        return "There are no test scores."
    top_row = ranking.rows[0]
    score = _format_named_score(top_row)
    if len(ranking.best_rows) > 1:
        return f"The best test score ({score}) is shared by {_format_names(ranking.best_rows)}."
    if len(ranking.rows) == 1:
        return f"{top_row.name} has the only test score ({score})."
    return f"{top_row.name} scores best on test ({score}), {_describe_ties(ranking)}."


def _describe_ties(ranking: Ranking) -> str:
    other_count = len(ranking.rows) - 1
    tie_count = sum(ranking.ties_with_best.values())
    if tie_count == other_count:
        return "but no other system can be told apart from it"
    if tie_count:
        return f"but {tie_count} of the other {other_count} systems cannot be told apart from it"
    if all(comparison.measures_seeds for comparison in ranking.comparisons):
        return "clearly ahead of the rest"
    return f"clearly ahead of the rest (a verdict {ONE_SEED})"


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


def _describe_pooled_effect(title: str, effect: Comparison) -> str:
    estimate = effect.estimate
    families = format_truncated_list(row.record.family for row, _ in effect.pairs)
    subject = f"the mean of {families}" if len(effect.pairs) > 1 else families
    return (
        f"Against learnt embeddings, using {title} vectors "
        f"{_VERDICT_PHRASES[effect.get_verdict()]} {subject} in cross-validation "
        f"({format_score(estimate.value, '+')}, 95% interval "
        f"{format_interval(estimate.low, estimate.high, '+')})."
    )


def _describe_contrasts(title: str, contrasts: list[Comparison]) -> str:
    """`contrasts` are those of the vectors called `title`."""
    families_by_verdict: dict[str, list[str]] = defaultdict(list)
    for contrast in contrasts:
        families_by_verdict[contrast.get_verdict()].append(contrast.row.record.family)
    findings = " and ".join(
        f"{phrase} {format_truncated_list(families_by_verdict[verdict])}"
        for verdict, phrase in _VERDICT_PHRASES.items()
        if verdict in families_by_verdict
    )
    differences = [contrast.estimate.value for contrast in contrasts]
    if len(differences) > 1:
        effect = format_interval(min(differences), max(differences), "+")
    else:
        effect = format_score(differences[0], "+")
    splits = " or ".join(dict.fromkeys(_SPLIT_PHRASES[contrast.split] for contrast in contrasts))
    caveats = dict.fromkeys(filter(None, (contrast.caveat for contrast in contrasts)))
    sentences = [
        f"Against learnt embeddings, using {title} vectors {findings} {splits} ({effect})."
    ]
    return " ".join(sentences + [f"The verdict is {caveat}." for caveat in caveats])


def _format_names(rows: list[LeaderboardRow]) -> str:
    return format_truncated_list(row.name for row in rows)


def _format_named_score(row: LeaderboardRow) -> str:
    return f"{format_metric_name(row.task.metric)} {format_score(row.score)}"
