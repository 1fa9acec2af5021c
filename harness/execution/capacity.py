"""The default number of local workers, and the thread count of each."""

import os
from collections.abc import Collection

import loky
import psutil

from harness.core.contract import Architecture
from harness.core.devices import DeviceOption
from harness.execution.memory import get_memory_limit
from harness.training.devices import list_gpu_memory, select_device
from harness.utils.console import print_warning


def get_max_worker_count(
    architectures: Collection[type[Architecture]], device: DeviceOption
) -> int:
    """Return the number of workers that the cores, the memory and the GPUs' memory allow.

    Any worker may run any of `architectures`, and workers are spread evenly over the GPUs.
    """
    limits = [loky.cpu_count()]
    for architecture in architectures:
        limits.append(int(get_memory_limit() / 1e9 / architecture.gigabytes))
        if (device_type := select_device(architecture, device)) != "cpu":
            sizes = list_gpu_memory(device_type)
            limits.append(len(sizes) * max(1, int(min(sizes) / 1e9 / architecture.gpu_gigabytes)))
    return max(1, min(limits))


def compute_thread_count(concurrent_job_count: int) -> int:
    """Divide the physical cores among the jobs. `OMP_NUM_THREADS` is an upper limit.

    The thread count changes the order of floating-point sums. It therefore does not depend on the
    machine's load, which would make a command's result vary between runs.
    """
    thread_count = loky.cpu_count(only_physical_cores=True) // concurrent_job_count
    if (limit := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        thread_count = min(thread_count, int(limit))
    return max(1, thread_count)


def warn_if_overloaded(
    architectures: Collection[type[Architecture]], device: DeviceOption, thread_count: int
) -> None:
    """Warn if multithreaded fits will compete with other processes for the cores."""
    is_multithreaded = thread_count > 1 and any(
        architecture.is_multithreaded and select_device(architecture, device) == "cpu"
        for architecture in architectures
    )
    if is_multithreaded and (load := psutil.getloadavg()[0]) > psutil.cpu_count():
        print_warning(
            f"Each fit uses {thread_count} threads, but the cores are busy (load average "
            f"{load:.1f}). With OMP_NUM_THREADS=1 it can be several times as fast."
        )
