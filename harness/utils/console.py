"""Messages and progress bars. They go to standard error, so standard output holds only results."""

import os
import re
import sys

from rich.console import Console

# A Jupyter kernel sets FORCE_COLOR, which would make a notebook or a log file count as a terminal.
console = Console(
    stderr=True,
    markup=False,
    emoji=False,
    highlight=False,
    force_terminal=None if os.isatty(2) and "ipykernel" not in sys.modules else False,
    force_jupyter=False,
)

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def escape_control_characters(text: str) -> str:
    """Replace control characters, which a terminal would interpret, with escape sequences."""
    return _CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], text)


def print_message(message: str) -> None:
    console.print(escape_control_characters(message), soft_wrap=True)


def print_warning(message: str) -> None:
    console.print(escape_control_characters(f"Warning: {message}"), style="yellow", soft_wrap=True)
