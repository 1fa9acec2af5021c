"""Builds click options from the fields of `SweepOptions`."""

from collections.abc import Callable
from dataclasses import Field, fields
from typing import Any, Literal, get_args, get_origin

import click

from harness.cli.common import combine_options
from harness.experiments.options import SweepOptions


def add_sweep_options(*names: str) -> Callable[[Any], Any]:
    """Return a decorator that adds the sweep options called `names`, or all of them."""
    options = [option for option in fields(SweepOptions) if not names or option.name in names]
    return combine_options(*map(_build_option, options))


def _build_option(option: Field[Any]) -> Callable[[Any], Any]:
    flag = option.metadata.get("flag", f"--{option.name.replace('_', '-')}")
    types = get_args(option.type) or (option.type,)
    details: dict[str, Any] = {"default": option.default}
    if option.default is True:
        flag += f"/--no-{option.name}"
    elif option.default is False:
        details["is_flag"] = True
    elif option.default == ():
        details["multiple"] = True
    elif "=" in option.metadata.get("metavar", ""):
        details = {"multiple": True, "callback": _parse_assignments}
    elif get_origin(option.type) is Literal:
        details |= {"type": click.Choice(types), "show_default": True}
    else:
        details |= {"type": types[0], "show_default": True}
    description = option.metadata["description"] + (" Repeatable." if "multiple" in details else "")
    metavar = option.metadata.get("metavar")
    return click.option(flag, option.name, help=description, metavar=metavar, **details)


def _parse_assignments(
    context: click.Context, parameter: click.Parameter, assignments: tuple[str, ...]
) -> dict[str, list[str]]:
    choices: dict[str, list[str]] = {}
    for assignment in assignments:
        name, _, values = map(str.strip, assignment.partition("="))
        if not (name and values) or name in choices:
            raise click.BadParameter(
                f"{assignment!r}: write NAME=VALUE or NAME=A,B, once for each name."
            )
        choices[name] = [value.strip() for value in values.split(",")]
    return choices
