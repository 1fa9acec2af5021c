import numpy as np
import pytest

from harness import Architecture, Data
from harness.core.contract import Examples
from harness.execution.fit import run_training

EXAMPLES = Examples(["a", "b"], np.array([0, 1]))
DATA = Data(labels=("x", "y"), metric="macro_f1", train=EXAMPLES, validation=EXAMPLES)
# The first and last epochs have equal scores.
EPOCHS = [np.array([[p, 1 - p], [1 - p, p]]) for p in (0.6, 0.4, 0.9)]


def make_architecture(final_probabilities, policy=None):
    class Scripted(Architecture):
        checkpoint_policy = policy

        @classmethod
        def fit(cls, config, data, seed, on_epoch):
            for probabilities in EPOCHS:
                on_epoch(1.0, probabilities)
            return cls()

        def probabilities(self, texts):
            return final_probabilities

        @classmethod
        def restore(cls, state, vectors):
            return cls()

    return Scripted


@pytest.mark.parametrize("epoch", [1, 3])
def test_without_a_policy_the_kept_epoch_is_inferred_from_the_probabilities(epoch):
    architecture = make_architecture(EPOCHS[epoch - 1])
    assert run_training(architecture, {}, DATA, 0).run.best_epoch == epoch


@pytest.mark.parametrize(("policy", "epoch"), [("first_best", 1), ("last_best", 3), ("last", 3)])
def test_a_declared_policy_identifies_the_kept_epoch_despite_rounding(policy, epoch):
    architecture = make_architecture(EPOCHS[epoch - 1] + 1e-9, policy)
    assert run_training(architecture, {}, DATA, 0).run.best_epoch == epoch
