import csv
import gc
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import chdir, nullcontext, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

import psutil
import pytest
from click.testing import CliRunner
from hypothesis import settings

import harness
from harness.cli import main
from harness.utils.files import build_sqlite_uri

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# Tests run in parallel processes, where more threads busy-wait. torch reads this when imported.
os.environ["OMP_NUM_THREADS"] = "1"
gc.set_threshold(20_000)  # as the CLI does: the libraries create about a million permanent objects

pytest_plugins = ["library_caches", "optional_outputs", "shared_workers"]

TESTS_DIRECTORY = Path(__file__).parent


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """No test sees the developer's data, cache, workspace or MLflow server."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("HARNESS_WORKSPACE", "MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME"):
            patch.delenv(name, raising=False)
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # or each subprocess compiles again
        patch.setenv("HARNESS_DATA", str(tmp_path_factory.mktemp("data")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patch.setenv("NO_PROXY", "127.0.0.1")
        yield


@pytest.fixture(scope="session")
def write_table():
    def write_rows(path, rows, **dialect):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, **dialect).writerows(rows)
        return path

    return write_rows


@pytest.fixture(scope="session")
def reviews():
    """Generates (id, text, label) rows in which the first word is correlated with the label."""

    def make_reviews(count, seed=0, labels=("bad", "good")):
        rng = random.Random(seed)
        rows = []
        for index in range(count):
            label = labels[rng.random() < 0.65]
            keyword_label = label if rng.random() < 0.8 else rng.choice(labels)
            filler = " ".join(rng.choices(["tea", "cake", "soup", "table", "door", "rain"], k=6))
            keyword = ["awful", "lovely"][labels.index(keyword_label)]
            rows.append((f"r{seed}-{index}", f"{keyword} {filler}", label))
        return rows

    return make_reviews


@pytest.fixture(scope="session")
def new_workspace(tmp_path_factory, isolated, write_table, reviews):
    """Creates workspaces with the task `toy` and the fast architecture `counting`."""
    from harness.tracking.store import Store

    template = tmp_path_factory.mktemp("template")
    (template / "architectures").mkdir()
    shutil.copy(TESTS_DIRECTORY / "counting.py", template / "architectures")
    (template / "harness.toml").touch()
    for name, rows in {"train": reviews(200), "test": reviews(80, seed=1)}.items():
        write_table(template / f"{name}.csv", [("id", "text", "label"), *rows])
    files = {"train": template / "train.csv", "test": template / "test.csv"}
    harness.add_task("toy", **files, text="text", label="label", workspace=template)
    Store(harness.Workspace(template))  # creating MLflow's store takes seconds
    return lambda: shutil.copytree(template, tmp_path_factory.mktemp("case") / "work space")


@pytest.fixture
def workspace_root(new_workspace):
    return new_workspace()


@pytest.fixture
def sweep(workspace_root):
    defaults = {
        "arch": "counting",
        "folds": 0,
        "trials": 3,
        "seeds": 2,
        "workers": 1,
        "workspace": workspace_root,
    }
    return lambda task="toy", **options: harness.sweep(task, **defaults | options)


@pytest.fixture(scope="session")
def swept_once(new_workspace):
    from optional_outputs import set_outputs

    workspace_root = new_workspace()
    options = {"arch": ["counting", "majority"], "trials": 12, "seeds": 3, "workers": 1}
    with set_outputs(is_enabled=True):  # whichever test is the first to request it
        harness.sweep("toy", **options, workspace=workspace_root)
    return workspace_root


@pytest.fixture
def swept(swept_once, tmp_path):
    """A copy of a workspace in which `counting` and `majority` have been swept."""
    return shutil.copytree(swept_once, tmp_path / "swept")


class Cli:
    """Runs the real command in a subprocess."""

    def start(self, *arguments, cwd, **options):
        command = [sys.executable, "-P", "-m", "harness", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.PIPE}
        return psutil.Popen(command, cwd=cwd, text=True, **pipes | options)

    def __call__(self, *arguments, cwd, code=0, stdin=None, **options):
        process = self.start(*arguments, cwd=cwd, **options)
        stdout, stderr = process.communicate(stdin, timeout=300)
        assert process.returncode == code, stderr
        assert "Traceback" not in stderr, stderr
        return subprocess.CompletedProcess(arguments, code, stdout, stderr)

    def json(self, *arguments, cwd, **options):
        return json.loads(self(*arguments, "--json", cwd=cwd, **options).stdout)


class InProcessCli(Cli):
    """Runs the command in the test's process, which has already imported the libraries."""

    def __call__(self, *arguments, cwd, code=0, stdin=None):
        with chdir(cwd), mock.patch("harness.cli.interrupts.handle_interrupts", nullcontext):
            result = CliRunner().invoke(main, [*map(str, arguments)], stdin, catch_exceptions=False)
        assert result.exit_code == code, result.stderr
        return subprocess.CompletedProcess(arguments, code, result.stdout, result.stderr)


