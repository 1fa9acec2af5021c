"""Each task type goes through a sweep, ensembles, thresholds, submissions and reports."""

import json
import random
import shutil

import numpy as np
import pandas as pd
import pytest
from optional_outputs import set_outputs
from sklearn import metrics as reference

import harness
from harness import HarnessError
from harness.core.contract import Data, Examples
from harness.core.space import get_defaults
from harness.storage import registry
from harness.systems.plugins import Plugin
from harness.text.pairs import join_pair

TOPICS = {"fruit": ["apple", "pear"], "music": ["drum", "harp"], "weather": ["rain", "snow"]}
WORDS = [word for words in TOPICS.values() for word in words]
FILLERS = ["tea", "cake", "soup", "table", "door", "lamp", "road", "hill"]
COLUMNS = {
    "multi": {"text": "text", "label": list(TOPICS)},
    "soft": {"text": "text", "soft_label": "votes"},
    "pair": {"text": ["first", "second"], "label": "match"},
}
SCORER = """
def count_errors(gold, predicted):
    return (gold != predicted).mean()
"""


def generate_frame(count, seed):
    generator = random.Random(seed)
    rows = []
    for index in range(count):
        topics = [topic for topic in TOPICS if generator.random() < 0.4]
        fillers = generator.choices(FILLERS, k=5)
        keywords = [generator.choice(TOPICS[topic]) for topic in topics]
        first, other = generator.sample(WORDS, 2)
        second = generator.choice([first, other])
        share = 0.8 if "fruit" in topics else 0.1
        rows.append(
            {
                "id": f"{seed}-{index}",
                "text": " ".join(keywords + fillers),
                **{topic: int(topic in topics) for topic in TOPICS},
                "votes": ",".join("yes" if generator.random() < share else "no" for _ in range(5)),
                "first": " ".join([first, *fillers[:3]]),
                "second": f"{second} it is",
                "match": "same" if first == second else "different",
            }
        )
    return pd.DataFrame(rows)


TEST = generate_frame(60, seed=1)


@pytest.fixture(scope="module")
def typed_once(new_workspace):
    root = new_workspace()
    generate_frame(200, seed=0).to_csv(root / "typed.csv", index=False)
    TEST.to_csv(root / "typed-test.csv", index=False)
    for name, columns in COLUMNS.items():
        harness.add_task(
            name, root / "typed.csv", test=root / "typed-test.csv", **columns, workspace=root
        )
    options = {"trials": 2, "seeds": 2, "folds": 3, "workers": 1, "workspace": root}
    with set_outputs(is_enabled=True):
        harness.sweep(list(COLUMNS), arch=["tfidf", "majority"], **options)
    return root


@pytest.fixture
def typed(typed_once, tmp_path):
    return shutil.copytree(typed_once, tmp_path / "typed")


@pytest.mark.parametrize("task", COLUMNS)
def test_the_learner_ranks_first_and_is_called_better(typed_once, task):
    rows = harness.leaderboard(task=task, workspace=typed_once)
    assert rows[["system", "rank", "selected"]].values.tolist() == [
        ["tfidf", 1, True],
        ["majority", 2, False],
    ]
    for split in ("cv", "validation", "test"):
        result = harness.compare(task, "tfidf", "majority", on=split, workspace=typed_once)
        assert result["verdict"] == "better"
        assert (result["difference"] < 0) == (task == "soft")


def test_a_loss_is_reported_with_its_own_sign_everywhere(typed, mlflow_runs):
    trials = harness.runs("soft", workspace=typed)
    _, _, children = mlflow_runs(typed, "soft")
    logged = [
        run.data.metrics["epoch/val_score"]
        for run in children
        if "epoch/val_score" in run.data.metrics
    ]
    assert sorted(logged) == pytest.approx(sorted(trials["val_score"]))
    best = harness.leaderboard(task="soft", workspace=typed).iloc[0]
    assert 0 < best["val_score"] == pytest.approx(trials["val_score"].min())
    run = harness.train("soft", "majority", workspace=typed)
    assert 0 < run["epochs"][0]["score"] == run["val_score"] == run["validation"]["cross_entropy"]
    latex = harness.export_leaderboard("latex", task="soft", workspace=typed)
    assert "Lower cross-entropy is better." in latex
    assert rf"\textbf{{{best['test_score']:.3f}}}" in latex


@pytest.mark.parametrize("task", COLUMNS)
def test_submissions_and_predictions_score_as_recorded(typed, task):
    harness.ensemble(task, ["tfidf", "majority"], name="both", workspace=typed)
    [row] = harness.thresholds(task, "ensemble/both", workspace=typed).to_dict("records")
    options = {"system": row["system"], "workspace": typed}
    harness.submit(task, typed / "run.zip", **options)
    harness.predict(task, typed / "typed-test.csv", typed / "predicted.csv", **options)
    for file in ("run.zip", "predicted.csv"):
        scores = harness.score(task, typed / file, workspace=typed)
        assert scores[row["metric"]] == pytest.approx(row["test_score"], abs=1e-5)


