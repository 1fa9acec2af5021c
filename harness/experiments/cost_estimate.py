"""Estimates a sweep's cost by timing two epochs of each system."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from harness.core.run import RunResult
from harness.datasets.folds import Fold
from harness.execution.executors import open_executor
from harness.execution.jobs import Job
from harness.execution.pruning_rule import PruningRule
from harness.execution.run_groups import RunGroup, execute_groups
from harness.experiments.cross_validation import count_seeds, is_cross_validated, plan_folds
from harness.experiments.options import SweepOptions
from harness.experiments.planning import SweepPlan, resolve_systems
from harness.results.out_of_fold import OutOfFoldStore
from harness.results.store import ResultStore
from harness.search.config import SearchConfig
from harness.search.run_cache import compute_run_key
from harness.search.search import build_study_info, is_pruned
from harness.search.study import StudyStore
from harness.storage.workspace import Workspace
from harness.systems.system import System
from harness.utils.console import print_warning

TYPICAL_EPOCHS = 10
TYPICAL_EPOCHS_WITH_PRUNING = 4
# The first epoch includes encoding, so the second is timed, and the run is pruned there.
_PROBE_RULE = PruningRule({2: math.inf})


@dataclass(frozen=True)
class RunCounts:
    """What a sweep has left to train for one system."""

    trials: int
    search_runs: int
    """Fewer than `trials` where grid cells share a run."""
    final_runs: int
    """Seeds and folds."""


def estimate_sweep_cost(
    tasks: Sequence[str], options: SweepOptions, workspace: Workspace
) -> list[dict[str, object]]:
    """Return, for each system, the runs left to train and their part of the wall-clock time."""
    rows = []
    for plan in resolve_systems(tasks, options, workspace):
        probes, worker_count = _probe_systems(plan, options, workspace)
        folds = plan_folds(plan.task, options, workspace)
        for system, config in plan.search_configs.items():
            system_folds = folds if is_cross_validated(system, options) else []
            counts = _count_runs(system, config, system_folds, options, workspace)
            seconds = _estimate_seconds(system, config, counts, probes.get(system))
            rows.append(
                {
                    "task": plan.task.name,
                    "system": system.name,
                    "trials": counts.trials,
                    "runs": counts.search_runs + counts.final_runs,
                    "seconds": round(seconds / worker_count, 1),
                }
            )
    return rows


def _probe_systems(
    plan: SweepPlan, options: SweepOptions, workspace: Workspace
) -> tuple[dict[System, RunResult], int]:
    def build_job(system: System) -> Job:
        config = plan.search_configs[system].initial_config
        return Job.from_system(system, config, 0, pruning_rule=_PROBE_RULE)

    groups = {system: RunGroup([system], build_job) for system in plan.systems}
    with open_executor(
        plan.systems, workspace, options.workers, options.cluster, options.device
    ) as executor:
        errors = execute_groups(groups, executor)
        worker_count = executor.worker_count
    for system, error in errors.items():
        print_warning(f"{system.name} failed, so its time is unknown: {error}")
    runs = {
        system: group.results[system].run for system, group in groups.items() if not group.error
    }
    return runs, worker_count


def _count_runs(
    system: System,
    config: SearchConfig,
    folds: Sequence[Fold],
    options: SweepOptions,
    workspace: Workspace,
) -> RunCounts:
    seed_count = count_seeds(system, options)
    if not options.search:
        return RunCounts(0, 0, seed_count + len(folds))
    key = build_study_info(system, config).key
    study = StudyStore(workspace.get_task_directory(system.task.name)).find_study(key)
    finished_count = study.count_trials() if study else 0
    budget = config.get_trial_budget(options.trials)
    trial_count = run_count = max(0, budget - finished_count)
    if config.sampler == "grid":
        cells = config.list_grid_cells(system.architecture.epochs_parameter)[finished_count:budget]
        run_count = len({compute_run_key(system.architecture, cell) for cell in cells})
    records = [] if trial_count else ResultStore(workspace, system.task.name).read_records()
    final_counts = [
        max(0, seed_count - len(record.seeds))
        + sum(not OutOfFoldStore(record, system.task, workspace).has_fold(f) for f in folds)
        for record in records
        if study and record.study == key
    ]
    return RunCounts(trial_count, run_count, min(final_counts, default=seed_count + len(folds)))


def _estimate_seconds(
    system: System, config: SearchConfig, counts: RunCounts, probe: RunResult | None
) -> float:
    if probe is None:
        return 0.0
    if len(probe.epochs) < 2:
        return probe.seconds * (counts.search_runs + counts.final_runs)
    max_epochs = config.initial_config.get(system.architecture.epochs_parameter, 1)
    trial_epochs = TYPICAL_EPOCHS_WITH_PRUNING if is_pruned(system, config) else TYPICAL_EPOCHS
    epoch_count = counts.search_runs * min(trial_epochs, max_epochs)
    epoch_count += counts.final_runs * min(TYPICAL_EPOCHS, max_epochs)
    return epoch_count * (probe.epochs[1].seconds - probe.epochs[0].seconds)
