"""Validates the arguments that several functions share."""

import re
from typing import Any

from pydantic import TypeAdapter, ValidationError

from harness.experiments.options import SweepOptions
from harness.training.devices import check_device
from harness.utils.errors import HarnessError, format_unknown_name


def check_name(name: str) -> None:
    """Validate the name that a user gives to a leaderboard row."""
    if not re.fullmatch(r"\w[\w.-]{0,59}", name):
        raise HarnessError(f"Invalid name {name!r}: expected up to 60 letters, digits, '.' or '-'.")


def parse_options(**values: Any) -> SweepOptions:
    """Return `values` as `SweepOptions`, or raise `HarnessError` naming each invalid one."""
    known = SweepOptions.__dataclass_fields__
    for name in values.keys() - known.keys():
        raise HarnessError(format_unknown_name("option", name, known))
    try:
        options = TypeAdapter(SweepOptions).validate_python(values)
    except ValidationError as error:
        messages = {
            "".join(map(str, item["loc"][:1])): item["msg"].removeprefix("Value error, ")
            for item in error.errors()
        }
        lines = (f"{name}: {text}" if name else text for name, text in messages.items())
        raise HarnessError(f"Invalid options: {'; '.join(lines)}.") from None
    if not options.cluster:  # a cluster's workers check their own machines
        check_device(options.device)
    return options
