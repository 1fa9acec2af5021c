"""Submissions are read back in every format that they can be written in."""

from itertools import product

import pytest
from label_reading import read_label_file

from harness.tables.layout import Layout
from harness.tables.writer import OutputFormat, OutputTable
from harness.utils.errors import HarnessError

IDS = ["007", "8", "9"]
LABELS = ["OFF", "NOT", "OFF"]
TEXT_SUFFIXES = product([".csv", ".tsv", ".jsonl", ".json"], ["", ".gz", ".bz2", ".xz", ".zip"])


def write_submission(path):
    rows = zip(IDS, LABELS, strict=True)
    table = OutputTable("submission", {"id": str, "label": str}, rows, has_header=False)
    OutputFormat.from_path(path).write_table(table, path)
    return path


def read_submission(path, **options):
    return read_label_file(path, IDS, ["NOT", "OFF"], Layout(**options))


@pytest.mark.parametrize("suffix", [".parquet", ".xlsx", *map("".join, TEXT_SUFFIXES)])
def test_submission_round_trips(tmp_path, suffix):
    assert read_submission(write_submission(tmp_path / f"run{suffix}")) == LABELS


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz"])
def test_truncated_compressed_file_is_refused(tmp_path, suffix):
    path = write_submission(tmp_path / f"run.csv{suffix}")
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(HarnessError, match=f"run.csv{suffix} is damaged"):
        read_submission(path)


def test_error_names_the_compressed_file(tmp_path):
    path = write_submission(tmp_path / "run.csv.gz")
    with pytest.raises(HarnessError) as error:
        read_submission(path, encoding="utf-9")
    assert str(error.value).startswith(f"Cannot read {path}: ")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("run.csv", {"sheet": "Data"}),
        ("run.csv.gz", {"sheet": "Data"}),
        ("run.xlsx", {"delimiter": ";"}),
        ("run.parquet", {"encoding": "utf-8"}),
    ],
)
def test_inapplicable_option_is_refused(tmp_path, name, options):
    with pytest.raises(HarnessError, match=f"{next(iter(options))}=.* does not apply to {name}"):
        read_submission(write_submission(tmp_path / name), **options)


def test_invalid_json_line_is_located(tmp_path):
    path = tmp_path / "run.jsonl"
    path.write_text('{"id": "007", "label": "OFF"}\n{"id": 8, "label": "NOT",}\n{"id": 9}\n')
    with pytest.raises(HarnessError, match="line 2: this is not valid JSON"):
        read_submission(path)
