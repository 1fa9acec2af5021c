"""Counts the texts that two splits have in common, as models see them."""

from itertools import combinations

from harness.datasets.splits import compute_item_key
from harness.datasets.task import Task


def count_overlaps(task: Task) -> dict[str, int]:
    """For each pair of splits, the rows of the later one whose tokens occur in the earlier one.

    The keys are "validation in train", "test in train" and "test in validation". A pair counts in
    either order, and texts with no tokens do not count.
    """
    item_keys = {
        name: list(map(compute_item_key, split.texts)) for name, split in task.splits.items()
    }
    counts = {}
    for earlier, later in combinations(item_keys, 2):
        earlier_keys = set(item_keys[earlier]) - {""}
        counts[f"{later} in {earlier}"] = sum(key in earlier_keys for key in item_keys[later])
    return counts
