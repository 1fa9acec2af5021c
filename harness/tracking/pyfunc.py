"""Loads a saved model as an MLflow model that takes raw text.

Every `MLmodel` file names this module as its loader. The usual `PythonModel` would be a pickle.
Stored models outlive MLflow's releases, so it imports only MLflow's public names.
"""

from pathlib import Path
from typing import Any

import pandas as pd
from mlflow import MlflowException

from harness.artifacts import loading
from harness.storage.workspace import Workspace
from harness.tracking.serving import install_request_adapter
from harness.utils.errors import HarnessError


class _TextModel:
    def __init__(self, classifier: loading.Classifier) -> None:
        self.classifier = classifier

    def predict(self, model_input: Any, params: Any = None) -> pd.DataFrame:
        """Accept what `Classifier.predict` does, and a list of records."""
        is_list = isinstance(model_input, list) and len(model_input) > 0
        if is_list and all(isinstance(row, dict) for row in model_input):
            model_input = pd.DataFrame(model_input)
        try:
            return self.classifier.predict(model_input)
        except HarnessError as error:  # the scoring server hides the message of any other type
            raise MlflowException.invalid_parameter_value(str(error)) from error


def _load_pyfunc(path: str) -> _TextModel:
    """MLflow calls this by name."""
    install_request_adapter(__name__)
    return _TextModel(loading.load_model(Path(path), Workspace(path)))
