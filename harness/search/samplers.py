"""Samplers that propose the same configurations whether or not a search is interrupted."""

from collections import deque
from collections.abc import Sequence

import optuna

from harness.core.contract import Config
from harness.search.config import SearchConfig
from harness.search.study import Trial
from harness.utils.files import hash_json

STARTUP_TRIALS = 6
"""The trials before TPE models the scores: the starting configurations, then random ones."""


class GridSampler:
    """Each configuration of a finite space once."""

    def __init__(self, cells: list[Config], finished_trials: list[Trial]) -> None:
        finished_keys = {hash_json(trial.config) for trial in finished_trials}
        self._pending = deque(cell for cell in cells if hash_json(cell) not in finished_keys)

    def ask(self, draw: int) -> Config:
        return self._pending.popleft()

    def tell(self, trial: Trial) -> None:
        """A grid does not depend on results."""


class TPESampler:
    """Optuna's TPE on a copy of the study in memory, where trials may be running."""

    def __init__(
        self, config: SearchConfig, suggestions: Sequence[Config], finished_trials: list[Trial]
    ) -> None:
        self._starting_configs = config.list_starting_configs(suggestions)
        self._config, self._study = config, optuna.create_study(direction="maximize")
        self._study.add_trials(
            trial.to_optuna_trial(config.distributions) for trial in finished_trials
        )
        self._running: list[tuple[Config, optuna.Trial]] = []

    def ask(self, draw: int) -> Config:
        # One seed for the whole study would repeat its first draws after every restart.
        sampler = optuna.samplers.TPESampler(seed=draw, n_startup_trials=STARTUP_TRIALS)
        self._study.sampler = sampler
        if draw < len(self._starting_configs):
            self._study.enqueue_trial(dict(self._starting_configs[draw]))
        optuna_trial = self._study.ask(self._config.distributions)
        self._running.append((optuna_trial.params, optuna_trial))
        return optuna_trial.params

    def tell(self, trial: Trial) -> None:
        index = [config for config, _ in self._running].index(trial.config)
        _, optuna_trial = self._running.pop(index)
        frozen_trial = trial.to_optuna_trial(self._config.distributions)
        for step, value in frozen_trial.intermediate_values.items():
            optuna_trial.report(value, step)
        self._study.tell(
            optuna_trial,
            frozen_trial.value if trial.run.state == "complete" else None,
            frozen_trial.state,
        )
