from collections import Counter

import pytest

import harness
from harness import HarnessError, Workspace
from harness.datasets.subsets import subsample_task
from harness.datasets.task import load_task
from harness.datasets.task_file import TaskFile
from harness.models.awd_lstm.sizes import SIZES
from harness.models.awd_lstm.store import LanguageModelStore
from harness.models.awd_lstm.toy import TOY


@pytest.fixture
def toy(workspace_root):
    return load_task(TaskFile.from_name("toy", Workspace(workspace_root)))


@pytest.fixture
def pretrain(workspace_root, monkeypatch, reviews):
    """Pretrains on a corpus that contains ten of the task's test texts."""
    monkeypatch.setitem(SIZES, "small", TOY)
    rows = [*reviews(300, seed=5), *reviews(80, seed=1)[:10]]
    (workspace_root / "corpus.txt").write_text("\n".join(text for _, text, _ in rows))
    return lambda *task: harness.pretrain(
        *task, corpus=str(workspace_root / "corpus.txt"), workspace=workspace_root
    )


def test_subsets_are_nested_stratified_and_include_their_validation_split(toy):
    small, large, other = (subsample_task(toy, *pair) for pair in [(20, 1), (80, 1), (20, 2)])
    ids = [{*task.train.ids, *task.validation.ids} for task in (small, large, other)]
    assert list(map(len, ids)) == [20, 80, 20]
    assert ids[2] != ids[0] < ids[1] < set(toy.train.ids)
    assert len(large.validation.ids) == 16
    class_fraction = Counter([*large.train.targets, *large.validation.targets])[0] / 80
    assert class_fraction == pytest.approx((toy.train.targets == 0).mean(), abs=0.0125)
    with pytest.raises(HarnessError, match="sizes from 4 to 160"):
        subsample_task(toy, 161, 1)


def test_a_curve_is_recorded_shown_logged_and_not_trained_twice(
    workspace_root, mlflow_runs, monkeypatch
):
    options = {
        "arch": ["counting", "majority"],
        "sizes": [20, 120],
        "seeds": 2,
        "workspace": workspace_root,
    }
    points = harness.curve("toy", **options)
    scores = points.set_index(["arch", "size"]).test_f1
    assert len(scores) == 4 and scores["counting", 120] > scores["majority", 120]
    assert "| 20 labels | 120 labels |" in (workspace_root / "results/toy/README.md").read_text()
    assert harness.leaderboard(check=True, workspace=workspace_root).empty

    monkeypatch.setenv("EPOCH_LOG", str(workspace_root / "epochs"))
    assert harness.curve("toy", **options).equals(points)
    assert not (workspace_root / "epochs").exists()
    _, logged_runs, _ = mlflow_runs(workspace_root)
    assert sorted(run.data.metrics["test_f1"] for run in logged_runs) == sorted(scores)

    changed = harness.curve("toy", **options, settings={"noise": 3})
    assert set(changed.system) == {"counting noise=3.0", "majority"}


def test_stages_are_saved_logged_and_usable_in_a_sweep(
    pretrain, sweep, workspace_root, mlflow_runs
):
    with pytest.raises(HarnessError, match="harness pretrain --task toy"):
        sweep(arch="ulmfit")
    stages = pretrain("toy")
    assert list(stages.model) == ["toy.corpus", "toy"] and stages.left_out[0] >= 10
    assert pretrain("toy").reused.all()
    _, logged_runs, _ = mlflow_runs(workspace_root, "language models")
    assert sorted(run.data.metrics["perplexity"] for run in logged_runs) == sorted(
        stages.perplexity
    )

    assert list(sweep(arch="ulmfit", trials=1, seeds=1).system) == ["ulmfit/toy"]
    out = workspace_root / "out.csv"
    assert harness.submit("toy", out, refit=True, workspace=workspace_root)["rows"] == 80
    for model in workspace_root.glob(".harness/pretrained/**/*.safetensors"):
        model.unlink()
    assert len(harness.load("toy", "ulmfit", workspace=workspace_root).predict(["lovely tea"])) == 1


def test_reusing_a_name_preserves_the_earlier_model(pretrain, workspace_root, capsys):
    store = LanguageModelStore(Workspace(workspace_root))
    [first_key] = pretrain().key
    pretrain()
    assert list(store.list_files()) == ["corpus"]
    (workspace_root / "corpus.txt").write_text("tea and cake\ncake and tea\n" * 20)
    [second_key] = pretrain().key
    [new_name] = store.list_files().keys() - {"corpus"}
    models = store.find_models([new_name, "corpus"], "toy")
    assert [model.key for model in models] == [first_key, second_key]
    assert f"--pretrained {new_name}" in " ".join(capsys.readouterr().err.split())


def test_repeated_corpus_is_refused(tmp_path):
    (tmp_path / "a.txt").write_text("tea and cake\n")
    (tmp_path / "link.txt").symlink_to("a.txt")
    with pytest.raises(HarnessError, match=r"link\.txt is given more than once"):
        harness.pretrain(corpus=[tmp_path / "a.txt", tmp_path / "link.txt"], workspace=tmp_path)


@pytest.mark.usefixtures("pretrain")
def test_corpora_with_equal_stems_get_distinct_model_names(workspace_root):
    (workspace_root / "corpus.more.txt").write_text("tea and cake\ncake and tea\n" * 20)
    corpora = [workspace_root / "corpus.txt", workspace_root / "corpus.more.txt"]
    stages = harness.pretrain("toy", corpus=corpora, workspace=workspace_root)
    assert list(stages.model) == ["toy.corpus", "toy.corpus.2", "toy"]


def test_model_pretrained_on_test_texts_is_rejected(pretrain, sweep):
    pretrain()
    with pytest.raises(HarnessError, match=r"pretrained on 1\d of task toy's validation and test"):
        sweep(arch="ulmfit")


def test_added_test_set_that_leaks_through_pretraining_is_not_scored(
    pretrain, sweep, workspace_root, capsys
):
    harness.add_task(
        "late", workspace_root / "train.csv", text="text", label="label", workspace=workspace_root
    )
    pretrain("late")
    sweep("late", arch=["ulmfit", "majority"], trials=1, seeds=1)
    harness.add_task(
        "late", test=workspace_root / "test.csv", update=True, workspace=workspace_root
    )
    assert "ulmfit/late gets no test score" in capsys.readouterr().err
    assert list(harness.leaderboard(workspace=workspace_root).dropna(subset="test_f1").system) == [
        "majority"
    ]
    with pytest.raises(HarnessError, match="was pretrained on"):
        harness.submit(
            "late", workspace_root / "out.csv", system="ulmfit", workspace=workspace_root
        )
