"""A sample defines the submission's format, which `submit` writes and `score` reads back."""

import gzip
import json
import shutil
import tomllib
import zipfile

import pandas as pd
import pytest

import harness
from harness import HarnessError
from harness.tables.layout import Layout

# The models learn every label, so the predictions equal these gold labels.
ROWS = {
    "lovely day": ("NOT", "NONE", 0, 0, 0, "0,0,0,0"),
    "idiot you": ("OFF", "TIN", 1, 1, 0, "1,1,1,0"),
    "damn weather": ("OFF", "UNT", 1, 0, 1, "1,1,1,1"),
}
COLUMNS = ["level_1", "level_2", "flag", "anger", "joy", "votes"]
TASKS = {
    "single": {"label": "level_1"},
    "lower": {"label": "level_2", "where": "level_1=OFF"},
    "numeric": {"label": "flag", "metric": "accuracy"},
    "multi": {"label": ["anger", "joy"]},
    "soft": {"soft_label": "votes"},
}
TEST_TEXTS = ["idiot you", "damn weather", "lovely day"]


def build_frame(texts, first_id):
    """A word that encodes the id makes each text distinct."""
    letters = str.maketrans("0123456789", "abcdefghij")
    rows = [
        (row_id, f"{text} {str(row_id).translate(letters)}", *ROWS[text])
        for row_id, text in enumerate(texts, first_id)
    ]
    return pd.DataFrame(rows, columns=["id", "text", *COLUMNS])


@pytest.fixture(scope="module")
def trained_once(new_workspace):
    root = new_workspace()
    build_frame(list(ROWS) * 30, 100).to_csv(root / "posts.csv", index=False)
    test = build_frame(TEST_TEXTS, 11)
    test[["id", "text"]].to_csv(root / "texts.csv", index=False)
    test.to_csv(root / "gold.csv", index=False)
    test[["id", "level_2"]].to_csv(root / "lower-gold.csv", index=False)
    for name, options in TASKS.items():
        files = {"test": root / "gold.csv"}
        if name == "lower":
            files = {"test": root / "texts.csv", "test_labels": root / "lower-gold.csv"}
        harness.add_task(name, root / "posts.csv", text="text", **files, **options, workspace=root)
    options = {"trials": 1, "seeds": 1, "folds": 0, "workers": 1, "workspace": root}
    harness.sweep(list(TASKS), arch="tfidf", **options)
    return root


@pytest.fixture
def root(trained_once, tmp_path):
    return shutil.copytree(trained_once, tmp_path / "trained")


def attach_sample(root, task, name, content, **options):
    """`name` is a file's, or ARCHIVE.zip/MEMBER. Return the stored `[submission]` table."""
    file_name, _, member = name.partition("/")
    path = root / file_name
    if member:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(member, content)
    else:
        path.write_text(content)
    harness.add_task(task, submission_like=path, update=True, workspace=root, **options)
    return tomllib.loads((root / "tasks" / f"{task}.toml").read_text())["submission"]


def append_toml(root, task, text):
    path = root / "tasks" / f"{task}.toml"
    path.write_text(f"{path.read_text()}\n{text}\n")


def submit_and_score(root, task, name):
    """Return the written text, after checking that it scores as recorded."""
    file_name, _, member = name.partition("/")
    path = root / "out" / file_name
    result = harness.submit(task, path, workspace=root)
    scores = harness.score(task, path, workspace=root)
    assert scores["macro_f1"] == 1
    if "cascade" not in result:
        assert scores[result["metric"]] == pytest.approx(result["test_score"], abs=1e-6)
    if not member:
        return path.read_bytes().decode()
    with zipfile.ZipFile(path) as archive:
        assert archive.namelist() == [member]
        return archive.read(member).decode()


