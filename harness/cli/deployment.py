"""The `export` command."""

from typing import Any

import click

import harness
from harness.cli.common import CommandOutput, define_command, task_option
from harness.cli.models import system_option


@define_command()
@task_option
@click.option("--out", required=True, metavar="DIR", help="A new or empty directory.")
@system_option
@click.option("--replace", is_flag=True, help="Replace an unmodified earlier export.")
def export(**arguments: Any) -> CommandOutput:
    """Write a self-contained model, for predict --model, harness.load and MLflow."""
    from harness.cli import display

    result = harness.export(**arguments)
    template = (
        "Exported {description} to {out}."
        if result["written"]
        else "{out} already has {description}."
    )
    return CommandOutput(result, lambda: display.print_line(template.format(**result)))


COMMANDS = [export]
