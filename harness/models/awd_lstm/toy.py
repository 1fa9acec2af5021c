"""A language model small enough to pretrain inside a test."""

from collections.abc import Sequence
from pathlib import Path

from harness.models.awd_lstm.corpora import TextCorpus
from harness.models.awd_lstm.pretraining import pretrain
from harness.models.awd_lstm.sizes import LanguageModelSize

TOY = LanguageModelSize(
    embedding=16,
    layers=(24,),
    new_words=200,
    tokens=8_000,
    passes=4,
    batch_size=16,
    window=8,
    negatives=16,
    lr=2e-2,
    dropout=0.2,
)


def pretrain_toy_model(output_directory: Path, texts: Sequence[str]) -> Path:
    """Pretrain on `texts`, and return the model's path."""
    return pretrain([TextCorpus("toy", texts=texts)], (), TOY, output_directory)[-1].path
