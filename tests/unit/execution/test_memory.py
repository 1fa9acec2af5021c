import psutil
import pytest

from harness.execution.memory import get_memory_limit

V1 = ("4:memory:/job/step\n1:cpu:/other\n0::/", "cgroup cgroup rw,memory")
V2 = ("0::/job/step", "cgroup2 cgroup2 rw")
UNLIMITED = 9223372036854771712


@pytest.mark.parametrize(
    ("version", "mount_root", "files", "expected"),
    [
        (V2, "/", {"job/step/memory.max": 300, "job/memory.max": "max"}, 300),
        (V2, "/", {"job/step/memory.max": 300, "job/memory.max": 200}, 200),
        (V2, "/", {"job/step/memory.max": "max", "job/step/memory.high": 100}, 100),
        (V2, "/", {"memory.max": 400, "other/memory.max": 1}, 400),
        (V2, "/job", {"step/memory.max": 300}, 300),
        (V2, "/", {"job/step/memory.max": "max"}, None),
        (V1, "/", {"job/step/memory.limit_in_bytes": 300, "job/memory.limit_in_bytes": 200}, 200),
        (V1, "/job/step", {"memory.limit_in_bytes": 300}, 300),
        (V1, "/job/step", {"memory.stat": "cache 1\nhierarchical_memory_limit 200"}, 200),
        (V1, "/", {"job/step/memory.limit_in_bytes": UNLIMITED}, None),
    ],
)
def test_the_smallest_enclosing_limit_applies(tmp_path, version, mount_root, files, expected):
    cgroups, file_system = version
    mount_point = tmp_path / "mount point"
    for name, content in files.items():
        (mount_point / name).parent.mkdir(parents=True, exist_ok=True)
        (mount_point / name).write_text(f"{content}\n")
    escaped = str(mount_point).replace(" ", r"\040")
    (tmp_path / "cgroup").write_text(f"{cgroups}\n")
    (tmp_path / "mountinfo").write_text(f"30 24 0:26 {mount_root} {escaped} rw - {file_system}\n")
    assert get_memory_limit(tmp_path) == (expected or psutil.virtual_memory().total)


def test_without_cgroups_the_limit_is_physical_memory(tmp_path):
    assert get_memory_limit(tmp_path) == psutil.virtual_memory().total
