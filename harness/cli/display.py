"""Prints results as human-readable text and tables."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from harness.storage.workspace import Workspace
from harness.utils.console import escape_control_characters

if TYPE_CHECKING:
    from harness.reporting.formatting import TextTable

stdout_console = Console(markup=False, emoji=False, highlight=False)

_OPTIONAL_COLUMNS = (
    *("CV interval", "MB", "Texts/s", "Time", "Width", "Seeds", "Trials", "Place"),
    "95% interval",
)


def print_line(text: str = "", style: str | None = None) -> None:
    stdout_console.print(escape_control_characters(text), style=style, soft_wrap=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    columns = (Column(escape_control_characters(name), overflow="fold") for name in header)
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=0)
    table.padding = (0, 0, 0, 1)
    for row in rows:
        table.add_row(*map(_format_cell, row))
    if stdout_console.is_terminal:
        stdout_console.print(table)
    else:  # a file or a pipe has no width to wrap to
        Console(markup=False, emoji=False, width=1000).print(table)


def print_records(rows: Sequence[Mapping[str, Any]], keys: Sequence[str]) -> None:
    print_table(keys, ([row.get(key) for key in keys] for row in rows))


def print_leaderboards(workspace: Workspace, tasks: Sequence[str] = ()) -> None:
    """Print the leaderboards of `tasks`, or of all tasks if it is empty."""
    from harness.reporting import tables, variants
    from harness.reporting.summary import summarize_leaderboard
    from harness.results.leaderboard import read_leaderboards

    for leaderboard in read_leaderboards(workspace):
        if not tasks or leaderboard.task.name in tasks:
            print_line(f"\nTask {leaderboard.task.name}  {leaderboard.task.title}", "bold")
            if leaderboard.rows:
                _print_text_table(tables.build_ranking_table(leaderboard), _OPTIONAL_COLUMNS)
            if leaderboard.selected_row:
                print_line(f"{tables.SELECTED_MARK} recommended, and the default of predict")
            if any(leaderboard.ties_with_best.values()):
                print_line(f"{tables.TIE_MARK} not significantly different from the top row")
            if leaderboard.variant_contrasts:
                print_line(f"\n{variants.TITLE}")
                _print_text_table(variants.build_variant_table(leaderboard), ("On", "p"))
            if leaderboard.curve_points:
                print_line(
                    "\nLearning curves: test scores with 95% intervals, which more seeds narrow"
                )
                _print_text_table(tables.build_curve_table(leaderboard), ())
            if note := tables.describe_omissions(leaderboard):
                print_line(note)
            print_line(f"\n{summarize_leaderboard(leaderboard)} {leaderboard.task.note}".rstrip())
    print_line(f"\nThe full page is {workspace.leaderboard}")


def _print_text_table(table: "TextTable", optional_columns: Sequence[str]) -> None:
    """Print `table`, dropping `optional_columns` in order until it fits the terminal."""
    for name in optional_columns:
        columns = zip(table.header, *table.rows, strict=True)
        width = sum(max(map(len, [*title.split(), *cells])) + 2 for title, *cells in columns)
        if stdout_console.is_terminal and width > stdout_console.width:
            table = table.drop_columns(name)
    print_table(table.header, table.rows)


def _format_cell(value: object) -> str:
    if isinstance(value, Mapping):
        pairs = (
            (key, f"{item:.3g}" if isinstance(item, float) else item) for key, item in value.items()
        )
        return escape_control_characters(" ".join(f"{key}={item}" for key, item in pairs))
    if isinstance(value, float):
        return f"{value:.4f}"
    return "" if value is None else escape_control_characters(str(value))
