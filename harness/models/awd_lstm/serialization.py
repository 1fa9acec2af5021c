"""A pretrained language model as one safetensors file."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from harness.core.devices import DeviceType
from harness.models.awd_lstm.sizes import LanguageModelSize
from harness.models.awd_lstm.vocabulary import SPECIAL_TOKENS, hash_texts
from harness.text import tokenizer
from harness.utils.errors import HarnessError
from harness.utils.files import write_atomically
from harness.utils.serialization import StrictModel, VersionedDocument, parse_document

_METADATA_KEY = "harness.language_model"
_HASHES_KEY = "line_hashes"


class PretrainingStage(StrictModel, frozen=True):
    """The statistics of pretraining on a corpus."""

    corpus: str
    files: tuple[str, ...]
    key: str
    """A hash of all inputs to this stage and the previous stages."""
    lines: int
    left_out: int
    """The number of lines excluded as validation or test texts."""
    words: int
    """The size of the vocabulary. Perplexities over different vocabularies are not comparable."""
    tokens: int
    seconds: float
    perplexity: float
    """On held-out lines, with the full softmax."""
    device: DeviceType | None = None
    """Where the stage finished training. None if that was not recorded."""


class LanguageModelMetadata(VersionedDocument, frozen=True):
    """The JSON metadata of a model file."""

    size: LanguageModelSize
    seed: int
    stages: tuple[PretrainingStage, ...]
    vocabulary: tuple[str, ...]
    normaliser: int = 1
    """The tokenizer version of the vocabulary and of the line hashes."""


@dataclass(frozen=True, eq=False)
class PretrainedLanguageModel:
    metadata: LanguageModelMetadata
    weights: Mapping[str, NDArray[Any]]
    hashes: NDArray[np.uint64]
    """The hashes of the training lines of all stages."""

    @classmethod
    def create_untrained(cls, size: LanguageModelSize, seed: int) -> Self:
        """Return the parent of a chain's first stage."""
        metadata = LanguageModelMetadata(
            size=size, seed=seed, stages=(), vocabulary=SPECIAL_TOKENS, normaliser=tokenizer.VERSION
        )
        return cls(metadata, {}, np.empty(0, np.uint64))

    @classmethod
    def load(cls, path: Path) -> Self:
        metadata = read_language_model_metadata(path)
        with _open_model_file(path) as file:
            weights = {name: file.get_tensor(name) for name in set(file.keys()) - {_HASHES_KEY}}
            return cls(metadata, weights, file.get_tensor(_HASHES_KEY))

    def save(self, path: Path) -> None:
        arrays = {**self.weights, _HASHES_KEY: self.hashes}
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(
                save(arrays, {_METADATA_KEY: self.metadata.model_dump_json()})
            )


def read_language_model_metadata(path: Path) -> LanguageModelMetadata:
    with _open_model_file(path) as file:
        metadata = parse_document(
            LanguageModelMetadata, json.loads((file.metadata() or {})[_METADATA_KEY]), path
        )
    tokenizer.check_tokenizer_version(metadata.normaliser, path)
    return metadata


def count_seen_texts(path: Path, texts: Iterable[str]) -> int:
    """Count the `texts` whose tokens equal those of a pretraining line."""
    hashes = hash_texts(texts, read_language_model_metadata(path).normaliser)
    with _open_model_file(path) as file:
        return int(np.isin(hashes, file.get_tensor(_HASHES_KEY)).sum())


@contextmanager
def _open_model_file(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "numpy") as file:
            yield file
    except (OSError, SafetensorError, KeyError, ValueError) as error:
        raise HarnessError(
            f"Cannot read {path} as a language model ({error}). Make one with `harness pretrain`."
        ) from None
