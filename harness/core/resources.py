"""How records and saved models refer to a pretrained resource."""

from pathlib import PurePath
from typing import Literal, Self

from pydantic import Field

from harness.utils.serialization import StrictModel

ResourceKind = Literal["vectors", "language_model", "encoder"]


class ResourceReference(StrictModel, frozen=True):
    """A language model or an encoder. Its weights are identified by `key`, never by `name`."""

    name: str
    key: str
    source: str | None = None
    """An encoder's name on the Hugging Face Hub, or its directory."""
    # Plots and MLflow runs hold hashes of records, which a new key would make stale.
    revision: str | None = Field(default=None, exclude_if=lambda revision: revision is None)
    """The commit on the Hub that the encoder was loaded from."""
    is_directory: bool = Field(default=False, exclude_if=lambda value: not value)
    """Whether `source` is known to be a directory. Of an absolute one, it is the base name."""

    @property
    def kind(self) -> ResourceKind:
        return "encoder" if self.source else "language_model"

    @property
    def argument(self) -> str:
        """The value of the command-line option that selects it."""
        return self.source or self.name

    def without_local_path(self) -> Self:
        return self.model_copy(update={"source": self.source and _strip_local_path(self.source)})


class VectorsReference(StrictModel, frozen=True):
    checksum: str
    argument: str
    """The value of `--embeddings` that selects the vectors: a name or a path."""

    @property
    def kind(self) -> ResourceKind:
        return "vectors"

    def without_local_path(self) -> Self:
        return self.model_copy(update={"argument": _strip_local_path(self.argument)})


Reference = ResourceReference | VectorsReference


def _strip_local_path(argument: str) -> str:
    """Reduce a path outside the workspace to its name: records and exports leave the machine."""
    path = PurePath(argument)
    return path.name if path.is_absolute() or ".." in path.parts else argument
