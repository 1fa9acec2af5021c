"""Builds a leaderboard's tables as unescaped text. Each output format escapes the cells."""

from collections.abc import Sequence
from statistics import fmean, median

from harness.core.metrics import PER_CLASS_METRICS, get_sign, is_per_class
from harness.reporting.columns import ScoreColumn, get_column, list_selection_columns
from harness.reporting.formatting import (
    MISSING_CELL,
    TextTable,
    format_interval,
    format_metric_name,
    format_score,
)
from harness.results.comparisons import Comparison
from harness.results.leaderboard import Leaderboard
from harness.results.precedence import has_fixed_settings
from harness.results.rows import LeaderboardRow
from harness.utils.errors import format_truncated_list

SELECTED_MARK = "★"
TIE_MARK = "≈"
TIE_GUARANTEE = (
    "A system that is truly the best is on top or has this mark with a probability of at least "
    "95%. That holds for each such system, and not for all of many equal ones at once. For a row "
    "with one seed, the test is about that model."
)
MAX_LISTED_CLASSES = 50

SCORE_COLUMNS = (
    *("cv_score", "cv_interval", "adjusted_score", "val_score"),
    *("test_score", "test_sd", "test_interval", "cv_f1", "val_f1", "test_f1", "place"),
)
COST_COLUMNS = ("width", "trials", "seeds", "seconds", "speed", "size")
_ALL_COLUMNS = SCORE_COLUMNS + COST_COLUMNS
_SPLIT_TITLES = {"cv": "CV", "validation": "Adjusted validation", "test": "Test"}
_EFFECT_NAMES = {
    "better": "helps",
    "worse": "hurts",
    "equivalent": "equivalent",
    "undecided": "no clear difference",
}


def build_overview_table(leaderboards: list[Leaderboard]) -> TextTable:
    """One row for each task: its recommended system, and the pooled effect of each vector set."""
    metrics = {leaderboard.task.metric for leaderboard in leaderboards}
    titles = sorted({title for item in leaderboards for title in item.pooled_effects})
    rows = []
    for leaderboard in leaderboards:
        metric = leaderboard.task.metric
        row = leaderboard.selected_row
        cells = {"Task": leaderboard.task.name, "Recommended": row.name if row else MISSING_CELL}
        if len(metrics) > 1:
            cells["Metric"] = format_metric_name(metric)
        for name in ("cv_score", "adjusted_score", "test_score", "place"):
            column = get_column(name, metric)
            title = column.title
            if len(metrics) > 1:
                title = title.removesuffix(f" {format_metric_name(metric)}")
            is_unused = name == "adjusted_score" and row and row.cv
            cells[title] = column.format_cell(row) if row and not is_unused else MISSING_CELL
        for title in titles:
            cells[f"Pooled CV effect of {title}"] = _format_effect(
                leaderboard.pooled_effects.get(title)
            )
        rows.append(cells)
    return TextTable.from_rows(rows)


def build_ranking_table(
    leaderboard: Leaderboard, column_names: Sequence[str] = _ALL_COLUMNS
) -> TextTable:
    unused = {"adjusted_score"} - set(list_selection_columns(leaderboard))
    names = [name for name in column_names if name not in unused]
    rows = [_build_ranking_cells(leaderboard, row, names) for row in leaderboard.rows]
    return TextTable.from_rows(rows + build_published_rows(leaderboard))


def build_compact_ranking_table(leaderboard: Leaderboard) -> TextTable:
    """The ranking with the scores that select and rank the systems, and their inference cost."""
    names = ["cv_score", "adjusted_score", "test_score", "test_interval"]
    names.append(
        "test_f1" if leaderboard.tested_rows else "cv_f1" if leaderboard.partitions else "val_f1"
    )
    return build_ranking_table(leaderboard, [*names, "speed", "size"])


def build_cost_table(leaderboard: Leaderboard) -> TextTable:
    rows = [row for row in leaderboard.rows if row.record.kind not in ("entry", "imported")]
    cells = [_build_ranking_cells(leaderboard, row, COST_COLUMNS) for row in rows]
    return TextTable.from_rows(cells).drop_columns("Rank")


