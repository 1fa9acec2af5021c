import os

import pytest

from harness import HarnessError
from harness.utils.files import write_atomically, write_text


def test_failed_write_keeps_the_old_file_and_removes_temporary_files(tmp_path):
    path = tmp_path / "page.md"
    path.write_text("old")
    with (
        pytest.raises(HarnessError, match=r"page\.md: No space left"),
        write_atomically(path) as temporary_path,
    ):
        temporary_path.write_text("half of the n")
        raise OSError(28, "No space left on device")
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_directory_appears_only_when_complete(tmp_path):
    with write_atomically(tmp_path / "model") as temporary_path:
        temporary_path.mkdir()
        (temporary_path / "weights").write_text("1")
        assert not (tmp_path / "model").exists()
    assert (tmp_path / "model" / "weights").read_text() == "1"


def test_a_link_or_a_pipe_is_written_through_and_not_replaced(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "target")
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    for name in ("link", "pipe"):
        write_text(tmp_path / name, "rows")
    assert (tmp_path / "target").read_bytes() == os.read(reader, 9) == b"rows"
    os.close(reader)
