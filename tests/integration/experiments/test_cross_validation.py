import random
import shutil
from dataclasses import replace

import numpy as np
import pytest

import harness
from harness import HarnessError
from harness.datasets.folds import make_folds
from harness.execution.executors import open_executor
from harness.execution.jobs import Job
from harness.execution.run_groups import RunGroup, execute_groups
from harness.experiments.cross_validation import CrossValidation
from harness.experiments.options import SweepOptions
from harness.experiments.planning import resolve_systems
from harness.results.store import ResultStore


def read_record(workspace, system, task="toy"):
    records = ResultStore(harness.Workspace(workspace), task).read_records()
    [record] = [record for record in records if record.system == system]
    return record


def add_topic_level(workspace, reviews, write_table):
    """A second level, whose texts differ from the first's only in letter case."""
    rows = [(text.upper(), "tea" in text) for _, text, _ in reviews(200)]
    path = write_table(workspace / "topic.csv", [("text", "label"), *rows])
    harness.add_task("topic", path, text="text", label="label", workspace=workspace)
    for name in ("toy", "topic"):
        task_file = workspace / "tasks" / f"{name}.toml"
        task_file.write_text('levels = ["toy", "topic"]\n' + task_file.read_text())


def flip_targets(task, fold):
    flips = np.array(fold.held_out.mask_rows(task.train.texts, []))
    assert flips.any()
    return replace(task, train=replace(task.train, targets=task.train.targets ^ flips))


@pytest.mark.parametrize("joint", [False, True])
def test_labels_of_a_fold_do_not_affect_its_model(workspace_root, reviews, write_table, joint):
    add_topic_level(workspace_root, reviews, write_table)
    workspace = harness.Workspace(workspace_root)
    settings = {"epochs": 2, "units": 4, "embedding_dim": 4}
    options = SweepOptions(
        arch="bilstm", embeddings="learnt", joint=joint, search=False, settings=settings
    )
    [(system, config)] = resolve_systems(["toy"], options, workspace)[0].search_configs.items()
    fold, other_fold, *_ = make_folds(system.task.train, 5)

    def flip_labels(flipped_fold):
        hierarchy = system.hierarchy and replace(
            system.hierarchy,
            tasks=tuple(flip_targets(t, flipped_fold) for t in system.hierarchy.tasks),
        )
        task = flip_targets(system.task, flipped_fold)
        return replace(system, task=task, hierarchy=hierarchy, fold=fold)

    systems = [replace(system, fold=fold), flip_labels(fold), flip_labels(other_fold)]
    assert len({item.data_key for item in systems}) == 3
    group = RunGroup(
        systems, lambda item: Job.from_system(item, config.initial_config, 1, returns_model=True)
    )
    with open_executor(systems, workspace, workers=1) as executor:
        assert execute_groups({"models": group}, executor) == {}
    original, same, different = (result.state.arrays for result in group.results.values())
    np.testing.assert_equal(same, original)
    assert not np.array_equal(different["words"], original["words"])


def test_sweep_records_each_fold_and_keeps_probabilities_private(swept_once):
    rows = harness.leaderboard(workspace=swept_once).set_index("system")
    [result] = read_record(swept_once, "counting").cross_validations
    scores = [fold.compute_metric("macro_f1", ()) for fold in result.evaluations]
    assert len(scores) == 5 and rows.cv_f1["counting"] == pytest.approx(np.mean(scores))
    assert rows.cv_low["counting"] < rows.cv_score["counting"] < rows.cv_high["counting"]
    assert rows.selected.to_dict() == {"counting": True, "majority": False}
    train_size = harness.show_task("toy", workspace=swept_once)["splits"]["train"]["rows"]
    assert sum(np.sum(fold.confusion) for fold in result.evaluations) == train_size
    assert len(list(swept_once.glob(".harness/tasks/toy/models/*/folds/*.safetensors"))) == 10
    assert not list(swept_once.glob("results/**/*.safetensors"))


def test_only_missing_folds_are_trained(swept, sweep, tmp_path, monkeypatch):
    before = read_record(swept, "counting")
    paths = sorted(swept.glob(f".harness/tasks/toy/models/{before.finalist}/folds/*.safetensors"))
    paths[0].unlink()
    paths[1].write_bytes(b"damaged")
    monkeypatch.setenv("TRAIN_SIZE_LOG", str(tmp_path / "fits"))
    sweep(trials=12, seeds=3, folds=5, repeats=2, workspace=swept)
    assert len((tmp_path / "fits").read_text().split()) == 2 + 5
    [result] = read_record(swept, "counting").cross_validations
    assert result.evaluations[:5] == before.cross_validations[0].evaluations
    assert result.evaluations[5:] != result.evaluations[:5]
    sweep(trials=12, seeds=3, folds=5, workspace=swept)
    assert read_record(swept, "counting").cross_validations == [result]


