import pandas as pd
import pytest

import harness
from harness import HarnessError, Workspace
from harness.datasets.task import load_task
from harness.datasets.task_file import TaskFile
from harness.storage import registry

HEADER = ("id", "text", "label")


@pytest.fixture
def add_task(tmp_path, write_table):
    def add_task(rows, name="mine", header=HEADER, **options):
        path = write_table(tmp_path / "rows.csv", [header, *rows] if header else rows)
        options = {"text": "text", "label": "label"} | options
        return harness.add_task(name, path, workspace=tmp_path, **options)

    return add_task


def get_split_sizes(summary):
    return [split["rows"] for split in summary["splits"].values()]


def test_every_row_is_counted_with_the_empty_and_repeated_ones(add_task, reviews):
    rows = [
        *((i, f"{text} {i}", label) for i, text, label in reviews(96)),
        ("a", "", "bad"),
        ("b", "NA", "bad"),
        ("c", "Tea", "good"),
        ("d", "tea", "good"),
    ]
    summary = add_task(rows)
    assert get_split_sizes(summary) == [80, 20, 0]
    assert sum(split["empty_texts"] for split in summary["splits"].values()) == 1
    assert sum(split["repeated_texts"] for split in summary["splits"].values()) == 1
    assert summary["overlap"]["validation in train"] == 0


def test_formatting_variants_and_dataframes_give_the_same_task(add_task, reviews, tmp_path):
    rows = reviews(50)
    clean = add_task(rows)["fingerprint"]
    lines = ["My reviews", "", " ID ;Text; LABEL"]
    lines += [
        f"{i};{text}; {label.upper() if i.endswith('7') else label}" for i, text, label in rows
    ]
    (tmp_path / "saved.csv").write_bytes("\r\n".join(lines).encode("utf-16"))
    for name, table in {
        "saved": tmp_path / "saved.csv",
        "frame": pd.DataFrame(rows, columns=HEADER),
    }.items():
        summary = harness.add_task(name, table, text="text", label="label", workspace=tmp_path)
        assert summary["fingerprint"] == clean
    assert add_task(rows, "bare", header=None, text=1, label=2)["fingerprint"] == clean


def test_a_split_column_is_followed(add_task, reviews):
    splits = ["train"] * 30 + ["Dev"] * 12 + ["test"] * 8
    rows = [(*row, split) for row, split in zip(reviews(50), splits, strict=True)]
    assert get_split_sizes(add_task(rows, header=(*HEADER, "part"), split_column="part")) == [
        30,
        12,
        8,
    ]


def test_levels_of_a_hierarchy_share_one_split(add_task, reviews, tmp_path):
    rows = [
        (*row, "NULL" if row[2] == "good" else "xy"[n % 2]) for n, row in enumerate(reviews(200))
    ]
    header = (*HEADER, "kind")
    add_task(rows, "coarse", header)
    add_task(rows, "fine", header, label="kind", where=["label=bad"])
    coarse, fine = (
        load_task(TaskFile.from_name(name, Workspace(tmp_path))) for name in ("coarse", "fine")
    )
    assert fine.labels == ("x", "y")
    assert set(fine.validation.ids) < set(coarse.validation.ids)
    assert set(fine.train.ids) < set(coarse.train.ids)


@pytest.mark.parametrize(
    ("extra", "options", "message"),
    [
        ([], {"text": "txet"}, r"rows\.csv.*Did you mean 'text'"),
        ([], {"label": "id"}, r"(?s)rows\.csv.*most rows have a label of their own"),
        ([("x", "unlabelled", "")], {}, r"rows\.csv, line 42: the label is empty"),
        ([], {"where": ["label=good"]}, "only the class 'good'"),
        ([], {"where": ["label=nice"]}, "no labelled row"),
        ([], {"metric": "acuracy"}, "Did you mean 'accuracy'"),
        ([], {"split_column": "label"}, r"line 2: '\w+' is not a split"),
        ([], {"name": "b"}, "name B is taken"),
        ([], {"name": "../up"}, "Invalid task name"),
    ],
)
def test_invalid_input_is_reported_and_writes_no_task(
    add_task, reviews, tmp_path, extra, options, message
):
    with pytest.raises(HarnessError, match=message):
        add_task([*reviews(40), *extra], **options)
    assert not list(tmp_path.rglob("*.toml"))


def test_a_label_seen_only_in_test_is_named(add_task, reviews, write_table, tmp_path):
    test = write_table(tmp_path / "test.csv", [HEADER, ("1", "tea", "good"), ("2", "rain", "odd")])
    with pytest.raises(
        HarnessError, match=r"test\.csv, line 3: the label 'odd' is not one of the task's"
    ):
        add_task(reviews(40), test=test)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("label =", "lable =", r"(?s)toy\.toml.*lable: .*Did you mean 'label'"),
        ("file =", "fiel =", r"train\.fiel: .*Did you mean 'file'"),
        ("file =", 'metric = "kappa"\nfile =', "move metric above"),
        ("format = ", "format = 99\n# ", "has format 99"),
        ("format = ", "format = = ", r"toy\.toml.*line 1"),
    ],
)
def test_toml_error_reports_its_location(workspace_root, old, new, message):
    path = workspace_root / "tasks" / "toy.toml"
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(HarnessError, match=message):
        harness.show_task("toy", workspace=workspace_root)


