"""The optimizer step that the AWD-LSTM and transformer trainers share."""

from collections.abc import Iterable

from torch import Tensor
from torch.nn.utils import clip_grad_norm_
from torch.optim.lr_scheduler import LRScheduler


def apply_gradients(parameters: Iterable[Tensor], scheduler: LRScheduler, max_norm: float) -> None:
    """Clip the gradients, take an optimizer step, clear the gradients and advance the schedule.

    Args:
        parameters: The tensors whose gradients are clipped together.
        scheduler: The learning rate scheduler of the optimizer.
        max_norm: The limit on the L2 norm of all gradients.
    """
    clip_grad_norm_(parameters, max_norm)
    scheduler.optimizer.step()
    scheduler.optimizer.zero_grad()
    scheduler.step()
