import numpy as np
import pytest
import torch

from harness.training.schedules import create_scheduler, make_slanted_triangular_schedule


@pytest.mark.parametrize("step_count", [1, 2, 9, 15, 1000])
def test_the_slanted_triangle_is_positive_and_peaks_after_a_tenth_of_the_steps(step_count):
    rates = list(map(make_slanted_triangular_schedule(1.0, step_count), range(step_count)))
    assert 1 / 32 <= min(rates) <= max(rates) <= 1
    assert abs(np.argmax(rates) - step_count / 10) <= 1


@pytest.mark.parametrize("first_step", [0, 7])
def test_a_scheduler_applies_each_groups_schedule_exactly(first_step):
    optimizer = torch.optim.SGD([{"params": torch.ones(1)}, {"params": torch.ones(1)}])
    scheduler = create_scheduler(optimizer, [lambda s: s / 3, lambda s: s / 7], first_step)
    for step in range(first_step, first_step + 3):
        assert [group["lr"] for group in optimizer.param_groups] == [step / 3, step / 7]
        optimizer.step()
        scheduler.step()
