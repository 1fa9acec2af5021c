"""Commands that list and download resources: `list` and `fetch`."""

from typing import Any

import click

import harness
from harness.cli.common import CommandOutput, define_command


@define_command("list")
@click.argument("kind", type=click.Choice(["tasks", "architectures", "embeddings", "pretrained"]))
def list_resources(**arguments: Any) -> CommandOutput:
    """List tasks, architectures, embeddings or language models."""
    from harness.cli import display

    rows = harness.available(**arguments)
    cells = ((row["name"], "yes" if row["ready"] else "no", row["description"]) for row in rows)
    return CommandOutput(rows, lambda: display.print_table(["name", "ready", "description"], cells))


@define_command()
@click.option("--task", multiple=True, metavar="NAME", help="Repeatable.")
@click.option("--embeddings", multiple=True, metavar="NAME", help="Repeatable.")
@click.option("--corpus", multiple=True, metavar="NAME", help="For pretrain. Repeatable.")
@click.option("--encoder", multiple=True, metavar="NAME", help="Repeatable.")
def fetch(**arguments: Any) -> CommandOutput:
    """Download data ahead of time, such as for an offline machine."""
    from harness.cli import display

    paths = [str(path) for path in harness.fetch(**arguments)]
    return CommandOutput(paths, lambda: display.print_line("\n".join(["Ready:", *paths])))


COMMANDS = [list_resources, fetch]
