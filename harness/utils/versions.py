"""The Python and library versions that are recorded with a result."""

import platform
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version

_DISTRIBUTIONS = (
    "sharedtask-harness",
    "torch",
    "numba",
    "numpy",
    "scikit-learn",
    "optuna",
    "mlflow",
)


@cache
def get_library_versions() -> dict[str, str]:
    """Return the versions by distribution name, omitting a distribution that is not installed.

    Another distribution may provide its modules, as `mlflow-skinny` does for `mlflow`.
    """
    versions = {"python": platform.python_version()}
    for name in _DISTRIBUTIONS:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions
