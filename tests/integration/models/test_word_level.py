from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from harness import Data, Network
from harness.architectures.bilstm import BiLSTM
from harness.architectures.bilstm_bigru_cnn import BiLSTMBiGRUCNN
from harness.architectures.tfidf import TfIdf
from harness.core.contract import Examples
from harness.core.space import get_defaults
from harness.models.word_level import optimizer, trainer
from harness.models.word_level.trainer import interpolate_pairs
from harness.nn import Sequences, bags, dropout, global_mean, recurrent
from harness.testing.toy_data import make_toy_data
from harness.training.early_stopping import EarlyStopping
from harness.training.encoding import MAX_TOKENS

LEARNT, PRETRAINED = make_toy_data(2, False), make_toy_data(2, True)


def fit(data, architecture=BiLSTM, seed=0, **settings):
    """Return the model, and each epoch's loss and validation probabilities."""
    config = get_defaults(architecture.space_with(vectors=data.vectors is not None))
    history = []
    model = architecture.fit(
        config | {"epochs": 2, "units": 8} | settings, data, seed, lambda *e: history.append(e)
    )
    return model, *zip(*history, strict=True)


def test_only_the_papers_six_are_on_the_grid_with_the_papers_defaults():
    on_grid = {
        name: parameter.default for name, parameter in Network.space.items() if parameter.grid
    }
    assert on_grid == {
        "lr": 0.001,
        "lr_decay": 0.001,
        "epochs": 50,
        "batch_size": 32,
        "dropout": 0.5,
        "units": 50,
    }


def test_the_space_depends_on_the_embeddings():
    assert set(BiLSTM.space_with(vectors=True)) - set(BiLSTM.space_with(vectors=False)) == {
        "frozen"
    }
    assert set(BiLSTM.space_with(vectors=False)) - set(BiLSTM.space_with(vectors=True)) == {
        "embedding_dim"
    }


@pytest.mark.parametrize(
    "setting",
    [
        {"seed": 1},
        {"lr": 0.01},
        {"lr_decay": 1.0},
        {"batch_size": 50},
        {"dropout": 0.0},
        {"dropout_kind": "channel"},
        {"units": 3},
        {"bidirectional": False},
        {"embedding_dim": 3},
    ],
    ids=str,
)
def test_a_setting_changes_the_run(setting):
    assert fit(LEARNT, epochs=1, **setting)[1] != fit(LEARNT, epochs=1)[1]