def test_a_loaded_multi_label_model_returns_lists(typed_once):
    predictions = harness.load("multi", workspace=typed_once).predict(
        ["apple drum tea", "tea cake"]
    )
    assert predictions["label"].tolist() == [["fruit", "music"], []]


def test_a_loaded_pair_model_takes_tuples_and_frames_and_refuses_single_texts(typed_once):
    model = harness.load("pair", workspace=typed_once)
    pairs = list(zip(TEST["first"], TEST["second"], strict=True))
    assert model.predict(pairs)["label"].tolist() == TEST["match"].tolist()
    assert np.array_equal(model.probabilities(TEST), model.probabilities(pairs))
    with pytest.raises(HarnessError, match="text pairs"):
        model.predict(["apple"])


@pytest.mark.parametrize("task", COLUMNS)
def test_error_analysis_scores_as_the_leaderboard_does(typed, task):
    harness.errors(task, "majority", on="test", out=typed / "errors", workspace=typed)
    slices = pd.read_csv(typed / "errors" / "slices.csv")
    expected = harness.leaderboard(task=task, workspace=typed).set_index("system")["test_score"]
    assert slices["score"][0] == pytest.approx(expected["majority"])


def test_a_multi_label_entry_with_a_column_for_each_label(typed):
    entry = TEST[["id", *TOPICS]].assign(music=1)
    entry[::-1].to_csv(typed / "entry.csv", index=False)
    scores = harness.score("multi", typed / "entry.csv", workspace=typed)
    expected = reference.jaccard_score(TEST[list(TOPICS)], entry[list(TOPICS)], average="samples")
    assert scores["jaccard"] == pytest.approx(expected)


def test_a_plugin_of_single_labels_is_refused_by_name(typed):
    with pytest.raises(HarnessError, match="counting does not list 'multi_label'"):
        harness.sweep("multi", arch="counting", workspace=typed)


def test_a_new_scorer_rescores_trained_systems_in_its_own_direction(typed):
    (typed / "scorer.py").write_text(SCORER)
    scorer = f"{typed / 'scorer.py'}:count_errors"
    harness.add_task("multi", scorer=scorer, update=True, workspace=typed)
    rows = harness.leaderboard(task="multi", workspace=typed).set_index("system")
    assert rows.index.tolist() == ["tfidf", "majority"]
    error_rate = TEST[list(TOPICS)].to_numpy().mean()
    assert (
        rows["test_low"]["majority"] < rows["test_score"]["majority"] == pytest.approx(error_rate)
    )
    assert (
        harness.compare("multi", "tfidf", "majority", on="cv", workspace=typed)["verdict"]
        == "better"
    )

    (typed / "scorer.py").write_text(SCORER.replace("return", "return 100 *"))
    rows = harness.leaderboard(task="multi", workspace=typed).set_index("system")
    assert rows["test_score"]["majority"] == pytest.approx(100 * error_rate)


def test_a_search_optimizes_the_scorer(workspace_root, sweep):
    (workspace_root / "scorer.py").write_text(SCORER)
    scorer = f"{workspace_root / 'scorer.py'}:count_errors"
    harness.add_task("toy", scorer=scorer, update=True, workspace=workspace_root)
    [row] = sweep(trials=4).to_dict("records")
    trials = harness.runs("toy", workspace=workspace_root)
    [record] = workspace_root.glob("results/toy/*.record.json")
    best_params = trials["params"][trials["val_score"] == trials["val_score"].min()].tolist()
    assert json.loads(record.read_text())["config"] in best_params
    assert 0 < row["test_score"] < 0.4


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return 1", "both to correct"),
        ("raise KeyError('x')", "failed: KeyError"),
        ("return float('nan') if len(gold) == 80 else (gold == predicted).mean()", "returned nan"),
    ],
)
def test_an_unusable_scorer_is_refused(workspace_root, body, message):
    (workspace_root / "scorer.py").write_text(f"def score(gold, predicted):\n    {body}\n")
    stored = (workspace_root / "tasks" / "toy.toml").read_text()
    with pytest.raises(HarnessError, match=message):
        harness.add_task(
            "toy", scorer=f"{workspace_root}/scorer.py:score", update=True, workspace=workspace_root
        )
    assert (workspace_root / "tasks" / "toy.toml").read_text() == stored


@pytest.mark.parametrize("imbalance", ["weights", "smote"])
def test_a_network_learns_a_relation_that_neither_text_shows(tmp_path, imbalance):
    def build_examples(frame):
        texts = list(map(join_pair, frame["first"], frame["second"]))
        return Examples(texts, (frame["match"] == "same").to_numpy(int))

    data = Data(
        ("no", "yes"),
        "accuracy",
        build_examples(generate_frame(400, 0)),
        build_examples(TEST),
        is_pair=True,
    )
    entry = registry.discover_architectures(harness.Workspace(tmp_path))["bilstm"]
    architecture = Plugin.from_entry(entry).load_architecture()
    config = get_defaults(architecture.space_with(vectors=False)) | {
        "imbalance": imbalance,
        "epochs": 15,
    }
    model = architecture.fit(config, data, 0, lambda *_: None)
    assert data.score(model.probabilities(data.validation.texts)) > 0.9


