"""The schema of a saved model's `model.json`."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from harness.core.contract import State
from harness.core.metrics import Array, get_sign
from harness.core.resources import Reference, ResourceReference, VectorsReference
from harness.core.run import RunResult
from harness.core.space import Value
from harness.core.targets import TARGET_TYPES, TargetType, TaskType
from harness.systems.preprocessing import split_config
from harness.systems.system import System
from harness.systems.variants import PLAIN, Variant
from harness.text.preprocessing import Preprocessing
from harness.text.tokenizer import check_tokenizer_version
from harness.utils.serialization import StrictModel, VersionedDocument

ALL_LAYERS = 999


def migrate_config(fields: Any) -> Any:
    """Format 1 trained all of a transformer's layers, and had no hyperparameter for it."""
    is_transformer = isinstance(fields, dict) and fields.get("arch") == "transformer"
    if is_transformer and isinstance(config := fields.get("config"), dict):
        return fields | {"config": {"layers": ALL_LAYERS} | config}
    return fields


class EnsembleConfig(StrictModel, frozen=True):
    """A weighted mean of other models' probabilities, with each class's then scaled."""

    shares: list[float]
    """The weight of each member."""
    scales: list[float]
    """The factor of each class."""

    def combine_probabilities(self, members: Sequence[Array], target_type: TargetType) -> Array:
        return target_type.rescale(np.average(members, 0, self.shares), np.array(self.scales))


class ModelMetadata(VersionedDocument, frozen=True):
    task: str
    system: str
    arch: str
    code: str | None = None
    """The fingerprint of a workspace's architecture. An installed one keeps its models loadable."""
    normaliser: int | None = None
    """The tokenizer version that it was trained with."""
    vectors: VectorsReference | None = None
    pretrained: ResourceReference | None = None
    needs_encoder: bool = False
    """Whether its weights leave out those of `pretrained` that it did not train."""
    hierarchy: str | None = None
    """The fingerprint of the levels that it was trained on jointly."""
    variant: Variant = PLAIN
    preprocessing: Preprocessing = Preprocessing()
    """The steps in `config` that the engine applies, and not the architecture."""
    labels: tuple[str, ...]
    task_type: TaskType = "single_label"
    is_pair: bool = False
    metric: str | None = None
    """The metric of `run.score`. Format 1 does not store it."""
    config: dict[str, Value] = {}
    seed: int
    run: RunResult
    settings: dict[str, Any] = {}
    blend: EnsembleConfig | None = None
    """Set for an ensemble, which has no weights of its own and contains its members."""
    is_imported: bool = False
    """Whether it is, or contains, predictions that were made elsewhere."""

    @model_validator(mode="before")
    @classmethod
    def _migrate_config(cls, fields: Any) -> Any:
        return migrate_config(fields)

    @classmethod
    def from_system(
        cls, system: System, config: dict[str, Value], seed: int, run: RunResult, state: State
    ) -> Self:
        plugin = system.plugin
        return cls(
            task=system.task.name,
            system=system.name,
            arch=plugin.name,
            code=None if plugin.target else plugin.fingerprint,
            normaliser=system.tokenizer_version,
            vectors=system.vectors.reference if system.vectors else None,
            pretrained=system.pretrained,
            needs_encoder=state.encoder is not None,
            hierarchy=system.hierarchy.fingerprint if system.hierarchy else None,
            variant=system.variant,
            preprocessing=split_config(config, system.space)[1],
            labels=system.task.labels,
            task_type=system.task.spec.task_type,
            is_pair=system.task.spec.is_pair,
            metric=system.task.metric,
            config=config,
            seed=seed,
            run=run,
            settings=state.settings,
        )

    @property
    def target_type(self) -> TargetType:
        return TARGET_TYPES[self.task_type](self.labels)

    @property
    def validation_score(self) -> float | None:
        return self.run.score and get_sign(self.metric or "") * self.run.score

    @property
    def tokenizer_version(self) -> int:
        return check_tokenizer_version(self.normaliser, f"The model {self.system}")

    @property
    def references(self) -> list[Reference]:
        return [reference for reference in (self.vectors, self.pretrained) if reference]

    def without_local_paths(self) -> Self:
        """Return a copy for a bundle, which has the content of the resources."""
        return self.model_copy(
            update={
                "vectors": self.vectors and self.vectors.without_local_path(),
                "pretrained": self.pretrained and self.pretrained.without_local_path(),
            }
        )
