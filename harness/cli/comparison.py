"""The `compare` command."""

from typing import Any

import click

import harness
from harness.cli.common import CommandOutput, define_command, task_option

_SPLIT_NAMES = {"cv": "cross-validation", "validation": "adjusted validation", "test": "test"}
_VERDICT_SENTENCES = {
    "better": "{0} is better than {1}.",
    "worse": "{0} is worse than {1}.",
    "equivalent": "{0} and {1} are equivalent, within {margin:g}.",
    "undecided": "Undecided between {0} and {1}.",
}


@define_command()
@task_option
@click.argument("first", metavar="SYSTEM")
@click.argument("second", metavar="SYSTEM")
@click.option(
    "--on", type=click.Choice(list(_SPLIT_NAMES)), help="Default: test if both have it, else cv."
)
@click.option("--metric", help="Default: the task's.")
@click.option("--margin", default=0.01, show_default=True, help="The bound for equivalence.")
@click.option("--pooled", is_flag=True, help="Compare two embeddings over all architectures.")
def compare(**arguments: Any) -> CommandOutput:
    """Test whether two systems differ."""
    result = harness.compare(**arguments)
    return CommandOutput(result, lambda: _print_comparison(result))


def _print_comparison(result: dict[str, Any]) -> None:
    from harness.cli import display
    from harness.reporting.formatting import format_interval, format_score

    header = ["system", f"{result['metric']} on {_SPLIT_NAMES[result['on']]}"]
    display.print_table(header, zip(result["systems"], result["scores"], strict=True))
    if result["architectures"]:
        display.print_line(f"Means over {', '.join(result['architectures'])}.")
    interval = format_interval(result["low"], result["high"], "+")
    p_value = "p < 0.001" if result["p"] < 0.001 else f"p = {format_score(result['p'])}"
    display.print_line(
        f"\nDifference {format_score(result['difference'], '+')} (95% interval {interval}, "
        f"{p_value}). The smallest detectable difference is "
        f"{format_score(result['detectable_difference'])}."
    )
    sentence = _VERDICT_SENTENCES[result["verdict"]]
    display.print_line(sentence.format(*result["systems"], margin=result["margin"]))
    if result["reason"]:
        display.print_line(f"The verdict is {result['reason']}.")


COMMANDS = [compare]
