import pytest

import harness
from harness import HarnessError
from harness.core.run import RunResult
from harness.execution.jobs import JobResult
from harness.experiments.options import SweepOptions
from harness.experiments.planning import resolve_systems
from harness.search.search import HyperparameterSearch, build_study_info
from harness.search.study import StudyStore


def list_trials(workspace_root):
    columns = ["params", "seed", "state", "epochs_run", "val_f1"]
    return harness.runs("toy", workspace=workspace_root)[columns].to_dict("records")


@pytest.fixture
def epochs_trained(tmp_path, monkeypatch):
    log = tmp_path / "epochs"
    monkeypatch.setenv("EPOCH_LOG", str(log))
    return lambda: len(log.read_text().split())


def test_resumed_search_equals_an_uninterrupted_one_with_the_same_total(
    sweep, workspace_root, swept_once, epochs_trained
):
    sweep(trials=4)
    before = epochs_trained()
    sweep(trials=4)
    assert epochs_trained() == before
    sweep(trials=12, seeds=0)
    assert list_trials(workspace_root) == [
        trial for trial in list_trials(swept_once) if trial["params"]
    ]


def test_interrupted_trial_is_resampled_identically_after_a_later_one_finished(workspace_root):
    workspace = harness.Workspace(workspace_root)
    [plan] = resolve_systems(["toy"], SweepOptions(arch="counting"), workspace)
    [(system, search_config)] = plan.search_configs.items()
    study = StudyStore(workspace.get_task_directory("toy")).open_study(
        build_study_info(system, search_config)
    )
    search = HyperparameterSearch(system, search_config, study, 5, lambda *_: None)
    interrupted, finished = search.ask(), search.ask()
    finished.on_result(JobResult(RunResult(state="complete", score=0.5)))
    assert (
        HyperparameterSearch(system, search_config, study, 5, lambda *_: None).ask().job
        == interrupted.job
    )


def test_the_test_split_changes_nothing_in_a_search(
    sweep, workspace_root, swept_once, reviews, write_table
):
    write_table(workspace_root / "test.csv", [("id", "text", "label"), *reviews(30, seed=9)])
    row = sweep(trials=12, seeds=3).iloc[0]
    reference_row = harness.leaderboard(workspace=swept_once).set_index("system").loc["counting"]
    assert list_trials(workspace_root) == [
        trial for trial in list_trials(swept_once) if trial["params"]
    ]
    assert row.val_f1 == reference_row.val_f1
    assert row.test_f1 != reference_row.test_f1


def test_tpe_starts_at_the_defaults_and_prunes_unless_disabled(sweep, workspace_root, swept_once):
    pruned = [trial for trial in list_trials(swept_once) if trial["params"]]
    assert pruned[0]["params"]["noise"] == 0.5
    assert {trial["state"] for trial in pruned} == {"complete", "pruned"}
    sweep(trials=12, seeds=0, prune=False)
    assert {trial["state"] for trial in list_trials(workspace_root)} == {"complete"}


def test_finalist_that_ignores_the_seed_is_trained_once_for_all_seeds(
    sweep, workspace_root, epochs_trained
):
    plugin = workspace_root / "architectures" / "counting.py"
    declaration = "\n    uses_seed = classmethod(lambda cls, config: False)\n"
    plugin.write_text(plugin.read_text() + declaration)
    [row] = sweep(search=False, trials=None, seeds=3, settings={"epochs": 2}).itertuples()
    assert (row.seeds, epochs_trained()) == (3, 2)
    assert 0 < row.test_f1 <= 1


def test_a_schedule_that_depends_on_its_length_is_never_pruned(sweep, workspace_root):
    plugin = workspace_root / "architectures" / "counting.py"
    plugin.write_text(plugin.read_text().replace("ignores_epochs = True", "ignores_epochs = False"))
    sweep(trials=12, seeds=0)
    assert {trial["state"] for trial in list_trials(workspace_root)} == {"complete"}


