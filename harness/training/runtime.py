"""Context managers for process-wide torch settings."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch.nn.attention import SDPBackend, sdpa_kernel

from harness.training.devices import get_device_type

_get_threadpool_controller = cache(ThreadpoolController)


def get_device() -> torch.device:
    """Return the device that `devices.use_device` selected. For CUDA, that is the current GPU."""
    return torch.device(get_device_type())


@contextmanager
def use_seed(seed: int) -> Iterator[None]:
    """Seed the generators of the CPU and of the selected device, and restore them on exit."""
    device = get_device()
    gpus = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(gpus, device_type=device.type):
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.get_device_module(device).manual_seed(seed)
        yield


def has_bfloat16() -> bool:
    """Return whether the selected device supports bfloat16 natively."""
    device_type = get_device_type()
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device_type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def use_half_precision(enabled: bool = True) -> torch.autocast:
    """Autocast to bfloat16, if `enabled` and the hardware supports it."""
    return torch.autocast(get_device_type(), torch.bfloat16, enabled=enabled and has_bfloat16())


@contextmanager
def use_deterministic_algorithms() -> Iterator[None]:
    """On a GPU, avoid the kernels whose atomic additions sum gradients in a varying order.

    An operator with no deterministic kernel warns instead of raising. In that mode fused attention
    stays nondeterministic, so it is disabled.
    """
    with ExitStack() as stack:
        if get_device_type() == "cuda" and not torch.get_deterministic_debug_mode():
            stack.callback(torch.set_deterministic_debug_mode, "default")
            torch.set_deterministic_debug_mode("warn")
            stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        yield


@contextmanager
def use_deterministic_backends() -> Iterator[None]:
    """Select deterministic GPU kernels and full float32 precision, and restore the caller's.

    `torch.backends.cudnn.flags` raises once a program has set any `fp32_precision`.
    """
    backends: Any = torch.backends
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    # An unset precision reads as its parent's. Parents come first, so it is left unset.
    gpu_scopes = [cudnn, cudnn.conv, cudnn.rnn, backends.cuda.matmul]
    scopes = [backends, *gpu_scopes, mkldnn.matmul, mkldnn.conv, mkldnn.rnn]
    settings = [
        (cudnn, "enabled", True),
        (cudnn, "benchmark", False),
        (cudnn, "deterministic", True),
        *((scope, "fp32_precision", "ieee") for scope in scopes),
    ]
    with use_deterministic_algorithms(), ExitStack() as stack:
        for scope, name, value in settings:
            if (previous := getattr(scope, name)) != value:
                stack.callback(setattr, scope, name, previous)
                setattr(scope, name, value)
        yield


@contextmanager
def use_deterministic_settings(thread_count: int = 1) -> Iterator[None]:
    """Use `thread_count` threads, flush denormals, disable TF32 and silence overflow warnings.

    A word-level network's matrices are too small to benefit from a second thread. Vanishing
    gradients become denormal, which is very slow on some CPUs. TF32 would make a text's
    probabilities depend measurably on its batch. Overflow results in NaN, which is reported as
    divergence.
    """
    previous_thread_count = torch.get_num_threads()
    torch.set_num_threads(thread_count)
    torch.set_flush_denormal(True)
    try:
        with (
            _get_threadpool_controller().limit(limits=thread_count, user_api="blas"),
            use_deterministic_backends(),
            np.errstate(over="ignore", invalid="ignore"),
        ):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(previous_thread_count)
