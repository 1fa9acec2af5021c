from dataclasses import replace

import pytest

import harness
from harness import HarnessError, Workspace
from harness.experiments.auto import planning, portfolio, resources, runner
from harness.experiments.auto.portfolio import Candidate, EncoderSize, Portfolio
from harness.experiments.options import SweepOptions
from harness.models.transformer.toy import build_toy_model
from harness.results.leaderboard import read_leaderboard

TIMEOUT = 3600
HANGING_PLUGIN = """
import time
from harness import Architecture

class Hanging(Architecture):
    @classmethod
    def fit(cls, config, data, seed, on_epoch):
        time.sleep(3600)

    @classmethod
    def restore(cls, state, vectors): ...
"""


@pytest.fixture(autouse=True)
def limit_sweeps(monkeypatch):
    """Nothing is downloaded or extended, and the network is a fast plugin."""
    network = Candidate(SweepOptions(arch="counting", trials=2, seeds=1), seconds=1)
    monkeypatch.setattr(Portfolio, "build_network", lambda *_: network)
    monkeypatch.setattr(portfolio, "_TFIDF_TRIAL_COUNT", 2)
    monkeypatch.setattr(portfolio, "_FROZEN_TRIAL_COUNT", 2)
    monkeypatch.setattr(portfolio, "_MAX_EPOCHS", 1)
    monkeypatch.setattr(Portfolio, "encoders", ())
    monkeypatch.setattr(Portfolio, "frozen_encoders", ())
    monkeypatch.setattr(planning, "_MAX_TRIALS", 2)
    monkeypatch.setattr(planning, "_FINAL_SEED_COUNT", 1)


def run_auto(workspace_root, **options):
    return harness.auto("toy", TIMEOUT, workers=1, workspace=workspace_root, **options)


def test_it_skips_an_unavailable_encoder_and_combines_the_rest(
    workspace_root, reviews, tmp_path, monkeypatch, capfd
):
    for part in build_toy_model([text for _, text, _ in reviews(200)]):
        part.save_pretrained(tmp_path / "tiny")
        part.save_pretrained(tmp_path / "sentence")
    (tmp_path / "absent").mkdir()
    encoders = [EncoderSize(str(tmp_path / name), 64, 4, 3) for name in ("absent", "tiny")]
    monkeypatch.setattr(Portfolio, "encoders", encoders)
    encoders = [EncoderSize(str(tmp_path / name), 64, 4, 0) for name in ("absent", "sentence")]
    monkeypatch.setattr(Portfolio, "frozen_encoders", encoders)
    rows = run_auto(workspace_root)
    trained = {"tfidf", "counting", "frozen-encoder/tiny", "transformer/tiny"}
    trained.add("frozen-encoder/sentence")
    assert set(rows.system) == trained | {"ensemble/auto", "thresholds/ensemble/auto"}
    assert rows[["cv_f1", "test_f1"]].notna().all(axis=None)
    assert rows[rows.selected].cv_f1.item() == rows.cv_f1.max()
    assert " ".join(capfd.readouterr().err.split()).count("absent: Cannot load the encoder") == 1
    model = harness.load("toy", "thresholds/ensemble/auto", workspace=workspace_root)
    assert list(model.predict(["lovely tea", "awful tea"]).label) == ["good", "bad"]


def test_a_second_run_continues_and_loses_no_row(workspace_root, monkeypatch, capfd):
    monkeypatch.setattr(resources, "find_spec", lambda _: None)
    first = run_auto(workspace_root)
    assert "Skipping encoders" in capfd.readouterr().err
    trials = harness.runs("toy", workspace=workspace_root)
    assert run_auto(workspace_root).equals(first)
    assert len(harness.runs("toy", workspace=workspace_root)) == len(trials) == 4

    monkeypatch.setattr(planning, "_FINAL_SEED_COUNT", 2)
    second = run_auto(workspace_root).set_index("system")
    assert second.seeds["counting"] == 2
    assert {*first.system, "ensemble/auto-2"} <= set(second.index)
    assert len(harness.runs("toy", workspace=workspace_root)) == 4


def test_a_single_fit_is_kept_and_a_second_run_adds_rows_for_its_folds(workspace_root, monkeypatch):
    monkeypatch.setattr(resources, "find_spec", lambda _: None)
    single_fit = SweepOptions(arch="tfidf", search=False, seeds=1, folds=0)
    candidates = [Candidate(SweepOptions(arch="tfidf", trials=2), 1e9), Candidate(single_fit, 1)]
    monkeypatch.setattr(Portfolio, "list_tfidfs", lambda _: candidates)
    network = Candidate(replace(single_fit, arch="counting"), 1)
    monkeypatch.setattr(Portfolio, "build_network", lambda *_: network)
    with monkeypatch.context() as patch:
        patch.setattr(Portfolio, "estimate_fold_sweep_seconds", lambda *_: 1e9)
        first = run_auto(workspace_root).set_index("system")
    assert first.cv_f1[["tfidf", "ensemble/auto"]].isna().all()

    second = run_auto(workspace_root).set_index("system")
    assert second.cv_f1[["tfidf", "ensemble/auto-2", "thresholds/ensemble/auto-2"]].notna().all()
    assert second.test_f1[first.index].equals(first.test_f1)


def test_a_second_best_system_without_folds_joins_the_ensemble(workspace_root, monkeypatch):
    monkeypatch.setattr(resources, "find_spec", lambda _: None)
    network = Candidate(SweepOptions(arch="counting", search=False, seeds=1, folds=0), 1)
    monkeypatch.setattr(Portfolio, "build_network", lambda *_: network)
    monkeypatch.setattr(Portfolio, "estimate_fold_sweep_seconds", lambda *_: 1e9)
    rows = run_auto(workspace_root).set_index("system")
    assert rows.val_f1["tfidf"] >= rows.val_f1["counting"]
    assert list(rows.cv_f1[["tfidf", "counting", "ensemble/auto"]].notna()) == [True, False, False]
    assert {"thresholds/ensemble/auto", "thresholds/tfidf"} <= set(rows.index)


def test_it_uses_the_leaderboards_fold_count(workspace_root, monkeypatch):
    monkeypatch.setattr(resources, "find_spec", lambda _: None)
    options = {"search": False, "seeds": 1, "folds": 3, "workers": 1}
    harness.sweep("toy", arch=["majority", "tfidf"], workspace=workspace_root, **options)
    run_auto(workspace_root)
    rows = read_leaderboard(Workspace(workspace_root), "toy").rows
    assert {item.fold_count for row in rows for item in row.record.cross_validations} == {3}
    assert all(row.cv for row in rows)


@pytest.mark.usefixtures("fresh_workers")  # it ends a worker
def test_a_sweep_that_overruns_is_stopped_and_an_answer_exists(workspace_root, monkeypatch):
    (workspace_root / "architectures" / "hanging.py").write_text(HANGING_PLUGIN)
    hanging = Candidate(SweepOptions(arch="hanging", search=False, seeds=1), seconds=0)
    monkeypatch.setattr(Portfolio, "list_tfidfs", lambda _: [hanging, hanging])
    options = SweepOptions(timeout=2, workers=1)
    leaderboard = runner.AutoRunner("toy", options, Workspace(workspace_root)).run_sweeps()
    assert leaderboard.selected_row.name == "majority"


@pytest.mark.parametrize("timeout", [0, 29, float("inf"), float("nan"), None])
def test_an_invalid_timeout_is_refused(tmp_path, timeout):
    with pytest.raises(HarnessError, match="timeout"):
        harness.auto("demo", timeout, workspace=tmp_path)
