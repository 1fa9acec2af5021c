"""Reads a file of single labels, as `score` does, without a task."""

from harness.datasets.labels.files import LabelFile
from harness.datasets.task_file import TaskSpec
from harness.tables.layout import check_layout_applied

SPEC = TaskSpec(text="text", label="label", train={"file": "unused.csv"})


def read_label_file(path, ids, labels, layout):
    file = LabelFile(path, layout, SPEC, ids, labels)
    check_layout_applied(layout, {path: file.table.layout})
    id_column, [column, *_] = file.find_label_columns([["label"]])
    matches, problems = file.match_rows(id_column, [column], optional_ids=())
    file.check_problems(problems, hint="")
    return [cells[column] for [(_, cells)] in matches]
