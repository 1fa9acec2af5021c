"""Extract the texts from the containers that callers pass to a classifier."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from harness.text.pairs import PAIR_SEPARATOR, join_pair
from harness.utils.errors import HarnessError, format_truncated_list, format_unknown_name

PAIR_COLUMNS = ("first", "second")


def extract_texts(
    texts: Any, text_columns: Sequence[str | int] = (), id_column: str | None = None
) -> list[str]:
    """One string for each row of `texts`.

    A DataFrame or a mapping of columns is read from the first of `text_columns` that it has, or
    else from `text`, or else from its only column, unless that is `id` or `id_column`.
    """
    if isinstance(texts, Mapping):
        texts = texts[_select_column(list(texts), text_columns, id_column)]
    elif hasattr(texts, "columns"):
        columns = list(getattr(texts, "column_names", texts.columns))  # Arrow's `columns` is data.
        texts = np.asarray(texts[_select_column(columns, text_columns, id_column)])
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

    `text_columns` are alternating names of the first and the second column. A DataFrame or a
    mapping of columns is read from the first such pair that it has, or else from `first` and
    `second`. Only two columns that have numbers in place of names are read in their order.
    """
    if isinstance(pairs, Mapping) or hasattr(pairs, "columns"):
        is_mapping = isinstance(pairs, Mapping)
        columns = list(pairs if is_mapping else getattr(pairs, "column_names", pairs.columns))
        names = _select_pair_columns(columns, text_columns)
        first, second = (
            extract_texts(pairs[name] if is_mapping else np.asarray(pairs[name])) for name in names
        )
        if len(first) != len(second):
            raise HarnessError(
                f"The columns {names} have {len(first):,} and {len(second):,} texts: expected "
                "equal numbers."
            )
        return list(map(join_pair, first, second))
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


def _select_pair_columns(columns: list[Any], text_columns: Sequence[str | int]) -> tuple[Any, ...]:
    task_pairs = zip(text_columns[::2], text_columns[1::2], strict=True)
    expected = list(dict.fromkeys([*task_pairs, PAIR_COLUMNS]))
    for names in expected:
        if set(names) <= set(columns):
            return names
    # JSON's keys are strings, also for a table without a header.
    if len(columns) == 2 and all(str(column).isdigit() for column in columns):
        return tuple(columns)
    raise HarnessError(
        f"Cannot identify the two text columns among: "
        f"{format_truncated_list(columns) or 'no columns'}. "
        f"Name them {' or '.join(map(repr, expected))}."
    )


def _select_column(
    columns: list[Any], text_columns: Sequence[str | int], id_column: str | None
) -> Any:
    expected = list(dict.fromkeys([*text_columns, "text"]))
    for column in expected:
        if column in columns:
            return column
    if len(columns) == 1 and columns[0] not in ("id", id_column):
        return columns[0]
    raise HarnessError(
        f"Cannot identify the text column of texts among: "
        f"{format_truncated_list(columns) or 'no columns'}. "
        f"Pass a single column of texts, or name it {' or '.join(map(repr, expected))}."
    )
