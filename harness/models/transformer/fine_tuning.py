"""Fine-tunes an encoder's top layers on all levels of the data."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Final

import torch
from torch import Tensor

from harness.core.contract import Config, Data, OnEpoch
from harness.models.transformer.classifier import (
    EncodedText,
    PooledEncoder,
    Pooling,
    TransformerClassifier,
)
from harness.models.transformer.encoder import load_encoder
from harness.nn.kernels.arithmetic import FloatArray
from harness.training import runtime
from harness.training.batching import count_batches, make_bucketed_batches
from harness.training.gradients import apply_gradients
from harness.training.loop import Trainer, run_training_loop
from harness.training.outputs import OutputLayout
from harness.training.schedules import create_scheduler, make_slanted_triangular_schedule
from harness.training.targets import MultiTaskTargets, list_training_texts

CHECKPOINT_POLICY: Final = "last"
"""The weights depend on no level's validation split, so all levels can use the same model."""

_WEIGHT_DECAY = 0.01
_MAX_GRADIENT_NORM = 1.0
_HEAD_LR_MULTIPLIER = 10  # The head is randomly initialized.
_LENGTH_JITTER = 0.1


def fine_tune(
    pool_states: Pooling, config: Config, data: Data, seed: int, on_epoch: OnEpoch
) -> TransformerClassifier:
    """Fine-tune the packed encoder at `data.language_model`, and return the last epoch."""
    with runtime.use_seed(seed):
        trainer = _EncoderTrainer(pool_states, config, data, seed)
        return run_training_loop(trainer, config["epochs"], data.score, on_epoch, CHECKPOINT_POLICY)


class _EncoderTrainer(Trainer[TransformerClassifier]):
    def __init__(self, pool_states: Pooling, config: Config, data: Data, seed: int) -> None:
        assert data.language_model, "the architecture declares `uses_encoder`"
        self.config = config
        self.validation_texts = data.validation.texts
        self.layout = OutputLayout.from_data(data)
        self.examples = MultiTaskTargets.from_data(data, config["imbalance"], seed)
        encoder = load_encoder(data.language_model)
        self.network = PooledEncoder(
            encoder,
            pool_states,
            self.layout.total_output_count,
            max(0, encoder.layer_count - config["layers"]),
            config["max_tokens"],
            data.is_pair,
        )
        self.classifier = TransformerClassifier(self.network, self.layout)
        texts = list_training_texts(data)
        self.texts = self.network.encode_texts([texts[i] for i in self.examples.text_indices])
        self.uses_half_precision = _supports_half_precision(self.network, self.texts)

        optimizer = _create_optimizer(self.network)
        step_count = config["epochs"] * count_batches(len(self.texts), config["batch_size"])
        schedule = make_slanted_triangular_schedule(config["lr"], step_count)
        self.scheduler = create_scheduler(
            optimizer, [schedule, lambda step: schedule(step) * _HEAD_LR_MULTIPLIER]
        )

    def use_runtime_settings(self) -> AbstractContextManager[None]:
        """Keep the caller's thread count: an encoder is large enough to benefit from threads."""
        return runtime.use_deterministic_backends()

    def start_epoch(self, epoch_index: int) -> Sequence[Tensor]:
        self.network.train()
        lengths = [len(text.tokens) for text in self.texts]
        return make_bucketed_batches(lengths, self.config["batch_size"], _LENGTH_JITTER)

    def train_batch(self, batch: Tensor) -> float:
        with runtime.use_half_precision(self.uses_half_precision):
            logits = self.network([self.texts[index] for index in batch.tolist()])
        loss = self.layout.compute_loss(logits, *self.examples.select_batch(batch))
        loss.backward()
        apply_gradients(self.network.parameters(), self.scheduler, _MAX_GRADIENT_NORM)
        return loss.item()

    def predict_validation(self, epoch_index: int) -> FloatArray:
        # Only the last epoch's probabilities must equal those of the saved model.
        is_last_epoch = epoch_index + 1 == self.config["epochs"]
        with runtime.use_half_precision(self.uses_half_precision and not is_last_epoch):
            return self.classifier.probabilities(self.validation_texts)

    def create_checkpoint(self) -> TransformerClassifier:
        return self.classifier


def _supports_half_precision(network: PooledEncoder, texts: Sequence[EncodedText]) -> bool:
    """Return whether the device has bfloat16, and a padded batch gives finite gradients in it.

    Some encoders raise under autocast: DeBERTa v1 on padding, and BigBird on a long text.
    """
    if not runtime.has_bfloat16():
        return False
    by_length = sorted(texts, key=lambda text: len(text.tokens))
    try:
        with runtime.use_seed(0), runtime.use_deterministic_backends():
            with runtime.use_half_precision():
                logits = network([by_length[0], by_length[-1]])
            logits.sum().backward()
        gradients = (parameter.grad for parameter in network.parameters())
        return all(gradient.isfinite().all() for gradient in gradients if gradient is not None)
    except RuntimeError:
        return False
    finally:
        network.zero_grad()


def _create_optimizer(network: PooledEncoder) -> torch.optim.AdamW:
    """Return AdamW with a parameter group for the encoder and another for the head."""
    groups = [
        {"params": [parameter for parameter in module.parameters() if parameter.requires_grad]}
        for module in (network.top_layers, network.head)
    ]
    return torch.optim.AdamW(groups, weight_decay=_WEIGHT_DECAY, fused=True)
