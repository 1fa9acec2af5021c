"""Cross-validation folds, which partition the training split identically for every system."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import lru_cache
from itertools import zip_longest

import numpy as np
from numpy.typing import NDArray

from harness.core.strata import assign_strata
from harness.datasets.splits import assign_group_strata, compute_token_key, link_rows
from harness.datasets.task import Split

DEFAULT_FOLD_COUNT = 5


@dataclass(frozen=True, eq=False)
class Fold:
    fold_count: int
    repeat: int
    index: int
    rows: NDArray[np.intp]
    """The indices, in the training split, of the examples that it holds out."""
    token_keys: frozenset[str]
    groups: frozenset[str]

    @property
    def name(self) -> str:
        return f"repeat-{self.repeat + 1}-fold-{self.index + 1}-of-{self.fold_count}"

    @property
    def number(self) -> int:
        """Its position among the folds of all repeats."""
        return self.repeat * self.fold_count + self.index

    def contains_text(self, text: str) -> bool:
        """Whether `text`, from any source, has the tokens of one of its examples."""
        return compute_token_key(text) in self.token_keys

    def remove_from(self, split: Split) -> Split:
        """Return `split`, of any level, without the tokens and the groups of these examples."""
        rows = zip_longest(split.texts, split.groups, fillvalue="")
        return split.select_rows(
            [
                row
                for row, (text, group) in enumerate(rows)
                if not (self.contains_text(text) or group in self.groups)
            ]
        )


def make_folds(split: Split, fold_count: int, repeat_count: int = 1) -> list[Fold]:
    """Return stratified folds in which texts with equal tokens, and groups, stay together.

    A repeat depends neither on `repeat_count` nor on the order of the rows. There are fewer than
    `fold_count` folds, or none, if there are too few groups or, for ungrouped classes, if that many
    could not each have two classes.
    """
    return list(_make_folds(split, fold_count, repeat_count))


@lru_cache(maxsize=2)  # Every leaderboard row reads its predictions through the same folds.
def _make_folds(split: Split, fold_count: int, repeat_count: int) -> list[Fold]:
    token_keys = list(map(compute_token_key, split.texts))
    row_keys = link_rows(token_keys, split.groups)
    groups: dict[str, list[int]] = defaultdict(list)
    for row, key in enumerate(row_keys):
        groups[key].append(row)
    strata = assign_group_strata(row_keys, assign_strata(split.targets).tolist(), any(split.groups))
    if split.targets.ndim == 1 and not any(split.groups):
        stratum_sizes = sorted(Counter(strata.values()).values(), reverse=True)
        fold_count = min(fold_count, stratum_sizes[1] if len(stratum_sizes) > 1 else 0)
    fold_count = min(fold_count, len(groups))
    if fold_count < 2:
        return []
    folds = []
    for repeat in range(repeat_count):
        for index, keys in enumerate(_assign_groups(groups, strata, fold_count, repeat)):
            rows = np.sort([row for key in keys for row in groups[key]])
            fold_keys = frozenset(token_keys[row] for row in rows)
            fold_groups = frozenset(split.select_rows(rows.tolist()).groups) - {""}
            folds.append(Fold(fold_count, repeat, index, rows, fold_keys, fold_groups))
    return folds


def _assign_groups(
    groups: dict[str, list[int]], strata: dict[str, int], fold_count: int, repeat: int
) -> list[list[str]]:
    """Give each group, largest first, to the fold that has fewest rows of its stratum."""

    def get_sort_key(key: str) -> tuple[int, int, bytes]:
        return strata[key], -len(groups[key]), hashlib.sha256(f"{repeat} {key}".encode()).digest()

    keys_by_fold: list[list[str]] = [[] for _ in range(fold_count)]
    fold_sizes = [0] * fold_count
    stratum_sizes: dict[int, list[int]] = defaultdict(lambda: [0] * fold_count)
    for key in sorted(groups, key=get_sort_key):
        sizes = stratum_sizes[strata[key]]
        *_, index = min(zip(sizes, fold_sizes, range(fold_count), strict=True))
        keys_by_fold[index].append(key)
        sizes[index] += len(groups[key])
        fold_sizes[index] += len(groups[key])
    return keys_by_fold
