"""Adapts requests to MLflow's scoring server, so that every text reaches the model as it was sent.

The server reads the CSV texts `NA` and `null` as missing values and drops empty lines. For a model
that validates its own input, it accepts only JSON's `inputs` format. It has no hook for either.
"""

import csv
import json
import sys
from functools import cache, wraps
from io import StringIO
from typing import Any

import pandas as pd
from mlflow import MlflowException
from mlflow.pyfunc import PyFuncModel

_CSV_TYPE = "text/csv"
_JSON_TYPE = "application/json"


def install_request_adapter(loader_module: str) -> None:
    """Convert the requests for models of `loader_module`, if this process is a scoring server.

    The server's module is not public, so loading a model must not depend on it.
    """
    scoring_server = sys.modules.get("mlflow.pyfunc.scoring_server")
    if hasattr(scoring_server, "invocations"):
        _wrap_request_handler(scoring_server, loader_module)


@cache
def _wrap_request_handler(scoring_server: Any, loader_module: str) -> None:
    handle_request = scoring_server.invocations

    @wraps(handle_request)
    def handle_converted_request(
        data: str | bytes, content_type: str, model: PyFuncModel, input_schema: Any
    ) -> Any:
        if model.loader_module == loader_module:
            media_type, separator, parameters = (content_type or "").partition(";")
            if (inputs := _parse_inputs(data, media_type.strip())) is not None:
                data = json.dumps({"inputs": inputs})
                content_type = _JSON_TYPE + separator + parameters
        return handle_request(data, content_type, model, input_schema)

    scoring_server.invocations = handle_converted_request


def _parse_inputs(data: str | bytes, media_type: str) -> Any:
    """Return the value for `inputs`, or None for a request that MLflow is to parse or refuse."""
    try:
        text = data.decode("utf-8-sig") if isinstance(data, bytes) else data
        if media_type == _CSV_TYPE:
            return _parse_csv(text)
        body = json.loads(text) if media_type == _JSON_TYPE else None
    except ValueError:
        return None
    match body:
        case {"dataframe_split": table}:
            return _parse_split_table(table)
        case {"dataframe_records": inputs} | {"instances": inputs}:
            return inputs
    return None


def _parse_split_table(table: Any) -> Any:
    try:
        return pd.DataFrame(**table).to_dict("list")
    except (TypeError, ValueError) as error:
        raise MlflowException.invalid_parameter_value(
            f"Invalid dataframe_split: expected data, and optionally columns and index ({error})."
        ) from error


def _parse_csv(text: str) -> dict[str, list[str]]:
    try:
        header, *rows = csv.reader(StringIO(text, newline=""), strict=True)
        # In a table with one column, an empty line is an empty text.
        rows = [row or [""] for row in rows if row or len(header) == 1]
        columns = zip(header, *rows, strict=True)
        return {name: values for name, *values in columns}
    except (csv.Error, ValueError) as error:
        raise MlflowException.invalid_parameter_value(
            f"Invalid CSV: expected a header, and as many fields in every row ({error})."
        ) from error
