import shutil

import numpy as np
import pytest

import harness
from harness.models.transformer.toy import build_toy_model
from harness.results.leaderboard import read_leaderboard
from harness.storage.array_cache import get_cache_directory

TEXTS = ["lovely tea", "awful soup door", ""]


def list_cache_files():
    return set(get_cache_directory().glob("*/*.arrow"))


def assert_size_is_that_of_the_export(system, workspace_root, export_directory):
    """The row's size leaves out the export's code, and its metadata of a few kB."""
    row = read_leaderboard(harness.Workspace(workspace_root), "toy").get_row(system)
    patterns = ("model.safetensors", "encoder-*", "vectors-*")
    paths = [path for pattern in patterns for path in export_directory.rglob(pattern)]
    assert row.export_bytes == pytest.approx(sum(path.stat().st_size for path in paths), rel=0.01)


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

    shutil.rmtree(workspace_root / ".harness" / "encoders")
    harness.export("toy", tmp_path / "exported", system=system, workspace=workspace_root)
    assert_size_is_that_of_the_export(system, workspace_root, tmp_path / "exported")
    for directory in (workspace_root, encoder, get_cache_directory()):
        shutil.rmtree(directory)
    assert len(list(tmp_path.glob("exported/encoder-*"))) == 1
    exported = harness.load(tmp_path / "exported", workspace=tmp_path / "empty")
    np.testing.assert_array_equal(exported.probabilities(TEXTS), expected)


def test_vectors_outside_the_workspace_count_in_the_size_and_are_found_without_a_recorded_path(
    sweep, workspace_root, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    path = tmp_path / "vectors.txt"
    words = ["lovely", "awful", *(f"word{index}" for index in range(20_000))]
    path.write_text("".join(f"{word} {len(word)}.5 0.25 -0.5\n" for word in words))
    options = {"search": False, "trials": None, "seeds": 1, "settings": {"epochs": 1}}
    [system] = sweep(arch="bilstm", embeddings=str(path), **options).system
    shutil.rmtree(harness.Workspace(workspace_root).parsed_vectors)
    rows = harness.cross_validate("toy", folds=2, workers=1, workspace=workspace_root)
    assert rows.cv_score.notna().all()
    harness.export("toy", tmp_path / "exported", workspace=workspace_root)
    assert_size_is_that_of_the_export(system, workspace_root, tmp_path / "exported")
