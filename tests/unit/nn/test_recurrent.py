import numpy as np
import pytest
import torch
from torch import nn

from harness.nn import GRU, LSTM, Sequences

LENGTHS = np.array([3, 1, 9, 4, 9, 2, 6])
# Kernels take float32 on a CPU. With float64, layers use the code path of a GPU.
parametrize_dtype = pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
parametrize_layer_class = pytest.mark.parametrize("layer_class", [LSTM, GRU])


def make_batch(dtype=torch.float32, scale=1.0):
    torch.manual_seed(0)
    rows = (scale * torch.randn(11, 7, dtype=dtype)).requires_grad_()
    return Sequences(rows, np.random.default_rng(0).integers(11, size=LENGTHS.sum()), LENGTHS)


def run_unbatched(layer, words, every_step):
    results = []
    for text in words.rows[words.index].split(words.lengths.tolist()):
        steps, state = layer(text)
        hidden = state[0] if isinstance(layer, nn.LSTM) else state
        results.append(steps if every_step else hidden.reshape(1, -1))
    return torch.cat(results)


@parametrize_dtype
@parametrize_layer_class
@pytest.mark.parametrize("every_step", [True, False])
@pytest.mark.parametrize(("units", "bidirectional"), [(1, True), (16, False), (37, True)])
def test_outputs_and_gradients_match_torch(layer_class, dtype, every_step, units, bidirectional):
    words = make_batch(dtype)
    block = layer_class(7, units, bidirectional).to(dtype)
    for weight in block.parameters():
        nn.init.normal_(weight, std=0.3)
    actual = block(words).to_tokens() if every_step else block.final(words)
    expected = run_unbatched(block.layer, words, every_step)
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-5)
    assert actual.shape[1] == block.width

    inputs, upstream = [words.rows, *block.parameters()], torch.randn_like(actual)
    gradients = [torch.autograd.grad(out, inputs, upstream) for out in (actual, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@parametrize_layer_class
def test_saturated_gates_agree_with_torch(layer_class):
    words, block = make_batch(scale=50), layer_class(7, 20)
    expected = run_unbatched(block.layer, words, every_step=False)
    torch.testing.assert_close(block.final(words), expected, atol=1e-4, rtol=0)


@parametrize_layer_class
def test_prediction_gives_the_same_states_as_training(layer_class):
    words, block = make_batch(), layer_class(7, 20)
    with torch.no_grad():
        predicted = block.final(words)
    assert torch.equal(predicted, block.final(words))


@parametrize_layer_class
def test_nan_does_not_propagate_to_other_texts(layer_class):
    rows = torch.ones(3, 7)
    rows[1, 0] = torch.nan
    states = layer_class(7, 20).final(Sequences.from_tokens(rows, np.array([2, 1])))
    assert states[0].isnan().all()
    assert states[1].isfinite().all()


def test_an_lstm_has_orthogonal_initial_weights_and_a_forget_bias_of_one():
    layer = LSTM(7, 5).layer
    recurrent = layer.weight_hh_l0_reverse
    torch.testing.assert_close(recurrent.T @ recurrent, torch.eye(5))
    assert (layer.bias_ih_l0 + layer.bias_hh_l0).tolist() == [0] * 5 + [1] * 5 + [0] * 10


@parametrize_layer_class
def test_input_of_the_wrong_dimension_is_rejected(layer_class):
    with pytest.raises(ValueError, match="dimension 8, got 7"):
        layer_class(8, 5).final(make_batch())


@parametrize_layer_class
def test_frozen_input_gives_the_same_weight_gradients(layer_class):
    words, block = make_batch(), layer_class(7, 20)
    gradients = [
        torch.autograd.grad(block.final(batch).sum(), list(block.parameters()))
        for batch in (words, words.map(torch.detach))
    ]
    torch.testing.assert_close(*gradients, atol=0, rtol=0)


def test_backward_rejects_weights_that_changed_since_the_forward_pass():
    block = LSTM(7, 5)
    states = block.final(make_batch())
    nn.init.zeros_(block.layer.weight_hh_l0)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        states.sum().backward()


@parametrize_layer_class
@pytest.mark.parametrize("max_length", [1, 4])
def test_a_batch_of_several_blocks_matches_torch(layer_class, max_length):
    lengths = np.random.default_rng(0).integers(1, max_length + 1, 110)
    torch.manual_seed(0)
    words = Sequences.from_tokens(torch.randn(lengths.sum(), 7, requires_grad=True), lengths)
    block = layer_class(7, 10)
    actual = block(words).to_tokens()
    expected = run_unbatched(block.layer, words, every_step=True)
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-5)
    with torch.no_grad():
        assert torch.equal(block(words).to_tokens(), actual)

    inputs = [words.rows, *block.parameters()]
    gradients = [torch.autograd.grad(out.sum(), inputs) for out in (actual, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)
