"""The contract between the engine and every kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from harness.core.checkpoints import CheckpointPolicy
from harness.core.metrics import Array, get_sign
from harness.core.scorer import Scorer
from harness.core.scoring import ScoredExamples
from harness.core.space import Space
from harness.core.targets import TARGET_TYPES, TargetType, TaskType
from harness.text.vectors import Vectors

Config = Mapping[str, Any]
"""A value for every parameter of an architecture's space."""

OnEpoch = Callable[[float, NDArray[np.floating]], None]
"""Takes an epoch's mean training loss and validation probabilities. It raises to end the run."""


@dataclass(frozen=True, eq=False)
class Examples:
    """Raw texts and their targets."""

    texts: Sequence[str]
    targets: Array
    """Indices into the task's labels. Multi-label and soft-label targets have shape
    (n_texts, n_labels), and hold booleans and probabilities. If the task's files lack some labels,
    multi-label targets are integers, with -1 for each of those."""

    def __repr__(self) -> str:
        return f"Examples({len(self.texts):,} texts)"


@dataclass(frozen=True, eq=False)
class Level:
    """One task of a hierarchy."""

    labels: tuple[str, ...]
    train: Examples
    task_type: TaskType = "single_label"

    @property
    def target_type(self) -> TargetType:
        return TARGET_TYPES[self.task_type](self.labels)


@dataclass(frozen=True, eq=False)
class Data:
    """All that training may see. A worker reuses one instance, so it serves as a cache key."""

    labels: tuple[str, ...]
    metric: str
    train: Examples
    validation: Examples
    vectors: Vectors | None = None
    language_model: Path | None = None
    """A file that `harness pretrain` wrote, or a packed encoder."""
    above: tuple[Level, ...] = ()
    below: tuple[Level, ...] = ()
    """In joint training, the levels that come before and after the task's own."""
    task_type: TaskType = "single_label"
    is_pair: bool = False
    """Whether each text is a pair, which `split_pair` separates."""
    scorer: Scorer | None = None

    @classmethod
    def from_levels(
        cls, levels: Sequence[Level], level: int, metric: str, validation: Examples, **fields: Any
    ) -> Self:
        """`level` is the task's index in `levels`."""
        task_level = levels[level]
        fields |= {"above": tuple(levels[:level]), "below": tuple(levels[level + 1 :])}
        fields |= {"task_type": task_level.task_type}
        return cls(task_level.labels, metric, task_level.train, validation, **fields)

    @property
    def levels(self) -> tuple[Level, ...]:
        return *self.above, Level(self.labels, self.train, self.task_type), *self.below

    @property
    def level(self) -> int:
        """The task's index in `levels`."""
        return len(self.above)

    @property
    def target_type(self) -> TargetType:
        return TARGET_TYPES[self.task_type](self.labels, self.scorer)

    def score(self, probabilities: NDArray[np.floating]) -> float:
        """Return the task's metric, negated if lower values of it are better.

        Args:
            probabilities: A model's output for `validation.texts`, shape (n_texts, n_labels).
        """
        score = self.score_examples(probabilities).compute_metric(self.metric)
        return get_sign(self.metric) * score

    def compute_loss(self, probabilities: NDArray[np.floating]) -> float:
        """Return the mean cross-entropy on the training examples.

        Args:
            probabilities: A model's output for `train.texts`, shape (n_texts, n_labels).
        """
        targets = self.train.targets
        examples = ScoredExamples.from_probabilities(self.target_type, targets, probabilities)
        return examples.compute_metric("cross_entropy")

    def score_examples(self, probabilities: NDArray[np.floating]) -> ScoredExamples:
        targets = self.validation.targets
        return ScoredExamples.from_probabilities(self.target_type, targets, probabilities)


@dataclass(frozen=True, eq=False)
class RefitData(Data):
    """Training and validation examples together, so that no epoch can be chosen by its score."""

    _call_counter: Iterator[int] = field(default_factory=count)

    @classmethod
    def from_data(cls, data: Data) -> Self:
        texts = [*data.train.texts, *data.validation.texts]
        targets = np.concatenate([data.train.targets, data.validation.targets])
        return replace(cls(**vars(data)), train=Examples(texts, targets))

    def score(self, probabilities: NDArray[np.floating]) -> float:
        """Increases with each call, so any `fit` that keeps its best epoch keeps the last."""
        return float(next(self._call_counter))


@dataclass(frozen=True)
class State:
    """A fitted model as plain values: `settings` are stored as JSON, `arrays` as safetensors."""

    settings: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    encoder: Path | None = None
    """The packed encoder, if the model needs it. It is stored by reference, and `restore` gets the
    path of an identical file."""


