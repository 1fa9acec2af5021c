"""The base exception, and helpers that format error messages."""

from collections.abc import Iterable
from difflib import get_close_matches


class HarnessError(Exception):
    """Invalid input or configuration. The message states the cause and how to correct it."""


def format_truncated_list(items: Iterable[object], max_count: int = 8) -> str:
    """Join the first `max_count` items with commas, and count the remaining ones."""
    strings = [str(item) for item in items]
    suffix = f" and {len(strings) - max_count:,} more" if len(strings) > max_count else ""
    return ", ".join(strings[:max_count]) + suffix


def format_unknown_name(kind: str, name: str, known_names: Iterable[str]) -> str:
    """Format an error for an unknown `name` of a `kind` such as "task", with the closest match."""
    names_by_key = {option.casefold(): option for option in known_names}
    matches = get_close_matches(name.casefold(), names_by_key, n=1)
    suggestion = f" Did you mean {names_by_key[matches[0]]!r}?" if matches else ""
    choices = (
        f" Choose from: {format_truncated_list(names_by_key.values(), 30)}." if names_by_key else ""
    )
    return f"There is no {kind} {name!r}.{suggestion}{choices}"
