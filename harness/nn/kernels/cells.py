"""One step of an LSTM or a GRU for every active text, with torch's equations and gate order.

inputs: (rows, gates, units), the projected words; text `t` reads row `sources[t]`.
recurrent: (texts, gates, units), the projected hidden states.
saved: (texts, values, units rounded up), which forward writes and backward reads.
hidden, cell: (texts, units rounded up), updated in place.

The prefix `d_` denotes a gradient. `d_bypass` reaches the previous step without passing through the
weights: through an LSTM's cell state, or a GRU's update gate.

The forward pass computes the gates in a separate loop, whose short iterations the CPU can overlap.
"""

from harness.nn.kernels.arithmetic import (
    FloatArray,
    IndexArray,
    add_row,
    add_vector,
    apply_sigmoid,
    apply_tanh,
)
from harness.nn.kernels.simd import LANES, kernel, load_vector, store_vector

INPUT, FORGET, CANDIDATE, OUTPUT, OLD_CELL, CELL_TANH = range(6)
RESET, UPDATE, HIDDEN_TERM, DIFFERENCE = 0, 1, 3, 4  # `CANDIDATE` has the same index in a GRU.


@kernel
def run_lstm_forward(
    inputs: FloatArray,
    sources: IndexArray,
    recurrent: FloatArray,
    saved: FloatArray,
    hidden: FloatArray,
    cell: FloatArray,
) -> None:
    units = inputs.shape[2]
    for t, source in enumerate(sources):
        for j in range(0, units, LANES):
            for gate in (INPUT, FORGET, CANDIDATE, OUTPUT):
                total = load_vector(inputs, (source, gate, j)) + load_vector(
                    recurrent, (t, gate, j)
                )
                store_vector(
                    saved,
                    (t, gate, j),
                    apply_tanh(total) if gate == CANDIDATE else apply_sigmoid(total),
                )
    for t in range(len(sources)):
        for j in range(0, units, LANES):
            old_cell = load_vector(cell, (t, j))
            added = load_vector(saved, (t, INPUT, j)) * load_vector(saved, (t, CANDIDATE, j))
            new_cell = load_vector(saved, (t, FORGET, j)) * old_cell + added
            cell_tanh = apply_tanh(new_cell)
            store_vector(cell, (t, j), new_cell)
            store_vector(hidden, (t, j), load_vector(saved, (t, OUTPUT, j)) * cell_tanh)
            store_vector(saved, (t, OLD_CELL, j), old_cell)
            store_vector(saved, (t, CELL_TANH, j), cell_tanh)


@kernel
def run_lstm_backward(
    d_inputs: FloatArray,
    sources: IndexArray,
    d_recurrent: FloatArray,
    saved: FloatArray,
    d_hidden: FloatArray,
    d_bypass: FloatArray,
) -> None:
    for t in range(len(sources)):
        for j in range(0, d_inputs.shape[2], LANES):
            i, f = load_vector(saved, (t, INPUT, j)), load_vector(saved, (t, FORGET, j))
            g, o = load_vector(saved, (t, CANDIDATE, j)), load_vector(saved, (t, OUTPUT, j))
            old_cell, cell_tanh = (
                load_vector(saved, (t, OLD_CELL, j)),
                load_vector(saved, (t, CELL_TANH, j)),
            )
            d_h = load_vector(d_hidden, (t, j))
            d_cell = load_vector(d_bypass, (t, j)) + d_h * o * (1 - cell_tanh * cell_tanh)
            store_vector(d_bypass, (t, j), d_cell * f)
            store_vector(d_recurrent, (t, INPUT, j), d_cell * g * i * (1 - i))
            store_vector(d_recurrent, (t, FORGET, j), d_cell * old_cell * f * (1 - f))
            store_vector(d_recurrent, (t, CANDIDATE, j), d_cell * i * (1 - g * g))
            store_vector(d_recurrent, (t, OUTPUT, j), d_h * cell_tanh * o * (1 - o))
    # The two projections are summed, so they have the same gradient.
    d_input_rows, d_gate_rows = (
        d_inputs.reshape(len(d_inputs), -1),
        d_recurrent.reshape(len(d_recurrent), -1),
    )
    for t, source in enumerate(sources):
        add_row(d_input_rows, source, d_gate_rows, t)


@kernel
def run_gru_forward(
    inputs: FloatArray,
    sources: IndexArray,
    recurrent: FloatArray,
    saved: FloatArray,
    hidden: FloatArray,
) -> None:
    units = inputs.shape[2]
    for t, source in enumerate(sources):
        for j in range(0, units, LANES):
            for gate in (RESET, UPDATE):
                total = load_vector(inputs, (source, gate, j)) + load_vector(
                    recurrent, (t, gate, j)
                )
                store_vector(saved, (t, gate, j), apply_sigmoid(total))
    for t, source in enumerate(sources):
        for j in range(0, units, LANES):
            input_term = load_vector(inputs, (source, CANDIDATE, j))
            hidden_term = load_vector(recurrent, (t, CANDIDATE, j))
            candidate = apply_tanh(input_term + load_vector(saved, (t, RESET, j)) * hidden_term)
            difference = load_vector(hidden, (t, j)) - candidate
            store_vector(
                hidden, (t, j), candidate + load_vector(saved, (t, UPDATE, j)) * difference
            )
            store_vector(saved, (t, CANDIDATE, j), candidate)
            store_vector(saved, (t, HIDDEN_TERM, j), hidden_term)
            store_vector(saved, (t, DIFFERENCE, j), difference)


@kernel
def run_gru_backward(
    d_inputs: FloatArray,
    sources: IndexArray,
    d_recurrent: FloatArray,
    saved: FloatArray,
    d_hidden: FloatArray,
    d_bypass: FloatArray,
) -> None:
    for t, source in enumerate(sources):
        for j in range(0, d_inputs.shape[2], LANES):
            r, z = load_vector(saved, (t, RESET, j)), load_vector(saved, (t, UPDATE, j))
            candidate = load_vector(saved, (t, CANDIDATE, j))
            d_h = load_vector(d_hidden, (t, j)) + load_vector(d_bypass, (t, j))
            d_candidate = d_h * (1 - z) * (1 - candidate * candidate)
            d_reset = d_candidate * load_vector(saved, (t, HIDDEN_TERM, j)) * r * (1 - r)
            d_update = d_h * load_vector(saved, (t, DIFFERENCE, j)) * z * (1 - z)
            store_vector(d_bypass, (t, j), d_h * z)
            store_vector(d_recurrent, (t, RESET, j), d_reset)
            store_vector(d_recurrent, (t, UPDATE, j), d_update)
            store_vector(d_recurrent, (t, CANDIDATE, j), d_candidate * r)
            add_vector(d_inputs, (source, RESET, j), d_reset)
            add_vector(d_inputs, (source, UPDATE, j), d_update)
            add_vector(d_inputs, (source, CANDIDATE, j), d_candidate)
