"""Checks of the architecture contract, run on synthetic data.

Each check takes an architecture, and raises `AssertionError` that names the violated requirement.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from harness.core.contract import Architecture, Data, Model, State
from harness.core.space import get_defaults
from harness.core.targets import TaskType
from harness.testing.toy_data import make_architecture_data

_SEED = 2**32 - 1  # the largest seed that the engine passes
_EPOCHS = 25
_TOLERANCE = 1e-5
_MIN_MACRO_F1 = 0.9
_EDGE_CASE_TEXTS = ["", " \n", "apple", "unheard", "?!", "雪が降る ☃", "snow and the drum " * 2000]


@dataclass(frozen=True)
class _ToyRun:
    data: Data
    model: Model
    history: list[NDArray[np.floating]]

    @property
    def texts(self) -> list[str]:
        return [*self.data.validation.texts[:8], *_EDGE_CASE_TEXTS]

    def assert_true(self, condition: Any, message: str) -> None:
        if not condition:
            embeddings = "without" if self.data.vectors is None else "with"
            inputs = "text pairs" if self.data.is_pair else "texts"
            raise AssertionError(
                f"{message} (on a {self.data.task_type} toy task of {inputs} and "
                f"{len(self.data.labels)} classes, {embeddings} pretrained vectors)."
            )


def _fit_model(architecture: type[Architecture], data: Data, epochs: int) -> _ToyRun:
    config = get_defaults(architecture.space_with(vectors=data.vectors is not None))
    epochs_parameter = architecture.epochs_parameter
    if epochs_parameter in config:
        config[epochs_parameter] = min(epochs, int(config[epochs_parameter]))
    # A toy epoch has few updates, so early stopping would end a slowly converging run too soon.
    if architecture.patience_parameter in config:
        config[architecture.patience_parameter] = epochs
    history: list[NDArray[np.floating]] = []
    model = architecture.fit(
        config, data, _SEED, lambda _, probabilities: history.append(np.array(probabilities))
    )
    return _ToyRun(data, model, history)


_fit_model_cached = lru_cache(maxsize=16)(_fit_model)


def _iterate_runs(architecture: type[Architecture], epochs: int = _EPOCHS) -> Iterator[_ToyRun]:
    pretrained_options = (False, True) if architecture.uses_embeddings else (False,)
    cases: list[tuple[int, bool, TaskType, bool]] = [
        (class_count, pretrained, task_type, False)
        for task_type in architecture.task_types
        for class_count, pretrained in (
            product((2, 3), pretrained_options) if task_type == "single_label" else [(3, False)]
        )
    ]
    if "single_label" in architecture.task_types:
        cases.append((2, False, "single_label", True))
    for case in cases:
        yield _fit_model_cached(architecture, make_architecture_data(architecture, *case), epochs)


def _is_close(first: NDArray[Any], second: NDArray[Any]) -> bool:
    return first.shape == second.shape and np.allclose(first, second, rtol=0, atol=_TOLERANCE)


def _check_learning(architecture: type[Architecture]) -> None:
    if not architecture.reads_texts:
        return
    for run in _iterate_runs(architecture):
        score = run.data.score(run.model.probabilities(run.data.validation.texts))
        run.assert_true(score >= _MIN_MACRO_F1, f"Macro-F1 is {score:.2f}, below {_MIN_MACRO_F1}")


def _check_epoch_callback(architecture: type[Architecture]) -> None:
    for run in _iterate_runs(architecture):
        final = run.model.probabilities(run.data.validation.texts)
        run.assert_true(
            any(_is_close(final, epoch_probabilities) for epoch_probabilities in run.history),
            "`on_epoch` was never given the validation probabilities of the returned model",
        )


def _check_determinism(architecture: type[Architecture]) -> None:
    for run in _iterate_runs(architecture, epochs=2):
        repeated_run = _fit_model(architecture, run.data, epochs=2)
        run.assert_true(
            np.array_equal(
                run.model.probabilities(run.texts), repeated_run.model.probabilities(run.texts)
            ),
            "Two fits with one seed gave different probabilities. Draw all randomness from `seed`",
        )


def _check_batch_invariance(architecture: type[Architecture]) -> None:
    # After two epochs probabilities have not saturated, which would hide a difference.
    for run in _iterate_runs(architecture, epochs=2):
        unbatched = np.concatenate([run.model.probabilities([text]) for text in run.texts])
        run.assert_true(
            _is_close(unbatched, run.model.probabilities(run.texts))
            and _is_close(unbatched[::-2], run.model.probabilities(run.texts[::-2])),
            "A text's probabilities depend on its batch. Look for unmasked padding, "
            "or for dropout that is active at inference",
        )


def _check_edge_case_texts(architecture: type[Architecture]) -> None:
    for run, text in product(_iterate_runs(architecture), _EDGE_CASE_TEXTS):
        try:
            probabilities = run.model.probabilities([text])
        except Exception as error:
            raise AssertionError(f"The text {text[:30]!r} raised {error!r}.") from error
        run.assert_true(
            probabilities.shape == (1, len(run.data.labels))
            and probabilities.min() >= 0
            and probabilities.max() <= 1 + _TOLERANCE
            and (run.data.task_type == "multi_label" or np.isclose(probabilities.sum(), 1)),
            f"The text {text[:30]!r} gave {probabilities.tolist()}, not one probability per label",
        )


def _check_state_round_trip(architecture: type[Architecture]) -> None:
    for run in _iterate_runs(architecture, epochs=2):
        state = run.model.state()
        try:
            settings = json.loads(json.dumps(state.settings))
            arrays = {name: np.ascontiguousarray(array) for name, array in state.arrays.items()}
            arrays = safetensors.numpy.load(safetensors.numpy.save(arrays))
            stored = State(settings, arrays, state.encoder)
        except Exception as error:
            raise AssertionError(f"The state is not JSON and numeric arrays: {error}.") from error
        restored = architecture.restore(stored, run.data.vectors)
        run.assert_true(
            _is_close(restored.probabilities(run.texts), run.model.probabilities(run.texts)),
            "The restored model gives different probabilities. Is `state()` complete?",
        )


def _check_schedule_ignores_epochs(architecture: type[Architecture]) -> None:
    if not architecture.schedule_ignores_epochs:
        return
    message_prefix = "It declares `schedule_ignores_epochs`, but"
    for short_run, long_run in zip(
        _iterate_runs(architecture, epochs=2), _iterate_runs(architecture), strict=True
    ):
        long_run.assert_true(
            np.array_equal(short_run.history, long_run.history[:2]),
            f"{message_prefix} a run of two epochs is not the start of a longer run",
        )
        best = max(long_run.history, key=long_run.data.score)
        long_run.assert_true(
            _is_close(best, long_run.model.probabilities(long_run.data.validation.texts)),
            f"{message_prefix} `fit` does not return the first epoch that scored best",
        )


CHECKS: dict[str, Callable[[type[Architecture]], None]] = {
    "learns a separable task": _check_learning,
    "reports its validation probabilities": _check_epoch_callback,
    "repeats under a seed": _check_determinism,
    "gives the same probabilities in any batch": _check_batch_invariance,
    "copes with empty, one-word and very long texts": _check_edge_case_texts,
    "survives saving and loading": _check_state_round_trip,
    "keeps its promise about epochs": _check_schedule_ignores_epochs,
}
