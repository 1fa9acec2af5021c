"""Every input comes from outside the workspace, and no output may say from where."""

from contextlib import chdir
from pathlib import Path

import pytest

import harness
from harness.models.transformer.toy import build_toy_model

PRIVATE_NAME = "home-of-alice"


def list_files_with(text, paths):
    files = [path for path in paths if path.is_file()]
    assert files
    return [path.name for path in files if text.encode() in path.read_bytes()]


@pytest.fixture(scope="module", params=["absolute", "relative"])
def workspace(request, new_workspace, reviews, write_table):
    root = new_workspace()
    inputs = root.parent / PRIVATE_NAME
    for name, rows in {"train": reviews(60), "extra": reviews(20, seed=2)}.items():
        write_table(inputs / f"{name}.csv", [("id", "text", "label"), *rows])
    (inputs / "vectors.txt").write_text("awful -1 0.5\nlovely 1 0.5\n")
    (inputs / "scorer.py").write_text(
        "def score(gold, predicted): return (gold == predicted).mean()"
    )
    for part in build_toy_model([text for _, text, _ in reviews(60)]):
        part.save_pretrained(inputs / "tiny")
    if request.param == "relative":
        inputs = Path("..", PRIVATE_NAME)
    with chdir(root):
        columns = {"text": "text", "label": "label"}
        scorer = f"{inputs}/scorer.py:score"
        harness.add_task("own", train=inputs / "train.csv", **columns, scorer=scorer)
        rows = harness.sweep(
            "own",
            arch=["bilstm", "transformer"],
            embeddings=str(inputs / "vectors.txt"),
            encoder=str(inputs / "tiny"),
            extra_train=inputs / "extra.csv",
            settings={"epochs": 1},
            search=False,
            seeds=1,
            folds=0,
            workers=1,
        )
        harness.ensemble("own", rows.system.tolist(), name="all")
    return root


def test_committed_results_have_no_local_path(workspace):
    paths = [workspace / "leaderboard.md", *workspace.glob("results/**/*")]
    assert list_files_with("vectors.txt", paths)
    assert list_files_with(PRIVATE_NAME, paths) == list_files_with(str(workspace), paths) == []


def test_export_has_no_local_path(workspace, tmp_path):
    saved_files = {path: path.read_bytes() for path in workspace.glob(".harness/**/model.json")}
    options = {"system": "ensemble/all", "workspace": workspace}
    assert harness.export("own", tmp_path, **options)["written"]
    paths = list(tmp_path.rglob("*"))
    assert list_files_with("vectors.txt", paths)
    assert list_files_with(PRIVATE_NAME, paths) == list_files_with(str(workspace), paths) == []
    assert not harness.export("own", tmp_path, **options)["written"]
    assert saved_files == {path: path.read_bytes() for path in saved_files}
