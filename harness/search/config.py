"""What one study searches: an architecture's space, narrowed by the user's settings."""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
    distribution_to_json,
)

from harness.core.contract import Config
from harness.core.space import Domain, Parameter, Range, Space, Value
from harness.utils.errors import HarnessError, format_unknown_name
from harness.utils.files import hash_json
from harness.utils.serialization import StrictModel, parse_document

Sampler = Literal["tpe", "grid"]
Settings = Mapping[str, Any]
"""For each name: a value, a list of choices, or a table of `low`, `high` and optional `log`."""

MAX_CELLS = 100_000
TPE_TRIALS = 20


@dataclass(frozen=True)
class SearchConfig:
    sampler: Sampler
    distributions: dict[str, BaseDistribution]
    initial_config: Config
    """The architecture's defaults, or the nearest that the distributions allow. TPE starts here."""
    prune: bool
    settings: dict[str, str]
    """The domains that the user set, as text."""

    @classmethod
    def from_space(
        cls, space: Space, settings: Settings, sampler: Sampler, prune: bool
    ) -> "SearchConfig":
        distributions, initial_config, overrides = {}, {}, {}
        for name, parameter in space.items():
            default_domain = parameter.grid if sampler == "grid" else parameter.search
            setting = _parse_domain(name, parameter, settings[name]) if name in settings else None
            domain = setting or default_domain or (parameter.default,)
            if sampler == "grid" and isinstance(domain, Range):
                raise HarnessError(f"A grid needs a list of values for {name}, not a range.")
            distributions[name] = _build_distribution(domain, type(parameter.default))
            initial_config[name] = _find_nearest_value(parameter.default, domain)
            if setting:
                overrides[name] = _format_domain(setting)
        config = cls(sampler, distributions, initial_config, prune and sampler == "tpe", overrides)
        if sampler == "grid" and config.size > MAX_CELLS:
            raise HarnessError(
                f"This grid has {config.size:,} cells, and the limit is {MAX_CELLS:,}. "
                "Give fewer choices, or use --sampler tpe."
            )
        return config

    @property
    def size(self) -> float:
        """The number of different configurations."""
        return math.prod(
            len(distribution.choices)
            if isinstance(distribution, CategoricalDistribution)
            else math.inf
            for distribution in self.distributions.values()
        )

    @property
    def fingerprint(self) -> str:
        serialized = {
            name: distribution_to_json(distribution)
            for name, distribution in self.distributions.items()
        }
        return hash_json(self.sampler, self.prune, serialized)

    def get_trial_budget(self, trials: int | None) -> int:
        default = TPE_TRIALS if self.sampler == "tpe" else MAX_CELLS
        return int(min(self.size, default if trials is None else trials))

    def list_starting_configs(self, suggestions: Sequence[Config]) -> list[Config]:
        """`initial_config`, then each distinct result of applying a suggestion's allowed values."""
        configs = [self.initial_config]
        for suggestion in suggestions:
            config = dict(self.initial_config)
            for name, distribution in self.distributions.items():
                if name in suggestion and _contains_value(distribution, suggestion[name]):
                    config[name] = type(config[name])(suggestion[name])
            if config not in configs:
                configs.append(config)
        return configs

    def list_grid_cells(self, epochs_parameter: str) -> list[Config]:
        """Every configuration of a finite space, shuffled so that part of a grid is a fair sample.

        Cells that differ only in the epoch count are adjacent, longest first, to share one run.
        """
        choices: dict[str, Any] = {
            name: distribution.choices
            for name, distribution in self.distributions.items()
            if isinstance(distribution, CategoricalDistribution)
        }
        epoch_counts = sorted(choices.pop(epochs_parameter, ()), reverse=True)
        lengths = [{epochs_parameter: count} for count in epoch_counts]
        groups = [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]
        random.Random(0).shuffle(groups)
        return [group | length for group in groups for length in lengths or [{}]]


def check_setting_names(settings: Settings, spaces: Sequence[Space]) -> None:
    default_domain = dict.fromkeys(name for space in spaces for name in space)
    for name in settings.keys() - default_domain:
        raise HarnessError(
            f"In the selected systems: {format_unknown_name('setting', name, default_domain)}"
        )


class _RangeSpec(StrictModel, frozen=True):
    low: float
    high: float
    log: bool = False


def _parse_domain(name: str, parameter: Parameter, setting: Any) -> Domain:
    if not isinstance(setting, Mapping):
        values = setting if isinstance(setting, list | tuple) else [setting]
        if not values:
            raise HarnessError(f"The list of choices for {name} is empty.")
        return tuple(sorted({parameter.parse_value(name, value) for value in values}))
    bounds = parse_document(_RangeSpec, dict(setting), f"The range for {name}")
    if type(parameter.default) not in (int, float):
        raise HarnessError(f"{name} is not a number, so it takes a list of choices, not a range.")
    low, high = (float(parameter.parse_value(name, end)) for end in (bounds.low, bounds.high))
    if low >= high or (bounds.log and low <= 0):
        raise HarnessError(f"The range for {name} needs low below high, and above 0 with log.")
    return Range(low, high, bounds.log)


def _format_domain(domain: Domain) -> str:
    if isinstance(domain, Range):
        return f"{domain.low:g}..{domain.high:g}{',log' if domain.log else ''}"
    return ",".join(map(str, domain))


def _find_nearest_value(default: Any, domain: Domain) -> Value:
    if isinstance(domain, Range):
        return type(default)(min(max(default, domain.low), domain.high))
    if isinstance(default, str):
        return default if default in domain else domain[0]
    return min(domain, key=lambda choice: abs(choice - default))


def _contains_value(distribution: BaseDistribution, value: Any) -> bool:
    if isinstance(distribution, FloatDistribution | IntDistribution):
        return distribution.low <= value <= distribution.high
    return isinstance(distribution, CategoricalDistribution) and value in distribution.choices


def _build_distribution(domain: Domain, kind: type) -> BaseDistribution:
    if not isinstance(domain, Range):
        return CategoricalDistribution(domain)
    if kind is int:
        return IntDistribution(int(domain.low), int(domain.high), log=domain.log)
    return FloatDistribution(domain.low, domain.high, log=domain.log)
