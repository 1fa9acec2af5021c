"""Renders leaderboards as LaTeX tables for a paper. They require only the booktabs package."""

import re
from collections.abc import Collection, Iterable, Sequence

from harness.core.metrics import get_sign
from harness.reporting import tables
from harness.reporting.columns import Column, ScoreColumn, get_column, list_selection_columns
from harness.reporting.formatting import MISSING_CELL, TextTable, format_metric_name
from harness.reporting.recommendation import describe_selection
from harness.reporting.tables import SELECTED_MARK, TIE_MARK
from harness.results.leaderboard import Leaderboard
from harness.results.rows import LeaderboardRow
from harness.utils.console import escape_control_characters

_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r'\texttt{"}',
        "[": "{[}",
        "*": "{*}",
        MISSING_CELL: "--",
    }
)
_MARK_SYMBOLS = {SELECTED_MARK: r"\star", TIE_MARK: r"\dagger"}
_MARK_DESCRIPTIONS = {
    TIE_MARK: "Not significantly different from the best test score "
    r"(paired test; a truly best system is rejected with probability at most 5\%).",
}
_COLUMN_DESCRIPTIONS = {
    "CV interval": r"CV interval: 95\% confidence interval of the cross-validated score.",
    "95% interval": "The test score's interval covers the seeds and the sample of test items.",
    "SD": "SD: standard deviation of the test score over seeds.",
    "Place": "Place: rank as an additional team in the competition.",
    "Width": "Width: embedding dimension.",
    "Time": "Time: training time of all trials and seeds.",
    "Texts/s": "Texts/s: prediction speed on one core.",
    "MB": "MB: size of the exported weights, word vectors and encoders.",
}
_ADJUSTED_DESCRIPTION = (
    "Adjusted validation: without the benefit of choosing epochs, trials, weights and thresholds."
)
_BOLD_DESCRIPTION = "The best score in each column is in bold."


def render_latex(leaderboards: list[Leaderboard], column_names: Sequence[str] = ()) -> str:
    """Render each task's tables, after one of systems by tasks if there are several tasks.

    Args:
        leaderboards: The tasks, in the order of their columns and tables.
        column_names: The columns after the system's name, from `list_column_names`. The table of
            systems by tasks has those that are scores. If empty, each table has its default.
    """
    ranked = [leaderboard for leaderboard in leaderboards if leaderboard.rows]
    blocks = [_render_systems_by_tasks(ranked, column_names)] if len(ranked) > 1 else []
    for leaderboard in leaderboards:
        if leaderboard.rows:
            blocks.append(_render_ranking(leaderboard, column_names))
        if leaderboard.contrasts:
            blocks.append(_render_contrasts(leaderboard))
        if leaderboard.curve_points:
            blocks.append(_render_curves(leaderboard))
    return "\n".join(blocks)


def _render_ranking(leaderboard: Leaderboard, column_names: Sequence[str]) -> str:
    task = leaderboard.task
    default_names = [*list_selection_columns(leaderboard), "test_score"]
    columns = _select_columns(leaderboard, column_names or [*default_names, "test_sd"])
    header = ["System", *(column.title for column in columns)]
    marks = {row: _list_marks(leaderboard, row, columns) for row in leaderboard.rows}
    body = zip(
        [_escape_latex(row.name) + _render_marks(marks[row]) for row in leaderboard.rows],
        *(_render_column(column, leaderboard.rows) for column in columns),
        strict=True,
    )
    lines = [_join_cells(map(_escape_latex, header)), r"\midrule", *map(_join_cells, body)]
    published_rows = tables.build_published_rows(leaderboard)
    if published_rows and ScoreColumn("test", task.metric) in columns:
        lines.append(r"\midrule")
        lines += [
            _join_cells(_escape_latex(cells.get(title, "")) for title in header)
            for cells in published_rows
        ]
    caption = [
        f"Results on task {_escape_latex(task.name)}.",
        *_describe_columns(columns, [leaderboard]),
        *_describe_marks(marks.values(), f"Selected {describe_selection(leaderboard)}."),
    ]
    return _render_float("l" + "r" * len(columns), lines, caption)


