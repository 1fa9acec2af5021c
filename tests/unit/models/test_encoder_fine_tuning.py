from dataclasses import replace

import numpy as np
import pytest
from torch.optim.optimizer import register_optimizer_step_pre_hook

from harness import Data, PretrainedTransformer
from harness.architectures.transformer import Transformer
from harness.core.contract import Examples, Level
from harness.core.space import get_defaults
from harness.models.transformer.serialization import read_encoder
from harness.models.transformer.toy import write_toy_encoder
from harness.training.schedules import make_slanted_triangular_schedule

TEXTS = ["apple", "rain", "the pear", "the snow", "some plum too", "some wind too"]
EXAMPLES = Examples(TEXTS, np.array([0, 1] * 3))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = write_toy_encoder(tmp_path_factory.mktemp("encoder"), TEXTS)
    return Data(("fruit", "weather"), "macro_f1", EXAMPLES, EXAMPLES, language_model=path)


def fit(data, architecture=Transformer, **settings):
    """Return the model, and each epoch's validation probabilities."""
    history = []
    config = get_defaults(architecture.space) | {"epochs": 2, "lr": 1e-4} | settings
    return architecture.fit(config, data, 0, lambda _, rows: history.append(rows)), history


def test_the_last_epoch_is_returned_even_if_it_scores_worst(data, monkeypatch):
    scores = iter([0.9, 0.1])
    monkeypatch.setattr(Data, "score", lambda *_: next(scores))
    model, (first, last) = fit(data)
    assert not np.array_equal(first, last)
    np.testing.assert_array_equal(model.probabilities(TEXTS), last)


def test_encoder_layers_are_trained_and_token_embeddings_are_frozen(data):
    initial = read_encoder(data.language_model).arrays
    trained = fit(data)[0].state().arrays
    name = "encoder.layer.0.output.dense.weight"
    assert not np.array_equal(initial[name], trained[name])
    assert "embeddings.word_embeddings.weight" not in trained


def test_the_head_follows_the_schedule_at_ten_times_the_encoders_rate(data):
    rates = []

    def record_rates(optimizer, *_):
        rates.append([group["lr"] for group in optimizer.param_groups])

    with register_optimizer_step_pre_hook(record_rates):
        fit(data, batch_size=4)
    expected = map(make_slanted_triangular_schedule(1e-4, step_count=4), range(4))
    assert rates == [[lr, lr * 10] for lr in expected]


def test_joint_training_gives_the_same_model_for_every_level(data):
    levels = [data.levels[0], Level(("a", "b", "c"), Examples(TEXTS[:3], np.arange(3)))]
    coarse_data = replace(data, below=(levels[1],))
    fine_data = Data.from_levels(levels, 1, "macro_f1", levels[1].train)
    coarse, _ = fit(coarse_data)
    fine, _ = fit(replace(fine_data, language_model=data.language_model))
    derived = Transformer.restore(Transformer.for_level(coarse.state(), 1), None)
    np.testing.assert_allclose(derived.probabilities(TEXTS), fine.probabilities(TEXTS), atol=1e-6)


def test_a_subclass_defines_the_pooling_of_trained_and_restored_models(data):
    class FirstToken(PretrainedTransformer):
        @staticmethod
        def pool_states(states, mask):
            return states[:, 0]

    model, (*_, expected) = fit(data, FirstToken)
    same, mean_pooled = (cls.restore(model.state(), None) for cls in (FirstToken, Transformer))
    np.testing.assert_allclose(same.probabilities(TEXTS), expected, atol=1e-6)
    assert not np.allclose(mean_pooled.probabilities(TEXTS), expected, atol=1e-3)
