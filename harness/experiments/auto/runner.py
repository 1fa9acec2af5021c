"""Runs sweeps, cheapest first, until only the time to combine and publish them is left."""

import math
import time
from dataclasses import replace
from functools import partial

from harness.core.metrics import PROBABILITY_METRICS
from harness.datasets.task import load_task
from harness.datasets.task_file import TaskFile
from harness.execution.dispatch import TimeLimitError, limit_dispatch
from harness.execution.local import prestart_workers
from harness.experiments.auto.clock import Countdown
from harness.experiments.auto.combining import (
    add_greedy_ensemble,
    add_thresholds,
    select_best_systems,
    select_rows_to_tune,
)
from harness.experiments.auto.planning import (
    choose_extension,
    plan_fine_tuning,
    plan_frozen_encoder,
)
from harness.experiments.auto.portfolio import FALLBACK, Candidate, Portfolio
from harness.experiments.auto.resources import EncoderDownloader, obtain_vectors, print_skipped
from harness.experiments.auto.stored import StoredSweeps
from harness.experiments.auto.workload import Machine, Workload
from harness.experiments.downloads import download_inputs
from harness.experiments.options import SweepOptions
from harness.experiments.publishing import open_results, publish_results
from harness.experiments.selection import claim_task, find_plugins
from harness.experiments.sweep import run_sweeps
from harness.reporting.formatting import format_duration
from harness.results.leaderboard import Leaderboard
from harness.results.rows import LeaderboardRow
from harness.storage.workspace import Workspace
from harness.utils.console import print_message, print_warning
from harness.utils.errors import HarnessError

_EARLY_NETWORK_FRACTION = 0.1
"""A network that takes less of the remaining time runs before the encoders."""
_STEPS = "tfidf, a fine-tuned and a frozen encoder, a BiLSTM, more trials and seeds, an ensemble"
_PUBLISHING_OPERATIONS = 0.65e12
"""Includes starting and ending the process."""
_COMBINING_OPERATIONS_PER_LABEL = 2e6
"""For each training example."""


