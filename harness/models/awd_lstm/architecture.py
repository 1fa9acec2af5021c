"""The base class of AWD-LSTM classifiers."""

from typing import ClassVar

from harness.core.contract import Architecture, Config, Data, Model, OnEpoch, State
from harness.core.space import Parameter, Range
from harness.core.targets import TASK_TYPES
from harness.models.awd_lstm.classifier import AWDLSTMClassifier
from harness.models.awd_lstm.fine_tuning import CHECKPOINT_POLICY, FineTuningConfig, fine_tune
from harness.models.awd_lstm.initialization import InitialWeights
from harness.text.vectors import Vectors


class AWDLSTM(Architecture):
    """An AWD-LSTM encoder with ULMFiT's concat-pooling head, configured by class attributes.

    The encoder is pretrained if `uses_language_model` is true, and else randomly initialized.
    A subclass may add two hyperparameters to `space`: `imbalance` (default "weights"), and `prior`
    (default 0), the precision of a Gaussian prior centered on the initial weights.
    """

    gradual_unfreezing: ClassVar[bool] = False
    """Whether the first epoch trains only the head, and each later epoch unfreezes a layer."""
    layer_lr_divisor: ClassVar[float] = 1.0
    """Each layer's learning rate is that of the layer above it, divided by this."""

    task_types = TASK_TYPES
    training_version = 1
    checkpoint_policy = CHECKPOINT_POLICY
    in_default_sweep = False
    supports_gpu = True
    prefers_gpu = True
    gpu_gigabytes = 3
    is_multithreaded = True
    space = {
        "lr": Parameter(2e-3, Range(5e-4, 1e-2, log=True), (2e-3, 5e-3), allowed=Range(0)),
        "epochs": Parameter(10, (6, 10, 15), (6, 10), allowed=Range(1)),
        "batch_size": Parameter(16, (16, 32), allowed=Range(1)),
        # Multiplies the AWD-LSTM's five standard dropout rates, the largest of which is 0.5.
        "dropout": Parameter(1.0, Range(0.2, 1.2), (0.5, 1.0), allowed=Range(0, 1.9)),
    }

    @classmethod
    def fit(cls, config: Config, data: Data, seed: int, on_epoch: OnEpoch) -> Model:
        if cls.uses_language_model:
            initial = InitialWeights.from_pretrained(data.language_model)
        else:
            initial = InitialWeights.from_random_seed(data, seed)
        fine_tuning = FineTuningConfig(
            lr=config["lr"],
            epoch_count=config["epochs"],
            batch_size=config["batch_size"],
            dropout=config["dropout"],
            imbalance=config.get("imbalance", "weights"),
            prior_precision=config.get("prior", 0.0),
            gradual_unfreezing=cls.gradual_unfreezing,
            layer_lr_divisor=cls.layer_lr_divisor,
        )
        return fine_tune(initial, fine_tuning, data, seed, on_epoch)

    @classmethod
    def restore(cls, state: State, vectors: Vectors | None) -> Model:
        return AWDLSTMClassifier.from_state(state)
