"""Opens a file's content, which may be in a zip archive or compressed with gzip, bzip2 or xz."""

import bz2
import gzip
import lzma
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any
from zipfile import ZipFile

from harness.tables.limits import Limits
from harness.utils.errors import HarnessError, format_truncated_list, format_unknown_name

BLOCK_BYTES = 1 << 20

_ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
# "BZh" could start a text file, so the bzip2 signature includes the magic number of a block.
_OPENERS_BY_SIGNATURE: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b": gzip.GzipFile,
    b"\xfd7zXZ\x00": lzma.LZMAFile,
    **{b"BZh%d1AY&SY" % level: bz2.BZ2File for level in range(1, 10)},
}


@dataclass(frozen=True)
class InputFile:
    """A file, and a function that opens its uncompressed content as a seekable stream."""

    path: Path
    open: Callable[[], IO[bytes]]
    member: str | None = None
    """The member's name, if `path` is a zip archive."""


def open_input_file(path: Path, limits: Limits, member: str | None = None) -> InputFile:
    """Detect a file's compression, and check the integrity and size of its content.

    Args:
        path: The file to read.
        limits: Size limits, which apply to the uncompressed content.
        member: The member to read from a zip archive. Defaults to its only table.
    """
    with path.open("rb") as file:
        head = file.read(max(map(len, _OPENERS_BY_SIGNATURE)))
    with convert_read_errors(path, "xlsx or a readable archive"):
        for signature, opener in _OPENERS_BY_SIGNATURE.items():
            if head.startswith(signature):
                return _check_content(InputFile(path, partial(opener, path)), limits)
        if head.startswith(_ZIP_SIGNATURES):
            with ZipFile(path) as archive:
                names = archive.namelist()
            if "[Content_Types].xml" not in names:  # a workbook is a zip too
                name = _select_member(path, names, member)
                input_file = InputFile(path, partial(_open_member, path, name), name)
                return _check_content(input_file, limits)
    return InputFile(path, lambda: path.open("rb"))


def _check_content(file: InputFile, limits: Limits) -> InputFile:
    """Decompress the content once: a declared size is unreliable, and checksums come last."""
    with file.open() as stream:
        while stream.read(BLOCK_BYTES):
            limits.check_size(byte_count=stream.tell())
    return file


def _open_member(path: Path, name: str) -> IO[bytes]:
    with ZipFile(path) as archive:  # An open member outlives its archive.
        return archive.open(name)


def _select_member(path: Path, names: list[str], member: str | None) -> str:
    # macOS adds __MACOSX/._NAME and .DS_Store.
    files = [name for name in names if name[-1:] != "/" and PurePosixPath(name).name[:1] != "."]
    if member is None:
        documentation = ("description", "readme", "license", "licence")
        matches = [name for name in files if PurePosixPath(name).stem.lower() not in documentation]
    else:
        matches = [name for name in files if name == member] or [
            name for name in files if name.endswith(f"/{member}")
        ]
        if not matches:
            raise HarnessError(f"{path}: {format_unknown_name('member', member, files)}")
    if not matches:
        raise HarnessError(
            f"{path} holds no table. It holds: {format_truncated_list(files) or 'nothing'}."
        )
    if len(matches) > 1:
        raise HarnessError(
            f"{path} holds several tables: {format_truncated_list(matches)}. "
            "Choose one with --member, or extract them."
        )
    return matches[0]


@contextmanager
def convert_read_errors(path: Path, format_name: str) -> Iterator[None]:
    """Convert a library's failure to read a file into a `HarnessError`."""
    try:
        yield
    except HarnessError:
        raise
    except MemoryError as error:
        raise HarnessError(
            f"There is not enough memory to read {path}. Free some, or split the file."
        ) from error
    except Exception as error:  # damage surfaces as almost any exception of zip, XML or Arrow
        raise HarnessError(
            f"{path} is damaged, or is not {format_name} ({error}). Save or download it again."
        ) from error
