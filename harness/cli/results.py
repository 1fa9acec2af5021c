"""Commands that report: `leaderboard`, `score` and `ui`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import click

import harness
from harness.cli.common import (
    CommandOutput,
    define_command,
    layout_options,
    pop_layout,
    task_option,
)

if TYPE_CHECKING:
    from harness.storage.workspace import Workspace


@define_command()
@click.option("--task", "tasks", multiple=True, metavar="NAME", help="Repeatable. [all]")
@click.option("--check", is_flag=True, help="Write nothing, and fail if a page is stale.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["latex", "csv", "pdf"]),
    help="Print the tables as latex or csv, or write the plots as pdf.",
)
@click.option(
    "--columns", metavar="A,B", help="For latex, such as cv_score,test_score,test_accuracy,speed."
)
@click.option("--out", metavar="DIR", help="For pdf, the output directory.")
def leaderboard(
    workspace: Workspace,
    tasks: tuple[str, ...],
    check: bool,
    output_format: Literal["latex", "csv", "pdf"] | None,
    columns: str | None,
    out: str | None,
) -> CommandOutput:
    """Rewrite leaderboard.md and each task's page from the records in results/."""
    from harness.api.dataframes import to_json_records
    from harness.cli import display

    if output_format in ("latex", "csv") and click.get_current_context().meta["json"]:
        raise click.UsageError("--format and --json both select the output format. Remove one.")
    if columns and output_format != "latex":
        raise click.UsageError("--columns requires --format latex.")
    if (output_format == "pdf") != bool(out):
        raise click.UsageError("--format pdf and --out require each other.")
    if check and out:
        raise click.UsageError("--check writes nothing, and --out writes plots. Remove one.")

    rows = to_json_records(harness.leaderboard(task=tasks, check=check, workspace=workspace))
    if out:
        paths = list(map(str, harness.export_plots(out, task=tasks, workspace=workspace)))
        message = "\n".join(paths) or "There are no results to plot."
        return CommandOutput(paths, lambda: display.print_line(message))
    if output_format in ("latex", "csv"):
        text = harness.export_leaderboard(
            output_format, task=tasks, columns=columns or (), workspace=workspace
        )
        return CommandOutput(rows, lambda: click.echo(text, nl=False))
    if check:
        return CommandOutput(rows, lambda: display.print_line("leaderboard.md is up to date."))
    return CommandOutput(rows, lambda: display.print_leaderboards(workspace, tasks))


@define_command()
@task_option
@click.argument("file")
@click.option("--name", help="Add it to the leaderboard under this name.")
@layout_options
def score(**arguments: Any) -> CommandOutput:
    """Score a submission: id,label rows, zipped or not."""
    from harness.cli import display

    result = harness.score(layout=pop_layout(arguments), **arguments)

    def print_scores() -> None:
        scores = [
            (metric, value)
            for metric, value in result.items()
            if isinstance(value, float) and metric not in ("low", "high")
        ]
        display.print_table(["metric", "test"], scores)
        summary = "\n{metric} has the 95% interval {low:.3f} to {high:.3f}.".format(**result)
        if result["place"]:
            summary += f" Official place: {result['place']}."
        display.print_line(summary)
        if arguments["name"]:
            display.print_line(f"{arguments['name']} is on the leaderboard.")

    return CommandOutput(result, print_scores)


@define_command()
@click.option("--port", type=click.IntRange(1, 65535), help="[5000, or a free one]")
def ui(workspace: Workspace, port: int | None) -> CommandOutput:
    """Serve MLflow's UI for this workspace, on loopback."""
    from harness.cli import display
    from harness.tracking.ui import serve_ui

    address = serve_ui(workspace, port)
    return CommandOutput({"address": address}, lambda: display.print_line("The UI has stopped."))


COMMANDS = [leaderboard, score, ui]
