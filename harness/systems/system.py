"""A system: an architecture with its task and pretrained resources."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from harness.core.contract import Architecture, Data, Examples, Level
from harness.core.resources import Reference, ResourceReference
from harness.core.space import Space
from harness.datasets.extra_data import ExtraData, restore_extra_data
from harness.datasets.folds import Fold
from harness.datasets.hierarchy import Hierarchy, load_hierarchy
from harness.datasets.task import Task
from harness.storage.workspace import Workspace
from harness.systems.plugins import Plugin
from harness.systems.providers import PROVIDERS
from harness.systems.resources import Resource, VectorsResource
from harness.systems.variants import PLAIN, Variant
from harness.text import tokenizer
from harness.text.embeddings import LEARNT
from harness.utils.files import hash_json


def build_training_data(
    task: Task,
    hierarchy: Hierarchy | None = None,
    extra_data: ExtraData | None = None,
    fold: Fold | None = None,
) -> Data:
    """Return the part of a task, and of the levels trained with it, that training may see."""
    tasks = hierarchy.tasks if hierarchy else [task]
    splits = list(hierarchy.training_splits) if hierarchy else [task.train]
    level_index = hierarchy.get_level_index(task) if hierarchy else 0
    if extra_data:
        splits[level_index] = extra_data.append_to(splits[level_index])
    if fold:
        splits = list(map(fold.held_out.remove_from, splits))
    levels = [
        Level(level.labels, Examples(split.texts, split.targets), level.spec.task_type)
        for level, split in zip(tasks, splits, strict=True)
    ]
    validation = Examples(task.validation.texts, task.validation.targets)
    fields = {"is_pair": task.spec.is_pair, "scorer": task.target_type.scorer}
    return Data.from_levels(levels, level_index, task.metric, validation, **fields)


@dataclass(frozen=True, eq=False)
class System:
    task: Task
    plugin: Plugin
    architecture: type[Architecture]
    resources: tuple[Resource, ...] = ()
    hierarchy: Hierarchy | None = None
    """The levels that it is trained on jointly."""
    tokenizer_version: int = tokenizer.VERSION
    fold: Fold | None = None
    """In cross-validation, the texts that no level may train on."""
    variant: Variant = PLAIN
    extra_data: ExtraData | None = None
    """The rows that `variant` refers to."""

    @classmethod
    def from_references(
        cls,
        task: Task,
        plugin: Plugin,
        references: Iterable[Reference],
        is_joint: bool,
        workspace: Workspace,
        variant: Variant = PLAIN,
    ) -> Self:
        """Rebuild the system that a record or a saved model describes."""
        resources = tuple(
            PROVIDERS[reference.kind](workspace).restore_resource(reference, task)
            for reference in references
        )
        hierarchy = load_hierarchy(task.name, workspace) if is_joint else None
        stored = variant.extra_data
        extra_data = restore_extra_data(stored, task, workspace) if stored else None
        architecture = plugin.load_architecture()
        return cls(
            task, plugin, architecture, resources, hierarchy, variant=variant, extra_data=extra_data
        )

    @property
    def vectors(self) -> VectorsResource | None:
        return next((item for item in self.resources if isinstance(item, VectorsResource)), None)

    @property
    def pretrained(self) -> ResourceReference | None:
        """The language model or encoder that training starts from."""
        references = (resource.reference for resource in self.resources)
        return next((item for item in references if isinstance(item, ResourceReference)), None)

    @property
    def embeddings(self) -> str | None:
        if not self.architecture.uses_embeddings:
            return None
        return self.vectors.name if self.vectors else LEARNT

    @property
    def name(self) -> str:
        pretrained = self.pretrained.name if self.pretrained else None
        joint = "joint" if self.hierarchy else None
        parts = [self.plugin.name, self.embeddings, pretrained, joint, self.variant.label]
        return "/".join(filter(None, parts))

    @property
    def space(self) -> Space:
        return self.architecture.space_with(vectors=self.vectors is not None)

    @cached_property
    def data_key(self) -> str:
        """A hash of what `build_data` returns."""
        key = self._hash_data(self.task.fingerprint)
        return hash_json(key, self.fold.name) if self.fold else key

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything but `fold` that determines a configuration's result for a seed."""
        return self.compute_fingerprint(self.name, self.task.fingerprint)

    def compute_fingerprint(self, name: str, task_fingerprint: str) -> str:
        """Return `fingerprint` as it is under another name, or under an earlier task metric."""
        code = (self.plugin.fingerprint, self.tokenizer_version, self.architecture.training_version)
        resource_keys = [item.key for item in self.resources]
        return hash_json(name, self._hash_data(task_fingerprint), resource_keys, code)

    def build_data(self) -> Data:
        """Return the training and validation examples, without the resources."""
        return build_training_data(self.task, self.hierarchy, self.extra_data, self.fold)

    def _hash_data(self, task_fingerprint: str) -> str:
        key = task_fingerprint
        if self.hierarchy:
            level_index = self.hierarchy.get_level_index(self.task)
            key = hash_json(key, self.hierarchy.fingerprint, level_index)
        return hash_json(key, self.extra_data.reference.fingerprint) if self.extra_data else key
