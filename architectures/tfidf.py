"""A baseline: logistic regression on TF-IDF of word and character n-grams."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.pipeline import FeatureUnion

from harness import (
    IMBALANCE_OR_SMOTE,
    Architecture,
    Config,
    Data,
    LinearHead,
    OnEpoch,
    Parameter,
    Range,
    State,
    Vectors,
    compare_pairs,
    flatten_pairs,
    tokenise,
)


def normalize_text(text: str) -> str:
    return " ".join(["^", *tokenise(text)])  # The marker prevents an empty vocabulary.


class WordwiseVectorizer(TfidfVectorizer):
    """Extracts the n-grams of each distinct word once, as none of `char_wb` spans two words."""

    def _count_vocab(self, raw_documents: Sequence[str], fixed_vocab: bool) -> Any:
        words = list(dict.fromkeys(word for text in raw_documents for word in text.split()))
        vocabulary, ngram_counts = super()._count_vocab(words, fixed_vocab)
        counter = CountVectorizer(analyzer=str.split, vocabulary=words, dtype=self.dtype)
        return vocabulary, (counter.transform(raw_documents) @ ngram_counts).sorted_indices()


def build_vectorizer() -> FeatureUnion:
    options = {"lowercase": False, "min_df": 2, "sublinear_tf": True, "dtype": np.float32}
    words = TfidfVectorizer(token_pattern=r"\S+", ngram_range=(1, 2), **options)
    characters = WordwiseVectorizer(analyzer="char_wb", ngram_range=(2, 5), **options)
    return FeatureUnion([("words", words), ("characters", characters)])


@dataclass(frozen=True)
class Featurizer:
    vectorizer: FeatureUnion
    is_pair: bool

    def transform(self, texts: Sequence[str], fit: bool = False) -> Any:
        transform = self.vectorizer.fit_transform if fit else self.vectorizer.transform
        documents = flatten_pairs(texts) if self.is_pair else texts
        features = transform(list(map(normalize_text, documents)))
        return compare_pairs(features) if self.is_pair else features


@lru_cache(maxsize=2)
def extract_features(data: Data) -> tuple[Featurizer, Any, Any]:
    featurizer = Featurizer(build_vectorizer(), data.is_pair)
    train = featurizer.transform(data.train.texts, fit=True)
    return featurizer, train, featurizer.transform(data.validation.texts)


@dataclass(frozen=True)
class TfIdf(Architecture):
    featurizer: Featurizer
    head: LinearHead

    task_types = ("single_label", "multi_label", "soft_label")
    checkpoint_policy = "last"
    space = {
        "C": Parameter(1.0, search=Range(0.03, 30, log=True), allowed=Range(1e-6)),
        "imbalance": IMBALANCE_OR_SMOTE,
    }

    @classmethod
    def uses_seed(cls, config: Config) -> bool:
        return LinearHead.uses_seed(config["imbalance"])

    @classmethod
    def fit(cls, config: Config, data: Data, seed: int, on_epoch: OnEpoch) -> Self:
        featurizer, train, validation = extract_features(data)
        head = LinearHead.fit(train, data, config["C"], config["imbalance"], seed)
        on_epoch(data.compute_loss(head.classify(train)), head.classify(validation))
        return cls(featurizer, head)

    def probabilities(self, texts: Sequence[str]) -> np.ndarray:
        if not len(texts):  # scikit-learn rejects an empty list.
            return np.empty((0, len(self.head.bias)))
        return self.head.classify(self.featurizer.transform(texts))

    def state(self) -> State:
        head = self.head
        vectorizers = self.featurizer.vectorizer.transformer_list
        settings = {name: item.get_feature_names_out().tolist() for name, item in vectorizers}
        settings |= {"is_pair": self.featurizer.is_pair, "is_multi_label": head.is_multi_label}
        idf = {name: vectorizer.idf_ for name, vectorizer in vectorizers}
        return State(settings, {"weights": head.weights, "bias": head.bias, **idf})

    @classmethod
    def restore(cls, state: State, vectors: Vectors | None) -> Self:
        settings, arrays = state.settings, state.arrays
        featurizer = Featurizer(build_vectorizer(), settings.get("is_pair", False))
        for name, vectorizer in featurizer.vectorizer.transformer_list:
            vectorizer.vocabulary = settings[name]
            vectorizer.idf_ = arrays[name]
        head = LinearHead(arrays["weights"], arrays["bias"], settings.get("is_multi_label", False))
        return cls(featurizer, head)