class Model(Protocol):
    def probabilities(self, texts: Sequence[str]) -> NDArray[np.floating]:
        """Return shape (n_texts, n_labels). A text's row does not depend on the other texts."""

    def state(self) -> State:
        """Return what `Architecture.restore` needs to recreate this model."""


class Architecture(ABC):
    """A kind of model with its search space."""

    space: ClassVar[Space] = {}
    starting_configs: ClassVar[Sequence[Config]] = ()
    """What TPE tries after the defaults. A value that is missing or not searched stays default."""
    task_types: ClassVar[tuple[TaskType, ...]] = ("single_label",)
    """The types of target that `fit` can learn."""
    training_version: ClassVar[int] = 1
    """Part of every study's key. A model family increments it when its training results change."""
    checkpoint_policy: ClassVar[CheckpointPolicy | None] = None
    """Declares which epoch `fit` returns. With None, that is inferred from the probabilities."""
    uses_embeddings: ClassVar[bool] = False
    """Whether it is swept once for each choice of embeddings."""
    uses_language_model: ClassVar[bool] = False
    """Whether it needs a pretrained language model. Its `State` must not."""
    uses_encoder: ClassVar[bool] = False
    """Whether it needs a Hugging Face encoder."""
    trains_jointly: ClassVar[bool] = False
    """Whether it can learn from all of `Data.levels`."""
    gigabytes: ClassVar[float] = 1
    """The memory that a run needs. No more workers start than fit, unless the user asks."""
    supports_gpu: ClassVar[bool] = False
    """Whether it runs on the device that `harness.get_device_type` names, and not only the CPU."""
    prefers_gpu: ClassVar[bool] = False
    """Whether it is faster on a GPU, so that the device "auto" selects one."""
    gpu_gigabytes: ClassVar[float] = 2
    """Like `gigabytes`, for a GPU's memory. It includes the process's CUDA context."""
    is_multithreaded: ClassVar[bool] = False
    """Whether a run on the CPU gets the cores that no other worker uses, as torch threads."""
    in_default_sweep: ClassVar[bool] = True
    """Whether a sweep that names no architecture includes it."""
    cross_validates_by_default: ClassVar[bool] = True
    """False if folds are too costly to train unless the user requests them."""
    folds_replace_seeds: ClassVar[bool] = False
    """Whether a sweep that sets no number of seeds trains folds and one seed, instead of five."""
    schedule_ignores_epochs: ClassVar[bool] = False
    """Whether fewer `epochs` only truncate the same run, and `fit` returns the epoch that scored
    best (the first, in a tie). Configurations that differ only in `epochs` then share a run."""
    epochs_parameter: ClassVar[str] = "epochs"
    """The hyperparameter, if `space` has it, that sets the maximum number of epochs."""
    patience_parameter: ClassVar[str] = "patience"
    """The hyperparameter, if `space` has it, that sets the patience of early stopping."""
    dimension_parameter: ClassVar[str] = "embedding_dim"
    """The hyperparameter, if `space` has it, that sets the dimension of learnt embeddings."""
    imbalance_parameter: ClassVar[str] = "imbalance"
    """The hyperparameter, if `space` has it, whose value "none" leaves the classes unbalanced."""
    reads_texts: ClassVar[bool] = True
    """False for a baseline that ignores the texts, which is then not expected to learn."""

    @classmethod
    def space_with(cls, vectors: bool) -> Space:
        """Return the search space.

        Args:
            vectors: Whether the system has pretrained word vectors.
        """
        return cls.space

    @classmethod
    def uses_seed(cls, config: Config) -> bool:
        """Return whether the model depends on the seed. If not, one fit serves all final seeds.

        Args:
            config: A value for each hyperparameter of the search space.
        """
        return True

    @classmethod
    @abstractmethod
    def fit(cls, config: Config, data: Data, seed: int, on_epoch: OnEpoch) -> Model:
        """Train a model. The same arguments give the same model.

        Args:
            config: A value for each hyperparameter of the search space.
            data: The examples and pretrained resources. Choose among epochs only by
                `data.score`, which a refit redefines so that the last epoch is kept.
            seed: The source of all randomness.
            on_epoch: Must be called at least once. It raises to prune the run.
        """

    @classmethod
    @abstractmethod
    def restore(cls, state: State, vectors: Vectors | None) -> Model:
        """Recreate a trained model.

        Args:
            state: What the model's `state` method returned.
            vectors: The word vectors that it was trained with, if any.
        """

    @classmethod
    def for_level(cls, state: State, level: int) -> State | None:
        """Return a jointly trained model's state for another level, or None to train it anew.

        Args:
            state: The state of the model that one level trained.
            level: The other level's index in `Data.levels`.
        """
        return None
