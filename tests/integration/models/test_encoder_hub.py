"""Encoders from a loopback server that implements the parts of the Hub's API that are used."""

import json
import os
import shutil
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from harness.models.transformer.toy import build_toy_model

MAIN, CONVERSION = "a" * 40, "b" * 40
DATE = "2024-01-01T00:00:00.000Z"


class HubHandler(BaseHTTPRequestHandler):
    """The branch `main` has no safetensors, and a pull request by `server.author` has them."""

    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        self.server.paths.append(path)
        if self.server.drops_api_requests and path.startswith("/api/"):
            return
        commit = CONVERSION if CONVERSION in path or "refs/pr/3" in path else MAIN
        files = {item.name: item for item in self.server.directory.iterdir()}
        if commit == MAIN:
            del files["model.safetensors"]
        if "/resolve/" in path and (file := files.get(path.rpartition("/")[2])):
            self.send_content(file.read_bytes(), commit)
        elif (document := self.build_document(path, commit, files)) is not None:
            self.send_content(json.dumps(document).encode(), commit)
        else:
            self.send_content(b"", commit, status=404)

    do_HEAD = do_GET

    def build_document(self, path, commit, files):
        if path.endswith("/discussions"):
            discussion = {
                "num": 3,
                "title": "Adding `safetensors` variant of this model",
                "author": {"name": self.server.author},
                "createdAt": DATE,
                "status": "open",
                "isPullRequest": True,
                "repo": {"name": "lab/tiny", "type": "model"},
            }
            return {"count": 1, "start": 0, "discussions": [discussion]}
        if "/commits/" in path:
            fields = {"authors": [], "date": DATE, "title": "", "message": ""}
            return [{"id": item} | fields for item in (CONVERSION, MAIN)]
        if path.endswith(f"/tree/{commit}"):
            return [{"type": "file", "path": name, "size": 1, "oid": name} for name in files]
        return None

    def send_content(self, content, commit, status=200):
        self.send_response(status)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", sha256(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        if status == 404:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.directory, server.paths = tmp_path / "repository", []
        server.drops_api_requests = False
        for part in build_toy_model(["lovely awful tea"]):
            part.save_pretrained(server.directory)
        server.environment = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "hub-cache"),
            "HF_HUB_CACHE": str(tmp_path / "hub-cache"),
        }
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_the_bots_existing_conversion_is_loaded_and_recorded(hub, cli, workspace_root):
    hub.author = "SFconvertbot"
    options = {"cwd": workspace_root, "env": hub.environment}
    arguments = ["--task", "toy", "--arch", "frozen-encoder", "--encoder", "lab/tiny"]
    cli("sweep", *arguments, "--no-search", "--seeds", 1, "--folds", 0, "--workers", 1, **options)
    [record] = workspace_root.glob("results/toy/*.record.json")
    assert json.loads(record.read_text())["pretrained"]["revision"] == CONVERSION

    shutil.rmtree(workspace_root / ".harness" / "encoders")
    hub.author = "nobody"
    [path] = cli.json("fetch", "--encoder", f"lab/tiny@{CONVERSION}", **options)
    assert json.loads(record.read_text())["pretrained"]["key"] in path


def test_a_commit_is_loaded_once_unless_its_packed_copy_is_damaged(hub, cli, tmp_path):
    hub.author = "SFconvertbot"
    arguments = ["fetch", "--encoder", f"lab/tiny@{CONVERSION}"]
    options = {"cwd": tmp_path, "env": hub.environment}
    [path] = map(Path, cli.json(*arguments, **options))
    content = path.read_bytes()
    path.write_bytes(content[:-1])
    cli(*arguments, **options)
    assert path.stat().st_size == len(content)

    [weights_path] = tmp_path.glob(f"hub-cache/*/snapshots/{CONVERSION}/model.safetensors")
    weights_path.write_bytes(b"not loaded again")
    assert cli.json(*arguments, **options) == [str(path)]


def test_another_authors_weights_are_refused_and_no_conversion_starts(hub, cli, tmp_path):
    hub.author = "nobody"
    result = cli("fetch", "--encoder", "lab/tiny", cwd=tmp_path, env=hub.environment, code=2)
    assert "safetensors" in result.stderr
    # To start a conversion, `transformers` first requests the model's description.
    assert "/api/models/lab/tiny/discussions" in hub.paths
    assert "/api/models/lab/tiny" not in hub.paths


def test_a_dropped_connection_is_a_clear_error(hub, cli, tmp_path):
    hub.drops_api_requests = True
    result = cli("fetch", "--encoder", "lab/tiny", cwd=tmp_path, env=hub.environment, code=2)
    assert "Cannot load the encoder lab/tiny" in result.stderr


def test_damaged_weights_are_a_clear_error(hub, in_process_cli, tmp_path):
    (hub.directory / "model.safetensors").write_bytes(b"truncated")
    result = in_process_cli("fetch", "--encoder", hub.directory, cwd=tmp_path, code=2)
    assert "Cannot load the encoder" in result.stderr
