"""Formats numbers and holds tables as unescaped text. Each output format escapes the cells."""

import re
from dataclasses import dataclass

from harness.core.metrics import is_scorer

MISSING_CELL = "–"

_METRIC_TITLES = {
    "macro_f1": "macro-F1",
    "micro_f1": "micro-F1",
    "samples_f1": "samples-F1",
    "jaccard": "Jaccard",
    "mcc": "MCC",
    "cross_entropy": "cross-entropy",
    "js_distance": "JS distance",
    "manhattan_distance": "Manhattan distance",
    "wasserstein_distance": "Wasserstein distance",
    "weighted_f1": "weighted F1",
    "f1": "F1",
    "auc": "AUC",
}


@dataclass(frozen=True)
class TextTable:
    header: list[str]
    rows: list[list[str]]

    @classmethod
    def from_rows(cls, rows: list[dict[str, str]]) -> "TextTable":
        """Omit the columns in which every cell is missing."""
        names = dict.fromkeys(name for row in rows for name in row)
        header = [
            name
            for name in names
            if any(row.get(name, MISSING_CELL) != MISSING_CELL for row in rows)
        ]
        return cls(header, [[row.get(name, "") for name in header] for row in rows])

    def drop_columns(self, *names: str) -> "TextTable":
        indices = [index for index, name in enumerate(self.header) if name not in names]
        header, *rows = ([cells[index] for index in indices] for cells in [self.header, *self.rows])
        return TextTable(header, rows)

    def is_numeric(self, column_index: int) -> bool:
        """Whether right alignment lines up the column: it holds numbers, units or intervals."""
        cells = {row[column_index] for row in self.rows} - {"", MISSING_CELL}
        return all(re.fullmatch(r"[-+]?\d[-+\w ,.%]*", cell) for cell in cells)


def format_metric_name(metric: str) -> str:
    kind, _, label = metric.partition(":")
    if is_scorer(metric):
        return label.partition("@")[0]
    title = _METRIC_TITLES.get(kind, kind.replace("_", " "))
    return f"{title} of {label}" if label else title


def format_score(value: float | None, sign: str = "") -> str:
    return MISSING_CELL if value is None else f"{value:{sign}.3f}"


def format_interval(low: float, high: float, sign: str = "") -> str:
    return f"{format_score(low, sign)} to {format_score(high, sign)}"


def format_duration(seconds: float | None) -> str:
    if seconds is None:
        return MISSING_CELL
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"
