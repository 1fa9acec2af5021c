"""Limits on the size of a table, which bound the time and memory needed to read it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from harness.utils.errors import HarnessError

MAX_FILE_BYTES = 1_000_000_000
MAX_LINE_CHARACTERS = 10_000_000
MAX_CELL_CHARACTERS = 100_000
MAX_COMPRESSION_RATIO = 100
MAX_CELLS_PER_BYTE = 10
MIN_REFERENCE_BYTES = 2**20  # allows the 1,048,576 rows of a worksheet


@dataclass(frozen=True)
class Limits:
    """The maximum size of the file at `path` after decompression."""

    path: Path
    max_bytes: int
    max_rows: int
    max_cells: int

    @classmethod
    def from_file(cls, path: Path) -> Self:
        """Scale the limits by the file's size, so that only a compressed file can exceed them."""
        if not path.exists():
            raise HarnessError(f"There is no file {path}.")
        if not path.is_file():
            kind = "directory" if path.is_dir() else "stream"
            raise HarnessError(f"{path} is a {kind}. Expected a regular file.")
        size = max(path.stat().st_size, MIN_REFERENCE_BYTES)
        if size > MAX_FILE_BYTES:
            raise HarnessError(f"{path} is over the limit of {MAX_FILE_BYTES:,} bytes. Split it.")
        max_bytes = min(MAX_COMPRESSION_RATIO * size, MAX_FILE_BYTES)
        return cls(path, max_bytes, max_rows=size, max_cells=MAX_CELLS_PER_BYTE * size)

    def check_size(self, *, byte_count: int = 0, row_count: int = 0, cell_count: int = 0) -> None:
        if byte_count > self.max_bytes:
            limit = f"{self.max_bytes:,} bytes"
        elif row_count > self.max_rows:
            limit = f"{self.max_rows:,} rows"
        elif cell_count > self.max_cells:
            limit = f"{self.max_cells:,} cells"
        else:
            return
        raise HarnessError(
            f"{self.path} exceeds the limit of {limit} when unpacked. Delete the rows and "
            "columns that are not data, such as stray cells far from the table."
        )
