import shutil

import numpy as np
import pandas as pd
import pytest

import harness
from harness import HarnessError, Workspace
from harness.artifacts.saved_models import read_model_metadata
from harness.datasets.folds import make_task_folds
from harness.datasets.hierarchy import load_hierarchy
from harness.models.transformer.toy import build_toy_model
from harness.systems.system import build_training_data

FAST_OPTIONS = {"search": False, "seeds": 1, "folds": 0, "workers": 1}
LOGGING_PLUGIN = """
from pathlib import Path

from harness.architectures import bilstm


class Logged(bilstm.BiLSTM):
    @classmethod
    def fit(cls, config, data, seed, on_epoch):
        Path({log_path!r}).write_text(f"{{len(data.levels)}} {{len(data.train.texts)}}")
        return super().fit(config, data, seed, on_epoch)
"""


@pytest.fixture
def rows(reviews):
    """Reviews with two label levels: `mood`, and `dish`, which is whether "soup" occurs."""
    table = pd.DataFrame(reviews(300), columns=["id", "text", "mood"])
    return table.assign(dish=np.where(table.text.str.contains("soup"), "soup", "other"))


@pytest.fixture
def add_levels(workspace_root, rows):
    def add_level_tasks(**test_sets):
        rows.to_csv(workspace_root / "levels.csv", index=False)
        for name, where in {"mood": [], "dish": ["mood=bad"]}.items():
            options = {"text": "text", "label": name, "where": where, "test": test_sets.get(name)}
            harness.add_task(
                name, workspace_root / "levels.csv", **options, workspace=workspace_root
            )
            path = workspace_root / "tasks" / f"{name}.toml"
            path.write_text(f'levels = ["mood", "dish"]\n{path.read_text()}')
        return load_hierarchy("dish", Workspace(workspace_root))

    return add_level_tasks


def test_held_out_texts_of_any_level_are_excluded_from_all_levels(add_levels, rows):
    uppercase_rows = (
        rows[rows.mood == "bad"].head(30).assign(text=lambda table: table.text.str.upper())
    )
    hierarchy = add_levels(mood=rows.tail(30), dish=uppercase_rows)
    for task in hierarchy.tasks:
        levels = build_training_data(task, hierarchy).levels
        for level, source in zip(levels, hierarchy.tasks, strict=True):
            [other] = set(hierarchy.tasks) - {source}
            held_out_texts = {text.lower() for text in other.held_out_texts}
            assert set(level.train.texts) == set(source.train.texts) - held_out_texts
            assert len(level.train.texts) < len(source.train.texts)


def test_joint_network_has_a_separate_row_and_is_refitted_on_all_levels(
    add_levels, workspace_root, rows
):
    _, dish = add_levels(dish=rows[rows.mood == "bad"].tail(20)).tasks
    log_path = workspace_root / "fit.log"
    plugin = LOGGING_PLUGIN.format(log_path=str(log_path))
    (workspace_root / "architectures" / "logged.py").write_text(plugin)
    options = {"arch": ["logged", "majority"], "embeddings": "learnt", "settings": {"epochs": 2}}
    results = harness.sweep("dish", joint=True, **options, **FAST_OPTIONS, workspace=workspace_root)
    assert set(results.system) == {"logged/learnt/joint", "majority"}
    assert "logged/learnt/joint (fixed settings)" in (workspace_root / "leaderboard.md").read_text()
    level_count, train_size = map(int, log_path.read_text().split())
    assert level_count == 2

    out = workspace_root / "out.csv"
    harness.submit("dish", out, system="logged", refit=True, workspace=workspace_root)
    assert log_path.read_text() == f"2 {train_size + len(dish.validation.texts)}"
    submission = pd.read_csv(out, names=["id", "label"])
    assert list(submission.id) == list(dish.test.ids) and len(submission) == 20
    assert submission.label.isin(["soup", "other"]).all()


def test_joint_transformer_is_trained_once_and_reused_for_every_level(
    add_levels, workspace_root, rows
):
    add_levels()
    for component in build_toy_model(rows.text):
        component.save_pretrained(workspace_root / "tiny")
    options = {
        "arch": "transformer",
        "encoder": str(workspace_root / "tiny"),
        "joint": True,
        **FAST_OPTIONS,
    }
    harness.sweep(["mood", "dish"], **options, settings={"epochs": 1}, workspace=workspace_root)
    [metadata_path] = workspace_root.glob(".harness/tasks/dish/models/*/seed-1/model.json")
    assert '"epochs": []' in metadata_path.read_text()
    [source] = workspace_root.glob(".harness/tasks/mood/models/*/seed-1")
    assert (
        read_model_metadata(metadata_path.parent).run.seconds
        == read_model_metadata(source).run.seconds
    )
    assert (source / "model.safetensors").samefile(metadata_path.with_name("model.safetensors"))
    probabilities = harness.load(
        "dish", "transformer/tiny/joint", workspace=workspace_root
    ).probabilities(rows.text)
    assert not np.allclose(
        probabilities, harness.load("mood", workspace=workspace_root).probabilities(rows.text)
    )

    (workspace_root / ".harness" / "tasks").rename(workspace_root / "elsewhere")
    harness.sweep("dish", **options, settings={"epochs": 1}, workspace=workspace_root)
    assert '"epochs": []' not in metadata_path.read_text()
    assert np.array_equal(
        probabilities, harness.load("dish", workspace=workspace_root).probabilities(rows.text)
    )


