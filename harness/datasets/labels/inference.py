"""Chooses the only label format that fits all rows, or refuses and shows what each gives."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from harness.datasets.labels.cells import (
    InvalidLabelError,
    LabelCell,
    parse_cells,
    parse_collection,
    parse_flag,
    parse_number,
    split_items,
)
from harness.datasets.labels.formats import LABEL_FORMATS, Annotation, LabelFormat
from harness.datasets.rows import DatasetRow, merge_repeated_rows
from harness.utils.errors import HarnessError, format_truncated_list

MAX_NUMERIC_CLASSES = 20
"""More distinct numbers than this may be a regression's targets, or counts."""
_SEPARATORS = ";|,#"
_WORD_SEPARATORS = "/+&"
"""These also occur inside class names, such as `sports/tennis`."""
_ANNOTATOR_COLUMN = re.compile(r"(?i)annotator|worker|rater|coder|judge(?!m|em)")
_ANNOTATOR_NAME = re.compile(
    r"(?i)(ann?(ot(ator|ation)?)?|rat(er|ing)|worker|coder|judge|vote)(\W?\d+|_(\d+|[a-z]))"
)


class LabelRequest(NamedTuple):
    """What the user has declared about the labels."""

    formats: Collection[str]
    """The names of the formats to choose from. A single one is taken wherever it can be read."""
    separator: str | None = None
    labels: Sequence[str] = ()
    column_names: Collection[str] = ()
    """The headers of the rows' files."""
    has_validation_file: bool = False
    """Whether a second file must have the same labels, which a column of ids would not."""


class LabelChoice(NamedTuple):
    label_format: LabelFormat
    separator: str


def choose_label_format(rows: Sequence[DatasetRow], request: LabelRequest) -> LabelChoice:
    """Return the one of `request.formats` that the labels of `rows` have.

    Raises:
        HarnessError: No format fits, or several do and give different targets.
    """
    column = _Column(rows, request)
    merged = _Column(merge_repeated_rows(rows), request)
    readings = [_Reading(x, column) for x in LABEL_FORMATS.values() if not x.merges_rows]
    is_merged = all(LABEL_FORMATS[name].merges_rows for name in request.formats)
    if is_merged or _has_repeated_items(rows, merged):
        readings = [replace(x, row_doubt="a text has several rows") for x in readings]
        row_doubt = _find_doubt("class", column)
        readings += (
            _Reading(x, merged, row_doubt) for x in LABEL_FORMATS.values() if x.merges_rows
        )
    requested = [item for item in readings if item.label_format.name in request.formats]
    fitting = [item for item in requested if not item.error]
    accepted = _remove_duplicates([x for x in fitting if len(request.formats) == 1 or not x.doubt])
    if len(accepted) == 1:
        return LabelChoice(accepted[0].label_format, accepted[0].column.separator)
    if len(request.formats) == 1:
        raise HarnessError(requested[0].error)
    is_soft = all(item.label_format.task_type == "soft_label" for item in requested)
    raise HarnessError(_describe_options(requested if is_soft else readings, column))


def _describe_options(readings: list["_Reading"], column: "_Column") -> str:
    """List the distinct readings, and the error of the format that reads most cells but not all."""
    options = _remove_duplicates([reading for reading in readings if not reading.error])
    lines = [
        f"{column.rows[0].label_location}: cannot tell how to read labels such as "
        f"{column.example[:60]!r}. Choose a format, or another column:",
        *(option.format_option() for option in options),
    ]
    requested = [x for x in readings if x.label_format.name in column.request.formats]
    failures = [x for x in requested if x.error and x.label_format.task_type != "single_label"]
    if failures and all(reading.error or reading.doubt for reading in requested):
        closest = max(failures, key=lambda reading: len(reading.annotations))
        lines.append(f"As {closest.label_format.name}: {closest.error}")
    return "\n  ".join(lines)


def find_fitting_format(rows: Sequence[DatasetRow], request: LabelRequest) -> str | None:
    """Return the first of `request.formats` that reads all of `rows`, whatever the doubts."""
    column = _Column(rows, request)
    readings = (_Reading(LABEL_FORMATS[name], column) for name in request.formats)
    return next((reading.label_format.name for reading in readings if not reading.error), None)


def _has_repeated_items(rows: Sequence[DatasetRow], merged: "_Column") -> bool:
    """Whether many texts have several rows, which do not always agree."""
    if len(merged.rows) > 0.9 * len(rows):
        return False
    has_annotators = any(map(_ANNOTATOR_COLUMN.search, merged.request.column_names))
    has_ids = any(row.has_id for row in rows)
    has_repeated_ids = len({row.id for row in rows}) <= 0.9 * len(rows)
    votes = [list(cell.collection or ()) for cell in merged.cells]
    all_repeat = not has_ids and all(len(cell_votes) > 1 for cell_votes in votes)
    has_conflict = any(vote != cell_votes[0] for cell_votes in votes for vote in cell_votes)
    return has_conflict and (has_annotators or has_repeated_ids or all_repeat)


