import psutil
import pytest

import harness
from harness import HarnessError
from harness.execution.local import prestart_workers
from harness.experiments.options import SweepOptions
from harness.experiments.planning import resolve_systems
from harness.experiments.selection import find_plugins
from harness.experiments.sweep import SweepRunner

pytestmark = pytest.mark.usefixtures("fresh_workers")


def list_worker_pids():
    children = psutil.Process().children()
    return {child.pid for child in children if "--process-name" in child.cmdline()}


def test_jobs_run_in_a_prestarted_worker_and_surplus_workers_stop(
    workspace_root, tmp_path, monkeypatch, wait_until
):
    monkeypatch.setenv("EPOCH_LOG", str(tmp_path / "epochs"))
    workspace, earlier_pids = harness.Workspace(workspace_root), list_worker_pids()
    options = SweepOptions(arch="counting", trials=2, seeds=0, workers=1)
    with prestart_workers(find_plugins(["counting"], workspace), 2):
        wait_until(lambda: len(list_worker_pids() - earlier_pids) == 2)
        prestarted_pids = list_worker_pids() - earlier_pids
        [plan] = resolve_systems(["toy"], options, workspace)
        SweepRunner(plan, options, workspace).run_sweep(None)
        assert len(list_worker_pids() - earlier_pids) == 1
    assert list_worker_pids() <= earlier_pids
    [pid] = set((tmp_path / "epochs").read_text().split())
    assert int(pid) in prestarted_pids


def test_sweeps_in_one_block_share_their_worker(sweep, tmp_path, monkeypatch):
    monkeypatch.setenv("EPOCH_LOG", str(tmp_path / "epochs"))
    with prestart_workers([], 1):
        sweep(trials=1, seeds=0, workers=1)
        first_pids = (tmp_path / "epochs").read_text().split()
        sweep(trials=2, seeds=0, workers=1)
    pids = (tmp_path / "epochs").read_text().split()
    assert len(pids) > len(first_pids)
    assert len(set(pids)) == 1


def test_invalid_setting_leaves_no_worker_running(sweep):
    earlier_pids = list_worker_pids()
    with pytest.raises(HarnessError, match="nosie"):
        sweep(settings={"nosie": 1})
    assert list_worker_pids() <= earlier_pids
