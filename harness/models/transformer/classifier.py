"""An encoder's top layers with a linear head: the network, its predictions and its saved state."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from harness.core.contract import State
from harness.models.transformer.encoder import Encoder, restore_encoder, run_network
from harness.models.transformer.features import get_frozen_states, map_chunks
from harness.nn.kernels.arithmetic import FloatArray, IndexArray
from harness.storage.array_cache import HalfArray
from harness.training import runtime
from harness.training.inference import predict_in_batches
from harness.training.outputs import OutputLayout

Pooling = Callable[[Tensor, Tensor], Tensor]
"""Maps (states, mask) to a vector per text. See `PretrainedTransformer.pool_states`."""

HEAD_DROPOUT = 0.1
_PREDICTION_BATCH_SIZE = 32


class EncodedText(NamedTuple):
    tokens: IndexArray
    """(n_tokens, 2): token ids and segment ids."""
    states: HalfArray | None
    """(n_tokens, hidden_size): the output of the frozen layers, if there are any."""


class PooledEncoder(nn.Module):
    """The layers above the first `frozen_count`, pooling, dropout and a linear layer."""

    def __init__(
        self,
        encoder: Encoder,
        pool_states: Pooling,
        output_count: int,
        frozen_count: int,
        max_tokens: int,
        is_pair: bool,
    ) -> None:
        super().__init__()
        if frozen_count:
            encoder.check_split(frozen_count)
        self.encoder = encoder
        self.pool_states = pool_states
        self.frozen_count = frozen_count
        self.max_tokens = max_tokens
        self.is_pair = is_pair
        self.top_layers = encoder.copy_top_layers(frozen_count)
        self.dropout = nn.Dropout(HEAD_DROPOUT)
        self.head = nn.Linear(encoder.config.hidden_size, output_count).to(runtime.get_device())

    @property
    def trained_parameters(self) -> dict[str, nn.Parameter]:
        """By their names in `State.arrays`."""
        named = [*self.top_layers.named_parameters(), *self.head.named_parameters("harness")]
        return {name: parameter for name, parameter in named if parameter.requires_grad}

    def encode_texts(self, texts: Sequence[str]) -> list[EncodedText]:
        tokens = self.encoder.tokenize_texts(texts, self.max_tokens, self.is_pair)
        if not self.frozen_count:
            return [EncodedText(item, None) for item in tokens]
        states = get_frozen_states(self.encoder, tokens, self.frozen_count)
        return list(map(EncodedText, tokens, states))

    def forward(self, texts: list[EncodedText]) -> Tensor:
        """Return logits of shape (n_texts, n_outputs)."""
        device = self.head.weight.device
        rows = [torch.tensor(text.tokens) for text in texts]
        tokens = pad_sequence(rows, True, self.encoder.pad_token_id).to(device)
        lengths = tokens.new_tensor([len(row) for row in rows])[:, None]
        mask = torch.arange(tokens.shape[1], device=device) < lengths
        states = None
        if self.frozen_count:
            states = pad_sequence([torch.tensor(text.states) for text in texts], True)
            states = states.to(device).float()
        states = run_network(self.top_layers, tokens, mask, states)
        return self.head(self.dropout(self.pool_states(states, mask))).float()


@dataclass(frozen=True, eq=False)
class TransformerClassifier:
    network: PooledEncoder
    layout: OutputLayout

    def probabilities(self, texts: Sequence[str]) -> FloatArray:
        """Predict without autocast, since bfloat16 rounding could depend on the batch."""
        return map_chunks(self._predict_chunk, texts)

    def state(self) -> State:
        network, base = self.network, self.network.encoder.state
        settings = {
            **self.layout.to_settings(),
            "frozen_layers": network.frozen_count,
            "max_tokens": network.max_tokens,
            "is_pair": network.is_pair,
        }
        arrays = {k: v.detach().cpu().numpy() for k, v in network.trained_parameters.items()}
        return replace(base, settings=base.settings | settings, arrays=base.arrays | arrays)

    @classmethod
    def from_state(cls, state: State, pool_states: Pooling) -> Self:
        settings = state.settings
        layout = OutputLayout.from_settings(settings)
        with runtime.use_seed(0), torch.no_grad():
            network = PooledEncoder(
                restore_encoder(state),
                pool_states,
                layout.total_output_count,
                settings.get("frozen_layers", 0),
                settings["max_tokens"],
                settings.get("is_pair", False),
            )
            for name, parameter in network.trained_parameters.items():
                parameter.copy_(torch.tensor(state.arrays[name]))
        return cls(network, layout)

    def _predict_chunk(self, texts: Sequence[str]) -> FloatArray:
        encoded = self.network.encode_texts(texts)
        with runtime.use_deterministic_backends():
            return predict_in_batches(
                self.network,
                lambda batch: [encoded[index] for index in batch],
                [len(text.tokens) for text in encoded],
                _PREDICTION_BATCH_SIZE,
                self.layout,
            )
