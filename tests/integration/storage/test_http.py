"""Retries and resumption, against a scripted server on loopback."""

import hashlib
import io
import random
import resource
import socket
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from harness import HarnessError
from harness.storage.downloads import Download, download_missing_files

CONTENT = random.Random(0).randbytes(10_000)
CHECKSUM = f"sha256:{hashlib.sha256(CONTENT).hexdigest()}"


class ScriptedHandler(BaseHTTPRequestHandler):
    """Each request, the probe included, takes the next step of `script`, or else `default`."""

    def do_GET(self):
        server = self.server
        step = server.script.pop(0) if server.script else server.default
        offset = int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.offsets.append(offset)
        if step == "stall":
            server.stopped.wait()
        elif isinstance(step, int):
            self.send_headers(step, {"Retry-After": 7} if step == 429 else {})
        elif step == "ignore range":
            self.send_body(step, 0)
        elif offset >= len(server.content):
            self.send_headers(416, {})
        else:
            self.send_body(step, offset + 5 if step == "wrong range" else offset)

    def send_body(self, step, offset):
        body = self.server.content[offset:]
        size = len(self.server.content)
        headers = {} if step == "cut, no length" else {"Content-Length": len(body)}
        if offset:
            headers["Content-Range"] = f"bytes {offset}-{size - 1}/{size}"
        self.send_headers(206 if offset else 200, headers)
        with suppress(ConnectionError):
            self.wfile.write(body[:1000] if step.startswith("cut") else body)

    def send_headers(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), ScriptedHandler) as server:
        vars(server).update(script=[], default="ok", offsets=[], content=CONTENT)
        server.stopped = threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/file"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.stopped.set()
        server.shutdown()


@pytest.fixture(autouse=True)
def delays(monkeypatch):
    """The delays between attempts, which are recorded and skipped."""
    delays = []
    monkeypatch.setattr("urllib3.util.retry.time", SimpleNamespace(sleep=delays.append))
    return delays


@pytest.fixture
def download(server, tmp_path):
    return Download(tmp_path / "file", (server.url,), len(CONTENT), CHECKSUM)


@pytest.fixture
def short_timeouts(monkeypatch):
    monkeypatch.setattr("harness.storage.http.PROBE_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr("harness.storage.http.READ_TIMEOUT_SECONDS", 0.5)


def assert_downloads(download):
    download_missing_files([download])
    assert download.destination.read_bytes() == CONTENT
    assert list(download.destination.parent.iterdir()) == [download.destination]


def test_retry_after_is_obeyed(server, download, delays):
    server.script = [429, 429]
    assert_downloads(download)
    assert delays == [7, 7]


@pytest.mark.parametrize("script", [[503, 500, 502], ["ok", 504], ["stall"], ["ok", "stall"]])
def test_transient_failures_are_retried(server, download, short_timeouts, script):
    server.script = list(script)
    assert_downloads(download)
    assert len(server.offsets) == len(script) + 1


@pytest.mark.parametrize("step", ["cut", "cut, no length"])
def test_truncated_response_resumes_while_there_is_progress(server, download, step):
    server.default = step
    assert_downloads(download)
    assert server.offsets[1:] == list(range(0, 10_000, 1000))


def test_the_next_command_resumes(server, download):
    server.script = ["ok", "cut", 404]
    with pytest.raises(HarnessError, match=r"resumes after 1\.0 kB"):
        download_missing_files([download])
    server.offsets.clear()
    assert_downloads(download)
    assert set(server.offsets) == {1000}


@pytest.mark.parametrize("step", ["ignore range", "wrong range"])
def test_a_server_without_range_support_restarts_the_file(server, download, step):
    server.script = ["ok", "cut", step]
    assert_downloads(download)


@pytest.mark.parametrize("partial", [b"stale", bytes(10_000), CONTENT + b"!", CONTENT], ids=len)
def test_any_partial_file_gives_the_right_content(download, partial):
    download.partial_path.write_bytes(partial)
    assert_downloads(download)


def test_stale_bytes_in_another_member_of_an_archive_are_detected(server, tmp_path):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("other", CONTENT)
        archive.writestr("member", CONTENT)
    server.content = buffer.getvalue()
    download = Download(tmp_path / "file.zip", (server.url,), 0, CHECKSUM, "member")
    download.partial_path.write_bytes(server.content[:100] + b"stale")
    download_missing_files([download])
    assert download.destination.read_bytes() == server.content


def test_concurrent_commands_do_not_mix_their_bytes(server, download):
    server.default = "cut"
    with ThreadPoolExecutor(3) as executor:
        list(executor.map(download_missing_files, [[download]] * 3))
    assert download.destination.read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("step", "cause", "request_count"),
    [(404, "HTTP 404", 1), (503, "HTTP 503", 6), ("stall", "timeout", 3), ("ok", "checksum", 2)],
)
def test_a_failure_names_its_cause(server, download, short_timeouts, step, cause, request_count):
    server.default = step
    server.content = CONTENT[::-1]
    with pytest.raises(HarnessError, match=f"{server.url}: .*{cause}"):
        download_missing_files([download])
    assert len(server.offsets) == request_count
    assert not download.destination.exists() and not download.partial_path.exists()


def test_unreachable_urls_fail_without_retries(server, tmp_path, free_port, monkeypatch, delays):
    dns_port = free_port()
    resolve = socket.getaddrinfo

    def resolve_or_fail(host, port, *arguments):
        if port == dns_port:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return resolve(host, port, *arguments)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_or_fail)
    causes = {
        f"http://127.0.0.1:{dns_port}/dns": "DNS lookup failed",
        f"http://127.0.0.1:{free_port()}/closed": "cannot connect (Connection refused)",
        server.url.replace("http:", "https:"): "TLS error",
    }
    with pytest.raises(HarnessError) as error:
        download_missing_files([Download(tmp_path / "file", tuple(causes), 1, CHECKSUM)])
    for url, cause in causes.items():
        assert f"{url}: {cause}" in str(error.value)
    assert delays == []


def test_a_full_disk_is_named_and_the_download_resumes(server, download):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(HarnessError, match="to disk: File too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, limits[1]))
        try:
            download_missing_files([download])
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_downloads(download)
    assert server.offsets[-1] == 4000
