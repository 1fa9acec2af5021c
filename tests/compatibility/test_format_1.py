"""What only the workspace of commit ff375de has: a learning curve and a language model."""

import numpy as np
from stored_workspaces import read_outputs

import harness


def test_learning_curve_is_on_the_task_page(format_1_workspace):
    page = format_1_workspace / "results" / "toy" / "README.md"
    harness.leaderboard(workspace=format_1_workspace)
    assert "40 labels" in page.read_text(encoding="utf-8")


def test_language_model_fine_tunes_to_the_same_model(format_1_workspace):
    options = {"search": False, "seeds": 2, "workers": 1, "workspace": format_1_workspace}
    harness.sweep("toy", arch="ulmfit", settings={"epochs": 3}, replace=True, **options)
    model = harness.load("toy", "ulmfit/toy", workspace=format_1_workspace)
    outputs = read_outputs(1)["toy"]
    actual = model.probabilities(outputs["texts"])
    np.testing.assert_allclose(actual, outputs["probabilities"]["ulmfit/toy"], atol=1e-3)
