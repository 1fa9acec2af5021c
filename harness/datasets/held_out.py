"""The texts and groups that a model is scored on, and so must not be trained on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Self

from harness.datasets.splits import compute_item_key
from harness.datasets.task import Split, Task


@dataclass(frozen=True)
class HeldOutItems:
    item_keys: frozenset[str]
    groups: frozenset[str]

    @classmethod
    def from_rows(cls, texts: Iterable[str], groups: Iterable[str]) -> Self:
        return cls(frozenset(map(compute_item_key, texts)), frozenset(groups) - {""})

    @classmethod
    def from_tasks(cls, tasks: Sequence[Task]) -> Self:
        """Return the validation and test items of `tasks`."""
        texts = (text for task in tasks for text in task.held_out_texts)
        groups = (group for task in tasks for group in (*task.validation.groups, *task.test.groups))
        return cls.from_rows(texts, groups)

    def mask_rows(self, texts: Sequence[str], groups: Sequence[str]) -> list[bool]:
        """Return whether each row has a held-out text, pair or group. `groups` may be empty."""
        return [
            compute_item_key(text) in self.item_keys or group in self.groups
            for text, group in zip_longest(texts, groups, fillvalue="")
        ]

    def remove_from(self, split: Split) -> Split:
        """Return `split`, of any level or source, without the rows that `mask_rows` marks."""
        mask = self.mask_rows(split.texts, split.groups)
        return split.select_rows([row for row, is_held_out in enumerate(mask) if not is_held_out])