def _render_systems_by_tasks(leaderboards: list[Leaderboard], column_names: Sequence[str]) -> str:
    systems = list(dict.fromkeys(row.name for item in leaderboards for row in item.rows))
    task_headers, rules = [""], []
    all_marks: list[list[str]] = []
    all_columns: list[Column] = []
    body = [list(map(_escape_latex, systems))]
    for leaderboard in leaderboards:
        columns = _select_score_columns(leaderboard, column_names)
        name = _escape_latex(leaderboard.task.name)
        task_headers.append(rf"\multicolumn{{{len(columns)}}}{{c}}{{Task {name}}}")
        rules.append(rf"\cmidrule(lr){{{len(body) + 1}-{len(body) + len(columns)}}}")
        marks = {row.name: _list_marks(leaderboard, row, columns) for row in leaderboard.rows}
        tested_column = ScoreColumn("test", leaderboard.task.metric)
        marked_column = tested_column if tested_column in columns else columns[-1]
        for column in columns:
            cells = dict(zip(marks, _render_column(column, leaderboard.rows), strict=True))
            if column == marked_column:  # a zero-width box keeps the digits aligned
                cells |= {
                    system: rf"{cells[system]}\rlap{{{_render_marks(row_marks)}}}"
                    for system, row_marks in marks.items()
                    if row_marks
                }
            body.append([cells.get(system, "--") for system in systems])
        all_columns += columns
        all_marks += marks.values()
    metrics = {column.metric for column in all_columns if isinstance(column, ScoreColumn)}
    metric_name = format_metric_name(metrics.pop()) if len(metrics) == 1 else ""
    titles = [_escape_latex(column.title.removesuffix(metric_name)) for column in all_columns]
    lines = [_join_cells(task_headers), " ".join(rules), _join_cells(["System", *titles])]
    rows = [cells for cells in zip(*body, strict=True) if set(cells[1:]) != {"--"}]
    lines += [r"\midrule", *map(_join_cells, rows)]
    caption = [
        f"Each system's {_escape_latex(metric_name or 'scores')} on each task.",
        *_describe_columns(all_columns, leaderboards),
        *_describe_marks(all_marks, "Selected for the task, without test labels."),
    ]
    return _render_float("l" + "r" * len(all_columns), lines, caption)


def _render_contrasts(leaderboard: Leaderboard) -> str:
    table = tables.build_contrast_table(leaderboard).drop_columns("Coverage", "Widths", "Verdict")
    caption = [
        f"Task {_escape_latex(leaderboard.task.name)}:",
        _escape_latex(format_metric_name(leaderboard.task.metric)),
        "with learnt and with pretrained embeddings, each at its best configuration.",
        "Each architecture's $p$ is adjusted by Holm's method, and the intervals are not.",
        "The pooled row is the mean over the cross-validated (CV) architectures."
        if leaderboard.pooled_effects
        else "",
    ]
    return _render_text_table(table, caption)


def _render_curves(leaderboard: Leaderboard) -> str:
    caption = [
        f"Task {_escape_latex(leaderboard.task.name)}: test",
        _escape_latex(format_metric_name(leaderboard.task.metric)),
        "by the number of labels, as the mean over seeds.",
        _BOLD_DESCRIPTION,
    ]
    table = tables.build_curve_table(leaderboard, with_intervals=False)
    systems, *score_columns = zip(*table.rows, strict=True)
    rendered = (_render_scores(cells, leaderboard.task.metric) for cells in score_columns)
    body = zip(map(_escape_latex, systems), *rendered, strict=True)
    lines = [_join_cells(table.header), r"\midrule", *map(_join_cells, body)]
    return _render_float("l" + "r" * len(score_columns), lines, caption)


def _select_columns(leaderboard: Leaderboard, names: Iterable[str]) -> list[Column]:
    """Return the distinct columns called `names` in which at least one row has a value."""
    columns = dict.fromkeys(get_column(name, leaderboard.task.metric) for name in names)
    return [
        column
        for column in columns
        if any(column.format_cell(row) != MISSING_CELL for row in leaderboard.rows)
    ]


def _select_score_columns(leaderboard: Leaderboard, names: Iterable[str]) -> list[Column]:
    """Return the scores among `names`, or else the first of test, CV and validation."""
    columns = _select_columns(leaderboard, names)
    scores: list[Column] = [column for column in columns if isinstance(column, ScoreColumn)]
    return scores or _select_columns(leaderboard, ["test_score", "cv_score", "val_score"])[:1]


