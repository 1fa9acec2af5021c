"""Copies installed Python distributions, so that a model needs none of them from an index."""

import base64
import csv
import hashlib
import io
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib.metadata import Distribution, distribution
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

HARNESS_DISTRIBUTION = "sharedtask-harness"
_ARCHITECTURE_GROUP = "harness.architectures"
_WHEEL_METADATA = (
    "Wheel-Version: 1.0\nGenerator: harness\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
)


class Wheel(NamedTuple):
    file_name: str
    version: str
    content: bytes


@cache
def build_harness_wheel() -> Wheel:
    """Build a wheel of the running code, whether its installation is editable or not.

    It has no tasks or embeddings and only the registered architectures: in a checkout, their
    directories also hold the user's own files.
    """
    installed = distribution(HARNESS_DISTRIBUTION)
    sources = {
        name: path.read_bytes()
        for name, path in iter_module_files("harness")
        if path.suffix in (".py", ".pyi", ".typed", ".template")
    }
    modules = [entry.module for entry in installed.entry_points.select(group=_ARCHITECTURE_GROUP)]
    for module in modules:
        sources |= {name: path.read_bytes() for name, path in iter_module_files(module)}
    sources.setdefault("harness/architectures/__init__.py", b"")
    # MLflow reuses an environment whose requirements are equal, so the version names the code.
    code_hash = hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:12]
    version = f"{installed.version.partition('+')[0]}+g{code_hash}"
    stem = _format_stem(installed, version)
    files = sources | build_metadata_files(installed, version)
    files[f"{stem}.dist-info/WHEEL"] = _WHEEL_METADATA.encode()
    record_name = f"{stem}.dist-info/RECORD"
    files[record_name] = _format_record(files, record_name)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in sorted(files.items()):
            member = zipfile.ZipInfo(name)  # a fixed timestamp makes the wheel reproducible
            member.external_attr = 0o100644 << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)
    return Wheel(f"{stem}-py3-none-any.whl", version, buffer.getvalue())


def copy_distribution(installed: Distribution, modules: Iterable[str], directory: Path) -> None:
    """Make `directory` an entry for `sys.path` that provides `installed`'s top-level `modules`."""
    files = build_metadata_files(installed, installed.version)
    for module in modules:
        files |= {name: path.read_bytes() for name, path in iter_module_files(module)}
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)


def iter_module_files(module: str) -> Iterator[tuple[str, Path]]:
    """Yield each file of a module or package, with its name relative to `site-packages`."""
    spec = find_spec(module)
    assert spec is not None
    prefix = Path(*module.split("."))
    if spec.submodule_search_locations is None:
        path = Path(str(spec.origin))
        yield prefix.with_name(path.name).as_posix(), path
    for root in map(Path, spec.submodule_search_locations or ()):
        for path in filter(Path.is_file, root.rglob("*")):
            relative_path = path.relative_to(root)
            if not any(part.startswith((".", "__pycache__")) for part in relative_path.parts):
                yield (prefix / relative_path).as_posix(), path


def build_metadata_files(installed: Distribution, version: str) -> dict[str, bytes]:
    """Return a `.dist-info` directory with the requirements, commands and architectures."""
    fields = [("Metadata-Version", "2.1"), ("Name", installed.name), ("Version", version)]
    for key in ("Requires-Python", "Requires-Dist", "Provides-Extra"):
        fields += [(key, value) for value in installed.metadata.get_all(key) or ()]
    entry_points = "".join(
        f"[{group}]\n"
        + "".join(f"{e.name} = {e.value}\n" for e in installed.entry_points.select(group=group))
        for group in ("console_scripts", _ARCHITECTURE_GROUP)
    )
    directory = f"{_format_stem(installed, version)}.dist-info"
    return {
        f"{directory}/METADATA": "".join(f"{key}: {value}\n" for key, value in fields).encode(),
        f"{directory}/entry_points.txt": entry_points.encode(),
    }


def _format_stem(installed: Distribution, version: str) -> str:
    return f"{canonicalize_name(installed.name).replace('-', '_')}-{version}"


def _format_record(files: Mapping[str, bytes], record_name: str) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for name, content in sorted(files.items()):
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
        writer.writerow([name, f"sha256={digest}", len(content)])
    writer.writerow([record_name, "", ""])
    return text.getvalue().encode()