def test_the_rate_decays_with_every_update(monkeypatch):
    rates = []

    def create_optimizer(parameters, table, schedule):
        def record_rate(step):
            rates.append(schedule(step))
            return rates[-1]

        return optimizer.DeferredAdam(parameters, table, record_rate)

    monkeypatch.setattr("harness.models.word_level.embedding.create_optimizer", create_optimizer)
    fit(LEARNT, lr=0.6, lr_decay=1.0, batch_size=len(LEARNT.train.texts) // 2)
    assert rates == pytest.approx([0.6, 0.3, 0.2, 0.15])


@pytest.mark.parametrize(("epochs", "epochs_run"), [(4, 4), (50, 6)])
def test_the_first_best_epoch_is_restored_however_the_run_ends(monkeypatch, epochs, epochs_run):
    monkeypatch.setattr(trainer, "EarlyStopping", partial(EarlyStopping, min_step_count=0))
    scores = iter([0.25, 0.75, 0.75, 0.5, 0.25, 0.25, 0.25])
    monkeypatch.setattr(Data, "score", lambda *_: next(scores))
    model, _, history = fit(LEARNT, epochs=epochs, patience=2)
    assert len(history) == epochs_run
    final = model.probabilities(LEARNT.validation.texts)
    assert [np.allclose(final, epoch, atol=1e-6) for epoch in history].index(True) == 1


def test_a_small_task_is_not_stopped_before_the_minimum_step_count(monkeypatch):
    monkeypatch.setattr(Data, "score", lambda *_: 0.5)
    _, losses, _ = fit(LEARNT, epochs=50, patience=1)
    assert len(losses) == 17  # the first to reach 200 updates, at 12 an epoch


def test_smote_interpolates_position_by_position():
    pairs = Sequences.from_tokens(
        torch.tensor([[4.0], [1.0], [8.0], [8.0], [1.0]]), np.r_[1, 1, 2, 1]
    )
    interpolated = interpolate_pairs(pairs, np.float32([0.25, 0]))
    assert interpolated.to_tokens().flatten().tolist() == [
        5,
        2,
        1,
    ] and interpolated.lengths.tolist() == [2, 1]


@pytest.mark.parametrize("architecture", [BiLSTM, TfIdf])
def test_smote_trains_on_other_points_than_oversampling(architecture):
    train = Examples(
        LEARNT.train.texts[:99:2] + LEARNT.train.texts[1:20:2], np.r_[[0] * 50, [1] * 10]
    )
    data, settings = replace(LEARNT, train=train), {"epochs": 10, "lr": 0.01}
    repeated, synthetic = (
        fit(data, architecture, imbalance=strategy, **settings)[2][-1]
        for strategy in ("oversample", "smote")
    )
    assert data.score(synthetic) > 0.9 and not np.allclose(repeated, synthetic)


def test_subwords_generalize_to_a_misspelled_word():
    texts = ["lovely", "lovelier", "horrid", "horrible"] * 50
    data = with_validation(
        replace(LEARNT, train=Examples(texts, np.array([0, 0, 1, 1] * 50))), ["loveli", "horridd"]
    )
    plain, with_subwords = (fit(data, subword_dim=width, lr=0.02, epochs=5) for width in (0, 8))
    assert plain[2][-1][0, 1] == pytest.approx(plain[2][-1][1, 1])
    assert with_subwords[2][-1][0, 1] < 0.3 and with_subwords[2][-1][1, 1] > 0.7


def test_class_weights_offset_a_skewed_prior():
    blank = Examples(["word"] * 200, np.array([0] * 180 + [1] * 20))
    data = Data(("a", "b"), "macro_f1", blank, blank)
    settings = {"lr": 0.03, "epochs": 40, "patience": 40, "batch_size": 200, "dropout": 0.0}
    probabilities = [
        fit(data, imbalance=kind, **settings)[2][-1][0, 1] for kind in ("none", "weights")
    ]
    assert probabilities == pytest.approx([0.1, 0.5], abs=0.05)


def with_validation(data, texts):
    return replace(data, validation=Examples(texts, np.zeros(len(texts), int)))


@pytest.mark.parametrize("frozen", [True, False])
def test_a_word_unseen_in_training_gets_its_pretrained_vector(frozen):
    texts = ["unheard", "unlisted", "unknown"]  # only the first has a vector
    model, _, (validated,) = fit(with_validation(PRETRAINED, texts), frozen=frozen, epochs=1)
    predicted = model.probabilities(texts)
    np.testing.assert_allclose(predicted, validated, atol=1e-6)
    assert predicted[0, 0] != pytest.approx(predicted[1, 0])
    assert predicted[1, 0] == pytest.approx(predicted[2, 0])


@pytest.mark.parametrize("data", [LEARNT, PRETRAINED])
def test_validation_texts_do_not_affect_training(data):
    other = with_validation(data, ["unheard words that training lacks"])
    assert fit(data, frozen=False)[1] == fit(other, frozen=False)[1]


def test_a_state_holds_only_the_rows_that_were_trained():
    frozen, tuned = (fit(PRETRAINED, frozen=frozen)[0].state() for frozen in (True, False))
    assert len(frozen.arrays["words"]) == 0
    assert set(tuned.settings["words"]) == set(" ".join(PRETRAINED.train.texts).split())
    assert (tuned.arrays["words"] != PRETRAINED.vectors.lookup(tuned.settings["words"])[0]).any()


def test_a_long_text_is_truncated():
    start = "the " * (MAX_TOKENS - 1)
    texts = [start + "apple", start + "apple rain", start + "rain"]
    whole, longer, other = fit(LEARNT)[0].probabilities(texts)[:, 0]
    assert whole == pytest.approx(longer)
    assert whole != pytest.approx(other)


def test_divergence_is_reported_as_nan():
    _, losses, history = fit(LEARNT, lr=1e39)
    assert np.isnan(losses[-1])
    assert np.isnan(history[-1]).all()


def test_a_pruned_run_restores_the_generator_and_thread_count():
    def raise_interrupted(*_):
        raise InterruptedError

    generator, threads = torch.get_rng_state(), torch.get_num_threads()
    with pytest.raises(InterruptedError):
        BiLSTM.fit(get_defaults(BiLSTM.space_with(vectors=False)), LEARNT, 0, raise_interrupted)
    assert torch.equal(torch.get_rng_state(), generator)
    assert torch.get_num_threads() == threads


def test_training_without_the_kernels_as_on_a_gpu_gives_the_same_run(monkeypatch):
    _, _, with_kernels = fit(LEARNT, BiLSTMBiGRUCNN, epochs=1)
    for module in (bags, dropout, recurrent, optimizer):
        monkeypatch.setattr(module, "supports_kernels", lambda _: False)
    np.testing.assert_allclose(fit(LEARNT, BiLSTMBiGRUCNN, epochs=1)[2], with_kernels, atol=1e-3)


class Attention(Network):
    def __init__(self, config, width, outputs):
        super().__init__()
        self.encoder = nn.TransformerEncoderLayer(width, 2, 16, batch_first=True)
        self.head = nn.Sequential(nn.BatchNorm1d(width), nn.Linear(width, outputs))
        self.zero_grad()  # which calls torch's `parameters`, not the contract's

    def forward(self, words):
        states = self.encoder(words.padded(), src_key_padding_mask=words.padding())
        return self.head(global_mean(Sequences.from_padded(states, words.lengths)))


def test_a_network_may_use_any_torch_layer():
    model = fit(PRETRAINED, Attention, lr=0.01)[0]
    restored = Attention.restore(model.state(), PRETRAINED.vectors)
    assert PRETRAINED.score(restored.probabilities(PRETRAINED.validation.texts)) > 0.9
