"""Lists the plots of leaderboards, and recognizes the files that hold them."""

from dataclasses import dataclass
from pathlib import Path, PurePath

from PIL import Image

from harness.results.leaderboard import Leaderboard
from harness.utils.files import hash_json, write_atomically
from harness.utils.serialization import VersionedDocument

DRAWING_VERSION = 2
"""Increment it when a change to `figures` alters a plot, so that stored plots become stale."""
PDF_CREATOR = "harness leaderboard"

EFFECTS_NAME = "embeddings"
EFFECTS_CAPTION = "Pretrained vectors minus learnt embeddings, with 95% intervals"
CAPTIONS = {
    "scores": "Test scores with 95% intervals",
    "search": "Best validation score against the number of trials",
    "importance": "Hyperparameter importance",
    "curves": "Test score against the number of labels",
}


@dataclass(frozen=True)
class Plot:
    name: str
    subject: Leaderboard | list[Leaderboard]
    """A list for the plot called `EFFECTS_NAME`, which covers several tasks."""
    input_hash: str

    def write_file(self, path: Path) -> None:
        from harness.reporting import figures  # matplotlib is slow to import

        with write_atomically(path) as temporary_path:
            plot = figures.LEADERBOARD_PLOTS[self.name]
            figures.save_figure(plot, self.subject, temporary_path, self.input_hash)


def list_plots(leaderboards: list[Leaderboard]) -> dict[PurePath, Plot]:
    """Return the plots by their paths relative to `results/`, without a suffix."""
    plots = {}
    if compared := filter_by_contrasts(leaderboards):
        input_hash = hash_json(*map(_hash_contrast_inputs, compared))
        plots[PurePath(EFFECTS_NAME)] = Plot(EFFECTS_NAME, compared, input_hash)
    for leaderboard in leaderboards:
        input_hash = hash_plot_inputs(leaderboard)
        for name in list_plot_names(leaderboard):
            plots[PurePath(leaderboard.task.name, name)] = Plot(name, leaderboard, input_hash)
    return plots


def filter_by_contrasts(leaderboards: list[Leaderboard]) -> list[Leaderboard]:
    """Return the leaderboards that have a contrast of embeddings."""
    return [leaderboard for leaderboard in leaderboards if leaderboard.contrasts]


def list_plot_names(leaderboard: Leaderboard) -> list[str]:
    searches = [row.record.search for row in leaderboard.rows if row.record.search]
    has_data = {
        "scores": bool(leaderboard.tested_rows),
        "search": any(len(search.scores) > 1 for search in searches),
        "importance": any(search.importance for search in searches),
        "curves": bool(leaderboard.curve_points),
    }
    return [name for name in CAPTIONS if has_data[name]]


def hash_plot_inputs(leaderboard: Leaderboard) -> str:
    """Pixels differ between versions of matplotlib, so a plot stores a hash of its inputs."""
    return _hash_documents([leaderboard.task, *leaderboard.records])


def list_stale_plots(leaderboard: Leaderboard, directory: Path) -> list[Path]:
    paths = [directory / f"{name}.png" for name in list_plot_names(leaderboard)]
    input_hash = hash_plot_inputs(leaderboard)
    return [path for path in paths if read_input_hash(path) != input_hash]


def read_input_hash(path: Path) -> str | None:
    """Return "" for an image without a hash, and None if `path` is missing or not an image."""
    try:
        with Image.open(path) as image:
            return image.info.get("Comment", "")
    except OSError:
        return None


def is_foreign_image(path: Path) -> bool:
    """Whether `path` is an image that the harness did not draw."""
    return read_input_hash(path) == ""


def is_foreign_pdf(path: Path) -> bool:
    """Whether `path` exists and is not a PDF that the harness drew."""
    return path.exists() and f"/Creator ({PDF_CREATOR})".encode() not in path.read_bytes()


def _hash_contrast_inputs(leaderboard: Leaderboard) -> str:
    """Other records are left out, so that sweeps of other systems do not redraw the plot."""
    rows = [row for item in leaderboard.contrasts for row in (item.row, item.baseline)]
    documents = [leaderboard.task, *(row.record for row in rows)]
    return _hash_documents(documents)


def _hash_documents(documents: list[VersionedDocument]) -> str:
    return hash_json(DRAWING_VERSION, [document.model_dump(mode="json") for document in documents])
