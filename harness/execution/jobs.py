"""The values that pass between the coordinator and a worker."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from harness.core.contract import Config, State
from harness.core.metrics import Array
from harness.core.resources import ResourceKind
from harness.core.run import InferenceCost, RunResult
from harness.execution.pruning_rule import PruningRule
from harness.systems.plugins import Plugin
from harness.systems.preprocessing import split_config
from harness.systems.system import System
from harness.text.preprocessing import Preprocessing


@dataclass(frozen=True)
class DataKeys:
    """Names a job's inputs by content hash. Each file reaches a worker once."""

    examples: str
    resources: tuple[tuple[ResourceKind, str], ...]
    tokenizer_version: int
    preprocessing: Preprocessing


@dataclass(frozen=True)
class Job:
    """Train a model or restore one, and optionally predict with it."""

    plugin: Plugin
    data: DataKeys
    config: Config
    seed: int
    pruning_rule: PruningRule | None = None
    state: State | None = None
    """A trained model, to use instead of training one."""
    returns_model: bool = False
    """Whether the result has the model's state and validation probabilities."""
    texts: Sequence[str] = ()
    """Texts to predict. Their labels stay with the coordinator."""
    measures_cost: bool = False
    """Whether to time the prediction of `texts`."""
    is_refit: bool = False
    """Whether to train on the validation split too, and keep the last epoch."""

    @classmethod
    def from_system(cls, system: System, config: Config, seed: int, **fields: Any) -> Self:
        resources = tuple((item.reference.kind, item.key) for item in system.resources)
        config, preprocessing = split_config(config, system.space)
        keys = DataKeys(system.data_key, resources, system.tokenizer_version, preprocessing)
        return cls(system.plugin, keys, config, seed, **fields)


@dataclass(frozen=True)
class JobResult:
    run: RunResult
    state: State | None = None
    validation: Array | None = None
    """The model's probabilities on the validation split."""
    probabilities: Array | None = None
    """The model's probabilities for `Job.texts`."""
    cost: InferenceCost | None = None
