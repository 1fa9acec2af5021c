"""Parses a label cell into its members, without deciding what they mean."""

import ast
import json
import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from harness.datasets.labels.names import MISSING_COLUMN
from harness.tables.cells import format_cell

_QUOTED_ITEM = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_NUMPY_STRINGS = re.compile(rf"(?:{_QUOTED_ITEM.pattern})(?:\s+(?:{_QUOTED_ITEM.pattern}))+")
_FLAGS = {**dict.fromkeys(["yes", "y", "t", "x", "✓"], 1.0), "no": 0.0, "n": 0.0, "f": 0.0}
_WRAPPER_KEYS = ("choices", "labels", "label", "result", "value", "rating", "name")
"""In an annotation tool's export, an object stands for the first of these members that it has."""
_SPAN_OR_SCORE_KEY = re.compile(r"start.*|begin|offset|score|prob.*|count")


class InvalidLabelError(ValueError):
    """A cell does not have the expected format. The message continues "the label CELL ..."."""


@dataclass(frozen=True)
class LabelCell:
    text: str
    separators: str = ","
    """The characters between the members of a cell that is not a list or an object."""
    labels: Sequence[str] = ()
    """The task's labels, if they are known."""
    vector_labels: Sequence[str] = ()
    """The label of each position of a list of numbers."""

    @cached_property
    def collection(self) -> list[Any] | dict[str, Any] | None:
        return parse_collection(self.text)

    @cached_property
    def members(self) -> list[str] | dict[str, str]:
        """The items of a list or of a delimited cell, or the values of an object by key."""
        value = self.collection
        if value is None:
            return split_items(self.text, self.separators)
        if isinstance(value, dict) and not any(isinstance(x, list | dict) for x in value.values()):
            return {str(key): format_cell(member).strip() for key, member in value.items()}
        return _unwrap_items(value)

    @property
    def values(self) -> list[str]:
        """The members that are not blank."""
        members = self.members
        return members if isinstance(members, list) else list(filter(None, members.values()))

    @property
    def numbers(self) -> list[float | None]:
        return [parse_number(value.removesuffix("%")) for value in self.values]


def parse_cells(texts: Iterable[str], separators: str, labels: Sequence[str]) -> list[LabelCell]:
    """Parse the distinct `texts`. Without `labels`, the first one numbers a vector's positions."""
    texts = list(dict.fromkeys(texts))
    vector_labels = labels
    with suppress(InvalidLabelError):
        size = len(LabelCell(next(filter(None, texts), ""), separators).members)
        vector_labels = labels or list(map(str, range(size)))
    return [LabelCell(text, separators, labels, vector_labels) for text in texts]


def merge_label_cells(names: Sequence[str], cells: Sequence[str]) -> str:
    """Return a row's label cell. Several columns give a JSON object, keyed by their `names`."""
    if len(cells) == 1:
        return " ".join(cells[0].split())
    is_blank = all(cell.strip() in ("", MISSING_COLUMN) for cell in cells)
    values = dict(zip(map(str.strip, names), cells, strict=True))
    return "" if is_blank else json.dumps(values, ensure_ascii=False)


def parse_collection(text: str) -> list[Any] | dict[str, Any] | None:
    """Return the list or object that JSON, Python or NumPy prints as `text`, or else None."""
    if text[:1] + text[-1:] not in ("[]", "{}", "()"):
        return None
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    body = text[1:-1]
    if _NUMPY_STRINGS.fullmatch(body):  # Python would concatenate them
        return list(map("".join, _QUOTED_ITEM.findall(body)))
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        value = ast.literal_eval(text)
        if isinstance(value, list | tuple | set):
            return list(value)
        return value if isinstance(value, dict) else None
    return body.split() if re.fullmatch(r"[-+.e\d\s]+", body) else None


def split_items(text: str, separators: str) -> list[str]:
    """Split `text` at `separators`, or at commas if it is in brackets, as `[joy, anger]` is."""
    if text[:1] + text[-1:] in ("[]", "{}"):
        items = list(map("".join, _QUOTED_ITEM.findall(text))) or text[1:-1].split(",")
    else:
        items = re.split(f"[{re.escape(separators)}]", text)
    return [item.strip() for item in items if item.strip()]


def parse_number(text: str) -> float | None:
    """Return a finite number, or None. Accepts a decimal comma, `true` and `false`."""
    with suppress(ValueError):
        number = float(text.replace(",", "."))
        return number if math.isfinite(number) else None
    return {"true": 1.0, "false": 0.0}.get(text.lower())


def parse_flag(text: str) -> float | None:
    """Like `parse_number`, but also accepts `yes`, `no`, `Y`, `N`, `T`, `F` and `x`."""
    return _FLAGS.get(text.lower(), parse_number(text))


def _unwrap_items(value: Any) -> list[str]:
    if isinstance(value, dict):
        key = next((key for key in _WRAPPER_KEYS if key in value), None)
        if key and not any(_SPAN_OR_SCORE_KEY.fullmatch(str(name)) for name in value):
            return _unwrap_items(value[key])
    elif not isinstance(value, list | tuple):
        return list(filter(None, [format_cell(value).strip()]))
    elif not any(isinstance(member, list | tuple) for member in value):
        groups = list(map(_unwrap_items, value))
        if len(groups) == 1 or all(len(group) <= 1 for group in groups):
            return [item for group in groups for item in group]
    raise InvalidLabelError(
        "is nested. Spans, and several labels from each annotator, are not supported."
    )
