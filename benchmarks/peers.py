"""The paper's networks in ordinary PyTorch, for the harness to be measured against.

They share the harness's tokens, initialisers, class weights, schedule and stopping rule, so that
only the implementation differs. Like most such code, those that are timed read the padding as zero
vectors: packing is more than twice as slow on a CPU. The caller sets the number of threads.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from harness import Config, Data, rebalance, tokenise
from harness.models.word_level.optimizer import EPSILON
from harness.nn import GRU, LSTM, Dense
from harness.training.early_stopping import EarlyStopping
from harness.training.encoding import encode_corpus
from harness.training.losses import LOSSES

MIN_SEQUENCE_LENGTH = 7  # a kernel of 4 and then a pool of 4 need this many positions


def build_recurrent_layer(
    layer_type: type[LSTM | GRU], input_size: int, config: Config
) -> tuple[nn.Module, int]:
    """Return the torch layer, initialized as in the harness, and its output size."""
    block = layer_type(input_size, config["units"], config["bidirectional"])
    block.layer.batch_first = True
    return block.layer, block.width


def build_convolution(input_size: int, filters: int, kernel_size: int) -> nn.Module:
    layer = nn.Conv1d(input_size, filters, kernel_size)
    nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
    nn.init.zeros_(layer.bias)  # type: ignore[arg-type]
    return nn.Sequential(layer, nn.ReLU())


class BiLSTM(nn.Module):
    def __init__(self, config: Config, input_size: int, output_size: int) -> None:
        super().__init__()
        self.lstm, state_size = build_recurrent_layer(LSTM, input_size, config)
        self.dense = Dense(state_size, output_size)

    def forward(self, embeddings: Tensor) -> Tensor:
        _, (final, _) = self.lstm(embeddings)
        return self.dense(final.transpose(0, 1).flatten(1))


class ExactBiLSTM(nn.Module):
    """Takes each direction's state at the last token: equal to packing, as fast as padding."""

    def __init__(self, config: Config, input_size: int, output_size: int) -> None:
        super().__init__()
        unidirectional_config = {**config, "bidirectional": False}
        self.forward_lstm, units = build_recurrent_layer(LSTM, input_size, unidirectional_config)
        self.backward_lstm, _ = build_recurrent_layer(LSTM, input_size, unidirectional_config)
        self.dense = Dense(2 * units, output_size)

    def forward(self, embeddings: Tensor, lengths: Tensor) -> Tensor:
        batch_indices = torch.arange(len(embeddings))
        last_positions = lengths - 1
        reversed_positions = (last_positions[:, None] - torch.arange(embeddings.shape[1])).clamp(
            min=0
        )
        states = (
            self.forward_lstm(embeddings)[0],
            self.backward_lstm(embeddings[batch_indices[:, None], reversed_positions])[0],
        )
        return self.dense(torch.cat(states, dim=2)[batch_indices, last_positions])


class CNNBiLSTM(nn.Module):
    def __init__(self, config: Config, input_size: int, output_size: int) -> None:
        super().__init__()
        self.conv = build_convolution(input_size, 64, 4)
        self.bilstm = BiLSTM(config, 64, output_size)

    def forward(self, embeddings: Tensor) -> Tensor:
        return self.bilstm(functional.max_pool1d(self.conv(embeddings.mT), 4).mT)


class BiLSTMCNN(nn.Module):
    def __init__(self, config: Config, input_size: int, output_size: int) -> None:
        super().__init__()
        self.lstm, state_size = build_recurrent_layer(LSTM, input_size, config)
        self.conv = build_convolution(state_size, 64, 2)
        self.dense = Dense(50 * 64, output_size)

    def forward(self, embeddings: Tensor) -> Tensor:
        features = self.conv(self.lstm(embeddings)[0].mT)
        return self.dense(functional.pad(features, (0, 50 - features.shape[2])).flatten(1))


class BiLSTMBiGRUCNN(nn.Module):
    def __init__(self, config: Config, input_size: int, output_size: int) -> None:
        super().__init__()
        self.lstm, state_size = build_recurrent_layer(LSTM, input_size, config)
        self.gru, _ = build_recurrent_layer(GRU, input_size, config)
        self.lstm_conv = build_convolution(state_size, 32, 4)
        self.gru_conv = build_convolution(state_size, 32, 4)
        self.dense = Dense(4 * 32, output_size)

    def forward(self, embeddings: Tensor) -> Tensor:
        left, right = (
            self.lstm_conv(self.lstm(embeddings)[0].mT),
            self.gru_conv(self.gru(embeddings)[0].mT),
        )
        return self.dense(torch.cat([left.amax(2), left.mean(2), right.amax(2), right.mean(2)], 1))


@dataclass(frozen=True)
class Peer:
    body: type[nn.Module]
    hand_tuned: bool = False
    """Length-sorted batches and sparse embedding gradients."""
    fuses_adam: bool = False


STOCK = {
    "bilstm": Peer(BiLSTM),
    "cnn-bilstm": Peer(CNNBiLSTM),
    "bilstm-cnn": Peer(BiLSTMCNN),
    "bilstm-bigru-cnn": Peer(BiLSTMBiGRUCNN),
}
HAND_TUNED = Peer(BiLSTM, hand_tuned=True, fuses_adam=True)
EXACT = Peer(ExactBiLSTM, fuses_adam=True)


