"""Finds the rows of a parsed JSON document."""

import re
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from harness.tables.columns import TableRequest, normalize_text_key
from harness.tables.headers import COMMON_COLUMN_NAME
from harness.utils.errors import HarnessError, format_truncated_list, format_unknown_name

SPLIT_COLUMN = "split"

_SPLIT_NAME = re.compile(r"(?i)train(ing)?|val(id|idation)?|dev(elopment)?|test(ing)?")


class UnselectedSplitError(HarnessError):
    """A document has several splits, and the request would mix their rows."""


class JsonRows(NamedTuple):
    """A document's rows, and the top-level key that they were found under, if there is one."""

    rows: list[Any]
    member: str | None = None


def find_rows(document: Any, request: TableRequest) -> JsonRows:
    """Return the rows of `document`, from the key `request.layout.member` if that is set."""
    if isinstance(document, list):
        return JsonRows(document)
    member = request.layout.member if request.file.member is None else None
    if member is None:
        keys = _list_table_keys(document, request)
        if not keys:
            return JsonRows(_convert_to_rows(document, request))
        if len(keys) > 1:
            return JsonRows(_concatenate_splits({key: document[key] for key in keys}, request))
        [member] = keys
    if not isinstance(document.get(member), list | dict):
        keys = [key for key, value in document.items() if isinstance(value, list | dict)]
        raise HarnessError(f"{request.path}: {format_unknown_name('member', member, keys)}")
    return JsonRows(_convert_to_rows(document[member], request), member)


def _list_table_keys(document: dict[str, Any], request: TableRequest) -> list[str]:
    """List the keys whose values are whole tables, as in `{"version": 1, "data": [...]}`."""
    if _is_pandas_table(document) or _has_required_key(document, request):
        return []
    return [
        key
        for key, value in document.items()
        if (isinstance(value, list | dict) and value and _SPLIT_NAME.fullmatch(key))
        or (isinstance(value, list) and value and isinstance(value[0], list | dict))
    ]


def _concatenate_splits(tables: dict[str, Any], request: TableRequest) -> list[dict[str, Any]]:
    message = f"{request.path} holds several tables: {format_truncated_list(tables)}. "
    if not all(map(_SPLIT_NAME.fullmatch, tables)):
        raise HarnessError(f"{message}Choose one with --member.")
    if request.columns and SPLIT_COLUMN not in map(normalize_text_key, request.names):
        raise UnselectedSplitError(
            f"{message}Choose one with --member or, for a task's training file, "
            f"use --split-column {SPLIT_COLUMN}."
        )
    return [
        (row if isinstance(row, dict) else _convert_to_record(row)) | {SPLIT_COLUMN: split}
        for split, table in tables.items()
        for row in _convert_to_rows(table, request)
    ]


def _convert_to_record(row: Any) -> dict[str, Any]:
    values = row if isinstance(row, list) else [row]
    return {str(index): value for index, value in enumerate(values)}


def _convert_to_rows(table: list[Any] | dict[str, Any], request: TableRequest) -> list[Any]:
    if isinstance(table, list):
        return table
    if _is_pandas_table(table):
        return _convert_pandas_table(table, request)
    if all(isinstance(value, dict) for value in table.values()):
        if _is_keyed_by_column(table, request):
            return _transpose_objects(table)
        return [_add_key(key, record) for key, record in table.items()]
    has_names = request.count_names(list(table)) or any(map(_is_column_name, table))
    if not has_names:
        return [{"id": key, "value": value} for key, value in table.items()]
    if all(isinstance(value, list) for value in table.values()):
        return _transpose_arrays(table, request)
    return [table]  # JSON Lines with one line


def _is_pandas_table(table: dict[str, Any]) -> bool:
    """Whether `table` has pandas' orientation "split" or "table"."""
    keys = table.keys() - {"index"}
    is_split = keys == {"columns", "data"} and isinstance(table["columns"], list)
    return (is_split or keys == {"schema", "data"}) and isinstance(table["data"], list)


def _convert_pandas_table(table: dict[str, Any], request: TableRequest) -> list[Any]:
    if "schema" in table:
        return table["data"]
    names = list(map(str, table["columns"]))
    try:
        records = [dict(zip(names, row, strict=True)) for row in table["data"]]
        return _add_index(table.get("index", range(len(records))), records)
    except (TypeError, ValueError) as error:
        raise HarnessError(
            f"{request.path}: expected an array in 'data' for each item of 'index', "
            f"with a value for each of the {len(names)} 'columns'."
        ) from error


def _is_keyed_by_column(table: dict[str, dict[str, Any]], request: TableRequest) -> bool:
    """Distinguish `{column: {id: value}}` from `{id: {column: value}}`."""
    inner_keys = {key for record in table.values() for key in record}

    def score_as_names(keys: Collection[str]) -> tuple[int, bool, bool, int]:
        has_word = any(not re.search(r"\d", key) for key in keys)
        has_common_name = any(map(_is_column_name, keys))
        return request.count_names(list(keys)), has_common_name, has_word, -len(keys)

    return score_as_names(table) > score_as_names(inner_keys)


def _transpose_objects(columns: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    keys = dict.fromkeys(key for column in columns.values() for key in column)
    records = [{name: column.get(key) for name, column in columns.items()} for key in keys]
    return _add_index(keys, records)


def _transpose_arrays(columns: dict[str, list[Any]], request: TableRequest) -> list[dict[str, Any]]:
    if len(set(map(len, columns.values()))) > 1:
        lengths = (f"{name} has {len(values):,}" for name, values in columns.items())
        raise HarnessError(
            f"{request.path}: expected the same number of values in each column, "
            f"but {format_truncated_list(lengths)}."
        )
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _add_index(index: Iterable[Any], records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Add a DataFrame's index, unless it is the default one, which holds no ids."""
    keys = list(map(str, index))
    if keys == list(map(str, range(len(records)))):
        return records
    return [_add_key(key, record) for key, record in zip(keys, records, strict=True)]


def _add_key(key: str, record: dict[str, Any]) -> dict[str, Any]:
    """Add `key` as the column `id`, or as `key` if the record has its own id."""
    has_id = any(name.strip().lower() == "id" for name in record)
    return {"key" if has_id else "id": key} | record


def _has_required_key(document: dict[str, Any], request: TableRequest) -> bool:
    return request.count_names([key for key in document if key != "id"]) > 0


def _is_column_name(key: str) -> bool:
    return bool(COMMON_COLUMN_NAME.fullmatch(key.lower()))
