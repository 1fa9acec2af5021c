import pytest

import harness
from harness import HarnessError


def list_names(kind, workspace_root):
    return [entry["name"] for entry in harness.available(kind, workspace=workspace_root)]


def test_plugins_load_only_from_a_workspace_with_a_marker_file(workspace_root, sweep):
    assert "counting" in list_names("architectures", workspace_root)
    (workspace_root / "harness.toml").unlink()
    with pytest.raises(HarnessError, match="no architecture 'counting'"):
        sweep()


def test_a_name_clash_is_an_error(workspace_root):
    (workspace_root / "architectures" / "tfidf.py").write_text("# mine")
    with pytest.raises(HarnessError, match="claim the name 'tfidf'"):
        list_names("architectures", workspace_root)


def test_unknown_name_gets_a_suggestion(sweep):
    with pytest.raises(HarnessError, match="Did you mean 'bilstm'"):
        sweep(arch="bilsmt")


def test_a_broken_plugin_is_reported_and_the_others_run(workspace_root, sweep, capsys):
    (workspace_root / "architectures" / "broken.py").write_text("import not_installed")
    rows = sweep(arch=["broken", "counting"]).set_index("system")
    assert rows.test_f1.notna().to_dict() == {"counting": True, "broken": False}
    assert "No module named 'not_installed'" in rows.error["broken"]
    assert "No module named 'not_installed'" in capsys.readouterr().err


def test_editing_code_starts_a_new_study_and_editing_comments_does_not(workspace_root, sweep):
    path = workspace_root / "architectures" / "counting.py"
    sweep()
    path.write_text(path.read_text() + "# a comment\n")
    sweep(seeds=0)
    assert len(harness.runs("toy", workspace=workspace_root)) == 3

    path.write_text(path.read_text().replace("+= 1", "+= 2"))
    sweep(seeds=0)
    assert list(harness.runs("toy", workspace=workspace_root).groupby("study").size()) == [3, 3]
    with pytest.raises(HarnessError, match=r"before .*counting\.py was edited"):
        harness.load("toy", workspace=workspace_root)


@pytest.mark.usefixtures("fresh_workers")  # a worker imports the package once
def test_an_installed_package_adds_architectures_by_entry_point(
    workspace_root, tmp_path, monkeypatch, sweep
):
    package = tmp_path / "their_models"
    package.mkdir()
    (package / "__init__.py").write_text("from their_models.model import Counting")
    model_path = (workspace_root / "architectures" / "counting.py").rename(package / "model.py")
    dist_info = tmp_path / "their_models-1.0.dist-info"
    dist_info.mkdir()
    (dist_info / "METADATA").write_text("Name: their-models\nVersion: 1.0\n")
    entry_points = "[harness.architectures]\ntheirs = their_models:Counting\nlost = gone.module\n"
    (dist_info / "entry_points.txt").write_text(entry_points)
    monkeypatch.syspath_prepend(tmp_path)
    assert "lost" not in list_names("architectures", workspace_root)
    assert list(sweep(arch="theirs").system) == ["theirs"]
    model_path.write_text(model_path.read_text() + "EDITED = True\n")
    sweep(arch="theirs", seeds=0)
    assert harness.runs("toy", workspace=workspace_root).study.nunique() == 2


@pytest.mark.usefixtures("fresh_workers")  # it ends a worker
def test_editing_a_plugin_does_not_affect_a_running_sweep(workspace_root, sweep):
    path = workspace_root / "architectures" / "counting.py"
    # The first trial overwrites the plugin and exits, so its retry needs a new worker process.
    overwrite_and_exit = (
        f"if (source := Path({str(path)!r})).read_text() != 'EDITED = True': "
        "source.write_text('EDITED = True'); os._exit(9)"
    )
    path.write_text(path.read_text().replace('print("a plugin may print")', overwrite_and_exit))
    [row] = sweep().itertuples()
    assert path.read_text() == "EDITED = True"
    assert list(harness.runs("toy", workspace=workspace_root).state) == ["complete"] * 3
    assert row.seeds == 2 and row.test_f1 > 0.5


def test_check_reports_the_violated_requirement(workspace_root):
    path = workspace_root / "architectures" / "counting.py"
    path.write_text(path.read_text().replace("default_rng(seed)", "default_rng()"))
    with pytest.raises(HarnessError, match=r"(?s)counting fails .*seed"):
        harness.check("counting", workspace=workspace_root)
