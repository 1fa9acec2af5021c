"""Tune, log and rank text classifiers on a shared task.

`__init__.pyi` lists the public names. They load on first use, so that the command line starts
without torch or mlflow.
"""

import lazy_loader

_load_attribute, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    """Load a public name. Every function of `harness.api` gets a check of its argument types."""
    value = _load_attribute(name)
    if getattr(value, "__module__", "").startswith("harness.api."):
        from harness.api.arguments import check_argument_types

        value = globals()[name] = check_argument_types(value)
    return value
