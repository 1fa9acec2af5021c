"""The dimensions and training budgets of language models."""

from harness.utils.serialization import StrictModel


class LanguageModelSize(StrictModel, frozen=True):
    embedding: int
    layers: tuple[int, ...]
    """The hidden size of each LSTM layer, from input to output."""
    new_words: int
    """The maximum number of words that one stage adds to the vocabulary."""
    tokens: int
    """A stage ends after this many tokens, or after `passes` over its corpus if that is sooner."""
    passes: int
    batch_size: int
    window: int
    """The sequence length of truncated backpropagation through time."""
    negatives: int
    """The expected number of negatives in the sampled softmax."""
    lr: float
    dropout: float
    """Multiplies the standard dropout rates. A single pass over a corpus needs little dropout."""


SIZES = {
    "small": LanguageModelSize(
        embedding=192,
        layers=(384,),
        new_words=20_000,
        tokens=9_000_000,
        passes=4,
        batch_size=32,
        window=32,
        negatives=512,
        lr=6e-3,
        dropout=0.2,
    ),
    "full": LanguageModelSize(
        embedding=400,
        layers=(1150, 1150, 400),
        new_words=60_000,
        tokens=1_000_000_000,
        passes=10,
        batch_size=128,
        window=70,
        negatives=8192,
        lr=2e-3,
        dropout=1.0,
    ),
}
