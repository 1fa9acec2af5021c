"""Learning rate schedules."""

from collections.abc import Callable, Sequence

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

Schedule = Callable[[int], float]
"""Maps a zero-based step index to a learning rate."""

WARMUP_FRACTION = 0.1
PEAK_TO_MINIMUM_RATIO = 32


def create_scheduler(
    optimizer: Optimizer, schedules: Sequence[Schedule], first_step: int = 0
) -> LambdaLR:
    """Return a scheduler that applies a schedule to each parameter group, from `first_step` on."""
    # With a base rate of 1, `LambdaLR` applies each schedule's value without rounding.
    for group in optimizer.param_groups:
        group["lr"] = group["initial_lr"] = 1.0
    return LambdaLR(optimizer, list(schedules), last_epoch=first_step - 1)


def make_inverse_time_schedule(initial_lr: float, decay: float) -> Schedule:
    """Return the schedule of the `decay` argument of Keras's optimizers."""
    return lambda step: initial_lr / (1 + decay * step)


def make_slanted_triangular_schedule(peak_lr: float, step_count: int) -> Schedule:
    """Return the schedule of ULMFiT (Howard and Ruder 2018) for a run of `step_count` steps.

    The published formula rounds the peak to a whole step, so it divides by zero in a short run
    and can be negative. This schedule evaluates the same triangle at the midpoint of each step.
    """

    def compute_lr(step: int) -> float:
        progress = (step + 0.5) / step_count
        height = min(progress / WARMUP_FRACTION, (1 - progress) / (1 - WARMUP_FRACTION))
        return peak_lr * ((1 + height * (PEAK_TO_MINIMUM_RATIO - 1)) / PEAK_TO_MINIMUM_RATIO)

    return compute_lr
