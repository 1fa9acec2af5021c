"""Each label format is chosen where it alone fits, and reads back what was written in it."""

import json
import random
import re
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.datasets.labels.cells import LabelCell
from harness.datasets.labels.formats import LABEL_FORMATS, list_format_names
from harness.datasets.labels.inference import LabelRequest, choose_label_format
from harness.datasets.labels.targets import encode_targets, infer_labels
from harness.datasets.rows import DatasetRow, RowOrigin, merge_repeated_rows
from harness.datasets.task_file import TaskSpec
from harness.utils.errors import HarnessError

HARD = [*list_format_names("single_label", "multi_label"), "probabilities"]
SOFT = list_format_names("soft_label")


def build_rows(cells):
    """A cell is a string, or a list of the cells of one item's rows."""
    pairs = [
        (i, x) for i, cell in enumerate(cells) for x in ([cell] if type(cell) is str else cell)
    ]
    path, splits = Path("train.csv"), ("train", "train")
    return [
        DatasetRow(path, RowOrigin(0, line), str(i), True, f"text {i}", cell, *splits, (), True)
        for line, (i, cell) in enumerate(pairs, start=1)
    ]


def read_column(cells, formats, separator=None):
    """Return the format's name, and each item's labels with their non-zero values."""
    rows = build_rows(cells)
    label_format, separator = choose_label_format(rows, LabelRequest(formats, separator))
    spec = TaskSpec(
        text="text",
        label="label",
        train={"file": "train.csv"},
        task_type=label_format.task_type,
        label_format=label_format.name,
        label_separator=separator,
    )
    rows = merge_repeated_rows(rows) if spec.merges_rows else rows
    labels = infer_labels(rows, spec)
    targets = encode_targets(rows, spec, labels).tolist()
    if spec.task_type == "single_label":
        return label_format.name, [{labels[index]: 1} for index in targets]
    items = (zip(labels, target, strict=True) for target in targets)
    return label_format.name, [{x: value for x, value in item if value} for item in items]


@pytest.mark.parametrize(
    "cell",
    [
        "joy,mild anger",
        " joy , mild anger,",
        '["joy", "mild anger"]',
        "['joy', 'mild anger']",
        "('joy', 'mild anger')",
        "['joy' 'mild anger']",
        "[joy, mild anger]",
        "{'joy', 'mild anger'}",
        '{"choices": ["joy", "mild anger"]}',
        '[{"id": 7, "result": [{"type": "choices", "value": {"choices": ["joy", "mild anger"]}}]}]',
        '{"joy": 1, "fear": 0, "mild anger": "1.0"}',
        '{"joy": true, "fear": false, "mild anger": "yes"}',
        '{"joy": "Y", "fear": "N", "mild anger": "y"}',
        '{"joy": "x", "fear": "", "mild anger": "1"}',
    ],
)
def test_label_set_forms_agree(cell):
    _, [labels] = read_column([cell], list_format_names("multi_label"), ",")
    assert labels == {"joy": 1, "mild anger": 1}


@given(st.lists(st.text("ab ,'\"[é", min_size=1).map(str.strip).filter(bool), unique=True))
def test_any_label_survives_json_and_python_lists(labels):
    assert LabelCell(json.dumps(labels)).members == LabelCell(repr(labels)).members == labels


@pytest.mark.parametrize(
    ("cells", "expected_format", "expected"),
    [
        (["[4, 27]", "[ 0  1]", "[]", ""], "labels", [["4", "27"], ["0", "1"], [], []]),
        (["[0, 1]", "[1]"], "labels", [["0", "1"], ["1"]]),
        (["[0, 1, 2, 3]", "[1]", "[2, 5]"], "labels", [["0", "1", "2", "3"], ["1"], ["2", "5"]]),
        (['["a"]', '["b"]', ""], "labels", [["a"], ["b"], []]),
        (["[0, 1, 1]", "[0, 0, 0]"], "indicators", [["1", "2"], []]),
        (["[0, 1]", "[1, 1]"], "indicators", [["1"], ["0", "1"]]),
        (["[0, 1]", "[1, 0]"], "one-hot", [["1"], ["0"]]),
        (['["a"]', "b"], "one-item", [["a"], ["b"]]),
        (["[deleted]", "(0, 10]"], "class", [["[deleted]"], ["(0, 10]"]]),
        (["good", "very good", "not good"], "class", [["good"], ["very good"], ["not good"]]),
        (["a/b", "a/c"], "class", [["a/b"], ["a/c"]]),
        (["C", "C#", "C++"], "class", [["C"], ["C#"], ["C++"]]),
    ],
)
def test_the_only_fitting_format_is_chosen(cells, expected_format, expected):
    name, targets = read_column(cells, HARD)
    assert (name, list(map(list, targets))) == (expected_format, expected)


