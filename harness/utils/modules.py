"""Runs a snapshot of a workspace's Python file as a module."""

import sys
from hashlib import sha256
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType


def execute_source(source: bytes, path: Path | str) -> ModuleType:
    """Return the module of `source`, which runs once in a process. `path` is for tracebacks."""
    name = f"harness_workspace_{sha256(source).hexdigest()[:16]}"
    if name not in sys.modules:
        sys.modules[name] = ModuleType(name)
        try:
            exec(compile(decode_source(source), path, "exec"), vars(sys.modules[name]))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
