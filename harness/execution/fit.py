"""Trains one configuration once, and records its history."""

import time
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.core.checkpoints import CheckpointPolicy, is_latest_epoch_selected
from harness.core.contract import Architecture, Config, Data, Model, State
from harness.core.evaluation import Evaluation
from harness.core.metrics import get_sign
from harness.core.run import EpochResult, RunResult
from harness.execution.epoch_selection import CrossFittedEpochSelection
from harness.execution.pruning_rule import PruningRule
from harness.utils.progress import log_progress


class _RunPruned(Exception):
    pass


class _History:
    def __init__(self, data: Data, pruning_rule: PruningRule | None) -> None:
        self.data = data
        self.pruning_rule = pruning_rule
        self.epochs: list[EpochResult] = []
        self.best_score = -np.inf
        self.best_probabilities: NDArray[np.floating] | None = None
        self.last_probabilities: NDArray[np.floating] | None = None
        self.epoch_selection = CrossFittedEpochSelection(data)
        self.start_time = time.perf_counter()

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.start_time

    @property
    def status(self) -> str:
        metric = self.data.metric
        best = f", best {metric} {get_sign(metric) * self.best_score:.3f}" if self.epochs else ""
        return f"{len(self.epochs)} epochs finished{best}"

    def evaluate_probabilities(
        self, probabilities: NDArray[np.floating]
    ) -> tuple[float, Evaluation]:
        data = self.data
        expected_shape = (len(data.validation.texts), len(data.labels))
        if probabilities.shape != expected_shape:
            raise ValueError(
                f"probabilities have shape {probabilities.shape}, not {expected_shape}"
            )
        if not np.isfinite(probabilities).all():
            raise FloatingPointError("training diverged: the probabilities are not finite")
        evaluation = data.score_examples(probabilities).evaluate()
        score = get_sign(data.metric) * evaluation.compute_metric(data.metric, data.labels)
        return score, evaluation

    def on_epoch(self, loss: float, probabilities: NDArray[np.floating]) -> None:
        if not np.isfinite(loss):
            raise FloatingPointError(f"training diverged: the loss is {loss}")
        score, evaluation = self.evaluate_probabilities(probabilities)
        self.epochs.append(
            EpochResult(
                loss=loss,
                score=score,
                macro_f1=evaluation.compute_metric("macro_f1", self.data.labels),
                seconds=self.seconds,
                evaluation=evaluation if score > self.best_score else None,
            )
        )
        self.epoch_selection.add_epoch(probabilities, score)
        self.last_probabilities = np.array(probabilities)
        if score > self.best_score:
            self.best_score, self.best_probabilities = score, self.last_probabilities
        if self.pruning_rule and self.pruning_rule.should_prune([e.score for e in self.epochs]):
            raise _RunPruned

    def add_cross_fitted(self, run: RunResult) -> RunResult:
        """Return `run`, which kept its best epoch, with the scores that did not choose it."""
        selection = self.epoch_selection
        cross_fitted = selection.evaluate_predictions() if len(self.epochs) > 1 else None
        scores = {"cross_fitted": cross_fitted, "divisions": selection.divisions}
        return run.model_copy(update=scores)

    def is_last_epoch_kept(
        self, policy: CheckpointPolicy | None, probabilities: NDArray[np.floating]
    ) -> bool:
        """Return whether the model with these validation `probabilities` is the last epoch's."""
        if self.last_probabilities is None:
            return False
        if policy is None:
            return np.array_equal(self.last_probabilities, probabilities)
        return is_latest_epoch_selected(policy, [epoch.score for epoch in self.epochs])


class TrainingOutput(NamedTuple):
    run: RunResult
    model: Model | None = None
    validation: NDArray[np.floating] | None = None
    """The validation probabilities. Like `model`, None unless the run is complete."""


def run_training(
    architecture: type[Architecture],
    config: Config,
    data: Data,
    seed: int,
    pruning_rule: PruningRule | None = None,
    ready: State | None = None,
) -> TrainingOutput:
    """Fit a model, and score it on the validation split.

    Args:
        architecture: The model class.
        config: A value for each hyperparameter.
        data: The training and validation data.
        seed: The seed of the run.
        pruning_rule: Checked after each epoch. With None, the run is never pruned.
        ready: A state from another level's joint training, to restore instead of training.

    Returns:
        The run's result. An exception in the model gives a failed run, and is not raised.
    """
    history = _History(data, pruning_rule)
    try:
        if ready is None:
            with log_progress(lambda: f"{architecture.__name__}, seed {seed}: {history.status}"):
                model = architecture.fit(config, data, seed, history.on_epoch)
        else:
            model = architecture.restore(ready, data.vectors)
        if architecture.schedule_ignores_epochs and history.epochs:
            run = RunResult.from_best_epoch("complete", history.epochs)
            return TrainingOutput(history.add_cross_fitted(run), model, history.best_probabilities)
        probabilities = model.probabilities(data.validation.texts)
        score, evaluation = history.evaluate_probabilities(probabilities)
    except _RunPruned:
        run = RunResult.from_best_epoch("pruned", history.epochs)
        return TrainingOutput(history.add_cross_fitted(run))
    except Exception as error:  # An exception in a model fails only this run.
        return TrainingOutput(RunResult.from_error(error, history.epochs, history.seconds))
    run = RunResult(
        state="complete",
        epochs=history.epochs,
        score=score,
        evaluation=evaluation,
        seconds=history.seconds,
        kept_last=history.is_last_epoch_kept(architecture.checkpoint_policy, probabilities),
    )
    if architecture.checkpoint_policy != "last" and score == history.best_score:
        return TrainingOutput(history.add_cross_fitted(run), model, probabilities)
    kept_epoch = CrossFittedEpochSelection(data)
    kept_epoch.add_epoch(probabilities, score)
    run = run.model_copy(update={"divisions": kept_epoch.divisions})
    return TrainingOutput(run, model, probabilities)