@pytest.fixture(scope="session")
def cli():
    return Cli()


@pytest.fixture(scope="session")
def in_process_cli():
    return InProcessCli()


@pytest.fixture(scope="session")
def wait_until():
    def wait_for_condition(condition, timeout=300):
        deadline = time.monotonic() + timeout
        while not (value := condition()):
            assert time.monotonic() < deadline, f"condition is still false after {timeout} s"
            time.sleep(0.05)
        return value

    return wait_for_condition


@pytest.fixture(scope="session")
def free_port():
    def find_free_port():
        with socket.socket() as listener:
            listener.bind(("127.0.0.1", 0))
            return listener.getsockname()[1]

    return find_free_port


@pytest.fixture
def service(tmp_path, wait_until):
    """Starts a Python module as a server, and kills it and its children after the test."""
    yield from _run_services(tmp_path, wait_until)


@pytest.fixture(scope="module")
def module_service(tmp_path_factory, wait_until):
    """As `service`, for a server that a module's tests share."""
    yield from _run_services(tmp_path_factory.mktemp("services"), wait_until)


def _run_services(tmp_path, wait_until):
    processes = []

    def start_service(*arguments, port=None, env=None, python=sys.executable):
        directory = tmp_path / f"service-{len(processes)}"
        directory.mkdir()
        with (directory / "log").open("w") as log:
            command = [python, "-P", "-m", *map(str, arguments)]
            options = {"stdout": log, "stderr": log, "env": os.environ | (env or {})}
            processes.append(
                psutil.Popen(command, cwd=directory, start_new_session=True, **options)
            )
        if port:
            wait_until(lambda: _is_port_open(port))
        return processes[-1]

    yield start_service
    for process in processes:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _is_port_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class _TruncatingFileHandler(SimpleHTTPRequestHandler):
    """Serves a directory. A `*.cut` file has its full Content-Length, but half of its body."""

    def copyfile(self, source, output):
        content = source.read()
        with suppress(ConnectionError):
            output.write(content[: len(content) // 2] if self.path.endswith(".cut") else content)

    def log_message(self, *_):
        pass


@pytest.fixture
def served(tmp_path):
    """A directory, and the loopback URL at which it is served."""
    directory = tmp_path / "served"
    directory.mkdir()
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(_TruncatingFileHandler, directory=directory)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield directory, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="session")
def mlflow_runs():
    """Reads (client, parent runs, child runs) of a task from a workspace or a tracking URI."""

    def read_runs(location, task="toy"):
        from mlflow import MlflowClient

        is_local = isinstance(location, Path)
        client = MlflowClient(
            build_sqlite_uri(location / "mlflow" / "mlflow.db") if is_local else location
        )
        runs = client.search_runs([client.get_experiment_by_name(task).experiment_id])
        children = [run for run in runs if "mlflow.parentRunId" in run.data.tags]
        return client, [run for run in runs if "mlflow.parentRunId" not in run.data.tags], children

    return read_runs
