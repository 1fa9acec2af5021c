"""Adding multi-label, soft-label and pair tasks, grouped splits, and labels in other files."""

import json
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import harness
from harness import HarnessError
from harness.datasets.folds import make_folds
from harness.datasets.hierarchy import Hierarchy
from harness.datasets.subsets import subsample_task
from harness.datasets.task import load_task
from harness.datasets.task_file import TaskFile

CASES = Path(__file__).parents[2] / "cases"
LABELS = ["anger", "fear", "joy"]
LABEL_SETS = [
    [label for label, step in zip(LABELS, (2, 10, 3), strict=True) if row % step == 0]
    for row in range(100)
]
TEXTS = [f"text {chr(97 + row // 26)}{chr(97 + row % 26)}x" for row in range(100)]


@pytest.fixture
def add_task(tmp_path, write_table):
    """Writes each argument that is a list of rows to a file, and returns the loaded task."""

    def add_and_load(**arguments):
        for role, rows in arguments.items():
            if role.startswith(("train", "validation", "test")) and isinstance(rows, list):
                arguments[role] = write_table(tmp_path / f"{role}.csv", rows)
        defaults = {"text": "text"} | ({} if "soft_label" in arguments else {"label": "label"})
        harness.add_task("t", **defaults | arguments, workspace=tmp_path)
        return load_task(TaskFile.from_name("t", harness.Workspace(tmp_path)))

    return add_and_load


def build_rows(cells):
    return [("text", "label"), *zip(TEXTS, cells, strict=False)]


def get_targets_by_text(task):
    splits = (task.train, task.validation)
    return {
        t: y for split in splits for t, y in zip(split.texts, split.targets.tolist(), strict=True)
    }


@pytest.mark.parametrize("form", ["columns", "delimited", "json", "python"])
def test_multi_label_forms_give_one_task(add_task, form):
    indicators = [[int(label in labels) for label in LABELS] for labels in LABEL_SETS]
    columns = [
        ("text", *LABELS),
        *([text, *row] for text, row in zip(TEXTS, indicators, strict=True)),
    ]
    arguments = {
        "columns": {"train": columns, "label": LABELS},
        "delimited": {"train": build_rows(map(";".join, LABEL_SETS)), "label_separator": ";"},
        "json": {"train": build_rows(map(json.dumps, LABEL_SETS))},
        "python": {"train": build_rows(map(repr, LABEL_SETS))},
    }
    task = add_task(**arguments[form])
    assert (task.spec.task_type, list(task.labels)) == ("multi_label", LABELS)
    assert get_targets_by_text(task) == dict(zip(TEXTS, indicators, strict=True))
    assert task.validation.targets[:, 1].sum() == 2, "a fifth of the rarest label"
    assert [task.train.targets[fold.rows, 1].sum() for fold in make_folds(task.train, 4)] == [2] * 4


def test_lists_in_either_order_are_the_same_labels(add_task):
    task = add_task(train=CASES / "label_lists.jsonl")
    assert task.labels == ("complaint", "food", "praise")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["a", "b", "a,b"] * 9, "--label-separator ','"),
        ([f"{row / 7:.2f}" for row in range(100)], "regression is not supported"),
        (["[3, 4, 5, 6, 7]", "[]"] * 9, "spans are not supported"),
        (['["YES", "NO", "NO"]', '["NO", "NO", "NO"]'] * 9, "--soft-label"),
        (['["joy"]', '["fear"]'] * 9 + ['["joy."]'], "nearly equal"),
        (["[[0, 4]]", "[]"] * 9, "Spans"),
        (['["O", "O", "B-PER"]'] * 9, "a tag for each token"),
    ],
)
def test_unsupported_or_ambiguous_labels_are_refused_by_name(add_task, cells, message):
    with pytest.raises(HarnessError, match=message):
        add_task(train=build_rows(cells))


def test_a_compound_label_can_be_declared_one_class(add_task):
    task = add_task(train=build_rows(["a", "b", "a,b"] * 9), label_separator="none")
    assert task.labels == ("a", "a,b", "b")


def test_an_indicator_other_than_0_or_1_is_refused_with_its_line(add_task):
    rows = [("text", "a", "b"), *((text, 1, 0) for text in TEXTS[:9]), ("odd", 2, 0)]
    with pytest.raises(HarnessError, match=r"line 11: .* other than 0 and 1"):
        add_task(train=rows, label=["a", "b"])


def test_votes_become_distributions_ranked_by_cross_entropy(add_task):
    task = add_task(train=build_rows(["no,no,yes,no", "yes,yes"] * 10), soft_label="label")
    assert (task.labels, task.metric) == (("no", "yes"), "cross_entropy")
    assert get_targets_by_text(task)[TEXTS[0]] == [0.75, 0.25]


