import pytest

from harness.results.store import ResultStore
from harness.storage.workspace import Workspace


@pytest.fixture
def store(tmp_path):
    return ResultStore(Workspace(tmp_path), "T")


@pytest.mark.parametrize(
    ("earlier_fields", "expected_trial_counts"),
    [({"finalist": "old"}, [20, 30]), ({"finalist": "old", "test": None}, [30]), ({}, [30])],
)
def test_longer_search_deletes_no_test_score_of_another_finalist(
    store, build_record, earlier_fields, expected_trial_counts
):
    store.save_record(build_record("cnn", trials=20, **earlier_fields))
    store.save_record(build_record("cnn", trials=30))
    assert sorted(record.trial_count for record in store.read_records()) == expected_trial_counts


def test_curve_point_from_another_language_model_deletes_no_record(store, build_record):
    for key in ("old", "new"):
        pretrained = {"name": "lm", "key": key}
        store.save_record(build_record("ulmfit", size=500, pretrained=pretrained, finalist=key))
    assert {record.pretrained.key for record in store.read_records()} == {"old", "new"}
