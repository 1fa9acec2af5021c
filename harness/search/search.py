"""One system's hyperparameter search: proposes jobs, and stores their results as trials."""

from collections.abc import Callable
from functools import partial
from itertools import count

from harness.core.contract import Config
from harness.core.run import RunResult
from harness.execution.dispatch import PendingJob
from harness.execution.jobs import Job, JobResult
from harness.results.records import SearchSummary
from harness.search.config import SearchConfig
from harness.search.importance import compute_parameter_importance
from harness.search.pruning import SuccessiveHalvingPruner
from harness.search.run_cache import Proposal, RunCache
from harness.search.samplers import GridSampler, TPESampler
from harness.search.study import Study, StudyInfo, Trial
from harness.systems.system import System
from harness.utils.files import hash_json
from harness.utils.versions import get_library_versions

MAX_INITIAL_FAILURES = 5
"""A search is abandoned after this many failed runs with no complete one."""


def build_study_info(system: System, config: SearchConfig, seed: int | None = None) -> StudyInfo:
    """`seed` is given only for the single trial of `harness train`."""
    return StudyInfo(
        key=hash_json(system.fingerprint, config.fingerprint, seed),
        system=system.name,
        arch=system.plugin.name,
        embeddings=system.embeddings,
        sampler=config.sampler if seed is None else "train",
        data=system.task.fingerprint,
        labels=system.task.labels,
        metric=system.task.metric,
    )


def is_pruned(system: System, config: SearchConfig) -> bool:
    """Under a schedule that depends on the epoch count, early scores do not predict the last."""
    return config.prune and system.architecture.schedule_ignores_epochs


class HyperparameterSearch:
    """Continues a study up to a total number of trials.

    Args:
        system: What each trial trains.
        config: The sampler and its distributions.
        study: Stores the trials, and may have some already.
        trial_count: The total number of trials, or None for the sampler's default.
        on_trial: Called after each trial is stored.
        seed: The seed of every trial. By default it is derived from the configuration.
    """

    def __init__(
        self,
        system: System,
        config: SearchConfig,
        study: Study,
        trial_count: int | None,
        on_trial: Callable[["HyperparameterSearch", Trial], None],
        seed: int | None = None,
    ) -> None:
        self.system = system
        self.config = config
        self.study = study
        self.trial_budget = config.get_trial_budget(trial_count)
        self.asked_count = len(study.trials)
        self.best_trial: Trial | None = None
        self.run_cache = RunCache(system.architecture)
        self._on_trial = on_trial
        self._seed = seed
        self._epochs_parameter = system.architecture.epochs_parameter
        used_draws = {trial.draw for trial in study.trials}
        self._draws = (draw for draw in count() if draw not in used_draws)
        self._sampler = self._create_sampler()
        self._pruner = SuccessiveHalvingPruner()
        for trial in study.trials:
            self._register_trial(trial)

    @property
    def remaining_count(self) -> int:
        if self.best_trial is None and self.run_cache.finished_count >= MAX_INITIAL_FAILURES:
            return 0
        return max(0, self.trial_budget - self.asked_count)

    def ask(self) -> PendingJob | None:
        """Start one more trial. Return None if another trial's run provides its result."""
        draw = next(self._draws)
        config = self._sampler.ask(draw)
        proposal = Proposal(draw, config)
        self.asked_count += 1
        if self.run_cache.join_running(proposal):
            return None
        if run := self.run_cache.find_finished(config):
            self._store_trial(proposal, run, reused=True)
            return None
        rule = None
        if is_pruned(self.system, self.config):
            rule = self._pruner.build_rule(self.run_cache.get_max_epochs(config))
        job = Job.from_system(self.system, config, self._derive_seed(config), pruning_rule=rule)
        return PendingJob(job, partial(self._on_result, self.run_cache.add_running(proposal)))

    def summarize_trials(self) -> SearchSummary:
        trials = self.study.trials
        return SearchSummary(
            study=self.study.info.key,
            sampler=self.config.sampler,
            settings=self.config.settings,
            scores=[
                round(run.score, 4) if run.state == "complete" and run.score is not None else None
                for run in (trial.run for trial in trials)
            ],
            epochs=sum(trial.epochs_trained for trial in trials),
            seconds=round(sum(trial.seconds for trial in trials), 1),
            importance=compute_parameter_importance(trials),
        )

    def _create_sampler(self) -> GridSampler | TPESampler:
        if self.config.sampler == "grid" or self.trial_budget == self.config.size:
            cells = self.config.list_grid_cells(self._epochs_parameter)
            return GridSampler(cells, self.study.trials)
        return TPESampler(self.config, self.system.architecture.starting_configs, self.study.trials)

    def _on_result(self, run_key: str, result: JobResult) -> None:
        for index, proposal in enumerate(self.run_cache.pop_running(run_key)):
            self._store_trial(proposal, result.run, reused=index > 0)

    def _store_trial(self, proposal: Proposal, run: RunResult, reused: bool) -> None:
        config = proposal.config
        if self.system.architecture.schedule_ignores_epochs and self._epochs_parameter in config:
            run = run.truncate_epochs(config[self._epochs_parameter])
        trial = Trial(
            config=dict(config),
            draw=proposal.draw,
            seed=self._derive_seed(config),
            run=run,
            reused=reused,
            versions=get_library_versions(),
        )
        self.study.add_trial(trial, self.config.distributions)
        self._sampler.tell(trial)
        self._register_trial(trial)
        self._on_trial(self, trial)

    def _register_trial(self, trial: Trial) -> None:
        if trial.run.state == "complete":
            self.best_trial = min(self.best_trial or trial, trial, key=self._get_rank_key)
        if not trial.reused:
            self.run_cache.add_finished(trial)
            self._pruner.record_run(trial.run)

    def _get_rank_key(self, trial: Trial) -> tuple[float, int, str]:
        """Ties go to the fewest epochs, and never depend on the order of completion."""
        epochs = self.run_cache.get_max_epochs(trial.config)
        return -(trial.run.score or 0.0), epochs, hash_json(trial.config)

    def _derive_seed(self, config: Config) -> int:
        """The epoch count is left out, so that a shorter run is a prefix of a longer one."""
        if self._seed is not None:
            return self._seed
        return int(hash_json({**config, self._epochs_parameter: None}), 16) % 2**31