TEXT_FORMATS = {
    "offenseval": ("single", "s.zip/run.csv", "11,NOT\n12,NOT\n", "11,OFF\n12,OFF\n13,NOT\n"),
    "edos": (
        "single",
        "s.zip/dev.csv",
        "rewire_id,label_pred\nsexism-9,NOT\n",
        "rewire_id,label_pred\n11,OFF\n12,OFF\n13,NOT\n",
    ),
    "hasoc": (
        "lower",
        "s.tsv",
        "text_id\tresult\n11\tNONE\n12\tTIN\n",
        "text_id\tresult\n11\tTIN\n12\tUNT\n13\tNONE\n",
    ),
    "afrisenti": ("single", "s.tsv", "ID\tlabel\n11\t\n", "ID\tlabel\n11\tOFF\n12\tOFF\n13\tNOT\n"),
    "semeval-2024": (
        "numeric",
        "s.jsonl",
        '{"id": 11, "label": 0}\n',
        '{"id": 11, "label": 1}\n{"id": 12, "label": 1}\n{"id": 13, "label": 0}\n',
    ),
    "semeval-2025": (
        "multi",
        "s.csv",
        "id,Joy,Anger\n11,0,0\n12,0,0\n",
        "id,Joy,Anger\n11,0,1\n12,1,0\n13,0,0\n",
    ),
    "germeval": ("multi", "s.zip/answer.csv", "anger,joy\n0,0\n", "anger,joy\n1,0\n0,1\n0,0\n"),
    "lines": ("single", "s.txt", "NOT\nNOT\n", "OFF\nOFF\nNOT\n"),
    "numeric-lines": ("numeric", "s.txt", "0\n1\n", "1\n1\n0\n"),
    "multi-label-lines": ("multi", "s.txt", "joy\nanger,joy\njoy\n", "anger\njoy\n\n"),
    "constant-and-order": (
        "single",
        "s.run",
        "team1;not;11\nteam1;not;12\n",
        "team1;off;11\nteam1;off;12\nteam1;not;13\n",
    ),
    "spaces": ("single", "s.txt", "11 x\n12 x\n", "11 OFF\n12 OFF\n13 NOT\n"),
    "joined": ("multi", "s.tsv", "11\tanger|joy\n12\tjoy\n", "11\tanger\n12\tjoy\n13\t\n"),
    "one-indicator": ("single", "s.csv", "id,OFF\n11,0\n", "id,OFF\n11,1\n12,1\n13,0\n"),
    "booleans": (
        "multi",
        "s.csv",
        "id,anger,joy\n11,False,True\n",
        "id,anger,joy\n11,True,False\n12,False,True\n13,False,False\n",
    ),
    "keyed": (
        "single",
        "s.json",
        '{"11": "NOT", "12": "NOT"}',
        '{\n"11": "OFF",\n"12": "OFF",\n"13": "NOT"\n}\n',
    ),
    "keyed-records": (
        "multi",
        "s.json",
        '{"11": {"tags": ["joy"]}}',
        '{\n"11": {"tags": ["anger"]},\n"12": {"tags": ["joy"]},\n"13": {"tags": []}\n}\n',
    ),
}


@pytest.mark.parametrize(
    ("task", "name", "sample", "expected"), TEXT_FORMATS.values(), ids=TEXT_FORMATS
)
def test_submission_has_the_format_of_the_sample(root, task, name, sample, expected):
    attach_sample(root, task, name, sample)
    assert submit_and_score(root, task, name) == expected


@pytest.mark.parametrize("first_text", [" idiot you ", '"idiot" you', 'idiot "you"'])
def test_echoed_text_is_written_as_given(root, first_text):
    lines = f'text\tlevel_1\n{first_text}\tOFF\n  lovely "day" \tNOT\n'
    (root / "echo.tsv").write_text(lines)
    harness.add_task("single", test=root / "echo.tsv", update=True, workspace=root)
    attach_sample(root, "single", "s.tsv", lines.replace("OFF", "NOT"))
    assert submit_and_score(root, "single", "s.tsv") == lines


