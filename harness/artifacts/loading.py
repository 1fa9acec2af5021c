"""Loads a saved model as a classifier of raw texts."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from harness.artifacts.imported import ImportedPredictions
from harness.artifacts.inputs import PAIR_COLUMNS, extract_pairs, extract_texts
from harness.artifacts.metadata import EnsembleConfig, ModelMetadata
from harness.artifacts.saved_models import list_member_directories, read_model_metadata, read_state
from harness.core.devices import DeviceOption, DeviceType
from harness.core.metrics import Array
from harness.core.resources import ResourceReference, VectorsReference
from harness.core.targets import TargetType
from harness.datasets.task_file import TaskFile, TaskSpec, to_columns
from harness.models.transformer.sources import get_encoder_path
from harness.storage import registry
from harness.storage.workspace import Workspace
from harness.systems.plugins import Plugin
from harness.systems.providers import VectorsProvider
from harness.text.tokenizer import use_tokenizer_version
from harness.text.vectors import Vectors
from harness.training.devices import select_device, use_device
from harness.utils.errors import HarnessError, format_truncated_list
from harness.utils.serialization import read_json

MLFLOW_MODEL_FILE = "MLmodel"
"""Every exported model has this file, and no other saved model does."""
BUNDLED_PACKAGES_DIRECTORY = "packages"


class Predictor(Protocol):
    def probabilities(self, texts: Sequence[str]) -> Array: ...


@dataclass(frozen=True)
class Classifier:
    """A trained model that labels raw texts."""

    target_type: TargetType
    model: Predictor
    text_columns: tuple[str | int, ...] = ()
    """The names that the task's files give their text column or, in turn, a pair's two."""
    is_pair: bool = False
    system: str = ""
    id_column: str | None = None
    """The name of the task's id column, which is never read as text."""

    def __repr__(self) -> str:
        labels = format_truncated_list(map(repr, self.labels), 5)
        return f"Classifier(system={self.system!r}, labels=[{labels}])"

    @cached_property
    def labels(self) -> tuple[str, ...] | tuple[int, ...]:
        """The labels, as integers if every one is written as an integer."""
        names = self.target_type.labels
        are_integers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in names)
        return tuple(map(int, names)) if are_integers else names

    @property
    def input_columns(self) -> tuple[str, ...]:
        """The columns of a DataFrame that `predict` accepts."""
        defaults = PAIR_COLUMNS if self.is_pair else ("text",)
        names = tuple(name for name in self.text_columns[: len(defaults)] if isinstance(name, str))
        return names if len(names) == len(defaults) else defaults

    def extract_texts(self, texts: Any) -> list[str]:
        """Return a string for each row of `texts`, which is as for `probabilities`."""
        if self.is_pair:
            return extract_pairs(texts, self.text_columns)
        return extract_texts(texts, self.text_columns, self.id_column)

    def probabilities(self, texts: Any) -> Array:
        """Return an array of shape (n_texts, n_labels).

        Args:
            texts: A string, a sequence of strings, or a DataFrame with the task's text column.
                For pairs, a sequence of (first, second), or a DataFrame with both columns.
        """
        texts = self.extract_texts(texts)
        if not texts:
            return np.empty((0, len(self.labels)))
        return self.model.probabilities([text.strip() for text in texts])

    def predict(self, texts: Any) -> Any:
        """Return a DataFrame with each text's `label`, and a `p_LABEL` column for each label.

        In a multi-label task, `label` holds lists.

        Args:
            texts: As for `probabilities`. The index of a Series or DataFrame is kept.
        """
        import pandas as pd  # the command line streams rows and has no use for it

        probabilities = self.probabilities(texts)
        target_type = replace(self.target_type, labels=self.labels)  # type: ignore[arg-type]
        index = texts.index if isinstance(texts, pd.Series | pd.DataFrame) else None
        # The columns are named last: building an index of strings costs as much as a prediction.
        frame = pd.DataFrame(probabilities, index)
        frame.insert(0, -1, target_type.to_labels(target_type.decode(probabilities)))
        frame.columns = self._output_columns.view()
        return frame

    @cached_property
    def _output_columns(self) -> Any:
        import pandas as pd

        return pd.Index(["label", *self.target_type.probability_columns])


@dataclass(frozen=True)
class RestoredModel:
    """Predicts with the text processing that the model was trained with."""

    model: Predictor
    metadata: ModelMetadata
    device_type: DeviceType

    def probabilities(self, texts: Sequence[str]) -> Array:
        with use_tokenizer_version(self.metadata.tokenizer_version), use_device(self.device_type):
            return self.model.probabilities(self.metadata.preprocessing.transform_texts(texts))


@dataclass(frozen=True)
class EnsembleModel:
    members: list[Predictor]
    config: EnsembleConfig
    target_type: TargetType

    def probabilities(self, texts: Sequence[str]) -> Array:
        outputs = [member.probabilities(texts) for member in self.members]
        return self.config.combine_probabilities(outputs, self.target_type)


