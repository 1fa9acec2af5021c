"""The gold labels of a test split: their public fingerprint, and the order for resampling them.

Fingerprints and bootstrap scores are committed, so neither may reveal a label. Neither depends on
the order of the test file's rows.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import lgamma, log
from secrets import token_hex
from typing import Self

import numpy as np

from harness.core.metrics import Array
from harness.core.scoring import ScoredExamples
from harness.datasets.task import Task
from harness.results.predictions import Predictions
from harness.results.records import ResultRecord, TaskMetadata, TestResult
from harness.results.statistics import compute_bootstrap_scores
from harness.storage.workspace import Workspace
from harness.utils.files import hash_json, write_text

MIN_HASHED_BITS = 80
"""With fewer than 2 to this power possible labelings, brute force could invert their hash."""


@dataclass(frozen=True, eq=False)
class GoldStandard:
    task: Task
    fingerprint: str
    """Equal for two test results only if their bootstrap resamples are paired."""
    order: Array
    """The permutation of the test rows that the resamples index."""
    seed: int

    @classmethod
    def from_task(
        cls,
        task: Task,
        metadata: TaskMetadata | None,
        records: Sequence[ResultRecord],
        workspace: Workspace,
    ) -> Self:
        """`metadata` and `records` are those in the task's `results/` directory."""
        test = task.test
        stored_fingerprint = metadata.test if metadata else None
        in_use = [stored_fingerprint]
        in_use += [item.fingerprint for record in records for item in record.all_tests]
        if (format_1_hash := hash_json(task.labels, task.metric, test.content)) in in_use:
            # Format 1's records were resampled in file order, with this seed.
            seed = int(hash_json("resamples", test.content), 16) % 2**32
            return cls(task, format_1_hash, np.arange(len(test.texts)), seed)
        examples = list(zip(test.targets.tolist(), test.texts, test.ids, strict=True))
        private_hash = hash_json(sorted(example[:2] for example in examples))
        # Public resamples can be solved for the label at each index. Sorting by class reduces that
        # to the public class counts, and the private hash hides the index of each text.
        keys = [
            (target, hash_json(private_hash, text), row_id) for target, text, row_id in examples
        ]
        order = np.array(sorted(range(len(keys)), key=keys.__getitem__))
        fingerprint = _get_fingerprint(task, private_hash, stored_fingerprint, workspace)
        return cls(task, fingerprint, order, seed=0)

    def evaluate(self, predictions: Predictions) -> TestResult:
        """Score `predictions`. No other function compares predictions with the test labels."""
        metric, seeds = self.task.metric, self._score_examples(predictions)
        evaluations = [examples.evaluate(metric) for examples in seeds]
        scores = compute_bootstrap_scores(seeds, metric, self.seed)
        return TestResult(fingerprint=self.fingerprint, evaluations=evaluations, bootstrap=scores)

    def compute_bootstrap_scores(self, predictions: Predictions, metric: str) -> list[float | None]:
        return compute_bootstrap_scores(self._score_examples(predictions), metric, self.seed)

    def _score_examples(self, predictions: Predictions) -> list[ScoredExamples]:
        target_type, targets = self.task.target_type, self.task.test.targets
        seeds = (
            ScoredExamples(target_type, targets, predicted, predictions.get_probabilities(index))
            for index, predicted in enumerate(predictions.classes)
        )
        return [examples.select_rows(self.order) for examples in seeds]


def _get_fingerprint(
    task: Task, private_hash: str, stored_fingerprint: str | None, workspace: Workspace
) -> str:
    """Return the public fingerprint of the test set.

    A small test set's fingerprint excludes `private_hash`. Its versions are distinguished by a
    random suffix, and `gold-versions.json` in `.harness/` maps each version to its fingerprint.
    """
    targets = task.test.targets
    if targets.ndim == 2:  # each distinct target counts as a class
        _, targets = np.unique(targets, axis=0, return_inverse=True)
    class_counts = np.bincount(targets).tolist()
    public_hash = hash_json(task.labels, task.metric, sorted(task.test.texts), class_counts)
    key = hash_json(public_hash, private_hash)
    if _count_labeling_bits(class_counts) >= MIN_HASHED_BITS:
        return key
    path = workspace.get_task_directory(task.name) / "gold-versions.json"
    versions = {}
    with suppress(FileNotFoundError, ValueError):
        versions = json.loads(path.read_bytes())
    if key not in versions:
        if (
            stored_fingerprint
            and stored_fingerprint.startswith(public_hash)
            and stored_fingerprint not in versions.values()
        ):
            versions[key] = stored_fingerprint  # a fresh clone
        else:
            is_correction = any(version.startswith(public_hash) for version in versions.values())
            versions[key] = f"{public_hash}-{token_hex(4)}" if is_correction else public_hash
        with workspace.get_lock(f"gold-{task.name}"):
            write_text(path, json.dumps(versions))
    return versions[key]


def _count_labeling_bits(class_counts: list[int]) -> float:
    """The base-2 logarithm of the number of labelings with these class counts."""
    log_count = lgamma(sum(class_counts) + 1) - sum(lgamma(count + 1) for count in class_counts)
    return log_count / log(2)
