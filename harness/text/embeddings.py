"""Resolves an embeddings name or path to word vectors."""

from dataclasses import dataclass
from pathlib import Path

from harness.storage import registry
from harness.storage.downloads import Download, download_missing_files
from harness.storage.workspace import Workspace
from harness.text.vector_files import load_vectors
from harness.text.vectors import Vectors
from harness.utils.errors import HarnessError, format_unknown_name
from harness.utils.serialization import VersionedDocument, parse_document, read_toml

LEARNT = "learnt"


class VectorsSpec(VersionedDocument, frozen=True):
    """The content of `embeddings/NAME.toml`."""

    description: str = ""
    short_name: str | None = None
    file: str
    """With `urls`, a file in `DATA_DIR/vectors/`. Otherwise a path relative to the TOML file."""
    sha1: str | None = None
    urls: tuple[str, ...] = ()
    size: int = 0


@dataclass(frozen=True)
class VectorsFile:
    """A local or downloadable vectors file that has not been loaded yet."""

    name: str
    """The short name, used in system names: `glove`."""
    title: str
    """The full name: `glove.twitter.27B.100d`."""
    argument: str
    """The name or path for `find_vectors`. A path inside the workspace is relative to it."""
    path: Path
    member: str | None = None
    sha1: str | None = None
    download: Download | None = None
    description: str = ""

    def load(self, workspace: Workspace) -> Vectors:
        if self.download:
            download_missing_files([self.download])
        vectors = load_vectors(self.path, workspace.parsed_vectors, self.member)
        if self.sha1 not in (None, vectors.checksum):
            raise HarnessError(
                f"{self.path} does not hold {self.title}: the SHA-1 is {vectors.checksum}, not "
                f"{self.sha1}. Delete it to download it again, or specify it by its path."
            )
        return vectors


def list_vector_files(workspace: Workspace) -> dict[str, VectorsFile]:
    """List the registered vectors, then the other files in `DATA_DIR/vectors/`, by name."""
    entries = registry.discover_embeddings(workspace).values()
    files_by_name = {
        file.name: file for file in (_resolve_registry_entry(entry, workspace) for entry in entries)
    }
    reserved_names = {LEARNT, *files_by_name, *(file.title for file in files_by_name.values())}
    for path in sorted((workspace.data_dir / "vectors").glob("*")):
        if path.suffix in (".txt", ".vec") and path.stem not in reserved_names:
            files_by_name[path.stem] = VectorsFile(path.stem, path.stem, path.stem, path)
    return files_by_name


def find_vectors(name: str, workspace: Workspace) -> VectorsFile:
    files_by_name = list_vector_files(workspace)
    for file in files_by_name.values():
        if name in (file.name, file.title):
            return file
    for path in (Path(name).expanduser(), workspace.root / name):
        if path.is_file():
            # A system's name must distinguish this file from registered vectors of the same name.
            short_name = f"{path.name}.file" if path.name in (LEARNT, *files_by_name) else path.name
            path = path.absolute()
            is_in_workspace = path.is_relative_to(workspace.root)
            argument = (
                f"./{path.relative_to(workspace.root).as_posix()}" if is_in_workspace else str(path)
            )
            return VectorsFile(short_name, path.name, argument, path)
    raise HarnessError(
        format_unknown_name("vectors file or embeddings", name, [LEARNT, *files_by_name])
    )


def _resolve_registry_entry(entry: registry.RegistryEntry, workspace: Workspace) -> VectorsFile:
    spec = parse_document(VectorsSpec, read_toml(entry.path), entry.path)
    path = entry.path.parent / spec.file
    member = download = None
    if spec.urls:
        directory = workspace.data_dir / "vectors"
        remote_name = spec.urls[0].rsplit("/", 1)[-1]
        candidates = [
            directory / spec.file,
            directory / remote_name,
            workspace.data_dir / remote_name,
        ]
        path = next(
            (candidate for candidate in candidates if candidate.exists()), directory / remote_name
        )
        member = spec.file if path.suffix == ".zip" else None
        download = Download(path, spec.urls, spec.size, f"sha1:{spec.sha1}", member)
    name = spec.short_name or entry.name
    return VectorsFile(name, entry.name, name, path, member, spec.sha1, download, spec.description)


def find_embeddings(name: str, workspace: Workspace) -> VectorsFile | None:
    """Like `find_vectors`, but return None for learnt embeddings."""
    return None if name == LEARNT else find_vectors(name, workspace)