class AutoRunner:
    """Finds one task's best system within `options.timeout` seconds, downloads aside."""

    def __init__(self, task_name: str, options: SweepOptions, workspace: Workspace) -> None:
        assert options.timeout
        self._countdown = Countdown(options.timeout)
        self._task_name = task_name
        self._options = options
        self._workspace = workspace
        self._finished: dict[str, Candidate] = {}
        """By system name: its latest sweep, if that finished."""
        self._task_file = TaskFile.from_name(task_name, workspace)
        with self._countdown.pause():
            download_inputs([self._task_file], [], workspace)
        task = load_task(self._task_file)
        with claim_task(task_name, workspace):
            open_results(task, workspace)
        self._stored = self._read_stored_sweeps()
        workload = Workload.from_task(task, options.test)
        machine = Machine.measure(options.device, options.workers)
        self._portfolio = Portfolio(workload, machine)
        operations = _COMBINING_OPERATIONS_PER_LABEL * workload.train_count * workload.label_count
        if task.metric in PROBABILITY_METRICS:  # Each candidate threshold rescales every label.
            operations *= max(1, workload.label_count / 2)
        self._threshold_seconds = (operations + _PUBLISHING_OPERATIONS / 2) / machine.core_flops
        self._reserved_seconds = min(
            (operations + _PUBLISHING_OPERATIONS) / machine.core_flops, options.timeout / 4
        )

    def run_sweeps(self) -> Leaderboard:
        self._print_measurements()
        print_message(f"Plan, as far as time allows: {_STEPS}.")
        plugins = find_plugins(["tfidf", "frozen-encoder"], self._workspace)
        with prestart_workers(plugins, self._options.workers):
            self._run_portfolio()
            return self._combine_systems()

    def _run_portfolio(self) -> None:
        portfolio = self._portfolio
        search, single_fit = portfolio.list_tfidfs()
        is_in_time = search.seconds <= self._remaining_seconds or self._stored.contains(search)
        self._run_sweep(search if is_in_time else single_fit, is_required=True)

        is_english = portfolio.workload.is_english
        vectors = obtain_vectors(self._task_file, is_english, self._countdown, self._workspace)
        network = portfolio.build_network(vectors)
        if is_network_early := network.seconds < _EARLY_NETWORK_FRACTION * self._remaining_seconds:
            self._run_sweep(network)
        downloader = EncoderDownloader(self._countdown)
        self._fine_tune_encoder(downloader)
        self._add_frozen_encoder(downloader)
        if not is_network_early:
            self._run_sweep(network)

        while extension := choose_extension(
            portfolio, self._list_finished(), self._remaining_seconds
        ):
            self._run_sweep(extension)

    def _fine_tune_encoder(self, downloader: EncoderDownloader) -> None:
        portfolio = self._portfolio
        plan_sweeps = partial(plan_fine_tuning, portfolio, is_stored=self._stored.contains)
        plan = downloader.obtain_plan(
            portfolio.encoders, lambda encoders: plan_sweeps(encoders, self._remaining_seconds)
        )
        best_plan = plan_sweeps(downloader.filter_available(portfolio.encoders), math.inf)
        if plan != best_plan:
            duration = format_duration(sum(item.seconds for item in best_plan))
            cause = f"it needs about {duration}. Run auto again with more time to add it"
            print_skipped(f"{best_plan[-1].name} at its defaults", cause)
        if not plan:
            return
        frozen, transformer = plan
        print_message(f"Planning {frozen.format_summary()}, then {transformer.format_summary()}.")
        downloader.exclude_source(str(frozen.options.encoder))
        self._run_sweep(frozen)
        if not self._stored.find_row(frozen):
            print_skipped(transformer.name, f"it needs the cache of {frozen.name}")
        elif self._stored.contains(transformer):
            self._run_sweep(transformer)
        else:
            self._run_sweep(portfolio.shorten_fit(transformer, self._remaining_seconds))

    def _add_frozen_encoder(self, downloader: EncoderDownloader) -> None:
        """An encoder that has not run yet makes other errors, which helps the ensemble."""
        portfolio = self._portfolio
        plan_sweeps = partial(plan_frozen_encoder, portfolio, is_stored=self._stored.contains)
        plan = downloader.obtain_plan(
            portfolio.frozen_encoders,
            lambda encoders: plan_sweeps(encoders, self._remaining_seconds),
        )
        if plan:
            self._run_sweep(plan[0])
        elif downloader.filter_available(portfolio.frozen_encoders):
            print_skipped("a frozen sentence encoder", "there is not enough time")

    @property
    def _remaining_seconds(self) -> float:
        """The time that is left for sweeps."""
        return self._countdown.remaining_seconds - self._reserved_seconds

    def _print_measurements(self) -> None:
        machine, workload = self._portfolio.machine, self._portfolio.workload
        print_message(
            f"Cores: {machine.core_count}, at {machine.core_flops / 1e9:.0f} GFLOP/s each. "
            f"GPU: {'yes' if machine.has_gpu else 'no'}. The training texts have about "
            f"{workload.train_tokens:,.0f} tokens, and {'' if workload.is_english else 'do not '}"
            "look English."
        )

    def _run_sweep(self, candidate: Candidate, is_required: bool = False) -> None:
        """A sweep that fails or is stopped keeps its finished runs, and is not extended."""
        self._finished.pop(candidate.name, None)
        if self._stored.contains(candidate):
            print_message(f"Keeping {candidate.name}, from an earlier run.")
        elif is_required or candidate.seconds <= self._remaining_seconds:
            print_message(f"Running {candidate.format_summary()}.")
            self._execute_in_time(candidate)
            self._stored = self._read_stored_sweeps()
        else:
            print_skipped(candidate.format_summary(), "there is not enough time")
        if self._stored.contains(candidate):
            self._finished[candidate.name] = candidate

    def _execute_in_time(self, candidate: Candidate) -> None:
        options, seconds = self._apply_options(candidate.options), self._remaining_seconds
        # An encoder's first trials fill the cache, so they do not predict the later runs' time.
        if options.search and not options.encoder:
            options = replace(options, timeout=max(0.7 * seconds, 1))
        try:
            with limit_dispatch(time.monotonic() + seconds):
                run_sweeps([self._task_name], options, self._workspace)
        except TimeLimitError:
            print_message(f"Stopped {candidate.name}: the time is up. Its finished runs are kept.")
        except HarnessError as error:
            print_warning(f"{candidate.name} failed, and is left out: {error}")

    def _apply_options(self, options: SweepOptions) -> SweepOptions:
        """Add the user's options, and the number of folds that the leaderboard's rows have."""
        device = self._options.device
        if not options.encoder and device != "cpu":
            device = "auto"
        if options.folds != 0:
            options = replace(options, folds=self._stored.leaderboard.fold_count or options.folds)
        return replace(
            options, workers=self._options.workers, device=device, test=self._options.test
        )

    def _read_stored_sweeps(self) -> StoredSweeps:
        return StoredSweeps(self._task_name, self._options.test, self._workspace)

    def _list_finished(self) -> list[tuple[Candidate, LeaderboardRow]]:
        candidates = self._finished.values()
        return [(item, row) for item in candidates if (row := self._stored.find_row(item))]

    def _combine_systems(self) -> Leaderboard:
        if not self._stored.leaderboard.selected_row:
            print_warning("No system finished in time, so the answer is the majority class.")
            run_sweeps([self._task_name], self._apply_options(FALLBACK), self._workspace)
        else:
            with claim_task(self._task_name, self._workspace):
                self._add_combined_rows()
        with claim_task(self._task_name, self._workspace):
            return publish_results(self._task_name, self._workspace)

    def _add_combined_rows(self) -> None:
        test, workspace = self._options.test, self._workspace
        members = select_best_systems(self._stored.leaderboard, test, workspace)
        try:
            rows = members
            if len(members) > 1:
                rows = [add_greedy_ensemble(members, test, workspace), *members]
            for row in select_rows_to_tune(rows):
                if self._threshold_seconds <= self._countdown.remaining_seconds:
                    add_thresholds(row, test, workspace)
                else:
                    print_skipped(f"thresholds for {row.name}", "there is not enough time")
        except HarnessError as error:
            print_skipped("a combined row", str(error))
