"""CPU kernels for a single direction of an LSTM or a GRU.

As in torch's `PackedSequence`, texts are sorted by descending length, so the texts that are active
at a step are a prefix of the batch. A *slot* is a (step, text) pair, indexed in step-major order.
"""

import numpy as np

from harness.nn.kernels import cells
from harness.nn.kernels.arithmetic import (
    FloatArray,
    IndexArray,
    add_row,
    add_vector,
    round_up_width,
)
from harness.nn.kernels.products import multiply_panels, to_panels
from harness.nn.kernels.simd import LANES, kernel, load_vector, store_vector

LSTM_GATES = 4
_BLOCK_SIZE = 48  # A step takes this many texts at a time, to keep their products in the cache.

# These are plain tuples, because numba is slow to convert a named tuple to Python.
Weights = tuple[FloatArray, FloatArray, FloatArray, FloatArray]
"""In torch's order: the input weight, the recurrent weight, the input bias, the recurrent bias."""
PackedSchedule = tuple[IndexArray, IndexArray, IndexArray]
"""Each step's number of active texts, each slot's input row, and each slot's output row or -1."""


@kernel
def build_schedule(
    index: IndexArray, lengths: IndexArray, reverse: bool, every_step: bool
) -> PackedSchedule:
    """Schedule a batch, with an output row per token if `every_step`, and else per text."""
    order = np.argsort(-lengths, kind="mergesort")
    ends = np.cumsum(lengths)
    batch_sizes = np.zeros(lengths[order[0]], np.int64)
    sources, targets = np.empty_like(index), np.empty_like(index)
    slot = 0
    for step in range(len(batch_sizes)):
        for text in order:
            remaining = lengths[text] - step
            if remaining <= 0:
                break
            token = ends[text] - (step + 1 if reverse else remaining)
            sources[slot] = index[token]
            targets[slot] = token if every_step else text if remaining == 1 else -1
            batch_sizes[step] += 1
            slot += 1
    return batch_sizes, sources, targets


@kernel
def forward(
    schedule: PackedSchedule,
    rows: FloatArray,
    weights: Weights,
    out: FloatArray,
    direction: int,
    save_activations: bool,
) -> tuple[FloatArray, FloatArray]:
    """Fill out[:, direction], where `out` is (targets, directions, units).

    Returns:
        The hidden state that each slot started from, (slots, units rounded up), and what its cell
        saved, (slots, values, units rounded up). Both are valid only with `save_activations`.
    """
    batch_sizes, sources, targets = schedule
    input_weight, weight, input_bias, bias = weights
    width, units = weight.shape
    gates = width // units
    text_count = batch_sizes[0]
    padded_units = round_up_width(units)
    projected = np.empty((len(rows), width), np.float32)
    multiply_panels(rows, to_panels(input_weight.T), input_bias.reshape(1, width), projected)
    inputs = projected.reshape(len(rows), gates, units)
    slot_count = len(sources) if save_activations else _BLOCK_SIZE
    previous = np.empty((slot_count, padded_units), np.float32)
    saved = np.empty((slot_count, 6 if gates == LSTM_GATES else 5, padded_units), np.float32)
    hidden_states = np.zeros((text_count, padded_units), np.float32)
    cell_states = np.zeros((text_count, padded_units), np.float32)
    product = np.empty((_BLOCK_SIZE, width), np.float32)
    recurrent = product.reshape(_BLOCK_SIZE, gates, units)
    panels = to_panels(weight.T)
    bias_row = bias.reshape(1, width)
    offset = 0
    for batch_size in batch_sizes:
        for start in range(0, batch_size, _BLOCK_SIZE):
            end = min(start + _BLOCK_SIZE, batch_size)
            hidden, cell = hidden_states[start:end], cell_states[start:end]
            block_sources = sources[offset : offset + len(hidden)]
            block_saved = saved[offset if save_activations else 0 :]
            if save_activations:
                for text in range(len(hidden)):
                    for j in range(0, units, LANES):
                        store_vector(previous, (offset + text, j), load_vector(hidden, (text, j)))
            multiply_panels(hidden, panels, bias_row, product)
            if gates == LSTM_GATES:
                cells.run_lstm_forward(inputs, block_sources, recurrent, block_saved, hidden, cell)
            else:
                cells.run_gru_forward(inputs, block_sources, recurrent, block_saved, hidden)
            for text in range(len(hidden)):
                target = targets[offset + text]
                if target >= 0:
                    for j in range(0, units, LANES):
                        store_vector(out, (target, direction, j), load_vector(hidden, (text, j)))
            offset += len(hidden)
    return previous, saved


@kernel
def backward(
    schedule: PackedSchedule,
    row_count: int,
    weights: Weights,
    saved: FloatArray,
    d_out: FloatArray,
    direction: int,
    d_rows: FloatArray,
) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Add the gradient of `forward`'s `rows` to `d_rows`, unless that is empty.

    Returns:
        The gradients of each row's input projection, (rows, gates * units), of each slot's
        recurrent product, (slots, gates * units), of the input bias and of the recurrent bias.
    """
    batch_sizes, sources, targets = schedule
    input_weight, weight, _, _ = weights
    width, units = weight.shape
    gates = width // units
    text_count = batch_sizes[0]
    padded_units = round_up_width(units)
    offset = len(sources)
    d_projected = np.zeros((row_count, width), np.float32)
    d_inputs = d_projected.reshape(row_count, gates, units)
    d_product = np.empty((offset, width), np.float32)
    d_recurrent = d_product.reshape(offset, gates, units)
    d_hidden = np.zeros((text_count, padded_units), np.float32)
    d_bypass = np.zeros((text_count, padded_units), np.float32)
    panels = to_panels(weight)
    zero_row = np.zeros((1, padded_units), np.float32)
    for batch_size in batch_sizes[::-1]:
        offset -= batch_size
        for text in range(batch_size):
            target = targets[offset + text]
            if target >= 0:
                for j in range(0, units, LANES):
                    add_vector(d_hidden, (text, j), load_vector(d_out, (target, direction, j)))
        step_sources = sources[offset : offset + batch_size]
        d_step, step_saved = d_recurrent[offset:], saved[offset:]
        if gates == LSTM_GATES:
            cells.run_lstm_backward(d_inputs, step_sources, d_step, step_saved, d_hidden, d_bypass)
        else:
            cells.run_gru_backward(d_inputs, step_sources, d_step, step_saved, d_hidden, d_bypass)
        if offset:  # The initial state needs no gradient.
            multiply_panels(d_product[offset : offset + batch_size], panels, zero_row, d_hidden)
    if len(d_rows):
        multiply_panels(d_projected, to_panels(input_weight), d_rows, d_rows)
    # An LSTM adds its two biases, so they have the same gradient.
    d_input_bias = _sum_rows(d_projected)
    d_bias = d_input_bias.copy() if gates == LSTM_GATES else _sum_rows(d_product)
    return d_projected, d_product, d_input_bias, d_bias


@kernel
def _sum_rows(matrix: FloatArray) -> FloatArray:
    total = np.zeros((1, matrix.shape[1]), np.float32)
    for row in range(len(matrix)):
        add_row(total, 0, matrix, row)
    return total[0]
