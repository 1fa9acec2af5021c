"""The outputs of an encoder's frozen layers, which depend on no trial, seed, fold or task."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from hashlib import blake2b
from pathlib import Path

import numpy as np
import torch

from harness.models.transformer.encoder import Encoder, load_encoder
from harness.nn.kernels.arithmetic import FloatArray, IndexArray
from harness.storage.array_cache import ArrayRequest, HalfArray, get_arrays
from harness.training import runtime
from harness.training.devices import get_device_type

_BATCH_TOKEN_COUNT = 1024
_MIN_BATCH_TOKEN_COUNT = 16
"""BLAS libraries multiply matrices of fewer rows with other kernels, which round differently."""
_CHUNK_SIZE = 4096


class FrozenEncoder:
    """A pretrained encoder as a source of features. In a sweep, they are cached on disk.

    Args:
        path: The packed encoder: `data.language_model` in `fit`, and `state.encoder` in `restore`.
        skipped_layers: The number of top layers to leave out. The first layer is always run.
        max_tokens: Longer texts are truncated.
        is_pair: Whether each text is a pair.
    """

    def __init__(
        self, path: Path, skipped_layers: int = 3, max_tokens: int = 128, is_pair: bool = False
    ) -> None:
        self._encoder = load_encoder(path)
        self._frozen_count = max(1, self._encoder.layer_count - skipped_layers)
        self._max_tokens = max_tokens
        self._is_pair = is_pair

    def encode(self, texts: Sequence[str]) -> FloatArray:
        """Return the mean of each text's token states, of shape (n_texts, hidden_size).

        Args:
            texts: Raw texts.
        """
        return map_chunks(self._average_states, texts)

    def encode_tokens(self, texts: Sequence[str]) -> list[HalfArray]:
        """Return a float16 array of shape (n_tokens, hidden_size) for each text. Do not modify it.

        Args:
            texts: Raw texts.
        """
        tokens = self._encoder.tokenize_texts(texts, self._max_tokens, self._is_pair)
        return get_frozen_states(self._encoder, tokens, self._frozen_count)

    def _average_states(self, texts: Sequence[str]) -> FloatArray:
        means = [states.mean(axis=0, dtype=np.float32) for states in self.encode_tokens(texts)]
        return np.array(means, np.float32).reshape(len(texts), self._encoder.config.hidden_size)


def map_chunks(function: Callable[[Sequence[str]], FloatArray], texts: Sequence[str]) -> FloatArray:
    """Apply `function` to slices of `texts`, so that only one slice's states are in memory."""
    starts = range(0, max(len(texts), 1), _CHUNK_SIZE)
    return np.concatenate([function(texts[start : start + _CHUNK_SIZE]) for start in starts])


def get_frozen_states(
    encoder: Encoder, texts: Sequence[IndexArray], frozen_count: int
) -> list[HalfArray]:
    """Return each tokenized text's states after `frozen_count` layers, from the cache if enabled.

    A batch has texts of a single length. It needs no padding, so a text's states do not depend on
    which others were missing from the cache.
    """
    if frozen_count < encoder.layer_count:
        encoder.check_split(frozen_count)
    keys = [blake2b(tokens.tobytes(), digest_size=16).digest() for tokens in texts]
    tokens_by_key = dict(zip(keys, texts, strict=True))
    keys_by_length = defaultdict(list)
    for key, tokens in tokens_by_key.items():
        keys_by_length[len(tokens)].append(key)

    def compute_states(missing_keys: Sequence[bytes]) -> HalfArray:
        tokens = np.stack([tokens_by_key[key] for key in missing_keys])
        with runtime.use_deterministic_backends(), runtime.use_half_precision(enabled=False):
            return np.concatenate(list(_iter_state_batches(encoder, tokens, frozen_count)))

    prefix = f"{encoder.key}-{get_device_type()}-{frozen_count}"
    hidden_size = encoder.config.hidden_size
    states = get_arrays(
        [
            ArrayRequest(f"{prefix}-{length}", group, (length, hidden_size), compute_states)
            for length, group in sorted(keys_by_length.items())
        ]
    )
    return [states[key] for key in keys]


def _iter_state_batches(
    encoder: Encoder, tokens: IndexArray, frozen_count: int
) -> Iterator[HalfArray]:
    text_count, length, _ = tokens.shape
    batch_count = min(text_count, -(-text_count * length // _BATCH_TOKEN_COUNT))
    limit = torch.finfo(torch.float16).max
    for batch in torch.tensor(tokens, device=encoder.network.device).tensor_split(batch_count):
        repeat_count = -(-_MIN_BATCH_TOKEN_COUNT // (len(batch) * length))
        states = encoder.run_frozen_layers(batch.repeat(repeat_count, 1, 1), frozen_count)
        yield states[: len(batch)].clamp(-limit, limit).half().cpu().numpy()