def test_a_pair_keeps_both_texts(add_task):
    rows = [
        ("a", "b", "label"),
        ("", "alone", "x"),
        *((text, "same", "xy"[i % 2]) for i, text in enumerate(TEXTS)),
    ]
    pairs = set(map(harness.split_pair, get_targets_by_text(add_task(train=rows, text=["a", "b"]))))
    assert pairs == {("", "alone"), *((text, "same") for text in TEXTS)}


def test_a_group_stays_on_one_side_of_splits_folds_and_subsets(add_task):
    generator = random.Random(0)
    authors = [f"u{generator.randrange(25)}" for _ in TEXTS]
    rows = [
        (text, generator.choice("ab"), author) for text, author in zip(TEXTS, authors, strict=True)
    ]
    rows.append((TEXTS[0].upper(), "a", "another author of the first text"))
    task = add_task(train=[("text", "label", "author"), *rows], group="author")
    subset, folds = subsample_task(task, 60, seed=1), make_folds(task.train, 5)
    sides = [(task.train, task.validation), (subset.train, subset.validation)]
    sides += [
        (fold.held_out.remove_from(task.train), task.train.select_rows(fold.rows)) for fold in folds
    ]
    assert len(folds) == 5
    for training, held_out in sides:
        assert training.groups and held_out.groups
        assert set(training.groups).isdisjoint(held_out.groups)
        assert set(map(str.lower, training.texts)).isdisjoint(map(str.lower, held_out.texts))


def test_labels_on_the_lines_of_a_parallel_file(add_task):
    task = add_task(train=CASES / "lines_text.txt", train_labels=CASES / "lines_labels.txt")
    targets = get_targets_by_text(task)
    assert len(targets) == 40
    assert task.labels[targets["the tea was cold"]] == "complaint"


def test_lines_with_commas_are_neither_columns_nor_ids(add_task, tmp_path):
    (tmp_path / "texts.txt").write_text("".join(f"well, {text}\n" for text in TEXTS[:20]))
    (tmp_path / "labels.txt").write_text("1,2\n2,3\n" * 10)
    task = add_task(
        train=tmp_path / "texts.txt", train_labels=tmp_path / "labels.txt", label_separator=","
    )
    assert get_targets_by_text(task)[f"well, {TEXTS[1]}"] == [False, True, True]


def test_labels_are_joined_by_id_in_any_order(add_task):
    labels = [(f"{row}.0", "ab"[row % 2]) for row in range(20)]
    task = add_task(
        train=[("id", "text"), *enumerate(TEXTS[:20])],
        train_labels=[("id", "label"), *reversed(labels)],
        validation=[("id", "text"), (1, "one"), (2, "two")],
        validation_labels=[(2, "a"), (1, "b")],
    )
    expected = {text: row % 2 for row, text in enumerate(TEXTS[:20])} | {"one": 1, "two": 0}
    assert get_targets_by_text(task) == expected


def test_a_label_file_of_another_length_is_refused(add_task):
    with pytest.raises(HarnessError, match=r"39 rows and no ids.* 40 texts"):
        add_task(
            train=CASES / "lines_text.txt",
            train_labels=[["praise"], ["complaint"]] * 19 + [["praise"]],
        )


@pytest.mark.parametrize("test", [CASES / "test_placeholder_labels.csv", build_rows(["0"] * 30)])
def test_placeholder_test_labels_make_an_unlabelled_test_set(add_task, test):
    task = add_task(train=CASES / "train_01.csv", test=test)
    assert len(task.test.texts) in (6, 30)
    assert not task.test.is_labelled


def test_real_labels_that_overwrite_placeholders_are_read(add_task, tmp_path, write_table):
    add_task(train=CASES / "train_01.csv", test=build_rows(["?"] * 4))
    write_table(tmp_path / "test.csv", build_rows("0110"))
    assert harness.show_task("t", workspace=tmp_path)["splits"]["test"]["labels"] == {
        "0": 2,
        "1": 2,
    }


def test_a_label_that_only_validation_has_is_located(add_task):
    with pytest.raises(HarnessError, match=r"validation_new_label\.csv, line \d+: the label"):
        add_task(train=CASES / "base.csv", validation=CASES / "validation_new_label.csv")


