"""Skips MLflow logging and the rendering of plots, except where they are under test.

Both are enabled by the marker `all_outputs`, by the fixture `mlflow_runs`, and under the paths in
`ALL_OUTPUT_PATHS`. A module's own fixtures follow the module's marker. Subprocesses skip nothing.
"""

from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from PIL import Image, PngImagePlugin

from harness.tracking.tracker import Tracker

ALL_OUTPUT_PATHS = [
    Path(__file__).parent / name
    for name in ("unit", "gpu", "integration/tracking", "e2e/test_ui.py")
]


def save_blank_figure(figure, path, metadata, **_):
    """Write one pixel with the figure's metadata, by which the harness recognizes its plots."""
    info = PngImagePlugin.PngInfo()
    for key, value in metadata.items():
        info.add_text(key, value)
    Image.new("RGB", (1, 1)).save(path, pnginfo=info)


_REPLACEMENTS = {
    (Figure, "savefig"): save_blank_figure,
    (Tracker, "log_in_background"): lambda tracker: nullcontext(),
    (Tracker, "sync_runs"): lambda tracker, leaderboard=None: None,
}
_ORIGINALS = {(owner, name): getattr(owner, name) for owner, name in _REPLACEMENTS}


@contextmanager
def set_outputs(is_enabled):
    """Enable or disable MLflow logging and the rendering of plots for the duration of a block."""
    with pytest.MonkeyPatch.context() as patch:
        for (owner, name), method in (_ORIGINALS if is_enabled else _REPLACEMENTS).items():
            patch.setattr(owner, name, method)
        yield


def needs_all_outputs(node):
    is_listed = any(map(node.path.is_relative_to, ALL_OUTPUT_PATHS))
    return is_listed or node.get_closest_marker("all_outputs") is not None


@pytest.fixture(scope="module", autouse=True)
def module_outputs(request):
    with set_outputs(needs_all_outputs(request.node)):
        yield


@pytest.fixture(autouse=True)
def function_outputs(request):
    with set_outputs(needs_all_outputs(request.node) or "mlflow_runs" in request.fixturenames):
        yield
