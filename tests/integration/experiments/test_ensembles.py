import re
import shlex
import shutil
from functools import partial

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import harness
from harness import HarnessError
from harness.cli import main

TEXTS = ["lovely tea", "awful soup", "", "door"]


def predict_with_each_seed(workspace_root, system):
    metadata_paths = workspace_root.glob(".harness/tasks/toy/models/*/seed-*/model.json")
    directories = sorted(
        path.parent for path in metadata_paths if f'"system": "{system}"' in path.read_text()
    )
    return [
        harness.load(directory, workspace=workspace_root).probabilities(TEXTS)
        for directory in directories
    ]


def test_ensemble_weights_each_system_equally(swept, sweep):
    sweep(arch="majority", seeds=5, workspace=swept)
    assert list(harness.ensemble("toy", workspace=swept).system) == ["ensemble/counting"]
    [row] = harness.ensemble("toy", ["majority", "counting"], workspace=swept).itertuples()
    assert row.system == "ensemble/counting+majority"
    members = [
        np.mean(predict_with_each_seed(swept, name), axis=0) for name in ("counting", "majority")
    ]
    actual = harness.load("toy", row.system, workspace=swept).probabilities(TEXTS)
    np.testing.assert_allclose(actual, np.mean(members, axis=0))
    # The comparison estimates the ensemble's seed variance from its members.
    verdict = harness.compare("toy", row.system, "majority", workspace=swept)["verdict"]
    assert verdict == "better"


def test_nested_ensemble_is_submitted_refitted_and_logged(
    swept, in_process_cli, mlflow_runs, tmp_path
):
    from mlflow import pyfunc

    harness.ensemble("toy", "counting", name="seeds", workspace=swept)
    [row] = in_process_cli.json("thresholds", "--task", "toy", "ensemble/seeds", cwd=swept)
    assert (row["system"], row["seeds"]) == ("thresholds/ensemble/seeds", 1)
    out = tmp_path / "out.csv"
    harness.submit("toy", out, system=row["system"], workspace=swept)
    assert harness.score("toy", out, workspace=swept)["macro_f1"] == row["test_f1"]
    harness.submit("toy", out, system=row["system"], refit=True, workspace=swept)
    assert harness.score("toy", out, workspace=swept)["macro_f1"] > 0.6

    expected = harness.load("toy", row["system"], workspace=swept).predict(TEXTS)
    client, parents, _ = mlflow_runs(swept)
    [run] = [run for run in parents if run.info.run_name == row["system"]]
    assert run.data.metrics["test_f1"] == row["test_f1"]
    model = client.download_artifacts(run.info.run_id, "model", str(tmp_path))
    shutil.rmtree(swept)
    assert pyfunc.load_model(model).predict(TEXTS).equals(expected)


def test_ensemble_is_unchanged_by_replaced_members_until_it_is_replaced(swept, sweep):
    harness.thresholds("toy", workspace=swept)
    before = harness.load("toy", "thresholds", workspace=swept).probabilities(TEXTS)
    sweep(settings={"noise": 3.0}, seeds=2, replace=True, workspace=swept)
    assert "thresholds/counting (of earlier sweeps)" in (swept / "leaderboard.md").read_text()
    after = harness.load("toy", "thresholds", workspace=swept).probabilities(TEXTS)
    np.testing.assert_array_equal(before, after)

    with pytest.raises(HarnessError, match="has a test score from other models"):
        harness.thresholds("toy", "thresholds", test=False, workspace=swept)
    assert list(harness.thresholds("toy", "thresholds", replace=True, workspace=swept).seeds) == [2]
    assert "earlier sweeps)" not in (swept / "leaderboard.md").read_text()
    assert len(predict_with_each_seed(swept, "thresholds/counting")) == 2


def test_commands_in_the_missing_model_error_rebuild_the_ensemble(swept, in_process_cli):
    harness.ensemble("toy", ["counting", "majority"], name="both", workspace=swept)
    before = harness.load("toy", "ensemble/both", workspace=swept).probabilities(TEXTS)
    shutil.rmtree(swept / ".harness")
    with pytest.raises(HarnessError, match="not in this workspace") as error:
        harness.load("toy", "ensemble/both", workspace=swept)
    for command in str(error.value).splitlines()[1:]:
        in_process_cli(*shlex.split(command)[1:], cwd=swept)
    after = harness.load("toy", "ensemble/both", workspace=swept).probabilities(TEXTS)
    np.testing.assert_array_equal(before, after)


