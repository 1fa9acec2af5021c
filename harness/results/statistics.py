"""Intervals and paired tests, on a held-out split and on cross-validation folds.

On a split, a mean over seeds varies with the items, which a bootstrap measures, and with the seeds,
which their standard error measures. The two variances are added, and Student's t with
Satterthwaite's degrees of freedom accounts for the small seed count. The seed-by-item interaction
is in both terms, so the intervals are conservative.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal

import numpy as np
from scipy.special import stdtr, stdtrit

from harness.core.metrics import Array, is_scorer
from harness.core.scorer import ScorerError
from harness.core.scoring import ScoredExamples

RESAMPLE_COUNT = 1000
MAX_UNDEFINED_FRACTION = 0.9
ALPHA = 0.05
POWER = 0.8
DEFAULT_MARGIN = 0.01
_MAX_BLOCK_CELLS = 1 << 19  # The weights of one block of resamples take 4 MB.

Verdict = Literal["better", "worse", "equivalent", "undecided"]


@dataclass(frozen=True)
class ScoreSample:
    """A system's scores on a split: one for each seed, and their mean on each resample."""

    seeds: Sequence[float]
    resamples: Array
    members: Sequence[Sequence[float]] = ()
    """For an ensemble, which is one model: each member's seeds' scores, times its weight."""
    trial_benefit: float = 0
    """What was subtracted from `seeds` for choosing among trials on the same items."""

    @property
    def mean(self) -> float:
        return float(np.mean(self.seeds))

    @property
    def measures_seeds(self) -> bool:
        """Whether every group has the two seeds that a variance needs."""
        return all(len(group) > 1 for group in self.seed_groups)

    @property
    def seed_groups(self) -> Sequence[Sequence[float]]:
        """Groups of scores. The variances of their means sum to the variance due to seeds."""
        return self.members or [self.seeds]


@dataclass(frozen=True)
class Estimate:
    """A value whose error follows a scaled Student's t distribution."""

    value: float
    standard_error: float
    degrees_of_freedom: float
    sign: int = 1
    """-1 if lower values are better."""

    @property
    def is_gain(self) -> bool:
        return self.sign * self.value > 0

    @property
    def low(self) -> float:
        return self.value - self._scale_quantile(1 - ALPHA / 2)

    @property
    def high(self) -> float:
        return self.value + self._scale_quantile(1 - ALPHA / 2)

    @property
    def p(self) -> float:
        """Two-sided, against a true value of 0."""
        if not self.standard_error:
            return float(abs(self.value) < 1e-9)
        return float(2 * stdtr(self.degrees_of_freedom, -abs(self.value) / self.standard_error))

    @property
    def detectable_difference(self) -> float:
        """The smallest true value that would be significant with probability `POWER`."""
        return self._scale_quantile(1 - ALPHA / 2) + self._scale_quantile(POWER)

    def is_equivalent(self, margin: float = DEFAULT_MARGIN) -> bool:
        """Two one-sided tests: whether the 90% interval lies within plus or minus `margin`."""
        return abs(self.value) + self._scale_quantile(1 - ALPHA) <= margin

    def get_verdict(
        self, margin: float = DEFAULT_MARGIN, adjusted_p: float | None = None
    ) -> Verdict:
        """Return the verdict on the value. `adjusted_p` replaces `p` in a family of tests."""
        if (self.p if adjusted_p is None else adjusted_p) < ALPHA:
            return "better" if self.is_gain else "worse"
        return "equivalent" if self.is_equivalent(margin) else "undecided"

    def _scale_quantile(self, probability: float) -> float:
        return float(stdtrit(self.degrees_of_freedom, probability)) * self.standard_error


def compute_bootstrap_scores(
    seeds: Sequence[ScoredExamples], metric: str, seed: int, resample_count: int = RESAMPLE_COUNT
) -> list[float | None]:
    """Return the mean score over seeds on each bootstrap resample of the items.

    It is None where the task's scorer has no value, as for AUC if a resample lacks a class.

    Args:
        seeds: Each seed's predictions for the same items.
        metric: The name of the metric.
        seed: Determines the resamples. Scores computed with the same `seed` are paired.
        resample_count: The number of resamples.
    """
    blocks = _generate_resamples(len(seeds[0].targets), seed, resample_count)
    if is_scorer(metric):
        max_undefined_count = MAX_UNDEFINED_FRACTION * resample_count
        resamples = chain.from_iterable(blocks)
        return _compute_scores_with_scorer(seeds, metric, resamples, max_undefined_count)
    scores: list[float | None] = []
    for block in blocks:
        weights = block.astype(float)
        values = np.column_stack([item.compute_resampled_metric(metric, weights) for item in seeds])
        scores += [round(mean, 4) for mean in values.mean(axis=1).tolist()]
    return scores


