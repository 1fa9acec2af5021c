"""Matrix products for use inside kernels.

BLAS repacks both operands at every call, which dominates at the sizes of a recurrent step. Here
the right operand is packed once, into *panels* two vectors wide, and the left is read in place.
Each element is summed in order of depth, so a row's result does not depend on the other rows.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from harness.nn.kernels.arithmetic import FloatArray
from harness.nn.kernels.simd import LANES, ArrayEmitter, intrinsic, is_contiguous_float32, kernel

PANEL_WIDTH = 2 * LANES


def _create_tile_intrinsic(row_count: int, vector_count: int) -> Any:
    """Return an intrinsic that computes a tile of `multiply_panels`, with its sums in registers."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        left, panels, initial, out = (
            ArrayEmitter(context, builder, *array)
            for array in zip(signature.args[:4], values[:4], strict=True)
        )
        first_row, panel = values[4:]
        constant = cgutils.intp_t
        rows = [left.clamp_row(builder.add(first_row, constant(i))) for i in range(row_count)]
        lanes = [constant(i * LANES) for i in range(vector_count)]
        columns = [builder.add(builder.mul(panel, constant(PANEL_WIDTH)), lane) for lane in lanes]
        initial_rows = [[initial.clamp_row(row)] for row in rows]
        sums = [
            [
                cgutils.alloca_once_value(builder, v)
                for v in initial.load_vectors(initial_rows, column)
            ]
            for column in columns
        ]
        with cgutils.for_range(builder, panels.shape[1]) as loop:
            vectors = [panels.load_full([panel, loop.index, lane]) for lane in lanes]
            for row, row_sums in zip(rows, zip(*sums, strict=True), strict=True):
                factor = left.load_broadcast([row, loop.index])
                for vector, total in zip(vectors, row_sums, strict=True):
                    term = builder.fmul(factor, vector, flags=["contract"])
                    builder.store(
                        builder.fadd(builder.load(total), term, flags=["contract"]), total
                    )
        for column, column_sums in zip(columns, sums, strict=True):
            out.store_vectors(
                [[row] for row in rows], column, [builder.load(total) for total in column_sums]
            )

    @intrinsic
    def multiply_tile(
        typing: Any, left: Any, panels: Any, initial: Any, out: Any, row: Any, panel: Any
    ) -> Any:
        if not all(map(is_contiguous_float32, (left, panels, initial, out))):
            return None
        return types.void(left, panels, initial, out, types.intp, types.intp), generate_code

    return multiply_tile


# A tile has at least 8 independent sums, to hide the latency of an FMA, and fits in 16 registers.
_multiply_6_rows = _create_tile_intrinsic(6, 2)
_multiply_4_rows = _create_tile_intrinsic(4, 2)
_multiply_8_half_rows = _create_tile_intrinsic(8, 1)


@kernel
def to_panels(matrix: FloatArray) -> FloatArray:
    """Pack (depth, width) into panels of shape (n_panels, depth, PANEL_WIDTH).

    The last panel is padded by repeating the last column.
    """
    depth, width = matrix.shape
    panels = np.empty((-(-width // PANEL_WIDTH), depth, PANEL_WIDTH), np.float32)
    for panel in range(len(panels)):
        for k in range(depth):
            for lane in range(PANEL_WIDTH):
                column = np.uintp(min(panel * PANEL_WIDTH + lane, width - 1))
                panels[panel, k, lane] = matrix[k, column]
    return panels


@kernel
def multiply_panels(
    left: FloatArray, panels: FloatArray, initial: FloatArray, out: FloatArray
) -> None:
    """out[: len(left)] = left[:, :depth] @ matrix + initial, where `panels` packs the matrix.

    `initial` is a single row, or `out` itself. An incomplete last tile repeats its final row.
    """
    for panel in range(len(panels)):
        is_half_panel = out.shape[1] - panel * PANEL_WIDTH <= LANES
        row = 0
        while row < len(left):
            if is_half_panel:
                _multiply_8_half_rows(left, panels, initial, out, row, panel)
                row += 8
            elif len(left) - row in (1, 2, 3, 4, 7, 8):
                _multiply_4_rows(left, panels, initial, out, row, panel)
                row += 4
            else:
                _multiply_6_rows(left, panels, initial, out, row, panel)
                row += 6