@pytest.mark.parametrize("test", [True, False])
def test_an_interrupted_successor_leaves_the_cross_validated_row(
    workspace_root, sweep, monkeypatch, test
):
    def interrupt(*_):
        raise KeyboardInterrupt

    options = {"folds": 2, "seeds": 1, "test": test, "sampler": "grid", "prune": False}
    options["settings"] = {"noise": [30.0, 20.0, 10.0, 0.01], "smoothing": 1.0, "epochs": 1}
    first = sweep(**options, trials=1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(CrossValidation, "build_job", interrupt)
        sweep(**options, trials=4)
    assert harness.leaderboard(workspace=workspace_root).cv_f1.item() == first.cv_f1.item()
    assert sweep(**options, trials=4).cv_f1.item() > first.cv_f1.item()


def test_record_gains_folds_in_a_fresh_clone(workspace_root, sweep, swept_once, in_process_cli):
    assert sweep(trials=12, seeds=3, folds=0).cv_score.isna().all()
    shutil.rmtree(workspace_root / ".harness")
    [row] = in_process_cli.json(
        "cross-validate", "--task", "toy", "--workers", 1, cwd=workspace_root
    )
    expected = harness.leaderboard(workspace=swept_once).set_index("system").loc["counting"]
    assert (row["cv_score"], row["test_f1"]) == (expected.cv_score, expected.test_f1)
    assert harness.runs("toy", workspace=workspace_root).empty


def test_small_task_gets_fewer_folds(workspace_root, sweep, write_table):
    rows = [("good", f"lovely {word}") for word in ("a", "b", "c", "d", "e", "f", "g", "h")]
    rows += [("bad", f"awful {word}") for word in ("a", "b", "c", "d")]
    path = write_table(workspace_root / "small.csv", [("label", "text"), *rows])
    harness.add_task("small", path, text="text", label="label", workspace=workspace_root)
    assert sweep("small", folds=None).cv_score.notna().all()
    assert read_record(workspace_root, "counting", "small").cross_validations[0].fold_count == 3


def test_random_labels_score_no_better_than_chance(workspace_root, sweep, write_table):
    generator = random.Random(0)
    rows = []
    for _ in range(1000):
        text = " ".join("".join(generator.sample("abcdefghij", 4)) for _ in range(5))
        label = generator.choice("ab")
        rows += [(f"@user{copy} {text}", label) for copy in range(2)]  # equal tokens
    path = write_table(workspace_root / "random.csv", [("text", "label"), *rows])
    harness.add_task("random", path, text="text", label="label", workspace=workspace_root)
    rows = sweep("random", arch=["majority", "tfidf"], trials=1, folds=5)
    # Over generator seeds, the score has mean 0.50 and sd 0.027. Leaked copies would give 0.9.
    assert len(rows) == 2 and (rows.cv_score < 0.5 + 3 * 0.027).all()


def test_compare_works_without_test_labels(workspace_root, sweep):
    options = {"workspace": workspace_root}
    harness.add_task("open", workspace_root / "train.csv", text="text", label="label", **options)
    rows = sweep("open", arch=["counting", "majority"], folds=5).set_index("system")
    result = harness.compare("open", "counting", "majority", **options)
    assert (result["on"], result["verdict"]) == ("cv", "better")
    assert result["difference"] == pytest.approx(rows.cv_f1["counting"] - rows.cv_f1["majority"])
    assert 0 < result["high"] - result["difference"] < result["detectable_difference"]
    recall = harness.compare("open", "counting", "majority", metric="recall:good", **options)
    assert recall["scores"][1] == 1 and recall["difference"] < 0
    assert harness.compare("open", "majority", "majority", **options)["verdict"] == "equivalent"
    with pytest.raises(HarnessError, match="Attach the test labels"):
        harness.compare("open", "counting", "majority", on="test", **options)


def test_compare_by_another_metric_on_each_split(swept_once):
    def compare(**options):
        return harness.compare("toy", "majority", "counting", workspace=swept_once, **options)

    assert (compare()["on"], compare()["verdict"]) == ("test", "worse")
    result = compare(metric="balanced_accuracy")
    assert result["scores"][0] == 0.5 and result["low"] < result["difference"] < result["high"] < 0
    validation = compare(on="validation")
    rows = harness.leaderboard(workspace=swept_once).set_index("system")
    assert validation["scores"] == pytest.approx(
        list(rows.adjusted_score[["majority", "counting"]])
    )
    assert (validation["verdict"], validation["reason"]) == ("worse", None)
    assert compare(on="validation", metric="balanced_accuracy")["verdict"] == "worse"


def test_ensembles_and_thresholds_are_cross_validated(workspace_root, sweep):
    rows = sweep(search=False, trials=None, settings={"noise": 1.5}, folds=5).set_index("system")
    [ensemble] = harness.ensemble("toy", "counting", workspace=workspace_root).itertuples()
    assert ensemble.cv_score == rows.cv_score["counting"]
    [tuned] = harness.thresholds("toy", "counting", workspace=workspace_root).itertuples()
    assert tuned.cv_score != rows.cv_score["counting"]
    directories = workspace_root.glob(
        f".harness/**/{read_record(workspace_root, tuned.system).finalist}/seed-*"
    )
    scales = {
        str(harness.load(path, workspace=workspace_root).model.config) for path in directories
    }
    assert len(scales) == 1, "all seeds share the thresholds that the folds gave"


def test_edited_plugin_gives_no_folds_to_a_record_without_models(swept):
    shutil.rmtree(swept / ".harness")
    with (swept / "architectures" / "counting.py").open("a") as file:
        file.write("IS_EDITED = True\n")
    with pytest.raises(HarnessError, match=r"counting\.py was edited"):
        harness.cross_validate("toy", "counting", repeats=2, workers=1, workspace=swept)


def test_row_of_an_earlier_training_version_gets_no_folds(swept, monkeypatch):
    monkeypatch.setattr(harness.Architecture, "training_version", 2)
    with pytest.raises(HarnessError, match="another version of majority"):
        harness.cross_validate("toy", "majority", repeats=2, workers=1, workspace=swept)
    assert read_record(swept, "majority").cross_validations[0].repeat_count == 1


def test_suggested_command_gives_rows_the_same_folds_again(swept):
    options = {"workspace": swept}
    expected = harness.compare("toy", "counting", "majority", on="cv", **options)
    harness.cross_validate("toy", "counting", folds=3, workers=1, **options)
    assert "most on the same 5, but not counting (3)" in (swept / "leaderboard.md").read_text()
    harness.cross_validate("toy", workers=1, **options)
    assert "different folds" not in (swept / "leaderboard.md").read_text()
    assert harness.compare("toy", "counting", "majority", on="cv", **options) == expected


def test_default_fold_count_is_that_of_the_other_rows(workspace_root, sweep):
    sweep(folds=3)
    sweep(arch="majority", folds=None, repeats=2)
    [result] = read_record(workspace_root, "majority").cross_validations
    assert (result.fold_count, result.repeat_count) == (3, 2)


def test_rows_without_shared_folds_are_not_paired(workspace_root, sweep):
    sweep(folds=2)
    sweep(arch="majority", folds=3)
    with pytest.raises(HarnessError, match="on different folds"):
        harness.compare("toy", "counting", "majority", on="cv", workspace=workspace_root)
    [row] = harness.ensemble("toy", ["counting", "majority"], workspace=workspace_root).itertuples()
    assert row.selected_by == "validation"


def test_fold_models_form_an_ensemble(workspace_root, sweep):
    options = {"workspace": workspace_root}
    [member] = sweep(seeds=1, folds=3).itertuples()
    [row] = harness.ensemble("toy", "counting", fold_models=True, **options).itertuples()
    assert (row.system, row.cv_score) == ("ensemble/counting/folds", member.cv_score)
    directories = list(workspace_root.glob(".harness/tasks/toy/models/*/folds/*/model.json"))
    texts = ["lovely tea", "awful soup"]
    outputs = [harness.load(path.parent, **options).probabilities(texts) for path in directories]
    assert len(outputs) == 3
    actual = harness.load("toy", row.system, **options).probabilities(texts)
    np.testing.assert_allclose(actual, np.mean(outputs, axis=0))
    harness.submit("toy", workspace_root / "out.csv", system=row.system, **options)
    assert harness.score("toy", workspace_root / "out.csv", **options)["macro_f1"] == row.test_f1


def test_fold_ensemble_of_a_row_without_folds_is_refused(workspace_root, sweep):
    sweep(folds=0)
    with pytest.raises(HarnessError, match="harness cross-validate --task toy counting"):
        harness.ensemble("toy", "counting", fold_models=True, workspace=workspace_root)