def test_gold_labels_beside_predictions_are_never_scored(typed):
    probabilities = {"p_different": 0.1, "p_same": 0.9}
    scores = harness.score("pair", TEST.assign(**probabilities), workspace=typed)
    assert scores["accuracy"] == pytest.approx((TEST["match"] == "same").mean())
    for columns in ({"label": "same"}, {"guess": TEST["match"][::-1].values}, probabilities):
        TEST.assign(**columns).to_csv(typed / "entry.csv", index=False)
        with pytest.raises(HarnessError, match="column of gold labels"):
            harness.score("pair", typed / "entry.csv", workspace=typed)
    toy_test = pd.read_csv(typed / "test.csv").assign(p_bad=0.9, p_good=0.1)
    with pytest.raises(HarnessError, match="has the gold labels"):
        harness.score("toy", toy_test, workspace=typed)


def test_reordered_labels_keep_an_entrys_probabilities(typed):
    entry = TEST[["id"]].assign(p_no=0.7, p_yes=0.3)
    expected = harness.score("soft", entry, name="entry", workspace=typed)["cross_entropy"]
    path = typed / "tasks" / "soft.toml"
    assert '["no", "yes"]' in path.read_text()
    path.write_text(path.read_text().replace('["no", "yes"]', '["yes", "no"]'))
    rows = harness.leaderboard(task="soft", workspace=typed).set_index("system")
    assert rows["test_score"]["entry"] == pytest.approx(expected)


def test_an_interval_omits_the_resamples_on_which_the_scorer_has_no_value(workspace_root):
    source = "def score(gold, predicted):\n    is_bad = gold == 'bad'\n"
    source += (
        "    return float('nan') if is_bad.sum() == UNDEFINED else (gold == predicted).mean()\n"
    )
    test = pd.read_csv(workspace_root / "test.csv")
    undefined_count = (test["label"] == "bad").sum() + 1
    (workspace_root / "scorer.py").write_text(
        source.replace("UNDEFINED", f"{undefined_count} and len(gold) == 80")
    )
    options = {"workspace": workspace_root}
    harness.add_task("toy", scorer=f"{workspace_root}/scorer.py:score", update=True, **options)
    scores = harness.score("toy", ["good"] * len(test), name="entry", **options)
    [record] = workspace_root.glob("results/toy/*.record.json")
    assert None in json.loads(record.read_text())["test"]["bootstrap"]
    assert scores["low"] < (test["label"] == "good").mean() < scores["high"] < 1


@pytest.mark.parametrize("name", ["prediction", "answer"])
def test_a_column_that_is_named_as_predictions_is_read(typed_once, name):
    entry = pd.DataFrame(
        {"id": TEST["id"], "text": TEST["text"], "gold": TEST["match"], name: "same"}
    )
    scores = harness.score("pair", entry, workspace=typed_once)
    assert scores["accuracy"] == pytest.approx((TEST["match"] == "same").mean())
    with pytest.raises(HarnessError, match="column of gold labels"):
        harness.score("pair", entry.rename(columns={"gold": "label"}), workspace=typed_once)


def test_an_unnamed_index_is_aligned_if_it_has_the_ids_and_else_must_be_in_order(typed_once):
    shuffled = TEST.sample(frac=1, random_state=0)
    by_id = pd.Series(shuffled["match"].to_numpy(), index=shuffled["id"].to_numpy())
    assert harness.score("pair", by_id, workspace=typed_once)["accuracy"] == 1
    with pytest.raises(HarnessError, match="out of order"):
        harness.score("pair", shuffled["match"], workspace=typed_once)


def test_an_array_is_refused_if_its_column_order_is_ambiguous(tmp_path):
    frame = TEST.assign(label=[2, 10] * 30)
    harness.add_task("t", frame, test=frame, text="text", label="label", workspace=tmp_path)
    with pytest.raises(HarnessError, match="not sorted"):
        harness.score("t", np.tile(np.eye(2), (30, 1)), workspace=tmp_path)


def test_masked_label_is_learnt_from_the_rows_that_have_it(workspace_root, sweep):
    frame = generate_frame(300, seed=0)
    train = [frame[:80], frame[80:].drop(columns="music")]
    harness.add_task("masked", train, test=TEST, **COLUMNS["multi"], workspace=workspace_root)
    sweep("masked", arch="tfidf", trials=1, seeds=1, folds=2)
    harness.thresholds("masked", workspace=workspace_root)
    model = harness.load("masked", "tfidf", workspace=workspace_root)
    predicted = model.probabilities(TEST["text"].tolist())[:, 1] > 0.5
    assert reference.recall_score(TEST["music"], predicted) > 0.9
