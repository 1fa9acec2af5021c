"""The weights from which a classifier's training starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from harness.core.contract import Data
from harness.models.awd_lstm.encoder import AWDLSTMEncoder, create_random_embeddings
from harness.models.awd_lstm.serialization import PretrainedLanguageModel
from harness.models.awd_lstm.sizes import SIZES
from harness.models.awd_lstm.vocabulary import SPECIAL_TOKENS, UNKNOWN_ID
from harness.text.tokenizer import get_tokenizer_version
from harness.training import runtime
from harness.training.encoding import encode_corpus
from harness.utils.errors import HarnessError


@dataclass(frozen=True, eq=False)
class InitialWeights:
    """The embedding table and the encoder's weights."""

    vocabulary: Sequence[str]
    table: Tensor
    hidden_sizes: Sequence[int]
    encoder_state: Mapping[str, Tensor]
    tokenizer_version: int = field(default_factory=get_tokenizer_version)

    @classmethod
    def from_pretrained(cls, path: Path | None) -> Self:
        if path is None:
            raise HarnessError(
                "data.language_model is None. Create a language model with `harness pretrain`."
            )
        model = PretrainedLanguageModel.load(path)
        encoder_state = {
            name.removeprefix("encoder."): torch.tensor(array)
            for name, array in model.weights.items()
            if name.startswith("encoder.")
        }
        table = torch.tensor(model.weights["table"])
        metadata = model.metadata
        return cls(
            metadata.vocabulary, table, metadata.size.layers, encoder_state, metadata.normaliser
        )

    @classmethod
    def from_random_seed(cls, data: Data, seed: int) -> Self:
        """Initialize a model of size `small` with the vocabulary of the training texts."""
        size = SIZES["small"]
        vocabulary = [*SPECIAL_TOKENS, *encode_corpus(data).train.words]
        with runtime.use_seed(seed):
            table = create_random_embeddings(len(vocabulary), size.embedding)
            encoder = AWDLSTMEncoder(size.embedding, size.layers, size.dropout)
        table[UNKNOWN_ID] = 0  # It occurs in no training text, so it would remain random.
        return cls(vocabulary, table, size.layers, encoder.state_dict())
