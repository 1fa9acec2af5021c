import shutil

import pytest

import harness


@pytest.fixture(scope="session")
def trained_workspace(new_workspace, write_table, reviews):
    """Has two tasks.

    `tweets` has the columns `key` and `tweet`, and an ensemble of two systems. `pairs` is
    multi-label, with the columns `premise` and `claim`.
    """
    root = new_workspace()
    options = {"search": False, "seeds": 1, "folds": 0, "workers": 1, "workspace": root}
    rows = reviews(200) + [(f"n{index}", "NA " * index + "2019", "bad") for index in range(20)]
    train = write_table(root / "tweets.csv", [("key", "tweet", "label"), *rows])
    harness.add_task("tweets", train=train, id="key", text="tweet", label="label", workspace=root)
    harness.sweep("tweets", arch=["counting", "tfidf"], **options)
    harness.ensemble("tweets", ["counting", "tfidf"], name="both", workspace=root)

    rows = [(text, key, f"{label},{text.split()[1]}") for key, text, label in reviews(200)]
    train = write_table(root / "pairs.csv", [("premise", "claim", "tags"), *rows])
    columns = {"text": ["premise", "claim"], "label": "tags", "label_separator": ","}
    harness.add_task("pairs", train=train, **columns, workspace=root)
    harness.sweep("pairs", arch="tfidf", **options)
    return root


@pytest.fixture(scope="session")
def export_once(trained_workspace, tmp_path_factory):
    """The ensemble, exported from a copy of the workspace that is then deleted."""
    root = tmp_path_factory.mktemp("export")
    workspace = shutil.copytree(trained_workspace, root / "workspace")
    harness.export("tweets", root / "model", system="ensemble/both", workspace=workspace)
    shutil.rmtree(workspace)
    return root / "model"


@pytest.fixture
def exported(export_once, tmp_path):
    return shutil.copytree(export_once, tmp_path / "moved model")


@pytest.fixture(scope="session")
def pair_export(trained_workspace, tmp_path_factory):
    directory = tmp_path_factory.mktemp("pair-export")
    harness.export("pairs", directory, workspace=trained_workspace)
    return directory


@pytest.fixture(scope="session")
def classifier(trained_workspace):
    return harness.load("tweets", "ensemble/both", workspace=trained_workspace)
