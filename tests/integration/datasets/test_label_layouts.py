"""`task add` reads the layouts of real data sets, or names the option that does."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import harness
from harness import HarnessError
from harness.core.metrics import MASKED
from harness.datasets.labels.formats import LABEL_FORMATS
from harness.datasets.task import load_task
from harness.datasets.task_file import TaskFile

CASES = Path(__file__).parents[2] / "cases"
TEXTS = pd.read_csv(CASES / "texts.csv")["text"].tolist()


@pytest.fixture
def add_task(tmp_path):
    """`train` is a file of `cases`, a table, or the columns to put beside 40 texts."""

    def add_and_load(train, **options):
        if isinstance(train, dict):
            columns = {name: (list(cells) * 40)[:40] for name, cells in train.items()}
            train = pd.DataFrame({"text": TEXTS} | columns)
        if not options.keys() & {"soft_label", "train_labels"}:
            options = {"label": "label"} | options
        train = CASES / train if isinstance(train, str) else train
        harness.add_task("t", train, text="text", **options, workspace=tmp_path)
        return load_task(TaskFile.from_name("t", harness.Workspace(tmp_path)))

    return add_and_load


def get_target(task, index):
    """Return the target of `TEXTS[index]`."""
    [split] = (x for x in (task.train, task.validation) if TEXTS[index] in x.texts)
    return split.targets[split.texts.index(TEXTS[index])].tolist()


def count_rows(task):
    return len(task.train.ids) + len(task.validation.ids)


@pytest.mark.parametrize("options", [{}, {"label": ["praise", "drink", "cold"]}])
def test_label_file_has_a_column_for_each_label(add_task, options):
    task = add_task("texts.csv", train_labels=CASES / "label_columns.csv", **options)
    assert (task.spec.task_type, task.labels) == ("multi_label", ("praise", "drink", "cold"))
    assert get_target(task, 1) == [False, True, True]


def test_label_file_of_unnamed_columns_is_multi_label(add_task, tmp_path):
    path = tmp_path / "labels.csv"
    path.write_text((CASES / "label_columns.csv").read_text().partition("\n")[2])
    assert get_target(add_task("texts.csv", train_labels=path), 1) == [False, True, True]


def test_label_that_a_label_file_lacks_is_not_replaced_by_another(add_task):
    with pytest.raises(HarnessError, match=r"no column 'prase'\. Did you mean 'praise'"):
        add_task("texts.csv", train_labels=CASES / "label_columns.csv", label="prase")


def test_signed_scale_is_in_numeric_order(add_task):
    task = add_task("signed_scale.jsonl", soft_label="label")
    assert task.labels == ("-2", "-1", "0", "1", "2")
    assert get_target(task, 0) == pytest.approx([0.6, 0.1, 0.1, 0.1, 0.1])


@pytest.mark.parametrize(
    ("train", "options", "label_format", "labels"),
    [
        ("vote_counts.jsonl", {"soft_label": "label"}, "counts", "0 1 2"),
        ("hash_joined.csv", {}, "labels", "complaint food praise"),
        ("row_per_annotator.csv", {}, "annotator-rows", "complaint other praise"),
        ("vote_objects.jsonl", {}, "votes", "complaint other praise"),
        ({"label": [f"{n // 5 + 1}.{n % 5 + 1}" for n in range(21)]}, {}, "class", "1.1 1.2 1.3"),
        ({"label": [[0, 1, 2, 3], [1, 2, 3, 4], []]}, {}, "labels", "0 1 2"),
        ({"a": [1, 0, 1], "b": [1, 1, 0]}, {"soft_label": ["a", "b"]}, "votes", "0 1"),
    ],
)
def test_refusal_names_the_format_that_reads_the_file(
    add_task, train, options, label_format, labels
):
    with pytest.raises(HarnessError, match=f"--label-format {label_format}[: ]"):
        add_task(train, **options)
    task = add_task(train, **options, label_format=label_format)
    assert (task.spec.label_format, count_rows(task)) == (label_format, 40)
    assert list(task.labels[:3]) == labels.split()


@pytest.mark.parametrize(
    ("train", "task_type", "labels", "second_target"),
    [
        ("tuple_labels.csv", "multi_label", "0 1 2 3", [False, True, False, False]),
        ("one_item_lists.jsonl", "single_label", "complaint praise", 0),
        ("one_hot_objects.jsonl", "single_label", "complaint praise", 0),
        ("choices_export.jsonl", "multi_label", "complaint food praise", [True, False, False]),
        ({"label": ["+", "-"]}, "single_label", "+ -", 1),
        ({"label": [10, 2, -1]}, "single_label", "-1 2 10", 1),
    ],
)
def test_unambiguous_file_needs_no_option(add_task, train, task_type, labels, second_target):
    task = add_task(train)
    assert (task.spec.task_type, list(task.labels)) == (task_type, labels.split())
    assert (count_rows(task), get_target(task, 1)) == (40, second_target)


def test_declared_format_overrides_the_inferred_one_and_survives_an_update(add_task):
    assert add_task("one_item_lists.jsonl", label_format="labels").spec.task_type == "multi_label"
    task = add_task("one_item_lists.jsonl", label=None, update=True)
    assert task.spec.label_format == "labels"


def test_marker_rows_are_unlabelled_and_counted(add_task, tmp_path):
    test = pd.DataFrame({"text": ["a", "b", "c"], "label": ["praise", "-", "complaint"]})
    task = add_task("no_gold_marker.csv", test=test)
    assert (task.labels, count_rows(task)) == (("complaint", "praise"), 40)
    assert (task.test.texts, task.submitted_items.texts) == (["a", "c"], ["a", "b", "c"])
    files = harness.show_task("t", workspace=tmp_path)["files"]
    assert [(file["unlabelled_rows"], file["filtered_out"]) for file in files] == [(6, 0), (1, 0)]
    assert "-" in add_task("no_gold_marker.csv", label_format="class", update=True).labels


def test_repeated_header_is_skipped(add_task):
    task = add_task("repeated_header.csv", label_separator=";")
    assert (task.labels, count_rows(task)) == (("complaint", "food", "praise"), 40)


@pytest.mark.parametrize("layout", ["rows", "no ids", "label file", "objects"])
def test_each_annotator_gives_one_vote(add_task, layout):
    rows = pd.read_csv(CASES / "row_per_annotator.csv")
    train, options = {
        "rows": (rows, {}),
        "no ids": (rows.drop(columns="id"), {}),
        "label file": ("texts.csv", {"train_labels": rows.drop(columns="text")}),
        "objects": ("vote_objects.jsonl", {}),
    }[layout]
    task = add_task(train, soft_label="label", **options)
    assert (task.labels, count_rows(task)) == (("complaint", "other", "praise"), 40)
    assert get_target(task, 0) == pytest.approx([0, 1 / 3, 2 / 3])


def test_gold_labels_have_a_row_for_each_annotator(add_task):
    test = pd.DataFrame({"id": ["x", "y"], "text": ["one", "two"]})
    gold = pd.DataFrame({"id": list("yxy"), "label": ["other", "praise", "praise"]})
    task = add_task("row_per_annotator.csv", soft_label="label", test=test, test_labels=gold)
    assert (task.test.ids, task.test.targets.tolist()) == (["x", "y"], [[0, 0, 1], [0, 0.5, 0.5]])


def test_label_studio_export_is_read(tmp_path):
    def build_item(text, label):
        result = {"from_name": "tone", "type": "choices", "value": {"choices": [label]}}
        return {"data": {"text": text}, "annotations": [{"completed_by": 1, "result": [result]}]}

    path = tmp_path / "export.json"
    path.write_text(json.dumps(list(map(build_item, TEXTS, ["praise", "complaint"] * 20))))
    summary = harness.add_task("t", path, text="data.text", label="annotations", workspace=tmp_path)
    assert (summary["task_type"], summary["labels"]) == ("single_label", ["complaint", "praise"])


def test_class_of_one_row_is_trained_on(add_task, capsys):
    task = add_task("singleton_class.csv")
    assert (count_rows(task), sorted(np.bincount(task.train.targets))[0]) == (41, 1)
    assert "No validation text is labelled" in capsys.readouterr().err


@pytest.mark.parametrize(("yes", "no"), [("Y", "N"), ("x", ""), ("x", "-"), (True, False)])
def test_indicator_spellings_agree(add_task, yes, no):
    task = add_task({"a": [yes, no, yes, no], "b": [yes, yes, no, no]}, label=["a", "b"])
    targets = [get_target(task, index) for index in range(4)]
    assert targets == [[True, True], [False, True], [True, False], [False, False]]


def test_columns_of_ratings_are_votes(add_task):
    columns = {f"rating_{n}": np.roll([1, 2, 3, 4, 5, 5], n) for n in (1, 2, 3)}
    task = add_task(columns, soft_label=list(columns))
    assert task.labels == tuple("12345")
    assert get_target(task, 0) == pytest.approx([0, 0, 0, 1 / 3, 2 / 3])


def test_percentages_are_shares(add_task):
    task = add_task({"label": [0, 17, 33, 50, 67, 83, 100]}, soft_label="label")
    assert get_target(task, 1) == pytest.approx([0.83, 0.17])


def test_intervals_can_be_declared_classes(add_task):
    task = add_task({"label": ["[0, 10]", "[10, 20]"]}, label_separator="none")
    assert task.labels == ("[0, 10]", "[10, 20]")


@pytest.mark.parametrize("is_concatenated", [False, True])
def test_label_that_a_file_lacks_is_masked(add_task, tmp_path, is_concatenated):
    first = pd.DataFrame({"text": TEXTS[:20], "a": [0, 1] * 10, "b": [1, 1, 0, 0] * 5})
    second = pd.DataFrame({"text": TEXTS[20:], "a": [1, 0] * 10})
    train = pd.concat([first, second]) if is_concatenated else [first, second]
    task = add_task(train, label=["a", "b"], test=second[:4].assign(text=list("wxyz")))
    assert (get_target(task, 0), get_target(task, 20)) == ([0, 1], [1, MASKED])
    for predictions in ({"a": [1, 0, 1, 0], "b": [1, 1, 0, 0]}, {"a": [1, 0, 1, 0]}):
        frame = pd.DataFrame({"id": task.test.ids} | predictions)
        scores = harness.score("t", frame, workspace=tmp_path)
        assert (scores["macro_f1"], scores["micro_f1"], scores["accuracy"]) == (1, 1, 1)


def test_label_column_that_every_file_lacks_is_refused(add_task):
    with pytest.raises(HarnessError, match=r"no column 'jy'\. Did you mean 'joy'"):
        add_task({"anger": [0, 1], "joy": [1, 1]}, label=["anger", "jy"])


def test_gold_labels_may_have_another_format_of_the_type(add_task):
    test = pd.DataFrame({"id": [1, 2], "text": ["x", "y"]})
    gold = pd.DataFrame({"id": [2, 1], "label": ["b", "a,b"]})
    task = add_task({"a": [0, 1], "b": [1, 1]}, label=["a", "b"], test=test, test_labels=gold)
    assert task.test.targets.tolist() == [[True, True], [False, True]]


@pytest.mark.parametrize(
    ("task_type", "name", "labels", "cells", "expected"),
    [
        ("multi_label", "list", ["0", "1"], [[1], [0, 1]], [False, True]),
        ("multi_label", "list", ["a", "b"], [{"a": "", "b": 1}, {"a": 1}], [False, True]),
        ("multi_label", "vector", ["0", "1"], [[0, 1], [1, 0]], [False, True]),
        ("soft_label", "list", ["1", "3"], [[3, 1, 1, 1], [1, 3, 3, 3]], [0.75, 0.25]),
        ("soft_label", "list", ["1", "3"], [{"1": 3, "3": 1}, {"1": 1, "3": 1}], [0.75, 0.25]),
        ("soft_label", "list", ["1", "3"], [{"Ann1": 3, "Ann2": 1}, {"Ann1": 1}], [0.5, 0.5]),
        ("soft_label", "vector", ["0", "1"], [[3, 1], [1, 1]], [0.75, 0.25]),
        ("soft_label", "fraction", ["0", "1"], [0.25, 1], [0.75, 0.25]),
    ],
)
def test_format_2_task_file_keeps_its_meaning(tmp_path, task_type, name, labels, cells, expected):
    (tmp_path / "tasks").mkdir()
    rows = pd.DataFrame({"text": TEXTS, "label": cells * 20})
    rows.to_json(tmp_path / "train.jsonl", orient="records", lines=True)
    (tmp_path / "tasks" / "t.toml").write_text(
        f'format = 2\ntext = "text"\nlabel = "label"\ntask_type = "{task_type}"\n'
        f'label_format = "{name}"\nlabels = {labels}\ntrain = {{ file = "../train.jsonl" }}\n'
    )
    task = load_task(TaskFile.from_name("t", harness.Workspace(tmp_path)))
    assert get_target(task, 0) == expected


def test_docs_list_every_format():
    page = (Path(__file__).parents[3] / "docs" / "task-types.md").read_text("utf-8")
    rows = [line.split(" | ")[:2] for line in page.splitlines() if line.startswith("| `")]
    assert all([f"| `{x.name}`", f"`{x.task_type}`"] in rows for x in LABEL_FORMATS.values())