def _generate_resamples(item_count: int, seed: int, resample_count: int) -> Iterator[Array]:
    """Yield blocks of shape (n_resamples, item_count): how often each item is drawn."""
    # NumPy freezes this generator's stream, so records from any version share their resamples.
    generator = np.random.RandomState(seed)
    block_size = max(1, _MAX_BLOCK_CELLS // item_count)
    for start in range(0, resample_count, block_size):
        shape = (min(block_size, resample_count - start), item_count)
        resamples = generator.randint(item_count, size=shape, dtype=np.int64)
        yield np.stack([np.bincount(items, minlength=item_count) for items in resamples])


def _compute_scores_with_scorer(
    seeds: Sequence[ScoredExamples],
    metric: str,
    resamples: Iterator[Array],
    max_undefined_count: float,
) -> list[float | None]:
    """Seeds with the same outputs, as a deterministic model's are, share one call."""
    originals = [next(filter(item.has_same_outputs, seeds), item) for item in seeds]
    scores: list[float | None] = []
    for weights in resamples:
        try:
            values = {
                item: item.compute_metric(metric, weights) for item in dict.fromkeys(originals)
            }
            scores.append(round(float(np.mean([values[item] for item in originals])), 4))
        except ScorerError:
            scores.append(None)
            if scores.count(None) > max_undefined_count:
                raise
    return scores


def compute_confidence_interval(sample: ScoreSample) -> Estimate:
    return _compute_estimate(sample.mean, sample.resamples, sample.seed_groups)


def compute_paired_difference(first: ScoreSample, second: ScoreSample) -> Estimate:
    """Return first minus second, paired by resample.

    The difference of the trial benefits is an estimate about as uncertain as it is large, so it is
    added as an error term. Equal predictions then never differ by more than one standard error.
    """
    difference = first.mean - second.mean
    paired = first.resamples - second.resamples
    groups = [*first.seed_groups, *second.seed_groups]
    return _compute_estimate(difference, paired, groups, first.trial_benefit - second.trial_benefit)


def average_samples(samples: Sequence[ScoreSample]) -> ScoreSample:
    """Return the sample of several systems' mean score. They must share their resamples."""
    if len(samples) == 1:
        return samples[0]
    groups = [group for sample in samples for group in sample.seed_groups]
    return ScoreSample(
        seeds=[float(np.mean([sample.mean for sample in samples]))],
        resamples=np.mean([sample.resamples for sample in samples], axis=0),
        members=[[score / len(samples) for score in group] for group in groups],
        trial_benefit=float(np.mean([sample.trial_benefit for sample in samples])),
    )


def compute_cross_validation_estimate(values: Array, fold_count: int) -> Estimate:
    """Estimate the mean of per-fold scores, or of paired differences, over all repeats.

    The folds share training data, so the variance has the correction of Nadeau and Bengio (2003).
    """
    variance = values.var(ddof=1) * (1 / len(values) + 1 / (fold_count - 1))
    standard_error = float(variance**0.5) if variance >= 1e-18 else 0.0
    return Estimate(float(values.mean()), standard_error, len(values) - 1)


def adjust_p_values_holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values by Holm's method, which controls the family-wise error rate."""
    order = np.argsort(p_values, kind="stable")
    scaled = np.asarray(p_values, dtype=float)[order] * np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(1.0, np.maximum.accumulate(scaled))
    return adjusted.tolist()


def _compute_estimate(
    value: float, resamples: Array, groups: Sequence[Sequence[float]], other_error: float = 0
) -> Estimate:
    resamples = resamples[~np.isnan(resamples)]
    terms = [(resamples.var(ddof=1) + other_error**2, len(resamples) - 1)]
    terms += [
        (np.var(group, ddof=1) / len(group), len(group) - 1) for group in groups if len(group) > 1
    ]
    variance = sum(term for term, _ in terms)
    if variance < 1e-18:
        return Estimate(value, 0.0, len(resamples) - 1)
    degrees_of_freedom = variance**2 / sum(term**2 / degrees for term, degrees in terms)
    return Estimate(value, float(variance**0.5), float(degrees_of_freedom))
