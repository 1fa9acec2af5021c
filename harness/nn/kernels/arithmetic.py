"""Activations and sums on `simd` vectors, for use inside kernels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.nn.kernels.simd import LANES, clamp_vector, inlined, load_vector, store_vector

FloatArray = NDArray[np.float32]
IndexArray = NDArray[np.int64]
Vector = Any


@inlined
def apply_tanh(x: Vector) -> Vector:
    """A rational approximation, accurate to a few ULPs in float32."""
    x = clamp_vector(x, -8.0, 8.0)
    square = x * x
    numerator = (1.394553628e-8 * square + 2.102733560e-5) * square + 3.520756727e-3
    numerator = (numerator * square + 1.340216100e-1) * square + 1
    denominator = (8.015776984e-7 * square + 3.326951409e-4) * square + 2.597254514e-2
    denominator = (denominator * square + 4.673548340e-1) * square + 1
    return x * numerator / denominator


@inlined
def apply_sigmoid(x: Vector) -> Vector:
    return 0.5 * apply_tanh(0.5 * x) + 0.5


@inlined
def add_vector(array: FloatArray, index: tuple[int, ...], vector: Vector) -> None:
    store_vector(array, index, load_vector(array, index) + vector)


@inlined
def round_up_width(width: int) -> int:
    """Round `width` up to a multiple of `LANES`, since storing a partial vector is slow."""
    return -(-width // LANES) * LANES


@inlined
def add_row(target: FloatArray, target_row: int, source: FloatArray, source_row: int) -> None:
    for j in range(0, source.shape[1], LANES):
        add_vector(target, (target_row, j), load_vector(source, (source_row, j)))
