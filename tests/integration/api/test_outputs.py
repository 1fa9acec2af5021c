"""The formats that `--out` writes, and the files that it may replace."""

import shutil
import zipfile
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
import tomlkit
from click.testing import CliRunner

import harness
from harness import HarnessError, Workspace
from harness.cli import main
from harness.datasets.task_file import TaskFile
from harness.experiments.outputs import prepare_output
from harness.tables.writer import OutputFormat, OutputTable

COLUMNS = {"id": str, "score": float}
ROWS = [["007", 0.5], ['çay, "süt"\tve\nsu', 0.25], ["#N/A", 0.125]]
read_csv = partial(pd.read_csv, dtype={"id": str}, keep_default_na=False)
read_tsv = partial(read_csv, sep="\t")
read_json = partial(pd.read_json, dtype=False)
read_excel = partial(pd.read_excel, dtype={"id": str}, keep_default_na=False)
READERS = {
    **dict.fromkeys(["a.csv", "a", "a.txt", "a.1", "tmp.Xy3kQ9pLm2"], read_csv),
    **dict.fromkeys(["a.gz", "a.csv.bz2", "a.csv.xz", "a.zip", "a.final.zip"], read_csv),
    **dict.fromkeys(["a.tsv", "A.TSV", "a.tsv.gz", "a.tsv.zip"], read_tsv),
    **dict.fromkeys(["a.jsonl", "a.jsonl.gz"], partial(read_json, lines=True)),
    "a.json": read_json,
    "a.parquet": pd.read_parquet,
    "a.xlsx": read_excel,
}


def write_rows(path, rows=ROWS):
    output = prepare_output(path, Workspace(path.parent))
    output.write_table(OutputTable("table", COLUMNS, iter(rows)))
    return path


def invoke_cli(workspace, *arguments):
    return CliRunner().invoke(main, ["--workspace", str(workspace), *map(str, arguments)])


@pytest.mark.parametrize("rows", [ROWS, []])
@pytest.mark.parametrize("name", READERS)
def test_extension_selects_the_format(tmp_path, name, rows):
    assert READERS[name](write_rows(tmp_path / name, rows)).to_numpy().tolist() == rows


@pytest.mark.parametrize("name", ["a.xls", "a.pkl", "a.md", "a.7z", "a.tar.gz", "a.xlsx.zip"])
def test_unsupported_extension_is_refused(name):
    with pytest.raises(HarnessError, match="unsupported extension"):
        OutputFormat.from_path(Path(name))


@pytest.mark.parametrize(
    ("name", "expected"), [("a.csv", "'=1+1"), ("a.tsv", "'=1+1"), ("a.xlsx", "=1+1")]
)
def test_formula_stays_text(tmp_path, name, expected):
    assert list(READERS[name](write_rows(tmp_path / name, [["=1+1", 0.5]])).id) == [expected]


def test_xlsx_encodes_control_characters(tmp_path):
    assert list(read_excel(write_rows(tmp_path / "a.xlsx", [["a\x01", 0.5]])).id) == ["a_x0001_"]


