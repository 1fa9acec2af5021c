"""Each test blocks in the middle of some work, until its status reaches standard error."""

import pytest

from harness.architectures.majority import Majority
from harness.execution.fit import run_training
from harness.experiments.pretraining import _show_progress
from harness.models.awd_lstm.pretraining import PretrainingProgress
from harness.testing.toy_data import make_toy_data
from harness.utils import progress


@pytest.fixture
def wait_for_status(capsys, monkeypatch, wait_until):
    monkeypatch.setattr(progress, "INTERVAL_SECONDS", 0.01)
    return lambda status: wait_until(lambda: status in capsys.readouterr().err, timeout=30)


def test_pretraining_reports_reading_and_then_its_tokens(wait_for_status):
    with _show_progress() as on_progress:
        wait_for_status("Pretraining: reading the corpus")
        on_progress(PretrainingProgress("tweets", 1000, 4000, 5.5))
        wait_for_status("Pretraining on tweets: 1,000 of 4,000 tokens, loss 5.500")


def test_a_run_reports_its_epochs(wait_for_status):
    class Slow(Majority):
        @classmethod
        def fit(cls, config, data, seed, on_epoch):
            wait_for_status("Slow, seed 7: 0 epochs finished")
            model = Majority.fit(config, data, seed, on_epoch)
            wait_for_status("Slow, seed 7: 1 epochs finished, best macro_f1 0.333")
            return model

    assert run_training(Slow, {}, make_toy_data(2, False), 7).run.error is None


def test_a_sweep_reports_its_running_jobs(sweep, capsys, monkeypatch):
    monkeypatch.setattr(progress, "INTERVAL_SECONDS", 0.001)
    sweep(trials=1, seeds=0)
    assert "Jobs: 0 finished, 1 running" in capsys.readouterr().err
