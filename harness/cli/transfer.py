"""Commands for learning from few labels: `pretrain` and `curve`."""

from typing import Any

import click

import harness
from harness.cli.common import CommandOutput, define_command, task_option
from harness.cli.sweep_options import add_sweep_options


@define_command()
@click.option("--task", multiple=True, metavar="NAME", help="Finish on its training texts.")
@click.option("--corpus", multiple=True, metavar="NAME|FILE", help="In order. [wikipedia, tweets]")
@click.option("--hold-back", multiple=True, metavar="TASK", help="Also exclude its held-out texts.")
@click.option("--size", default="small", metavar="small|full", help="full needs a GPU. [small]")
@click.option("--name", help="Name of the saved model. [the task's]")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="[0]")
@add_sweep_options("device")
def pretrain(**arguments: Any) -> CommandOutput:
    """Pretrain a language model through a chain of corpora."""
    from harness.api.dataframes import to_json_records
    from harness.cli import display

    rows = to_json_records(harness.pretrain(**arguments))
    keys = ["model", "corpus", "lines", "left_out", "tokens", "perplexity", "reused"]
    return CommandOutput(rows, lambda: display.print_records(rows, keys))


def _parse_sizes(_context: object, _option: object, values: tuple[str, ...]) -> list[int]:
    return [click.INT(size) for value in values for size in value.split(",")]


@define_command()
@task_option
@add_sweep_options("arch", "embeddings", "pretrained", "encoder")
@click.option(
    "--sizes",
    multiple=True,
    default=["100,250,500,1000"],
    callback=_parse_sizes,
    metavar="N,N",
    help="Repeatable. [100,250,500,1000]",
)
@click.option("--seeds", type=click.IntRange(1), default=5, show_default=True)
@add_sweep_options("settings", "workers", "cluster", "device")
def curve(**arguments: Any) -> CommandOutput:
    """Plot test score against the number of labels."""
    from harness.api.dataframes import to_json_records
    from harness.cli import display

    rows = to_json_records(harness.curve(**arguments))
    return CommandOutput(
        rows, lambda: display.print_leaderboards(arguments["workspace"], [arguments["task"]])
    )


COMMANDS = [pretrain, curve]
