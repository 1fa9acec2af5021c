"""Renders `results/TASK/README.md`: everything that the records say about one task."""

from harness.core.metrics import get_sign
from harness.reporting import plots, tables, variants
from harness.reporting.commands import build_page_commands
from harness.reporting.formatting import format_metric_name
from harness.reporting.markdown import (
    SIGNATURE,
    escape_markdown,
    join_blocks,
    render_section,
    render_shell_block,
    render_table,
)
from harness.reporting.summary import summarize_leaderboard
from harness.results.leaderboard import Leaderboard
from harness.results.rows import LeaderboardRow

FILE_NAME = "README.md"

_RANKING_GUIDE = """\
**Test** is the mean ± sd over seeds. **Validation** is biased upward, since settings and epochs \
were chosen on it, and selects nothing. In a name, **joint** means training on all levels of the \
task's hierarchy, and **@** marks another sweep of the same system. An **ensemble** is the mean \
of its members' seeds, or with **/folds** of their fold models. \
[The leaderboard](../../leaderboard.md#how-to-read-this-page) explains the rest."""
_COST_GUIDE = """\
**Width** is the embedding dimension. **Time** is the training time of all trials and seeds, on \
one core each."""
_CONTRAST_GUIDE = """\
Each side is the best configuration of its own search, so a difference is not that of the vectors \
alone. Intervals are uncorrected, and each architecture's p is corrected by Holm's method. \
**Coverage** is the fraction of training tokens that have a vector."""


def render_task_page(leaderboard: Leaderboard) -> str:
    images = {
        name: f"![{plots.CAPTIONS[name]}]({name}.png)"
        for name in plots.list_plot_names(leaderboard)
    }
    split = "test" if leaderboard.tested_rows else "validation"
    return join_blocks(
        f"# {render_task_title(leaderboard)}",
        escape_markdown(summarize_leaderboard(leaderboard)),
        render_data_notes(leaderboard),
        render_section(
            "Ranking",
            render_table(tables.build_ranking_table(leaderboard, tables.SCORE_COLUMNS)),
            _RANKING_GUIDE if leaderboard.rows else "",
            images.get("scores", ""),
        ),
        render_section(
            variants.TITLE,
            render_table(variants.build_variant_table(leaderboard)),
            variants.GUIDE if leaderboard.variant_contrasts else "",
        ),
        render_section(
            "Learnt against pretrained embeddings",
            render_table(tables.build_contrast_table(leaderboard)),
            _CONTRAST_GUIDE if leaderboard.contrasts else "",
        ),
        render_section(
            f"Other metrics and per-class scores, on {split}",
            _render_metric_tables(leaderboard, leaderboard.tested_rows or leaderboard.rows),
        ),
        _render_curve_section(leaderboard, images["curves"]) if leaderboard.curve_points else "",
        render_section(
            "Search budget and cost",
            render_table(tables.build_cost_table(leaderboard)),
            _COST_GUIDE if leaderboard.selection_order else "",
        ),
        render_section(
            "Winning settings, as commands that retrain them", _render_commands(leaderboard)
        ),
        render_section(
            "Search history and hyperparameter importance",
            images.get("search", ""),
            images.get("importance", ""),
        ),
        render_section(
            "Smaller or earlier sweeps of these systems",
            render_table(tables.build_superseded_table(leaderboard)),
        ),
        render_section(
            "Scores on earlier test sets, gold labels or metrics",
            render_table(tables.build_earlier_tests_table(leaderboard)),
        ),
        f"{SIGNATURE}\n",
    )


def render_task_title(leaderboard: Leaderboard) -> str:
    task = leaderboard.task
    return escape_markdown(f"Task {task.name}" + (f" ({task.title})" if task.title else ""))


def render_data_notes(leaderboard: Leaderboard) -> str:
    """Render any notice of omitted scores, and the sizes, overlaps and source of the splits."""
    task = leaderboard.task
    sizes = ", ".join(f"{count:,} {split}" for split, count in task.rows.items() if count)
    counts = ", ".join(f"{count:,} {pair}" for pair, count in task.overlaps.items() if count)
    overlap = f" Texts whose tokens are in another split too: {counts}." if counts else ""
    direction = (
        f" Lower {format_metric_name(task.metric)} is better." if get_sign(task.metric) < 0 else ""
    )
    return join_blocks(
        tables.describe_omissions(leaderboard),
        escape_markdown(f"Texts: {sizes}.{overlap}{direction} {task.note} {task.credit}"),
    )


def _render_curve_section(leaderboard: Leaderboard, image: str) -> str:
    metric_name = escape_markdown(format_metric_name(leaderboard.task.metric))
    return render_section(
        "Learning curves",
        f"Test {metric_name} with its 95% interval, at each "
        "system's default settings. Every system trains on four fifths of the labels; the rest "
        "choose the epoch, where there are several.",
        render_table(tables.build_curve_table(leaderboard)),
        image,
        _render_metric_tables(leaderboard, leaderboard.curve_points),
    )


def _render_metric_tables(leaderboard: Leaderboard, rows: list[LeaderboardRow]) -> str:
    return join_blocks(*map(render_table, tables.build_metric_tables(leaderboard, rows)))


def _render_commands(leaderboard: Leaderboard) -> str:
    trained_rows = [row for row in leaderboard.rows if row.record.kind != "entry"]
    return render_shell_block("\n\n".join(build_page_commands(trained_rows)))