def build_superseded_table(leaderboard: Leaderboard) -> TextTable:
    """List the records whose row belongs to a larger or later sweep, so no test score is hidden."""
    rows = sorted(leaderboard.superseded_rows, key=lambda row: row.name)
    cells = [_build_ranking_cells(leaderboard, row, _ALL_COLUMNS) for row in rows]
    return TextTable.from_rows(cells).drop_columns("Rank", "CV interval", "Place", "Texts/s", "MB")


def build_earlier_tests_table(leaderboard: Leaderboard) -> TextTable:
    """The scores on test sets, gold labels or metrics that have since changed."""
    rows = [
        {
            "System": f"{record.system}, {record.size:,} labels" if record.size else record.system,
            "Test set": test.fingerprint,
            "Texts": f"{test.evaluations[0].example_count:,}",
            "Macro-F1": format_score(
                fmean(seed.compute_metric("macro_f1", ()) for seed in test.evaluations)
            ),
            "Accuracy": format_score(
                fmean(seed.compute_metric("accuracy", ()) for seed in test.evaluations)
            ),
        }
        for record in leaderboard.all_records
        for test in record.all_tests
        if test.fingerprint != leaderboard.task.test
    ]
    return TextTable.from_rows(sorted(rows, key=lambda row: (row["Test set"], row["System"])))


def describe_omissions(leaderboard: Leaderboard) -> str:
    """Explain why scores or records are omitted from the ranking, or are not paired."""
    notes = [leaderboard.task.test_leakage]
    if count := leaderboard.outdated_count:
        notes.append(f"Records from other data, splits or weights, not shown: {count}.")
    if len(leaderboard.partitions) > 1:
        usual = leaderboard.partitions[0]
        others = (row for row in leaderboard.rows if row.partition not in (None, usual))
        names = format_truncated_list(f"{row.name} ({row.fold_count})" for row in others)
        notes.append(
            f"Rows were cross-validated on different folds: most on the same {usual.fold_count}, "
            f"but not {names}. Those scores are not paired. "
            f"To pair them, run `harness cross-validate --task {leaderboard.task.name}`, and then "
            "each ensemble's command."
        )
    return " ".join(filter(None, notes))


def list_marks(leaderboard: Leaderboard, row: LeaderboardRow) -> list[str]:
    """Return whether `row` is the selected one, and the result of its test against the top row."""
    marks = [SELECTED_MARK] if row is leaderboard.selected_row else []
    return [*marks, TIE_MARK] if leaderboard.ties_with_best.get(row) else marks


def _build_ranking_cells(
    leaderboard: Leaderboard, row: LeaderboardRow, column_names: Sequence[str]
) -> dict[str, str]:
    metric = leaderboard.task.metric
    rank = str(leaderboard.get_rank(row) or MISSING_CELL)
    cells = {
        "Rank": " ".join([rank, *list_marks(leaderboard, row)]),
        "System": _format_row_title(row),
    }
    for name in column_names:
        if name != "test_sd":
            column = get_column(name, metric)
            cells[column.title] = column.format_cell(row)
        elif row.test_std is not None:  # a suffix of the test score, which precedes it
            cells[ScoreColumn("test", metric).title] += f" ± {format_score(row.test_std)}"
    return cells


def _format_row_title(row: LeaderboardRow) -> str:
    record = row.record
    if record.kind == "entry":
        return f"{row.name} (submitted)"
    if record.kind == "imported":
        return f"{row.name} (imported)"
    if record.kind == "ensemble":
        return row.name if row.member_rows else f"{row.name} (of earlier sweeps)"
    if has_fixed_settings(record):
        return f"{row.name} (fixed settings)"
    if row.is_primary or not (record.search and record.search.settings):
        return row.name
    return f"{row.name} ({' '.join(map('='.join, record.search.settings.items()))})"


def build_published_rows(leaderboard: Leaderboard) -> list[dict[str, str]]:
    published = leaderboard.task.published
    if not (published and leaderboard.tested_rows):
        return []
    winner = max(published.teams, key=lambda score: get_sign(leaderboard.task.metric) * score)
    scores = {"winner": winner, "median team": median(published.teams)}
    column = ScoreColumn("test", leaderboard.task.metric).title
    return [
        {"System": f"{name} (published)", column: format_score(score)}
        for name, score in (scores | published.baselines).items()
    ]


