"""Just-in-time compilation with numba."""

from collections.abc import Callable
from typing import Any


def compile_function(function: Callable[..., Any], **options: Any) -> Any:
    """Apply `numba.njit` with `options`, and cache the machine code if a directory is writable."""
    import numba  # Slow to import, and most commands compile nothing.

    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # numba found no writable cache directory.
        return numba.njit(**options)(function)
