"""The fixed, stratified split for tasks with no official one."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import TypeVar

from harness.tables.columns import normalize_text_key
from harness.text.pairs import PAIR_SEPARATOR
from harness.text.tokenizer import tokenise

VALIDATION_FRACTION = 0.2

Key = TypeVar("Key", str, bytes)
Stratum = TypeVar("Stratum", int, tuple[str, ...])


@lru_cache(maxsize=1 << 18)  # The split, the folds and the overlap counts all need these.
def compute_token_key(text: str) -> str:
    """A string that is equal for texts with equal tokens, ignoring letter case.

    The tokenizer version is pinned: stored splits depend on this value.
    """
    # No other token contains this marker. `normalize_text_key` removes the space that it leaves.
    return normalize_text_key(" ".join(tokenise(text, version=2)).replace("<allcaps>", ""))


def compute_item_key(text: str) -> str:
    """Return a string that is equal for texts with equal tokens, and for a pair in either order."""
    return PAIR_SEPARATOR.join(sorted(map(compute_token_key, text.split(PAIR_SEPARATOR))))


def compute_group_key(text: str, split_version: int) -> str:
    """Return a string that is equal for the texts that `split_version` treats as duplicates."""
    if split_version == 1:
        return normalize_text_key(text)
    return compute_token_key(text) if split_version == 2 else compute_item_key(text)


def link_rows(keys: Sequence[str], groups: Sequence[str]) -> list[str]:
    """Return new keys, equal for the rows that a chain of equal `keys` and `groups` connects."""
    if not any(groups):
        return list(keys)
    from scipy.cluster.hierarchy import DisjointSet  # slow to import

    key_nodes = [f"text {key}" for key in keys]
    nodes = [f"group {g}" if g else node for g, node in zip(groups, key_nodes, strict=True)]
    components = DisjointSet([*nodes, *key_nodes])
    for node, key_node, key in zip(nodes, key_nodes, keys, strict=True):
        if key:  # empty texts would connect unrelated groups
            components.merge(node, key_node)
    names = {components[min(nodes)]: min(nodes) for nodes in components.subsets()}
    return [names[components[node]] for node in nodes]


def assign_group_strata(
    keys: Sequence[Key], strata: Sequence[Stratum], prefers_rarest: bool
) -> dict[Key, Stratum]:
    """Return one stratum for each key: the least of its rows', or else the rarest of them.

    Most large groups have a row of every common class, so only the rarest tells them apart.
    """
    sizes = Counter(strata if prefers_rarest else ())
    ranked = sorted(zip(strata, keys, strict=True), key=lambda row: (sizes[row[0]], row[0]))
    return {key: stratum for stratum, key in reversed(ranked)}


def select_held_out_rows(
    texts: Sequence[str],
    strata: Sequence[tuple[str, ...]],
    fraction: float,
    split_version: int,
    groups: Sequence[str] = (),
) -> list[bool]:
    """Return a mask of the rows to hold out. Texts with equal group keys stay together.

    Groups are selected in hash order, so the split depends on neither a random generator nor the
    row order, and adding rows reassigns few of the existing ones.

    Args:
        texts: The text of each row.
        strata: The stratum of each row.
        fraction: The fraction of each stratum to hold out.
        split_version: Selects the group key: see `compute_group_key`.
        groups: The group of each row, if the task has them. A group stays together too.
    """
    group_keys = link_rows([compute_group_key(text, split_version) for text in texts], groups)
    keys = [hashlib.sha256(key.encode()).digest() for key in group_keys]
    sizes = Counter(keys)
    strata_by_key = assign_group_strata(keys, strata, prefers_rarest=any(groups))
    keys_by_stratum: dict[Hashable, list[bytes]] = defaultdict(list)
    for key in sorted(sizes):
        keys_by_stratum[strata_by_key[key]].append(key)

    held_out_keys = set()
    for candidates in keys_by_stratum.values():
        quota = max(1, round(fraction * sum(sizes[key] for key in candidates)))
        # The largest group stays in training, so that no stratum is held out entirely.
        candidates.remove(max(reversed(candidates), key=sizes.__getitem__))
        held_out_count = 0
        for key in candidates:
            if held_out_count + sizes[key] <= quota or not held_out_count:
                held_out_keys.add(key)
                held_out_count += sizes[key]
    return [key in held_out_keys for key in keys]
