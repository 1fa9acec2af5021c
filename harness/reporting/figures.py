"""Draws the plots. A change to their appearance increments `plots.DRAWING_VERSION`."""

import warnings
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

import numpy as np
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from harness.core.evaluation import MULTI_LABEL_OUTCOMES
from harness.core.metrics import get_sign
from harness.reporting.formatting import format_metric_name
from harness.reporting.plots import EFFECTS_CAPTION, EFFECTS_NAME, PDF_CREATOR
from harness.results.leaderboard import Leaderboard
from harness.results.rows import LeaderboardRow
from harness.results.statistics import Estimate

# Okabe and Ito's colors, which color-blind readers can distinguish.
_PALETTE = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
_COLORS_BY_LEGEND_LABEL = {
    "learnt embeddings": _PALETTE[0],
    "pretrained vectors": _PALETTE[1],
    "other systems": "#555555",
}
_STYLE = {
    "text.parse_math": False,  # a name may contain dollar signs
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "pdf.fonttype": 42,  # publishers reject the default, Type 3 fonts
}
_EFFECT_STYLES: dict[str, dict[str, Any]] = {
    "cross-validated": {"marker": "o", "color": _PALETTE[0]},
    "pooled, cross-validated": {"marker": "D", "color": _PALETTE[1]},
    "on test": {"marker": "o", "color": "#777777", "markerfacecolor": "white"},
    "on validation": {"marker": "s", "color": "#777777", "markerfacecolor": "white"},
}
_MAX_PANEL_COLUMNS = 4

MAX_PLOTTED_ROWS = 40
_MAX_ANNOTATED_COLUMNS = 30

Subject = TypeVar("Subject")


def save_figure(
    plot: Callable[[Subject], Figure], subject: Subject, path: Path, input_hash: str = ""
) -> None:
    """Write `plot(subject)` to a PDF file, or to a PNG file with `input_hash` as its `Comment`."""
    is_pdf = path.suffix == ".pdf"
    metadata = {"Creator": PDF_CREATOR, "CreationDate": None} if is_pdf else {"Comment": input_hash}
    with rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        plot(subject).savefig(path, dpi=110, metadata=metadata)


def plot_embedding_effects(leaderboards: list[Leaderboard]) -> Figure:
    """Draw a forest plot with one panel for each task. The panels share their x-axis."""
    effects = _collect_effects(leaderboards)
    column_count = min(len(leaderboards), _MAX_PANEL_COLUMNS)
    groups = [
        leaderboards[start : start + column_count]
        for start in range(0, len(leaderboards), column_count)
    ]
    group_labels = [
        sorted({label for leaderboard in group for label in effects[leaderboard]})
        for group in groups
    ]
    heights = [len(labels) + 0.2 for labels in group_labels]
    size = (min(3.5 + 2 * column_count, 9), 0.75 + 0.55 * len(groups) + 0.22 * sum(heights))
    figure = Figure(size, layout="constrained")
    grid = figure.subplots(
        len(groups), column_count, sharex=True, sharey="row", squeeze=False, height_ratios=heights
    )
    for panels, group, labels in zip(grid, groups, group_labels, strict=True):
        for axes, leaderboard in zip(panels, group, strict=False):
            for label, (estimate, style) in effects[leaderboard].items():
                _draw_estimate(axes, labels.index(label), estimate, style)
            axes.axvline(0, color="black", linewidth=0.8, zorder=0)
            axes.tick_params(labelbottom=True, left=False, labelsize=9)
            axes.spines["left"].set_visible(False)
            title = f"{leaderboard.task.name}: {format_metric_name(leaderboard.task.metric)}"
            axes.set_title(_truncate_name(title, 26), fontsize=10)
        panels[0].set_yticks(range(len(labels)), [_truncate_name(name) for _, name in labels])
        panels[0].set_ylim(len(labels) - 0.4, -0.6)
        for axes in panels[len(group) :]:
            axes.remove()
    figure.suptitle(EFFECTS_CAPTION, fontsize=11)
    _add_legend_below(figure)
    return figure


