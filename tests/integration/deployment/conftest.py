import shutil

import pytest

import harness


@pytest.fixture(scope="session")
def trained_workspace(new_workspace, write_table, reviews):
    """Has the task `tweets`, with the columns `key` and `tweet`, and an ensemble of two systems."""
    root = new_workspace()
    rows = reviews(200) + [(f"n{index}", "NA " * index + "2019", "bad") for index in range(20)]
    train = write_table(root / "tweets.csv", [("key", "tweet", "label"), *rows])
    harness.add_task("tweets", train=train, id="key", text="tweet", label="label", workspace=root)
    options = {"search": False, "seeds": 1, "folds": 0, "workers": 1, "workspace": root}
    harness.sweep("tweets", arch=["counting", "tfidf"], **options)
    harness.ensemble("tweets", ["counting", "tfidf"], name="both", workspace=root)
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
def classifier(trained_workspace):
    return harness.load("tweets", "ensemble/both", workspace=trained_workspace)
