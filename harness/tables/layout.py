"""Options for reading a table."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel, Field, field_validator

from harness.utils.errors import HarnessError, format_truncated_list

Column = str | int
"""A header name, or a 0-based number."""

NO_DELIMITER = "none"
"""The delimiter of a file whose lines are one cell each."""


class Layout(BaseModel, frozen=True, extra="forbid"):
    """Options for reading a table. An option that is None is detected from the file.

    Args:
        encoding: The name of a Python codec, such as "cp1252".
        delimiter: One character, "tab", or "none" for one cell per line.
        quoting: Whether quotes delimit cells, as in CSV. If False, they are literal text.
        header: Whether the table has a header row.
        sheet: The name of the worksheet in an xlsx workbook.
        member: The name of the file in a zip archive, or the key of the table in a JSON object.
        quote: The character that encloses a quoted cell.
    """

    encoding: str | None = None
    delimiter: str | None = None
    quoting: bool | None = None
    header: bool | None = None
    sheet: str | None = None
    member: str | None = None
    quote: str | None = Field(default=None, pattern=r"^\S$")

    @field_validator("delimiter")
    @classmethod
    def _validate_delimiter(cls, delimiter: str | None) -> str | None:
        if delimiter is None or delimiter.lower() == NO_DELIMITER:
            return delimiter and NO_DELIMITER
        if delimiter.lower() in ("tab", "\\t"):
            return "\t"
        if len(delimiter) != 1 or delimiter in '"\r\n':
            raise ValueError("expected 'tab', 'none', or one character except a quote or newline")
        return delimiter


def check_layout_applied(requested: Layout, applied: Mapping[Path, Layout], hint: str = "") -> None:
    """Reject an option of `requested` that took effect for none of the files.

    Args:
        requested: The options that the user passed for all the files.
        applied: The layout that each file was read with.
        hint: Text to append to the error message.
    """
    for name, value in requested.model_dump(exclude_none=True).items():
        applied_values = {getattr(layout, name) for layout in applied.values()} - {None}
        # A reader may normalize the name of an encoding, a sheet or a member.
        is_name = name in ("encoding", "sheet", "member")
        is_applied = applied_values if is_name else value in applied_values
        if not is_applied:
            file_names = format_truncated_list(path.name for path in applied)
            raise HarnessError(
                f"The option {name}={value!r} does not apply to {file_names}. Remove it.{hint}"
            )
