"""Adapts requests to MLflow's scoring server, so that every text reaches the model as it was sent.

The server reads the CSV texts `NA` and `null` as missing values and drops empty lines. For a model
that validates its own input, it accepts only JSON's `inputs` format. It has no hook for either.
"""

import csv
import json
from functools import cache, wraps
from io import StringIO
from typing import Any

from mlflow import MlflowException
from mlflow.pyfunc import PyFuncModel, scoring_server
from mlflow.utils.proto_json_utils import dataframe_from_parsed_json


@cache
def install_request_adapter(loader_module: str) -> None:
    """Convert the requests for models of `loader_module`. Those for other models are unchanged."""
    handle_request = scoring_server.invocations

    @wraps(handle_request)
    def handle_converted_request(
        data: str | bytes, content_type: str, model: PyFuncModel, input_schema: Any
    ) -> Any:
        if model.loader_module == loader_module:
            media_type, separator, parameters = (content_type or "").partition(";")
            if (inputs := _parse_inputs(data, media_type.strip())) is not None:
                data = json.dumps({"inputs": inputs})
                content_type = scoring_server.CONTENT_TYPE_JSON + separator + parameters
        return handle_request(data, content_type, model, input_schema)

    scoring_server.invocations = handle_converted_request


def _parse_inputs(data: str | bytes, media_type: str) -> Any:
    """Return the value for `inputs`, or None for a request that MLflow is to parse or refuse."""
    try:
        text = data.decode("utf-8-sig") if isinstance(data, bytes) else data
        if media_type == scoring_server.CONTENT_TYPE_CSV:
            return _parse_csv(text)
        body = json.loads(text) if media_type == scoring_server.CONTENT_TYPE_JSON else None
    except ValueError:
        return None
    match body:
        case {"dataframe_split": table}:
            return dataframe_from_parsed_json(table, "split").to_dict("list")
        case {"dataframe_records": inputs} | {"instances": inputs}:
            return inputs
    return None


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