def test_grid_points_that_differ_only_in_epochs_reuse_a_run_with_equal_scores(
    sweep, workspace_root, new_workspace, epochs_trained
):
    sweep(sampler="grid", trials=None, seeds=0, workers=2)
    runs = harness.runs("toy", workspace=workspace_root)
    assert len({str(params) for params in runs.params}) == len(runs) == 12
    assert epochs_trained() == runs.epochs_trained.sum() == 6 * 6

    short_workspace = new_workspace()
    sweep(sampler="grid", trials=None, seeds=0, settings={"epochs": 2}, workspace=short_workspace)
    short_trials = [
        trial for trial in list_trials(workspace_root) if trial["params"]["epochs"] == 2
    ]
    assert sorted(list_trials(short_workspace), key=str) == sorted(short_trials, key=str)


def test_a_repeated_configuration_reuses_its_result(sweep, workspace_root, epochs_trained):
    settings = {"noise": [0.1, 0.2, 3], "smoothing": [1, 2, 3, 4], "epochs": 3}
    sweep(trials=11, seeds=0, settings=settings, prune=False)
    distinct = {str(trial["params"]) for trial in list_trials(workspace_root)}
    assert len(distinct) < 11
    assert epochs_trained() == 3 * len(distinct)


@pytest.mark.usefixtures("fresh_workers")  # it ends a worker
def test_failed_trial_is_recorded_with_its_error_and_the_sweep_continues(sweep, workspace_root):
    settings = {
        "fault": ["none", "diverge", "memory", "die"],
        "noise": 1,
        "smoothing": 1,
        "epochs": 2,
    }
    assert len(sweep(sampler="grid", trials=None, settings=settings)) == 1
    runs = harness.runs("toy", workspace=workspace_root)
    statuses = {run.params["fault"]: f"{run.state} {run.error}" for run in runs.itertuples()}
    assert statuses["none"].startswith("complete")
    assert "failed FloatingPointError: training diverged" in statuses["diverge"]
    assert "failed MemoryError: no room" in statuses["memory"]
    assert "failed its worker died" in statuses["die"]


def test_a_sweep_in_which_every_trial_fails_stops_early_with_the_cause(sweep, workspace_root):
    with pytest.raises(HarnessError, match=r"every trial failed.*no room"):
        sweep(trials=50, settings={"fault": "memory"})
    assert len(list_trials(workspace_root)) == 5


def test_timeout_is_divided_among_systems_and_final_training_still_runs(sweep, workspace_root):
    plugin = workspace_root / "architectures" / "counting.py"
    plugin.with_name("duplicate.py").write_text(plugin.read_text())
    rows = sweep(arch=["counting", "duplicate"], trials=10_000, timeout=4)
    assert list(rows.seeds) == [2, 2]
    assert rows.trials.max() - rows.trials.min() <= 1
    assert rows.trials.max() < 10_000


def test_a_dry_run_counts_shared_runs_once_and_stores_nothing(sweep, workspace_root):
    [row] = sweep(sampler="grid", trials=None, dry_run=True).itertuples()
    assert (row.trials, row.runs) == (12, 6 + 2)
    assert harness.runs("toy", workspace=workspace_root).empty
    assert not (workspace_root / "results").exists()


def test_a_space_file_gives_ranges_and_choices(sweep, workspace_root):
    (workspace_root / "space.toml").write_text(
        "noise = { low = 5, high = 6 }\nsmoothing = [2, 3]\nepochs = 1"
    )
    sweep(space=workspace_root / "space.toml", seeds=0, settings={"epochs": 2})
    for params in (trial["params"] for trial in list_trials(workspace_root)):
        assert 5 <= params["noise"] <= 6 and params["smoothing"] in (2, 3) and params["epochs"] == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"nosie": 1}}, "Did you mean 'noise'"),
        ({"settings": {"epochs": "2.5"}}, "epochs=2.5: .*integer"),
        ({"settings": {"epochs": 0}}, "must be at least 1"),
        ({"settings": {"noise": "nan"}}, "finite"),
        ({"settings": {"noise": {"low": 2, "high": 1}}}, "low below high"),
        ({"settings": {"noise": {"low": 1, "high": 2}}, "sampler": "grid"}, "list of values"),
        (
            {"settings": dict.fromkeys(["noise", "pause"], tuple(range(200))), "sampler": "grid"},
            "limit",
        ),
        ({"trials": 0}, "trials"),
    ],
)
def test_invalid_setting_is_rejected_before_training(sweep, workspace_root, options, message):
    with pytest.raises(HarnessError, match=message):
        sweep(**options)
    assert harness.runs("toy", workspace=workspace_root).empty
