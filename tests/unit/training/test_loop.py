from itertools import count

import numpy as np
import pytest
import torch

from harness.training.early_stopping import EarlyStopping
from harness.training.loop import Trainer, run_training_loop

SCORES = [0.2, 0.8, 0.5, 0.8, 0.3]


class ScriptedTrainer(Trainer):
    """Its checkpoint is the epoch index, and its probabilities are that epoch's score."""

    def start_epoch(self, epoch_index):
        self.epoch_index = epoch_index
        return torch.arange(4).split(3)

    def train_batch(self, batch):
        return float(len(batch))

    def predict_validation(self, epoch_index):
        return np.array(SCORES[epoch_index])

    def create_checkpoint(self):
        return self.epoch_index


def run_loop(policy, compute_score=float, early_stopping=None):
    """Return the selected epoch index, and each epoch's loss."""
    losses = []
    checkpoint = run_training_loop(
        ScriptedTrainer(),
        len(SCORES),
        compute_score,
        lambda loss, _: losses.append(loss),
        policy,
        early_stopping,
    )
    return checkpoint, losses


@pytest.mark.parametrize(("policy", "expected"), [("first_best", 1), ("last_best", 3), ("last", 4)])
def test_the_checkpoint_policy_selects_the_epoch(policy, expected):
    assert run_loop(policy)[0] == expected


@pytest.mark.parametrize("policy", ["first_best", "last_best", "last"])
def test_a_counter_as_the_score_selects_the_last_epoch(policy):
    counter = count()
    assert run_loop(policy, lambda _: next(counter))[0] == 4
    assert next(counter) == len(SCORES)


def test_the_epoch_loss_is_weighted_by_batch_size():
    assert run_loop("last")[1] == [(3 * 3 + 1 * 1) / 4] * len(SCORES)


@pytest.mark.parametrize(("min_step_count", "expected_epoch_count"), [(6, 3), (7, 4)])
def test_early_stopping_waits_for_the_minimum_step_count(min_step_count, expected_epoch_count):
    early_stopping = EarlyStopping(patience=1, window_size=1, min_step_count=min_step_count)
    checkpoint, losses = run_loop("first_best", early_stopping=early_stopping)
    assert (checkpoint, len(losses)) == (1, expected_epoch_count)


def test_early_stopping_follows_the_moving_average_and_not_the_best_epoch():
    scores = [0.1, 0.1, 0.9, 0.5, 0.5, 0.5, 0.5]  # The average peaks at the fifth epoch.
    decisions = [EarlyStopping(patience=2).should_stop(scores[:end], 200) for end in range(8)]
    assert decisions == [False] * 7 + [True]
