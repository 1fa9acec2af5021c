"""The schema of the committed files under `results/`. They hold no text and no gold label."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from harness.artifacts.metadata import migrate_config
from harness.core.contract import Architecture
from harness.core.devices import DeviceType
from harness.core.evaluation import Evaluation
from harness.core.metrics import get_sign
from harness.core.resources import ResourceReference
from harness.core.run import InferenceCost, RunResult
from harness.core.space import Value
from harness.core.targets import TaskType
from harness.datasets.folds import Partition
from harness.datasets.task_file import PublishedScores
from harness.systems.variants import PLAIN, Variant
from harness.utils.files import hash_json
from harness.utils.serialization import StrictModel, VersionedDocument

RecordKind = Literal["system", "curve_point", "ensemble", "imported", "entry"]

MAX_TEST_FRACTION = {"validation": 0.2, "train": 0.5}
"""The fraction of the test texts that may occur in each other split before scores are withheld."""


def build_default_name(member_names: Iterable[str], uses_fold_models: bool = False) -> str:
    """Return what follows `ensemble/` or `thresholds/` in a row that the user did not name."""
    return "+".join(member_names) + ("/folds" if uses_fold_models else "")


class TaskMetadata(VersionedDocument, frozen=True):
    """What the leaderboard needs to know of a task, as of the last command that read it."""

    name: str
    title: str
    note: str
    credit: str
    labels: tuple[str, ...]
    task_type: TaskType = "single_label"
    metric: str
    rows: dict[str, int]
    overlaps: dict[str, int]
    """The number of shared texts, by keys such as `test in train`."""
    data: str
    """The fingerprint of the training and validation data, which includes the metric."""
    earlier_metrics: dict[str, str] = {}
    """The metrics that the task had before, each with the same data's fingerprint under it."""
    test: str | None
    published: PublishedScores | None

    @model_validator(mode="before")
    @classmethod
    def _migrate_format_1(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and "overlap" in fields:
            fields = dict(fields)
            fields["overlaps"] = {"test in train": fields.pop("overlap")}
        return fields

    def compute_signed_score(self, evaluation: Evaluation) -> float:
        """Return the task's metric, negated if lower values of it are better."""
        return get_sign(self.metric) * evaluation.compute_metric(self.metric, self.labels)

    @property
    def data_fingerprints(self) -> set[str]:
        """The values of `ResultRecord.data` that mean the current training and validation data."""
        return {self.data, *self.earlier_metrics.values()}

    @property
    def test_leakage(self) -> str | None:
        """Why trained models get no test score, if the test split is not held out from them."""
        test_count = self.rows.get("test", 0)
        for split, max_fraction in MAX_TEST_FRACTION.items():
            count = self.overlaps.get(f"test in {split}", 0)
            if count > max_fraction * test_count:
                return (
                    f"Trained systems get no test score: {count:,} of the {test_count:,} test "
                    f"texts are also in the {split} split (the limit is {max_fraction:.0%})."
                )
        return None


class VectorsSummary(StrictModel, frozen=True):
    title: str
    checksum: str
    width: int
    coverage: float
    """The fraction of the training texts' tokens that have a vector."""
    argument: str
    """The value of `--embeddings` that selects them."""


class SearchSummary(StrictModel, frozen=True):
    study: str
    sampler: str
    settings: dict[str, str] | None = None
    """The hyperparameters that the user set, as text. Format 1 did not store them."""
    scores: list[float | None]
    """Each trial's validation score, in order. None unless the trial was completed."""
    epochs: int
    seconds: float
    importance: dict[str, float]


class SeedResult(StrictModel, frozen=True):
    seed: int
    best_epoch: int
    seconds: float
    validation: Evaluation
    cross_fitted: Evaluation | None = None
    """The validation result without the benefit of choosing the epoch, if one was chosen."""
    device: DeviceType | None = None
    """Where it was trained. Like `thread_count`, None if that was not recorded."""
    thread_count: int | None = None

    def get_unbiased(self, metric: str) -> Evaluation:
        """Return the cross-fitted result if it has `metric`, and else the validation result."""
        cross_fitted = self.cross_fitted
        return cross_fitted if cross_fitted and cross_fitted.has_metric(metric) else self.validation

    @classmethod
    def from_run(cls, seed: int, run: RunResult) -> Self:
        assert run.evaluation, "the run is complete"
        return cls(
            seed=seed,
            best_epoch=run.best_epoch,
            seconds=round(run.seconds, 2),
            validation=run.evaluation,
            cross_fitted=run.cross_fitted,
            device=run.device,
            thread_count=run.thread_count,
        )


class CrossValidationResult(StrictModel, frozen=True):
    fold_count: int
    scheme: str = Field(default="", exclude_if=lambda scheme: not scheme)
    evaluations: list[Evaluation]
    """One for each fold, repeat by repeat. Results with equal `partition` are paired."""

    @property
    def partition(self) -> Partition:
        return Partition(self.fold_count, self.scheme)

    @property
    def repeat_count(self) -> int:
        return len(self.evaluations) // self.fold_count

    def with_scores(self, other: "CrossValidationResult") -> Self:
        """Return a copy whose folds also have the scores of those that `other` has."""
        merged = list(map(Evaluation.with_scores, self.evaluations, other.evaluations))
        return self.model_copy(update={"evaluations": merged + self.evaluations[len(merged) :]})


class AdjustedValidation(StrictModel, frozen=True):
    """The validation score without the benefit of the choices that were made on that split."""

    metric: str
    score: float
    trial_benefit: float = 0
    """The part of the adjustment that is due to choosing among trials."""
    is_complete: bool = True
    """False if format 1 or 2 stored a trial or a member, so that some benefit remains."""
    bootstrap: list[float | None]
    """The unadjusted score on each resample. All of a task's records share the resamples."""


class TestResult(StrictModel, frozen=True):
    __test__ = False

    fingerprint: str
    evaluations: list[Evaluation]
    """One for each seed."""
    bootstrap: list[float | None]
    """The mean score over seeds on each resample. All of a task's records share the resamples."""


class ResultRecord(VersionedDocument, frozen=True):
    """One result. Its `kind` says which of the optional fields it has.

    Plots and MLflow runs hold hashes of records, so a new field is left out at its default.
    """

    system: str
    arch: str
    embeddings: str | None = None
    vectors: VectorsSummary | None = None
    pretrained: ResourceReference | None = None
    """The language model or encoder that it started from."""
    joint: bool = False
    hierarchy: str | None = None
    """The fingerprint of the levels that it was trained on jointly."""
    code: str | None = None
    """The fingerprint of its plugin, if that is a file in the workspace."""
    variant: Variant = PLAIN
    tokenizer_version: int = 1
    members: dict[str, tuple[str, int]] = {}
    """An ensemble's members, each with its `model_key`."""
    weights: list[float] = Field(default=[], exclude_if=lambda weights: not weights)
    """The weight of each member, if they were fitted."""
    fold_model_count: int = Field(default=0, exclude_if=lambda count: not count)
    """The number of fold models that stand in for each member's seeds, if they do."""
    is_imported: bool = Field(default=False, exclude_if=lambda value: not value)
    """Whether it is, or contains, predictions made elsewhere, and so cannot label new texts."""
    data: str | None = None
    finalist: str | None = None
    """Names the directory of its saved models."""
    config: dict[str, Value] = {}
    search: SearchSummary | None = None
    size: int | None = None
    seeds: list[SeedResult] = []
    adjusted_validation: AdjustedValidation | None = Field(
        default=None, exclude_if=lambda value: value is None
    )
    """Formats 1 and 2 did not store it."""
    cross_validations: list[CrossValidationResult] = []
    """At most one for each partition. The one that was requested last comes last."""
    inference: InferenceCost | None = None
    test: TestResult | None = None
    earlier_tests: list[TestResult] = []
    """Its results on test sets, gold labels or metrics that have since changed."""
    test_withheld: bool = False
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))
    versions: dict[str, str] = {}

    @model_validator(mode="before")
    @classmethod
    def _migrate_config(cls, fields: Any) -> Any:
        return migrate_config(fields)

    @property
    def kind(self) -> RecordKind:
        """`ensemble` includes tuned thresholds, and an `entry` is a scored submission."""
        if self.size:
            return "curve_point"
        if self.members:
            return "ensemble"
        if self.is_imported:
            return "imported"
        return "system" if self.seeds else "entry"

    @property
    def is_format_1_system(self) -> bool:
        """Whether format 1 trained it. No later release trains with that format's tokenizer."""
        return self.kind == "system" and self.tokenizer_version == 1

    @property
    def key(self) -> str:
        """Unique to this record, also among clones of a workspace. Rescoring does not change it."""
        return hash_json(self.system, self.size, self.created.isoformat())[:8]

    @property
    def family(self) -> str:
        """What it shares with the systems that differ from it only in their embeddings."""
        joint = "joint" if self.joint else None
        return "/".join(filter(None, [self.arch, joint, self.variant.label]))

    @property
    def baseline_system(self) -> str | None:
        """The system that a variant is compared with. None if it is itself a baseline."""
        label, baseline_label = self.variant.label, self.variant.baseline.label
        if label == baseline_label:
            return None
        return "/".join(filter(None, [self.system.removesuffix(f"/{label}"), baseline_label]))

    @property
    def model_key(self) -> tuple[str, int]:
        """Names exactly the saved models that it was scored with."""
        return str(self.finalist), len(self.seeds)

    @property
    def model_identity(self) -> tuple[str | None, list[str]]:
        """Distinguishes the models that one configuration gives on different hardware."""
        model_key = self.key if self.kind == "entry" else self.finalist
        return model_key, [seed.validation.identity for seed in self.seeds[:1]]

    def has_metric(self, metric: str) -> bool:
        """False if it was scored before the task had this scorer or metric of probabilities."""
        evaluations = [seed.validation for seed in self.seeds]
        evaluations += [result.evaluations[-1] for result in self.cross_validations]
        return all(evaluation.has_metric(metric) for evaluation in evaluations)

    @property
    def devices(self) -> list[DeviceType]:
        """The distinct devices that trained its seeds."""
        return sorted({seed.device for seed in self.seeds if seed.device})

    @property
    def trial_count(self) -> int:
        return len(self.search.scores) if self.search else 0

    @property
    def embedding_dimension(self) -> int | None:
        learnt = self.config.get(Architecture.dimension_parameter)
        return self.vectors.width if self.vectors else int(learnt) if learnt else None

    @property
    def study(self) -> str | None:
        return self.search.study if self.search else None

    @property
    def all_tests(self) -> list[TestResult]:
        return [*self.earlier_tests, self.test] if self.test else self.earlier_tests

    def get_cross_validation(self, partition: Partition) -> CrossValidationResult | None:
        return next((item for item in self.cross_validations if item.partition == partition), None)

    def with_cross_validation(self, result: CrossValidationResult) -> Self:
        """Return a copy whose last result is `result`, or its own if that has as many repeats."""
        stored = self.get_cross_validation(result.partition)
        if stored and stored.repeat_count >= result.repeat_count:
            result = stored
        others = [other for other in self.cross_validations if other is not stored]
        return self.model_copy(update={"cross_validations": [*others, result]})

    def is_tested_on(self, fingerprint: str | None) -> bool:
        """Whether it was scored on this test set. With none to score on, whether it was not."""
        return (self.test.fingerprint if self.test else None) == fingerprint

    def with_test(self, test: TestResult) -> "ResultRecord":
        """Return a copy with this test result, which keeps those on other test sets."""
        earlier = [result for result in self.all_tests if result.fingerprint != test.fingerprint]
        return self.model_copy(update={"test": test, "earlier_tests": earlier})
