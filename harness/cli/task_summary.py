"""Prints the summary of a task that `task add` and `task show` return."""

from collections.abc import Mapping
from typing import Any

from harness.cli import display


def print_task_summary(task: Mapping[str, Any]) -> None:
    display.print_line(f"Task {task['name']}  {task['title']}", "bold")
    for file in task["files"]:
        skipped_counts = {
            "left out by filters": file["filtered_out"],
            "unlabelled": file["unlabelled_rows"],
            "replaced by a validation or test file": file["replaced_rows"],
            "title": file["title_rows"],
            "repeated header": file["header_rows"],
            "blank": file["blank_rows"],
        }
        skipped_summary = "".join(
            f", {count:,} {reason}" for reason, count in skipped_counts.items() if count
        )
        layout = ", ".join(f"{key} {value!r}" for key, value in file["layout"].items())
        id_source = "row numbers" if file["id_column"] is None else f"column {file['id_column']!r}"
        display.print_line(
            f"{file['file']}: {file['rows']:,} rows{skipped_summary}, {id_source} as ids ({layout})"
        )
    columns = "text {text!r}, label {label!r}".format(**task["columns"])
    display.print_line(
        f"Columns: {columns}. Label format: {task['label_format']}. "
        f"Type: {task['task_type']}. Metric: {task['metric']}.\n"
    )
    splits = {name: split for name, split in task["splits"].items() if split["rows"]}
    label_rows = [
        [
            f"  {label}",
            *(split["labels"] and str(split["labels"][label]) for split in splits.values()),
        ]
        for label in task["labels"]
    ]
    keys = ["rows", "empty_texts", "mojibake_texts", "repeated_texts", "repeated_ids"]
    if any(split["masked_labels"] for split in splits.values()):
        keys.append("masked_labels")
    total_row, *diagnostic_rows = [
        [key.replace("_", " "), *(split[key] for split in splits.values())] for key in keys
    ]
    display.print_table(["", *splits], [total_row, *label_rows, *diagnostic_rows])
    overlap = ", ".join(f"{count} {pair}" for pair, count in task["overlap"].items())
    display.print_line(f"\nOverlap of texts: {overlap}.")
    if task["note"]:
        display.print_line(task["note"])