@pytest.mark.parametrize("has_upper_level", [False, True])
def test_a_filter_applies_to_gold_labels(add_task, has_upper_level):
    levels = [("OFF", "a"), ("OFF", "b"), ("NOT", "NONE")] * 10
    rows = [
        (row, text, *level) for row, (text, level) in enumerate(zip(TEXTS, levels, strict=False))
    ]
    gold = [("id", "level_1", "label"), *((row, *level) for row, level in enumerate(levels[:6]))]
    task = add_task(
        train=[("id", "text", "level_1", "label"), *rows],
        test=[("id", "text"), *enumerate(TEXTS[50:56])],
        test_labels=gold if has_upper_level else [(row[0], row[2]) for row in gold],
        where="level_1=OFF",
    )
    assert task.test.ids == ["0", "1", "3", "4"]
    assert np.array_equal(task.test.targets, [0, 1, 0, 1])
    assert task.submission_items.ids == list("012345"), "gold labels do not shape a submission"


def test_a_new_separator_keeps_a_soft_label_task_soft(add_task, tmp_path):
    add_task(train=build_rows(['["no", "yes"]', '["yes"]'] * 10), soft_label="label")
    summary = harness.add_task("t", label_separator=";", update=True, workspace=tmp_path)
    assert summary["task_type"] == "soft_label"


def test_new_training_texts_do_not_inherit_the_labels_of_the_old_lines(
    add_task, tmp_path, write_table
):
    add_task(train=CASES / "lines_text.txt", train_labels=CASES / "lines_labels.txt")
    other_texts = write_table(tmp_path / "other.csv", [("text",), *zip(TEXTS[:40])])
    with pytest.raises(HarnessError, match="label"):
        harness.add_task("t", other_texts, update=True, workspace=tmp_path)


def test_the_training_file_decides_how_test_cells_are_read(add_task):
    train = build_rows(["[0, 1, 2]", "[3, 0, 0]"] * 10)
    task = add_task(train=train, test=build_rows(["[0, 0, 3]", "[1, 1, 0]"]), soft_label="label")
    assert task.test.targets.tolist() == [[0, 0, 1], [0.5, 0.5, 0]]


@pytest.mark.parametrize(
    ("cell", "message"), [("", "is empty"), ("[1]", "a number for each label")]
)
def test_a_cell_that_is_not_a_vector_like_the_others_is_refused(add_task, cell, message):
    train = build_rows(["[0, 1, 1]", "[1, 0, 0]"] * 10)
    with pytest.raises(HarnessError, match=f"test.csv, line 3: .*{message}"):
        add_task(train=train, test=build_rows(["[0, 0, 1]", cell]))


def test_an_unannotated_row_among_indicators_is_refused(add_task):
    rows = [("text", "a", "b"), *((text, 1, 0) for text in TEXTS[:9]), ("odd", "", "")]
    with pytest.raises(HarnessError, match="line 11: the label is empty"):
        add_task(train=rows, validation=rows[:3], label=["a", "b"])


def test_joint_levels_of_two_types_share_a_split_and_hold_out_groups(tmp_path, write_table):
    rows = [
        (text, "ab"[row % 2], json.dumps(LABEL_SETS[row]), row % 23)
        for row, text in enumerate(TEXTS)
    ]
    path = write_table(tmp_path / "train.csv", [("text", "top", "fine", "author"), *rows])
    workspace = harness.Workspace(tmp_path)
    tasks = []
    for name, options in {"top": {}, "fine": {}, "other": {"stratify": "fine"}}.items():
        label = "top" if name == "top" else "fine"
        harness.add_task(
            name, path, text="text", label=label, group="author", **options, workspace=workspace
        )
        tasks.append(load_task(TaskFile.from_name(name, workspace)))
    top, fine, other = tasks
    assert set(top.validation.texts) == set(fine.validation.texts) != set(other.validation.texts)
    half = other.validation.select_rows(range(0, len(other.validation.texts), 2))
    top_training, _ = Hierarchy((top, replace(other, validation=half))).training_splits
    assert set(top.train.groups) & set(half.groups)
    assert set(top_training.groups).isdisjoint(half.groups)


def test_unscored_gold_rows_are_filtered_out(add_task):
    task = add_task(
        train=[("text", "a", "b"), *((text, row % 2, 1) for row, text in enumerate(TEXTS[:20]))],
        test=[("id", "text"), (7, "scored"), (8, "unscored")],
        test_labels=[("id", "a", "b"), (7, 0, 1), (8, -1, -1)],
        label=["a", "b"],
        where="a!=-1",
    )
    assert (task.test.ids, task.submission_items.ids) == (["7"], ["7", "8"])


def test_spaces_around_a_header_are_not_part_of_its_label(add_task):
    rows = [("text", " a", "b "), *((text, row % 2, 1) for row, text in enumerate(TEXTS[:20]))]
    assert add_task(train=rows, label=["a", "b"]).labels == ("a", "b")
