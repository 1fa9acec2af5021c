"""Downloads missing files to the data directory, after checking that all are available."""

import hashlib
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from filelock import FileLock, Timeout
from rich.filesize import decimal
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

from harness.storage.http import (
    ProgressCallback,
    TransferError,
    check_url,
    download_with_retries,
    get_file_size,
)
from harness.utils.console import console, print_message
from harness.utils.errors import HarnessError
from harness.utils.files import hash_file, replace_durably
from harness.utils.progress import log_progress

UrlErrors = Mapping[str, TransferError | None]
"""The latest error of each URL, or None if it answered."""

_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)


@dataclass(frozen=True)
class Download:
    destination: Path
    urls: tuple[str, ...]
    size: int
    checksum: str
    """`ALGORITHM:HEX`, of the file or, if there is one, of `member`."""
    member: str | None = None
    """The zip member to verify. Repacking an archive changes its checksum, but not a member's."""

    @property
    def partial_path(self) -> Path:
        """Holds the bytes received so far, also between commands."""
        return self.destination.with_name(f".{self.destination.name}.part")

    def matches_checksum(self, path: Path) -> bool:
        algorithm, expected = self.checksum.split(":")
        if self.member is None:
            return hash_file(path, algorithm) == expected
        try:
            with zipfile.ZipFile(path) as archive:
                names = {PurePosixPath(name).name: name for name in archive.namelist()}
                with archive.open(names[self.member]) as member:
                    return hashlib.file_digest(member, algorithm).hexdigest() == expected  # type: ignore[call-overload]
        except (*_ZIP_ERRORS, KeyError):
            return False


class DownloadUnavailableError(HarnessError):
    """Files are missing, and every one of their URLs failed."""

    def __init__(self, downloads: list[Download], errors: UrlErrors) -> None:
        self.downloads = downloads
        lines = ["These files are missing and cannot be downloaded:"]
        for download in downloads:
            size = decimal(download.size) if download.size else "size unknown"
            lines.append(f"  {download.destination.name} ({size})")
            lines.extend(f"    from {url}: {errors[url]}" for url in download.urls)
            lines.append(f"    to   {download.destination}")
            if partial_size := get_file_size(download.partial_path):
                lines.append(f"    The next attempt resumes after {decimal(partial_size)}.")
        lines.append("Download them manually, or copy a data directory from `harness fetch`.")
        super().__init__("\n".join(lines))


def download_missing_files(downloads: Iterable[Download]) -> None:
    """Download the missing files. If any is unavailable, raise before downloading the others."""
    unique = {download.destination: download for download in downloads}
    missing = [download for path, download in unique.items() if not path.exists()]
    paths = {url: download.partial_path for download in missing for url in download.urls}
    with ThreadPoolExecutor(len(paths) or 1) as executor:
        errors = dict(zip(paths, executor.map(check_url, paths, paths.values()), strict=True))
    if unavailable := [download for download in missing if not _select_urls(download, errors)]:
        raise DownloadUnavailableError(unavailable, errors)
    for download in missing:
        try:
            with _lock_download(download):
                if not download.destination.exists():
                    _download_file(download, errors)
        except OSError as error:
            raise HarnessError(
                f"Cannot write {download.destination} to disk: {error.strerror or error}. "
                "Free some space or choose another data directory, and run the command again."
            ) from error


def _select_urls(download: Download, errors: UrlErrors) -> list[str]:
    """List the URLs that answered the probe, then those whose server was busy or slow.

    One that could not be connected to is not retried, so an offline machine fails at once.
    """
    failed = {url: error for url in download.urls if (error := errors[url])}
    retryable = [url for url, error in failed.items() if error.transient and error.connected]
    return [url for url in download.urls if url not in failed] + retryable


@contextmanager
def _lock_download(download: Download) -> Iterator[None]:
    """Hold the exclusive lock on `download.partial_path`."""
    path = download.partial_path.with_suffix(".lock")
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print_message(
            f"Waiting for another command that is downloading {download.destination.name}."
        )
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
    with suppress(OSError):  # the destination exists now, so nothing depends on the lock
        path.unlink()


def _download_file(download: Download, probe_errors: UrlErrors) -> None:
    errors = dict(probe_errors)
    for url in _select_urls(download, probe_errors):
        try:
            _download_and_verify(download, url, probe_errors[url])
        except TransferError as error:
            errors[url] = error
        else:
            replace_durably(download.partial_path, download.destination)
            return
    raise DownloadUnavailableError([download], errors)


def _download_and_verify(download: Download, url: str, probe_error: TransferError | None) -> None:
    """Complete the partial file. If a resumed file fails verification, restart from byte 0 once."""
    path = download.partial_path
    for previous_error in (probe_error, None):
        with _show_progress(download) as on_progress:
            resumed = download_with_retries(url, path, download.size, on_progress, previous_error)
        # The checksum covers only `member`, and stale bytes can lie in another member.
        is_intact = not (resumed and download.member) or _is_intact_archive(path)
        if is_intact and download.matches_checksum(path):
            return
        path.unlink()
        if not resumed:
            break
    raise TransferError(f"its checksum is not {download.checksum}")


def _is_intact_archive(path: Path) -> bool:
    with suppress(*_ZIP_ERRORS), zipfile.ZipFile(path) as archive:
        return archive.testzip() is None
    return False


@contextmanager
def _show_progress(download: Download) -> Iterator[ProgressCallback]:
    name_column = TextColumn("{task.description}", markup=False)
    progress = Progress(
        name_column, BarColumn(), DownloadColumn(), TimeRemainingColumn(), console=console
    )
    name = download.destination.name
    task_id = progress.add_task(name, total=download.size or None)
    with progress, log_progress(lambda: f"{name}: {int(progress.tasks[0].completed):,} bytes"):
        yield lambda size: progress.update(task_id, completed=size)
        size = get_file_size(download.partial_path)
        progress.update(task_id, total=size, completed=size)
