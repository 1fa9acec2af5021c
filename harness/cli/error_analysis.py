"""The `errors` command."""

from typing import Any

import click

import harness
from harness.cli.common import CommandOutput, define_command, task_option

_SPLIT_DESCRIPTIONS = {
    "cv": "training items, predicted out of fold",
    "validation": "validation items",
    "test": "test items",
}
_MAX_SLICE_COUNT = 8
_MAX_LABEL_ERROR_COUNT = 5
_MAX_TEXT_LENGTH = 70


@define_command()
@task_option
@click.argument("systems", nargs=-1, metavar="[SYSTEM]...")
@click.option("--on", type=click.Choice(list(_SPLIT_DESCRIPTIONS)), help="[cv, else validation]")
@click.option("--by", multiple=True, metavar="COLUMN", help="Score by it. Repeatable. [length]")
@click.option("--out", metavar="DIR", help="For three CSV files. [.harness/errors/TASK]")
def errors(**arguments: Any) -> CommandOutput:
    """List each item's predictions, scores by slice, and suspected label errors."""
    from harness.api.dataframes import to_json_records

    result = harness.errors(**arguments)
    records = {name: to_json_records(result[name]) for name in result["files"]}
    return CommandOutput(result | records, lambda: _print_summary(result))


def _print_summary(result: dict[str, Any]) -> None:
    from harness.cli import display

    predictions = result["predictions"]
    display.print_line(f"{len(predictions):,} {_SPLIT_DESCRIPTIONS[result['on']]}.")
    if "gold" in predictions:
        error_counts = predictions["error_count"]
        display.print_line(
            f"Misclassified by no listed system: {(error_counts == 0).sum():,}. "
            f"By every one: {(error_counts == len(result['systems'])).sum():,}."
        )
        _print_slices(result)
    else:
        display.print_line("They have no gold labels, so there are no scores.")
    _print_label_errors(result)
    display.print_line("\nWrote " + "\n      ".join(result["files"].values()))


def _print_slices(result: dict[str, Any]) -> None:
    from harness.cli import display

    rows: list[list[object]] = []
    for name, table in result["slices"].groupby("by", sort=False):
        scores = table["score"].to_numpy().reshape(-1, len(result["systems"]))
        slices = table.drop_duplicates("value").head(_MAX_SLICE_COUNT)
        for value, count, values in zip(slices["value"], slices["count"], scores, strict=False):
            rows.append([name, _truncate_text(value) or "(empty)", f"{count:,}", *values])
        if len(scores) > len(slices):
            rows.append([name, f"({len(scores) - len(slices):,} more)"])
    display.print_line(f"\n{result['metric']} by slice", "bold")
    display.print_table(["by", "value", "count", *result["systems"]], rows)


def _print_label_errors(result: dict[str, Any]) -> None:
    from harness.cli import display

    display.print_line("\nSuspected label errors", "bold")
    if not result["label_error_systems"]:
        display.print_line(
            "They need the out-of-fold predictions of a listed system that is not a constant "
            f"baseline. Run: harness cross-validate --task {result['task']}"
        )
        return
    table = result["label_errors"]
    display.print_line(
        f"The out-of-fold predictions of {', '.join(result['label_error_systems'])} contradict "
        f"{len(table):,} training labels."
    )
    if len(table):
        rows = table.head(_MAX_LABEL_ERROR_COUNT)
        records = rows.assign(text=rows["text"].map(_truncate_text)).to_dict("records")
        display.print_records(records, ["id", "gold", "suggested", "margin", "text"])


def _truncate_text(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _MAX_TEXT_LENGTH else f"{line[: _MAX_TEXT_LENGTH - 1]}…"


COMMANDS = [errors]
