"""The table of label formats. Each reads one cell, independently of all others."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from harness.core.metrics import MASKED
from harness.core.targets import TaskType
from harness.datasets.labels.cells import InvalidLabelError, LabelCell, parse_flag, parse_number
from harness.datasets.labels.names import MISSING_COLUMN, is_marker, normalize_label

Annotation = dict[str, float]
"""One text's labels, each with its probability, or with 1, 0 or `MASKED`."""

SUM_TOLERANCE = 0.05
"""How far the rounded probabilities of a distribution may sum from 1."""


class LabelFormat(NamedTuple):
    name: str
    task_type: TaskType
    read_cell: Callable[[LabelCell], Annotation]
    """Raises `InvalidLabelError` for a cell of another format."""
    merges_rows: bool = False
    """Whether the rows of one text are merged into a list before it is read."""


def _read_class(cell: LabelCell) -> Annotation:
    return {cell.text: 1.0}


def _read_labels(cell: LabelCell) -> Annotation:
    if isinstance(cell.members, dict):
        raise InvalidLabelError("is not a list.")
    return dict.fromkeys(cell.members, 1.0)


def _read_one_item(cell: LabelCell) -> Annotation:
    if len(cell.members) != 1:
        raise InvalidLabelError("is not a list of one label.")
    return _read_labels(cell)


def read_scores(cell: LabelCell, blank_value: float = MASKED) -> Annotation:
    """Read a number from 0 to 1 for each label. An object may have words such as `Y` and `N`."""
    scores = {}
    for label, text in _get_members_by_label(cell).items():
        score = parse_flag(text)
        if not text or is_marker(text):
            score = MASKED if text == MISSING_COLUMN else blank_value
        elif score is None or not 0 <= score <= 1:
            raise InvalidLabelError(
                f"has {text!r} for {label!r}, a value other than 0 and 1. To leave such rows out, "
                f"use --where '{label}!={text}'."
            )
        scores[label] = score
    return scores


def _read_indicators(cell: LabelCell, blank_value: float = MASKED) -> Annotation:
    indicators = read_scores(cell, blank_value)
    if set(indicators.values()) - {0, 1, MASKED}:
        raise InvalidLabelError("has a value other than 0 and 1.")
    return indicators


def _read_marks(cell: LabelCell) -> Annotation:
    marks = _read_indicators(cell, blank_value=0) if cell.text else {}
    if cell.text and 0 in _read_indicators(cell).values():
        raise InvalidLabelError("has a 0, where the other cells have blanks.")
    return marks


def _read_one_hot(cell: LabelCell) -> Annotation:
    indicators = _read_indicators(cell, blank_value=0)
    if sum(value == 1 for value in indicators.values()) != 1:
        raise InvalidLabelError("does not have exactly one 1.")
    return {label: max(value, 0) for label, value in indicators.items()}


def _read_probabilities(cell: LabelCell) -> Annotation:
    weights = _read_weights(cell)
    if abs((total := sum(weights.values())) - 1) > SUM_TOLERANCE:
        raise InvalidLabelError(f"sums to {total:g}: expected probabilities that sum to 1.")
    return _normalize_weights(weights)


def _read_counts(cell: LabelCell) -> Annotation:
    weights = _read_weights(cell)
    total = sum(weights.values())
    is_distribution = any(abs(total / scale - 1) <= SUM_TOLERANCE for scale in (1, 100))
    if not (is_distribution or all(weight.is_integer() for weight in weights.values())):
        raise InvalidLabelError(f"sums to {total:g}: expected counts, or percentages.")
    return _normalize_weights(weights)


def _read_share(cell: LabelCell) -> Annotation:
    return _split_share(cell, cell.text, scale=1)


def _read_percent(cell: LabelCell) -> Annotation:
    return _split_share(cell, cell.text.removesuffix("%"), scale=100)


def _read_votes(cell: LabelCell) -> Annotation:
    keys = list(map(normalize_label, cell.labels))
    if isinstance(cell.members, dict) and all(normalize_label(x) in keys for x in cell.members):
        raise InvalidLabelError("has classes as its keys: expected annotators.")
    votes = [vote for vote in cell.values if vote != MISSING_COLUMN]
    if cell.labels:
        votes = [vote for vote in votes if not is_marker(vote, cell.labels)]
    return _normalize_weights(dict(Counter(votes)))


def _get_members_by_label(cell: LabelCell) -> dict[str, str]:
    """Return an object, or the numbers of a list by the label of their position."""
    members = cell.members
    if isinstance(members, dict):
        return members
    if len(members) != max(2, len(cell.vector_labels)) or None in map(parse_number, members):
        raise InvalidLabelError("does not have a number for each label.")
    return dict(zip(cell.vector_labels or "01", members, strict=False))


def _read_weights(cell: LabelCell) -> Annotation:
    weights = {}
    for label, text in _get_members_by_label(cell).items():
        weight = parse_number(text.removesuffix("%")) if text and not is_marker(text) else 0.0
        if weight is None or weight < 0:
            raise InvalidLabelError(f"has {text!r} for {label!r}: expected a number from 0.")
        weights[label] = weight
    return weights


def _normalize_weights(weights: Annotation) -> Annotation:
    total = sum(weights.values()) or 1
    return {label: weight / total for label, weight in weights.items()}


def _split_share(cell: LabelCell, text: str, scale: int) -> Annotation:
    labels: Sequence[str] = cell.labels or ("0", "1")
    number = None if text.isalpha() else parse_number(text)
    if number is None or not 0 <= number <= scale or len(labels) != 2:
        raise InvalidLabelError(f"is not a number from 0 to {scale}, for one of two classes.")
    return _normalize_weights({labels[0]: 1 - number / scale, labels[1]: number / scale})


LABEL_FORMATS = {
    label_format.name: label_format
    for label_format in (
        LabelFormat("class", "single_label", _read_class),
        LabelFormat("one-item", "single_label", _read_one_item),
        LabelFormat("one-hot", "single_label", _read_one_hot),
        LabelFormat("labels", "multi_label", _read_labels),
        LabelFormat("marks", "multi_label", _read_marks),
        LabelFormat("indicators", "multi_label", _read_indicators),
        LabelFormat("label-rows", "multi_label", _read_labels, merges_rows=True),
        LabelFormat("probabilities", "soft_label", _read_probabilities),
        LabelFormat("counts", "soft_label", _read_counts),
        LabelFormat("share", "soft_label", _read_share),
        LabelFormat("percent", "soft_label", _read_percent),
        LabelFormat("votes", "soft_label", _read_votes),
        LabelFormat("annotator-rows", "soft_label", _read_votes, merges_rows=True),
    )
}
"""Of several formats that give the same targets, inference takes the first."""


def list_format_names(*task_types: str) -> list[str]:
    """Return the formats of `task_types` that need no declaration: all but `label-rows`."""
    formats = LABEL_FORMATS.values()
    return [x.name for x in formats if x.task_type in task_types and x.name != "label-rows"]


FORMAT_2_NAMES = {
    "list": ("labels", "marks", "indicators", "votes", "counts"),
    "vector": ("indicators", "counts"),
    "fraction": ("share",),
}
"""A task file of format 2 has one of these names, for the first format that fits its cells."""
