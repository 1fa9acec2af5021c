"""The API as a notebook uses it: values in memory, repeated calls and mistyped arguments."""

import inspect

import numpy as np
import pandas as pd
import pytest

import harness
from harness import HarnessError

API_FUNCTIONS = [
    function
    for function in (getattr(harness, name) for name in harness.__all__)
    if getattr(function, "__module__", "").startswith("harness.api.")
]


@pytest.mark.parametrize("function", API_FUNCTIONS, ids=lambda function: function.__name__)
def test_every_parameter_refuses_a_wrong_type(function, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parameters = inspect.signature(function).parameters
    required = {name: "x" for name, item in parameters.items() if item.default is item.empty}
    for name in parameters:
        with pytest.raises(HarnessError, match=f"Invalid {name} of type object.*: expected "):
            function(**required | {name: object()})
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"task": pd.DataFrame({"text": ["a"]})}, "task of type DataFrame: expected str or a list"),
        ({"task": ["toy", 3]}, "task of type list"),
        ({"task": "toy", "seeds": True}, "seeds of type bool"),
        ({"task": "toy", "test": "no"}, "test of type str"),
        ({"task": "toy", "seed": 1}, "no option 'seed'. Did you mean 'seeds'"),
        ({}, "missing a required argument: 'task'"),
    ],
)
def test_an_invalid_call_names_its_cause(arguments, message):
    with pytest.raises(HarnessError, match=message):
        harness.sweep(**arguments)


def test_numpy_and_pandas_values_are_accepted(swept):
    board = harness.leaderboard(task=pd.Series(["toy"]), check=np.False_, workspace=swept)
    assert set(board["system"]) == {"counting", "majority"}
    assert len(harness.mistakes("toy", np.int64(2), workspace=swept)) == 2


def test_leaderboard_takes_a_format(swept):
    expected = harness.export_leaderboard("latex", columns="test_f1", workspace=swept)
    assert harness.leaderboard(format="latex", columns="test_f1", workspace=swept) == expected


def test_predict_labels_a_frame_or_a_list_like_the_file(swept):
    harness.predict("toy", swept / "test.csv", swept / "file.csv", workspace=swept)
    expected = pd.read_csv(swept / "file.csv")
    frame = pd.read_csv(swept / "test.csv").rename(columns={"text": "body"})
    options = {"text": "body", "id": "id", "workspace": swept}
    pd.testing.assert_frame_equal(harness.predict("toy", frame, **options), expected, atol=1e-6)
    assert harness.predict("toy", frame, swept / "frame.csv", **options)["rows"] == len(frame)
    assert (swept / "frame.csv").read_text() == (swept / "file.csv").read_text()
    labels = harness.predict("toy", list(frame["body"]), workspace=swept)["label"]
    assert labels.tolist() == expected["label"].tolist()


def test_score_takes_predictions_in_any_container(swept):
    frame = harness.predict("toy", pd.read_csv(swept / "test.csv"), id="id", workspace=swept)
    frame.to_csv(swept / "file.csv", index=False)
    expected = harness.score("toy", swept / "file.csv", workspace=swept)["macro_f1"]
    shuffled = frame.sample(frac=1, random_state=0)
    for predictions in (
        shuffled,
        shuffled.set_index("id")["label"],
        frame.drop(columns="id"),
        frame.drop(columns="label"),
        list(frame["label"]),
        frame[["p_bad", "p_good"]].to_numpy(),
    ):
        assert harness.score("toy", predictions, workspace=swept)["macro_f1"] == expected
    with pytest.raises(HarnessError, match=r"has 2 predictions and no ids.* 80 texts"):
        harness.score("toy", ["good", "bad"], workspace=swept)


def test_integer_labels_come_back_as_integers(workspace_root, sweep, reviews):
    frame = pd.DataFrame(reviews(100, labels=(-1, 10)), columns=["id", "text", "stars"])
    harness.add_task("stars", frame, text="text", label="stars", workspace=workspace_root)
    sweep("stars", trials=1, seeds=1)
    model = harness.load("stars", workspace=workspace_root)
    assert model.predict(["awful", "lovely"])["label"].tolist() == [-1, 10]
    assert repr(model) == "Classifier(system='counting', labels=[-1, 10])"


def test_adding_a_task_again_changes_nothing(tmp_path, reviews):
    train, test = (pd.DataFrame(reviews(60, n), columns=["id", "text", "label"]) for n in (0, 1))
    options = {"text": "text", "label": "label", "workspace": tmp_path}
    first = harness.add_task("mine", train, test=test, **options)
    assert harness.add_task("mine", train, test=test, **options) == first
    harness.add_task("mine", metric="accuracy", update=True, workspace=tmp_path)
    assert harness.add_task("mine", train, test=test, **options)["metric"] == "accuracy"
    for changes in (
        {"train": train[1:]},
        {"test": test.assign(label=test["label"][::-1].array)},
        {"metric": "macro_f1"},
    ):
        with pytest.raises(HarnessError, match="exists, with other data"):
            harness.add_task("mine", **{"train": train, "test": test} | changes, **options)
