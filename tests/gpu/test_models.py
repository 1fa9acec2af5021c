"""Training, prediction and pretraining on CUDA."""

from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import entry_points

import numpy as np
import pytest
import torch

from harness.core.contract import Examples, Level
from harness.core.space import get_defaults
from harness.models.awd_lstm import pretraining
from harness.models.awd_lstm.corpora import TextCorpus
from harness.models.awd_lstm.serialization import PretrainedLanguageModel
from harness.models.awd_lstm.sizes import SIZES
from harness.models.awd_lstm.toy import TOY
from harness.systems.plugins import find_architecture
from harness.testing.checks import CHECKS
from harness.testing.toy_data import make_architecture_data, make_toy_data
from harness.training.devices import use_device

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("error::UserWarning")]

ARCHITECTURES = {
    entry_point.name: find_architecture(entry_point.load())
    for entry_point in entry_points(group="harness.architectures")
}
parametrize_network = pytest.mark.parametrize(
    "name", sorted(ARCHITECTURES.keys() - {"majority", "tfidf"})
)


@pytest.fixture(autouse=True)
def use_cuda():
    with use_device("cuda"):
        yield


@cache
def make_long_text_data(name, pretrained=False):
    """Return an imbalanced toy task with up to 360 tokens per text, enough for parallel sums."""
    data = make_architecture_data(ARCHITECTURES[name], 3, pretrained)

    def repeat_texts(examples):
        indices = [i for i, target in enumerate(examples.targets) if target or i % 4 == 0]
        texts = [" ".join([examples.texts[i]] * (1 + i * 7 % 60)) for i in indices]
        return Examples(texts, examples.targets[indices])

    return replace(data, train=repeat_texts(data.train), validation=repeat_texts(data.validation))


def get_device_type(model):
    return next(model.network.parameters()).device.type


def fit_model(name, device="cuda", data=None, **settings):
    architecture = ARCHITECTURES[name]
    data = data or make_long_text_data(name)
    config = get_defaults(architecture.space_with(vectors=data.vectors is not None))
    with use_device(device):
        model = architecture.fit(config | {"epochs": 2} | settings, data, 0, lambda *_: None)
    assert get_device_type(model) == device
    return model


def predict_validation(name, model):
    return model.probabilities(make_long_text_data(name).validation.texts)


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("name", sorted(ARCHITECTURES))
def test_a_built_in_passes_the_contract_check(name, check):
    CHECKS[check](ARCHITECTURES[name])


@parametrize_network
def test_a_seed_repeats_every_weight_on_long_texts(name):
    settings = {"max_tokens": 512} if name == "transformer" else {}
    np.testing.assert_equal(*(fit_model(name, **settings).state().arrays for _ in range(2)))


@parametrize_network
@pytest.mark.parametrize(("source", "target"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_model_loads_on_the_other_device(name, source, target):
    model = fit_model(name, source, epochs=1)
    with use_device(target):
        restored = ARCHITECTURES[name].restore(model.state(), None)
    assert get_device_type(restored) == target
    np.testing.assert_allclose(
        predict_validation(name, restored), predict_validation(name, model), atol=1e-5
    )


@contextmanager
def use_high_matmul_precision():
    matmuls = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul
    torch.set_float32_matmul_precision("high")
    try:
        yield
        assert torch.get_float32_matmul_precision() == "high"
    finally:
        torch.set_float32_matmul_precision("highest")
        for matmul in matmuls:
            matmul.fp32_precision = "none"


@parametrize_network
@pytest.mark.parametrize(
    "use_tf32", [partial(torch.backends.flags, fp32_precision="tf32"), use_high_matmul_precision]
)
def test_the_callers_tf32_setting_does_not_change_probabilities(name, use_tf32):
    model = fit_model(name, epochs=1)
    expected = predict_validation(name, model)
    with use_tf32():
        actual = predict_validation(name, model)
        assert torch.backends.cuda.matmul.fp32_precision == "tf32"
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("name", "pretrained", "settings"),
    [
        ("bilstm", False, {"imbalance": "smote"}),
        ("bilstm", True, {"frozen": True}),
        ("bilstm", True, {"frozen": False, "dropout_kind": "channel"}),
        ("bilstm-subword", False, {"imbalance": "smote"}),
        ("bilstm-subword", True, {"frozen": True}),
        # The AWD-LSTM samples its dropout masks from the device's generator.
        ("lstm-scratch", False, {"dropout": 0.0, "lr": 1e-4}),
        ("ulmfit", False, {"dropout": 0.0, "prior": 1.0, "epochs": 3, "lr": 1e-3}),
    ],
    ids=str,
)
def test_training_matches_the_cpu(name, pretrained, settings):
    data = make_long_text_data(name, pretrained)
    actual, expected = (
        predict_validation(name, fit_model(name, device, data, **settings))
        for device in ("cuda", "cpu")
    )
    np.testing.assert_allclose(actual, expected, atol=1e-3)


@pytest.mark.parametrize(("name", "settings"), [("bilstm", {"lr": 0.01}), ("transformer", {})])
def test_joint_training_learns_a_lower_level(name, settings):
    data = make_architecture_data(ARCHITECTURES[name], 3, False)
    upper_level = Level(("fruit", "weather"), make_toy_data(2, False).train)
    model = fit_model(name, data=replace(data, above=(upper_level,)), epochs=5, **settings)
    assert model.layout.output_counts == [1, 3]
    assert data.score(model.probabilities(data.validation.texts)) > 0.9


def test_pretraining_matches_the_cpus_perplexity(tmp_path):
    corpora = [TextCorpus("toy", texts=make_toy_data(3, False).train.texts)]
    allocation_count = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
    [actual] = pretraining.pretrain(corpora, (), TOY, tmp_path / "cuda")
    assert torch.cuda.memory_stats()["allocation.all.allocated"] > allocation_count
    with use_device("cpu"):
        [expected] = pretraining.pretrain(corpora, (), TOY, tmp_path / "cpu")
    assert (actual.stage.device, expected.stage.device) == ("cuda", "cpu")
    assert actual.stage.perplexity == pytest.approx(expected.stage.perplexity, rel=0.1)


@pytest.mark.parametrize("size_name", SIZES)
def test_interrupted_pretraining_resumes_exactly(tmp_path, monkeypatch, size_name):
    def raise_interrupt(progress):
        if progress.tokens > progress.total / 2:
            monkeypatch.undo()
            raise KeyboardInterrupt

    corpora = [TextCorpus("toy", texts=make_long_text_data("bilstm").train.texts)]
    size = SIZES[size_name].model_copy(update={"tokens": 50_000})
    pretrain = partial(pretraining.pretrain, corpora, (), size)
    [uninterrupted] = pretrain(tmp_path / "uninterrupted")
    monkeypatch.setattr(pretraining, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        pretrain(tmp_path, on_progress=raise_interrupt)
    steps = []
    [resumed] = pretrain(tmp_path, on_progress=steps.append)
    assert steps[0].tokens > steps[0].total / 2
    np.testing.assert_equal(
        *(PretrainedLanguageModel.load(result.path).weights for result in (uninterrupted, resumed))
    )
