"""A network's word embeddings, for training and for inference."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from harness.core.contract import Config, Data
from harness.models.word_level.optimizer import Adam, create_optimizer
from harness.models.word_level.subwords import (
    embed_subwords,
    encode_corpus_subwords,
    encode_subwords,
)
from harness.nn.kernels.arithmetic import FloatArray, IndexArray
from harness.text.vectors import Vectors
from harness.training import runtime
from harness.training.encoding import encode_corpus
from harness.training.schedules import Schedule

_INITIALIZER_RANGE = 0.05  # Keras's default.


@dataclass(frozen=True, eq=False)
class EmbeddingLookup:
    """A word's embedding is its trained row, or else its pretrained vector, or else zeros.

    If there are `subwords`, the mean of the word's subword rows is concatenated to it.
    """

    words: list[str]
    word_rows: FloatArray
    subwords: list[str]
    subword_rows: FloatArray
    vectors: Vectors | None

    @property
    def dimension(self) -> int:
        return self.word_rows.shape[1] + self.subword_rows.shape[1]

    def build_table(self, words: Sequence[str]) -> Tensor:
        """Return the embeddings of `words`, of shape (n_words, dimension)."""
        word_ids = np.array([self._id_by_word.get(word, -1) for word in words], np.int64)
        word_table = np.zeros((len(word_ids), self.word_rows.shape[1]), np.float32)
        word_table[word_ids >= 0] = self.word_rows[word_ids[word_ids >= 0]]
        if self.vectors is not None:
            unseen = np.flatnonzero(word_ids < 0).tolist()
            word_table[unseen], _ = self.vectors.lookup([words[index] for index in unseen])
        tables = [torch.from_numpy(word_table)]
        if self.subwords and words:
            subwords = encode_subwords(words, self._id_by_subword)
            tables.append(embed_subwords(subwords, np.arange(len(words)), self._lookup_subwords))
        return _concatenate_columns(tables)

    def _lookup_subwords(self, subword_ids: IndexArray) -> Tensor:
        return torch.from_numpy(self.subword_rows[subword_ids])

    @cached_property
    def _id_by_word(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}

    @cached_property
    def _id_by_subword(self) -> dict[str, int]:
        return {subword: index for index, subword in enumerate(self.subwords)}


class TrainableEmbedding:
    """The embeddings of a corpus's words. Call `create_optimizers` before `lookup_rows`."""

    def __init__(self, config: Config, data: Data) -> None:
        device = runtime.get_device()
        self._vectors = data.vectors
        self._corpus = encode_corpus(data, splits_pairs=data.is_pair)
        trainable = data.vectors is None or not config["frozen"]
        self._trained_words = self._corpus.train.words if trainable else []
        self._word_table = self._initialize_word_table(config).to(device).requires_grad_(trainable)
        self._subwords = encode_corpus_subwords(self._corpus) if config["subword_dim"] else None
        subword_count = len(self._subwords.words) if self._subwords else 0
        subword_table = _create_random_table(subword_count, config["subword_dim"])
        self._subword_table = subword_table.to(device).requires_grad_()
        self.dimension = self._word_table.shape[1] + self._subword_table.shape[1]

    def _initialize_word_table(self, config: Config) -> Tensor:
        """A word with no pretrained vector gets a random row if it is trained, and else zeros."""
        word_count = len(self._corpus.validation.words)
        rows, has_vector = self._corpus.pretrained or (
            np.zeros((word_count, config["embedding_dim"]), np.float32),
            np.zeros(word_count, bool),
        )
        table = torch.tensor(rows)
        missing = np.flatnonzero(~has_vector[: len(self._trained_words)])
        table[missing] = _create_random_table(len(missing), table.shape[1])
        return table

    def create_optimizers(self, parameters: Iterable[Tensor], schedule: Schedule) -> list[Adam]:
        """Return an optimizer for each table. The first also trains the network's `parameters`."""
        self._optimizers = [create_optimizer(parameters, self._word_table, schedule)]
        if self._subwords:
            self._optimizers.append(create_optimizer([], self._subword_table, schedule))
        return self._optimizers

    def lookup_rows(self, word_ids: IndexArray) -> Tensor:
        """Return the embeddings of unique `word_ids`, which the next optimizer step updates."""
        tables = [self._optimizers[0].lookup_rows(word_ids)]
        if self._subwords:
            tables.append(embed_subwords(self._subwords, word_ids, self._optimizers[1].lookup_rows))
        return _concatenate_columns(tables)

    @torch.no_grad()
    def build_table(self) -> Tensor:
        """Return the embeddings of all the corpus's words, of shape (n_words, dimension)."""
        tables = [self._word_table.detach()]
        if self._subwords:
            word_ids = np.arange(len(self._word_table))
            tables.append(embed_subwords(self._subwords, word_ids, self._subword_table.__getitem__))
        return _concatenate_columns(tables)

    def to_lookup(self) -> EmbeddingLookup:
        """Return a copy of the trained rows, for inference."""
        word_rows, subword_rows = (
            table.detach().cpu().numpy().copy()
            for table in (self._word_table[: len(self._trained_words)], self._subword_table)
        )
        subwords = self._subwords.words if self._subwords else []
        return EmbeddingLookup(
            self._trained_words, word_rows, subwords, subword_rows, self._vectors
        )


def _create_random_table(row_count: int, dimension: int) -> Tensor:
    return torch.empty(row_count, dimension).uniform_(-_INITIALIZER_RANGE, _INITIALIZER_RANGE)


def _concatenate_columns(tables: list[Tensor]) -> Tensor:
    return torch.cat(tables, dim=1) if len(tables) > 1 else tables[0]
