"""The workspaces in `compatibility/` that earlier releases wrote, and their outputs."""

import json
import lzma
import subprocess
from functools import cache
from pathlib import Path

import numpy as np

import harness

FIXTURE_DIRECTORY = Path(__file__).with_name("compatibility")
FORMAT_VERSIONS = [1, 2]
SCORE_COLUMNS = ["trials", "seeds", "val_f1", "test_f1", "test_low", "test_high"]
SCORE_COLUMNS += ["val_score", "test_score", "cv_score", "cv_f1", "cv_low", "cv_high"]


def extract_workspace(version, parent_directory):
    """Extract the workspace of format `version`, to another path than it was written at."""
    directory = parent_directory / "workspace"
    directory.mkdir(parents=True)
    # `tarfile` takes several times as long.
    subprocess.run(["tar", "-xf", "-"], input=_read_archive(version), cwd=directory, check=True)
    return directory


@cache
def _read_archive(version):
    return lzma.decompress((FIXTURE_DIRECTORY / f"format_{version}.tar.xz").read_bytes())


@cache
def read_outputs(version):
    """Return what the release that wrote format `version` gave for its workspace, by task."""
    outputs = json.loads((FIXTURE_DIRECTORY / f"format_{version}.json").read_bytes())
    return {"toy": outputs} if version == 1 else outputs


def assert_stored_rows(workspace, version, task):
    """Assert that the leaderboard of `task` has each stored row, with its scores."""
    rows = harness.leaderboard(task=task, workspace=workspace).set_index("system")
    for expected in read_outputs(version)[task]["leaderboard"]:
        columns = [column for column in SCORE_COLUMNS if column in expected]
        actual = rows.loc[expected["system"], columns].to_numpy(float)
        values = np.array([expected[column] for column in columns], float)
        np.testing.assert_allclose(actual, values, atol=1e-9, err_msg=expected["system"])
