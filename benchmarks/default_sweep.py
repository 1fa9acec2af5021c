"""Task B's default sweep with 50-dimensional GloVe vectors, against that of a git revision.

    python -m benchmarks.default_sweep REVISION

Each version runs with its own defaults, such as the number of folds, in a new workspace,
after an untimed sweep that compiles its kernels and parses the vectors.
Both use this interpreter and its libraries.
"""

import subprocess
import tarfile
import tomllib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import (
    CPU_COUNT,
    ResourceUsage,
    create_parser,
    measure_medians,
    print_header,
    print_row,
    run_harness,
)

WARMUP_OPTIONS = ["--trials", "1", "--seeds", "0"]


def export_revision(revision: str, directory: Path) -> None:
    """Write the files of `revision`, with its packages where a wheel would install them."""
    archive_path = directory / "source.tar"
    command = ["git", "archive", "--output", str(archive_path), revision]
    subprocess.run(command, cwd=Path(__file__).parents[1], check=True)
    with tarfile.open(archive_path) as archive:
        archive.extractall(directory, filter="data")
    project = tomllib.loads((directory / "pyproject.toml").read_text(encoding="utf-8"))
    for package, source in project["tool"]["setuptools"]["package-dir"].items():
        (directory / source).rename(directory.joinpath(*package.split(".")))


def run_sweep(options: Sequence[str], source_directory: Path | None = None) -> ResourceUsage:
    """Run the `harness` package in `source_directory`, or by default the installed one."""
    environment = {"PYTHONPATH": str(source_directory)} if source_directory else {}
    with TemporaryDirectory() as workspace:
        return run_harness("sweep", *options, "--workspace", workspace, environment=environment)


def measure_sweeps(options: Sequence[str], peer_directory: Path) -> dict[str, float]:
    ours, peer = run_sweep(options), run_sweep(options, peer_directory)
    return {
        "Seconds": ours.seconds,
        "The revision's seconds": peer.seconds,
        "Times as fast": peer.seconds / ours.seconds,
        "Coordinator, % of all cores": 100 * ours.coordinator_cpu / (CPU_COUNT * ours.seconds),
        "Largest worker, MB": ours.worker_mb,
    }


if __name__ == "__main__":
    parser = create_parser(__doc__)
    parser.add_argument("revision", help="the peer, such as a commit hash")
    parser.add_argument("--task", default="B")
    parser.add_argument("--embeddings", default="glove.6B.50d", help="swept beside learnt ones")
    parser.add_argument("--arch", help="sweep only this architecture")
    parser.add_argument("--trials", help="default: that of each version")
    arguments = parser.parse_args()
    options = ["--task", arguments.task]
    options += ["--embeddings", "learnt", "--embeddings", arguments.embeddings]
    options += ["--arch", arguments.arch] if arguments.arch else []
    with TemporaryDirectory() as export_directory:
        peer_directory = Path(export_directory)
        export_revision(arguments.revision, peer_directory)
        for source_directory in (None, peer_directory):
            run_sweep([*options, *WARMUP_OPTIONS], source_directory)
        options += ["--trials", arguments.trials] if arguments.trials else []
        medians = measure_medians(partial(measure_sweeps, options, peer_directory), arguments.runs)
    print_header(*medians)
    print_row(*(f"{value:.2f}" for value in medians.values()))
