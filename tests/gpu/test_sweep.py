"""The commands on a machine with a GPU."""

import numpy as np
import pytest

import harness
from harness.models.transformer.toy import build_toy_model

pytestmark = pytest.mark.gpu

TEXTS = ["awful tea cake soup", "lovely tea cake soup"]


@pytest.fixture
def workspace(tmp_path, write_table, reviews):
    (tmp_path / "harness.toml").touch()
    files = {
        name: write_table(tmp_path / f"{name}.csv", [("id", "text", "label"), *rows])
        for name, rows in {"train": reviews(600), "test": reviews(200, seed=1)}.items()
    }
    harness.add_task("toy", **files, text="text", label="label", workspace=tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("device", "expected"),
    [
        ("auto", {"bilstm": "cpu", "lstm-scratch": "cuda", "tfidf": "cpu"}),
        ("cuda", {"bilstm": "cuda", "lstm-scratch": "cuda", "tfidf": "cpu"}),
        ("cpu", {"bilstm": "cpu", "lstm-scratch": "cpu", "tfidf": "cpu"}),
    ],
)
def test_a_sweep_records_its_devices_and_its_models_load_on_both(workspace, device, expected):
    rows = harness.sweep(
        "toy",
        arch=list(expected),
        embeddings="learnt",
        settings={"epochs": 6, "lr": [0.005, 0.01]},
        trials=2,
        seeds=2,
        folds=3,
        workers=2,
        device=device,
        workspace=workspace,
    )
    assert rows.error.isna().all()
    assert dict(zip(rows.arch, rows.device, strict=True)) == expected
    assert (rows[["cv_score", "test_score"]] > 0.75).all(axis=None)
    for system in rows.system:
        on_cpu, on_gpu = (
            harness.load("toy", system, device=target, workspace=workspace)
            for target in ("cpu", "cuda")
        )
        assert list(on_gpu.predict(TEXTS).label) == ["bad", "good"]
        np.testing.assert_allclose(
            on_gpu.probabilities(TEXTS), on_cpu.probabilities(TEXTS), atol=1e-5
        )


def test_an_encoder_trains_and_loads_on_the_gpu_by_default(workspace, reviews):
    for part in build_toy_model([text for _, text, _ in reviews(50)]):
        part.save_pretrained(workspace / "encoder")
    options = {"arch": "transformer", "encoder": str(workspace / "encoder"), "workspace": workspace}
    [row] = harness.sweep("toy", search=False, seeds=2, **options).itertuples()
    assert row.device == "cuda"
    assert row.test_score > 0.75
    for device, is_cuda in {"auto": True, "cpu": False}.items():
        classifier = harness.load("toy", device=device, workspace=workspace)
        assert classifier.model.model.network.head.weight.is_cuda == is_cuda
        assert list(classifier.predict(TEXTS).label) == ["bad", "good"]


@pytest.mark.parametrize(("device", "expected"), [("auto", "cuda"), ("cpu", "cpu")])
def test_pretraining_records_its_device(workspace, reviews, device, expected):
    corpus = workspace / "corpus.txt"
    corpus.write_text("\n".join(text for _, text, _ in reviews(2000, seed=2)))
    stages = harness.pretrain(
        corpus=str(corpus), hold_back="toy", device=device, workspace=workspace
    )
    assert list(stages.device) == [expected]
    assert (
        harness.train("toy", "ulmfit", settings={"epochs": 2}, workspace=workspace)["device"]
        == "cuda"
    )
