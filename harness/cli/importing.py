"""Commands for a model that runs elsewhere: `export-texts` and `import-predictions`."""

from typing import Any

import click

import harness
from harness.cli.common import (
    CommandOutput,
    define_command,
    layout_options,
    pop_layout,
    task_option,
)


@define_command("export-texts")
@task_option
@click.option("--split", required=True, type=click.Choice(["train", "validation", "test"]))
@click.option("--out", required=True, metavar="FILE", help="Such as texts.jsonl, or - for CSV.")
def export_texts(**arguments: Any) -> CommandOutput:
    """Write a split's ids and texts, without labels."""
    from harness.utils.console import print_message

    result = {"rows": len(harness.export_texts(**arguments)), "out": arguments["out"]}
    summary = "Wrote {rows:,} texts to {out}.".format(**result)
    return CommandOutput(result, lambda: print_message(summary))


@define_command("import-predictions")
@task_option
@click.option("--name", required=True, help="The row's name.")
@click.option("--validation", required=True, metavar="FILE", help="Ids, with labels or p_LABEL.")
@click.option("--train", metavar="FILE", help="Likewise, for a cross-validated score.")
@click.option("--test", metavar="FILE", help="Likewise.")
@click.option(
    "--missing",
    type=click.Choice(["error", "wrong"]),
    default="error",
    help="Refuse missing and invalid answers, or count them as wrong. [error]",
)
@click.option("--replace", is_flag=True, help="Delete a tested row of this name.")
@layout_options
def import_predictions(**arguments: Any) -> CommandOutput:
    """Add predictions made elsewhere, such as an LLM's, as a row."""
    from harness.api.dataframes import to_json_records
    from harness.cli import display

    rows = harness.import_predictions(layout=pop_layout(arguments), **arguments)
    return CommandOutput(
        to_json_records(rows),
        lambda: display.print_leaderboards(arguments["workspace"], [arguments["task"]]),
    )


COMMANDS = [export_texts, import_predictions]