@pytest.mark.parametrize(
    "cells",
    [
        ['{"0": 0.75, "1": 0.25}', '{"0": 0, "1": 1}'],
        ['{"0": 3, "1": 1}', '{"1": 4}'],
        ['{"0": "75%", "1": "25%"}', '{"0": "", "1": "100%"}'],
        ["[0.75, 0.25]", "[0, 1]"],
        ["0.75;0.25", "0;1"],
        ["[3, 1]", "[0, 4]"],
        ["0.25", "1"],
        ["0,25", "1"],
        ["25", "100"],
        ["0,0,1,0", "1,1,1,1"],
        ["0 0 1 0", "1 1 1 1"],
        ["[0, 0, 1, 0]", "[1, 1]"],
        ["[0, 0, 1, 0]", '[1, "-"]'],
        [["0", "0", "1", "0"], ["1", "1"]],
    ],
)
def test_distribution_forms_agree(cells):
    assert read_column(cells, SOFT)[1] == [{"0": 0.75, "1": 0.25}, {"1": 1}]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ('["YES", "NO", "NO", "NO"]', {"YES": 0.25, "NO": 0.75}),
        ('{"a": "YES", "b": "NO", "c": ""}', {"YES": 0.5, "NO": 0.5}),
        ('["-", "-"]', {"-": 1}),
        ('{"Ann1": "3", "Ann4": "5"}', {"3": 0.5, "5": 0.5}),
        ('{"label": ["a", "b"], "annotator_id": [7, 8]}', {"a": 0.5, "b": 0.5}),
    ],
)
def test_annotators_never_become_classes(cell, expected):
    assert read_column([cell], SOFT) == ("votes", [expected])


def test_numbered_classes_with_equal_sums_are_not_annotators():
    cells = ['{"class_1": 3, "class_2": 1}', '{"class_1": 1, "class_2": 3}']
    assert read_column(cells, SOFT)[0] == "counts"


def test_mostly_unanimous_votes_are_not_counts():
    _, targets = read_column(["1,1,1"] * 19 + ["0,1,0"], SOFT)
    assert targets[-1] == pytest.approx({"0": 2 / 3, "1": 1 / 3})


@pytest.mark.parametrize(
    ("cells", "formats", "message"),
    [
        (["3.3", "0.5"], SOFT, "In doubt because the cells are single numbers"),
        (['{"a": 0.2, "b": 0.3}'], SOFT, "line 1: .* sums to 0.5"),
        (["[]"], SOFT, "sums to 0"),
        (["[[0, 4]]"], SOFT, "Spans"),
        (['[{"start": 0, "end": 4, "label": "PER"}]', "[]"], HARD, "Spans"),
        (['[{"label": ["a", "b"]}, {"label": ["a"]}]'], SOFT, "several labels from each annotator"),
        (["[3, 1, 0]", "[0, 2, 1]"], SOFT, "(?s)counts: 2 soft-label texts, with 3 .*votes: .*4 l"),
        (["[3, 1, 0]"] * 9 + ["[0, 0, 0]"], ["counts"], "line 10: .* sums to 0"),
        (["0", "1", "2", "-1"], HARD, "-1 may stand for no label"),
        (["[0.2, 0.8]", "[0.3, 0.7]", '["#DIV/0!", 1]'], SOFT, "line 3: .* a number for each"),
        ([*["17", "83"] * 9, "about 17"], SOFT, "line 19: the label 'about 17'"),
        (['{"a": 0, "b": 1}', '{"a": "-", "b": "-"}'], ["indicators"], "line 2: .* has no value"),
        (["a", "b"], ["share"], "line 1: the label 'a' is not a number from 0 to 1"),
        ([f"id{number}" for number in range(30)], HARD, "a label of their own"),
    ],
)
def test_invalid_or_ambiguous_column_is_refused(cells, formats, message):
    with pytest.raises(HarnessError, match=message):
        read_column(cells, formats)


