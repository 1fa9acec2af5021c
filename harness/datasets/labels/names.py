"""Compares label names, and recognizes the markers that stand for no label."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache

from harness.tables.columns import normalize_text_key

MISSING_COLUMN = "<missing>"
"""The value of a label column in the rows of a file that lacks it."""
MARKERS = {"-", "--", "–", "—", "?", "n/a", "#n/a", "<na>", "nan", MISSING_COLUMN}


@lru_cache(maxsize=4096)
def normalize_label(cell: str) -> str:
    """Normalize case and whitespace, and remove the `.0` that pandas appends to integers."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", normalize_text_key(cell))


def index_labels(labels: Iterable[str]) -> dict[str, int]:
    """Map each normalized label to its index."""
    return {normalize_label(label): index for index, label in enumerate(labels)}


def is_marker(text: str, labels: Collection[str] = ()) -> bool:
    """Whether `text` stands for no label: it is `-`, `?` or the like, and not among `labels`."""
    key = normalize_label(text)
    return key in MARKERS and key not in map(normalize_label, labels)


def remove_markers(labels: Collection[str]) -> list[str]:
    """Return `labels` without the markers. Beside another symbol, such as `+`, `-` is a label."""
    names = [label for label in labels if not is_marker(label)]
    return list(labels) if any(re.fullmatch(r"[^\w\[{(]+", name) for name in names) else names
