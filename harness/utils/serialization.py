"""Typed documents: the TOML that users write and the JSON that the harness stores."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from harness.utils.errors import HarnessError, format_unknown_name
from harness.utils.files import write_text

FORMAT_VERSION = 3
"""The version of everything stored: task files, records, studies and saved models."""

_CONFLICT_MARKER = re.compile(r"^<{7} ", re.MULTILINE)


class NewerFormatError(HarnessError):
    """A later release wrote the file. It is not damaged, and must not be replaced."""


class StrictModel(BaseModel, frozen=True, extra="forbid"):
    """An immutable model that rejects unknown keys."""


class VersionedDocument(StrictModel, frozen=True):
    format: int = FORMAT_VERSION


Model = TypeVar("Model", bound=BaseModel)


def parse_document(model_class: type[Model], content: dict[str, Any], source: object) -> Model:
    """Validate `content` against `model_class`.

    Args:
        model_class: The pydantic model of the document.
        content: The parsed TOML or JSON.
        source: The path or description that error messages start with.

    Raises:
        NewerFormatError: The format version exceeds `FORMAT_VERSION`.
        HarnessError: Validation failed. The message lists every invalid key.
    """
    version = content.get("format", FORMAT_VERSION)
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise NewerFormatError(
            f"{source} has format {version}, and this harness reads formats up to "
            f"{FORMAT_VERSION}. Upgrade sharedtask-harness."
        )
    try:
        return model_class.model_validate(content)
    except ValidationError as error:
        messages = "".join(
            f"\n  {_format_validation_error(model_class, details)}" for details in error.errors()
        )
        raise HarnessError(f"{source} cannot be used:{messages}") from None


def _format_validation_error(model_class: type[BaseModel], details: Any) -> str:
    location = ".".join(map(str, details["loc"]))
    if details["type"] != "extra_forbidden":
        return f"{location}: {details['msg'].removeprefix('Value error, ')}".removeprefix(": ")
    *parents, key = details["loc"]
    if parents and key in model_class.model_fields:
        return f"{location}: move {key} above the first [table]."
    for parent in parents:
        if field := model_class.model_fields.get(parent):
            annotations: list[Any] = [field.annotation, *get_args(field.annotation)]
            model_class = next(
                annotation for annotation in annotations if hasattr(annotation, "model_fields")
            )
    return f"{location}: {format_unknown_name('key', key, model_class.model_fields)}"


def read_toml(path: Path) -> dict[str, Any]:
    """Read a TOML file, merged over the file that its `extends` key names."""
    content = _parse_file(tomllib, path)
    if "extends" not in content:
        return content
    return _parse_file(tomllib, path.parent / str(content.pop("extends"))) | content


def read_json(model_class: type[Model], path: Path) -> Model:
    return parse_document(model_class, _parse_file(json, path), path)


def write_json(path: Path, document: VersionedDocument) -> None:
    """Write one top-level key per line, which keeps the file and its diffs short."""
    entries = (document.model_dump(mode="json") | {"format": FORMAT_VERSION}).items()
    lines = ",\n".join(f' "{key}": {json.dumps(value)}' for key, value in entries)
    write_text(path, f"{{\n{lines}\n}}\n")


def _parse_file(parser: Any, path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        if _CONFLICT_MARKER.search(text):
            raise HarnessError(
                f"{path} has an unresolved merge conflict. Keep one side, for example with "
                "`git checkout --ours FILE`, and then run `harness leaderboard`."
            )
        return dict(parser.loads(text))
    except (OSError, ValueError, TypeError) as error:
        raise HarnessError(
            f"Cannot read {path}: {error}. Correct the file, restore it from version control, "
            "or delete it and repeat the command that wrote it."
        ) from None
