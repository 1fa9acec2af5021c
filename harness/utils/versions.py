"""The Python and library versions that are recorded with a result."""

import platform
from functools import cache
from importlib.metadata import version

_PACKAGES = ("sharedtask-harness", "torch", "numba", "numpy", "scikit-learn", "optuna", "mlflow")


@cache
def get_library_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}
