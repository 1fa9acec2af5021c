"""Ids, concatenated files, replaced splits, split versions and DataFrames."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import harness
from harness import HarnessError, Workspace
from harness.cli import main
from harness.datasets.hierarchy import Hierarchy
from harness.datasets.overlap import count_overlaps
from harness.datasets.subsets import subsample_task
from harness.datasets.task import load_task
from harness.datasets.task_file import TaskFile
from harness.tables import delimited
from harness.text.mojibake import is_mojibake

CASES = Path(__file__).parents[2] / "cases"
BASE = CASES / "base.csv"
DESCENDING_IDS = list("654321")


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "workspace")


@pytest.fixture
def add_task(workspace):
    def add_and_load(train, name="t", **options):
        options = {"text": "text", "label": "label"} | options
        harness.add_task(name, train, workspace=workspace, **options)
        return load_task(TaskFile.from_name(name, workspace))

    return add_and_load


@pytest.fixture
def update_task(workspace):
    def update_and_load(**options):
        harness.add_task("t", update=True, workspace=workspace, **options)
        return load_task(TaskFile.from_name("t", workspace))

    return update_and_load


@pytest.fixture
def write_version_1_task(workspace):
    def write_and_load(train, extra_lines="", name="t"):
        path = workspace.root / "tasks" / f"{name}.toml"
        path.parent.mkdir(parents=True, exist_ok=True)
        columns = 'format = 1\ntext = "text"\nlabel = "label"'
        path.write_text(f"{columns}\ntrain = {{ file = '{train}' }}\n{extra_lines}\n")
        return load_task(TaskFile.from_name(name, workspace))

    return write_and_load


@pytest.fixture
def write_csv(tmp_path):
    def write_frame(frame, name="frame.csv"):
        frame.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return write_frame


def read_case(name):
    return pd.read_csv(CASES / f"{name}.csv")


def read_files(directory):
    return "".join(path.read_text() for path in directory.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("column", "option"), [("id", None), ("id", "id"), ("nr", "nr"), ("tweet_id", None)]
)
def test_ids_of_only_the_test_file_are_used(add_task, update_task, write_csv, column, option):
    test = write_csv(read_case("test_with_ids").rename(columns={"id": column}))
    assert add_task(BASE, test=test, id=option).test.ids == DESCENDING_IDS
    task = update_task(test_labels=CASES / "test_with_ids_gold.csv")
    assert [task.labels[target] for target in task.test.targets] == ["praise", "complaint"] * 3


def test_explicit_id_overrides_the_detected_one(add_task, update_task, write_csv):
    frame = read_case("test_with_ids").rename(columns={"id": "guid"}).assign(code=list("abcdef"))
    assert add_task(BASE, test=write_csv(frame)).test.ids == DESCENDING_IDS
    assert update_task(id="code").test.ids == list("abcdef")


def test_test_file_is_numbered_only_if_it_cannot_have_ids(add_task, update_task, write_csv):
    frame = read_case("test_with_ids").rename(columns={"id": "nr"})
    task = add_task(CASES / "split_column.csv", test=write_csv(frame[["text"]]))
    assert task.test.ids == list("123456")
    with pytest.raises(HarnessError, match="joined by id"):
        update_task(test_labels=CASES / "test_with_ids_gold.csv")
    with pytest.raises(HarnessError, match=r"no column 'id'.*--id"):
        update_task(test=write_csv(frame, "other.csv"))


def test_gold_labels_stay_attached_only_to_the_same_items(add_task, update_task, write_csv):
    add_task(BASE, test=CASES / "test_with_ids.csv", test_labels=CASES / "test_with_ids_gold.csv")
    frame = read_case("test_with_ids")
    assert update_task(test=write_csv(frame[::-1])).test.targets.tolist() == [0, 1] * 3
    assert not update_task(test=write_csv(frame.assign(text="new"), "new.csv")).test.is_labelled


def test_repeated_train_option_concatenates_the_files(add_task, workspace):
    arguments = ["task", "add", "parts", "--text", "text", "--label", "label"]
    arguments += ["--train", CASES / "part1.csv", "--train", CASES / "part2.csv"]
    result = CliRunner().invoke(main, list(map(str, [*arguments, "--workspace", workspace.root])))
    assert result.exit_code == 0, result.output
    task = load_task(TaskFile.from_name("parts", workspace))
    assert sorted(map(int, task.train.ids + task.validation.ids)) == list(range(1, 41))
    assert task.fingerprint == add_task(BASE).fingerprint


def test_row_order_changes_neither_fingerprint_nor_label_spelling(add_task, update_task, write_csv):
    frame = read_case("base")
    frame.loc[:19, "label"] = frame.label[:20].str.upper()  # both spellings are equally frequent
    task = add_task(write_csv(frame))
    parts = [write_csv(frame[:19:-1], "second.csv"), frame[19::-1]]
    assert update_task(train=parts).fingerprint == task.fingerprint
    assert update_task(train=write_csv(frame[::-1])).fingerprint == task.fingerprint


def test_new_training_file_keeps_the_declared_label_order(write_version_1_task, update_task):
    task = write_version_1_task(BASE, 'labels = ["praise", "complaint"]')
    parts = [CASES / "part1.csv", CASES / "part2.csv"]
    assert update_task(train=parts).fingerprint == task.fingerprint


def test_test_file_replaces_the_rows_of_the_split_column(add_task, update_task):
    old_task = add_task(CASES / "split_column.csv", split_column="split")
    task = update_task(test=CASES / "final_test.csv")
    assert (len(old_task.test.ids), task.test.ids) == (6, ["n1", "n2"])
    assert task.fingerprint == old_task.fingerprint
    assert task.file_summaries[0].replaced_rows == 6


def test_validation_file_replaces_the_rows_of_the_split_column(add_task, update_task):
    frame = read_case("base").assign(split=["train"] * 30 + ["dev"] * 10)
    add_task(frame, split_column="split")
    task = update_task(validation=CASES / "final_test.csv")
    assert (len(task.train.ids), sorted(task.validation.ids)) == (30, ["n1", "n2"])


def test_stored_task_keeps_its_rows_until_a_file_is_attached(write_version_1_task, update_task):
    lines = f"split_column = 'split'\ntest = {{ file = '{CASES / 'final_test.csv'}' }}"
    old_task = write_version_1_task(CASES / "split_column.csv", lines)
    assert len(old_task.test.ids) == len(update_task(metric="macro_f1").test.ids) == 8
    task = update_task(test=CASES / "final_test.csv")
    assert (task.test.ids, task.fingerprint) == (["n1", "n2"], old_task.fingerprint)


def test_replaced_test_share_is_not_trained_on(write_version_1_task, update_task):
    old_task = write_version_1_task(BASE, "test_share = 0.2")
    task = update_task(test=CASES / "final_test.csv")
    assert (task.test.ids, task.fingerprint) == (["n1", "n2"], old_task.fingerprint)


def test_texts_with_equal_tokens_stay_in_one_split(add_task):
    task = add_task(CASES / "retweets.csv")
    assert count_overlaps(task)["validation in train"] == 0
    assert count_overlaps(subsample_task(task, 200, seed=1))["validation in train"] == 0


def test_version_1_split_is_kept_and_shared(write_version_1_task, update_task, add_task):
    task = write_version_1_task(CASES / "retweets.csv")
    assert count_overlaps(task)["validation in train"] > len(task.validation.ids) / 2
    assert update_task(metric="macro_f1").fingerprint == task.fingerprint
    assert add_task(CASES / "retweets.csv", "sibling").fingerprint == task.fingerprint
    assert add_task(CASES / "retweets.csv", "same", stratify="label").spec.split_version == 1


def test_joint_training_excludes_by_tokens_under_version_2(
    add_task, write_version_1_task, write_csv
):
    frame = read_case("base")
    train = write_csv(frame.assign(text="@ann " + frame.text))
    test = write_csv(frame[:10].assign(text="@bob " + frame.text), "test.csv")
    new_tasks = add_task(train, "new1"), add_task(train, "new2", test=test)
    old_tasks = (
        write_version_1_task(train, name="old1"),
        write_version_1_task(train, f"test = {{ file = '{test}' }}", name="old2"),
    )
    expected_texts = set(new_tasks[0].train.texts) - set("@ann " + frame.text[:10])
    assert len(expected_texts) < 32
    assert set(Hierarchy(new_tasks).training_splits[0].texts) == expected_texts
    assert Hierarchy(old_tasks).training_splits[0].texts == old_tasks[0].train.texts


def test_unused_dataframe_columns_are_not_stored(add_task, update_task, workspace):
    frame = read_case("base").assign(email="ann@example.org", language="en")
    add_task(frame)
    assert "example.org" not in read_files(workspace.root)
    with pytest.raises(HarnessError, match=r"'language' is not one of them.*train=frame"):
        update_task(where="language=en")
    assert len(update_task(train=frame, where="language=en").train.ids) == 32


def test_numbered_dataframe_columns_keep_their_indices(add_task, update_task, workspace):
    frame = read_case("base").assign(email="ann@example.org")[["email", "text", "label"]]
    assert add_task(frame, text=1, label=2).fingerprint == add_task(BASE, "file").fingerprint
    assert "example.org" not in read_files(workspace.root)
    with pytest.raises(HarnessError, match="0 is not one of them"):
        update_task(text=0)


def test_invalid_bytes_are_refused_only_in_a_used_dataframe_column(add_task, workspace):
    frame = read_case("base").assign(legacy=lambda frame: frame.text.str.encode("ascii") + b"\xe9")
    with pytest.raises(HarnessError, match=r"train DataFrame 1: .*\\xe9' .* not valid UTF-8"):
        add_task(frame, text="legacy")
    assert not (workspace.root / "tasks").exists()
    assert add_task(frame).fingerprint == add_task(BASE, "file").fingerprint


@pytest.mark.parametrize("role", ["test", "test_labels"])
def test_layout_option_may_apply_to_only_one_of_the_files(add_task, update_task, tmp_path, role):
    files = {"test": CASES / "test_with_ids.csv", "test_labels": CASES / "test_with_ids_gold.csv"}
    workbook_path = tmp_path / "table.xlsx"
    rows = pd.read_csv(files[role], header=None, dtype=str)
    rows.to_excel(workbook_path, sheet_name="Data", header=False, index=False)
    layout = harness.Layout(sheet="Data", delimiter=",")
    assert add_task(BASE, layout=layout, **files | {role: workbook_path}).test.is_labelled
    # The stored options are not checked again, and the stored workbook does not count.
    assert update_task(metric="accuracy").test.is_labelled
    with pytest.raises(HarnessError, match=r"sheet='Data' does not apply to base\.csv"):
        update_task(train=BASE, layout=layout)


def test_dataframe_values_are_exact(add_task):
    ids = [2**63 + 1, 2**63 + 2]
    test = pd.DataFrame({"text": ["a", None]}, index=pd.Index(ids, name="post"))
    gold = pd.DataFrame({"answer": [1e-12, 0.1 + 0.2]}, index=test.index)
    train = read_case("base").assign(label=[1e-12, 0.1 + 0.2] * 20)
    task = add_task(train, test=test, test_labels=gold)
    assert task.labels == ("0.30000000000000004", "1e-12")
    assert (task.test.ids, task.test.texts) == (list(map(str, ids)), ["a", ""])
    assert task.test.targets.tolist() == [1, 0]


@pytest.mark.parametrize("role", ["train", "test", "test_labels"])
def test_gold_labels_are_not_stored_in_committed_files(add_task, workspace, role):
    test = read_case("final_test")
    arguments = {
        "train": {"train": pd.concat([read_case("split_column"), test.assign(split="test")])},
        "test": {"test": test},
        "test_labels": {"test": test[["id", "text"]], "test_labels": test[["id", "label"]]},
    }[role]
    task = add_task(**{"train": CASES / "split_column.csv"} | arguments, split_column="split")
    assert task.test.targets.tolist()[-2:] == [1, 0]
    assert '"label": ' not in read_files(workspace.root / "tasks")
    shutil.rmtree(workspace.private_directory)
    with pytest.raises(HarnessError, match="gold test labels is not committed"):
        harness.show_task("t", workspace=workspace)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "lable"}, "Did you mean 'label'"),
        ({"id": "nr"}, "no column 'nr'"),
        ({"where": "label=praise,complaint,nuetral"}, "no value 'nuetral'"),
        ({"where": "label!=prase"}, "Did you mean 'praise'"),
        ({"stratify": ["label"], "validation": BASE}, "--stratify has no effect"),
        ({"layout": harness.Layout(delimiter=";")}, "need that file too"),
        ({"test": BASE, "layout": harness.Layout(sheet="Data")}, "does not apply to base.csv"),
        ({"validation": [BASE, BASE]}, "more than once"),
        ({"test": pd.DataFrame({"id": ["a", ""], "text": "tea"})}, "empty id"),
        ({"test": pd.DataFrame({"id": [np.float64(2**60)], "text": "tea"})}, "rounded"),
        ({"test": pd.DataFrame({"a_id": [1], "b_id": [2], "text": "tea"})}, "a_id, b_id"),
    ],
)
def test_invalid_arguments_are_refused_and_write_nothing(add_task, workspace, options, message):
    with pytest.raises(HarnessError, match=message):
        add_task(read_case("base"), **options)
    assert not workspace.root.exists()


@pytest.mark.parametrize(
    "text", ["Mädchen", "it’s", "güzel değil", "привет", "中文", "ok 😀", "łza"]
)
def test_mojibake_is_distinguished_from_its_original(text):
    assert is_mojibake(text.encode().decode("latin-1"))
    assert is_mojibake(text.encode().decode("cp1252"))
    assert not is_mojibake(text)


def test_mojibake_is_counted_for_each_split(workspace):
    test = pd.DataFrame({"text": ["MÃ¤dchen", "„groß“", "NÃO", "«\xa0café\xa0»"]})
    summary = harness.add_task(
        "t", BASE, text="text", label="label", test=test, workspace=workspace
    )
    assert [split["mojibake_texts"] for split in summary["splits"].values()] == [0, 0, 1]


def test_adding_a_task_validates_the_training_file_once(workspace_root, write_table, monkeypatch):
    test = write_table(workspace_root / "test.csv", [["text"], ["first text"], ["second text"]])
    validate_table, paths = delimited.validate_table, []

    def record_path(request, source):
        paths.append(request.path)
        return validate_table(request, source)

    monkeypatch.setattr(delimited, "validate_table", record_path)
    harness.add_task("once", BASE, text="text", label="label", test=test, workspace=workspace_root)
    assert paths.count(BASE) == 1


def test_the_first_task_of_a_workspace_can_have_a_scorer_inside_it(tmp_path):
    scorer = tmp_path / "scorer.py"
    scorer.write_text("def score(gold, predicted):\n    return (gold == predicted).mean()\n")
    summary = harness.add_task(
        "first", BASE, text="text", label="label", scorer=f"{scorer}:score", workspace=tmp_path
    )
    assert summary["metric"].startswith("scorer:score@")
