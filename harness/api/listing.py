"""`available`: the registered resources. Listing runs no plugin and loads no model."""

import ast
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from harness.datasets.task_file import TaskFile
from harness.models.awd_lstm.serialization import read_language_model_metadata
from harness.models.awd_lstm.store import LanguageModelStore
from harness.storage import registry
from harness.storage.workspace import Workspace, WorkspaceLike
from harness.text.embeddings import LEARNT, list_vector_files
from harness.utils.errors import HarnessError, format_unknown_name

Kind = Literal["tasks", "architectures", "embeddings", "pretrained"]


class _Resource(NamedTuple):
    name: str
    description: str
    ready: bool


def available(kind: Kind, *, workspace: WorkspaceLike = None) -> list[dict[str, Any]]:
    """List the registered resources of one kind.

    Args:
        kind: "tasks", "architectures", "embeddings", or "pretrained" for language models.
        workspace: The workspace or its directory. Defaults to `HARNESS_WORKSPACE`, or else the
            current directory.

    Returns:
        A dict for each resource, with `name`, `description` and `ready`. `ready` is false if the
        resource needs a download or is invalid.

    Raises:
        HarnessError: If `kind` is unknown.
    """
    listers = {
        "tasks": _list_tasks,
        "architectures": _list_architectures,
        "embeddings": _list_embeddings,
        "pretrained": _list_language_models,
    }
    if kind not in listers:
        raise HarnessError(format_unknown_name("kind", kind, listers))
    return [resource._asdict() for resource in listers[kind](Workspace.from_argument(workspace))]


def _list_tasks(workspace: Workspace) -> Iterator[_Resource]:
    for name in registry.discover_tasks(workspace):
        try:
            task_file = TaskFile.from_name(name, workspace)
        except HarnessError as error:
            yield _Resource(name, f"broken: {error}", False)
        else:
            yield _Resource(name, task_file.spec.title, task_file.is_available)


def _list_architectures(workspace: Workspace) -> Iterator[_Resource]:
    for name, entry in registry.discover_architectures(workspace).items():
        try:
            docstring = ast.get_docstring(ast.parse(entry.path.read_bytes(), entry.path))
        except (SyntaxError, ValueError) as error:
            yield _Resource(name, f"broken: {error}", False)
        else:
            yield _Resource(name, (docstring or "").partition("\n")[0], True)


def _list_embeddings(workspace: Workspace) -> Iterator[_Resource]:
    yield _Resource(LEARNT, "Learnt with the model, from random initialization", True)
    for vector_file in list_vector_files(workspace).values():
        title = "" if vector_file.title == vector_file.name else f"{vector_file.title}: "
        description = vector_file.description or f"{vector_file.path.name} in the data directory"
        yield _Resource(vector_file.name, title + description, vector_file.path.exists())


def _list_language_models(workspace: Workspace) -> Iterator[_Resource]:
    for name, path in LanguageModelStore(workspace).list_files().items():
        try:
            stages = read_language_model_metadata(path).stages
        except HarnessError as error:
            yield _Resource(name, f"broken: {error}", False)
        else:
            chain = ", then ".join(stage.corpus for stage in stages)
            yield _Resource(name, f"{chain}; perplexity {stages[-1].perplexity:.1f}", True)