class Classifier(nn.Module):
    """Embedding, dropout and a peer's body. Token id 0 is padding and any unknown token."""

    def __init__(self, peer: Peer, config: Config, data: Data) -> None:
        super().__init__()
        corpus = encode_corpus(data)
        self.token_to_id = {word: index for index, word in enumerate(corpus.validation.words, 1)}
        self.config = config
        frozen = data.vectors is not None and config["frozen"]
        input_size = config["embedding_dim"] if data.vectors is None else data.vectors.width
        embedding_weights = torch.zeros(1 + len(self.token_to_id), input_size)
        if not frozen:
            embedding_weights[1 : 1 + len(corpus.train.words)].uniform_(-0.05, 0.05)
        if corpus.pretrained:
            rows, found = map(torch.tensor, corpus.pretrained)
            embedding_weights[1:][found] = rows[found]
        self.embedding = nn.Embedding.from_pretrained(
            embedding_weights, frozen, 0, sparse=peer.hand_tuned
        )
        self.body = peer.body(config, input_size, data.target_type.output_count)

    def forward(self, texts: Sequence[Tensor]) -> Tensor:
        token_ids = pad_sequence(list(texts), batch_first=True).to(self.embedding.weight.device)
        embeddings = self.embedding(
            functional.pad(token_ids, (0, max(0, MIN_SEQUENCE_LENGTH - token_ids.shape[1])))
        )
        dropout_rate = self.config["dropout"]
        if self.config["dropout_kind"] == "word":
            embeddings = functional.dropout1d(embeddings, dropout_rate, self.training)
        else:
            embeddings = functional.dropout1d(embeddings.mT, dropout_rate, self.training).mT
        if isinstance(self.body, ExactBiLSTM):
            return self.body(embeddings, torch.tensor([len(text) for text in texts]))
        return self.body(embeddings)

    @torch.no_grad()
    def probabilities(self, texts: Sequence[Tensor], batch_size: int = 256) -> np.ndarray:
        self.eval()
        logits = torch.cat(
            [self(texts[start : start + batch_size]) for start in range(0, len(texts), batch_size)]
        ).cpu()
        return (
            (functional.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits).softmax(1).numpy()
        )

    def predict(self, texts: Sequence[str]) -> np.ndarray:
        """The stock batched loop, from raw texts to probabilities."""
        token_ids = [[self.token_to_id.get(word, 0) for word in tokenise(text)] for text in texts]
        return self.probabilities([torch.tensor(text or [0]) for text in token_ids])


@lru_cache(maxsize=2)
def _encode_splits(data: Data) -> list[Sequence[Tensor]]:
    corpus = encode_corpus(data)
    splits = corpus.train, corpus.validation
    return [torch.tensor(split.token_ids + 1).split(split.lengths.tolist()) for split in splits]


def _build_optimizers(peer: Peer, model: Classifier) -> list[torch.optim.Optimizer]:
    embedding_weights = model.embedding.weight
    dense_module = model.body if peer.hand_tuned else model
    # Unlike False, None keeps torch's default implementation for the device.
    dense = torch.optim.Adam(dense_module.parameters(), eps=EPSILON, fused=peer.fuses_adam or None)
    if peer.hand_tuned and embedding_weights.requires_grad:
        return [dense, torch.optim.SparseAdam([embedding_weights], eps=EPSILON)]
    return [dense]


def _iterate_batches(peer: Peer, lengths: Tensor, batch_size: int) -> Iterator[Tensor]:
    order = torch.randperm(len(lengths))
    if peer.hand_tuned:
        order = order[lengths[order].argsort(stable=True)]
    batches = order.split(batch_size)
    return (batches[index] for index in torch.randperm(len(batches)))


def train(
    peer: Peer, config: Config, data: Data, seed: int, device: str = "cpu"
) -> tuple[list[float], Classifier]:
    """Return each epoch's validation score, and the model after the last epoch."""
    torch.manual_seed(seed)
    model = Classifier(peer, config, data).to(device)
    texts, validation = _encode_splits(data)
    indices, example_weights = rebalance(data.train.targets, config["imbalance"], seed)
    texts = [texts[index] for index in indices.tolist()]
    targets = torch.tensor(data.train.targets[indices], device=device)
    weights = torch.tensor(example_weights).float().to(device)
    lengths = torch.tensor([len(text) for text in texts])
    # The hand-tuned version sorts its validation texts too.
    order = np.arange(len(validation))
    if peer.hand_tuned:
        order = np.argsort([len(text) for text in validation])
    validation = [validation[index] for index in order.tolist()]
    optimizers = _build_optimizers(peer, model)
    update_count = 0
    scores: list[float] = []
    early_stopping = EarlyStopping(config["patience"])
    loss = LOSSES[data.target_type.loss]
    while len(scores) < config["epochs"] and not early_stopping.should_stop(scores, update_count):
        model.train()
        for batch in _iterate_batches(peer, lengths, config["batch_size"]):
            logits = model([texts[index] for index in batch.tolist()])
            loss.compute_mean(logits, targets[batch], weights[batch]).backward()
            for optimizer in optimizers:
                optimizer.param_groups[0]["lr"] = config["lr"] / (
                    1 + config["lr_decay"] * update_count
                )
                optimizer.step()
                optimizer.zero_grad()
            update_count += 1
        scores.append(data.score(model.probabilities(validation)[order.argsort()]))
    return scores, model
