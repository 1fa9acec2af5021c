"""Hyperparameters: what an architecture declares, and what a user may set."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import TypeAdapter, ValidationError

from harness.utils.errors import HarnessError, format_truncated_list

Value = bool | int | float | str


@dataclass(frozen=True)
class Range:
    """A closed interval of numbers.

    Args:
        low: The minimum.
        high: The maximum.
        log: Whether a search samples on a logarithmic scale.
    """

    low: float
    high: float = math.inf
    log: bool = False

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high

    def __str__(self) -> str:
        if self.high == math.inf:
            return f"at least {self.low:g}"
        return f"from {self.low:g} to {self.high:g}"


Domain = Range | tuple[Value, ...]


@dataclass(frozen=True)
class Parameter:
    """One hyperparameter.

    Args:
        default: Its default value, which also sets its type.
        search: What TPE samples from. If empty, it stays at its default.
        grid: Its values in a grid search. If empty, it stays at its default.
        allowed: What a user may set. If empty, any value of its type.
    """

    default: Value
    search: Domain = ()
    grid: tuple[Value, ...] = ()
    allowed: Domain = ()

    def parse_value(self, name: str, raw_value: object) -> Value:
        """Convert a user's input to this parameter's type, or raise `HarnessError`."""
        adapter = TypeAdapter(type(self.default), config={"allow_inf_nan": False})
        try:
            value = adapter.validate_python(raw_value)
        except ValidationError as error:
            raise HarnessError(f"{name}={raw_value}: {error.errors()[0]['msg']}.") from None
        allowed = self.allowed
        if allowed and value not in allowed:  # type: ignore[operator]
            expected = (
                allowed
                if isinstance(allowed, Range)
                else f"one of {format_truncated_list(allowed)}"
            )
            raise HarnessError(f"{name}={raw_value}: it must be {expected}.")
        return value


Space = Mapping[str, Parameter]


def get_defaults(space: Space) -> dict[str, Value]:
    return {name: parameter.default for name, parameter in space.items()}
