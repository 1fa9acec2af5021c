"""Which of a system's records can be deleted, and which get leaderboard rows."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from harness.results.records import ResultRecord


class Budget(NamedTuple):
    """The computation spent on a record. Fields are compared in this order."""

    trial_count: int
    uses_test: bool
    seed_count: int


def get_budget(record: ResultRecord) -> Budget:
    return Budget(record.trial_count, not record.test_withheld, len(record.seeds))


def has_fixed_settings(record: ResultRecord) -> bool:
    """Whether a system was trained without a search. In format 1 it has a search with no trials."""
    return record.kind == "system" and record.trial_count == 0


def is_same_system(first: ResultRecord, second: ResultRecord) -> bool:
    """Whether both are results of one system on the same training data."""
    return (first.system, first.data, first.size) == (second.system, second.data, second.size)


def is_continuation(record: ResultRecord, other: ResultRecord) -> bool:
    """Whether `record` repeats or extends `other`, with no component of its budget smaller."""
    components = zip(get_budget(record), get_budget(other), strict=True)
    return (
        is_same_system(record, other)
        and _get_continuation_key(record) == _get_continuation_key(other)
        and all(value >= other_value for value, other_value in components)
    )


def makes_obsolete(record: ResultRecord, other: ResultRecord) -> bool:
    """Whether saving `record` deletes `other`. A test score of other models is never deleted."""
    is_successor = record.created >= other.created and is_continuation(record, other)
    return is_successor and (record.model_identity == other.model_identity or not other.all_tests)


def makes_redundant(
    record: ResultRecord, other: ResultRecord, test_fingerprint: str | None
) -> bool:
    """Whether evaluating `other` on the test set `test_fingerprint` adds nothing to `record`."""
    is_scored = other.test_withheld or record.is_tested_on(test_fingerprint)
    return (
        is_continuation(record, other)
        and record.model_identity == other.model_identity
        and is_scored
    )


def select_row_records(records: Iterable[ResultRecord]) -> list[ResultRecord]:
    """Return one system's records that get a row, by descending budget and then by age.

    Records are grouped by a search's sampler and settings or, with fixed settings, by
    configuration. A group is represented by its record with the largest budget, and among those
    the newest. Groups with identical models share a row.
    """
    groups: dict[Hashable, list[ResultRecord]] = defaultdict(list)
    for record in records:
        extra_data = record.variant.extra_data
        groups[_get_group_key(record), extra_data and extra_data.checksum].append(record)
    representatives = [
        max(group, key=lambda record: (get_budget(record), record.created))
        for group in groups.values()
    ]
    representatives.sort(key=lambda record: record.created)
    representatives.sort(key=get_budget, reverse=True)
    return [
        record
        for index, record in enumerate(representatives)
        if all(record.model_identity != other.model_identity for other in representatives[:index])
    ]


def _get_continuation_key(record: ResultRecord) -> str | None:
    """A search is identified by its study, and one configuration by its finalist key."""
    if record.kind == "curve_point" or has_fixed_settings(record):
        return record.finalist
    return record.study


def _get_group_key(record: ResultRecord) -> Hashable:
    if has_fixed_settings(record):
        return frozenset(record.config.items())
    search = record.search
    if search is None or search.settings is None:
        return None
    return search.sampler, frozenset(search.settings.items())