@pytest.mark.parametrize("add_row", [partial(harness.ensemble, greedy=True), harness.thresholds])
def test_page_commands_rebuild_a_row_whose_member_lost_its_name(sweep, workspace_root, add_row):
    options = {"search": False, "trials": None}
    sweep(**options, settings={"noise": 30.0}, folds=0)
    [name] = add_row("toy", "counting", workspace=workspace_root).system
    expected = harness.load("toy", name, workspace=workspace_root).probabilities(TEXTS)
    rows = sweep(**options, settings={"noise": 0.01}, folds=2).set_index("system")
    assert rows.selected_by["counting"] == "cv", "the name went to the second sweep"
    [member] = rows.index[rows.index.str.startswith("counting@")]
    harness.cross_validate("toy", member, workers=1, workspace=workspace_root)
    shutil.rmtree(workspace_root / ".harness")
    page = (workspace_root / "results/toy/README.md").read_text()
    for command in re.findall(r"^harness (.*)", page, re.MULTILINE):
        arguments = [*shlex.split(command), "--workspace", str(workspace_root)]
        assert CliRunner().invoke(main, arguments).exit_code == 0, command
    assert set(harness.leaderboard(workspace=workspace_root).system) == set(rows.index)
    actual = harness.load("toy", name, workspace=workspace_root).probabilities(TEXTS)
    np.testing.assert_array_equal(actual, expected)


def test_ensemble_keeps_its_selection_score_when_a_member_is_replaced(sweep, workspace_root):
    sweep(settings={"noise": 3.0}, test=False)
    [before] = harness.ensemble("toy", test=False, workspace=workspace_root).itertuples()
    assert before.selection_score < before.val_score
    rows = sweep(settings={"noise": 3.0}, trials=12, seeds=3, test=False).set_index("system")
    assert "(of earlier sweeps)" in (workspace_root / "leaderboard.md").read_text()
    assert rows.selection_score[before.system] == before.selection_score


def test_ensemble_has_no_test_score_while_a_member_has_none(sweep, workspace_root, capsys):
    settings = {"noise": 3.0}  # so that the seeds disagree, and their mean differs from each
    sweep(test=False, settings=settings)
    assert harness.ensemble("toy", workspace=workspace_root).test_f1.isna().all()
    assert "no test score until" in capsys.readouterr().err
    with pytest.raises(HarnessError, match="that made it again, without --no-test"):
        harness.compare("toy", "ensemble", "counting", on="test", workspace=workspace_root)
    member_f1 = sweep(settings=settings).set_index("system").test_f1["counting"]
    [ensemble_f1] = harness.ensemble("toy", workspace=workspace_root).test_f1
    comparison = harness.compare("toy", "ensemble", "counting", workspace=workspace_root)
    assert list(comparison["systems"]) == ["ensemble/counting", "counting"]
    assert list(comparison["scores"]) == pytest.approx([ensemble_f1, member_f1])
    assert comparison["difference"] == pytest.approx(ensemble_f1 - member_f1)
    assert comparison["difference"] != 0
    assert comparison["low"] < comparison["difference"] < comparison["high"]


def test_ensemble_messages_name_its_members_and_no_seed(swept, capsys, tmp_path):
    [score] = harness.ensemble("toy", name="mix", workspace=swept).cv_score
    assert f"Made ensemble/mix ({score:.3f}) from counting (0." in capsys.readouterr().err
    result = harness.submit("toy", tmp_path / "out.csv", system="ensemble", workspace=swept)
    assert result["description"] == "ensemble/mix"


def test_adding_seeds_to_a_member_marks_the_ensemble_as_outdated(sweep, workspace_root):
    sweep(seeds=2)
    harness.ensemble("toy", workspace=workspace_root)
    sweep(seeds=3)
    assert (
        "ensemble/counting (of earlier sweeps)" in (workspace_root / "leaderboard.md").read_text()
    )


def test_thresholds_are_not_tuned_twice_through_an_ensemble(swept):
    harness.thresholds("toy", workspace=swept)
    harness.ensemble("toy", "thresholds", name="tuned", workspace=swept)
    with pytest.raises(HarnessError, match="holds tuned thresholds"):
        harness.thresholds("toy", "ensemble/tuned", workspace=swept)


def test_ensemble_requires_two_models(sweep, workspace_root):
    with pytest.raises(HarnessError, match="harness sweep --task toy"):
        harness.ensemble("toy", workspace=workspace_root)
    sweep(seeds=1)
    with pytest.raises(HarnessError, match="needs two models"):
        harness.ensemble("toy", workspace=workspace_root)


@pytest.mark.parametrize("folds", [0, 3])
def test_a_greedy_ensemble_scores_on_test_what_its_saved_model_predicts(
    sweep, workspace_root, tmp_path, folds
):
    sweep(arch=["counting", "majority"], folds=folds)
    members = ["counting", "majority"]
    [row] = harness.ensemble("toy", members, greedy=True, workspace=workspace_root).itertuples()
    assert pd.isna(row.cv_f1) == (folds == 0)
    assert "--greedy" in (workspace_root / "results/toy/README.md").read_text()
    harness.submit("toy", tmp_path / "out.csv", system=row.system, workspace=workspace_root)
    scores = harness.score("toy", tmp_path / "out.csv", workspace=workspace_root)
    assert scores["macro_f1"] == pytest.approx(row.test_f1)
