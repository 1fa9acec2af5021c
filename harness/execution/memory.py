"""The memory that this process may use: the machine's, or a container's or batch job's limit."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

# `memory.stat` of cgroup v1 includes the limits of ancestors that are outside the mount.
_LIMIT_PATTERNS = {
    "memory.max": r"^(\d+)$",
    "memory.high": r"^(\d+)$",
    "memory.limit_in_bytes": r"^(\d+)$",
    "memory.stat": r"^hierarchical_memory_limit (\d+)$",
}


def get_memory_limit(process_directory: Path = Path("/proc/self")) -> int:
    """Return the minimum, in bytes, of physical memory and the limit of every enclosing cgroup."""
    limits = [psutil.virtual_memory().total]
    for directory in _find_cgroup_directories(process_directory):
        for name, pattern in _LIMIT_PATTERNS.items():
            limits.extend(map(int, re.findall(pattern, _read_text(directory / name), re.MULTILINE)))
    return min(limits)


def _find_cgroup_directories(process_directory: Path) -> Iterator[Path]:
    """Yield the directories of the process's memory cgroup and of its mounted ancestors."""
    cgroups = {}
    for line in _read_text(process_directory / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            cgroups["cgroup2"] = PurePosixPath(path)
        elif "memory" in controllers.split(","):
            cgroups["cgroup"] = PurePosixPath(path)
    for line in _read_text(process_directory / "mountinfo").splitlines():
        mount, _, file_system = line.partition(" - ")
        if cgroup := cgroups.get(file_system.split(" ")[0]):
            root, mount_point = map(_decode_mount_path, mount.split(" ")[3:5])
            relative = cgroup.relative_to(root) if cgroup.is_relative_to(root) else PurePosixPath()
            yield from (Path(mount_point, path) for path in (relative, *relative.parents))


def _decode_mount_path(field: str) -> str:
    """Decode the octal escapes in a `mountinfo` field."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


def _read_text(path: Path) -> str:
    """Return "" for a file that this operating system or cgroup version lacks."""
    with suppress(OSError):
        return path.read_text(encoding="utf-8", errors="surrogateescape")
    return ""
