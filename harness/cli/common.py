"""Options, JSON output, and error and interrupt handling that all commands share."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from io import TextIOWrapper
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from harness.cli.parsing import StrictCommand

if TYPE_CHECKING:
    from harness.tables.layout import Layout

Function = Callable[..., Any]


class CommandOutput(NamedTuple):
    value: Any
    """The JSON-serializable result that `--json` prints."""
    print_text: Callable[[], None]
    """Prints the result as human-readable text."""
    exit_status: int = 0


def combine_options(*decorators: Callable[[Function], Function]) -> Callable[[Function], Function]:
    return lambda function: functools.reduce(
        lambda decorated, decorator: decorator(decorated), reversed(decorators), function
    )


shared_options = combine_options(
    click.option("--workspace", metavar="DIR", help="Results directory. [HARNESS_WORKSPACE, or .]"),
    click.option("--data-dir", metavar="DIR", help="Data directory. [HARNESS_DATA, or the cache]"),
    click.option("--json", is_flag=True, help="Print one JSON value on standard output."),
)
task_option = click.option("--task", required=True, metavar="NAME", help="Task name, such as B.")
layout_options = combine_options(
    click.option("--encoding", help="Such as utf-8 or cp1252. [detected]"),
    click.option("--delimiter", help="One character, 'tab' or 'none'. [detected]"),
    click.option(
        "--quoting/--no-quoting", default=None, help='Whether " quotes a cell. [detected]'
    ),
    click.option("--header/--no-header", default=None, help="Has a header row. [detected]"),
    click.option("--sheet", help="Sheet name in a workbook."),
    click.option("--member", help="File name in a zip archive, or key in a JSON object."),
    click.option("--quote", metavar="CHARACTER", help="Encloses a quoted cell. [detected]"),
)


def pop_layout(arguments: dict[str, Any]) -> Layout:
    """Remove the values of `layout_options` from `arguments`, and return them as a `Layout`."""
    from harness.tables.layout import Layout
    from harness.utils.serialization import parse_document

    return parse_document(
        Layout, {key: arguments.pop(key) for key in Layout.model_fields}, "The options"
    )


def parse_column(text: str) -> str | int:
    """Return a 0-based column index if `text` is decimal, and otherwise the column name."""
    return int(text) if text.isdecimal() else text


def define_command(name: str | None = None) -> Callable[[Function], click.Command]:
    """Return a decorator for a function that takes `workspace` and returns a `CommandOutput`."""

    def create_command(function: Function) -> click.Command:
        @functools.wraps(function)
        def run_command(**arguments: Any) -> None:
            from harness.cli.interrupts import handle_interrupts

            # The shared options may also precede the command's name.
            context = click.get_current_context()
            for key in ("workspace", "data_dir", "json"):
                context.meta[key] = arguments.pop(key) or context.find_root().params.get(key)
            with handle_interrupts():
                _execute_command(function, arguments, context.meta)

        return shared_options(click.command(name, cls=StrictCommand)(run_command))  # type: ignore[return-value]

    return create_command


def _execute_command(
    function: Function, arguments: dict[str, Any], shared_values: dict[str, Any]
) -> None:
    import json

    from harness.storage.workspace import Workspace
    from harness.utils.console import print_message
    from harness.utils.errors import HarnessError

    if isinstance(sys.stdout, TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # piped output must not depend on the locale
    try:
        with redirect_stdout(sys.stderr if shared_values["json"] else sys.stdout):
            output = function(
                workspace=Workspace(shared_values["workspace"], shared_values["data_dir"]),
                **arguments,
            )
        if shared_values["json"]:
            print(json.dumps(output.value, allow_nan=False))
        else:
            output.print_text()
        if output.exit_status:
            sys.exit(output.exit_status)
    except BrokenPipeError:
        raise  # click exits silently when a reader such as `head` closes the pipe
    except (HarnessError, OSError) as error:
        print_message(f"Error: {error}")
        sys.exit(2)
