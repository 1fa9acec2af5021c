import hashlib
import zipfile
from pathlib import Path

import pytest
import tomlkit

import harness
from harness import HarnessError
from harness.storage import registry
from harness.storage.downloads import Download, download_missing_files
from harness.utils.serialization import read_toml

CONTENT = b"some content " * 1000
SHA = f"sha256:{hashlib.sha256(CONTENT).hexdigest()}"


@pytest.mark.parametrize(("name", "message"), [("file.cut", "cut off"), ("wrong", "checksum")])
def test_a_bad_download_is_not_used_and_a_mirror_replaces_it(
    served, tmp_path, monkeypatch, name, message
):
    monkeypatch.setattr("urllib3.Retry.sleep", lambda *_: None)
    directory, base_url = served
    for file, content in {"file.cut": CONTENT, "wrong": CONTENT[::-1], "good": CONTENT}.items():
        (directory / file).write_bytes(content)
    target = tmp_path / "data" / "file"
    with pytest.raises(HarnessError, match=message):
        download_missing_files([Download(target, (f"{base_url}/{name}",), len(CONTENT), SHA)])
    assert not target.exists()

    download_missing_files(
        [Download(target, (f"{base_url}/{name}", f"{base_url}/good"), len(CONTENT), SHA)]
    )
    assert target.read_bytes() == CONTENT


@pytest.fixture
def mock_workspace(served, tmp_path, monkeypatch, reviews, write_table):
    """A workspace in which task B and `glove` have synthetic files on a local server."""
    directory, base_url = served
    rows = reviews(150, labels=("UNT", "TIN"))
    header = ("id", "tweet", "subtask_a", "subtask_b", "subtask_c")
    training = [(item, text, "OFF", label, "NULL") for item, text, label in rows[:100]]
    training += [(f"n{n}", f"a kind word {n}", "NOT", "NULL", "NULL") for n in range(20)]
    write_table(directory / "olid-training-v1.0.tsv", [header, *training], delimiter="\t")
    test = [row[:2] for row in rows[100:]]
    write_table(directory / "testset-levelb.tsv", [header[:2], *test], delimiter="\t")
    write_table(directory / "labels-levelb.csv", [row[::2] for row in rows[100:]])
    vectors = "awful -1 0.5\nlovely 1 0.5\ntea 0 1\n"
    with zipfile.ZipFile(directory / "glove.twitter.27B.zip", "w") as archive:
        archive.writestr("../../escaped.txt", "outside")
        archive.writestr("glove.twitter.27B.100d.txt", vectors)

    workspace = harness.Workspace(tmp_path / "workspace", tmp_path / "empty" / "data")
    downloads = {
        f"olid/{file.name}": {"size": 1, "sha256": hashlib.sha256(file.read_bytes()).hexdigest()}
        for file in directory.iterdir()
    }
    changes = {
        ("tasks", "B"): {"mirrors": [base_url], "downloads": downloads},
        ("embeddings", "glove.twitter.27B.100d"): {
            "urls": [f"{base_url}/glove.twitter.27B.zip"],
            "sha1": hashlib.sha1(vectors.encode()).hexdigest(),
        },
    }
    for (kind, name), change in changes.items():
        entries = getattr(registry, f"discover_{kind}")(workspace)
        path = tmp_path / f"{name}.toml"
        path.write_text(tomlkit.dumps(read_toml(entries[name].path) | change))
        entries[name] = registry.RegistryEntry(name, path)
        monkeypatch.setattr(registry, f"discover_{kind}", lambda _, entries=entries: entries)
    return workspace


def test_default_sweep_downloads_its_files_and_runs_the_default_systems(mock_workspace, tmp_path):
    options = {"trials": 1, "seeds": 1, "folds": 0, "workers": 1, "settings": {"epochs": 1}}
    rows = harness.sweep("B", **options, workspace=mock_workspace)

    networks = ["bilstm", "bilstm-bigru-cnn", "bilstm-cnn", "cnn-bilstm"]
    systems = {f"{arch}/{words}" for arch in networks for words in ("learnt", "glove")}
    assert set(rows.system) == systems | {"majority", "tfidf"}
    assert set(rows.vectors.dropna()) == {"glove.twitter.27B.100d"}
    assert rows.test_f1.notna().all()
    assert not list(tmp_path.rglob("escaped.txt"))


def test_unavailable_files_are_listed_before_any_download(mock_workspace, served):
    directory, base_url = served
    (directory / "glove.twitter.27B.zip").unlink()
    with pytest.raises(HarnessError) as error:
        harness.sweep("B", arch="bilstm", workspace=mock_workspace)
    destination = mock_workspace.data_dir / "vectors" / "glove.twitter.27B.zip"
    for expected in (
        f"{base_url}/glove.twitter.27B.zip",
        "1.5 GB",
        str(destination),
        "--task demo",
    ):
        assert expected in str(error.value)
    assert not mock_workspace.data_dir.exists()

    harness.fetch("B", workspace=mock_workspace)
    destination.parent.mkdir()
    destination.with_name("mine.txt").write_text("tea 1 2\n")
    with pytest.raises(HarnessError, match="--task B --embeddings learnt --embeddings mine"):
        harness.sweep("B", arch="bilstm", workspace=mock_workspace)


def test_manually_copied_vectors_are_used_only_if_their_checksum_matches(mock_workspace, served):
    archive_path = mock_workspace.data_dir / "vectors" / "glove.twitter.27B.zip"
    archive_path.parent.mkdir(parents=True)
    (served[0] / archive_path.name).rename(archive_path)
    assert harness.fetch(embeddings="glove", workspace=mock_workspace) == [archive_path]

    archive_path.with_name("glove.twitter.27B.100d.txt").write_text("tea 1 2\n")
    with pytest.raises(HarnessError, match=r"does not hold glove\.twitter\.27B\.100d"):
        harness.fetch(embeddings="glove", workspace=mock_workspace)


def test_an_altered_official_file_is_refused(mock_workspace):
    training = next(
        path for path in harness.fetch("B", workspace=mock_workspace) if "train" in path.name
    )
    Path(training).write_bytes(training.read_bytes()[:-40])
    with pytest.raises(HarnessError, match="not the official file"):
        harness.show_task("B", workspace=mock_workspace)
