"""What a sweep prints: progress bars on a terminal, and otherwise a line for each run."""

from collections.abc import Mapping, Sequence
from typing import Self

from rich.console import RenderableType
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    ProgressColumn,
    Task,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

from harness.core.metrics import get_sign
from harness.experiments.planning import SweepPlan
from harness.results.description import summarize_vectors
from harness.results.leaderboard import Leaderboard
from harness.results.records import ResultRecord
from harness.search.search import HyperparameterSearch
from harness.search.study import Trial
from harness.systems.system import System
from harness.utils.console import console, escape_control_characters, print_message, print_warning

_TOTAL_DESCRIPTION = "all runs"


def print_plan(plan: SweepPlan, searches: Sequence[HyperparameterSearch]) -> None:
    task = plan.task
    trial_count = sum(search.remaining_count for search in searches)
    print_message(
        f"Task {task.name}: {len(task.train.texts):,} training and "
        f"{len(task.validation.texts):,} validation texts. Trials to run: {trial_count:,}. "
        f"{task.spec.note}".strip()
    )
    for vectors in dict.fromkeys(filter(None, map(summarize_vectors, plan.systems))):
        print_message(
            f"{vectors.title} ({vectors.width}-dimensional) covers {vectors.coverage:.1%} of "
            "training tokens."
        )


def print_row_name(record: ResultRecord, leaderboard: Leaderboard) -> None:
    """Say how to refer to `record`, if its system's name refers to another."""
    primary = leaderboard.get_row(record.system).record
    if primary.key != record.key:
        print_message(
            f"The name {record.system} stays with an earlier sweep ({primary.trial_count} trials, "
            f"{len(primary.seeds)} seeds), and this one is {record.system}@{record.key}. "
            "Add --replace to delete the system's other records."
        )


class SweepProgress:
    """Counts each system's runs. `final_run_counts` are those that follow its search."""

    def __init__(
        self,
        systems: Sequence[System],
        searches: Sequence[HyperparameterSearch],
        final_run_counts: Mapping[System, int],
    ) -> None:
        self._is_live = console.is_terminal
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=20),
            MofNCompleteColumn(),
            TextColumn("{task.fields[note]}", markup=False),
            _TotalOnlyColumn(TimeElapsedColumn(), "elapsed"),
            _TotalOnlyColumn(TimeRemainingColumn(), "ETA"),
            console=console,
            disable=not self._is_live,
            speed_estimate_period=3600,
            redirect_stdout=False,
            refresh_per_second=2,
        )
        finished = {search.system: search.asked_count for search in searches}
        remaining = {search.system: search.remaining_count for search in searches}
        self._bars = {
            system: self._progress.add_task(
                escape_control_characters(system.name),
                total=finished.get(system, 0) + remaining.get(system, 0) + final_run_counts[system],
                completed=finished.get(system, 0),
                note="",
            )
            for system in systems
        }
        total = sum(remaining.values()) + sum(final_run_counts.values())
        self._total_bar = self._progress.add_task(_TOTAL_DESCRIPTION, total=total, note="")
        self._stages: dict[System, tuple[int, int]] = {}

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._progress.stop()

    def on_trial(self, search: HyperparameterSearch, trial: Trial) -> None:
        run, sign = trial.run, get_sign(search.system.task.metric)
        name = f"{search.system.name} trial {len(search.study.trials)}/{search.trial_budget}"
        if run.state == "failed":
            print_warning(f"{name} failed: {run.error}")
        elif not self._is_live:
            score = sign * (run.score or 0)
            print_message(
                f"{name}: {score:.3f} on validation, {run.state} at epoch {len(run.epochs)}"
            )
        self._advance_bars(search.system, 1)
        if best := search.best_trial:
            self._progress.update(
                self._bars[search.system], note=f"best {sign * (best.run.score or 0):.3f}"
            )

    def start_stage(self, system: System, total: int, remaining: int) -> None:
        """Begin `total` final runs, of which all but `remaining` are already stored."""
        self._stages[system] = total - remaining, total
        self._advance_bars(system, total - remaining)

    def on_run(self, system: System, unit: str) -> None:
        finished, total = self._stages[system]
        self._stages[system] = finished + 1, total
        self._advance_bars(system, 1)
        if not self._is_live:
            print_message(f"{system.name} finalist: {finished + 1}/{total} {unit}")

    def _advance_bars(self, system: System, run_count: int) -> None:
        self._progress.advance(self._total_bar, run_count)
        self._progress.advance(self._bars[system], run_count)


class _TotalOnlyColumn(ProgressColumn):
    """Systems alternate, so only the bar that counts all runs has a meaningful time."""

    def __init__(self, column: ProgressColumn, caption: str) -> None:
        super().__init__()
        self._column = column
        self._caption = caption

    def render(self, task: Task) -> RenderableType:
        if task.description != _TOTAL_DESCRIPTION:
            return ""
        return f"{self._caption} {self._column.render(task)}"
