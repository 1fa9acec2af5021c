"""Extract the texts from the containers that callers pass to a classifier."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import starmap
from typing import Any

import numpy as np

from harness.text.pairs import PAIR_SEPARATOR, join_pair
from harness.utils.errors import HarnessError, format_truncated_list, format_unknown_name


def extract_texts(texts: Any, text_columns: Sequence[str | int] = ()) -> list[str]:
    """One string for each row of `texts`.

    A DataFrame or a mapping of columns is read from the first of `text_columns` that it has, or
    else from `text`, or else from its only column.
    """
    if isinstance(texts, Mapping):
        texts = texts[_select_column(list(texts), text_columns)]
    elif hasattr(texts, "columns"):
        columns = list(getattr(texts, "column_names", texts.columns))  # Arrow's `columns` is data.
        texts = np.asarray(texts[_select_column(columns, text_columns)])
    if isinstance(texts, np.ndarray):
        if texts.shape[1:] not in ((), (1,)):
            raise HarnessError(f"texts has shape {texts.shape}: expected a single column.")
        texts = texts.ravel().tolist()
    if isinstance(texts, str):
        return [texts]
    if isinstance(texts, set | frozenset | bytes | Mapping) or not isinstance(texts, Iterable):
        raise HarnessError(
            f"texts has type {type(texts).__name__}: expected a string, an ordered collection of "
            "strings, or a DataFrame."
        )
    values = list(texts)
    for index, value in enumerate(values):
        if not isinstance(value, str):
            raise HarnessError(
                f"Every text must be a string, but the one at index {index} has type "
                f'{type(value).__name__}. For a missing one, pass "".'
            )
    return values


def extract_pairs(pairs: Any, text_columns: Sequence[str | int] = ()) -> list[str]:
    """One string for each row of `pairs`, which has two texts in each.

    `text_columns` are alternating names of the first and the second column. A table that has none
    of these must have two columns.
    """
    if isinstance(pairs, Mapping) or hasattr(pairs, "columns"):
        is_mapping = isinstance(pairs, Mapping)
        columns = list(pairs if is_mapping else getattr(pairs, "column_names", pairs.columns))
        named = zip(text_columns[::2], text_columns[1::2], strict=True)
        names = next((item for item in named if set(item) <= set(columns)), columns)
        if len(names) != 2:
            raise HarnessError(
                f"Cannot identify the two text columns among: {format_truncated_list(columns)}. "
                f"Pass two columns, such as {list(text_columns[:2])}."
            )
        sides = (
            extract_texts(pairs[name] if is_mapping else np.asarray(pairs[name])) for name in names
        )
        return list(starmap(join_pair, zip(*sides, strict=True)))
    if isinstance(pairs, str) or not isinstance(pairs, Iterable):
        pairs = [pairs]
    return list(map(_to_pair, pairs))


def select_columns(frame: Any, columns: Sequence[str | int]) -> Any:
    """Return the `columns` of a DataFrame, each given by its name or its 0-based index."""
    if not (hasattr(frame, "iloc") and hasattr(frame, "columns")):
        raise HarnessError(f"text and id name columns, and a {type(frame).__name__} has none.")
    names = list(frame.columns)
    for column in columns:
        if column not in names and column not in range(len(names)):
            raise HarnessError(format_unknown_name("column", str(column), map(str, names)))
    return frame.iloc[:, [names.index(column) if column in names else column for column in columns]]


def _to_pair(row: Any) -> str:
    if isinstance(row, str) and PAIR_SEPARATOR in row:
        return row
    if isinstance(row, list | tuple | np.ndarray) and len(row) == 2:
        return join_pair(*extract_texts(row))
    raise HarnessError(
        f"This model classifies text pairs: expected rows of two strings, not {repr(row)[:60]}."
    )


def _select_column(columns: list[Any], text_columns: Sequence[str | int]) -> Any:
    expected = list(dict.fromkeys([*text_columns, "text"]))
    for column in expected:
        if column in columns:
            return column
    if len(columns) == 1:
        return columns[0]
    raise HarnessError(
        f"Cannot identify the text column of texts among: "
        f"{format_truncated_list(columns) or 'no columns'}. "
        f"Pass a single column, or name it {' or '.join(map(repr, expected))}."
    )
