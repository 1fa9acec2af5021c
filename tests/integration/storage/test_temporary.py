import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import mkdtemp

import pytest

import harness
from harness.utils.files import write_atomically, write_text

DIRECTORIES = [
    ".",
    "results/toy",
    "tasks",
    "tasks/toy",
    "mlflow",
    "mlflow/artifacts/toy/run/artifacts",
    ".harness/pretrained",
    ".harness/tasks/toy/models/finalist",
    "../data/olid",
    "../cache/harness/parsed-vectors",
]
WRITER = """
import sys
from contextlib import ExitStack
from pathlib import Path
from harness.utils.files import write_atomically

with ExitStack() as stack:
    for directory in sys.argv[1:]:
        stack.enter_context(write_atomically(Path(directory, "file"))).write_text("content")
    print(flush=True)
    input()
"""


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("harness.utils.temporary.RECHECK_SECONDS", 0)
    workspace = harness.Workspace(tmp_path / "workspace", tmp_path / "data")
    for name in DIRECTORIES:
        (workspace.root / name).mkdir(parents=True, exist_ok=True)
    return workspace


def run_command(workspace):
    harness.available("tasks", workspace=workspace)


def list_temporary_directories(root):
    return [path for path in root.rglob(".draft-*") if path.is_dir()]


def start_writer(directories):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writer = subprocess.Popen([sys.executable, "-c", WRITER, *map(str, directories)], **pipes)
    writer.stdout.readline()
    return writer


def create_format_1_directory(parent):
    directory = Path(mkdtemp(prefix=".draft-", dir=parent))
    (directory / "file").write_text("content")
    return directory


@pytest.mark.parametrize("keep_index", [True, False])
def test_the_next_command_cleans_up_after_a_killed_writer(workspace, tmp_path, keep_index):
    names = [*DIRECTORIES, "../output"] if keep_index else DIRECTORIES
    writer = start_writer(workspace.root / name for name in names)
    writer.kill()
    writer.communicate()
    if not keep_index:
        shutil.rmtree(tmp_path / "cache" / "harness" / "temporary-directories")
    assert len(list_temporary_directories(tmp_path)) == len(names)
    run_command(workspace)
    assert list(tmp_path.rglob(".draft-*")) == []


def test_the_directories_of_live_writers_are_kept(workspace):
    directories = [workspace.root / name for name in DIRECTORIES]
    writer = start_writer(directories)
    with write_atomically(workspace.root / "in-process") as temporary_path:
        temporary_path.write_text("content")
        run_command(workspace)
    writer.communicate(b"\n")
    assert {(directory / "file").read_text() for directory in directories} == {"content"}
    assert (workspace.root / "in-process").read_text() == "content"


def test_format_1_directories_are_removed(workspace, tmp_path):
    for name in DIRECTORIES:
        create_format_1_directory(workspace.root / name)
    run_command(workspace)
    assert list_temporary_directories(tmp_path) == []


def test_a_write_cleans_its_output_directory(workspace, tmp_path):
    directory = create_format_1_directory(tmp_path)
    write_text(tmp_path / "predictions.csv", "")
    assert not directory.exists()


def test_format_1_directories_in_use_are_kept(workspace):
    with workspace.claim_task("toy"):
        claimed = create_format_1_directory(workspace.get_task_directory("toy"))
        path = create_format_1_directory(workspace.data_dir) / "file"
        with path.open("a"):
            run_command(workspace)
    assert claimed.exists() and path.exists()


def test_user_files_with_similar_names_are_kept(workspace, tmp_path):
    names = [".draft-abcd1234", ".draft-chapter1/notes", "results/.draft-paper/notes", "real/notes"]
    paths = [workspace.root / name for name in names]
    for path in paths:
        path.parent.mkdir(mode=0o755, exist_ok=True)
        path.write_text("content")
    (workspace.root / ".draft-chapter1").chmod(0o755)
    (workspace.results / ".draft-abcd1234").symlink_to(workspace.root / "real")
    run_command(workspace)
    assert all(path.exists() for path in [*paths, workspace.results / ".draft-abcd1234"])


def test_writes_and_parsed_vectors_need_no_cache_directory(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    path = harness.Workspace.from_argument(tmp_path).parsed_vectors / "vectors"
    write_text(path, "content")
    assert path.read_text() == "content"
