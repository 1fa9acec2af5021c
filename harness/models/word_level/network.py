"""The base class of networks over word vectors."""

from abc import abstractmethod

from torch import Tensor, nn

from harness.core.contract import Architecture, Config, Data, Model, OnEpoch, State
from harness.core.space import Parameter, Range, Space
from harness.core.targets import TASK_TYPES
from harness.models.word_level.classifier import WordLevelClassifier
from harness.models.word_level.trainer import CHECKPOINT_POLICY, DROPOUTS, train_classifier
from harness.nn import Sequences
from harness.text.vectors import Vectors
from harness.training.imbalance import IMBALANCE_OR_SMOTE

_POSITIVE = Range(1)
_PRETRAINED_SPACE = {"frozen": Parameter(True, search=(True, False))}
_LEARNT_SPACE = {"embedding_dim": Parameter(100, allowed=_POSITIVE)}
# The winners of `bilstm` searches on validation, rounded: EDOS A with learnt embeddings, and CMSB
# and EDOS C with GloVe.
_STARTING_NAMES = ("lr", "lr_decay", "epochs", "batch_size", "dropout", "units", "dropout_kind")
_STARTING_VALUES = (
    (2e-3, 1e-4, 5, 64, 0.25, 16, "word"),
    (9e-3, 4e-3, 20, 128, 0.5, 32, "channel"),
    (9e-3, 3e-4, 20, 64, 0.35, 50, "word"),
)


class Network(nn.Module, Architecture):
    """A network over word embeddings. A subclass implements `__init__` and `forward`.

    The base class provides embedding, dropout, training and serialization. To add a
    hyperparameter, set `space = {**Network.space, "name": Parameter(...)}`.

    `__init__(config, width, outputs)` calls `super().__init__()` and creates the layers.

    Args:
        config: A value for each hyperparameter.
        width: The embedding dimension.
        outputs: The number of logits.
    """

    task_types = TASK_TYPES
    training_version = 1
    checkpoint_policy = CHECKPOINT_POLICY
    uses_embeddings = True
    trains_jointly = True
    supports_gpu = True
    schedule_ignores_epochs = True
    # The first six, and their defaults, are from Cambray and Podsadowski 2019.
    space = {
        "lr": Parameter(1e-3, Range(5e-4, 1e-2, log=True), (1e-3, 3e-3, 1e-2), allowed=Range(0)),
        "lr_decay": Parameter(1e-3, Range(1e-4, 1e-2, log=True), (0.0, 1e-3), allowed=Range(0)),
        "epochs": Parameter(50, (5, 10, 20, 50), (5, 10, 50), allowed=_POSITIVE),
        "batch_size": Parameter(32, (32, 64, 128), (32, 64), allowed=_POSITIVE),
        "dropout": Parameter(0.5, Range(0.1, 0.6), (0.2, 0.5), allowed=Range(0, 0.99)),
        "units": Parameter(50, (16, 32, 50, 100), (25, 50), allowed=_POSITIVE),
        "dropout_kind": Parameter("word", search=tuple(DROPOUTS), allowed=tuple(DROPOUTS)),
        "bidirectional": Parameter(True),
        "patience": Parameter(3, allowed=_POSITIVE),
        "imbalance": IMBALANCE_OR_SMOTE,
        "subword_dim": Parameter(0, allowed=Range(0)),
    }
    starting_configs = tuple(
        dict(zip(_STARTING_NAMES, values, strict=True), frozen=False) for values in _STARTING_VALUES
    )

    @abstractmethod
    def forward(self, words: Sequences) -> Tensor:
        """Compute the logits of a batch.

        Args:
            words: The embedded texts, after dropout.

        Returns:
            Shape (n_texts, outputs).
        """

    @classmethod
    def space_with(cls, vectors: bool) -> Space:
        return {**(_PRETRAINED_SPACE if vectors else _LEARNT_SPACE), **cls.space}

    @classmethod
    def fit(cls, config: Config, data: Data, seed: int, on_epoch: OnEpoch) -> Model:
        return train_classifier(cls, config, data, seed, on_epoch)

    @classmethod
    def restore(cls, state: State, vectors: Vectors | None) -> Model:
        return WordLevelClassifier.from_state(cls, state, vectors)