def test_an_update_keeps_the_user_s_comments(workspace_root):
    path = workspace_root / "tasks" / "toy.toml"
    path.write_text("# my remark\n" + path.read_text())
    assert (
        harness.add_task("toy", metric="f1:bad", update=True, workspace=workspace_root)["metric"]
        == "f1:bad"
    )
    assert path.read_text().startswith("# my remark")
    assert harness.show_task("toy", workspace=workspace_root)["metric"] == "f1:bad"


def test_every_built_in_task_gives_credit_and_pins_its_downloads(tmp_path):
    workspace = Workspace(tmp_path)
    files = [TaskFile.from_name(name, workspace) for name in registry.discover_tasks(workspace)]
    assert {"A", "B", "C", "demo", "edos-a", "edos-b", "edos-c", "cmsb", "ami"} == {
        f.name for f in files
    }
    for file in files:
        assert file.spec.title and file.spec.credit
        assert file.is_available or file.spec.obtain or file.spec.train[0].file in file.downloads


def test_ami_is_read_from_the_data_directory_and_ranked_by_accuracy(tmp_path, reviews, write_table):
    workspace = Workspace(tmp_path, tmp_path / "data")
    with pytest.raises(HarnessError, match=r"needs .*train\.tsv\. Ask the organisers"):
        harness.show_task("ami", workspace=workspace)
    header = ("id", "text", "misogynous", "misogyny_category", "target")
    for seed, name in enumerate(("train", "test")):
        rows = [(*row, "0", "0") for row in reviews(50, seed, labels=("1", "0"))]
        write_table(workspace.data_dir / "ami" / f"{name}.tsv", [header, *rows], delimiter="\t")
    [row] = harness.sweep("ami", arch="majority", seeds=1, workspace=workspace).itertuples()
    zero_count = sum(label == "0" for *_, label in reviews(50, 1, labels=("1", "0")))
    assert (row.metric, row.test_score) == ("accuracy", zero_count / 50)


def test_cmsb_keeps_original_tweets_and_sets_a_test_split_aside(tmp_path, reviews, write_table):
    workspace = Workspace(tmp_path, tmp_path / "data")
    with pytest.raises(HarnessError, match=r"10\.7802/2251"):
        harness.show_task("cmsb", workspace=workspace)
    rows = [(n, "other", f"tweet {n}", 0.1, n < 50, -1) for n in range(100)]
    rows += [
        (100, "scales", "a survey item", 0.1, True, -1),
        (101, "other", "a rewrite", 0.1, False, 3),
    ]
    header = ("id", "dataset", "text", "toxicity", "sexist", "of_id")
    write_table(workspace.data_dir / "cmsb" / "sexism_data.csv", [header, *rows])
    train, validation, test = get_split_sizes(harness.show_task("cmsb", workspace=workspace))
    assert train + validation + test == 100
    assert test in (19, 20)


def test_a_filter_on_a_column_of_many_values_keeps_a_fifth_for_validation(add_task, reviews):
    rows = [(*row, f"author{n // 4}") for n, row in enumerate(reviews(400))]
    train, validation, _ = get_split_sizes(
        add_task(rows, header=(*HEADER, "by"), where=["by!=author0", "text!="])
    )
    assert train + validation == 396 and 76 <= validation <= 81


def test_filters_accumulate_and_label_filters_apply_after_gold_labels(
    add_task, reviews, write_table, tmp_path
):
    add_task(
        [*reviews(40), ("x", "lonely", "rare"), ("y", "unlabelled", "")], where=["label!=,rare"]
    )
    update = {"update": True, "workspace": tmp_path}
    test = write_table(tmp_path / "test.csv", [HEADER, *((n, "tea", "") for n in "123")])
    assert get_split_sizes(harness.add_task("mine", test=test, where=["id!=r0-0"], **update)) == [
        31,
        8,
        3,
    ]
    gold = write_table(tmp_path / "gold.csv", [("1", "good"), ("2", "rare"), ("3", "bad")])
    assert get_split_sizes(harness.add_task("mine", test_labels=gold, **update)) == [31, 8, 2]


def test_a_whole_number_is_one_label_with_a_decimal_point_or_without(add_task, reviews):
    rows = reviews(40, labels=("0", "1")) + reviews(10, seed=1, labels=("0.0", "1.0"))
    assert add_task(rows)["labels"] == ["0", "1"]
