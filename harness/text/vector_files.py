"""Reads plain and compressed files of word vectors, and caches the parsed vectors."""

import functools
import gzip
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from io import BufferedIOBase
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO

from harness.text.vector_formats import DOWNLOAD_HINT, MAX_LINE_BYTES, parse_vectors
from harness.text.vectors import Vectors
from harness.utils.errors import HarnessError, format_truncated_list
from harness.utils.files import hash_json, write_atomically, write_text

BLOCK_BYTES = 1 << 20
MAX_COMPRESSION_RATIO = 50
"""Real vectors compress about 3 to 1. The limit applies from `MIN_LIMITED_BYTES` unpacked."""
MIN_LIMITED_BYTES = 8 << 20


def load_vectors(source: Path, cache_directory: Path, member: str | None = None) -> Vectors:
    """Load a file of vectors, parsing it only if it is not cached.

    Args:
        source: A plain, gzipped or zipped file, of text or in word2vec's binary format.
        cache_directory: The directory of parsed vectors.
        member: The base name of the file to read, if `source` is a zip archive of several.
    """
    try:
        file_stat = source.stat()
    except OSError as error:
        raise HarnessError(f"Cannot read {source}: {error.strerror}. Check the path.") from error
    source_key = hash_json(str(source.resolve()), file_stat.st_size, file_stat.st_mtime_ns, member)
    checksum_path = cache_directory / f"{source_key}.checksum"
    with suppress(OSError, ValueError):
        cached = open_cached_vectors(checksum_path.read_text("utf-8"), cache_directory)
        if cached and cached.is_current_format:
            return cached

    name = f"{source} ({member})" if member else str(source)
    parsed = parse_vectors(_read_blocks(source, member), name)
    try:
        vectors = _store_vectors(parsed, cache_directory)
        write_text(checksum_path, parsed.checksum)
    except HarnessError:  # The cache is not writable, and workers need a file to map.
        return _store_vectors(parsed, Path(_get_temporary_cache().name))
    return vectors


def open_cached_vectors(checksum: str, cache_directory: Path) -> Vectors | None:
    """Return the cached vectors with `checksum`, or None if they are missing or corrupt."""
    with suppress(HarnessError):
        vectors = Vectors.from_file(cache_directory / f"{checksum}.arrow")
        if vectors.checksum == checksum and not vectors.is_damaged():
            return vectors
    return None


def _store_vectors(vectors: Vectors, cache_directory: Path) -> Vectors:
    path = cache_directory / f"{vectors.checksum}.arrow"
    with write_atomically(path) as temporary_path:
        vectors.write_file(temporary_path)
    return Vectors.from_file(path)


@functools.cache
def _get_temporary_cache() -> TemporaryDirectory[str]:
    """Return a directory that is removed when the process exits."""
    return TemporaryDirectory(prefix="harness-vectors-", ignore_cleanup_errors=True)


def _read_blocks(source: Path, member: str | None) -> Iterator[bytes]:
    """Yield the decompressed bytes in blocks of complete lines."""
    try:
        with source.open("rb") as file, _open_decompressed(file, member) as stream:
            while block := stream.read(BLOCK_BYTES):
                line_end = stream.readline(MAX_LINE_BYTES + 1)
                if len(line_end) > MAX_LINE_BYTES:
                    raise HarnessError(
                        f"{source} has a line longer than the limit of {MAX_LINE_BYTES:,} bytes. "
                        f"Expected a word and its numbers on each line. {DOWNLOAD_HINT}"
                    )
                if stream is not file:
                    _check_unpacked_size(source, stream.tell(), file.tell())
                yield block + line_end
    # RuntimeError is how zipfile refuses a password or an unknown kind of compression.
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise HarnessError(f"Cannot read {source}: {error}. {DOWNLOAD_HINT}") from error


def _check_unpacked_size(source: object, unpacked_bytes: int, packed_bytes: int) -> None:
    if unpacked_bytes > max(MIN_LIMITED_BYTES, MAX_COMPRESSION_RATIO * packed_bytes):
        raise HarnessError(
            f"{source} unpacks to more than the limit of {MAX_COMPRESSION_RATIO} times its "
            "compressed size. If you trust the file, decompress it and pass that path."
        )


def _open_decompressed(file: IO[bytes], member: str | None) -> IO[bytes] | BufferedIOBase:
    match Path(file.name).suffix.lower():
        case ".gz":
            return gzip.open(file)
        case ".zip":
            with zipfile.ZipFile(file) as archive:  # An open member outlives its archive.
                member_info = archive.getinfo(_select_member(archive, member))
                _check_unpacked_size(file.name, member_info.file_size, member_info.compress_size)
                return archive.open(member_info)
        case _:
            return file


def _select_member(archive: zipfile.ZipFile, member: str | None) -> str:
    files = [name for name in archive.namelist() if not re.search(r"^__MACOSX/|/$", name)]
    matches = [name for name in files if member in (None, PurePosixPath(name).name)]
    if len(matches) != 1:
        expected = f"one file named {member}" if member else "one file"
        raise HarnessError(
            f"{archive.filename} should contain {expected}, but contains: "
            f"{format_truncated_list(files) or 'nothing'}. Extract the vectors and pass their path."
        )
    return matches[0]
