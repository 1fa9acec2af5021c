"""Trains a word-level network as in Cambray and Podsadowski 2019."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Final

import numpy as np
import torch
from torch import Tensor

from harness.core.contract import Config, Data, OnEpoch
from harness.models.word_level.classifier import (
    WordLevelClassifier,
    predict_probabilities,
)
from harness.models.word_level.embedding import TrainableEmbedding
from harness.models.word_level.inputs import EncodedInputs, NetworkFactory, create_network
from harness.nn import Sequences, drop_channels, drop_words, global_mean
from harness.nn.kernels.arithmetic import FloatArray, IndexArray
from harness.training import runtime
from harness.training.early_stopping import EarlyStopping
from harness.training.encoding import encode_corpus
from harness.training.imbalance import smote
from harness.training.loop import Trainer, run_training_loop
from harness.training.outputs import OutputLayout
from harness.training.schedules import make_inverse_time_schedule
from harness.training.targets import MultiTaskTargets

CHECKPOINT_POLICY: Final = "first_best"
DROPOUTS = {"word": drop_words, "channel": drop_channels}


def train_classifier(
    build_network: NetworkFactory, config: Config, data: Data, seed: int, on_epoch: OnEpoch
) -> WordLevelClassifier:
    """Train with early stopping, and return the first epoch with the best validation score."""
    early_stopping = EarlyStopping(config["patience"])
    with runtime.use_seed(seed):
        with runtime.use_deterministic_settings():
            trainer = _WordLevelTrainer(build_network, config, data, seed)
        return run_training_loop(
            trainer, config["epochs"], data.score, on_epoch, CHECKPOINT_POLICY, early_stopping
        )


class _WordLevelTrainer(Trainer[WordLevelClassifier]):
    def __init__(
        self, build_network: NetworkFactory, config: Config, data: Data, seed: int
    ) -> None:
        self.config = config
        self.device = runtime.get_device()
        corpus = encode_corpus(data, splits_pairs=data.is_pair)
        self.train = EncodedInputs(corpus.train, data.is_pair)
        self.validation = EncodedInputs(corpus.validation, data.is_pair)
        self.layout = OutputLayout.from_data(data)
        self.examples = MultiTaskTargets.from_data(data, config["imbalance"], seed)
        self.embedding = TrainableEmbedding(config, data)
        width, output_count = self.embedding.dimension, self.layout.total_output_count
        network = create_network(build_network, config, width, output_count, data.is_pair)
        self.network = network.to(self.device)
        schedule = make_inverse_time_schedule(config["lr"], config["lr_decay"])
        self.optimizers = self.embedding.create_optimizers(self.network.parameters(), schedule)
        self.smote_pairs = (
            self._sample_smote(data, seed) if config["imbalance"] == "smote" else None
        )

    def start_epoch(self, epoch_index: int) -> Sequence[Tensor]:
        self.network.train()
        return torch.randperm(len(self.examples.text_indices)).split(self.config["batch_size"])

    def train_batch(self, batch: Tensor) -> float:
        words = self._embed_batch(batch.numpy())
        if self.config["dropout"]:
            words = DROPOUTS[self.config["dropout_kind"]](words, self.config["dropout"])
        loss = self.layout.compute_loss(self.network(words), *self.examples.select_batch(batch))
        loss.backward()
        for optimizer in self.optimizers:
            optimizer.step()
        return loss.item()

    def predict_validation(self, epoch_index: int) -> FloatArray:
        for optimizer in self.optimizers:
            optimizer.flush_updates()
        table = self.embedding.build_table()
        return predict_probabilities(self.network, table, self.validation, self.layout)

    def create_checkpoint(self) -> WordLevelClassifier:
        # `to` makes the copied recurrent weights contiguous again, as cuDNN requires.
        network = deepcopy(self.network).to(self.device)
        embeddings = self.embedding.to_lookup()
        return WordLevelClassifier(
            network, self.config, self.layout, embeddings, self.device, self.train.is_pair
        )

    def _sample_smote(self, data: Data, seed: int) -> tuple[IndexArray, FloatArray]:
        """Return each example's neighbor and interpolation fraction.

        The distance between two texts is that between the means of their initial embeddings.
        """
        texts = self.train
        table = self.embedding.build_table()
        embedded = texts.embed_batch(np.arange(len(texts.lengths)), table.__getitem__)
        features = global_mean(embedded).reshape(len(texts.lengths), -1).cpu().numpy()
        has_label = self.examples.weights[self.layout.level].cpu().numpy() > 0
        targets = self.examples.targets[self.layout.level].cpu().numpy()
        targets = targets.astype(data.target_type.dtype)
        neighbors = self.examples.text_indices.copy()
        fractions = np.zeros(len(neighbors), np.float32)
        neighbors[has_label], fractions[has_label] = smote(
            features, self.examples.text_indices[has_label], targets[has_label], seed
        )
        return neighbors, fractions

    def _embed_batch(self, batch: IndexArray) -> Sequences:
        texts = self.train
        text_indices = self.examples.text_indices[batch]
        if self.smote_pairs is None:
            return texts.embed_batch(text_indices, self.embedding.lookup_rows)
        neighbors, fractions = self.smote_pairs
        pairs = texts.embed_batch(np.r_[text_indices, neighbors[batch]], self.embedding.lookup_rows)
        return interpolate_pairs(pairs, fractions[batch].repeat(2 if texts.is_pair else 1))


def interpolate_pairs(pairs: Sequences, fractions: FloatArray) -> Sequences:
    """Interpolate, position by position, from the first half of `pairs` towards the second half.

    The shorter text of a pair is padded with zero vectors.
    """
    originals, neighbors = pairs.padded().chunk(2)
    interpolated = torch.lerp(originals, neighbors, originals.new_tensor(fractions)[:, None, None])
    return Sequences.from_padded(interpolated, pairs.lengths.reshape(2, -1).max(axis=0))
