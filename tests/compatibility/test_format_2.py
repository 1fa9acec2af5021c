"""What only the workspace of commit 452fc66 has: folds, an import, an export and a cache."""

import shutil

import numpy as np
import pytest
from stored_workspaces import assert_stored_rows, read_outputs

import harness

OUTPUTS = read_outputs(2)
EXPORTED_SYSTEM = "thresholds/ensemble/greedy"


@pytest.mark.parametrize("task", OUTPUTS)
def test_out_of_fold_predictions_belong_to_the_same_rows(task, format_2_workspace):
    expected = OUTPUTS[task]["out_of_fold"]
    analysis = harness.errors(task, list(expected), on="cv", workspace=format_2_workspace)
    predictions = analysis["predictions"].set_index("id")
    for system, confidences in expected.items():
        actual = predictions[f"confidence:{system}"].to_dict()
        assert actual == pytest.approx(confidences, abs=1e-5), system


@pytest.mark.parametrize(
    ("task", "system"),
    [
        ("toy", "tfidf/extra=extra"),
        ("toy", "bilstm/learnt/joint"),
        ("topic", "bilstm/learnt/joint"),
        ("pairs", "tfidf"),
        ("votes", "tfidf"),
    ],
)
def test_ensemble_of_one_system_has_its_cross_validated_score(task, system, format_2_workspace):
    [expected] = [row for row in OUTPUTS[task]["leaderboard"] if row["system"] == system]
    rows = harness.ensemble(task, system, name="new", workspace=format_2_workspace)
    assert rows.cv_score.item() == pytest.approx(expected["cv_score"])


def test_repeated_sweep_adds_no_trial_and_changes_no_score(format_2_workspace):
    options = {"workspace": format_2_workspace}
    harness.sweep("tags", arch="tfidf", trials=2, seeds=2, workers=1, **options)
    assert len(harness.runs("tags", **options)) == len(OUTPUTS["tags"]["trials"])
    assert_stored_rows(format_2_workspace, 2, "tags")


def test_imported_row_submits_its_stored_answers(format_2_workspace, tmp_path):
    [expected] = [row for row in OUTPUTS["toy"]["leaderboard"] if row["system"] == "rules"]
    harness.submit("toy", tmp_path / "run.csv", system="rules", workspace=format_2_workspace)
    scores = harness.score("toy", tmp_path / "run.csv", workspace=format_2_workspace)
    assert scores["macro_f1"] == pytest.approx(expected["test_f1"])


def test_export_loads_without_its_workspace(format_2_workspace, tmp_path):
    from mlflow import pyfunc

    directory = shutil.move(format_2_workspace / "exported", tmp_path / "deployed")
    shutil.rmtree(format_2_workspace)
    texts, expected = OUTPUTS["toy"]["texts"], OUTPUTS["toy"]["probabilities"][EXPORTED_SYSTEM]
    model = harness.load(directory, workspace=tmp_path / "empty")
    np.testing.assert_allclose(model.probabilities(texts), expected, atol=1e-5)
    predictions = pyfunc.load_model(str(directory)).predict(texts)
    np.testing.assert_allclose(predictions[["p_bad", "p_good"]], expected, atol=1e-5)


def test_export_is_recognized_as_unmodified(format_2_workspace):
    directory = format_2_workspace / "exported"
    result = harness.export("toy", directory, system=EXPORTED_SYSTEM, workspace=format_2_workspace)
    assert not result["written"]


def test_cached_encoder_states_give_the_same_model_as_new_ones(
    format_2_workspace, tmp_path, monkeypatch
):
    def train_model(cache_directory):
        monkeypatch.setenv("XDG_CACHE_HOME", str(cache_directory))
        options = {"workspace": format_2_workspace, "search": False, "seeds": 1, "folds": 0}
        options |= {"encoder": str(format_2_workspace / "tiny-bert"), "workers": 1}
        harness.sweep("topic", arch="frozen-encoder", name=cache_directory.name, **options)
        system = f"frozen-encoder/tiny-bert/{cache_directory.name}"
        model = harness.load("topic", system, workspace=format_2_workspace)
        return model.probabilities(OUTPUTS["topic"]["texts"])

    assert list(format_2_workspace.glob("cache/harness/encoder-states/*/*.arrow"))
    actual = train_model(format_2_workspace / "cache")
    np.testing.assert_allclose(actual, train_model(tmp_path / "empty"), atol=1e-2)