def write_list(items, generator):
    """Return `items` in a randomly chosen syntax."""
    items = [int(item) if re.fullmatch(r"-?\d+", str(item)) else item for item in items]
    syntax = generator.choice([json.dumps, repr, lambda x: repr(tuple(x)), *",;|#"])
    return syntax.join(map(str, items)) if isinstance(syntax, str) else syntax(items)


def write_vector(labels, values, generator):
    is_positional = labels == list(map(str, range(len(labels)))) and generator.random() < 0.7
    if is_positional:
        return write_list(values, generator)
    return json.dumps(dict(zip(labels, values, strict=True)))


def write_cell(name, labels, votes, generator):
    """Return the cell of an item with `votes` in the format `name`, and its expected target."""
    counts = Counter(votes)
    shares = {label: count / len(votes) for label, count in counts.items()}
    first, present = {votes[0]: 1}, dict.fromkeys(votes, 1)
    yes, no = generator.choice([(1, 0), (True, False), (1.0, 0.0)])
    annotators = generator.choice([[f"Ann{i}" for i in range(9)], list("abcdefghi"), None])

    def write_values(target, absent=0):
        values = [(yes if no is absent else target[x]) if x in target else absent for x in labels]
        return write_vector(labels, values, generator)

    match name:
        case "class":
            return votes[0], first
        case "one-item":
            return json.dumps(votes[:1]), first
        case "one-hot":
            return write_values(first, no), first
        case "labels":
            return write_list(list(present), generator), present
        case "marks":
            return json.dumps({x: "x" if x in present else "" for x in labels}), present
        case "indicators":
            return write_values(present, no), present
        case "label-rows":
            return list(present), present
        case "probabilities":
            return write_vector(labels, [shares.get(x, 0.0) for x in labels], generator), shares
        case "counts":
            return write_vector(labels, [counts[x] for x in labels], generator), shares
        case "share" | "percent":
            return repr(shares.get("1", 0) * (100 if name == "percent" else 1)), shares
        case "votes" if annotators:
            return json.dumps(dict(zip(annotators, votes, strict=False))), shares
        case "votes":
            return write_list(votes, generator), shares
        case "annotator-rows":
            return votes, shares


LABEL_NAMES = [
    list("012345"),
    list("123456"),
    ["-2", "-1", "0", "1", "2", "10"],
    ["yes", "no", "mild anger", "Sci/Tech", "1.1", "é"],
]


@pytest.mark.parametrize("name", LABEL_FORMATS)
def test_random_targets_are_read_exactly_or_refused_with_their_format(name):
    task_type = LABEL_FORMATS[name].task_type
    for seed in range(60):
        generator = random.Random(seed)
        labels = generator.choice(LABEL_NAMES)[: generator.randint(2, 6)]
        labels = ["0", "1"] if name in ("share", "percent") else labels
        sizes = generator.choice([[2], [3], [5], [2, 3, 4], [1, 2, 3, 7]])
        weights = [generator.uniform(0.3, 1) for _ in labels]
        items = [generator.choices(labels, weights, k=generator.choice(sizes)) for _ in range(40)]
        # Equal seeds give all cells of the column the same syntax.
        written = (write_cell(name, labels, votes, random.Random(seed + 1)) for votes in items)
        cells, expected = zip(*written, strict=True)
        try:
            actual_name, targets = read_column(cells, SOFT if task_type == "soft_label" else HARD)
        except HarnessError as error:
            assert f"--label-format {name}" in str(error), seed
            actual_name, targets = read_column(cells, [name])
        assert LABEL_FORMATS[actual_name].task_type == task_type, (seed, cells[:3])
        assert targets == [pytest.approx(target) for target in expected], (seed, cells[:3])