def _remove_duplicates(readings: list["_Reading"]) -> list["_Reading"]:
    return [
        reading
        for index, reading in enumerate(readings)
        if all(reading.targets != other.targets for other in readings[:index])
    ]


class _Column:
    """The distinct label cells of some rows, and the evidence that they give."""

    def __init__(self, rows: Sequence[DatasetRow], request: LabelRequest) -> None:
        self.rows = rows
        self.request = request
        self.counts = Counter(row.label for row in rows if row.label)
        self.example = max(self.counts, key=len, default="")
        self.has_collections = any(parse_collection(text) is not None for text in self.counts)

    @cached_property
    def cells(self) -> list[LabelCell]:
        return parse_cells(self.counts, self.separator, self.request.labels)

    @cached_property
    def separator(self) -> str:
        if self.request.separator or self.has_collections:
            return self.request.separator or ","
        present = (x for x in _SEPARATORS if any(x in text for text in self.counts))
        return self.joining_separator or next(present, ",")

    @cached_property
    def joining_separator(self) -> str | None:
        """A character that splits the cells into parts which recur in other cells."""
        for separator in f"{_SEPARATORS}{_WORD_SEPARATORS} ":
            lists = [split_items(text, separator) for text in self.counts]
            joined = [items for items in lists if len(items) > 1]
            whole = {items[0] for items in lists if len(items) == 1}
            counts = Counter(item for items in lists for item in items)
            recurring = {item for items in joined for item in items if counts[item] > 1}
            if separator == " ":  # `very good` is a class, even beside `good`
                compounds = [x for x in joined if whole >= set(x) or len(set(x)) < len(x)]
                return separator if 2 * len(compounds) > len(joined) else None
            if recurring & whole or (recurring and separator in _SEPARATORS):
                return separator
        return None

    @cached_property
    def numbers(self) -> set[float]:
        """The distinct numbers in the cells, if most members are numbers. A few may be invalid."""
        members = [number for cell in self.cells for number in cell.numbers]
        numbers = [number for number in members if number is not None]
        return set(numbers) if 2 * len(numbers) > len(members) else set()

    @cached_property
    def keys(self) -> set[str]:
        return {key for x in self.cells if isinstance(x.members, dict) for key in x.members}

    @cached_property
    def has_annotator_keys(self) -> bool:
        """Numbered keys are annotators too, unless the values have zeros or equal sums."""
        is_numbered = all(re.fullmatch(r"\D+\d+", key) for key in self.keys)
        has_counts = 0 in self.numbers or self.has_equal_sums
        is_named = all(map(_ANNOTATOR_NAME.fullmatch, self.keys))
        return bool(self.keys) and (is_named or (is_numbered and not has_counts))

    @cached_property
    def has_equal_sums(self) -> bool:
        """Whether nearly all cells have one sum, which votes have only if they are unanimous."""
        sums: Counter[float] = Counter()
        for cell in self.cells if self.numbers else ():
            numbers = [number or 0 for number in cell.numbers]
            if len(set(numbers)) > 1 or len(numbers) < len(self.keys):
                sums[100 if abs(sum(numbers) - 100) <= 2 else sum(numbers)] += self.counts[
                    cell.text
                ]
        is_vector = self.keys or len({len(cell.members) for cell in self.cells}) == 1
        is_evident = bool(is_vector) and len(self.cells) > 1
        return is_evident and max(sums.values(), default=0) >= 0.9 * self.counts.total()

    @property
    def is_scalar(self) -> bool:
        """Whether most cells are one number. `0,25` is one, and a column of `0,1` need not be."""
        has_pairs = all(re.fullmatch(r"\d,\d", text) for text in self.counts)
        scalars = (x for x in self.counts if re.fullmatch(r"-?\d+([.,]\d+)? ?%?", x))
        return not has_pairs and sum(self.counts[x] for x in scalars) > 0.9 * self.counts.total()

    def is_frequent(self, predicate: Callable[[list[str]], bool], fraction: float = 0.1) -> bool:
        """Whether `predicate` holds for the values of over `fraction` of the rows that have any."""
        counts = [(self.counts[x.text], predicate(x.values)) for x in self.cells if x.values]
        return sum(count for count, holds in counts if holds) > fraction * sum(x for x, _ in counts)


def _is_span(items: list[str]) -> bool:
    offsets = [int(item) for item in items if item.isdecimal()]
    return len(offsets) >= 4 and sum(b == a + 1 for a, b in pairwise(offsets)) >= 0.7 * len(offsets)