def test_levels_share_stratified_folds(add_levels, workspace_root):
    tasks = add_levels().tasks
    mood_folds, dish_folds = (make_task_folds(t, 5, 2, Workspace(workspace_root)) for t in tasks)
    mood, dish = tasks
    for mood_fold, dish_fold in zip(mood_folds, dish_folds, strict=True):
        mood_texts = {mood.train.texts[row] for row in mood_fold.rows}
        assert {dish.train.texts[row] for row in dish_fold.rows} == mood_texts & {*dish.train.texts}
        counts = np.bincount(dish.train.targets[dish_fold.rows])
        assert counts == pytest.approx(np.bincount(dish.train.targets) / 5, abs=1)


def test_one_seed_and_five_joint_folds_of_a_transformer_serve_every_level(
    add_levels, workspace_root, rows
):
    add_levels()
    for component in build_toy_model(rows.text):
        component.save_pretrained(workspace_root / "tiny")
    options = {"arch": "transformer", "encoder": str(workspace_root / "tiny"), "joint": True}
    options |= {"search": False, "settings": {"epochs": 1}, "workers": 1}
    results = harness.sweep(["mood", "dish"], **options, workspace=workspace_root)
    assert list(results.seeds) == [1, 1] and list(results.selected_by) == ["cv", "cv"]

    def list_epoch_counts(task):
        paths = workspace_root.glob(f".harness/tasks/{task}/models/**/model.json")
        return [len(read_model_metadata(path.parent).run.epochs) for path in paths]

    assert (list_epoch_counts("mood"), list_epoch_counts("dish")) == ([1] * 6, [0] * 6)
    shutil.rmtree(workspace_root / ".harness" / "tasks")
    alone = harness.sweep("dish", **options, replace=True, workspace=workspace_root)
    assert list_epoch_counts("dish") == [1] * 6
    assert alone.cv_score.item() == results.cv_score.iloc[1]


def test_added_test_set_that_leaks_through_another_level_is_not_scored(
    add_levels, workspace_root, capsys
):
    mood, _ = add_levels().tasks
    options = {"arch": "bilstm", "embeddings": "learnt", "settings": {"epochs": 1}}
    harness.sweep("dish", joint=True, **options, **FAST_OPTIONS, workspace=workspace_root)
    test_rows = pd.DataFrame({"id": list("abcd"), "text": mood.train.texts[:4], "dish": "soup"})
    harness.add_task("dish", test=test_rows, update=True, workspace=workspace_root)
    assert "gets no test score" in capsys.readouterr().err
    with pytest.raises(HarnessError, match="a test set now holds"):
        harness.thresholds("dish", workspace=workspace_root)
    assert harness.leaderboard(workspace=workspace_root).test_f1.isna().all()


@pytest.mark.parametrize("refit", [False, True])
def test_submit_rejects_a_model_trained_on_an_added_test_set(add_levels, workspace_root, refit):
    mood, _ = add_levels().tasks
    options = {"arch": "bilstm", "embeddings": "learnt", "settings": {"epochs": 1}, "joint": True}
    harness.sweep("dish", **options, **FAST_OPTIONS, workspace=workspace_root)
    test_rows = pd.DataFrame({"id": list("abcd"), "text": mood.train.texts[:4]})
    harness.add_task("dish", test=test_rows, update=True, workspace=workspace_root)
    with pytest.raises(HarnessError, match="a test set now holds"):
        harness.submit("dish", workspace_root / "out.csv", refit=refit, workspace=workspace_root)
    harness.sweep("dish", **options, **FAST_OPTIONS, replace=True, workspace=workspace_root)
    out = workspace_root / "out.csv"
    assert harness.submit("dish", out, refit=refit, workspace=workspace_root)["rows"] == 4


def test_joint_training_requires_a_supporting_architecture_and_a_hierarchy(sweep):
    with pytest.raises(HarnessError, match="--joint applies to none"):
        sweep(joint=True)
    with pytest.raises(HarnessError, match=r'levels = \["toy"'):
        sweep(arch="bilstm", embeddings="learnt", joint=True)


def test_joint_record_gains_no_folds_after_another_level_changed(add_levels, workspace_root, rows):
    add_levels()
    options = {"arch": "bilstm", "embeddings": "learnt", "settings": {"epochs": 1}}
    harness.sweep("dish", joint=True, **options, **FAST_OPTIONS, workspace=workspace_root)
    changed = rows.assign(text=rows.text.where(rows.mood == "bad", rows.text + " edited"))
    changed.to_csv(workspace_root / "levels.csv", index=False)
    with pytest.raises(HarnessError, match="another level"):
        harness.cross_validate("dish", workers=1, workspace=workspace_root)
