"""A random encoder small enough to fine-tune inside a test."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.models.transformer.pretrained import pack_encoder
from harness.models.transformer.serialization import import_transformers, write_encoder
from harness.training.runtime import use_seed

_SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]


def build_toy_model(texts: Sequence[str], layer_count: int = 1) -> tuple[Any, Any]:
    """Return a BERT, and a tokenizer with the vocabulary of `texts`."""
    transformers = import_transformers()
    words = [*_SPECIAL_TOKENS, *sorted({word for text in texts for word in text.split()})]
    # A large hidden size lets it learn in a few steps at a real encoder's low learning rate.
    sizes = {"hidden_size": 512, "intermediate_size": 32, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=len(words), num_hidden_layers=layer_count, **sizes)
    with use_seed(0):
        network = transformers.BertModel(config)
    network.embeddings.word_embeddings.weight.data *= 10  # To dominate the position embeddings.
    return network, transformers.BertTokenizer({word: index for index, word in enumerate(words)})


def write_toy_encoder(output_directory: Path, texts: Sequence[str], layer_count: int = 1) -> Path:
    network, tokenizer = build_toy_model(texts, layer_count)
    path = output_directory / f"encoder-{len(tokenizer)}.safetensors"
    write_encoder(path, pack_encoder(network, tokenizer))
    return path
