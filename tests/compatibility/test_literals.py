"""Values that stored results depend on. A change to one needs an upgrade step or a migration."""

import json

import pytest

import harness

SETTINGS = {"epochs": 3, "units": 8, "embedding_dim": 8, "lr": 0.01}


@pytest.fixture(scope="module")
def demo_run(new_workspace):
    return harness.train("demo", "bilstm", settings=SETTINGS, workspace=new_workspace())


def test_study_key(demo_run):
    assert demo_run["study"] == "8065e360064dde21"


def test_training_result(demo_run):
    losses = [epoch["loss"] for epoch in demo_run["epochs"]]
    assert losses == pytest.approx([0.694461, 0.685527, 0.652377], abs=1e-5)
    assert demo_run["val_f1"] == pytest.approx(0.648)


def test_bootstrap_vector(format_1_workspace):
    entry = format_1_workspace / "entry.csv"
    harness.score("toy", entry, name="Team 2", workspace=format_1_workspace)
    [path] = (format_1_workspace / "results" / "toy").glob("team-2.*")
    scores = json.loads(path.read_bytes())["test"]["bootstrap"]
    assert scores[:8] == [0.6218, 0.6465, 0.7867, 0.7024, 0.7333, 0.7484, 0.6703, 0.7442]
    assert sum(scores) == pytest.approx(665.2076)