def submit_exist_values(root, task, value):
    sample = [{"test_case": "EXIST2023", "id": "11", "value": value}]
    attach_sample(root, task, "s.json", json.dumps(sample, indent=2))
    records = json.loads(submit_and_score(root, task, "s.json"))
    assert [list(record.items())[:2] for record in records] == [
        [("test_case", "EXIST2023"), ("id", row_id)] for row_id in ("11", "12", "13")
    ]
    return [record["value"] for record in records]


def predict_probabilities(root, task):
    texts = pd.read_csv(root / "texts.csv")["text"].tolist()
    return harness.load(task, workspace=root).probabilities(texts).tolist()


@pytest.mark.parametrize(
    ("task", "value", "expected"),
    [("single", "NOT", ["OFF", "OFF", "NOT"]), ("multi", ["joy"], [["anger"], ["joy"], []])],
)
def test_json_array_has_a_constant_and_labels(root, task, value, expected):
    assert submit_exist_values(root, task, value) == expected


def test_json_array_has_maps_of_probabilities(root):
    expected = [{"0": first, "1": second} for first, second in predict_probabilities(root, "soft")]
    assert submit_exist_values(root, "soft", {"0": 0.5, "1": 0.5}) == expected


def test_cascade_gives_its_label_all_the_probability_of_a_ruled_out_text(root):
    values = submit_exist_values(root, "lower", {"TIN": 0.2, "UNT": 0.2, "NO": 0.6})
    assert values[2] == {"TIN": 0, "UNT": 0, "NO": 1}
    assert list(values[0].values()) == [*predict_probabilities(root, "lower")[0], 0]


@pytest.mark.parametrize(
    "sample", ["0\t0.83\t0.17\n1\t0.33\t0.67\n", "0\t1\t0\n", "0.0\t0.8\t0.2\n"]
)
def test_hard_label_and_probabilities_without_header_or_ids(root, sample):
    attach_sample(root, "soft", "s.tsv", sample)
    rows = zip("110", predict_probabilities(root, "soft"), strict=True)
    expected = "".join(f"{label}\t{first}\t{second}\n" for label, (first, second) in rows)
    assert submit_and_score(root, "soft", "s.tsv") == expected


def test_one_probability_is_that_of_the_positive_class(root):
    attach_sample(root, "numeric", "s.csv", "id,prediction\n11,0.5\n12,0.5\n")
    lines = submit_and_score(root, "numeric", "s.csv").splitlines()
    assert lines[1] == f"11,{predict_probabilities(root, 'numeric')[0][1]}"


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_binary_sample_keeps_its_format_and_integers(root, suffix):
    write = getattr(pd.DataFrame, "to_excel" if suffix == "xlsx" else "to_parquet")
    write(
        pd.DataFrame({"id": [11, 12], "guess": ["NOT", "OFF"]}), root / f"s.{suffix}", index=False
    )
    harness.add_task("single", submission_like=root / f"s.{suffix}", update=True, workspace=root)
    harness.submit("single", root / f"run.{suffix}", workspace=root)
    written = (pd.read_excel if suffix == "xlsx" else pd.read_parquet)(root / f"run.{suffix}")
    assert written.to_dict("list") == {"id": [11, 12, 13], "guess": ["OFF", "OFF", "NOT"]}
    assert harness.score("single", root / f"run.{suffix}", workspace=root)["macro_f1"] == 1


@pytest.mark.parametrize("name", ["run.csv", "run.jsonl"])
@pytest.mark.parametrize("task", ["lower", "multi", "soft"])
def test_default_format_is_read_back(root, task, name):
    assert len(submit_and_score(root, task, name).splitlines()) == 3


