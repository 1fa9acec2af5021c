"""Reads a file of single labels, as `score` does, without a task."""

from harness.datasets.label_files import LabelFileReader
from harness.datasets.task_file import TaskSpec
from harness.tables.layout import check_layout_applied

SPEC = TaskSpec(text="text", label="label", train={"file": "unused.csv"})


def read_label_file(path, ids, labels, layout):
    label_file = LabelFileReader(SPEC, ids, labels).read_file(path, layout)
    check_layout_applied(layout, {path: label_file.layout})
    return [row.label for row in label_file.rows]
