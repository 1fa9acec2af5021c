"""Tasks that label the same texts at several levels, for joint training."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import zip_longest

from harness.datasets.splits import compute_group_key
from harness.datasets.task import Split, Task, load_task
from harness.datasets.task_file import LATEST_SPLIT_VERSION, TaskFile
from harness.storage.workspace import Workspace
from harness.utils.errors import HarnessError, format_truncated_list
from harness.utils.files import hash_json


@dataclass(frozen=True, eq=False)
class Hierarchy:
    tasks: tuple[Task, ...]

    def __post_init__(self) -> None:
        if len({task.spec.is_pair for task in self.tasks}) > 1:
            raise HarnessError("Joint training needs text pairs at every level, or at none.")

    @cached_property
    def training_splits(self) -> list[Split]:
        """Each level's training rows, without the texts and groups that another level holds out.

        Texts are matched as the tasks' splits match them: stored fingerprints depend on that.
        """
        split_version: int = max(task.spec.split_version for task in self.tasks)
        if self.tasks[0].spec.is_pair:
            split_version = LATEST_SPLIT_VERSION
        compute_key = partial(compute_group_key, split_version=split_version)
        held_out_keys = {task: set(map(compute_key, task.held_out_texts)) for task in self.tasks}
        splits = []
        for task in self.tasks:
            excluded_keys = set().union(
                *(keys for other, keys in held_out_keys.items() if other is not task)
            )
            others = (other for other in self.tasks if other is not task)
            excluded_groups = {
                g for other in others for g in (*other.validation.groups, *other.test.groups)
            } - {""}
            rows = zip_longest(map(compute_key, task.train.texts), task.train.groups, fillvalue="")
            kept_indices = [
                index
                for index, (key, group) in enumerate(rows)
                if key not in excluded_keys and group not in excluded_groups
            ]
            if not kept_indices:
                raise HarnessError(f"Other levels hold out every training text of {task.name}.")
            splits.append(task.train.select_rows(kept_indices))
        return splits

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the labels and training rows. A test set affects it only by excluding rows."""
        return hash_json(
            [task.labels for task in self.tasks], [split.content for split in self.training_splits]
        )

    def get_level_index(self, task: Task) -> int:
        return [level.name for level in self.tasks].index(task.name)


def list_level_files(file: TaskFile, workspace: Workspace) -> list[TaskFile]:
    levels = file.spec.levels
    if file.name not in levels or len(set(levels)) < max(2, len(levels)):
        raise HarnessError(
            f"Joint training needs the tasks of a hierarchy, and {file.path} has "
            f"{format_truncated_list(levels) or 'none'}. List each once, including this task, "
            "above the first [table]: "
            f'levels = ["{file.name}", "ANOTHER_TASK"]'
        )
    return [TaskFile.from_name(name, workspace) for name in levels]


def load_levels(task: Task, workspace: Workspace) -> list[Task]:
    """Return `task` and the other levels that it lists, sorted by name."""
    names = set(task.spec.levels) - {task.name}
    others = (load_task(TaskFile.from_name(name, workspace)) for name in names)
    return sorted([task, *others], key=lambda level: level.name)


def load_hierarchy(task: str, workspace: Workspace) -> Hierarchy:
    return Hierarchy(
        tuple(map(load_task, list_level_files(TaskFile.from_name(task, workspace), workspace)))
    )
