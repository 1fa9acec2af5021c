from dataclasses import replace

import numpy as np
import pytest

from harness import HarnessError
from harness.architectures.lstm_scratch import LSTMScratch
from harness.architectures.ulmfit import ULMFiT
from harness.core.contract import Examples
from harness.core.space import get_defaults
from harness.models.awd_lstm.serialization import PretrainedLanguageModel
from harness.models.awd_lstm.toy import pretrain_toy_model
from harness.testing.toy_data import make_toy_data

LSTM, TABLE = "encoder.layers.0.weight_hh_l0", "table"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    toy = make_toy_data(2, False)
    texts = [*toy.train.texts, *["unlabelled"] * 3]
    model = pretrain_toy_model(tmp_path_factory.mktemp("model"), texts)
    train = Examples(toy.train.texts[:80], toy.train.targets[:80])
    return replace(toy, train=train, language_model=model)


def fit(data, architecture=ULMFiT, on_epoch=lambda *_: None, **settings):
    return architecture.fit(get_defaults(architecture.space) | settings, data, 0, on_epoch)


def compute_distance(data, model, name):
    initial = PretrainedLanguageModel.load(data.language_model).weights[name]
    return np.linalg.norm(model.state().arrays[name] - initial)


def with_scores(data, scores):
    """Return a copy of `data` whose `score` returns each of `scores` in turn."""
    data = replace(data)
    scores = iter(scores)
    object.__setattr__(data, "score", lambda _: next(scores))
    return data


@pytest.mark.parametrize("architecture", [ULMFiT, LSTMScratch])
def test_a_few_labels_are_enough_for_an_easy_task(data, architecture):
    assert data.score(fit(data, architecture).probabilities(data.validation.texts)) > 0.9


@pytest.mark.parametrize(("epochs", "updated_names"), [(1, []), (2, [LSTM]), (3, [LSTM, TABLE])])
def test_each_epoch_unfreezes_one_more_layer(data, epochs, updated_names):
    model = fit(with_scores(data, range(epochs)), epochs=epochs)
    assert [name for name in (LSTM, TABLE) if compute_distance(data, model, name)] == updated_names


def test_the_prior_keeps_the_weights_near_the_pretrained_weights(data):
    unregularized, regularized = (
        fit(with_scores(data, range(6)), epochs=6, prior=prior) for prior in (0.0, 1000.0)
    )
    assert (
        compute_distance(data, regularized, LSTM) < compute_distance(data, unregularized, LSTM) / 3
    )


def test_training_continues_after_a_score_drop_and_restores_the_best_epoch(data):
    history = []
    scripted_data = with_scores(data, [0.6, 0.3, 0.2, 0.1, 0.1, 0.1, 0.9, 0.8])
    model = fit(
        scripted_data, on_epoch=lambda _, rows: history.append(rows), epochs=8, batch_size=2
    )
    assert len(history) == 8
    np.testing.assert_allclose(model.probabilities(data.validation.texts), history[6], atol=1e-6)


def test_a_word_seen_only_in_pretraining_keeps_its_embedding(data):
    known, unknown = fit(data, epochs=1).probabilities(["unlabelled", "unheard"])
    assert not np.allclose(known, unknown)


def test_a_restored_model_predicts_the_same_in_any_batch(data):
    model, texts = fit(data, epochs=2), ["", "rain", "the apple and some pear " * 9]
    restored = ULMFiT.restore(model.state(), None)
    unbatched = np.concatenate([restored.probabilities([text]) for text in texts])
    np.testing.assert_allclose(unbatched, model.probabilities(texts), atol=1e-6)
    assert model.probabilities([]).shape == (0, 2)


def test_without_a_language_model_the_message_gives_the_command(data):
    with pytest.raises(HarnessError, match="harness pretrain"):
        fit(replace(data, language_model=None))
