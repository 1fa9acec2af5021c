"""An AWD-LSTM with ULMFiT's head: the network, its predictions and its saved state."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from harness.core.contract import State
from harness.core.targets import TargetType
from harness.models.awd_lstm.encoder import OUTPUT_DROPOUT, AWDLSTMEncoder
from harness.models.awd_lstm.vocabulary import LINE_START_ID, lookup_token_ids
from harness.nn.kernels.arithmetic import FloatArray
from harness.text.tokenizer import use_tokenizer_version
from harness.training import runtime
from harness.training.encoding import EncodedTexts, encode_texts
from harness.training.inference import predict_in_batches
from harness.training.outputs import OutputLayout

HEAD_UNITS = 50
HEAD_DROPOUT = 0.1
_PREDICTION_BATCH_SIZE = 32


def build_output_layout(target_type: TargetType) -> OutputLayout:
    """Return a logit per label: as in ULMFiT, two classes use a softmax instead of a sigmoid."""
    label_count = len(target_type.labels)
    has_logit_per_label = target_type.output_count == label_count
    loss = target_type.loss if has_logit_per_label else "cross_entropy"
    return OutputLayout([label_count], [loss])


class PooledLSTM(nn.Module):
    """The encoder, concat pooling (last state, max and mean), and a head with a hidden layer."""

    def __init__(
        self, table: Tensor, hidden_sizes: Sequence[int], layout: OutputLayout, dropout: float
    ) -> None:
        super().__init__()
        self.hidden_sizes = list(hidden_sizes)
        self.layout = layout
        self.table = nn.Parameter(table)
        self.encoder = AWDLSTMEncoder(table.shape[1], hidden_sizes, dropout)
        self.head = nn.Sequential(
            nn.Linear(3 * hidden_sizes[-1], HEAD_UNITS),
            nn.ReLU(),
            nn.Dropout(HEAD_DROPOUT * dropout),
            nn.Linear(HEAD_UNITS, layout.total_output_count),
        )

    def forward(self, texts: list[Tensor]) -> Tensor:
        """Return logits of shape (n_texts, n_labels) from each text's token ids."""
        token_ids = pad_sequence(texts).to(self.table.device)
        lengths = token_ids.new_tensor([len(text) for text in texts])
        states, _ = self.encoder(self.table, token_ids)
        states = self.encoder.apply_variational_dropout(states, OUTPUT_DROPOUT)
        # The LSTM is unidirectional, so right padding affects no pooled state.
        positions = torch.arange(len(token_ids), device=token_ids.device)
        is_padding = (positions[:, None] >= lengths)[..., None]
        last = states[lengths - 1, torch.arange(len(texts))]
        maximum = states.masked_fill(is_padding, -torch.inf).max(0).values
        mean = states.masked_fill(is_padding, 0).sum(0) / lengths[:, None]
        return self.head(torch.cat([last, maximum, mean], dim=1))

    def get_parameter_groups(self) -> list[list[nn.Parameter]]:
        """Return the parameters of each layer, from the head down to the embeddings."""
        layers = [self.head, *reversed(self.encoder.layers)]
        return [*(list(layer.parameters()) for layer in layers), [self.table]]

    def predict(self, texts: list[Tensor]) -> FloatArray:
        """Return probabilities of shape (n_texts, n_labels) from each text's token ids."""
        return predict_in_batches(
            self,
            lambda batch: [texts[index] for index in batch],
            [len(text) for text in texts],
            _PREDICTION_BATCH_SIZE,
            self.layout,
        )


def to_token_ids(texts: EncodedTexts, vocabulary: Sequence[str]) -> list[Tensor]:
    """Return each text's ids in `vocabulary`, preceded by `LINE_START_ID` as in pretraining."""
    token_ids = lookup_token_ids(vocabulary, texts.words)[texts.token_ids]
    token_ids = np.insert(token_ids, texts.starts, LINE_START_ID)
    return list(torch.from_numpy(token_ids).split((texts.lengths + 1).tolist()))


@dataclass(frozen=True, eq=False)
class AWDLSTMClassifier:
    network: PooledLSTM
    vocabulary: Sequence[str]
    tokenizer_version: int
    """The version that produced `vocabulary`, which is the language model's if there was any."""

    def probabilities(self, texts: Sequence[str]) -> FloatArray:
        with runtime.use_deterministic_settings(), use_tokenizer_version(self.tokenizer_version):
            return self.network.predict(to_token_ids(encode_texts(texts), self.vocabulary))

    def state(self) -> State:
        network = self.network
        return State(
            {
                "layers": network.hidden_sizes,
                "classes": network.layout.total_output_count,
                "loss": network.layout.losses[0],
                "words": list(self.vocabulary),
                "tokenizer_version": self.tokenizer_version,
            },
            {name: weight.cpu().numpy() for name, weight in network.state_dict().items()},
        )

    @classmethod
    def from_state(cls, state: State) -> Self:
        # The defaults are for models of format 1, which lack these keys.
        settings = {"loss": "cross_entropy", "tokenizer_version": 1, **state.settings}
        layout = OutputLayout([settings["classes"]], [settings["loss"]])
        weights = {name: torch.tensor(array) for name, array in state.arrays.items()}
        with runtime.use_seed(0):
            network = PooledLSTM(weights["table"], settings["layers"], layout, dropout=0)
        network.load_state_dict(weights)
        network.to(runtime.get_device())
        return cls(network, settings["words"], settings["tokenizer_version"])
