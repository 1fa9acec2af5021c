"""A trained network with its embeddings: prediction, and conversion to and from a `State`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import torch
from torch import Tensor, nn

from harness.core.contract import Config, State
from harness.models.word_level.embedding import EmbeddingLookup
from harness.models.word_level.inputs import EncodedInputs, NetworkFactory, create_network
from harness.nn.kernels.arithmetic import FloatArray
from harness.text.pairs import flatten_pairs
from harness.text.vectors import Vectors
from harness.training import runtime
from harness.training.encoding import encode_texts
from harness.training.inference import predict_in_batches
from harness.training.outputs import OutputLayout

_PREDICTION_BATCH_SIZE = 256
_MAX_THREAD_COUNT = 8  # Part of each batch holds the GIL, which more threads would only wait for.


def predict_probabilities(
    network: nn.Module,
    table: Tensor,
    inputs: EncodedInputs,
    layout: OutputLayout,
    max_thread_count: int = 1,
) -> FloatArray:
    """Return shape (n_examples, n_labels). `table` has an embedding for each word of `inputs`."""
    collate = partial(inputs.embed_batch, lookup_rows=table.__getitem__)
    return predict_in_batches(
        network, collate, inputs.lengths, _PREDICTION_BATCH_SIZE, layout, max_thread_count
    )


@dataclass(frozen=True, eq=False)
class WordLevelClassifier:
    network: nn.Module
    config: Config
    layout: OutputLayout
    embeddings: EmbeddingLookup
    device: torch.device
    is_pair: bool

    def probabilities(self, texts: Sequence[str]) -> FloatArray:
        encoded = encode_texts(flatten_pairs(texts) if self.is_pair else texts)
        inputs = EncodedInputs(encoded, self.is_pair)
        thread_count = (
            min(torch.get_num_threads(), _MAX_THREAD_COUNT) if self.device.type == "cpu" else 1
        )
        with runtime.use_deterministic_settings():
            table = self.embeddings.build_table(encoded.words).to(self.device)
            return predict_probabilities(self.network, table, inputs, self.layout, thread_count)

    def state(self) -> State:
        settings = {
            "config": dict(self.config),
            **self.layout.to_settings(),
            "is_pair": self.is_pair,
            "words": self.embeddings.words,
            "pieces": self.embeddings.subwords,
        }
        weights = self.network.state_dict()
        arrays = {
            **{f"network.{name}": weight.cpu().numpy() for name, weight in weights.items()},
            "words": self.embeddings.word_rows,
            "pieces": self.embeddings.subword_rows,
        }
        return State(settings, arrays)

    @classmethod
    def from_state(
        cls, build_network: NetworkFactory, state: State, vectors: Vectors | None
    ) -> Self:
        settings, arrays = state.settings, state.arrays
        layout = OutputLayout.from_settings(settings)
        embeddings = EmbeddingLookup(
            settings["words"], arrays["words"], settings["pieces"], arrays["pieces"], vectors
        )
        config, is_pair = settings["config"], settings.get("is_pair", False)
        with runtime.use_seed(0), runtime.use_deterministic_settings():
            network = create_network(
                build_network, config, embeddings.dimension, layout.total_output_count, is_pair
            )
        network.load_state_dict(
            {name: torch.tensor(arrays[f"network.{name}"]) for name in network.state_dict()}
        )
        device = runtime.get_device()
        return cls(network.to(device), config, layout, embeddings, device, is_pair)
