"""Packs an encoder into the workspace, and packs it again from its source if that copy is lost."""

from collections.abc import Mapping
from pathlib import Path

from harness.core.contract import State
from harness.core.resources import ResourceReference
from harness.models.transformer.pretrained import PretrainedEncoder, find_commit, read_pretrained
from harness.models.transformer.serialization import read_encoder, write_encoder
from harness.storage.locations import find_location, save_location
from harness.storage.workspace import Workspace
from harness.utils.errors import HarnessError
from harness.utils.files import hash_json, write_atomically, write_text


def find_encoder(
    source: str, workspace: Workspace, keys_by_name: Mapping[str, str] | None = None
) -> ResourceReference:
    """Pack an encoder, and return a reference that holds no absolute path.

    Args:
        source: NAME or NAME@REVISION on the Hub, or a directory from `save_pretrained`.
        workspace: Receives the packed copy.
        keys_by_name: The keys in a task's records. An unchanged encoder keeps its key of format 2.
    """
    keys_by_name = keys_by_name or {}
    directory = Path(source).expanduser()
    if directory.is_dir():
        name = directory.resolve().name
        encoder = read_pretrained(str(directory), None)
        key = _store_encoder(encoder, keys_by_name.get(name), workspace)
        save_location(key, directory, workspace)
        argument = name if directory.is_absolute() else source
        return ResourceReference(name=name, key=key, source=argument, is_directory=True)
    model_id, _, revision = source.partition("@")
    name, commit = Path(model_id).name, find_commit(model_id, revision or "main")
    key = _store_commit(model_id, commit, keys_by_name.get(name), workspace)
    return ResourceReference(name=name, key=key, source=source, revision=commit)


def get_encoder_path(reference: ResourceReference, workspace: Workspace) -> Path:
    """Return the packed copy. If it is missing or damaged, pack the same content again."""
    path = _get_packed_path(reference.key, workspace)
    if not _read_packed(path):
        encoder = read_pretrained(*_find_source(reference, workspace))
        states = {encoder.key: encoder.state, encoder.format_2_key: encoder.format_2_state}
        if reference.key not in states:
            raise HarnessError(f"The encoder {reference.source} has changed. Sweep again.")
        _write_packed(path, states[reference.key])
    return path


def _find_source(reference: ResourceReference, workspace: Workspace) -> tuple[str, str | None]:
    """Return a directory and None, or a name on the Hub and its commit."""
    model_id, _, revision = str(reference.source).partition("@")
    if reference.revision:
        return model_id, reference.revision
    directory = find_location(reference.key, workspace) or Path(str(reference.source))
    if directory.is_dir():
        return str(directory), None
    if reference.is_directory:
        raise HarnessError(
            f"Cannot find the directory of the encoder {reference.source}, and the workspace has "
            "no copy of it. Pass the directory as `encoder` to a sweep."
        )
    return model_id, find_commit(model_id, revision or "main")  # Format 1 stored no commit.


def _store_commit(
    model_id: str, commit: str, recorded_key: str | None, workspace: Workspace
) -> str:
    """Return the key of a commit, which is immutable, so it is loaded and hashed only once."""
    key_path = _get_packed_path(hash_json(model_id, commit), workspace).with_suffix(".commit")
    key = key_path.read_text("ascii", "replace") if key_path.exists() else ""
    if recorded_key not in (None, key) or not _read_packed(_get_packed_path(key, workspace)):
        key = _store_encoder(read_pretrained(model_id, commit), recorded_key, workspace)
        write_text(key_path, key)
    return key


def _store_encoder(
    encoder: PretrainedEncoder, recorded_key: str | None, workspace: Workspace
) -> str:
    key = _select_key(encoder, recorded_key, workspace)
    if not _read_packed(path := _get_packed_path(key, workspace)):
        _write_packed(path, encoder.state)
    return key


def _select_key(encoder: PretrainedEncoder, recorded_key: str | None, workspace: Workspace) -> str:
    """Return the format-2 key if it is in use for an equal tokenizer, so that studies resume."""
    if recorded_key == encoder.key:
        return encoder.key
    previous = _read_packed(_get_packed_path(encoder.format_2_key, workspace))
    if previous is None and recorded_key == encoder.format_2_key:
        previous = encoder.format_2_state
    # The config names the version of `transformers` that packed it, and both keys cover the rest.
    config = {"config": encoder.state.settings["config"]}
    is_unchanged = previous and previous.settings | config == encoder.state.settings
    return encoder.format_2_key if is_unchanged else encoder.key


def _get_packed_path(key: str, workspace: Workspace) -> Path:
    return workspace.private_directory / "encoders" / f"{key}.safetensors"


def _read_packed(path: Path) -> State | None:
    """Return None if the file is missing or damaged."""
    try:
        return read_encoder(path)
    except HarnessError:
        return None


def _write_packed(path: Path, state: State) -> None:
    with write_atomically(path) as temporary_path:
        write_encoder(temporary_path, state)
