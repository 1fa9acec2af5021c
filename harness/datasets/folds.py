"""Cross-validation folds, which partition the training split identically for every system."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.core.strata import assign_strata
from harness.datasets.held_out import HeldOutItems
from harness.datasets.hierarchy import load_levels
from harness.datasets.splits import (
    assign_group_strata,
    compute_item_key,
    compute_token_key,
    link_rows,
)
from harness.datasets.task import Split, Task
from harness.storage.workspace import Workspace
from harness.text.pairs import PAIR_SEPARATOR
from harness.utils.files import hash_json

DEFAULT_FOLD_COUNT = 5
_PAIR_SCHEME = "pairs"

Stratum = tuple[int, ...]
"""A group's class at each level. -1 where the level lacks the group."""


class Partition(NamedTuple):
    """Identifies one way to fold a task's training split. Only equal partitions are paired."""

    fold_count: int
    scheme: str = ""
    """Empty for a task's own rows, grouped by their tokens. `pairs` also groups a pair with its
    reverse. For the folds that a hierarchy shares, it is a hash of all its training rows."""

    @property
    def is_shared(self) -> bool:
        return self.scheme not in ("", _PAIR_SCHEME)


@dataclass(frozen=True, eq=False)
class Fold:
    partition: Partition
    repeat: int
    index: int
    rows: NDArray[np.intp]
    """The indices, in the training split, of the examples that it holds out."""
    held_out: HeldOutItems
    """Those examples, and the ones that it holds out at the other levels."""

    @property
    def name(self) -> str:
        fold_count, scheme = self.partition
        name = f"repeat-{self.repeat + 1}-fold-{self.index + 1}-of-{fold_count}"
        return f"{name}-{scheme}" if scheme else name

    @property
    def keeps_model(self) -> bool:
        """Whether its model is saved, for an ensemble and for the other levels."""
        return self.repeat == 0

    @property
    def number(self) -> int:
        """Its position among the folds of all repeats."""
        return self.repeat * self.partition.fold_count + self.index


def make_folds(split: Split, fold_count: int, repeat_count: int = 1) -> list[Fold]:
    """Return stratified folds in which duplicates, a pair's two orders, and groups stay together.

    A repeat depends neither on `repeat_count` nor on the order of the rows. There are fewer than
    `fold_count` folds, or none, if there are too few groups or, for ungrouped classes, if that many
    could not each have two classes.
    """
    scheme = _PAIR_SCHEME if any(PAIR_SEPARATOR in text for text in split.texts) else ""
    return _make_folds(split, [split], Partition(fold_count, scheme), repeat_count)


@lru_cache(maxsize=4)  # Every leaderboard row reads its predictions through the same folds.
def make_task_folds(
    task: Task, fold_count: int, repeat_count: int, workspace: Workspace
) -> Sequence[Fold]:
    """Like `make_folds`, but the levels of a hierarchy share them if each fold has the task's rows.

    A joint model of one fold then serves every level.
    """
    splits = [level.train for level in load_levels(task, workspace)]
    if len(splits) > 1:
        partition = Partition(fold_count, hash_json([split.content for split in splits]))
        folds = _make_folds(task.train, splits, partition, repeat_count)
        if all(len(fold.rows) for fold in folds):
            return folds
    return make_folds(task.train, fold_count, repeat_count)


@lru_cache(maxsize=4)
def restore_folds(
    task: Task, partition: Partition, repeat_count: int, workspace: Workspace
) -> Sequence[Fold]:
    """Return the folds of a stored `partition`, or none if another level's rows have changed."""
    if not partition.is_shared:
        return _make_folds(task.train, [task.train], partition, repeat_count)
    folds = make_task_folds(task, partition.fold_count, repeat_count, workspace)
    return [fold for fold in folds if fold.partition == partition]


def _make_folds(
    split: Split, level_splits: Sequence[Split], partition: Partition, repeat_count: int
) -> list[Fold]:
    """Partition the rows of all `level_splits`, and return the folds of `split`, one of them."""
    compute_key = compute_item_key if partition.scheme else compute_token_key
    keys = dict(zip(level_splits, _link_levels(level_splits, compute_key), strict=True))
    strata = {
        level: assign_group_strata(
            keys[level], assign_strata(level.targets).tolist(), any(level.groups)
        )
        for level in level_splits
    }
    fold_count = min(partition.fold_count, _count_possible_folds(split, strata[split]))
    if fold_count < 2:
        return []
    sizes = Counter(key for level_keys in keys.values() for key in level_keys)
    joint_strata = {key: tuple(level.get(key, -1) for level in strata.values()) for key in sizes}
    partition = partition._replace(fold_count=fold_count)
    folds = []
    for repeat in range(repeat_count):
        fold_indices = _assign_groups(sizes, joint_strata, fold_count, repeat)
        indices = {level: np.array([fold_indices[key] for key in keys[level]]) for level in keys}
        for index in range(fold_count):
            rows = {level: np.flatnonzero(indices[level] == index) for level in indices}
            parts = [level.select_rows(rows[level].tolist()) for level in rows]
            held_out = HeldOutItems.from_rows(
                (text for part in parts for text in part.texts),
                (group for part in parts for group in part.groups),
            )
            folds.append(Fold(partition, repeat, index, rows[split], held_out))
    return folds


def _link_levels(splits: Sequence[Split], compute_key: Callable[[str], str]) -> Iterator[list[str]]:
    """Yield each split's row keys, which are equal for the rows that must share a fold."""
    keys = [compute_key(text) for split in splits for text in split.texts]
    groups = [group for split in splits for group in split.groups or [""] * len(split.texts)]
    linked_keys = iter(link_rows(keys, groups))
    for split in splits:
        yield [next(linked_keys) for _ in split.texts]


def _count_possible_folds(split: Split, strata: dict[str, int]) -> int:
    if split.targets.ndim > 1 or any(split.groups):
        return len(strata)
    stratum_sizes = sorted(Counter(strata.values()).values(), reverse=True)
    return stratum_sizes[1] if len(stratum_sizes) > 1 else 0


def _assign_groups(
    sizes: Counter[str], strata: dict[str, Stratum], fold_count: int, repeat: int
) -> dict[str, int]:
    """Give each group, largest first, to the fold that has fewest rows of its stratum."""

    def get_sort_key(key: str) -> tuple[Stratum, int, bytes]:
        return strata[key], -sizes[key], hashlib.sha256(f"{repeat} {key}".encode()).digest()

    fold_indices = {}
    fold_sizes = [0] * fold_count
    sizes_by_stratum: dict[Stratum, list[int]] = defaultdict(lambda: [0] * fold_count)
    for key in sorted(sizes, key=get_sort_key):
        stratum_sizes = sizes_by_stratum[strata[key]]
        *_, index = min(zip(stratum_sizes, fold_sizes, range(fold_count), strict=True))
        fold_indices[key] = index
        stratum_sizes[index] += sizes[key]
        fold_sizes[index] += sizes[key]
    return fold_indices
