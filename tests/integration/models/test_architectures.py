import subprocess
import sys
from importlib.metadata import entry_points
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from torch import nn

from harness import Data, Network, State
from harness.architectures.bilstm import BiLSTM
from harness.architectures.majority import Majority
from harness.architectures.tfidf import TfIdf, WordwiseVectorizer
from harness.core.contract import Examples
from harness.core.space import get_defaults
from harness.nn import Dense, global_mean
from harness.systems.plugins import find_architecture
from harness.testing.checks import CHECKS

ENTRY_POINTS = entry_points(group="harness.architectures")


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("name", sorted(ENTRY_POINTS.names))
def test_a_built_in_passes_the_contract_check(name, check):
    CHECKS[check](find_architecture(ENTRY_POINTS[name].load()))


def test_every_architecture_file_has_an_entry_point():
    files = (Path(__file__).parents[3] / "architectures").glob("[!_]*.py")
    assert {file.stem for file in files} <= {
        entry_point.value.split(".")[-1] for entry_point in ENTRY_POINTS
    }


@pytest.mark.parametrize("pretrained", [False, True])
@pytest.mark.parametrize("name", sorted(ENTRY_POINTS.names))
def test_a_search_includes_the_defaults(name, pretrained):
    space = find_architecture(ENTRY_POINTS[name].load()).space_with(vectors=pretrained)
    for parameter in space.values():
        for domain in filter(None, (parameter.search, parameter.grid, parameter.allowed)):
            assert parameter.default in domain


def test_baselines_do_not_import_torch():
    imports = "import sys, harness.architectures.majority, harness.architectures.tfidf"
    subprocess.run(
        [sys.executable, "-c", f"{imports}; assert 'torch' not in sys.modules"], check=True
    )


def fit(architecture, texts, targets, labels=("a", "b")):
    examples = Examples(texts, np.array(targets))
    data = Data(labels, "macro_f1", examples, examples)
    return architecture.fit(
        get_defaults(architecture.space_with(vectors=False)), data, 0, lambda *_: None
    )


def test_majority_predicts_the_most_frequent_label():
    assert fit(Majority, ["x", "y", "z"], [1, 0, 1]).probabilities(["y"]).argmax() == 1


@pytest.mark.parametrize("architecture", [Majority, TfIdf, BiLSTM])
def test_trains_on_texts_without_words_and_predicts_for_no_texts(architecture):
    model = fit(architecture, ["", " "], [0, 1])
    np.testing.assert_allclose(model.probabilities(["word"]), [[0.5, 0.5]], atol=0.01)
    assert model.probabilities([]).shape == (0, 2)


def test_tfidf_reads_unspaced_scripts_and_skips_a_label_with_no_example():
    texts = ["今日は雨です", "明日も雨です", "猫が好き", "犬が好き"]
    model = fit(TfIdf, texts, [0, 0, 2, 2], labels=("a", "b", "c"))
    probabilities = model.probabilities(["また雨です", "鳥が好き"])
    assert probabilities.argmax(axis=1).tolist() == [0, 2]
    assert not probabilities[:, 1].any()


def test_wordwise_character_features_equal_those_of_scikit_learn():
    options = {"analyzer": "char_wb", "ngram_range": (2, 5), "min_df": 2}
    texts = ["a banana a day", "bandana  day", "banana banana", "雨です a"]
    actual, expected = (
        [vectorizer.fit_transform(texts).toarray(), vectorizer.transform(["a cabana"]).toarray()]
        for vectorizer in (WordwiseVectorizer(**options), TfidfVectorizer(**options))
    )
    np.testing.assert_equal(actual, expected)


@pytest.mark.parametrize("strategy", TfIdf.space["imbalance"].allowed)
def test_tfidf_declares_whether_it_uses_the_seed(strategy, reviews):
    _, texts, labels = zip(*reviews(60), strict=True)
    examples = Examples(texts, (np.array(labels) == "good").astype(int))
    data = Data(("bad", "good"), "macro_f1", examples, examples)
    config = {"C": 1.0, "imbalance": strategy}
    first, second = (TfIdf.fit(config, data, seed, lambda *_: None).head.weights for seed in (1, 2))
    assert TfIdf.uses_seed(config) == (not np.array_equal(first, second))


class MeanPooling(Network):
    def __init__(self, config, width, outputs):
        super().__init__()
        self.dense = Dense(width, outputs)

    def forward(self, words):
        return self.dense(global_mean(words))


class NeverLearns(Majority):
    reads_texts = True


class SkipsOnEpoch(Majority):
    @classmethod
    def fit(cls, config, data, seed, on_epoch):
        return super().fit(config, data, seed, lambda *_: None)


class Unseeded(MeanPooling):
    def __init__(self, config, width, outputs):
        super().__init__(config, width, outputs)
        nn.init.constant_(self.dense.weight[0], np.random.default_rng().random())


class AveragesPadding(MeanPooling):
    def forward(self, words):
        return self.dense(words.padded().mean(dim=1))


class NeedsThreeWords(MeanPooling):
    def forward(self, words):
        return self.dense(words.padded()[:, 2])


class KeepsWeightsOutOfState(MeanPooling):
    def __init__(self, config, width, outputs):
        super().__init__(config, width, outputs)
        self.offset = torch.randn(outputs)

    def forward(self, words):
        return super().forward(words) + self.offset


class StoresAnObject(Majority):
    def state(self):
        return State({"shares": self.class_frequencies})


class ScheduleDependsOnEpochs(MeanPooling):
    @classmethod
    def fit(cls, config, data, seed, on_epoch):
        return super().fit({**config, "lr_decay": 1 / config["epochs"]}, data, seed, on_epoch)


@pytest.mark.parametrize(
    ("broken", "check", "message"),
    [
        (NeverLearns, "learns a separable task", "Macro-F1 is 0.33"),
        (SkipsOnEpoch, "reports its validation probabilities", "never given"),
        (Unseeded, "repeats under a seed", "one seed"),
        (AveragesPadding, "gives the same probabilities in any batch", "padding"),
        (NeedsThreeWords, "copes with empty, one-word and very long texts", "IndexError"),
        (KeepsWeightsOutOfState, "survives saving and loading", "restored model"),
        (StoresAnObject, "survives saving and loading", "not JSON"),
        (ScheduleDependsOnEpochs, "keeps its promise about epochs", "not the start"),
    ],
)
def test_a_broken_architecture_fails_its_check(broken, check, message):
    with pytest.raises(AssertionError, match=message):
        CHECKS[check](broken)
