"""Finds the upper levels of a hierarchy, whose models decide which texts a task labels."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from harness.datasets.labels.names import index_labels, normalize_label
from harness.datasets.rows import is_label
from harness.datasets.task import Split, Task
from harness.datasets.task_file import TaskFile
from harness.storage import registry
from harness.storage.workspace import Workspace
from harness.utils.errors import HarnessError, format_truncated_list

MAX_SEEN_FRACTION = 0.05  # real data sets repeat a few texts across their splits

_HINT = (
    'under [submission] in its task file, set cascade_tasks = { UPPER_TASK = ["LABEL"] } with '
    "the labels that keep a text in scope"
)


class UpperLevel(NamedTuple):
    """A filter on the labels that the model of `task` predicts."""

    task: str
    labels: Sequence[str]
    is_exclusion: bool = False

    def list_label_indices(self, task_labels: Sequence[str]) -> list[int]:
        """Return the indices of those of `task_labels` that keep a text in scope."""
        keys = index_labels(self.labels)
        if not self.is_exclusion and keys.keys() - index_labels(task_labels).keys():
            raise HarnessError(
                f"The cascade keeps {format_truncated_list(self.labels)}, but task {self.task} "
                f"has the labels {format_truncated_list(task_labels)}."
            )
        return [
            index
            for index, label in enumerate(task_labels)
            if (normalize_label(label) in keys) != self.is_exclusion
        ]


def list_upper_levels(task: str, workspace: Workspace) -> list[UpperLevel]:
    """Return the levels above `task`, and those above them."""
    levels: list[UpperLevel] = []
    names = [task]
    for name in names:  # grows during iteration
        for level in _iter_parents(TaskFile.from_name(name, workspace), workspace):
            levels.append(level)
            if level.task not in names:
                names.append(level.task)
    if not levels:
        raise HarnessError(
            f"Task {task} has a cascade_label, but no task on the same training file predicts a "
            f"column of its `where` filters. Add and sweep the upper level's task or, {_HINT}."
        )
    return levels


def _iter_parents(file: TaskFile, workspace: Workspace) -> Iterator[UpperLevel]:
    spec = file.spec
    if spec.submission.cascade_tasks:
        yield from (UpperLevel(*item) for item in spec.submission.cascade_tasks.items())
        return
    siblings = list(_iter_siblings(file, workspace))
    for filters, is_exclusion in ((spec.where, False), (spec.where_not, True)):
        for column, labels in filters.items():
            names = [other.name for other in siblings if is_label(column, other.spec)]
            if is_label(column, spec) or not names:
                continue
            if len(names) > 1:
                raise HarnessError(
                    f"The tasks {format_truncated_list(names)} all predict {column!r}. To choose "
                    f"the upper level of {file.name}, {_HINT}."
                )
            yield UpperLevel(names[0], labels, is_exclusion)


def _iter_siblings(file: TaskFile, workspace: Workspace) -> Iterator[TaskFile]:
    """Yield the tasks in `levels` or, without those, the tasks on the same training files."""
    for name in file.spec.levels or registry.discover_tasks(workspace):
        with suppress(HarnessError):  # an invalid task has no usable model
            other = TaskFile.from_name(name, workspace)
            if file.spec.levels or _list_training_files(other) == _list_training_files(file):
                yield other


def _list_training_files(file: TaskFile) -> list[object]:
    return [(file.path.parent / source.file).resolve() for source in file.spec.train]


def check_held_out(items: Split, upper_task: Task) -> None:
    """Refuse an upper level whose model has learnt the gold labels of `items`."""
    seen_texts = {*upper_task.train.texts, *upper_task.validation.texts}
    seen_texts -= set(upper_task.test_items.texts)
    seen_count = sum(text in seen_texts for text in items.texts)
    if seen_count > MAX_SEEN_FRACTION * len(items.texts):
        raise HarnessError(
            f"Task {upper_task.name} trains or validates on {seen_count:,} of the "
            f"{len(items.texts):,} test texts, so a cascade would leak their gold labels. "
            "Give both tasks the same splits, and sweep them again."
        )
