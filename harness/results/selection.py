"""Orders trained systems by merit without test labels, using only scores that are comparable."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from harness.core.evaluation import Evaluation
from harness.results.records import ResultRecord, TaskMetadata


def rank_for_selection(
    records: Iterable[ResultRecord], task: TaskMetadata, fold_count: int | None
) -> list[ResultRecord]:
    """Return `records`, the best first. Equal ones keep their order.

    Records with `fold_count` folds are ordered by cross-validation. A record without them precedes
    such a record only if it beats that one, and all below it, on validation. There, a score leaves
    out the benefit of choosing the epoch on the same texts.
    """
    records = list(records)
    records_by_model = {record.model_key: record for record in records}

    def compute_mean(evaluations: Sequence[Evaluation]) -> float:
        return fmean(list(map(task.compute_signed_score, evaluations)) or [0])

    def estimate_bias(record: ResultRecord) -> float:
        """An ensemble is taken to have the mean bias of its members."""
        members = [records_by_model.get(key) for key in record.members.values()]
        if members:
            return fmean(estimate_bias(member) if member else 0 for member in members)
        selected = compute_mean([seed.validation for seed in record.seeds])
        return selected - compute_mean([seed.get_unbiased(task.metric) for seed in record.seeds])

    def compute_validation_score(record: ResultRecord) -> float:
        return compute_mean([seed.validation for seed in record.seeds]) - estimate_bias(record)

    def compute_fold_score(record: ResultRecord) -> tuple[float, float]:
        result = record.get_cross_validation(fold_count)
        assert result
        return compute_mean(result.evaluations), compute_validation_score(record)

    with_folds = [record for record in records if record.get_cross_validation(fold_count)]
    without_folds = [record for record in records if not record.get_cross_validation(fold_count)]
    with_folds.sort(key=compute_fold_score, reverse=True)
    without_folds.sort(key=compute_validation_score, reverse=True)
    scores_with_folds = list(map(compute_validation_score, with_folds))
    ranked = []
    for index, record in enumerate(with_folds):
        threshold = max(scores_with_folds[index:])
        while without_folds and compute_validation_score(without_folds[0]) > threshold:
            ranked.append(without_folds.pop(0))
        ranked.append(record)
    return ranked + without_folds
