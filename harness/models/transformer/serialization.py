"""Packs an encoder into a single file, which can be hashed and sent to workers."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save_file

from harness.core.contract import State
from harness.utils.errors import HarnessError, format_truncated_list

_SETTINGS_KEY = "harness.encoder"
_CRC32_KEY = "harness.crc32"  # Absent from files of format 1.


def import_transformers() -> Any:
    if find_spec("transformers") is None:
        raise HarnessError(
            'Encoders need transformers. In the checkout, run: pip install ".[transformer]"'
        )
    import transformers

    # Otherwise every load warns about the unused language-model head.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def check_no_missing_weights(loading_info: dict[str, Any], encoder: str) -> None:
    """Raise if `loading_info` lists missing weights, which `from_pretrained` leaves random."""
    # The pooler is not used, and many encoders come without one.
    if missing := sorted(name for name in loading_info["missing_keys"] if "pooler" not in name):
        raise HarnessError(
            f"{encoder} lacks weights that its config names: {format_truncated_list(missing)}."
        )


def write_encoder(path: Path, state: State) -> None:
    metadata = {_SETTINGS_KEY: json.dumps(state.settings), _CRC32_KEY: _compute_crc32(state)}
    save_file(state.arrays, path, metadata)


def read_encoder(path: Path) -> State:
    with _explain_errors(path):
        metadata = _read_metadata(path)
        state = State(json.loads(metadata[_SETTINGS_KEY]), load_file(path))
        if _CRC32_KEY in metadata and metadata[_CRC32_KEY] != _compute_crc32(state):
            raise ValueError("the content does not match its CRC-32")
    return state


def read_checksum(path: Path) -> str:
    """Return a hash of a packed encoder's content. It reads only the header, except in format 1."""
    with _explain_errors(path):
        return _read_metadata(path).get(_CRC32_KEY) or _compute_crc32(read_encoder(path))


def _read_metadata(path: Path) -> dict[str, str]:
    with safe_open(path, "numpy") as file:
        return file.metadata() or {}


@contextmanager
def _explain_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError, KeyError, ValueError) as error:
        raise HarnessError(
            f"Cannot read the packed encoder {path}: {error}. Sweep again to rebuild it."
        ) from None


def _compute_crc32(state: State) -> str:
    crc32 = zlib.crc32(json.dumps([state.settings, sorted(state.arrays)]).encode())
    for name in sorted(state.arrays):
        crc32 = zlib.crc32(state.arrays[name].data, crc32)
    return str(crc32)
