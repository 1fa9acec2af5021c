"""Runs MLflow's UI on a workspace's store."""

import json
import os
import socket
import sys
import warnings
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Any

import uvicorn

from harness.storage.workspace import Workspace
from harness.tracking.store import Store, get_remote_uri
from harness.tracking.tracker import sync_workspace
from harness.tracking.views import read_leaderboard_state
from harness.utils.console import print_message
from harness.utils.errors import HarnessError

HOST = "127.0.0.1"  # the UI has no authentication
DEFAULT_PORT = 5000

# MLflow has no server-side defaults for the UI, which keeps its state in the browser's storage.
# Each default is applied once, so a user's changes to the table stay.
_DEFAULTS_SCRIPT = """<script>
for (const [key, value] of Object.entries(DEFAULTS)) {
  if (localStorage.getItem(`harness-${key}`) !== value) {
    localStorage.setItem(key, value);
    localStorage.setItem(`harness-${key}`, value);
  }
}
</script>"""


def serve_ui(workspace: Workspace, port: int | None) -> str:
    """Serve until interrupted, and return the address that was served.

    Args:
        workspace: The workspace whose store is brought up to date and served.
        port: None for `DEFAULT_PORT` or, if that is in use, any free port.
    """
    if get_remote_uri(workspace):
        raise HarnessError(
            "Runs go to MLFLOW_TRACKING_URI. Open that server, or unset the variable."
        )
    with open_listener(port) as listener:
        store = Store(workspace)
        sync_workspace(store, only_missing=False)
        server = uvicorn.Server(uvicorn.Config(_create_app(store), log_level="warning"))
        address = f"http://{HOST}:{listener.getsockname()[1]}"
        with suppress(KeyboardInterrupt):
            print_message(f"MLflow is at {address}. Ctrl-C stops it.")
            if sys.stdout.isatty():
                webbrowser.open(address)
            server.run([listener])
    return address


def open_listener(port: int | None) -> socket.socket:
    """Listen on loopback. A browser's connections wait until the server accepts them."""
    requested_port = port or DEFAULT_PORT
    if _is_port_in_use(requested_port):
        if port:
            raise HarnessError(f"Port {port} is in use. Choose another with --port.")
        requested_port = 0
    return socket.create_server((HOST, requested_port))


def _is_port_in_use(port: int) -> bool:
    """On macOS, binding to loopback succeeds even if a program listens on all addresses."""
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _create_app(store: Store) -> Any:
    """Return MLflow's ASGI application, with the defaults added to its page."""
    with warnings.catch_warnings(action="ignore"):  # MLflow's use of deprecated Starlette modules
        from mlflow import server
        from mlflow.server import fastapi_app, handlers

    os.environ[server.BACKEND_STORE_URI_ENV_VAR] = store.uri
    os.environ[server.ARTIFACT_ROOT_ENV_VAR] = str(store.artifacts)
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    handlers.initialize_backend_stores(store.uri, store.uri, str(store.artifacts))
    page = Path(str(server.app.static_folder), "index.html").read_text(encoding="utf-8")
    server.app.view_functions["serve"] = lambda: page.replace(
        "<head>", f"<head>{_render_defaults_script(store)}", 1
    )
    return fastapi_app.app


def _render_defaults_script(store: Store) -> str:
    """Select the pages for model training, and open each task on its `Leaderboard` view."""
    defaults = {
        "mlflow.workflowType_v1": '"machine_learning"',
        "mlflow.assistant.fab.autoOpenedOnFirstLoad_v1": "true",  # its panel would hide the scores
    }
    for experiment in store.client.search_experiments():
        if state := read_leaderboard_state(experiment.tags):
            scope = f'ExperimentPage-["{experiment.experiment_id}"]'
            defaults[f"MLflowLocalStorage-1.1-{scope}-ReactComponentState"] = state
    return _DEFAULTS_SCRIPT.replace("DEFAULTS", json.dumps(defaults).replace("<", "\\u003c"))