def plot_scores(leaderboard: Leaderboard) -> Figure:
    task = leaderboard.task
    rows = leaderboard.tested_rows[:MAX_PLOTTED_ROWS]
    names = [_truncate_name(row.name) for row in rows]
    figure, axes = _create_figure(8.5, 1.7 + 0.3 * (len(rows) + 1))
    for position, row in enumerate(rows):
        color = _COLORS_BY_LEGEND_LABEL[_get_legend_label(row)]
        axes.plot(row.interval or (), [position] * 2, color=color, linewidth=2, alpha=0.45)
        axes.plot(row.sample.seeds, [position] * len(row.sample.seeds), "|", color=color)
        axes.plot(row.test[task.metric], position, "o", color=color, label=_get_legend_label(row))
    if task.published:
        teams = task.published.teams
        names.append(f"{task.published.competition} teams")
        left, right = axes.get_xlim()
        axes.plot(teams, [len(rows)] * len(teams), "|", color="black", alpha=0.4, markersize=10)
        axes.axvline(median(teams), color="grey", linestyle=":", label="published median")
        winner = max(teams) if get_sign(task.metric) > 0 else min(teams)
        axes.axvline(winner, color="grey", linestyle="--", label="published winner")
        low, high = sorted([median(teams), winner])
        axes.set_xlim(min(left, low - 0.02), max(right, high + 0.02))
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    subset = f" of the top {len(rows)}" if len(rows) < len(leaderboard.tested_rows) else ""
    axes.set_title(f"Task {task.name}: mean, seeds and 95% interval{subset}")
    axes.set_xlabel(f"test {format_metric_name(task.metric)}")
    _add_legend_below(figure)
    return figure


def plot_search_history(leaderboard: Leaderboard) -> Figure:
    """Plot the cumulative maximum, since TPE's trials are not independent draws."""
    figure, axes = _create_figure(8.5, 4)
    rows = sorted(
        (row for row in leaderboard.rows if row.record.trial_count > 1), key=lambda row: row.name
    )
    families = sorted({row.record.family for row in rows})
    for row in rows:
        assert row.record.search
        signed_scores = np.array(row.record.search.scores, dtype=float)
        best = get_sign(row.task.metric) * np.fmax.accumulate(signed_scores)
        axes.step(
            np.arange(1, len(best) + 1),
            best,
            where="post",
            color=_PALETTE[families.index(row.record.family) % len(_PALETTE)],
            linestyle="--" if row.record.vectors else "-",
            label=_truncate_name(row.name),
        )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_title(f"Task {leaderboard.task.name}: best trial so far")
    axes.set(xlabel="trials", ylabel=f"validation {format_metric_name(leaderboard.task.metric)}")
    figure.legend(loc="outside right center")
    return figure


def plot_importance(leaderboard: Leaderboard) -> Figure:
    importances = {
        row.name: row.record.search.importance
        for row in sorted(leaderboard.rows, key=lambda row: row.name)
        if row.record.search and row.record.search.importance
    }
    names = sorted({name for importance in importances.values() for name in importance})
    names.sort(
        key=lambda name: -sum(importance.get(name, 0) for importance in importances.values())
    )
    matrix = np.array(
        [[importance.get(name, np.nan) for name in names] for importance in importances.values()]
    )
    figure, axes = _create_figure(8.5, 1.6 + 0.35 * len(importances))
    _draw_heatmap(axes, matrix, matrix, "{:.2f}", list(importances), names)
    axes.set_title(
        f"Task {leaderboard.task.name}: fraction of the explained variance in validation scores"
    )
    return figure


