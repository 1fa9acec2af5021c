"""Reads an encoder from the Hugging Face Hub or a directory, and hashes its files."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

from harness.core.contract import State
from harness.models.transformer.serialization import check_no_missing_weights, import_transformers
from harness.models.transformer.tokenization import URL_PLACEHOLDER_SETTING, pack_tokenizer
from harness.utils.errors import HarnessError
from harness.utils.files import hash_file, hash_json

DEFAULT_ENCODER = "FacebookAI/roberta-base"

_CONVERSION_TITLE = "Adding `safetensors` variant of this model"
_CONVERSION_AUTHOR = "SFconvertbot"
_TOKENIZER_FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
)


@dataclass(frozen=True)
class PretrainedEncoder:
    """Only file contents are hashed, so that upgrading `transformers` changes no study key."""

    state: State
    key: str
    """A hash of the config, the weights and the tokenizer's files."""
    format_2_key: str
    """As `key`, but of the tokenizer it covers only the vocabulary."""

    @property
    def format_2_state(self) -> State:
        """The state that models with `format_2_key` were trained on."""
        settings = dict(self.state.settings)
        settings.pop(URL_PLACEHOLDER_SETTING, None)
        return replace(self.state, settings=settings)


def read_pretrained(source: str, commit: str | None) -> PretrainedEncoder:
    """Read a commit on the Hub or a directory, without unpickling or running remote code."""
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
    weight_hashes = sorted(
        sha256(array.data).hexdigest()
        for name, array in state.arrays.items()
        if "pooler" not in name
    )
    config = Path(config_path).read_text("utf-8")
    format_2_key = hash_json(config, weight_hashes, tokenizer.get_vocab())
    with _explain_errors(source):
        key = hash_json(format_2_key, _hash_tokenizer_files(tokenizer, source, commit))
    return PretrainedEncoder(state, key, format_2_key)


def pack_encoder(network: Any, tokenizer: Any) -> State:
    """Convert a `transformers` model and its tokenizer to a `State`."""
    config = json.loads(network.config.to_json_string())
    arrays = {name: tensor.contiguous().numpy() for name, tensor in network.state_dict().items()}
    return State({"config": config, **pack_tokenizer(tokenizer)}, arrays)


def download_encoder(model_id: str) -> None:
    """Download the weights and the tokenizer into the Hub's cache, without loading them."""
    commit = find_commit(model_id, "main")
    with _explain_errors(model_id):
        import_transformers().utils.cached_file(model_id, "tokenizer.json", revision=commit)


def find_commit(model_id: str, revision: str) -> str:
    """Return the commit of `revision` or, if that has only pickled weights, of their conversion."""
    with _explain_errors(model_id):
        cached_file = import_transformers().utils.cached_file
        if not (config_path := cached_file(model_id, "config.json", revision=revision)):
            raise FileNotFoundError("it has no config.json.")
        commit = Path(config_path).parent.name
        names = ("model.safetensors", "model.safetensors.index.json")
        if any(_find_file(model_id, name, commit) for name in names):
            return commit
        if conversion := _find_conversion(model_id, commit):
            return conversion
        raise FileNotFoundError(
            "it has no safetensors weights, and the Hub has no conversion of them."
        )


def _hash_tokenizer_files(tokenizer: Any, source: str, commit: str | None) -> dict[str, str]:
    names = sorted({*_TOKENIZER_FILES, *tokenizer.vocab_files_names.values()})
    paths = {name: _find_file(source, name, commit) for name in names}
    return {name: hash_file(Path(path), "sha256") for name, path in paths.items() if path}


def _find_file(source: str, name: str, commit: str | None) -> str | None:
    return import_transformers().utils.cached_file(
        source, name, revision=commit, _raise_exceptions_for_missing_entries=False
    )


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
