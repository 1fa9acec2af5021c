"""Copies files into the local artifact directory.

An exported file never shares an inode with a saved model or the vector cache, where a write would
change it. Equal weights and vectors are hard-linked between exports only, to store them once.
"""

import filecmp
import shutil
from collections.abc import Iterator
from pathlib import Path

from harness.utils.files import link_or_copy, write_atomically

_SHARED_SUFFIXES = (".safetensors", ".arrow", ".whl")


class DeduplicatingCopier:
    """A `copy_function` for `shutil.copytree`. `artifacts` is None if there is no local store."""

    def __init__(self, artifacts: Path | None) -> None:
        self._exported = list(_list_exported_files(artifacts)) if artifacts else []

    def __call__(self, source: str | Path, target: str | Path) -> None:
        source, target = Path(source), Path(target)
        if target.suffix in _SHARED_SUFFIXES:
            for candidate in self._exported:
                if candidate.name == target.name and filecmp.cmp(source, candidate, shallow=False):
                    link_or_copy(candidate, target)
                    return
        shutil.copyfile(source, target)
        self._exported.append(target)


def replace_hard_links(artifacts: Path) -> None:
    """Migrate format 1, whose exported files were hard links to saved models and cached vectors."""
    copies: dict[int, Path] = {}
    for path in [path for path in _list_exported_files(artifacts) if path.stat().st_nlink > 1]:
        inode = path.stat().st_ino
        with write_atomically(path) as temporary_path:
            if inode in copies and path.suffix in _SHARED_SUFFIXES:
                link_or_copy(copies[inode], temporary_path)
            else:
                shutil.copyfile(path, temporary_path)
        copies[inode] = path


def _list_exported_files(artifacts: Path) -> Iterator[Path]:
    return filter(Path.is_file, artifacts.glob("*/*/artifacts/model/**/*"))
