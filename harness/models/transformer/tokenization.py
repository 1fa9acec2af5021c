"""An encoder's tokenizer: how it is stored, and how texts become token ids."""

import base64
import html
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.models.transformer.serialization import import_transformers
from harness.text.pairs import split_pair

URL_PLACEHOLDER_SETTING = "url_placeholder"
DEFAULT_URL_PLACEHOLDER = "URL"

_BERTWEET_URL_PLACEHOLDER = "HTTPURL"
_MENTIONS = re.compile(r"(?:(?:(?<!\w)@\w+|\[USER\]|MENTION\d+)\s*)+")
_URL = re.compile(r"https?://\S+|\[URL\]|\bURL\b")


def preprocess_text(text: str, url_placeholder: str = DEFAULT_URL_PLACEHOLDER) -> str:
    """Replace URLs and consecutive mentions by placeholders. Case, emoji and spelling are kept."""
    text = text.encode(errors="ignore").decode()  # The tokenizer rejects unpaired surrogates.
    text = _URL.sub(url_placeholder, html.unescape(text))
    return " ".join(_MENTIONS.sub("@user ", text).split())


def pack_tokenizer(tokenizer: Any) -> dict[str, Any]:
    """Return the settings from which `load_tokenizer` recreates a `transformers` tokenizer.

    They include the placeholder for URLs that the encoder was pretrained with, if it has one.
    """
    settings: dict[str, Any] = (
        {"tokeniser": tokenizer.backend_tokenizer.to_str()}
        if tokenizer.is_fast
        else {"tokenizer_files": _pack_tokenizer_files(tokenizer)}
    )
    if _BERTWEET_URL_PLACEHOLDER in tokenizer.get_vocab():
        settings[URL_PLACEHOLDER_SETTING] = _BERTWEET_URL_PLACEHOLDER
    return settings


def _pack_tokenizer_files(tokenizer: Any) -> dict[str, str]:
    with TemporaryDirectory() as directory:
        tokenizer.save_pretrained(directory)
        paths = {path.name: path for path in Path(directory).iterdir()}
        # The original files take precedence: BERTweet cannot read the merges that it writes.
        for argument, name in tokenizer.vocab_files_names.items():
            if original := getattr(tokenizer, argument, None):
                paths[name] = Path(original)
        return {name: base64.b64encode(path.read_bytes()).decode() for name, path in paths.items()}


def load_tokenizer(settings: Mapping[str, Any]) -> Any:
    transformers = import_transformers()
    if "tokeniser" in settings:
        from tokenizers import Tokenizer

        backend = Tokenizer.from_str(settings["tokeniser"])
        backend.no_padding()
        return transformers.PreTrainedTokenizerFast(tokenizer_object=backend)
    with TemporaryDirectory() as directory:
        for name, content in settings["tokenizer_files"].items():
            Path(directory, Path(name).name).write_bytes(base64.b64decode(content))
        # BERTweet was pretrained on normalized tweets, but its tokenizer's default is off.
        return transformers.AutoTokenizer.from_pretrained(
            directory, trust_remote_code=False, normalization=True
        )


def tokenize_texts(
    tokenizer: Any,
    texts: Sequence[str],
    max_tokens: int,
    is_pair: bool,
    pad_token_id: int,
    url_placeholder: str,
) -> list[NDArray[np.int64]]:
    """Return each text's token ids and segment ids, of shape (n_tokens, 2) with n_tokens >= 1."""
    if not len(texts):
        return []
    columns = zip(*map(split_pair, texts), strict=True) if is_pair else [texts]
    encodings = tokenizer(
        *([preprocess_text(text, url_placeholder) for text in column] for column in columns),
        truncation=True,
        max_length=max_tokens,
        return_token_type_ids=True,
        return_attention_mask=False,
    )
    rows = zip(encodings["input_ids"], encodings["token_type_ids"], strict=True)
    return [
        np.column_stack([token_ids or [pad_token_id], segment_ids or [0]])
        for token_ids, segment_ids in rows
    ]
