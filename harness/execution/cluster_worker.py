"""Functions that the coordinator calls on a Dask worker before it sends any job."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path

from distributed import Worker

from harness.core.devices import DeviceOption
from harness.execution import worker
from harness.training.devices import check_device
from harness.utils.files import hash_json, write_atomically

# Inside the package only when installed from a wheel. A job verifies its architecture separately.
_PLUGIN_PACKAGES = ("architectures", "embeddings", "tasks")


@cache
def get_build_id() -> str:
    """Return the version with a hash of the source code, because many commits share a version."""
    package = Path(__file__).parents[1]
    sources = {
        path.relative_to(package).as_posix(): path.read_text(encoding="utf-8")
        for path in package.rglob("*.py")
        if path.relative_to(package).parts[0] not in _PLUGIN_PACKAGES
    }
    return f"{version('sharedtask-harness')}+{hash_json(sources)[:8]}"


def set_up_worker(
    contents: Mapping[str, bytes], device: DeviceOption, dask_worker: Worker
) -> str | None:
    """Check `device`, and store `contents` by hash for jobs. Return the cause of a failure."""
    # Sweeps share the files. Dask deletes the directory when the worker exits.
    paths = {key: Path(dask_worker.local_directory, "harness", key) for key in contents}
    try:
        check_device(device)
        for key, path in paths.items():
            if not path.exists():
                with write_atomically(path) as temporary_path:
                    temporary_path.write_bytes(contents[key])
    except Exception as error:  # if it were raised, Dask would format all of `contents` for its log
        return str(error)
    worker.register_resources(paths)
    return None