def load_model(directory: Path, workspace: Workspace, device: DeviceOption = "auto") -> Classifier:
    """Load a saved model with the plugins of `workspace`, or an exported one with its own."""
    metadata = read_model_metadata(directory)
    if (directory / MLFLOW_MODEL_FILE).exists():
        workspace = Workspace(directory, workspace.data_dir)
        _add_bundled_packages(workspace.root / BUNDLED_PACKAGES_DIRECTORY)
    model = _load_predictor(directory, directory, workspace, device)
    spec = find_task_file(directory, workspace).spec
    return Classifier(
        metadata.target_type,
        model,
        text_columns=_list_text_columns(spec),
        is_pair=metadata.is_pair,
        system=metadata.system,
        id_column=spec.id if isinstance(spec.id, str) else None,
    )


def _load_predictor(
    directory: Path, root: Path, workspace: Workspace, device: DeviceOption
) -> Predictor:
    """`root` is the outermost model's directory, which has the resources if it was exported."""
    metadata = read_model_metadata(directory)
    if metadata.blend:
        members = list_member_directories(directory)
        predictors = [_load_predictor(member, root, workspace, device) for member in members]
        return EnsembleModel(predictors, metadata.blend, metadata.target_type)
    if metadata.is_imported:
        return ImportedPredictions(metadata.system, read_state(directory))
    architecture = load_plugin(metadata, workspace).load_architecture()
    vectors = load_model_vectors(metadata, root, workspace)
    state = replace(read_state(directory), encoder=find_model_encoder(metadata, root, workspace))
    device_type = select_device(architecture, device)
    with use_tokenizer_version(metadata.tokenizer_version), use_device(device_type):
        model = architecture.restore(state, vectors)
    return RestoredModel(model, metadata, device_type)


def _add_bundled_packages(directory: Path) -> None:
    """They go last, so that an installed version of a package is not shadowed."""
    if directory.is_dir() and str(directory) not in sys.path:
        sys.path.append(str(directory))


def get_bundled_task_path(task: str, root: Path) -> Path:
    return root / "task" / f"{task}.json"


def find_task_file(directory: Path, workspace: Workspace) -> TaskFile:
    """Return the task file that names the input columns of the model in `directory`."""
    metadata = read_model_metadata(directory)
    task = metadata.task
    path = get_bundled_task_path(task, directory)
    if path.exists():
        return TaskFile(path, read_json(TaskSpec, path), workspace)
    try:
        return TaskFile.from_name(task, workspace)
    except HarnessError:  # a model also loads without its task file
        text = PAIR_COLUMNS if metadata.is_pair else "text"
        fields = {"text": text, "label": "label", "train": {"file": "train.csv"}}
        return TaskFile(path, TaskSpec.model_validate(fields), workspace)


def _list_text_columns(spec: TaskSpec) -> tuple[str | int, ...]:
    sources = (*spec.train, *spec.validation, *spec.test)
    named = (spec.text, *(source.text for source in sources if source.text is not None))
    return tuple(column for columns in named for column in to_columns(columns))


def load_plugin(metadata: ModelMetadata, workspace: Workspace) -> Plugin:
    if metadata.is_imported:
        raise HarnessError(f"{metadata.system} is imported predictions, and has no model to run.")
    entries = registry.discover_architectures(workspace)
    plugin = Plugin.from_entry(registry.get_entry("architecture", metadata.arch, entries))
    if metadata.code is not None and not plugin.matches_fingerprint(metadata.code):
        path = registry.get_version_path(workspace, plugin.name, metadata.code)
        if plugin.is_generated and path.exists():  # the class has been defined again
            return Plugin.from_entry(registry.RegistryEntry(plugin.name, path))
        raise HarnessError(
            f"{metadata.system} was trained before {plugin.path} was edited. Undo the edit, or "
            f"run: harness sweep --task {metadata.task} --arch {metadata.arch} --replace"
        )
    return plugin


def get_bundled_vectors_path(reference: VectorsReference, root: Path) -> Path:
    return root / f"vectors-{reference.checksum}.arrow"


def load_model_vectors(metadata: ModelMetadata, root: Path, workspace: Workspace) -> Vectors | None:
    if metadata.vectors is None:
        return None
    if (path := get_bundled_vectors_path(metadata.vectors, root)).exists():
        return Vectors.from_file(path)
    return VectorsProvider(workspace).restore_vectors(metadata.vectors)


def get_bundled_encoder_path(reference: ResourceReference, root: Path) -> Path:
    return root / f"encoder-{reference.key}.safetensors"


def find_model_encoder(metadata: ModelMetadata, root: Path, workspace: Workspace) -> Path | None:
    if not (metadata.needs_encoder and metadata.pretrained):
        return None
    path = get_bundled_encoder_path(metadata.pretrained, root)
    return path if path.exists() else get_encoder_path(metadata.pretrained, workspace)
