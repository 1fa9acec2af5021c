"""A saved model as a self-contained MLflow model that takes raw text.

Every `MLmodel` file names this module as its loader. The usual `PythonModel` would be a pickle.
"""

import platform
import warnings
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from mlflow import MlflowException, pyfunc
from mlflow.models import Model, ModelSignature, infer_signature
from mlflow.models.utils import _save_example

from harness.artifacts import loading
from harness.artifacts.environment import REQUIREMENTS_FILE
from harness.storage.workspace import Workspace
from harness.tracking.serving import install_request_adapter
from harness.utils.errors import HarnessError

_EXAMPLE_TEXTS = ["An example text.", "Another example text."]  # never the task's own texts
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
    _save_example(model, example, str(directory))
    _write_environment_files(directory)
    pyfunc.add_to_model(model, __name__, conda_env=_CONDA_FILE, python_env=_PYTHON_ENV_FILE)
    model.save(str(directory / loading.MLFLOW_MODEL_FILE))
    return signature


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


class _TextModel:
    def __init__(self, classifier: loading.Classifier) -> None:
        self.classifier = classifier

    def predict(self, model_input: Any, params: Any = None) -> pd.DataFrame:
        """Accept what `Classifier.predict` does, and a list of records."""
        if isinstance(model_input, list) and model_input and isinstance(model_input[0], dict):
            model_input = pd.DataFrame(model_input)
        try:
            return self.classifier.predict(model_input)
        except HarnessError as error:  # the scoring server hides the message of any other type
            raise MlflowException.invalid_parameter_value(str(error)) from error


def _load_pyfunc(path: str) -> _TextModel:
    """MLflow calls this by name."""
    install_request_adapter(__name__)
    return _TextModel(loading.load_model(Path(path), Workspace(path)))
