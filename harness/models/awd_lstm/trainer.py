"""Trains a language model on a token stream, with checkpoints at any step."""

import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.optim.lr_scheduler import LRScheduler

from harness.models.awd_lstm.encoder import RecurrentState
from harness.models.awd_lstm.language_model import LanguageModel, NegativeSampler
from harness.models.awd_lstm.streams import TokenStream
from harness.training import runtime
from harness.training.gradients import apply_gradients
from harness.training.schedules import create_scheduler, make_slanted_triangular_schedule
from harness.utils.errors import HarnessError
from harness.utils.files import write_atomically

_BETAS = (0.9, 0.99)
_ROW_DECAY = 0.999
_EPSILON = 1e-8
_MAX_GRADIENT_NORM = 0.5


class LanguageModelTrainer:
    """Uses Adam for the layers, and row-wise RMSProp for the embeddings.

    RMSProp has no momentum, so a step updates only the rows that it uses.
    """

    def __init__(self, model: LanguageModel, stream: TokenStream, lr: float) -> None:
        self.device = runtime.get_device()
        self.model = model.to(self.device)
        self.stream = stream
        self.sampler = NegativeSampler(stream.counts, stream.size.negatives, self.device)
        self.optimizer = torch.optim.Adam(model.parameters(), betas=_BETAS, fused=True)
        self.schedule = make_slanted_triangular_schedule(lr, stream.step_count)
        self.row_squares = torch.zeros(len(model.table), device=self.device)
        self.recurrent_state: RecurrentState = []
        self.step = 0
        self.seconds = 0.0

    def iter_steps(self) -> Iterator[float]:
        """Take the remaining steps, and yield the loss of each."""
        self.model.train()
        scheduler = create_scheduler(self.optimizer, [self.schedule], first_step=self.step)
        for window in self.stream.iter_windows(self.step):
            start_time = time.perf_counter()
            # With a seed per step, a checkpoint needs no generator state.
            seed = np.random.SeedSequence([self.stream.seed, self.step]).generate_state(1)
            torch.set_flush_denormal(True)
            try:
                with runtime.use_seed(int(seed[0])), runtime.use_deterministic_algorithms():
                    loss = self._train_window(
                        torch.as_tensor(window, device=self.device), scheduler
                    )
            finally:
                torch.set_flush_denormal(False)
            self.seconds += time.perf_counter() - start_time
            yield loss

    def _train_window(self, window: Tensor, scheduler: LRScheduler) -> float:
        lr = self.schedule(self.step)
        self.step += 1
        loss, token_ids, rows, self.recurrent_state = self.model.compute_sampled_loss(
            window, self.recurrent_state, self.sampler
        )
        loss.backward()
        apply_gradients([*self.model.parameters(), rows], scheduler, _MAX_GRADIENT_NORM)
        assert rows.grad is not None
        self._update_rows(token_ids, rows.grad, lr)
        return loss.item()

    def _update_rows(self, token_ids: Tensor, gradient: Tensor, lr: float) -> None:
        self.row_squares *= _ROW_DECAY
        self.row_squares[token_ids] += (1 - _ROW_DECAY) * gradient.square().mean(1)
        scale = (self.row_squares[token_ids] / (1 - _ROW_DECAY**self.step)).sqrt() + _EPSILON
        self.model.table.index_add_(0, token_ids, gradient * (-lr / scale[:, None]))

    def save_checkpoint(self, path: Path) -> None:
        groups = {
            "model": self.model.state_dict(),
            "memory": {
                str(depth): torch.stack(pair) for depth, pair in enumerate(self.recurrent_state)
            },
            "trainer": {
                "row_squares": self.row_squares,
                "clock": torch.tensor([self.step, self.seconds], dtype=torch.float64),
            },
            **{
                f"adam{index}": state
                for index, state in self.optimizer.state_dict()["state"].items()
            },
        }
        tensors = {
            f"{group}/{name}": tensor.cpu().contiguous()
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        with write_atomically(path) as temporary_path:
            save_file(tensors, temporary_path)

    def load_checkpoint(self, path: Path) -> None:
        try:
            tensors = load_file(path)
        except (OSError, SafetensorError) as error:
            raise HarnessError(
                f"Cannot read the checkpoint {path} ({error}). Delete it to start its stage again."
            ) from None
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in tensors.items():
            group, name = key.split("/")
            groups[group][name] = tensor.clone()  # Unmaps the file, which will be replaced.
        self.model.load_state_dict(groups["model"])
        moments = {index: groups[f"adam{index}"] for index, _ in enumerate(self.model.parameters())}
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": moments})
        pairs = [groups["memory"][str(i)].to(self.device) for i in range(len(groups["memory"]))]
        self.recurrent_state = [(hidden, cell) for hidden, cell in pairs]
        self.row_squares = groups["trainer"]["row_squares"].to(self.device)
        step, self.seconds = groups["trainer"]["clock"].tolist()
        self.step = int(step)
