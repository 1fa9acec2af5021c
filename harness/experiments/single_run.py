"""Trains one configuration once, as a study of one trial."""

from harness.execution.executors import open_executor
from harness.execution.local import prestart_workers
from harness.experiments.options import SweepOptions
from harness.experiments.planning import resolve_systems
from harness.experiments.selection import claim_task, find_plugins
from harness.search.scheduler import run_searches
from harness.search.search import HyperparameterSearch, build_study_info
from harness.search.study import Study, StudyStore
from harness.storage.workspace import Workspace
from harness.tracking.tracker import Tracker
from harness.utils.names import to_name_list


def train_once(task: str, options: SweepOptions, seed: int, workspace: Workspace) -> Study:
    """`options` select one system and do not search. A stored trial is not trained again."""
    with (
        claim_task(task, workspace),
        prestart_workers(find_plugins(to_name_list(options.arch), workspace), 1),
    ):
        [plan] = resolve_systems([task], options, workspace)
        [(system, config)] = plan.search_configs.items()
        directory = workspace.get_task_directory(task)
        study = StudyStore(directory).open_study(build_study_info(system, config, seed))
        search = HyperparameterSearch(system, config, study, 1, lambda *_: None, seed)
        tracker = Tracker(workspace, task)
        with (
            tracker.log_in_background(),
            open_executor([system], workspace, 1, device=options.device) as executor,
        ):
            run_searches([search], executor, directory)
            tracker.notify_trial(study)
        tracker.sync_runs()
    return study
