import shutil

import numpy as np
import pytest

import harness
from harness.models.transformer.toy import build_toy_model
from harness.storage.array_cache import get_cache_directory

TEXTS = ["lovely tea", "awful soup door", ""]


def list_cache_files():
    return set(get_cache_directory().glob("*/*.arrow"))


@pytest.fixture
def encoder(tmp_path, reviews, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for part in build_toy_model([text for _, text, _ in reviews(200)], layer_count=4):
        part.save_pretrained(tmp_path / "tiny")
    return tmp_path / "tiny"


def test_systems_share_the_cache_and_an_export_needs_no_workspace(
    encoder, sweep, workspace_root, tmp_path
):
    options = {"encoder": str(encoder), "search": False, "trials": None, "seeds": 1}
    sweep(arch="frozen-encoder", **options)
    files = list_cache_files()
    assert files
    sweep(arch="transformer", settings={"epochs": 1}, folds=2, **options)
    [system] = harness.ensemble("toy", workspace=workspace_root).system
    expected = harness.load("toy", system, workspace=workspace_root).probabilities(TEXTS)
    assert list_cache_files() == files, "a user's texts are not cached by prediction"

    harness.export("toy", tmp_path / "exported", system=system, workspace=workspace_root)
    for directory in (workspace_root, encoder, get_cache_directory()):
        shutil.rmtree(directory)
    assert len(list(tmp_path.glob("exported/encoder-*"))) == 1
    exported = harness.load(tmp_path / "exported", workspace=tmp_path / "empty")
    np.testing.assert_array_equal(exported.probabilities(TEXTS), expected)
