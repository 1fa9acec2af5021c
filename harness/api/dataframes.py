"""Conversions between DataFrames, which the API returns, and JSON-serializable records."""

from typing import Any

import pandas as pd


def to_dataframe(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """Build a DataFrame in which an integer column with missing values has dtype `Int64`."""
    frame = pd.DataFrame(rows)
    column_types = {name: {type(row.get(name)) for row in rows} for name in map(str, frame)}
    integer_columns = [name for name, types in column_types.items() if types == {int, type(None)}]
    return frame.astype(dict.fromkeys(integer_columns, "Int64"))


def to_json_records(frame: pd.DataFrame) -> list[dict[Any, Any]]:
    """Return a dict for each row, with `None` for missing values."""
    return frame.astype(object).where(frame.notna(), None).to_dict("records")
