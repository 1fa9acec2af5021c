"""Conversions of options' values."""

from collections.abc import Sequence

Names = str | Sequence[str]


def to_name_list(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def format_setting(value: object) -> str:
    """Return a hyperparameter's value as the command line spells it."""
    return str(value).lower() if isinstance(value, bool) else str(value)