def plot_learning_curves(leaderboard: Leaderboard) -> Figure:
    figure, axes = _create_figure(8.5, 4.4)
    for index, (name, group) in enumerate(
        groupby(leaderboard.curve_points, key=lambda row: row.name)
    ):
        rows = list(group)
        # A horizontal offset keeps the intervals at one size from overlapping.
        sizes = np.array([row.record.size for row in rows]) * 1.015**index
        means = np.array([row.test[leaderboard.task.metric] for row in rows])
        color = _PALETTE[index % len(_PALETTE)]
        marker = "osD"[index // len(_PALETTE) % 3]
        axes.plot(sizes, means, color=color, marker=marker, label=_truncate_name(name))
        axes.vlines(sizes, *np.transpose([row.interval for row in rows]), color=color, alpha=0.45)
    ticks = sorted({row.record.size or 0 for row in leaderboard.curve_points})
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.minorticks_off()
    axes.set_title(f"Task {leaderboard.task.name}: mean over seeds and 95% interval")
    axes.set(xlabel="labels", ylabel=f"test {format_metric_name(leaderboard.task.metric)}")
    figure.legend(loc="outside right center")
    return figure


def plot_confusion_matrix(row: LeaderboardRow) -> Figure:
    """Plot the sum over seeds, on the test split if `row` has a test score, else on validation."""
    evaluations = row.evaluations or [seed.validation for seed in row.record.seeds]
    labels = list(row.task.labels)
    columns = list(MULTI_LABEL_OUTCOMES) if row.task.task_type == "multi_label" else labels
    counts = np.sum([evaluation.confusion for evaluation in evaluations], axis=0)
    height = min(3.5 + 0.4 * len(labels), 16)
    figure, axes = _create_figure(height + 1, height)
    intensities = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    _draw_heatmap(axes, intensities, counts, "{}", labels, columns)
    split = "test" if row.test else "validation"
    axes.set_title(f"{_truncate_name(row.name)}\n{split}, {len(evaluations)} seeds summed")
    if columns is labels:
        axes.set(xlabel="predicted", ylabel="gold")
    return figure


LEADERBOARD_PLOTS: dict[str, Callable[[Any], Figure]] = {
    EFFECTS_NAME: plot_embedding_effects,
    "scores": plot_scores,
    "search": plot_search_history,
    "importance": plot_importance,
    "curves": plot_learning_curves,
}


def _create_figure(width: float, height: float) -> tuple[Figure, Axes]:
    figure = Figure((width, height), layout="constrained")
    return figure, figure.subplots()


def _add_legend_below(figure: Figure) -> None:
    """Add a legend with each distinct label of the figure's axes."""
    legend: dict[str, Artist] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        legend.update(zip(labels, handles, strict=True))
    figure.legend(
        list(legend.values()), list(legend), loc="outside lower center", ncols=len(legend)
    )


def _collect_effects(
    leaderboards: list[Leaderboard],
) -> dict[Leaderboard, dict[tuple[bool, str], tuple[Estimate, str]]]:
    """Return each task's estimates and keys of `_EFFECT_STYLES`, by (is pooled, row label)."""
    effects: dict[Leaderboard, dict[tuple[bool, str], tuple[Estimate, str]]] = {}
    for leaderboard in leaderboards:
        task_effects = effects.setdefault(leaderboard, {})
        for contrast in leaderboard.contrasts:
            style = "cross-validated" if contrast.split == "cv" else f"on {contrast.split}"
            task_effects[False, contrast.row.name] = contrast.estimate, style
        for title, effect in leaderboard.pooled_effects.items():
            label = f"{title}, pooled"
            task_effects[True, label] = effect.estimate, "pooled, cross-validated"
    return effects


def _draw_estimate(axes: Axes, position: int, estimate: Estimate, style: str) -> None:
    properties = _EFFECT_STYLES[style]
    axes.plot([estimate.low, estimate.high], [position] * 2, color=properties["color"])
    axes.plot(estimate.value, position, linestyle="", markersize=5, label=style, **properties)


def _draw_heatmap(
    axes: Axes,
    intensities: np.ndarray,
    values: np.ndarray,
    value_format: str,
    rows: list[str],
    columns: list[str],
) -> None:
    """Color each cell by `intensities`, in [0, 1] or NaN, and annotate it with `values`."""
    axes.imshow(intensities, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    axes.spines[:].set_visible(False)
    if len(columns) > _MAX_ANNOTATED_COLUMNS:
        return
    axes.set_yticks(range(len(rows)), map(_truncate_name, rows))
    axes.set_xticks(range(len(columns)), map(_truncate_name, columns), rotation=30, ha="right")
    for (y, x), intensity in np.ndenumerate(intensities):
        if not np.isnan(intensity):
            color = "white" if intensity > 0.55 else "black"
            axes.text(
                x, y, value_format.format(values[y, x]), ha="center", va="center", color=color
            )


def _get_legend_label(row: LeaderboardRow) -> str:
    if row.record.vectors:
        return "pretrained vectors"
    return "learnt embeddings" if row.record.embeddings else "other systems"


def _truncate_name(name: str, max_length: int = 40) -> str:
    return name if len(name) <= max_length else f"{name[: max_length - 1]}…"
