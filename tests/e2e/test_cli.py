import os

import pytest

ML_LIBRARIES = {"torch", "mlflow", "optuna", "sklearn", "matplotlib", "numba"}


@pytest.mark.parametrize(
    "arguments",
    [
        ["--help"],
        ["sweep", "--help"],
        *(["list", kind] for kind in ("tasks", "architectures", "embeddings", "pretrained")),
    ],
)
def test_help_and_list_import_no_ml_library(cli, tmp_path, arguments):
    log = cli(*arguments, cwd=tmp_path, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "click" in imported and not imported & ML_LIBRARIES
    assert not list(tmp_path.iterdir())


def test_sweep_logs_progress_after_each_seed(in_process_cli, workspace_root):
    options = ["--arch", "majority", "--no-search", "--seeds", 2]
    run = in_process_cli("sweep", "--task", "toy", *options, cwd=workspace_root)
    assert "majority finalist: 1/2 seeds\nmajority finalist: 2/2 seeds" in run.stderr


def test_json_flag_leaves_only_json_on_stdout(cli, workspace_root, tmp_path):
    run = cli.json(
        "--workspace", workspace_root, "train", "--task", "toy", "--arch", "counting", cwd=tmp_path
    )
    assert run["epochs_run"] == 6 and 0.5 < run["val_f1"] <= 1
    [trial] = cli.json("runs", "--task", "toy", "--workspace", workspace_root, cwd=tmp_path)
    assert trial["state"] == "complete"
    assert trial["val_f1"] == run["val_f1"]
    assert trial["embeddings"] is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sweep", "--task", "demoo"], "Did you mean 'demo'"),
        (["sweep", "--task", "demo", "--set", "lr"], "NAME=VALUE"),
        (["train", "--task", "toy", "--arch", "counting", "--set", "noise=1,2"], "run a search"),
        (["predict", "--task", "toy", "train.csv", "--out", "out.csv"], "harness sweep --task toy"),
        (["score", "--task", "toy", "nowhere.csv"], "no file nowhere.csv"),
        (["task", "add", "new", "--train", "train.csv"], "--text and --label"),
    ],
)
def test_invalid_usage_exits_2_with_an_actionable_message(
    in_process_cli, workspace_root, arguments, message
):
    result = in_process_cli(*arguments, "--json", cwd=workspace_root, code=2)
    assert message in result.stderr and not result.stdout
