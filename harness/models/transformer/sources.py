"""Loads an encoder from the Hugging Face Hub or a directory, and packs it into the workspace."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any

from harness.core.contract import State
from harness.core.resources import ResourceReference
from harness.models.transformer.serialization import (
    check_no_missing_weights,
    import_transformers,
    read_encoder,
    write_encoder,
)
from harness.models.transformer.tokenization import pack_tokenizer
from harness.storage.workspace import Workspace
from harness.utils.errors import HarnessError
from harness.utils.files import hash_json, write_atomically, write_text

DEFAULT_ENCODER = "FacebookAI/roberta-base"

_CONVERSION_TITLE = "Adding `safetensors` variant of this model"
_CONVERSION_AUTHOR = "SFconvertbot"


def find_encoder(source: str, workspace: Workspace) -> ResourceReference:
    """Pack `source`: NAME or NAME@REVISION on the Hub, or a directory from `save_pretrained`."""
    directory = Path(source).expanduser()
    if directory.is_dir():
        name, commit = directory.resolve().name, None
        key = _store_encoder(str(directory), None, workspace)
    else:
        model_id, _, revision = source.partition("@")
        with _explain_errors(model_id):
            name, commit = Path(model_id).name, _find_commit(model_id, revision or "main")
        key = _store_commit(model_id, commit, workspace)
    # Records are shared, and an absolute path means nothing elsewhere.
    argument = name if directory.is_absolute() else source
    return ResourceReference(name=name, key=key, source=argument, revision=commit)


def get_encoder_path(encoder: ResourceReference, workspace: Workspace) -> Path:
    """Return the packed copy. If it is missing or damaged, pack the same revision again."""
    path, source = _get_packed_path(encoder.key, workspace), str(encoder.source)
    if encoder.revision:
        source = f"{source.partition('@')[0]}@{encoder.revision}"
    if not _is_readable(path) and find_encoder(source, workspace).key != encoder.key:
        raise HarnessError(f"The encoder {encoder.source} has changed. Sweep again.")
    return path


def download_encoder(model_id: str) -> None:
    """Download the weights and the tokenizer into the Hub's cache, without loading them."""
    with _explain_errors(model_id):
        commit = _find_commit(model_id, "main")
        import_transformers().utils.cached_file(model_id, "tokenizer.json", revision=commit)


def pack_encoder(network: Any, tokenizer: Any) -> State:
    """Convert a `transformers` model and its tokenizer to a `State`."""
    config = json.loads(network.config.to_json_string())
    arrays = {name: tensor.contiguous().numpy() for name, tensor in network.state_dict().items()}
    return State({"config": config, **pack_tokenizer(tokenizer)}, arrays)


def _is_readable(path: Path) -> bool:
    try:
        read_encoder(path)
    except HarnessError:
        return False
    return True


def _get_packed_path(key: str, workspace: Workspace) -> Path:
    return workspace.private_directory / "encoders" / f"{key}.safetensors"


def _store_commit(model_id: str, commit: str, workspace: Workspace) -> str:
    """Return the key of a commit, which is immutable, so it is loaded and hashed only once."""
    key_path = _get_packed_path(hash_json(model_id, commit), workspace).with_suffix(".key")
    key = key_path.read_text("ascii", "replace") if key_path.exists() else ""
    if not _is_readable(_get_packed_path(key, workspace)):
        key = _store_encoder(model_id, commit, workspace)
        write_text(key_path, key)
    return key


def _store_encoder(source: str, commit: str | None, workspace: Workspace) -> str:
    state, key = _load_encoder(source, commit)
    if not _is_readable(path := _get_packed_path(key, workspace)):
        with write_atomically(path) as temporary_path:
            write_encoder(temporary_path, state)
    return key


def _load_encoder(source: str, commit: str | None) -> tuple[State, str]:
    """Return the encoder and its hash, without unpickling or running remote code."""
    from harness.training.runtime import use_seed  # Imports torch.

    transformers = import_transformers()
    with _explain_errors(source):
        # Given a commit and not "main", `transformers` requests no conversion from the Hub.
        options = {"revision": commit, "trust_remote_code": False}
        with use_seed(0):
            network, loading_info = transformers.AutoModel.from_pretrained(
                source, use_safetensors=True, dtype="float32", output_loading_info=True, **options
            )
        config_path = transformers.utils.cached_file(source, "config.json", revision=commit)
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, **options)
    if network.config.is_encoder_decoder:
        raise HarnessError(f"{source} is not encoder-only. Try --encoder {DEFAULT_ENCODER}.")
    # Without tokenizer files, `AutoTokenizer` returns a vocabulary of special tokens.
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise HarnessError(f"{source} has no tokenizer. Save it there with `save_pretrained`.")
    check_no_missing_weights(loading_info, source)
    state = pack_encoder(network, tokenizer)
    # Only file contents are hashed, so that upgrading `transformers` changes no study key.
    weight_hashes = {
        k: sha256(v.data).hexdigest() for k, v in state.arrays.items() if "pooler" not in k
    }
    config = Path(config_path).read_text("utf-8")
    return state, hash_json(config, sorted(weight_hashes.values()), tokenizer.get_vocab())


@contextmanager
def _explain_errors(source: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The Hub's HTTP client and safetensors raise their own types.
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise HarnessError(
            f"Cannot load the encoder {source}: {cause}\nGive --encoder a "
            "name on the Hugging Face Hub, or a directory with a tokenizer and safetensors "
            "weights."
        ) from None


def _find_commit(model_id: str, revision: str) -> str:
    """Return the commit of `revision` or, if that has only pickled weights, of their conversion."""
    cached_file = import_transformers().utils.cached_file
    if not (config_path := cached_file(model_id, "config.json", revision=revision)):
        raise FileNotFoundError("it has no config.json.")
    commit = Path(config_path).parent.name
    has_safetensors = any(
        cached_file(model_id, name, revision=commit, _raise_exceptions_for_missing_entries=False)
        for name in ("model.safetensors", "model.safetensors.index.json")
    )
    if found := commit if has_safetensors else _find_conversion(model_id, commit):
        return found
    raise FileNotFoundError("it has no safetensors weights, and the Hub has no conversion of them.")


def _find_conversion(model_id: str, parent_commit: str) -> str | None:
    """Return the commit of the pull request in which the Hub's bot converted the weights."""
    from huggingface_hub import HfApi

    api = HfApi()
    for item in api.get_repo_discussions(model_id, discussion_type="pull_request"):
        if (item.author, item.title) == (_CONVERSION_AUTHOR, _CONVERSION_TITLE):
            commits = api.list_repo_commits(model_id, revision=item.git_reference)
            if [commit.commit_id for commit in commits[1:2]] == [parent_commit]:
                return commits[0].commit_id
    return None
