"""Reads the texts to predict from a table, a text file or standard input."""

import re
import shutil
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.datasets.rows import get_columns
from harness.datasets.task_file import TaskFile
from harness.storage.workspace import PathLike
from harness.tables.columns import MissingColumnError
from harness.tables.layout import NO_DELIMITER, Column, Layout, check_layout_applied
from harness.tables.reader import open_lines, open_table
from harness.tables.table import Table
from harness.text.pairs import join_pair
from harness.utils.console import print_message
from harness.utils.errors import HarnessError

TextRows = Iterator[tuple[str, str]]

_TABLE_HINT = " If the file is a table, name its text column with --text."


@contextmanager
def read_texts(
    file: PathLike,
    task_file: TaskFile,
    text_columns: Sequence[Column],
    id_column: Column | None,
    layout: Layout,
) -> Iterator[TextRows]:
    """Yield an iterator of (id, text) rows. Without an id column, rows are numbered.

    Args:
        file: A path, or "-" for standard input.
        task_file: The task, which provides the default columns.
        text_columns: The text column or a pair's two. If empty, the task's.
        id_column: The id column, or None for the default.
        layout: Options for reading the file, all of which must apply to it.
    """
    with TemporaryDirectory() as directory:
        path = Path(directory, "standard-input.txt") if file == "-" else Path(file)
        if file == "-":  # all rows are validated before any is used, so the stream is buffered
            with path.open("wb") as copy:
                shutil.copyfileobj(sys.stdin.buffer, copy)
        table, columns = _open_texts(path, task_file, text_columns, layout)
        check_layout_applied(layout, {path: table.layout}, _TABLE_HINT)
        encoding, spec = table.layout.encoding, task_file.spec
        if encoding and not layout.encoding and not encoding.startswith("utf"):
            print_message(f"Decoding {path.name} as {encoding}. To override, use --encoding.")
        if columns and id_column is None:
            # An index is the task's id column only where the texts are at the task's indices too.
            is_numbered = not text_columns and isinstance(columns[0], int)
            candidates = [(spec.test or spec.train)[0].id, spec.id, "id"]
            usable = (
                x for x in candidates if isinstance(x, str) or (is_numbered and x is not None)
            )
            id_column = next(filter(table.has_column, usable), None)
        yield _read_columns(table, columns, id_column) if columns else _read_lines(table, id_column)


def _open_texts(
    path: Path, task_file: TaskFile, text_columns: Sequence[Column], layout: Layout
) -> tuple[Table, Sequence[Column]]:
    """Return the table and its text columns, of which a file with a text on each line has none."""
    spec = task_file.spec
    source = (spec.test or spec.train)[0]
    columns = get_columns(spec, source, "text")
    if text_columns and len(text_columns) != len(columns):
        raise HarnessError(f"--text names {len(text_columns)} columns: expected {len(columns)}.")
    if not text_columns and spec.is_pair and layout.header is None and isinstance(columns[0], int):
        layout = layout.model_copy(update={"header": source.header})
    if text_columns or spec.is_pair:
        return open_table(path, text_columns or columns, layout), text_columns or columns
    is_prose = bool(re.search(r"\.txt(\.(gz|bz2|xz|zip))?$", path.name.lower()))
    may_be_prose = is_prose and not (layout.delimiter or layout.header)
    names = [columns[0] if isinstance(columns[0], str) else "text"]
    try:
        if layout.delimiter != NO_DELIMITER:
            return open_table(path, names, layout, may_be_prose=may_be_prose), names
    except MissingColumnError:
        if isinstance(columns[0], str) and not is_prose:
            raise
        if table := _open_like_task_file(path, task_file, columns[0], layout, is_prose):
            return table, columns
    return open_lines(path, layout), ()


def _open_like_task_file(
    path: Path, task_file: TaskFile, text_column: Column, layout: Layout, is_prose: bool
) -> Table | None:
    """Open a file that has the layout of one of the task's, or return None for one of lines."""
    if isinstance(text_column, str):
        return None
    table = open_table(path, [0], layout.model_copy(update={"header": False}))
    delimiter, spec = table.layout.delimiter, task_file.spec
    sources = (*spec.test, *spec.train) if task_file.is_available else ()
    task_tables = [open_table(task_file.locate_source(x), [text_column], x) for x in sources]
    similar_tables = [other for other in task_tables if other.layout.delimiter == delimiter]
    # Prose has commas and semicolons, so those alone do not indicate a table.
    is_punctuation = is_prose and delimiter != "\t" and not layout.delimiter
    for other in similar_tables:
        if other.width == table.width and not is_punctuation:
            header = other.layout.header if layout.header is None else layout.header
            return open_table(path, [text_column], layout.model_copy(update={"header": header}))
    if table.width == 1 or (is_punctuation and not similar_tables):
        return None
    raise HarnessError(
        f"{path.name} is not laid out like task {task_file.name}'s files. If it has a text on "
        "each line, use --delimiter none. If it is a table, name its column with --text."
    )


def _read_columns(
    table: Table, text_columns: Sequence[Column], id_column: Column | None
) -> TextRows:
    skipped = "".join(
        f", past {count:,} {kind} rows" for kind, count in table.skipped._asdict().items() if count
    )
    ids = "row numbers" if id_column is None else f"column {id_column!r}"
    texts = " and ".join(map(repr, text_columns))
    print_message(f"Reading texts from column {texts}, with {ids} as ids{skipped}.")
    columns = [*text_columns] if id_column is None else [*text_columns, id_column]
    iter_rows = partial(table.iter_rows, columns, id_column=id_column, text_columns=text_columns)
    deque(iter_rows(), maxlen=0)  # so that no invalid cell cuts the output short
    return (
        (
            str(row_number) if id_column is None else cells[-1].strip(),
            join_pair(*cells[:2]) if len(text_columns) == 2 else cells[0],
        )
        for row_number, (_, cells) in enumerate(iter_rows(), start=1)
    )


def _read_lines(table: Table, id_column: Column | None) -> TextRows:
    if id_column is not None:
        raise HarnessError(
            f"{table.path.name} is read as one text per line, so it has no id column "
            f"{id_column!r}. Remove --id.{_TABLE_HINT}"
        )
    print_message("Reading a text from each line that is not blank, with line numbers as ids.")
    lines = table.iter_rows([0], text_columns=[0])
    return ((str(line), cells[0]) for line, cells in lines if cells[0].strip())
