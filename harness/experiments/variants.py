"""Expands systems into the variants that `name`, `ablate` and `extra_train` request."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness.core.space import Parameter, Space
from harness.datasets.extra_data import ExtraData, read_extra_data
from harness.datasets.folds import Fold
from harness.datasets.task import Task
from harness.experiments.options import SweepOptions
from harness.results.leaderboard import Leaderboard
from harness.results.records import ResultRecord
from harness.storage.workspace import Workspace
from harness.systems.preprocessing import add_preprocessing
from harness.systems.system import System
from harness.systems.variants import Ablation, Variant
from harness.utils.console import print_message, print_warning
from harness.utils.errors import HarnessError, format_truncated_list, format_unknown_name


def check_ablations(options: SweepOptions, spaces: Sequence[Space]) -> None:
    """Refuse an ablation that applies to none of `spaces`, or has an invalid or repeated value."""
    names = dict.fromkeys(name for space in spaces for name in space)
    for key, values in options.ablation_values.items():
        if key not in names:
            raise HarnessError(
                f"--ablate {key} applies to none of the selected systems. "
                f"{format_unknown_name('setting', key, names)}"
            )
        for space in spaces:
            if key in space:
                _check_distinct_values(key, values, space[key])


def expand_variants(
    systems: Sequence[System], options: SweepOptions, workspace: Workspace
) -> list[System]:
    """Return the requested variants of one task's `systems`, which by default are themselves."""
    task = systems[0].task
    paths = [Path(path).expanduser() for path in options.extra_train_paths]
    extra_data = read_extra_data(paths, task, workspace) if paths else None
    reference = extra_data.reference if extra_data else None
    ablations = {system: _list_ablations(system, options) for system in systems}
    if skipped := [system.name for system in systems if not ablations[system]]:
        print_message(f"Skipping {format_truncated_list(skipped)}: no ablated setting applies.")
    if len(skipped) == len(systems):
        raise HarnessError(f"--ablate applies to no selected system of task {task.name}.")
    return [
        replace(
            system,
            variant=Variant(name=options.name, extra_data=reference, ablation=ablation),
            extra_data=extra_data,
        )
        for system in systems
        for ablation in ablations[system]
    ]


def print_extra_data(extra_data: ExtraData, task: Task, folds: Sequence[Fold]) -> None:
    reference = extra_data.reference
    print_message(
        f"Extra training rows from {format_truncated_list(reference.files)}: "
        f"{reference.row_count:,} added, {reference.removed_count:,} removed as validation or "
        f"test texts{' or groups' if extra_data.groups else ''}."
    )
    if task.train.groups and not extra_data.groups:
        print_warning(
            f"The extra rows have no {task.spec.group!r}, so they count as outside every group. "
            "If any belongs to one of the task's groups, add that column: the scores are too high."
        )
    counts = [sum(fold.held_out.mask_rows(extra_data.texts, extra_data.groups)) for fold in folds]
    if any(counts):
        print_message(
            f"Each fold also removes those that it holds out: {min(counts):,} to {max(counts):,}."
        )


def print_missing_baselines(records: Sequence[ResultRecord], leaderboard: Leaderboard) -> None:
    baselines = {record.baseline_system for record in records if record.baseline_system}
    if missing := sorted(baselines - {row.record.system for row in leaderboard.rows}):
        print_message(f"For paired differences, also sweep {format_truncated_list(missing)}.")


def _list_ablations(system: System, options: SweepOptions) -> Sequence[Ablation | None]:
    if not options.ablate:
        return [None]
    space = add_preprocessing(system.space, options.ablate)
    return [
        Ablation(key=key, value=value, baseline=values[0] if len(values) > 1 else None)
        for key, values in options.ablation_values.items()
        if key in space
        for value in values
    ]


def _check_distinct_values(key: str, values: Sequence[str], parameter: Parameter) -> None:
    parsed_values = [parameter.parse_value(key, value) for value in values]
    if len(set(parsed_values)) < len(parsed_values):
        raise HarnessError(f"--ablate {key}={','.join(values)} repeats a value.")