def test_stored_header_and_description_keys_still_apply(root):
    path = root / "tasks" / "single.toml"
    keys = 'submission_header = ["key", "guess"]\nsubmission_description = false\n'
    path.write_text(keys + path.read_text())
    assert submit_and_score(root, "single", "s.zip/submission.csv").startswith("key,guess\n11,OFF")
    assert not attach_sample(root, "single", "s.csv", "11,NOT\n")["header"]
    assert "submission_header" not in path.read_text()


def test_edited_label_names_are_written_and_read(root):
    append_toml(
        root,
        "single",
        '[submission]\nformat = "jsonl"\nlabel_names = { OFF = "1", NOT = "0" }\n'
        'columns = [{ name = "id", value = "id" },'
        '{ name = "y", value = "label", type = "integer" }]',
    )
    assert submit_and_score(root, "single", "s.jsonl").startswith('{"id": "11", "y": 1}\n')


def test_renamed_labels_are_read_in_the_default_columns(root):
    append_toml(root, "single", '[submission]\nlabel_names = { OFF = "1", NOT = "0" }')
    assert submit_and_score(root, "single", "s.csv") == "11,1\n12,1\n13,0\n"


def test_contradicting_extension_is_refused_and_compression_follows_the_path(root, capsys):
    attach_sample(root, "single", "s.zip/answer.tsv", "11\tNOT\n")
    with pytest.raises(HarnessError, match=r"format is tsv, not \.csv\. Name the file NAME\.zip"):
        harness.submit("single", root / "run.csv", workspace=root)
    harness.submit("single", root / "run.tsv.gz", workspace=root)
    assert gzip.decompress((root / "run.tsv.gz").read_bytes()).startswith(b"11\tOFF\n")
    assert "is a .zip file" in " ".join(capsys.readouterr().err.split())
    harness.submit("single", "-", workspace=root)
    assert capsys.readouterr().out == "11\tOFF\n12\tOFF\n13\tNOT\n"


@pytest.mark.parametrize("sample", ["anger,joy\n0,0\n", "0,1\n1,1\n", "joy\nanger,joy\njoy\n"])
def test_file_with_ids_is_matched_by_id_although_the_format_has_none(root, sample):
    attach_sample(root, "multi", "s.txt", sample)
    (root / "entry.csv").write_text("id,anger,joy\n13,0,0\n12,0,1\n11,1,0\n")
    harness.predict("multi", root / "texts.csv", root / "predicted.csv", workspace=root)
    for name in ("entry.csv", "predicted.csv"):
        assert harness.score("multi", root / name, workspace=root)["macro_f1"] == 1


@pytest.mark.parametrize("refit", [False, True])
def test_cascade_follows_the_upper_model_and_not_the_gold_labels(root, refit):
    (root / "regraded.csv").write_text("id,level_2\n11,TIN\n12,NONE\n13,UNT\n")
    harness.add_task("lower", test_labels=root / "regraded.csv", update=True, workspace=root)
    append_toml(root, "lower", '[submission]\ncascade_label = "NONE"')
    result = harness.submit("lower", root / "run.csv", refit=refit, workspace=root)
    assert (root / "run.csv").read_text() == "11,TIN\n12,UNT\n13,NONE\n"
    assert (result["cascade"], result["ruled_out"]) == ({"single": "tfidf"}, 1)
    assert "test_f1" not in result
    scores = harness.score("lower", root / "run.csv", workspace=root)
    assert (scores["accuracy"], scores["recall:UNT"], scores["precision:TIN"]) == (0.5, 0, 1)


def test_cascade_refuses_an_upper_level_that_trained_on_the_test_texts(root):
    build_frame(list(ROWS) * 2, 100).to_csv(root / "seen.csv", index=False)
    harness.add_task("lower", test=root / "seen.csv", update=True, workspace=root)
    append_toml(root, "lower", '[submission]\ncascade_label = "NONE"')
    with pytest.raises(HarnessError, match="single trains or validates on 6 of the 6 test texts"):
        harness.submit("lower", root / "run.csv", workspace=root)


