"""A leaderboard row: one record's scores, interval and training time on the current task."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Literal

import numpy as np

from harness.core.evaluation import Evaluation, compute_mean_metrics
from harness.core.metrics import Array, get_bounds, get_sign
from harness.core.run import InferenceCost
from harness.datasets.folds import Partition
from harness.results.precedence import get_budget
from harness.results.records import (
    AdjustedValidation,
    CrossValidationResult,
    ResultRecord,
    TaskMetadata,
)
from harness.results.statistics import (
    Estimate,
    ScoreSample,
    compute_confidence_interval,
    compute_cross_validation_estimate,
)


@dataclass(frozen=True, eq=False)
class LeaderboardRow:
    record: ResultRecord
    task: TaskMetadata
    task_records: Sequence[ResultRecord] = ()
    """All records of the task, in which an ensemble's members are looked up."""
    is_primary: bool = True
    """Whether the unqualified system name refers to this record."""

    @property
    def name(self) -> str:
        return self.record.system if self.is_primary else self.qualified_name

    @property
    def qualified_name(self) -> str:
        """`SYSTEM@KEY`, which is unique among the system's records."""
        return f"{self.record.system}@{self.record.key}"

    @property
    def is_current(self) -> bool:
        """Whether the record applies to the task's current data.

        An entry has no training data. Entries and curve points also need a current test result.
        """
        record = self.record
        is_same_data = record.data is None or record.data in self.task.data_fingerprints
        has_scores = record.kind in ("system", "ensemble", "imported") or bool(self.evaluations)
        return is_same_data and has_scores and record.has_metric(self.task.metric)

    @cached_property
    def member_rows(self) -> list["LeaderboardRow"]:
        """An ensemble's members. Empty if a later sweep has deleted the record of any of them."""
        by_precedence = sorted(
            self.task_records, key=lambda record: (not record.test_withheld, get_budget(record))
        )
        records = {record.model_key: record for record in by_precedence}
        keys = self.record.members.values()
        if not records.keys() >= set(keys):
            return []
        return [replace(self, record=records[key], is_primary=True) for key in keys]

    @property
    def member_weights(self) -> dict["LeaderboardRow", float]:
        """The weight of each of `member_rows` that the saved model contains."""
        members = self.member_rows
        weights = self.record.weights or [1 / len(members) for _ in members]
        return {member: weight for member, weight in zip(members, weights, strict=False) if weight}

    def count_member_models(self, member: "LeaderboardRow") -> int:
        """An ensemble runs every seed or fold model of a member, and tuned thresholds run one."""
        return self.record.fold_model_count or len(member.record.seeds) // len(self.record.seeds)

    @property
    def evaluations(self) -> list[Evaluation]:
        """Each seed's evaluation on the current test set. Empty if there is no valid test score."""
        test = self.record.test
        if self.record.kind != "entry" and self.task.test_leakage:
            return []
        return test.evaluations if test and test.fingerprint == self.task.test else []

    @cached_property
    def validation(self) -> dict[str, float]:
        """The validation metrics, averaged over seeds. Empty for an entry."""
        evaluations = [seed.validation for seed in self.record.seeds]
        return compute_mean_metrics(evaluations, self.task.labels)

    def compute_adjusted_score(self, metric: str) -> float | None:
        """Return the validation score without the benefit of the choices made on that split.

        Unless the record stores it, only the choice of epochs is taken out, and an ensemble loses
        its members' weighted benefit. It is None if that is unknown, or without validation.
        """
        record = self.record
        if stored := self._get_stored_adjustment(metric):
            return stored.score
        if metric not in self.validation:
            return None
        if record.kind != "ensemble":
            evaluations = (seed.get_unbiased(metric) for seed in record.seeds)
            return fmean(item.compute_metric(metric, self.task.labels) for item in evaluations)
        benefits = []
        for member, weight in self.member_weights.items():
            if (score := member.compute_adjusted_score(metric)) is None:
                return None
            benefits.append(weight * (member.validation[metric] - score))
        return self.validation[metric] - sum(benefits) if benefits else None

    def is_fully_adjusted(self, metric: str) -> bool:
        """Return whether `compute_adjusted_score` leaves out the benefit of every choice."""
        record = self.record
        if stored := self._get_stored_adjustment(metric):
            return stored.is_complete
        if record.kind == "ensemble":
            members = self.member_weights
            return bool(members) and all(member.is_fully_adjusted(metric) for member in members)
        chose_epoch = record.is_format_1_system and any(s.best_epoch > 1 for s in record.seeds)
        return record.trial_count < 2 and not chose_epoch

    def get_trial_benefit(self, metric: str) -> float:
        stored = self._get_stored_adjustment(metric)
        return stored.trial_benefit if stored else 0

    def _get_stored_adjustment(self, metric: str) -> AdjustedValidation | None:
        stored = self.record.adjusted_validation
        return stored if stored and stored.metric == metric else None

    @cached_property
    def adjusted_score(self) -> float | None:
        return self.compute_adjusted_score(self.task.metric)

    @cached_property
    def validation_sample(self) -> ScoreSample | None:
        """The adjusted validation scores for paired tests, if the record has their resamples."""
        stored = self._get_stored_adjustment(self.task.metric)
        if not (stored and stored.bootstrap):
            return None
        return self.build_validation_sample(stored.metric, stored.bootstrap)

    def build_validation_sample(
        self, metric: str, resamples: Sequence[float | None]
    ) -> ScoreSample:
        """`resamples` are the bootstrap scores of `metric` on the validation split."""
        adjusted_score = self.compute_adjusted_score(metric)
        benefit = 0 if adjusted_score is None else self.validation[metric] - adjusted_score
        evaluations = (seed.validation for seed in self.record.seeds)
        scores = [item.compute_metric(metric, self.task.labels) - benefit for item in evaluations]
        trial_benefit = self.get_trial_benefit(metric)
        return ScoreSample(scores, np.array(resamples, float), trial_benefit=trial_benefit)

    @property
    def is_selectable(self) -> bool:
        """Whether it has a model that can label new texts."""
        return self.record.kind in ("system", "ensemble") and not self.record.is_imported

    @property
    def selected_by(self) -> Literal["cv", "validation"] | None:
        """The split of `selection_score`. None unless the row is selectable."""
        if not self.is_selectable:
            return None
        return "cv" if self.cv else "validation"

    @property
    def selection_score(self) -> float | None:
        """The cross-validated score or, without folds, the adjusted validation score."""
        return self.cv.get(self.task.metric, self.adjusted_score) if self.is_selectable else None

    @property
    def cross_validation(self) -> CrossValidationResult | None:
        """The folds that were requested last."""
        return next(reversed(self.record.cross_validations), None)

    @property
    def partition(self) -> Partition | None:
        return self.cross_validation.partition if self.cross_validation else None

    @property
    def fold_count(self) -> int | None:
        return self.cross_validation.fold_count if self.cross_validation else None

    @cached_property
    def cv(self) -> dict[str, float]:
        """The cross-validated metrics, averaged over folds. Empty without cross-validation."""
        evaluations = self.cross_validation.evaluations if self.cross_validation else []
        return compute_mean_metrics(evaluations, self.task.labels)

    def compute_fold_scores(self, metric: str) -> Array:
        evaluations = self.cross_validation.evaluations if self.cross_validation else []
        return np.array([fold.compute_metric(metric, self.task.labels) for fold in evaluations])

    @cached_property
    def cv_interval(self) -> tuple[float, float] | None:
        if not self.fold_count:
            return None
        scores = self.compute_fold_scores(self.task.metric)
        return self._clip_interval(compute_cross_validation_estimate(scores, self.fold_count))

    @cached_property
    def test(self) -> dict[str, float]:
        """The test metrics, averaged over seeds. Empty if there is no valid test score."""
        return compute_mean_metrics(self.evaluations, self.task.labels)

    @property
    def score(self) -> float:
        """The task's metric on test or, failing that, on folds or adjusted validation."""
        if self.test or self.cv or self.adjusted_score is None:
            return (self.test or self.cv or self.validation)[self.task.metric]
        return self.adjusted_score

    @property
    def signed_score(self) -> float:
        """`score`, negated if lower values of the metric are better."""
        return get_sign(self.task.metric) * self.score

    @cached_property
    def sample(self) -> ScoreSample:
        """The test scores from which intervals and paired tests are computed."""
        assert self.record.test
        return self.build_sample(self.task.metric, self.record.test.bootstrap)

    def build_sample(self, metric: str, resamples: Sequence[float | None]) -> ScoreSample:
        """`resamples` are the bootstrap scores of `metric` on the test set."""
        scores = [item.compute_metric(metric, self.task.labels) for item in self.evaluations]
        members = self.member_weights
        member_scores = []
        if len(scores) == 1 and members and all(member.test for member in members):
            member_scores = [
                [score * weight for score in group]
                for member, weight in members.items()
                if member.has_seeds
                for group in member.build_sample(metric, ()).seed_groups
            ]
        return ScoreSample(scores, np.array(resamples, float), member_scores)

    @property
    def test_std(self) -> float | None:
        return float(np.std(self.sample.seeds, ddof=1)) if len(self.evaluations) > 1 else None

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        """The test score's confidence interval."""
        return self._clip_interval(compute_confidence_interval(self.sample)) if self.test else None

    def _clip_interval(self, estimate: Estimate) -> tuple[float, float]:
        minimum, maximum = get_bounds(self.task.metric)
        return max(estimate.low, float(minimum)), min(estimate.high, float(maximum))

    @property
    def competition_rank(self) -> int | None:
        """The rank among the published team scores, after rounding to their precision."""
        if not (self.test and self.task.published):
            return None
        team_scores = self.task.published.teams
        digit_count = max(len(str(score).partition(".")[2]) for score in team_scores)
        rounded_score = round(self.test[self.task.metric], digit_count)
        sign = get_sign(self.task.metric)
        return 1 + sum(sign * score > sign * rounded_score for score in team_scores)

    @property
    def seconds(self) -> float | None:
        """The training time of a system's trials and seeds, or of an ensemble's members."""
        record = self.record
        if record.kind == "system":
            search_seconds = record.search.seconds if record.search else 0
            return search_seconds + sum(seed.seconds for seed in record.seeds)
        return sum(member.seconds or 0 for member in self.member_rows) if self.member_rows else None

    @property
    def fit_seconds(self) -> float | None:
        """The training time of the model that `predict` uses, without the search."""
        if self.record.kind == "system":
            return fmean(seed.seconds for seed in self.record.seeds)
        members = self.member_weights
        return sum(self.count_member_models(m) * (m.fit_seconds or 0) for m in members) or None

    @property
    def inference(self) -> InferenceCost | None:
        """The cost of the model that `predict` uses. None unless every part of it was measured."""
        if not self.member_rows:
            return self.record.inference
        seconds_per_text = 0.0
        model_bytes = 0
        for member in self.member_weights:
            if (cost := member.inference) is None:
                return None
            model_count = self.count_member_models(member)
            seconds_per_text += model_count / cost.texts_per_second
            model_bytes += model_count * cost.model_bytes
        return InferenceCost(texts_per_second=1 / seconds_per_text, model_bytes=model_bytes)

    @property
    def export_bytes(self) -> int | None:
        """The size of the weights, vectors and encoders in an export. None unless measured."""
        cost, resource_bytes = self.inference, self._resource_bytes
        if cost is None or resource_bytes is None:
            return None
        return cost.model_bytes + sum(resource_bytes.values())

    @property
    def _resource_bytes(self) -> dict[str, int] | None:
        """By key, since an export holds a resource once for all the members that use it."""
        record = self.record
        if self.member_rows:
            sizes = [member._resource_bytes for member in self.member_weights]
            known_sizes = [size for size in sizes if size is not None]
            return dict(ChainMap(*known_sizes)) if known_sizes == sizes else None
        if record.inference and record.inference.resource_bytes is not None:
            return record.inference.resource_bytes
        has_encoder = record.pretrained and record.pretrained.kind == "encoder"
        return None if record.vectors or has_encoder else {}

    @property
    def has_seeds(self) -> bool:
        """False for fixed predictions, whose score varies only with the items."""
        if self.member_rows:
            return any(member.has_seeds for member in self.member_rows)
        return self.record.kind not in ("entry", "imported")
