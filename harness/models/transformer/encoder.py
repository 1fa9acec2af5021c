"""A pretrained encoder, which can be run in two parts: its frozen layers, and those above."""

import copy
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import cache, lru_cache
from pathlib import Path
from threading import RLock
from typing import Any

import torch
from torch import Tensor, nn

from harness.core.contract import State
from harness.core.devices import DeviceType
from harness.models.transformer.serialization import (
    check_no_missing_weights,
    import_transformers,
    read_checksum,
    read_encoder,
)
from harness.models.transformer.tokenization import (
    DEFAULT_URL_PLACEHOLDER,
    URL_PLACEHOLDER_SETTING,
    load_tokenizer,
    tokenize_texts,
)
from harness.nn.kernels.arithmetic import IndexArray
from harness.training import runtime
from harness.training.devices import get_device_type
from harness.utils.errors import HarnessError
from harness.utils.files import hash_json

# A hook belongs to its module, so it would also act on another thread's forward pass.
_forward_lock = RLock()


class _LayerReached(Exception):
    """Ends a forward pass. Its argument is the input of the layer."""


class Encoder:
    """A `transformers` model with its tokenizer. Its weights are never modified.

    `tokens` have shape (n_texts, n_positions, 2), and hold token ids and segment ids. `mask` is
    (n_texts, n_positions), and true at tokens. `states` are (n_texts, n_positions, hidden_size).
    """

    def __init__(self, state: State, path: Path | None = None) -> None:
        transformers = import_transformers()
        self.state = State(encoder=path) if path else state
        """What a saved model needs in order to load it again."""
        self.config = transformers.AutoConfig.for_model(**state.settings["config"])
        self.tokenizer = load_tokenizer(state.settings)
        self.url_placeholder = state.settings.get(URL_PLACEHOLDER_SETTING, DEFAULT_URL_PLACEHOLDER)
        self.pad_token_id = self.config.pad_token_id or 0
        weights = {name: torch.from_numpy(array) for name, array in state.arrays.items()}
        with runtime.use_seed(0):
            network, loading_info = transformers.MODEL_MAPPING[type(self.config)].from_pretrained(
                None, config=self.config, state_dict=weights, output_loading_info=True
            )
        check_no_missing_weights(loading_info, "The stored encoder")
        self.network = network.to(runtime.get_device()).requires_grad_(False)
        self.key = path and hash_json(read_checksum(path), transformers.__version__)
        """Identifies the function that it computes."""
        self.check_split = cache(self._check_split)

    @property
    def layer_count(self) -> int:
        return int(self.config.num_hidden_layers)

    def tokenize_texts(
        self, texts: Sequence[str], max_tokens: int, is_pair: bool
    ) -> list[IndexArray]:
        """Return each text's tokens, of shape (n_tokens, 2)."""
        # The position ids of RoBERTa and its derivatives start at 2. XLNet's limit is -1.
        if (position_count := getattr(self.config, "max_position_embeddings", 514)) > 0:
            max_tokens = min(max_tokens, position_count - 2)
        return tokenize_texts(
            self.tokenizer, texts, max_tokens, is_pair, self.pad_token_id, self.url_placeholder
        )

    @torch.no_grad()
    def run_frozen_layers(self, tokens: Tensor, frozen_count: int) -> Tensor:
        """Return the states after the first `frozen_count` layers, for texts without padding."""
        mask = torch.ones_like(tokens[..., 0], dtype=torch.bool)
        if frozen_count == self.layer_count:
            return run_network(self.network, tokens, mask)

        def stop_forward(_: nn.Module, arguments: tuple[Tensor, ...]) -> None:
            raise _LayerReached(arguments[0])

        layer = _find_layers(self.network)[frozen_count]
        try:
            with _forward_lock, layer.register_forward_pre_hook(stop_forward):
                run_network(self.network, tokens, mask)
        except _LayerReached as stop:
            return stop.args[0]
        raise LookupError(f"the encoder does not call its layer {frozen_count}")

    def copy_top_layers(self, frozen_count: int) -> nn.Module:
        """Return the network without its frozen layers. Only the trainable weights are copied."""
        if frozen_count:
            trained = set(_find_layers(self.network)[frozen_count:].parameters())
        else:
            # Most tokens occur in no training text, and the rest would drift away from them.
            embeddings = self.network.get_input_embeddings()
            trained = set(self.network.parameters()) - set(embeddings.parameters())
        shared = {id(item): item for item in self.network.parameters() if item not in trained}
        network = copy.deepcopy(self.network, shared.copy())
        for parameter in network.parameters():
            parameter.requires_grad_(id(parameter) not in shared)
        if frozen_count:
            del _find_layers(network)[:frozen_count]
        return network

    def _check_split(self, frozen_count: int) -> None:
        """Raise unless the two parts compute what the whole network does."""
        tokens = torch.zeros(1, 8, 2, dtype=torch.long, device=self.network.device)
        tokens[0, :, 0] = torch.arange(8) % self.config.vocab_size
        mask = torch.ones_like(tokens[..., 0], dtype=torch.bool)
        with suppress(LookupError, RuntimeError, TypeError), torch.no_grad():
            states = self.run_frozen_layers(tokens, frozen_count)
            output = run_network(self.copy_top_layers(frozen_count), tokens, mask, states)
            is_equal = torch.allclose(output, run_network(self.network, tokens, mask), atol=1e-4)
            if is_equal and states.shape == (*mask.shape, self.config.hidden_size):
                return
        raise HarnessError(
            f"An encoder of type {self.config.model_type} cannot be split into frozen and top "
            f"layers. To train all layers, set layers={self.layer_count} and lr=0.00002."
        )


def load_encoder(path: Path) -> Encoder:
    """Return the packed encoder at `path`, on the selected device. Fits of a process share it."""
    return _load_encoder(path, read_checksum(path), get_device_type())


def restore_encoder(state: State) -> Encoder:
    """Return the encoder of a saved model. A model of format 1 contains it."""
    if "config" in state.settings:
        return Encoder(state)
    assert state.encoder, "the engine sets `encoder` before it calls `restore`"
    return load_encoder(state.encoder)


def run_network(network: Any, tokens: Tensor, mask: Tensor, states: Tensor | None = None) -> Tensor:
    """Return the last layer's output. `states` replace the input of the network's first layer."""
    token_ids, segment_ids = tokens.unbind(dim=2)
    inputs = {"input_ids": token_ids, "attention_mask": mask.long()}
    if getattr(network.config, "type_vocab_size", 0) > 1:
        inputs["token_type_ids"] = segment_ids * mask
    with _forward_lock, ExitStack() as hooks:
        if states is not None:
            layer = _find_layers(network)[0]
            hooks.enter_context(layer.register_forward_pre_hook(lambda _, x: (states, *x[1:])))
        return network(**inputs).last_hidden_state


@lru_cache(maxsize=1)
def _load_encoder(path: Path, checksum: str, device_type: DeviceType) -> Encoder:
    return Encoder(read_encoder(path), path)


def _find_layers(network: nn.Module) -> nn.ModuleList:
    for module in network.modules():
        if isinstance(module, nn.ModuleList):
            return module
    raise LookupError("the encoder has no list of layers")
