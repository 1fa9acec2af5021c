"""The base class of architectures that fine-tune a Hugging Face encoder."""

from abc import abstractmethod
from dataclasses import replace

from torch import Tensor

from harness.core.contract import Architecture, Config, Data, Model, OnEpoch, State
from harness.core.space import Parameter, Range
from harness.core.targets import TASK_TYPES
from harness.models.transformer.classifier import TransformerClassifier
from harness.models.transformer.fine_tuning import CHECKPOINT_POLICY, fine_tune
from harness.text.vectors import Vectors


class PretrainedTransformer(Architecture):
    """A pretrained encoder, pooling and a linear head. A subclass implements `pool_states`.

    The base class provides tokenization, fine-tuning, joint training and serialization.
    """

    task_types = TASK_TYPES
    training_version = 2
    checkpoint_policy = CHECKPOINT_POLICY
    uses_encoder = True
    trains_jointly = True
    in_default_sweep = False
    cross_validates_by_default = False
    folds_replace_seeds = True
    gigabytes = 4
    supports_gpu = True
    prefers_gpu = True
    gpu_gigabytes = 6
    is_multithreaded = True
    space = {
        "layers": Parameter(3, allowed=Range(1)),
        "lr": Parameter(1e-4, Range(3e-5, 3e-4, log=True), (5e-5, 1e-4), allowed=Range(0)),
        "epochs": Parameter(3, (2, 3, 4), (2, 3), allowed=Range(1)),
        "batch_size": Parameter(16, (16, 32), allowed=Range(1)),
        "max_tokens": Parameter(128, allowed=Range(8)),
        # Resampling is specific to a level, so the levels could not use the same model.
        "imbalance": Parameter("sqrt", allowed=("sqrt", "weights", "none")),
    }

    @staticmethod
    @abstractmethod
    def pool_states(states: Tensor, mask: Tensor) -> Tensor:
        """Reduce each text's hidden states to a single vector.

        Args:
            states: The last layer's output, of shape (n_texts, n_positions, hidden_size).
            mask: Shape (n_texts, n_positions). True at tokens and False at padding.

        Returns:
            The input of the head, of shape (n_texts, hidden_size).
        """

    @classmethod
    def fit(cls, config: Config, data: Data, seed: int, on_epoch: OnEpoch) -> Model:
        return fine_tune(cls.pool_states, config, data, seed, on_epoch)

    @classmethod
    def restore(cls, state: State, vectors: Vectors | None) -> Model:
        return TransformerClassifier.from_state(state, cls.pool_states)

    @classmethod
    def for_level(cls, state: State, level: int) -> State:
        return replace(state, settings=state.settings | {"level": level})
