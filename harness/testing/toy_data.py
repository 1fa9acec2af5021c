"""Synthetic classification data for the contract checks."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from harness.core.contract import Architecture, Data, Examples
from harness.core.targets import TaskType
from harness.text.pairs import join_pair
from harness.text.vectors import Vectors

_KEYWORDS_BY_LABEL = {
    "fruit": ["apple", "pear", "plum"],
    "weather": ["rain", "snow", "wind"],
    "music": ["drum", "flute", "harp"],
}
_FILLER_WORDS = ["the", "some", "with", "and", "near", "that"]

_get_temporary_directory = cache(TemporaryDirectory)


@cache
def make_toy_data(
    class_count: int, pretrained: bool, task_type: TaskType = "single_label", is_pair: bool = False
) -> Data:
    """Return a linearly separable task, with word vectors if `pretrained` is true."""
    generator = np.random.default_rng(class_count)
    labels = tuple(_KEYWORDS_BY_LABEL)[:class_count]

    def generate_text(classes: Iterable[Any]) -> str:
        words = [
            *(word for c in classes for word in generator.choice(_KEYWORDS_BY_LABEL[labels[c]], 3)),
            *generator.choice(_FILLER_WORDS, generator.integers(4)),
        ]
        text = " ".join(generator.permutation(words))
        return join_pair(generator.choice(_FILLER_WORDS), text) if is_pair else text

    def generate_examples(count: int) -> Examples:
        if task_type == "multi_label":
            indicators = generator.random((count, class_count)) < 0.5
            return Examples([generate_text(np.flatnonzero(row)) for row in indicators], indicators)
        classes = np.arange(count) % class_count
        distributions = 0.7 * np.eye(class_count)[classes] + 0.3 / class_count
        targets = distributions if task_type == "soft_label" else classes
        return Examples([generate_text([index]) for index in classes], targets)

    # "unheard" has a vector, but is in no training text.
    words = [
        *_FILLER_WORDS,
        *(word for topic in _KEYWORDS_BY_LABEL.values() for word in topic),
        "unheard",
    ]
    vectors = Vectors.from_words(words, generator.normal(size=(len(words), 32)).astype(np.float32))
    return Data(
        labels,
        "macro_f1",
        generate_examples(768 if task_type == "multi_label" else 384),  # several labels need more
        generate_examples(48),
        vectors if pretrained else None,
        task_type=task_type,
        is_pair=is_pair,
    )


@cache
def make_architecture_data(
    architecture: type[Architecture],
    class_count: int,
    pretrained: bool,
    task_type: TaskType = "single_label",
    is_pair: bool = False,
) -> Data:
    """Return the toy task with the language model or encoder that `architecture` needs."""
    data = make_toy_data(class_count, pretrained, task_type, is_pair)
    if not (architecture.uses_language_model or architecture.uses_encoder):
        return data
    from harness.models.awd_lstm.toy import pretrain_toy_model
    from harness.models.transformer.toy import write_toy_encoder  # these import torch

    build_model = write_toy_encoder if architecture.uses_encoder else pretrain_toy_model
    return replace(
        data, language_model=build_model(Path(_get_temporary_directory().name), data.train.texts)
    )
