"""The base class that makes a scikit-learn pipeline an architecture."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from harness.core.contract import Architecture, Config, Data, OnEpoch, State
from harness.core.space import get_defaults
from harness.core.targets import TaskType
from harness.models.scikit_learn import serialization
from harness.models.scikit_learn.classifier import PipelineClassifier, list_task_types
from harness.text.vectors import Vectors
from harness.utils.errors import HarnessError


class _EstimatorTaskTypes:
    """The default of `task_types`, which depends on the subclass's estimator."""

    def __get__(self, _: object, owner: type["ScikitLearnPipeline"]) -> tuple[TaskType, ...]:
        try:
            return list_task_types(owner.build_estimator(get_defaults(owner.space)))
        except Exception as error:  # whatever the plugin raises
            raise HarnessError(
                f"{owner.__name__}.build_estimator(config) must be a static method that returns a "
                f"scikit-learn classifier. It failed: {type(error).__name__}: {error}"
            ) from error


class ScikitLearnPipeline(Architecture):
    """A scikit-learn classifier of texts. A subclass defines `space` and `build_estimator`."""

    task_types = _EstimatorTaskTypes()
    checkpoint_policy = "last"
    splits_pairs: ClassVar[bool] = True
    """Whether the steps before the last transform each text of a pair separately."""
    trusted_types: ClassVar[tuple[str, ...]] = ()
    """The qualified names of further types that a saved model may contain."""

    def __init__(self, config: Config, classifier: PipelineClassifier) -> None:
        self.config = dict(config)
        self.classifier = classifier

    @staticmethod
    @abstractmethod
    def build_estimator(config: Config) -> Any:
        """Return an unfitted classifier, usually a `Pipeline`, whose input is a list of texts.

        Args:
            config: A value for each hyperparameter of `space`.
        """

    @classmethod
    def fit(cls, config: Config, data: Data, seed: int, on_epoch: OnEpoch) -> Self:
        estimator = cls.build_estimator(config)
        serialization.check_serializable(estimator)
        splits_pairs = data.is_pair and cls.splits_pairs
        classifier, probabilities = PipelineClassifier.fit(estimator, data, seed, splits_pairs)
        on_epoch(data.compute_loss(probabilities), classifier.probabilities(data.validation.texts))
        return cls(config, classifier)

    def probabilities(self, texts: Any) -> np.ndarray:
        return self.classifier.probabilities(texts)

    def state(self) -> State:
        fields = dict(vars(self.classifier))
        archive = serialization.dump_objects([fields.pop("features"), fields.pop("estimator")])
        serialization.check_trusted(archive, self._list_trusted_types(self.config))
        settings = {"config": self.config, "module": type(self).__module__, "classifier": fields}
        return State(settings, {"skops": np.frombuffer(archive, np.uint8)})

    @classmethod
    def restore(cls, state: State, vectors: Vectors | None) -> Self:
        settings = state.settings
        archive = state.arrays["skops"].tobytes()
        archive = serialization.rename_module(archive, settings["module"], cls.__module__)
        trusted_types = cls._list_trusted_types(settings["config"])
        features, estimator = serialization.load_objects(archive, trusted_types)
        classifier = PipelineClassifier(features, estimator, **settings["classifier"])
        return cls(settings["config"], classifier)

    @classmethod
    def _list_trusted_types(cls, config: Config) -> list[str]:
        """Trust comes from the plugin's code, and never from the saved file."""
        return [*serialization.list_types(cls.build_estimator(config)), *cls.trusted_types]
