import numpy as np
import pytest
import torch

from harness import Data
from harness.core.contract import Examples, Level
from harness.training.outputs import OutputLayout
from harness.training.targets import MultiTaskTargets, list_training_texts

COARSE = Level(("no", "yes"), Examples(list("abcde"), np.array([0, 1, 1, 1, 1])))
FINE = Level(("x", "y", "z"), Examples(list("edcf"), np.array([0, 1, 2, 2])))
DATA = Data.from_levels([COARSE, FINE], 1, "macro_f1", FINE.train)


def join_texts(examples):
    return "".join(list_training_texts(DATA)[index] for index in examples.text_indices)


def test_a_text_is_a_single_example_with_zero_weight_where_it_has_no_label():
    examples = MultiTaskTargets.from_data(DATA, "none", seed=0)
    assert join_texts(examples) == "abcdef"
    assert torch.stack(examples.weights).tolist() == [[1, 1, 1, 1, 1, 0], [0, 0, 1, 1, 1, 1]]
    assert examples.targets[1][2:].tolist() == [2, 1, 0, 2]


def test_the_loss_is_the_sum_over_levels():
    targets, weights = MultiTaskTargets.from_data(DATA, "none", 0).select_batch(torch.arange(6))
    loss = OutputLayout.from_data(DATA).compute_loss(torch.zeros(6, 4), targets, weights)
    assert loss == pytest.approx((5 * np.log(2) + 4 * np.log(3)) / 6)


def test_only_the_predicted_level_is_resampled():
    examples = MultiTaskTargets.from_data(DATA, "oversample", seed=0)
    assert sorted(join_texts(examples)) == sorted("abcdef" + "de")
    assert len(set(examples.text_indices)) == 6
    assert [weights.sum().item() for weights in examples.weights] == pytest.approx([5, 6])
    assert examples.weights[0][0] == 2.5


@pytest.mark.parametrize("level", [COARSE, FINE])
def test_weights_apply_in_a_single_class_batch(level):
    layout = OutputLayout.from_data(Data(level.labels, "macro_f1", level.train, level.train))
    logits = torch.zeros(4, layout.total_output_count)
    loss = layout.compute_loss(logits, [torch.ones(4, dtype=int)], [torch.full((4,), 5.0)])
    assert loss == pytest.approx(5 * np.log(len(level.labels)))


def test_settings_without_losses_restore_the_single_label_layout():
    layout = OutputLayout.from_data(DATA)
    assert OutputLayout.from_settings(layout.to_settings()) == layout
    assert OutputLayout.from_settings({"outputs": [1, 3], "level": 1}) == layout
