import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from harness.nn import (
    Conv1d,
    Sequences,
    drop_channels,
    drop_words,
    flatten,
    global_max,
    global_mean,
    max_pool,
)

LENGTHS = np.array([3, 1, 9, 4, 8, 2])
WIDTH = 19


# Kernels take float32 on a CPU. With float64, layers use the code path of a GPU.
@pytest.fixture(params=[torch.float32, torch.float64])
def words(request):
    torch.manual_seed(0)
    rows = torch.randn(11, WIDTH, dtype=request.param, requires_grad=True)
    return Sequences(rows, np.random.default_rng(0).integers(11, size=LENGTHS.sum()), LENGTHS)


def split_texts(words):
    return words.rows[words.index].split(words.lengths.tolist())


def assert_same_function(actual, expected, inputs):
    torch.testing.assert_close(actual, expected)
    upstream = torch.randn_like(actual)
    torch.testing.assert_close(
        *(torch.autograd.grad(y, inputs, upstream) for y in (actual, expected))
    )


@pytest.mark.parametrize("kernel", [1, 2, 4])
def test_convolution_matches_torch_and_pads_short_texts(words, kernel):
    conv = Conv1d(WIDTH, 5, kernel).to(words.rows.dtype)
    nn.init.normal_(conv.bias)
    weight = conv.taps.weight.view(kernel, 5, WIDTH).permute(1, 2, 0)
    padded_texts = [
        functional.pad(text.T, (0, max(0, kernel - len(text)))) for text in split_texts(words)
    ]
    expected = [functional.conv1d(text, weight, conv.bias).T for text in padded_texts]
    result = conv(words)
    assert result.lengths.tolist() == [len(text) for text in expected]
    assert_same_function(result.to_tokens(), torch.cat(expected), [words.rows, *conv.parameters()])


def test_max_pool_keeps_a_short_last_window(words):
    expected = [functional.max_pool1d(text.T, 4, ceil_mode=True).T for text in split_texts(words)]
    result = max_pool(words, 4)
    assert result.lengths.tolist() == [1, 1, 3, 1, 2, 1]
    assert_same_function(result.to_tokens(), torch.cat(expected), words.rows)


@pytest.mark.parametrize(("pool", "reduce"), [(global_max, torch.amax), (global_mean, torch.mean)])
def test_global_pooling_reduces_each_text_separately(words, pool, reduce):
    expected = torch.stack([reduce(text, 0) for text in split_texts(words)])
    assert_same_function(pool(words), expected, words.rows)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("index", range(3))
def test_max_pooling_propagates_nan(index, dtype):
    rows = torch.ones(3, 1, dtype=dtype)
    rows[index] = torch.nan
    assert global_max(Sequences.from_tokens(rows, np.array([3]))).isnan().all()


def test_flatten_truncates_long_texts_and_pads_short_texts(words):
    expected = [functional.pad(text, (0, 0, 0, 4 - len(text))) for text in split_texts(words)]
    assert_same_function(flatten(words, 4), torch.stack(expected).flatten(1), words.rows)


def test_padding_round_trips(words):
    padded = words.padded()
    assert torch.equal(padded, nn.utils.rnn.pad_sequence(split_texts(words), batch_first=True))
    assert torch.equal(words.padding(), (padded == 0).all(dim=2))
    unpadded = Sequences.from_padded(padded, words.lengths)
    assert_same_function(unpadded.to_tokens(), words.rows[words.index], words.rows)


@pytest.mark.parametrize(
    ("index", "lengths"), [([0, 1], [2, 0]), ([0, 1], [3]), ([0, 2], [2]), ([-1], [1]), ([], [])]
)
def test_an_inconsistent_batch_is_rejected(index, lengths):
    with pytest.raises(ValueError, match="token"):
        Sequences(torch.ones(2, 3), np.array(index, int), np.array(lengths, int))


def measure_dropout_scaling(dropout):
    """Return the factors that a rate of 0.2 applies, with shape (n_texts, n_tokens, width)."""
    torch.manual_seed(0)
    words = Sequences(torch.rand(5, 40) + 1, np.arange(2000) % 5, np.full(50, 40))
    scaling = (dropout(words, 0.2).padded() / words.padded()).round(decimals=3)
    assert scaling.unique().tolist() == [0, 1.25]
    assert scaling.mean() == pytest.approx(1, abs=0.05)
    return scaling


def test_word_dropout_drops_whole_tokens_independently():
    scaling = measure_dropout_scaling(drop_words)
    assert (scaling == scaling[:, :, :1]).all()
    assert not torch.equal(scaling[:, 0], scaling[:, 5])  # the same word twice


def test_channel_dropout_has_one_mask_for_each_text():
    scaling = measure_dropout_scaling(drop_channels)
    assert (scaling == scaling[:, :1]).all()
    assert not torch.equal(scaling[0], scaling[1])


def test_every_word_of_a_batch_may_be_dropped(words):
    dropped = drop_words(words, 1 - 1e-6)
    dropped.to_tokens().sum().backward()
    assert not dropped.to_tokens().any()
    assert not words.rows.grad.any()


@pytest.mark.parametrize("apply_dropout", [drop_words, drop_channels])
def test_dropout_scales_gradients_as_it_scales_values(words, apply_dropout):
    actual = apply_dropout(words, 0.25).to_tokens()
    is_kept = actual != 0
    assert 0.5 < is_kept.float().mean() < 0.95
    assert_same_function(actual, words.rows[words.index] * is_kept / 0.75, words.rows)
