import os
import shutil
import socket
import sqlite3
from contextlib import closing
from pathlib import Path

import psutil
import pytest

import harness
from harness.tracking import database, ui
from harness.tracking.store import Store
from harness.tracking.tracker import Tracker


def write_invalid_bytes(path, offset, count):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * count)


CORRUPTIONS = {
    "empty": lambda path: os.truncate(path, 0),
    "half": lambda path: os.truncate(path, path.stat().st_size // 2),
    "last byte": lambda path: os.truncate(path, path.stat().st_size - 1),
    "header": lambda path: write_invalid_bytes(path, 0, 100),
    "schema": lambda path: write_invalid_bytes(path, 100, 4000),
    "pages": lambda path: write_invalid_bytes(path, 40960, 40960),
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_database_is_kept_and_replaced(corruption, workspace_root, monkeypatch, capsys):
    path = workspace_root / "mlflow" / "mlflow.db"
    empty_database = path.read_bytes()  # creating one takes seconds
    monkeypatch.setattr(database, "_create_database", lambda path: path.write_bytes(empty_database))
    CORRUPTIONS[corruption](path)
    corrupt_content = path.read_bytes()
    assert Store(harness.Workspace(workspace_root)).open_experiment("toy")
    [backup] = workspace_root.glob("mlflow/mlflow.db.damaged-*")
    assert backup.read_bytes() == corrupt_content
    assert backup.name in capsys.readouterr().err


def test_locked_database_is_not_reported_as_corrupt(workspace_root, monkeypatch):
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda path, timeout: connect(path, timeout=0))
    with closing(connect(workspace_root / "mlflow" / "mlflow.db")) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        with pytest.raises(harness.HarnessError, match=r"mlflow\.db: database is locked"):
            Store(harness.Workspace(workspace_root))
    assert not list(workspace_root.glob("mlflow/*damaged*"))


def test_sweep_rebuilds_every_task_and_renames_no_open_database(
    swept, sweep, mlflow_runs, monkeypatch, capsys
):
    harness.add_task(
        "other", train=swept / "train.csv", text="text", label="label", workspace=swept
    )
    mlflow_runs(swept)[0].search_registered_models()  # opens both of MLflow's connection pools
    CORRUPTIONS["half"](swept / "mlflow" / "mlflow.db")
    renamed_while_open = []

    def record_open_state(rename):
        def rename_and_record(source, target):
            if source.suffix == ".db":
                open_paths = {Path(file.path) for file in psutil.Process().open_files()}
                renamed_while_open.append((source.name, source in open_paths))
            return rename(source, target)

        return rename_and_record

    monkeypatch.setattr(Path, "rename", record_open_state(Path.rename))
    monkeypatch.setattr(Path, "replace", record_open_state(Path.replace))
    sweep("other", trials=1, seeds=1, workspace=swept)

    assert sorted(renamed_while_open) == [("mlflow.db", False)] * 2 + [("studies.db", False)]
    assert "not up to date" not in capsys.readouterr().err
    _, parents, children = mlflow_runs(swept)
    assert {run.info.run_name for run in parents if "test_f1" in run.data.metrics} == {
        "counting",
        "majority",
    }
    assert len(children) == 13


def test_ui_rebuilds_a_corrupt_database_before_serving(swept, mlflow_runs, free_port, monkeypatch):
    def raise_interrupted(*arguments, **options):
        raise InterruptedError

    CORRUPTIONS["header"](swept / "mlflow" / "mlflow.db")
    monkeypatch.setattr(ui, "_create_app", raise_interrupted)
    with pytest.raises(InterruptedError):
        ui.serve_ui(harness.Workspace(swept), free_port())
    _, parents, children = mlflow_runs(swept)
    assert (len(parents), len(children)) == (2, 13)
    assert all("test_f1" in run.data.metrics for run in parents)


def test_ui_takes_a_free_port_only_in_place_of_the_default(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as other_server:
        port = other_server.getsockname()[1]
        monkeypatch.setattr(ui, "DEFAULT_PORT", port)
        with ui.open_listener(None) as listener:
            assert listener.getsockname()[1] != port
        with pytest.raises(harness.HarnessError, match=f"Port {port} is in use"):
            ui.open_listener(port)
    with ui.open_listener(None) as listener:
        assert listener.getsockname() == ("127.0.0.1", port)


def test_lost_artifacts_are_written_again(swept):
    artifacts = swept / "mlflow" / "artifacts"
    expected = set(artifacts.rglob("*.*"))
    assert {"confusion_matrix.json", "model.safetensors"} <= {path.name for path in expected}
    shutil.rmtree(artifacts)
    Tracker(harness.Workspace(swept), "toy").sync_runs()
    assert set(artifacts.rglob("*.*")) == expected


def test_tracking_uri_of_the_local_database_counts_as_local(workspace_root, monkeypatch):
    monkeypatch.chdir(workspace_root)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///mlflow/mlflow.db")
    assert (
        Store(harness.Workspace(workspace_root)).artifacts
        == workspace_root / "mlflow" / "artifacts"
    )


def test_stored_pruned_trial_loses_the_status_killed(swept, mlflow_runs):
    client, _, trials = mlflow_runs(swept)
    expected = next(run.info for run in trials if run.data.tags["state"] == "pruned")
    # As format 1 logged it.
    client.update_run(expected.run_id, name=expected.run_name.removesuffix(" (pruned)"))
    client.set_terminated(expected.run_id, "KILLED", expected.end_time)
    Tracker(harness.Workspace(swept), "toy").sync_runs()
    info = client.get_run(expected.run_id).info
    assert (info.status, info.end_time) == ("FINISHED", expected.end_time)
    assert info.run_name == expected.run_name
