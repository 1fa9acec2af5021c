"""Selects the device and the thread count of a model. Only a query about a GPU imports torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import get_args

from harness.core.contract import Architecture
from harness.core.devices import DeviceOption, DeviceType
from harness.utils.context_variables import use_value
from harness.utils.errors import HarnessError, format_unknown_name

_GPU_TYPES: tuple[DeviceType, ...] = ("cuda", "mps")

_device_type: ContextVar[DeviceType] = ContextVar("device_type", default="cpu")
_thread_count = ContextVar("thread_count", default=1)


def check_device(device: DeviceOption) -> None:
    """Raise `HarnessError` if `device` is unknown, or is not available on this machine."""
    if device not in get_args(DeviceOption):
        raise HarnessError(format_unknown_name("device", str(device), get_args(DeviceOption)))
    if device in _GPU_TYPES and not list_gpu_memory(device):
        import torch

        raise HarnessError(
            f"The device {device} is not available: torch {torch.__version__} finds no "
            f"{device.upper()} GPU. Use the device cpu or auto, or check the driver and that this "
            f"build of torch supports {device.upper()}."
        )


def resolve_device(device: DeviceOption) -> DeviceType:
    """Return `device` after checking it, or for "auto" a GPU if there is one and else the CPU."""
    check_device(device)
    return next(filter(list_gpu_memory, _GPU_TYPES), "cpu") if device == "auto" else device


def select_device(architecture: type[Architecture], device: DeviceOption) -> DeviceType:
    """Return where `architecture` runs on this machine, when the user requests `device`."""
    check_device(device)
    uses_gpu = architecture.supports_gpu and (device != "auto" or architecture.prefers_gpu)
    return resolve_device(device) if uses_gpu else "cpu"


def list_gpu_memory(device_type: DeviceType) -> list[int]:
    """Return the memory, in bytes, of each available GPU of this type."""
    import torch

    if device_type == "cuda" and torch.cuda.is_available():
        indices = range(torch.cuda.device_count())
        return [torch.cuda.get_device_properties(index).total_memory for index in indices]
    if device_type == "mps" and torch.backends.mps.is_available():
        return [torch.mps.recommended_max_memory()]
    return []


@contextmanager
def use_device(device_type: DeviceType, thread_count: int = 1) -> Iterator[None]:
    """Set the values of `get_device_type` and `get_thread_count`."""
    with use_value(_device_type, device_type), use_value(_thread_count, thread_count):
        yield


def get_device_type() -> DeviceType:
    """Return the device that `fit`, `restore` and `probabilities` are to use. Default: "cpu"."""
    return _device_type.get()


def get_thread_count() -> int:
    """Return the number of CPU threads that `fit` may use. Default: 1."""
    return _thread_count.get()
