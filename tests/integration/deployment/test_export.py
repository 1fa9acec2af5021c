import json
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import version

import pandas as pd
import pytest
from click.testing import CliRunner
from pandas.testing import assert_frame_equal

import harness
from harness import HarnessError
from harness.cli import main

TEXTS = ["lovely tea", "NA", "2019"]


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def export(trained_workspace):
    def export_system(out, system="ensemble/both", **options):
        return harness.export("tweets", out, system=system, workspace=trained_workspace, **options)

    return export_system


def test_export_predicts_without_a_workspace(exported, classifier, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = read_files(exported)
    table = pd.DataFrame({"key": ["a", "b", "c"], "tweet": TEXTS})
    expected = classifier.predict(TEXTS)
    assert_frame_equal(harness.load(exported).predict(table), expected)

    table.to_csv("new.csv", index=False)
    result = CliRunner().invoke(main, ["predict", "--model", exported, "new.csv", "--out", "p.csv"])
    assert result.exit_code == 0, result.output
    predictions = pd.read_csv("p.csv")
    assert predictions.id.tolist() == ["a", "b", "c"]
    assert predictions.p_good.tolist() == pytest.approx(expected.p_good.tolist(), abs=1e-6)
    assert read_files(exported) == files


def test_export_uses_its_own_plugin_in_another_workspace(exported, classifier, workspace_root):
    (workspace_root / "architectures" / "counting.py").write_text("EDITED = True")
    model = harness.load(exported, workspace=workspace_root)
    assert_frame_equal(model.predict(TEXTS), classifier.predict(TEXTS))


def test_mlflow_model_accepts_lists_tables_and_records(exported, classifier):
    from mlflow import MlflowException, pyfunc

    model = pyfunc.load_model(str(exported))
    expected = classifier.predict(TEXTS)
    assert model.metadata.get_input_schema().input_names() == ["tweet"]
    assert model.metadata.get_output_schema().input_names() == list(expected.columns)
    assert len(model.predict(model.input_example)) == 2
    assert json.loads(model.metadata.get_serving_input(exported)) == {"inputs": model.input_example}
    for model_input in (
        TEXTS,
        pd.DataFrame({"anything": TEXTS}),
        pd.DataFrame({"id": ["a", "b", "c"], "text": TEXTS}),
        pd.DataFrame({"id": ["a", "b", "c"], "tweet": TEXTS}),
        [{"id": "a", "tweet": text} for text in TEXTS],
    ):
        assert_frame_equal(model.predict(model_input), expected)
    with pytest.raises(MlflowException, match="name it 'tweet' or 'text'"):
        model.predict(pd.DataFrame({"id": ["a"], "body": ["b"]}))


def test_requirements_are_pinned_and_name_the_harness_only_by_its_wheel(exported):
    constraints, links, *pins, own_pin = (exported / "requirements.txt").read_text().splitlines()
    assert (constraints, links) == ("-c constraints.txt", "--find-links wheels")
    assert {f"{name}=={version(name)}" for name in ("scikit-learn", "mlflow")} <= set(pins)
    assert all("==" in pin and "+" not in pin and "harness" not in pin for pin in pins)
    assert f"joblib=={version('joblib')}" in (exported / "constraints.txt").read_text()
    [wheel] = exported.glob("wheels/*")
    assert own_pin == f"sharedtask-harness=={wheel.name.split('-')[1]}" and "+g" in own_pin
    with zipfile.ZipFile(wheel) as archive:
        assert not [name for name in archive.namelist() if name.endswith((".csv", ".toml"))]


def test_export_has_no_path_of_the_workspace_and_shares_no_file(
    export, trained_workspace, tmp_path
):
    export(tmp_path, "counting")
    for path, content in read_files(tmp_path).items():
        assert str(trained_workspace).encode() not in content
        assert path.stat().st_nlink == 1


def test_existing_export_changes_only_with_replace(exported, export):
    files = read_files(exported)
    assert export(exported)["written"] is False
    with pytest.raises(HarnessError, match="export of another model"):
        export(exported, "counting")
    assert read_files(exported) == files
    assert export(exported, "counting", replace=True)["written"] is True
    assert json.loads((exported / "model.json").read_text())["system"] == "counting"
    assert not (exported / "member-0").exists()


@pytest.mark.parametrize("name", ["notes.txt", "requirements.txt", "member-0/notes.txt"])
def test_replace_refuses_an_export_with_a_users_file(name, exported, export):
    (exported / name).write_text("mine")
    with pytest.raises(HarnessError, match="added or changed"):
        export(exported, "counting", replace=True)
    assert (exported / name).read_text() == "mine"


def test_export_refuses_other_files_and_reserved_directories(export, trained_workspace, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for out in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(HarnessError, match="is not an exported model"):
            export(out, replace=True)
    with pytest.raises(HarnessError, match="which the harness reads"):
        export(trained_workspace / ".harness" / "model")
    assert read_files(tmp_path) == {tmp_path / "notes.txt": b"mine"}


def test_predict_needs_exactly_one_source_of_its_model(exported, tmp_path):
    for arguments, message in [
        ({}, "Pass task"),
        ({"model": exported, "task": "tweets"}, "cannot apply"),
        ({"model": exported, "system": "tfidf"}, "cannot apply"),
        ({"model": tmp_path}, "not an exported model"),
    ]:
        with pytest.raises(HarnessError, match=message):
            harness.predict(file="new.csv", workspace=tmp_path, **arguments)


def test_installed_plugin_is_bundled_and_its_requirements_are_pinned(
    workspace_root, sweep, tmp_path, monkeypatch
):
    site = tmp_path / "site"
    (site / "exported_models").mkdir(parents=True)
    source = workspace_root / "architectures" / "counting.py"
    source.rename(site / "exported_models" / "__init__.py")
    dist_info = site / "exported_models-1.0.dist-info"
    dist_info.mkdir()
    metadata = "Name: exported-models\nVersion: 1.0\nRequires-Dist: hypothesis\n"
    (dist_info / "METADATA").write_text(metadata)
    (dist_info / "entry_points.txt").write_text("[harness.architectures]\nours = exported_models\n")
    monkeypatch.syspath_prepend(site)
    sweep(arch="ours", trials=1, seeds=1)
    harness.export("toy", tmp_path / "model", workspace=workspace_root)
    expected = harness.load("toy", workspace=workspace_root).probabilities(TEXTS)
    shutil.rmtree(site)

    requirements = (tmp_path / "model" / "requirements.txt").read_text()
    assert f"hypothesis=={version('hypothesis')}" in requirements
    assert "exported" not in requirements
    code = f"import harness; print(harness.load('model').probabilities({TEXTS}).tolist())"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)
    assert json.loads(output) == expected.tolist()


def test_signature_follows_the_task_type(pair_export):
    from mlflow import pyfunc

    model = pyfunc.load_model(str(pair_export))
    assert model.metadata.get_input_schema().input_names() == ["premise", "claim"]
    assert model.metadata.get_output_schema().to_dict()[0]["type"] == "array"
    [labels] = model.predict([{"premise": "lovely tea", "claim": "cake"}]).label
    assert "good" in labels


def test_named_columns_are_read_in_the_given_order(pair_export):
    table = pd.DataFrame({"premise": ["lovely tea"], "claim": ["awful soup"], "body": ["rain"]})
    model = harness.load(pair_export)
    for columns in (["claim", "premise"], ["body", "claim"]):
        predictions = harness.predict(file=table, model=pair_export, text=columns)
        assert_frame_equal(predictions, model.predict(table[columns].to_numpy()))
        assert not predictions.equals(model.predict(table))


def test_model_loads_without_mlflows_private_names(exported, classifier, monkeypatch):
    from mlflow import pyfunc

    monkeypatch.delattr("mlflow.models.utils._save_example")
    monkeypatch.delattr("mlflow.utils.proto_json_utils.dataframe_from_parsed_json")
    monkeypatch.delattr("mlflow.pyfunc.scoring_server", raising=False)
    monkeypatch.setitem(sys.modules, "mlflow.pyfunc.scoring_server", None)
    for name in ("pyfunc", "serving"):  # so that the loader is imported again
        monkeypatch.setitem(sys.modules, f"harness.tracking.{name}", None)
        del sys.modules[f"harness.tracking.{name}"]
    model = pyfunc.load_model(str(exported))
    assert_frame_equal(model.predict(TEXTS), classifier.predict(TEXTS))
