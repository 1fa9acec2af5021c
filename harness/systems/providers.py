"""One provider for each kind of pretrained resource. A new kind is a new class in `PROVIDERS`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Generic, TypeVar

from harness.core.contract import Architecture
from harness.core.resources import Reference, ResourceKind, ResourceReference, VectorsReference
from harness.datasets.task import Task
from harness.datasets.task_file import TaskFile
from harness.models.awd_lstm.store import LanguageModelStore
from harness.models.transformer.pretrained import DEFAULT_ENCODER
from harness.models.transformer.sources import find_encoder, get_encoder_path
from harness.storage.downloads import Download
from harness.storage.locations import find_location, save_location
from harness.storage.workspace import Workspace
from harness.systems.resources import Resource, VectorsResource
from harness.text.embeddings import VectorsFile, find_embeddings, find_vectors
from harness.text.vector_files import open_cached_vectors
from harness.text.vectors import Vectors
from harness.utils.console import print_message
from harness.utils.errors import HarnessError

Source = TypeVar("Source")
StoredReference = TypeVar("StoredReference", bound=Reference)


class ResourceProvider(ABC, Generic[Source, StoredReference]):
    """Turns a user's names into resources, and finds the resource that a saved model refers to.

    `keys_by_name` has the key that each name has in the task's records. Other content under such
    a name is renamed, so that it gets a leaderboard row of its own.
    """

    option: ClassVar[str]
    """The sweep option that selects these resources."""

    def __init__(self, workspace: Workspace, keys_by_name: dict[str, str] | None = None) -> None:
        self._workspace = workspace
        self._keys_by_name = keys_by_name or {}

    @staticmethod
    @abstractmethod
    def is_used_by(architecture: type[Architecture]) -> bool: ...

    @abstractmethod
    def find_sources(self, names: Sequence[str], task_file: TaskFile) -> list[Source]:
        """Validate `names`, or choose the default if there are none. Nothing is downloaded."""

    def list_downloads(self, source: Source) -> list[Download]:
        return []

    @abstractmethod
    def load_resource(self, source: Source, task: Task) -> Resource | None:
        """Return None if `source` stands for training from random weights."""

    @abstractmethod
    def restore_resource(self, reference: StoredReference, task: Task) -> Resource:
        """Return exactly the content that `reference` names, or raise `HarnessError`."""

    def check_no_leakage(self, reference: StoredReference, task: Task) -> None:
        """Refuse a resource that is known to have been trained on the task's held-out texts."""

    def _get_name_suffix(self, name: str, key: str) -> str:
        return "" if self._keys_by_name.setdefault(name, key) == key else f"-{key[:6]}"


class VectorsProvider(ResourceProvider[VectorsFile | None, VectorsReference]):
    """A source of None stands for learnt embeddings."""

    option = "embeddings"

    @staticmethod
    def is_used_by(architecture: type[Architecture]) -> bool:
        return architecture.uses_embeddings

    def find_sources(self, names: Sequence[str], task_file: TaskFile) -> list[VectorsFile | None]:
        names = names or task_file.spec.embeddings
        return list(dict.fromkeys(find_embeddings(name, self._workspace) for name in names))

    def list_downloads(self, source: VectorsFile | None) -> list[Download]:
        return [source.download] if source and source.download else []

    def load_resource(self, source: VectorsFile | None, task: Task) -> Resource | None:
        if source is None:
            return None
        vectors = source.load(self._workspace)
        suffix = self._get_name_suffix(source.name, vectors.checksum)
        resource = _wrap_vectors(
            vectors, source.name + suffix, source.title + suffix, source.argument
        )
        if resource.reference.without_local_path() != resource.reference:
            save_location(vectors.checksum, source.path, self._workspace)
        return resource

    def restore_resource(self, reference: VectorsReference, task: Task) -> Resource:
        name = reference.argument
        return _wrap_vectors(self.restore_vectors(reference), name, name, name)

    def restore_vectors(self, reference: VectorsReference) -> Vectors:
        vectors = open_cached_vectors(reference.checksum, self._workspace.parsed_vectors)
        if vectors is None:
            source = find_location(reference.checksum, self._workspace) or reference.argument
            vectors = find_vectors(str(source), self._workspace).load(self._workspace)
        if vectors.checksum != reference.checksum:
            raise HarnessError(
                f"{reference.argument} has changed since the model was trained. "
                f"Restore the file with SHA-1 {reference.checksum}, or sweep again."
            )
        return vectors


class LanguageModelProvider(ResourceProvider[ResourceReference, ResourceReference]):
    option = "pretrained"

    @staticmethod
    def is_used_by(architecture: type[Architecture]) -> bool:
        return architecture.uses_language_model

    def find_sources(self, names: Sequence[str], task_file: TaskFile) -> list[ResourceReference]:
        return LanguageModelStore(self._workspace).find_models(list(names), task_file.name)

    def load_resource(self, source: ResourceReference, task: Task) -> Resource:
        return self.restore_resource(source, task)

    def restore_resource(self, reference: ResourceReference, task: Task) -> Resource:
        path = LanguageModelStore(self._workspace).get_model_path(reference, task)
        return Resource(reference.name, reference.key, path, reference)

    def check_no_leakage(self, reference: ResourceReference, task: Task) -> None:
        self.restore_resource(reference, task)  # the store refuses a model that has such texts


class EncoderProvider(ResourceProvider[str, ResourceReference]):
    option = "encoder"

    @staticmethod
    def is_used_by(architecture: type[Architecture]) -> bool:
        return architecture.uses_encoder

    def find_sources(self, names: Sequence[str], task_file: TaskFile) -> list[str]:
        return list(names or [DEFAULT_ENCODER])

    def load_resource(self, source: str, task: Task) -> Resource:
        print_message(f"Loading the encoder {source}. The first use downloads it.")
        reference = find_encoder(source, self._workspace, self._keys_by_name)
        name = reference.name + self._get_name_suffix(reference.name, reference.key)
        return self.restore_resource(reference.model_copy(update={"name": name}), task)

    def restore_resource(self, reference: ResourceReference, task: Task) -> Resource:
        path = get_encoder_path(reference, self._workspace)
        return Resource(reference.name, reference.key, path, reference)


PROVIDERS: dict[ResourceKind, type[ResourceProvider[Any, Any]]] = {
    "vectors": VectorsProvider,
    "language_model": LanguageModelProvider,
    "encoder": EncoderProvider,
}


def _wrap_vectors(vectors: Vectors, name: str, title: str, argument: str) -> VectorsResource:
    assert vectors.path, "parsed vectors are memory-mapped from a file"
    reference = VectorsReference(checksum=vectors.checksum, argument=argument)
    return VectorsResource(name, vectors.checksum, vectors.path, reference, title, vectors)
