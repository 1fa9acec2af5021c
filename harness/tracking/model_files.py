"""Writes the files that make a bundle an MLflow model: signature, example and environments."""

import json
import platform
import warnings
from pathlib import Path

import pandas as pd
import yaml
from mlflow import pyfunc
from mlflow.models import Model, ModelSignature, infer_signature

from harness.artifacts import loading
from harness.artifacts.environment import REQUIREMENTS_FILE
from harness.storage.workspace import Workspace

_LOADER_MODULE = "harness.tracking.pyfunc"
_EXAMPLE_TEXTS = ["An example text.", "Another example text."]  # never the task's own texts
_EXAMPLE_FILE = "input_example.json"
_SERVING_EXAMPLE_FILE = "serving_input_example.json"
_CONDA_FILE = "conda.yaml"
_PYTHON_ENV_FILE = "python_env.yaml"


def write_mlflow_files(
    directory: Path, run_id: str | None = None, model_id: str | None = None
) -> ModelSignature:
    """Make the bundle in `directory` an MLflow model, and return the signature of its `predict`.

    Args:
        directory: What `write_bundle` wrote.
        run_id: The run that the model is logged to, if any.
        model_id: The id of the logged model, if any.
    """
    classifier = loading.load_model(directory, Workspace(directory), "cpu")
    example = dict.fromkeys(classifier.input_columns, _EXAMPLE_TEXTS)
    model_input = pd.DataFrame(example)
    predictions = classifier.predict(model_input)
    with warnings.catch_warnings(action="ignore"):  # a hint about integer columns with nulls
        signature = infer_signature(model_input, predictions)
    # MLflow's flag for a model that validates its own input. Its enforcement of named columns
    # would refuse a list of texts, and that of unnamed ones would take an id column for the text.
    signature._is_signature_from_type_hint = True
    model = Model(run_id=run_id, model_id=model_id, signature=signature)
    model.saved_input_example_info = _write_example_files(directory, example)
    _write_environment_files(directory)
    pyfunc.add_to_model(model, _LOADER_MODULE, conda_env=_CONDA_FILE, python_env=_PYTHON_ENV_FILE)
    model.save(str(directory / loading.MLFLOW_MODEL_FILE))
    return signature


def _write_example_files(directory: Path, example: dict[str, list[str]]) -> dict[str, str]:
    """Write `example` as an input and as a request body, and return their entry in `MLmodel`."""
    for name, content in {
        _EXAMPLE_FILE: example,
        _SERVING_EXAMPLE_FILE: {"inputs": example},
    }.items():
        (directory / name).write_text(json.dumps(content), encoding="utf-8")
    return {
        "type": "json_object",
        "artifact_path": _EXAMPLE_FILE,
        "serving_input_path": _SERVING_EXAMPLE_FILE,
    }


def _write_environment_files(directory: Path) -> None:
    python = platform.python_version()
    requirements = (directory / REQUIREMENTS_FILE).read_text(encoding="utf-8").splitlines()
    environments = {
        _PYTHON_ENV_FILE: {"python": python, "dependencies": [f"-r {REQUIREMENTS_FILE}"]},
        _CONDA_FILE: {
            "name": "mlflow-env",
            "channels": ["conda-forge"],
            "dependencies": [f"python={python}", "pip", {"pip": requirements}],
        },
    }
    for name, environment in environments.items():
        (directory / name).write_text(yaml.safe_dump(environment), encoding="utf-8")
