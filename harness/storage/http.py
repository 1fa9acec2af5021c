"""HTTP transfers that retry and resume. `urllib3.Retry` sets the attempt counts and the delays."""

import re
import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path

import requests
import urllib3
from urllib3.exceptions import InvalidHeader, MaxRetryError, ProtocolError, ReadTimeoutError

from harness.utils.console import print_warning

CONNECT_TIMEOUT_SECONDS = 4
PROBE_TIMEOUT_SECONDS = 4
READ_TIMEOUT_SECONDS = 30
RETRY_POLICY = urllib3.Retry(total=5, read=2, backoff_factor=0.25, retry_after_max=120)
"""For consecutive failures without progress. `read` limits the retries after a read timeout."""

_TRANSIENT_STATUSES = {408, 425, 429, 500, 502, 503, 504, *range(520, 525)}
_TRUNCATED_MESSAGE = "the connection was cut off"

ProgressCallback = Callable[[int], None]
"""Receives the size of the file so far, in bytes."""


class TransferError(Exception):
    """A request failed. The message is the cause, and `transient` says whether to retry."""

    def __init__(
        self,
        message: str,
        *,
        transient: bool = False,
        connected: bool = True,
        response: urllib3.BaseHTTPResponse | None = None,
        read_timeout: ReadTimeoutError | None = None,
    ) -> None:
        super().__init__(message)
        self.transient = transient
        self.connected = connected
        self.response = response
        self.read_timeout = read_timeout


def get_file_size(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_size
    return 0


def check_url(url: str, path: Path) -> TransferError | None:
    """Request the remainder of `path` once, read only the headers, and return any error."""
    try:
        with _open_url(url, get_file_size(path), PROBE_TIMEOUT_SECONDS):
            return None
    except TransferError as error:
        return error


def download_with_retries(
    url: str,
    path: Path,
    expected_size: int,
    on_progress: ProgressCallback,
    error: TransferError | None = None,
) -> bool:
    """Download the remainder of `path` from `url`.

    Args:
        url: The URL to request.
        path: The partial file to append to.
        expected_size: The size in bytes, used if the response does not delimit its body.
        on_progress: Called with the size of `path` after each block.
        error: The error from `check_url`, if any, which counts as the first attempt.

    Returns:
        Whether the download was resumed, so that `path` contains several responses.

    Raises:
        TransferError: The error is permanent, or the retries are exhausted.
    """
    retry = RETRY_POLICY
    max_size = get_file_size(path)
    while True:
        if error:
            retry = _wait_to_retry(retry, url, error)
        try:
            return _write_remainder(url, path, expected_size, on_progress) > 0
        except TransferError as latest_error:
            error = latest_error
        if get_file_size(path) > max_size:
            retry = RETRY_POLICY
            max_size = get_file_size(path)


def _wait_to_retry(retry: urllib3.Retry, url: str, error: TransferError) -> urllib3.Retry:
    if not error.transient:
        raise error
    try:
        retry = retry.increment("GET", url, error=error.read_timeout)
    except MaxRetryError:
        raise error from None
    print_warning(f"{url}: {error}. Retrying.")
    try:
        retry.sleep(error.response)
    except InvalidHeader:
        retry.sleep()
    return retry


def _write_remainder(
    url: str, path: Path, expected_size: int, on_progress: ProgressCallback
) -> int:
    """Make one request, and return the offset in `path` at which its body starts."""
    offset = get_file_size(path)
    with _open_url(url, offset, READ_TIMEOUT_SECONDS) as response:
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return offset  # complete, or too long: the checksum decides
        start, total_size = _parse_range(response, offset, expected_size)
        if start is None:
            path.unlink(missing_ok=True)
            raise TransferError("the server sent the wrong byte range", transient=True)
        with path.open("ab") as file:
            file.truncate(start)
            size = start
            while block := response.raw.read1(1 << 20, decode_content=True):
                size += file.write(block)
                file.flush()
                on_progress(size)
    if size < total_size:
        raise TransferError(_TRUNCATED_MESSAGE, transient=True)
    return start


def _parse_range(
    response: requests.Response, offset: int, expected_size: int
) -> tuple[int | None, int]:
    """Return the body's offset (None if unusable), and the minimum size of the complete file."""
    headers = response.headers
    if response.status_code != HTTPStatus.PARTIAL_CONTENT:
        # urllib3 detects a truncated body only if one of these headers delimits it.
        is_delimited = "Content-Length" in headers or "Transfer-Encoding" in headers
        return 0, 0 if is_delimited else expected_size
    match = re.fullmatch(r"bytes (\d+)-\d+/(\d+|\*)", headers.get("Content-Range", ""))
    is_compressed = headers.get("Content-Encoding", "identity") != "identity"
    if not match or int(match[1]) > offset or is_compressed:
        return None, 0
    return int(match[1]), 0 if match[2] == "*" else int(match[2])


@contextmanager
def _open_url(url: str, offset: int, read_timeout: float) -> Iterator[requests.Response]:
    headers = {"Accept-Encoding": "identity"}
    if offset:
        headers["Range"] = f"bytes={offset}-"
    timeout = (CONNECT_TIMEOUT_SECONDS, read_timeout)
    try:
        with requests.get(url, headers=headers, stream=True, timeout=timeout) as response:
            status = response.status_code
            is_past_end = offset and status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE
            if not response.ok and not is_past_end:
                raise TransferError(
                    f"HTTP {status} {response.reason}".strip(),
                    transient=status in _TRANSIENT_STATUSES,
                    response=response.raw,
                )
            yield response
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        raise _classify_error(error, read_timeout) from error


def _classify_error(error: BaseException, read_timeout: float) -> TransferError:
    chain = [error]
    while cause := chain[-1].__cause__ or chain[-1].__context__:
        chain.append(cause)
    prefix = "proxy: " if isinstance(error, requests.exceptions.ProxyError) else ""
    for cause in chain:
        if isinstance(cause, socket.gaierror):
            message = f"{prefix}DNS lookup failed ({cause.strerror})"
            return TransferError(message, transient=True, connected=False)
        if isinstance(cause, ssl.SSLError) and isinstance(error, requests.RequestException):
            return TransferError(f"{prefix}TLS error ({cause})", transient=True, connected=False)
        if isinstance(cause, ReadTimeoutError) and not prefix:
            message = f"timeout: no data for {read_timeout} s"
            return TransferError(message, transient=True, read_timeout=cause)
        if isinstance(cause, TimeoutError):
            message = f"{prefix}timeout: no connection in {CONNECT_TIMEOUT_SECONDS} s"
            return TransferError(message, transient=True, connected=False)
        if isinstance(cause, ProtocolError | ssl.SSLError) and not prefix:
            return TransferError(_TRUNCATED_MESSAGE, transient=True)
    if isinstance(error, requests.ConnectionError):
        reason = getattr(chain[-1], "strerror", None) or chain[-1]
        return TransferError(f"{prefix}cannot connect ({reason})", transient=True, connected=False)
    return TransferError(f"{type(error).__name__}: {error}")
