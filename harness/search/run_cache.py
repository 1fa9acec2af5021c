"""Lets trials share training runs, so that a search trains no epoch twice."""

from typing import NamedTuple

from harness.core.contract import Architecture, Config
from harness.core.run import RunResult
from harness.search.study import Trial
from harness.utils.files import hash_json


class Proposal(NamedTuple):
    draw: int
    """The index of the sampler's proposal."""
    config: Config


def compute_run_key(architecture: type[Architecture], config: Config) -> str:
    """Configurations with equal keys can be scored on prefixes of one run."""
    if architecture.schedule_ignores_epochs:
        return hash_json({**config, architecture.epochs_parameter: None})
    return hash_json(config)


class RunCache:
    """A study's finished runs, and its running ones with the proposals that wait for each."""

    def __init__(self, architecture: type[Architecture]) -> None:
        self._architecture = architecture
        self._finished: dict[str, Trial] = {}
        self._running: dict[str, list[Proposal]] = {}

    @property
    def finished_count(self) -> int:
        return len(self._finished)

    def list_waiting_proposals(self) -> list[Proposal]:
        return [proposal for proposals in self._running.values() for proposal in proposals]

    def get_max_epochs(self, config: Config) -> int:
        return int(config.get(self._architecture.epochs_parameter, 0))

    def add_finished(self, trial: Trial) -> None:
        self._finished[compute_run_key(self._architecture, trial.config)] = trial

    def find_finished(self, config: Config) -> RunResult | None:
        """Return a run that had enough epochs for `config`, or that stopped early."""
        trial = self._finished.get(compute_run_key(self._architecture, config))
        if trial is None:
            return None
        limit = self.get_max_epochs(trial.config)
        is_sufficient = self.get_max_epochs(config) <= limit or len(trial.run.epochs) < limit
        return trial.run if is_sufficient else None

    def join_running(self, proposal: Proposal) -> bool:
        """Make `proposal` wait for a running job that has enough epochs, if there is one."""
        proposals = self._running.get(compute_run_key(self._architecture, proposal.config))
        epochs = self.get_max_epochs(proposal.config)
        if not proposals or epochs > self.get_max_epochs(proposals[0].config):
            return False
        proposals.append(proposal)
        return True

    def add_running(self, proposal: Proposal) -> str:
        """Return the key for `pop_running`. A shorter run that is in progress keeps its own."""
        key = compute_run_key(self._architecture, proposal.config)
        if key in self._running:
            key = f"{key}-{proposal.draw}"
        self._running[key] = [proposal]
        return key

    def pop_running(self, key: str) -> list[Proposal]:
        return self._running.pop(key)
