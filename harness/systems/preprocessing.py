"""The preprocessing steps as hyperparameters that every architecture accepts."""

from collections.abc import Container
from typing import get_args

from harness.core.contract import Config
from harness.core.space import Parameter, Space
from harness.text.preprocessing import Preprocessing

PREPROCESSING_SPACE: Space = {
    name: Parameter(field.default, allowed=get_args(field.annotation))
    for name, field in Preprocessing.model_fields.items()
}


def add_preprocessing(space: Space, names: Container[str]) -> Space:
    """Return `space` with the steps among `names`, unless it has a parameter of that name.

    A step that the user does not set is in no configuration, and so in no key or seed.
    """
    steps = {
        name: parameter
        for name, parameter in PREPROCESSING_SPACE.items()
        if name in names and name not in space
    }
    return {**space, **steps}


def split_config(config: Config, space: Space) -> tuple[Config, Preprocessing]:
    """Separate the preprocessing in `config` from the values for an architecture's `space`."""
    names = PREPROCESSING_SPACE.keys() - space.keys()
    steps = {name: value for name, value in config.items() if name in names}
    values = {name: value for name, value in config.items() if name not in steps}
    return values, Preprocessing(**steps)
