"""Commands that train: `sweep`, `auto`, `cross-validate`, `train` and `runs`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import harness
from harness.cli.common import CommandOutput, define_command, task_option
from harness.cli.sweep_options import add_sweep_options

if TYPE_CHECKING:
    from harness.storage.workspace import Workspace


@define_command()
@click.option("--task", required=True, multiple=True, metavar="NAME", help="Repeatable.")
@add_sweep_options()
def sweep(workspace: Workspace, **arguments: Any) -> CommandOutput:
    """Tune systems, retrain the best, and rank them."""
    from harness.api.dataframes import to_json_records
    from harness.cli import display
    from harness.reporting.formatting import format_duration

    rows = to_json_records(harness.sweep(workspace=workspace, **arguments))

    def show_estimate() -> None:
        times = [row | {"time": format_duration(row["seconds"])} for row in rows]
        display.print_records(times, ["task", "system", "trials", "runs", "time"])
        run_count, seconds = (sum(row[key] for row in rows) for key in ("runs", "seconds"))
        display.print_line(f"\n{run_count:,} runs, roughly {format_duration(seconds)}.")

    if arguments["dry_run"]:
        return CommandOutput(rows, show_estimate)
    return _build_leaderboard_output(rows, arguments["task"], workspace)


@define_command()
@task_option
@click.option(
    "--timeout",
    type=float,
    default=600,
    show_default=True,
    metavar="SECONDS",
    help="Finish within this, downloads aside.",
)
@add_sweep_options("workers", "device", "test")
def auto(workspace: Workspace, **arguments: Any) -> CommandOutput:
    """Find the best system that fits a time limit."""
    from harness.api.dataframes import to_json_records

    rows = to_json_records(harness.auto(workspace=workspace, **arguments))
    return _build_leaderboard_output(rows, [arguments["task"]], workspace)


@define_command("cross-validate")
@task_option
@click.argument("systems", nargs=-1, metavar="[SYSTEM]...")
@add_sweep_options("folds", "repeats", "workers", "cluster", "device")
def cross_validate(workspace: Workspace, **arguments: Any) -> CommandOutput:
    """Add cross-validation to rows, with no new search."""
    from harness.api.dataframes import to_json_records

    rows = to_json_records(harness.cross_validate(workspace=workspace, **arguments))
    return _build_leaderboard_output(rows, [arguments["task"]], workspace)


def _build_leaderboard_output(
    rows: list[dict[str, Any]], tasks: list[str], workspace: Workspace
) -> CommandOutput:
    from harness.cli import display

    exit_status = 1 if any(row.get("error") for row in rows) else 0
    return CommandOutput(rows, lambda: display.print_leaderboards(workspace, tasks), exit_status)


@define_command()
@task_option
@click.option("--arch", required=True, metavar="NAME", help="Such as bilstm.")
@click.option("--embeddings", default="learnt", metavar="NAME|FILE", help="Default: learnt.")
@click.option("--pretrained", metavar="NAME", help="A language model. Default: the latest.")
@click.option("--encoder", metavar="NAME|DIR", help="A Hugging Face encoder.")
@add_sweep_options("joint", "settings", "device")
@click.option("--seed", type=int, default=1, show_default=True)
def train(**arguments: Any) -> CommandOutput:
    """Train once, by default with the paper's settings."""
    from harness.cli import display

    run = harness.train(**arguments)

    def show_run() -> None:
        epochs = [{"epoch": number} | epoch for number, epoch in enumerate(run["epochs"], start=1)]
        if epochs:
            display.print_records(epochs, ["epoch", "loss", "score", "seconds"])
            display.print_line(f"\nKept epoch {run['best_epoch']}.\n")
        display.print_table([run["system"], "validation"], run["validation"].items())

    return CommandOutput(run, show_run)


@define_command()
@task_option
def runs(**arguments: Any) -> CommandOutput:
    """List a task's trials."""
    from harness.api.dataframes import to_json_records
    from harness.cli import display

    rows = to_json_records(harness.runs(**arguments))
    abbreviated = [row | {"study": row["study"][:6]} for row in rows]
    columns = ["system", "study", "trial", "state", "epochs_run", "val_f1", "params"]
    if any(row.get("error") for row in rows):
        columns.append("error")
    return CommandOutput(rows, lambda: display.print_records(abbreviated, columns))


COMMANDS = [sweep, auto, cross_validate, train, runs]