def build_contrast_table(leaderboard: Leaderboard) -> TextTable:
    """Each architecture's contrast of learnt and pretrained embeddings, then the pooled effects."""
    rows = [_build_contrast_cells(contrast) for contrast in leaderboard.contrasts]
    rows += [_build_pooled_cells(*item) for item in leaderboard.pooled_effects.items()]
    return TextTable.from_rows(rows)


def describe_effect(contrast: Comparison) -> str:
    """Return the verdict on pretrained vectors against learnt embeddings."""
    return _EFFECT_NAMES[contrast.get_verdict()]


def _build_contrast_cells(contrast: Comparison) -> dict[str, str]:
    vectors = contrast.row.record.vectors
    assert vectors
    rows = (contrast.baseline, contrast.row)
    return {
        "Architecture": contrast.row.record.family,
        "Vectors": vectors.title,
        "Coverage": f"{vectors.coverage:.1%}",
        "Widths": ", ".join(str(row.record.embedding_dimension or MISSING_CELL) for row in rows),
        **_build_effect_cells(contrast),
    }


def _build_pooled_cells(title: str, effect: Comparison) -> dict[str, str]:
    cells = {"Architecture": f"pooled over {len(effect.pairs)}", "Vectors": title}
    return cells | _build_effect_cells(effect)


def _build_effect_cells(contrast: Comparison) -> dict[str, str]:
    pretrained_score, learnt_score = map(format_score, contrast.scores)
    scores = {"Learnt": learnt_score, "Pretrained": pretrained_score}
    return build_comparison_cells(contrast, describe_effect(contrast), scores)


def build_comparison_cells(
    comparison: Comparison, verdict: str, score_cells: dict[str, str]
) -> dict[str, str]:
    estimate = comparison.estimate
    return {
        "On": _SPLIT_TITLES[comparison.split],
        **score_cells,
        "Difference": format_score(estimate.value, "+"),
        "95% interval": format_interval(estimate.low, estimate.high, "+"),
        "p": format_score(comparison.p),
        "Verdict": f"{verdict} ({comparison.caveat})" if comparison.caveat else verdict,
    }


def _format_effect(effect: Comparison | None) -> str:
    if effect is None:
        return MISSING_CELL
    interval = format_interval(effect.estimate.low, effect.estimate.high, "+")
    return f"{format_score(effect.estimate.value, '+')} ({interval})"


def build_curve_table(leaderboard: Leaderboard, with_intervals: bool = True) -> TextTable:
    sizes = {
        f"{size:,} labels": ""
        for size in sorted(row.record.size or 0 for row in leaderboard.curve_points)
    }
    systems: dict[str, dict[str, str]] = {}
    for row in leaderboard.curve_points:
        assert row.interval
        cells = systems.setdefault(row.name, {"System": row.name} | sizes)
        score = format_score(row.test[leaderboard.task.metric])
        interval = f" ({format_interval(*row.interval)})" if with_intervals else ""
        cells[f"{row.record.size:,} labels"] = score + interval
    return TextTable.from_rows(list(systems.values()))


def build_metric_tables(leaderboard: Leaderboard, rows: list[LeaderboardRow]) -> list[TextTable]:
    """Return tables of overall and per-class metrics, on test if available, else validation."""
    names = dict.fromkeys(name for row in rows for name in row.test or row.validation)
    groups = [[name for name in names if not is_per_class(name)]]
    if len(leaderboard.task.labels) <= MAX_LISTED_CLASSES:
        groups.append(
            [f"{kind}:{label}" for label in leaderboard.task.labels for kind in PER_CLASS_METRICS]
        )
    return [
        TextTable.from_rows([_build_metric_cells(row, names) for row in rows]) for names in groups
    ]


def _build_metric_cells(row: LeaderboardRow, metrics: list[str]) -> dict[str, str]:
    record = row.record
    scores = row.test or row.validation
    cells = {"System": row.name}
    if record.kind == "curve_point":
        cells |= {"Labels": f"{record.size:,}", "Seeds": str(len(record.seeds))}
    return cells | {format_metric_name(name): format_score(scores.get(name)) for name in metrics}