def _list_marks(leaderboard: Leaderboard, row: LeaderboardRow, columns: list[Column]) -> list[str]:
    """The marks of the significance test apply only if `columns` has the tested score."""
    has_test_score = ScoreColumn("test", leaderboard.task.metric) in columns
    marks = tables.list_marks(leaderboard, row)
    return [mark for mark in marks if has_test_score or mark == SELECTED_MARK]


def _render_marks(marks: list[str]) -> str:
    return f"$^{{{' '.join(_MARK_SYMBOLS[mark] for mark in marks)}}}$" if marks else ""


def _describe_marks(row_marks: Iterable[list[str]], selection: str) -> list[str]:
    used_marks = {mark for marks in row_marks for mark in marks}
    descriptions = {SELECTED_MARK: selection} | _MARK_DESCRIPTIONS
    return [
        f"{_render_marks([mark])}~{description}"
        for mark, description in descriptions.items()
        if mark in used_marks
    ]


def _describe_columns(columns: Collection[Column], leaderboards: list[Leaderboard]) -> list[str]:
    splits = {column.split for column in columns if isinstance(column, ScoreColumn)}
    losses = {c.metric for c in columns if isinstance(c, ScoreColumn) and get_sign(c.metric) < 0}
    fold_counts = sorted({part.fold_count for item in leaderboards for part in item.partitions})
    folds = " or ".join(f"{count}-fold" for count in fold_counts)
    return [
        f"CV: mean over {folds} cross-validation of the training split." if "cv" in splits else "",
        _ADJUSTED_DESCRIPTION if "adjusted" in splits else "",
        "Held-out scores are means over seeds." if splits - {"cv"} else "",
        *(_COLUMN_DESCRIPTIONS.get(column.title, "") for column in columns),
        *(f"Lower {_escape_latex(format_metric_name(name))} is better." for name in sorted(losses)),
        _BOLD_DESCRIPTION if splits else "",
    ]


def _render_column(column: Column, rows: list[LeaderboardRow]) -> list[str]:
    cells = [column.format_cell(row) for row in rows]
    if isinstance(column, ScoreColumn):
        return _render_scores(cells, column.metric)
    return list(map(_render_number, cells))


def _render_scores(cells: Sequence[str], metric: str) -> list[str]:
    """Set the best score in bold, and every one that equals it after rounding."""
    scores = (cell for cell in cells if cell not in ("", MISSING_CELL))
    best = max(scores, key=lambda cell: get_sign(metric) * float(cell))
    return [
        rf"\textbf{{{_render_number(cell)}}}" if cell == best else _render_number(cell)
        for cell in cells
    ]


def _render_text_table(table: TextTable, caption: list[str]) -> str:
    is_numeric = [table.is_numeric(index) for index in range(len(table.header))]
    lines = [_join_cells(map(_escape_latex, table.header)), r"\midrule"]
    lines += [
        _join_cells(
            _render_number(cell) if is_number else _escape_latex(cell)
            for cell, is_number in zip(cells, is_numeric, strict=True)
        )
        for cells in table.rows
    ]
    alignments = "".join("r" if is_number else "l" for is_number in is_numeric)
    return _render_float(alignments, lines, caption)


def _render_float(alignments: str, lines: list[str], caption: list[str]) -> str:
    float_lines = [
        r"\begin{table*}",
        r"\centering\small\setlength{\tabcolsep}{5pt}",
        r"\renewcommand{\bfdefault}{b} % bold digits as wide as the others",
        rf"\begin{{tabular}}{{{alignments}}}",
        *[r"\toprule", *lines, r"\bottomrule"],
        r"\end{tabular}",
        rf"\caption{{{' '.join(filter(None, caption))}}}",
        r"\end{table*}",
    ]
    return "\n".join(float_lines) + "\n"


def _join_cells(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _render_number(text: str) -> str:
    """Set signs in math mode, where plus and minus have the same width."""
    return re.sub(r"(?<!\S)[-+](?=\d)", r"$\g<0>$", _escape_latex(text))


def _escape_latex(text: str) -> str:
    return escape_control_characters(" ".join(text.split())).translate(_ESCAPES)