@pytest.mark.parametrize("limit", ["XLSX_MAX_ROWS", "XLSX_MAX_CELL_LENGTH"])
def test_table_over_an_xlsx_limit_is_refused(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(f"harness.tables.writer.{limit}", 3)
    with pytest.raises(HarnessError, match="holds 3 "):
        write_rows(tmp_path / "a.xlsx")
    assert not (tmp_path / "a.xlsx").exists()


def test_unmodified_output_is_replaced_after_the_workspace_moves(tmp_path):
    write_rows(tmp_path / "old" / "a.csv")
    moved = shutil.move(tmp_path / "old", tmp_path / "new")
    assert write_rows(moved / "a.csv", []).read_text() == "id,score\n"


def test_empty_file_is_replaced(tmp_path):
    (tmp_path / "a.csv").touch()
    assert len(read_csv(write_rows(tmp_path / "a.csv"))) == len(ROWS)


def test_modified_output_is_not_replaced(tmp_path):
    write_rows(tmp_path / "a.csv").write_text("edited")
    with pytest.raises(HarnessError, match="not an unmodified output"):
        write_rows(tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "edited"


def test_copy_of_an_output_is_not_replaced(tmp_path):
    copy = shutil.copy(write_rows(tmp_path / "a.csv"), tmp_path / "best.csv")
    with pytest.raises(HarnessError, match="not an unmodified output"):
        write_rows(copy)


def test_file_created_after_validation_is_not_replaced(tmp_path):
    output = prepare_output(tmp_path / "a.csv", Workspace(tmp_path))
    (tmp_path / "a.csv").write_text("notes")
    with pytest.raises(HarnessError, match="not an unmodified output"):
        output.write_table(OutputTable("table", COLUMNS, ROWS))
    assert (tmp_path / "a.csv").read_text() == "notes"


@pytest.mark.parametrize("create_link", [Path.symlink_to, Path.hardlink_to])
def test_link_to_the_input_file_is_refused(tmp_path, create_link):
    create_link(tmp_path / "input.csv", write_rows(tmp_path / "a.csv"))
    with pytest.raises(HarnessError, match="would overwrite the input file"):
        harness.predict("demo", tmp_path / "input.csv", tmp_path / "a.csv", workspace=tmp_path)


@pytest.mark.parametrize(
    "write_output",
    [
        partial(harness.predict, "demo", "new.csv"),
        partial(harness.mistakes, "demo"),
        partial(harness.submit, "demo"),
    ],
)
def test_file_of_another_task_is_refused_before_a_model_is_needed(workspace_root, write_output):
    with pytest.raises(HarnessError, match=r"would overwrite the input file .*train\.csv"):
        write_output(out=workspace_root / "train.csv", workspace=workspace_root)


@pytest.mark.parametrize("name", ["results/toy/a.json", ".harness/a.csv", "data/corpora/a.txt"])
def test_new_file_in_a_reserved_directory_is_refused(tmp_path, name):
    (tmp_path / "results" / "toy").mkdir(parents=True)
    with pytest.raises(HarnessError, match="which the harness reads"):
        prepare_output(tmp_path / name, Workspace(tmp_path, tmp_path / "data"))


def test_submission_to_standard_output_has_only_the_table(swept_once):
    result = invoke_cli(swept_once, "submit", "--task", "toy", "--out", "/dev/stdout")
    assert [line.split(",")[0] for line in result.stdout.splitlines()] == [
        f"r1-{index}" for index in range(80)
    ]


def test_tsv_submission_has_tabs_and_verbatim_ids(swept, write_table):
    path = write_table(swept / "new.csv", [("id", "text"), ("=1", "lovely"), ("@a", "awful")])
    harness.add_task("toy", test=path, update=True, workspace=swept)
    harness.submit("toy", swept / "run.tsv", system="majority", workspace=swept)
    assert (swept / "run.tsv").read_text() == "=1\tgood\n@a\tgood\n"


@pytest.mark.parametrize("name", ["run.tsv", "run.jsonl", "run.parquet", "run.xlsx", "run.tsv.zip"])
def test_score_reads_a_submission_back(swept, name):
    expected = harness.submit("toy", swept / name, workspace=swept)["test_f1"]
    assert harness.score("toy", swept / name, workspace=swept)["macro_f1"] == expected


@pytest.mark.parametrize("task", ["edos-a", "edos-b", "edos-c"])
def test_edos_submission_is_one_member_with_the_official_header(swept, task):
    submission = TaskFile.from_name(task, Workspace(swept)).spec.submission
    path = swept / "tasks" / "toy.toml"
    table = tomlkit.dumps({"submission": submission.model_dump(exclude_defaults=True)})
    path.write_text(f"{path.read_text()}\n{table}")
    harness.submit("toy", swept / "run.zip", workspace=swept)
    with zipfile.ZipFile(swept / "run.zip") as archive:
        assert archive.namelist() == ["submission.csv"]
        assert archive.read("submission.csv").startswith(b"rewire_id,label_pred\nr1-0,")


def test_errors_are_written_to_out(swept):
    invoke_cli(swept, "predict", "--task", "toy", "--errors", 3, "--out", swept / "errors.csv")
    expected = harness.mistakes("toy", 3, workspace=swept)
    pd.testing.assert_frame_equal(read_csv(swept / "errors.csv"), expected, check_dtype=False)


@pytest.mark.parametrize(
    ("arguments", "flag"),
    [
        (["new.csv"], "FILE"),
        (["--text", "0"], "--text"),
        (["--id", "id"], "--id"),
        (["--no-header"], "--header"),
    ],
)
def test_errors_refuses_input_options(tmp_path, arguments, flag):
    result = invoke_cli(tmp_path, "predict", "--task", "demo", "--errors", 5, *arguments)
    assert result.exit_code == 2 and f"Remove {flag}." in result.stderr


def test_new_architecture_does_not_write_through_a_dangling_link(tmp_path):
    (tmp_path / "architectures").mkdir()
    (tmp_path / "architectures" / "mine.py").symlink_to(tmp_path / "missing.py")
    with pytest.raises(HarnessError, match="already exists"):
        harness.new_architecture("mine", workspace=tmp_path)
