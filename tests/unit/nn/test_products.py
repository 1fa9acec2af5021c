import numpy as np
import pytest

from harness.nn.kernels.products import PANEL_WIDTH, multiply_panels, to_panels

DEPTH = 5
MAX_ROW_COUNT = 17


def make_matrix(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.mark.parametrize("accumulates", [False, True])
def test_every_tile_shape_matches_numpy_and_writes_only_its_rows(accumulates):
    for width in range(1, 2 * PANEL_WIDTH + 2):
        right, bias = make_matrix(DEPTH, width), make_matrix(1, width)
        for row_count in range(1, MAX_ROW_COUNT + 1):
            left, out = make_matrix(row_count, DEPTH), make_matrix(row_count + 1, width)
            expected = out.copy()
            expected[:-1] = left @ right + (out[:-1] if accumulates else bias)
            multiply_panels(left, to_panels(right), out if accumulates else bias, out)
            np.testing.assert_allclose(out, expected, atol=1e-5)


def test_a_row_has_the_same_product_in_any_batch():
    left, panels = make_matrix(MAX_ROW_COUNT, 100), to_panels(make_matrix(100, 37))
    bias = make_matrix(1, 37)
    batched, single = np.empty((2, MAX_ROW_COUNT, 37), np.float32)
    multiply_panels(left, panels, bias, batched)
    for row in range(MAX_ROW_COUNT):
        multiply_panels(left[row : row + 1], panels, bias, single[row : row + 1])
    np.testing.assert_array_equal(batched, single)
