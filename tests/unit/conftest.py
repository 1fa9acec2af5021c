"""Builders of result records, for the tests of `results` and `reporting`."""

from functools import cache

import numpy as np
import pytest

from harness.core.scoring import ScoredExamples, evaluate_probabilities
from harness.core.targets import SingleLabel
from harness.results.leaderboard import Leaderboard
from harness.results.records import ResultRecord, TaskMetadata
from harness.results.statistics import compute_bootstrap_scores

ITEM_COUNT = 200
GOLD = np.arange(ITEM_COUNT) % 2
TARGET_TYPE = SingleLabel(("a", "b"))


def build_predictions(correct_count):
    return np.where(np.arange(ITEM_COUNT) < correct_count, GOLD, 1 - GOLD)


def build_evaluation(correct_count):
    return evaluate_probabilities(TARGET_TYPE, GOLD, np.eye(2)[build_predictions(correct_count)])


@cache
def compute_bootstrap(correct_count):
    examples = ScoredExamples(TARGET_TYPE, GOLD, build_predictions(correct_count))
    return compute_bootstrap_scores([examples], "accuracy", seed=0)


@pytest.fixture
def build_record():
    """Build a record whose models classify the first `correct_count` of 200 items correctly.

    `validation` is that count on the validation split. `search` overrides fields of the search
    summary, `trials=None` omits the summary, and `fields` override those of the record.
    """

    def build_result_record(
        system, correct_count=150, *, trials=20, seeds=5, validation=None, search=None, **fields
    ):
        arch, _, embeddings = system.partition("/")
        defaults = {"system": system, "arch": arch, "embeddings": embeddings or None}
        if embeddings not in ("", "learnt"):
            vectors = {"title": embeddings, "checksum": "", "argument": embeddings}
            defaults["vectors"] = vectors | {"width": 50, "coverage": 0.9}
        if trials is not None:
            summary = {"study": system, "sampler": "tpe", "scores": [0.5] * trials}
            summary |= {"epochs": trials, "seconds": trials, "importance": {}}
            defaults["search"] = summary | (search or {})
        evaluation = build_evaluation(validation or correct_count)
        seed = {"seed": 1, "best_epoch": 1, "seconds": 1, "validation": evaluation}
        test = {
            "fingerprint": "test",
            "evaluations": [build_evaluation(correct_count)] * seeds,
            "bootstrap": compute_bootstrap(correct_count),
        }
        defaults |= {"data": "data", "seeds": [seed] * seeds, "test": test}
        return ResultRecord(**defaults | fields)

    return build_result_record


@pytest.fixture(scope="session")
def build_leaderboard():
    """Build the leaderboard of the records from `build_record`. `fields` override the task's."""

    def build_task_leaderboard(*records, **fields):
        task = TaskMetadata(
            name="T",
            title="",
            note="",
            credit="",
            labels=("a", "b"),
            metric="accuracy",
            rows={"test": ITEM_COUNT},
            overlaps={},
            data="data",
            test="test",
            published={"competition": "The contest", "teams": (0.95, 0.9, 0.8, 0.6)},
        )
        return Leaderboard(task.model_copy(update=fields), list(records))

    return build_task_leaderboard