def test_cascade_needs_an_upper_task(root):
    (root / "tasks" / "single.toml").unlink()
    append_toml(root, "lower", '[submission]\ncascade_label = "NONE"')
    with pytest.raises(HarnessError, match="set cascade_tasks"):
        harness.submit("lower", root / "run.csv", workspace=root)
    append_toml(root, "lower", 'cascade_tasks = { numeric = ["1"] }')
    assert submit_and_score(root, "lower", "run.csv") == "11,TIN\n12,UNT\n13,NONE\n"


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        ("id,label,score\n11,OFF,0.7\n12,NOT,0.6\n", "column 'score' holds: it has '0.7'"),
        ("id,a,b\n11,OFF,NOT\n12,NOT,OFF\n", "column 'a' holds.*column 'b' holds"),
        ("id,label,topic\n11,OFF,x\n12,NOT,y\n", "column 'topic' holds"),
        ("run_id,post_id,label\nr,p,OFF\n", "column 'run_id' holds.*column 'post_id' holds"),
        ("id,label\n", "only a header"),
        ("foo,bar\nbaz,qux\n", "--header or --no-header"),
        ('{"results": [{"id": 11, "label": "NOT"}]}', "shape that `submit` cannot write"),
    ],
)
def test_ambiguous_sample_is_refused_and_changes_nothing(root, sample, message):
    before = (root / "tasks" / "single.toml").read_text()
    with pytest.raises(HarnessError, match=message):
        attach_sample(root, "single", "s.txt", sample)
    assert (root / "tasks" / "single.toml").read_text() == before


def test_edited_draft_of_an_ambiguous_sample_becomes_the_format(root):
    with pytest.raises(HarnessError, match=r"the draft .*_single-submission\.toml"):
        attach_sample(root, "single", "s.csv", "id,label,score\n11,OFF,0.7\n12,NOT,0.2\n")
    draft = root / "tasks" / "_single-submission.toml"
    with pytest.raises(HarnessError, match=r"columns\.2\.value"):
        harness.add_task("single", submission_like=draft, update=True, workspace=root)
    draft.write_text(draft.read_text().replace('"?"', '"probability", label = "OFF"'))
    harness.add_task("single", submission_like=draft, update=True, workspace=root)
    assert submit_and_score(root, "single", "s.csv").startswith("id,label,score\n11,OFF,0.")


def test_whole_numbers_with_decimal_points_are_indicators_with_a_warning(root, capsys):
    table = attach_sample(root, "multi", "s.csv", "anger,joy\n0.0,1.0\n")
    assert [column["value"] for column in table["columns"]] == ["indicator", "indicator"]
    assert "taken for indicators" in " ".join(capsys.readouterr().err.split())


def test_invalid_cell_under_a_label_is_named(root):
    with pytest.raises(HarnessError, match="column 'joy' holds: it has '1', 'n/a'"):
        attach_sample(root, "multi", "s.csv", "anger,joy\n0,1\n0,n/a\n")


def test_layout_applies_to_a_sample_that_is_the_only_file(root):
    table = attach_sample(root, "single", "s.csv", "foo,bar\nbaz,qux\n", layout=Layout(header=True))
    assert table["columns"] == [{"name": "foo", "value": "id"}, {"name": "bar", "value": "label"}]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ('columns = [{ value = "indicator", label = "joy" }]', "'anger' has no indicator"),
        ('columns = [{ value = "id" }]', "none has labels"),
        ('header = true\ncolumns = [{ value = "labels" }]', "distinct name"),
        ('label_names = { fear = "x" }', "'fear' is not one of the task's labels"),
        ('columns = [{ valeu = "id" }]', "Did you mean 'value'"),
    ],
)
def test_invalid_table_is_refused(root, setting, message):
    append_toml(root, "multi", f"[submission]\n{setting}")
    with pytest.raises(HarnessError, match=message):
        harness.show_task("multi", workspace=root)
