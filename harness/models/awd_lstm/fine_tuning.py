"""Trains an AWD-LSTM classifier from pretrained or random weights."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Final

import numpy as np
import torch
from torch import Tensor

from harness.core.contract import Data, OnEpoch
from harness.models.awd_lstm.classifier import (
    AWDLSTMClassifier,
    PooledLSTM,
    build_output_layout,
    to_token_ids,
)
from harness.models.awd_lstm.initialization import InitialWeights
from harness.models.awd_lstm.vocabulary import SPECIAL_TOKENS, lookup_token_ids
from harness.nn.kernels.arithmetic import FloatArray
from harness.text.tokenizer import use_tokenizer_version
from harness.training import runtime
from harness.training.batching import count_batches, make_bucketed_batches
from harness.training.encoding import encode_corpus
from harness.training.gradients import apply_gradients
from harness.training.loop import Trainer, run_training_loop
from harness.training.schedules import (
    Schedule,
    create_scheduler,
    make_slanted_triangular_schedule,
)
from harness.training.targets import MultiTaskTargets

CHECKPOINT_POLICY: Final = "last_best"
"""Small validation splits give many ties, of which the latest epoch has trained the longest."""

_BETAS = (0.8, 0.99)
_MAX_GRADIENT_NORM = 1.0
_LENGTH_JITTER = 0.3


@dataclass(frozen=True)
class FineTuningConfig:
    """The hyperparameters and class attributes that `AWDLSTM` documents."""

    lr: float
    epoch_count: int
    batch_size: int
    dropout: float
    imbalance: str
    prior_precision: float
    gradual_unfreezing: bool
    layer_lr_divisor: float


def fine_tune(
    initial: InitialWeights, config: FineTuningConfig, data: Data, seed: int, on_epoch: OnEpoch
) -> AWDLSTMClassifier:
    """Return the last epoch with the best validation score.

    There is no early stopping, since scores often drop near the peak learning rate and recover.
    """
    with runtime.use_seed(seed), use_tokenizer_version(initial.tokenizer_version):
        trainer = _ClassifierTrainer(initial, config, data, seed)
        checkpoint = run_training_loop(
            trainer, config.epoch_count, data.score, on_epoch, CHECKPOINT_POLICY
        )
    return trainer.to_classifier(checkpoint)


class _ClassifierTrainer(Trainer[Mapping[str, Tensor]]):
    """To keep a step fast, the network's embedding table holds only the task's words."""

    def __init__(
        self, initial: InitialWeights, config: FineTuningConfig, data: Data, seed: int
    ) -> None:
        self.initial = initial
        self.config = config
        corpus = encode_corpus(data)
        self.task_token_ids = np.unique(
            lookup_token_ids(initial.vocabulary, [*SPECIAL_TOKENS, *corpus.validation.words])
        )
        vocabulary = [initial.vocabulary[token_id] for token_id in self.task_token_ids]
        texts = to_token_ids(corpus.train, vocabulary)
        self.examples = MultiTaskTargets.from_data(data, config.imbalance, seed)
        self.texts = [texts[index] for index in self.examples.text_indices]
        self.validation_texts = to_token_ids(corpus.validation, vocabulary)

        table = initial.table[self.task_token_ids]
        layout = build_output_layout(data.target_type)
        self.network = PooledLSTM(table, initial.hidden_sizes, layout, config.dropout)
        self.network.encoder.load_state_dict(initial.encoder_state)
        self.groups = self.network.to(runtime.get_device()).get_parameter_groups()
        self.prior_strength = config.prior_precision / len(texts)
        self.prior_means = [(p, p.detach().clone()) for group in self.groups[1:] for p in group]

        groups = [{"params": group} for group in self.groups]
        optimizer = torch.optim.Adam(groups, betas=_BETAS, fused=True)
        schedules = [self._make_layer_schedule(depth) for depth in range(len(groups))]
        self.scheduler = create_scheduler(optimizer, schedules)

    def start_epoch(self, epoch_index: int) -> Sequence[Tensor]:
        self.network.train()
        for depth, group in enumerate(self.groups):
            for parameter in group:
                parameter.requires_grad_(depth <= epoch_index or not self.config.gradual_unfreezing)
        lengths = [len(text) for text in self.texts]
        return make_bucketed_batches(lengths, self.config.batch_size, _LENGTH_JITTER)

    def train_batch(self, batch: Tensor) -> float:
        """The returned loss excludes the prior."""
        logits = self.network([self.texts[index] for index in batch.tolist()])
        loss = self.network.layout.compute_loss(logits, *self.examples.select_batch(batch))
        loss.backward()
        if self.prior_strength:
            self._add_prior_gradient()
        apply_gradients(self.network.parameters(), self.scheduler, _MAX_GRADIENT_NORM)
        return loss.item()

    def predict_validation(self, epoch_index: int) -> FloatArray:
        return self.network.predict(self.validation_texts)

    def create_checkpoint(self) -> Mapping[str, Tensor]:
        return deepcopy(self.network.state_dict())

    def to_classifier(self, checkpoint: Mapping[str, Tensor]) -> AWDLSTMClassifier:
        """Load `checkpoint`, and extend its embedding table to the full vocabulary."""
        initial = self.initial
        self.network.load_state_dict(checkpoint)
        table = initial.table.to(self.network.table.device, copy=True)
        table[self.task_token_ids] = checkpoint["table"]
        self.network.table = torch.nn.Parameter(table)
        return AWDLSTMClassifier(self.network, initial.vocabulary, initial.tokenizer_version)

    def _make_layer_schedule(self, depth: int) -> Schedule:
        """Return the schedule of the parameter group that is `depth` layers below the head."""
        config = self.config
        step_count = config.epoch_count * count_batches(len(self.texts), config.batch_size)
        head_schedule = make_slanted_triangular_schedule(config.lr, step_count)
        return lambda step: head_schedule(step) / config.layer_lr_divisor**depth

    def _add_prior_gradient(self) -> None:
        """Add the gradient of prior_precision / 2 * |weights - mean|² / n_examples.

        The objective is then the negative log posterior per example.
        """
        for parameter, mean in self.prior_means:
            if parameter.grad is not None:
                parameter.grad.add_(parameter.detach() - mean, alpha=self.prior_strength)
