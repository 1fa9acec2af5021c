"""Commands that manage tasks: `task add` and `task show`."""

from functools import partial
from typing import Any

import click

import harness
from harness.cli.common import (
    CommandOutput,
    define_command,
    layout_options,
    parse_column,
    pop_layout,
)

_column_option = partial(click.option, type=parse_column, metavar="COLUMN")


@define_command("add")
@click.argument("name")
@click.option("--train", multiple=True, metavar="FILE", help="A table. Repeatable.")
@_column_option("--text", multiple=True, help="By name or 0-based index. Twice for text pairs.")
@_column_option("--label", multiple=True, help="Repeat it for multi-label columns of 0 and 1.")
@_column_option("--soft-label", multiple=True, help="Distributions, shares or votes. Repeatable.")
@click.option("--label-separator", metavar="CHAR", help="Between the labels of a multi-label cell.")
@click.option("--label-format", metavar="NAME", help="Such as class or votes. [the one that fits]")
@_column_option("--id", help="[each file's id column, or row numbers]")
@click.option(
    "--validation", multiple=True, metavar="FILE", help="Repeatable. [a fifth of --train]"
)
@click.option("--test", multiple=True, metavar="FILE", help="With labels or without. Repeatable.")
@click.option("--train-labels", metavar="FILE", help="id,label rows, or a label on each line.")
@click.option("--validation-labels", metavar="FILE", help="Likewise.")
@click.option("--test-labels", metavar="FILE", help="Likewise.")
@_column_option("--group", help="Keep its equal values on one side of every split.")
@_column_option("--split-column", help="Holds train, dev or test.")
@_column_option("--stratify", multiple=True, help="[the label]")
@click.option("--where", multiple=True, metavar="COLUMN=A,B", help="Keep these rows; != drops.")
@click.option("--metric", help="Such as accuracy or f1:LABEL. [macro_f1]")
@click.option("--scorer", metavar="FILE:FUNCTION", help="Rank by your own Python function.")
@click.option("--submission-like", metavar="FILE", help="The organiser's sample submission.")
@click.option("--update", is_flag=True, help="Change a task, such as to attach its test set.")
@layout_options
def add_task(**arguments: Any) -> CommandOutput:
    """Create a task from your data files."""
    from harness.cli import display
    from harness.cli.task_summary import print_task_summary

    task = harness.add_task(layout=pop_layout(arguments), **arguments)

    def print_summary() -> None:
        print_task_summary(task)
        hint = "" if arguments["update"] else f" Next: harness sweep --task {task['name']}"
        display.print_line(f"\nWrote {task['file']}.{hint}")

    return CommandOutput(task, print_summary)


@define_command("show")
@click.argument("name")
def show_task(**arguments: Any) -> CommandOutput:
    """Count a task's rows, classes, duplicates and overlap."""
    from harness.cli.task_summary import print_task_summary

    task = harness.show_task(**arguments)
    return CommandOutput(task, lambda: print_task_summary(task))


COMMANDS = [click.Group("task", [add_task, show_task], help="Add or inspect a task.")]