_DOUBTS: list[tuple[Collection[str], str, Callable[[_Column], object]]] = [
    (["class"], "the cells are lists or objects", lambda column: column.has_collections),
    (["class"], "the cells look like joined labels", lambda column: column.joining_separator),
    (
        ["class"],
        "there are many fractions, and regression is not supported",
        lambda column: (
            sum(bool((parse_number(x) or 0) % 1) for x in column.counts) > MAX_NUMERIC_CLASSES
        ),
    ),
    (
        ["class"],
        "-1 may stand for no label: to leave it out, use --where 'LABEL_COLUMN!=-1'",
        lambda column: {"-1", "0", "1", "2"} <= column.counts.keys() and "-2" not in column.counts,
    ),
    (
        ["class"],
        "most rows have a label of their own",
        lambda column: (
            not column.request.has_validation_file
            and len(column.counts) > max(MAX_NUMERIC_CLASSES, 0.8 * len(column.rows))
        ),
    ),
    (
        ["one-item", "one-hot", "labels", "indicators", "marks", "probabilities"],
        "the cells are not lists, and no separator is declared",
        lambda column: not (column.has_collections or column.request.separator),
    ),
    (
        ["labels"],
        "the lists repeat labels, as votes (--soft-label) and a tag for each token do",
        lambda column: column.is_frequent(lambda items: len(set(items)) < len(items)),
    ),
    (
        ["labels"],
        "the numbers look like offsets, and spans are not supported",
        lambda column: column.is_frequent(_is_span, 0.5),
    ),
    (
        ["labels"],
        "the numbers look like a value for each label",
        lambda column: (
            any(0 < number < 1 for number in column.numbers)
            or (column.numbers and len({frozenset(cell.values) for cell in column.cells}) == 1)
        ),
    ),
    (
        ["one-item", "one-hot"],
        "some rows have no label",
        lambda column: column.counts.total() < len(column.rows),
    ),
    (
        ["indicators"],
        "no cell has a 0",
        lambda column: all(0 not in map(parse_flag, cell.values) for cell in column.cells),
    ),
    (["counts", "votes"], "the cells are single numbers", lambda column: column.is_scalar),
    (["counts"], "the keys look like annotators", lambda column: column.has_annotator_keys),
    (
        ["counts"],
        "many cells sum to 0",
        lambda column: column.is_frequent(lambda items: set(map(parse_number, items)) == {0}),
    ),
    (
        ["counts"],
        "no count is above 1",
        lambda column: column.numbers <= {0, 1} and not (column.keys or column.has_equal_sums),
    ),
    (
        ["percent"],
        "no number is above 50",
        lambda column: "%" not in column.example and max(column.numbers, default=0) <= 50,
    ),
    (
        ["votes"],
        "the numbers look like weights, and regression is not supported",
        lambda column: (
            len(column.numbers) > MAX_NUMERIC_CLASSES
            or any(number % 1 for number in column.numbers)
        ),
    ),
    (["votes"], "the cells have equal sums", lambda column: column.has_equal_sums),
]
"""The formats that each condition casts doubt on. A doubt only ever asks for `--label-format`."""


def _find_doubt(name: str, column: _Column) -> str | None:
    return next((text for names, text, test in _DOUBTS if name in names and test(column)), None)


@dataclass
class _Reading:
    """What one format gives for a column."""

    label_format: LabelFormat
    column: _Column
    row_doubt: str | None = None
    """Why the format's rows may not be the items."""
    annotations: dict[str, Annotation] = field(default_factory=dict)

    @cached_property
    def error(self) -> str | None:
        """Read the cells into `annotations`, and describe the first one that is invalid."""
        errors = {}
        for cell in self.column.cells:
            try:
                self.annotations[cell.text] = self.label_format.read_cell(cell)
            except InvalidLabelError as error:
                errors[cell.text] = str(error)
        row = next((row for row in self.column.rows if row.label in errors), None)
        return row and row.describe_label(errors[row.label])

    @cached_property
    def doubt(self) -> str | None:
        return self.row_doubt or _find_doubt(self.label_format.name, self.column)

    @cached_property
    def targets(self) -> list[Annotation]:
        return [{x: y for x, y in item.items() if y} for item in self.annotations.values()]

    def format_option(self) -> str:
        label_format, column = self.label_format, self.column
        labels = sorted({label for item in self.annotations.values() for label in item})
        is_split = label_format.name != "class" and not column.has_collections
        is_split = is_split and column.separator in column.example
        return (
            f"--label-format {label_format.name}"
            + (f" --label-separator {column.separator!r}" if is_split else "")
            + f": {len(column.rows):,} {label_format.task_type.replace('_', '-')} texts, with "
            + f"{len(labels):,} labels ({format_truncated_list(map(repr, labels), 5)})."
            + (f" In doubt because {self.doubt}." if self.doubt else "")
        )
