"""Pretrained resources that are ready to be sent to a worker."""

from dataclasses import dataclass, replace
from pathlib import Path

from harness.core.contract import Data
from harness.core.resources import Reference, ResourceKind, VectorsReference
from harness.text.vectors import Vectors


@dataclass(frozen=True, eq=False)
class Resource:
    """Word vectors, a language model or an encoder, as one file that never changes."""

    name: str
    """As it appears in a system's name."""
    key: str
    """A hash of its content."""
    path: Path
    reference: Reference


@dataclass(frozen=True, eq=False)
class VectorsResource(Resource):
    reference: VectorsReference
    title: str
    """The full name: `glove.twitter.27B.100d` where `name` is `glove`."""
    vectors: Vectors


def attach_resource(data: Data, kind: ResourceKind, path: Path) -> Data:
    """Return `data` with the resource at `path` in the field that the contract gives its kind."""
    if kind == "vectors":
        return replace(data, vectors=Vectors.from_file(path))
    return replace(data, language_model=path)
