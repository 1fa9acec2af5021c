"""Commands that use trained models: `predict`, `submit`, `ensemble` and `thresholds`."""

from typing import TYPE_CHECKING, Any

import click

import harness
from harness.cli.common import (
    CommandOutput,
    define_command,
    layout_options,
    parse_column,
    pop_layout,
    task_option,
)
from harness.cli.sweep_options import add_sweep_options
from harness.core.devices import DeviceOption

if TYPE_CHECKING:
    import pandas as pd

    from harness.storage.workspace import Workspace

system_option = click.option("--system", help="Such as bilstm/glove. [the recommended one]")
_OUT_HELP = "A .csv, .tsv, .jsonl, .json, .parquet, .xlsx, .gz or .zip."


@define_command()
@click.option("--task", metavar="NAME", help="Task name, such as B.")
@click.option("--model", metavar="DIR", help="An exported model, in place of --task.")
@click.argument("file", required=False)
@click.option("--out", metavar="FILE", help=f"{_OUT_HELP} [CSV on standard output]")
@system_option
@click.option(
    "--text",
    type=parse_column,
    multiple=True,
    metavar="COLUMN",
    help="Twice for pairs. [the task's]",
)
@click.option("--id", type=parse_column, metavar="COLUMN", help="[the task's, or the row's number]")
@click.option(
    "--errors", type=click.IntRange(1), metavar="N", help="List validation errors instead."
)
@add_sweep_options("device")
@layout_options
def predict(errors: int | None, file: str | None, **arguments: Any) -> CommandOutput:
    """Label the texts in FILE, or on standard input."""
    from harness.utils.console import print_message

    if arguments["task"] is None and arguments["model"] is None:
        raise click.UsageError("Missing option '--task' or '--model'.")
    if errors:
        return _list_errors(errors, file=file, **arguments)
    _check_stdout_available_for_json(arguments["out"])
    layout = pop_layout(arguments)
    result = harness.predict(file="-" if file is None else file, layout=layout, **arguments)
    summary = "Texts labelled: {rows:,}, by {description}.".format(**result)
    return CommandOutput(result, lambda: print_message(summary))


def _list_errors(
    count: int,
    task: str,
    out: str | None,
    system: str | None,
    device: DeviceOption,
    workspace: "Workspace",
    **inputs: Any,
) -> CommandOutput:
    from harness.api.dataframes import to_json_records
    from harness.cli import display
    from harness.utils.console import print_message

    if unused := [name for name, value in inputs.items() if value not in (None, ())]:
        flags = ", ".join("FILE" if name == "file" else f"--{name}" for name in unused)
        raise click.UsageError(f"--errors reads the task's validation split. Remove {flags}.")
    if out:
        _check_stdout_available_for_json(out)
    rows = to_json_records(
        harness.mistakes(task, count, out=out, system=system, device=device, workspace=workspace)
    )
    if out:
        return CommandOutput(
            rows, lambda: print_message(f"Wrote {len(rows):,} validation errors to {out}.")
        )
    return CommandOutput(
        rows, lambda: display.print_records(rows, ["id", "gold", "label", "confidence", "text"])
    )


def _check_stdout_available_for_json(out: str | None) -> None:
    from harness.experiments.outputs import is_standard_output

    if click.get_current_context().meta["json"] and is_standard_output(out):
        raise click.UsageError("With --json, name a file for the labels with --out.")


@define_command()
@task_option
@click.option("--out", required=True, metavar="FILE", help="A .zip, or the format's own file.")
@system_option
@click.option("--refit", is_flag=True, help="First retrain on training and validation data.")
def submit(**arguments: Any) -> CommandOutput:
    """Label the test set in the official format."""
    from harness.cli import display
    from harness.experiments.outputs import is_standard_output
    from harness.reporting.formatting import format_metric_name
    from harness.utils.console import print_message

    _check_stdout_available_for_json(arguments["out"])
    print_summary = print_message if is_standard_output(arguments["out"]) else display.print_line
    result = harness.submit(**arguments)
    summary = "Wrote {rows:,} labels to {out} with {description}".format(**result)
    if "test_score" in result:
        metric = format_metric_name(result["metric"])
        summary += f", whose recorded test {metric} is {result['test_score']:.4f}"
    if arguments["refit"]:
        epoch_count = result["refit_epochs"]
        summary += f", refitted for {epoch_count} epochs" if epoch_count else ", refitted"
    if "cascade" in result:
        levels = ", ".join(f"{task}: {system}" for task, system in result["cascade"].items())
        summary += f". Upper levels ({levels}) ruled out {result['ruled_out']:,}"
    return CommandOutput(result, lambda: print_summary(f"{summary}."))


_replace_option = click.option(
    "--replace", is_flag=True, help="Delete a tested row of this name that has other models."
)


@define_command()
@task_option
@click.argument("systems", nargs=-1, metavar="[SYSTEM]...")
@click.option("--name", help="Call the row ensemble/NAME. [its members' names]")
@click.option("--greedy", is_flag=True, help="Select the members' weights on their folds.")
@click.option("--fold-models", is_flag=True, help="Average the folds' models, not the seeds.")
@add_sweep_options("test")
@_replace_option
def ensemble(**arguments: Any) -> CommandOutput:
    """Average systems' seeds into one row. [the three best trained systems]"""
    return _build_leaderboard_output(harness.ensemble(**arguments), arguments)


@define_command()
@task_option
@click.argument("system", required=False)
@add_sweep_options("test")
@_replace_option
def thresholds(**arguments: Any) -> CommandOutput:
    """Tune a system's decision thresholds, as a new row. [the recommended one]"""
    return _build_leaderboard_output(harness.thresholds(**arguments), arguments)


def _build_leaderboard_output(rows: "pd.DataFrame", arguments: dict[str, Any]) -> CommandOutput:
    from harness.api.dataframes import to_json_records
    from harness.cli import display

    return CommandOutput(
        to_json_records(rows),
        lambda: display.print_leaderboards(arguments["workspace"], [arguments["task"]]),
    )


COMMANDS = [predict, submit, ensemble, thresholds]
