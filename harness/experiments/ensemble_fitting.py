"""Fits ensembles and thresholds to their members' stored probabilities. Nothing is trained."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from harness.artifacts.metadata import EnsembleConfig
from harness.artifacts.saved_models import read_validation_probabilities
from harness.core.metrics import Array
from harness.core.strata import assign_stratified_folds
from harness.datasets.task import Task
from harness.experiments.greedy_selection import GreedySelector
from harness.experiments.thresholds import ThresholdTuner
from harness.results.out_of_fold import OutOfFoldPredictions


@dataclass(frozen=True)
class Member:
    directories: Sequence[Path]
    """One saved model for each seed."""
    out_of_fold: OutOfFoldPredictions | None


@dataclass(frozen=True)
class CombinedModel:
    members: Sequence[Path]
    config: EnsembleConfig
    validation: Array
    """Its validation probabilities, cross-fitted if it was fitted to that split."""


@dataclass(frozen=True)
class FittedEnsemble:
    models: Sequence[CombinedModel]
    out_of_fold: OutOfFoldPredictions | None
    """None unless every member is cross-validated."""
    weights: Sequence[float] = ()
    """Each member's weight, if they were fitted."""


def fit_average(members: Sequence[Member], task: Task) -> FittedEnsemble:
    """Return one model in which each member has equal weight, whatever its seed count."""
    model = _combine_members(members, [1 / len(members)] * len(members), task)
    return FittedEnsemble([model], _average_folds(members))


def fit_greedy(members: Sequence[Member], task: Task) -> FittedEnsemble:
    """Return one model whose weights are selected on the folds, or else on validation."""
    selector = GreedySelector(task.target_type, task.metric)
    stored = [member.out_of_fold for member in members if member.out_of_fold]
    if len(stored) < len(members):
        gold = task.validation.targets
        outputs = np.stack([_combine_members([item], [1], task).validation for item in members])
        weights = selector.fit_weights(outputs, gold).tolist()
        validation = selector.cross_fit_probabilities(outputs, gold, assign_stratified_folds(gold))
        model = replace(_combine_members(members, weights, task), validation=validation)
        return FittedEnsemble([model], None, weights)
    shortest = min(stored, key=lambda predictions: len(predictions.folds))
    gold, repeat_count = task.train.targets, shortest.folds[-1].repeat + 1
    repeats = np.stack([item.stack_repeats()[:repeat_count] for item in stored], axis=1)
    all_gold = np.concatenate([gold] * repeat_count)
    weights = selector.fit_weights(np.concatenate(repeats, axis=1), all_gold).tolist()
    out_of_fold = _cross_fit_folds(shortest, repeats, selector.cross_fit_probabilities)
    return FittedEnsemble([_combine_members(members, weights, task)], out_of_fold, weights)


def fit_thresholds(members: Sequence[Member], task: Task) -> FittedEnsemble:
    """Return a model for each seed of one member, tuned on its folds or else on validation."""
    [member] = members
    tuner = ThresholdTuner(task.target_type, task.metric)
    if member.out_of_fold is None:
        models = [_tune_on_validation(directory, tuner, task) for directory in member.directories]
        return FittedEnsemble(models, None)
    folds = member.out_of_fold.folds
    probabilities = np.concatenate(member.out_of_fold.probabilities)
    gold = task.train.targets[np.concatenate([fold.rows for fold in folds])]
    scales = tuner.tune_scales(probabilities, gold)
    config = EnsembleConfig(shares=[1.0], scales=scales.tolist())
    models = [
        CombinedModel(
            [path], config, task.target_type.rescale(read_validation_probabilities(path), scales)
        )
        for path in member.directories
    ]
    repeats = member.out_of_fold.stack_repeats()
    out_of_fold = _cross_fit_folds(member.out_of_fold, repeats, tuner.cross_fit_probabilities)
    return FittedEnsemble(models, out_of_fold)


def _combine_members(
    members: Sequence[Member], weights: Sequence[float], task: Task
) -> CombinedModel:
    """Divide each member's weight among its seeds. A member of weight 0 is left out."""
    shares = {
        directory: weight / len(member.directories)
        for member, weight in zip(members, weights, strict=True)
        for directory in member.directories
        if weight
    }
    config = EnsembleConfig(shares=list(shares.values()), scales=[1.0] * len(task.labels))
    outputs = list(map(read_validation_probabilities, shares))
    validation = config.combine_probabilities(outputs, task.target_type)
    return CombinedModel(list(shares), config, validation)


def _average_folds(members: Sequence[Member]) -> OutOfFoldPredictions | None:
    """Average over the repeats that all members have."""
    stored = [member.out_of_fold for member in members if member.out_of_fold]
    if len(stored) < len(members):
        return None
    shortest = min(stored, key=lambda predictions: len(predictions.folds))
    by_fold = zip(*(predictions.probabilities for predictions in stored), strict=False)
    task = shortest.task
    config = EnsembleConfig(shares=[1.0] * len(members), scales=[1.0] * len(task.labels))
    means = [config.combine_probabilities(fold, task.target_type) for fold in by_fold]
    return replace(shortest, probabilities=means)


def _tune_on_validation(directory: Path, tuner: ThresholdTuner, task: Task) -> CombinedModel:
    probabilities, gold = read_validation_probabilities(directory), task.validation.targets
    config = EnsembleConfig(shares=[1.0], scales=tuner.tune_scales(probabilities, gold).tolist())
    cross_fitted = tuner.cross_fit_probabilities(probabilities, gold, assign_stratified_folds(gold))
    return CombinedModel([directory], config, cross_fitted)


def _cross_fit_folds(
    source: OutOfFoldPredictions, repeats: Array, cross_fit: Callable[[Array, Array, Array], Array]
) -> OutOfFoldPredictions:
    """Apply `cross_fit(probabilities, targets, fold_indices)` to each item of `repeats`."""
    gold = source.task.train.targets
    fold_indices = np.empty((len(repeats), len(gold)), np.int64)
    for fold in source.folds:
        fold_indices[fold.repeat, fold.rows] = fold.index
    fitted = [
        cross_fit(probabilities, gold, indices)
        for probabilities, indices in zip(repeats, fold_indices, strict=True)
    ]
    return replace(source, probabilities=[fitted[fold.repeat][fold.rows] for fold in source.folds])
