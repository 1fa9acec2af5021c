"""Summarizes a task: row counts, class balance, duplicates and overlap between splits."""

from typing import Any

import numpy as np

from harness.core.metrics import MASKED
from harness.datasets.overlap import count_overlaps
from harness.datasets.task import FileSummary, Split, Task
from harness.tables.columns import normalize_text_key
from harness.tables.layout import Column, Layout
from harness.text.mojibake import is_mojibake


def summarize_task(task: Task) -> dict[str, Any]:
    splits = task.splits
    texts = {
        name: [normalize_text_key(text) for text in split.texts if text]
        for name, split in splits.items()
    }
    return {
        "name": task.name,
        "title": task.spec.title,
        "note": task.spec.note,
        "columns": {"id": _get_id_column(task)}
        | task.spec.model_dump(mode="json", include={"text", "label"}),
        "task_type": task.spec.task_type + ("_pair" if task.spec.is_pair else ""),
        "label_format": task.spec.label_format or "class",
        "labels": list(task.labels),
        "metric": task.metric,
        "split_version": task.spec.split_version,
        "fingerprint": task.fingerprint,
        "files": [_summarize_file(summary) for summary in task.file_summaries],
        "splits": {
            name: _summarize_split(split, texts[name], task) for name, split in splits.items()
        },
        "overlap": count_overlaps(task),
    }


def _get_id_column(task: Task) -> Column | None:
    """The id column of the last file that has one, which is the test file if that has one."""
    columns = (summary.source_table.id_column for summary in reversed(task.file_summaries))
    return next((column for column in columns if column is not None), None)


def _summarize_file(summary: FileSummary) -> dict[str, Any]:
    table = summary.source_table.table
    return {
        "file": table.path.name,
        "id_column": summary.source_table.id_column,
        "rows": summary.rows,
        "filtered_out": summary.filtered_out,
        "unlabelled_rows": summary.unlabelled_rows,
        "replaced_rows": summary.replaced_rows,
        "title_rows": table.skipped.title,
        "header_rows": table.skipped.header,
        "blank_rows": table.skipped.blank,
        "layout": table.layout.model_dump(include=set(Layout.model_fields), exclude_none=True),
    }


def _summarize_split(split: Split, texts: list[str], task: Task) -> dict[str, Any]:
    counts = np.round(task.target_type.compute_label_frequencies(split.targets), 1).tolist()
    return {
        "rows": len(split.texts),
        "labels": dict(zip(task.labels, counts, strict=True)) if split.is_labelled else None,
        "masked_labels": int((split.targets == MASKED).sum()),
        "empty_texts": len(split.texts) - len(texts),
        "mojibake_texts": sum(map(is_mojibake, split.texts)),
        "repeated_texts": len(texts) - len(set(texts)),
        "repeated_ids": len(split.ids) - len(set(split.ids)),
    }
