"""A vector of `LANES` floats as a numba value, with loads, stores and arithmetic.

A recurrent step has a few dozen floats: too few for auto-vectorization, or to amortize the overhead
of a BLAS call. LLVM maps these vectors to the CPU's SIMD registers.

numba invalidates a cached kernel only when the file that defines it changes. After editing this
file, or a kernel that other files call, delete the `__pycache__` directories.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numba
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, codegen
from numba.extending import lower_cast, models, overload, register_model
from torch import Tensor, float32

from harness.utils.compilation import compile_function

LANES = 16 if "+avx512f" in codegen.get_host_cpu_features() else 8

# Multiplies and adds may fuse, but nothing assumes finite values: a diverged run must show NaN.
kernel = partial(compile_function, nogil=True, fastmath={"contract"}, error_model="numpy")
checked_kernel = partial(kernel, boundscheck=True)
inlined = numba.njit(fastmath={"contract"}, error_model="numpy", forceinline=True)
# numba's annotation counts the typing context as one of the caller's arguments.
intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic


def supports_kernels(tensor: Tensor) -> bool:
    """Return whether the kernels accept `tensor`. If not, layers use torch's operators."""
    return tensor.is_cpu and tensor.dtype == float32


_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)


class _Vector(types.Type):
    """The numba type of a vector."""


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, value_type: _Vector) -> None:
        super().__init__(manager, value_type, _FLOATS)


_vector = _Vector("harness.vector")


def _broadcast_scalar(builder: Any, scalar: Any) -> Any:
    undefined = ir.VectorType(scalar.type, LANES)(ir.Undefined)
    first = builder.insert_element(undefined, scalar, _INT(0))
    return builder.shuffle_vector(first, undefined, ir.VectorType(_INT, LANES)(None))


@lower_cast(types.Number, _Vector)
def _from_number(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return _broadcast_scalar(builder, context.cast(builder, value, source, types.float32))


def is_contiguous_float32(array: Any) -> bool:
    return array.dtype == types.float32 and array.layout == "C"


class ArrayEmitter:
    """Emits the LLVM instructions that access a float32 array, for use in an intrinsic."""

    def __init__(self, context: Any, builder: Any, array_type: Any, value: Any) -> None:
        self._context = context
        self._builder = builder
        self._type = array_type
        self._array = context.make_array(array_type)(context, builder, value)
        self.shape = cgutils.unpack_tuple(builder, self._array.shape)

    def load_broadcast(self, index: Sequence[Any]) -> Any:
        """Load array[index] into every lane."""
        return _broadcast_scalar(self._builder, self._builder.load(self._get_address(index)))

    def load_full(self, index: Sequence[Any]) -> Any:
        """Load the vector that starts at array[index], where it must fit."""
        return self._builder.load(self._get_vector_address(index), align=4)

    def load_vectors(self, rows: Sequence[Sequence[Any]], column: Any) -> list[Any]:
        """Load a vector from `column` of each row. Lanes past the end of a row are zero."""
        builder = self._builder
        results = [cgutils.alloca_once(builder, _FLOATS) for _ in rows]
        with builder.if_else(self._build_fit_condition(column), likely=True) as (full, partial):
            with full:
                for row, result in zip(rows, results, strict=True):
                    builder.store(self.load_full([*row, column]), result)
            with partial:
                mask = self._build_mask(column)
                for row, result in zip(rows, results, strict=True):
                    arguments = self._get_vector_address([*row, column]), _INT(4), mask
                    vector = self._call_masked_intrinsic("load", _FLOATS, *arguments, _FLOATS(None))
                    builder.store(vector, result)
        return [builder.load(result) for result in results]

    def store_vectors(
        self, rows: Sequence[Sequence[Any]], column: Any, vectors: Sequence[Any]
    ) -> None:
        """Store a vector at `column` of each row. Lanes past the end of a row are not written."""
        builder = self._builder
        addresses = [self._get_vector_address([*row, column]) for row in rows]
        with builder.if_else(self._build_fit_condition(column), likely=True) as (full, partial):
            with full:
                for vector, address in zip(vectors, addresses, strict=True):
                    builder.store(vector, address, align=4)
            with partial:
                mask = self._build_mask(column)
                for vector, address in zip(vectors, addresses, strict=True):
                    self._call_masked_intrinsic(
                        "store", ir.VoidType(), vector, address, _INT(4), mask
                    )

    def clamp_row(self, row: Any) -> Any:
        """Return the smaller of `row` and the index of the array's last row."""
        last_row = self._builder.sub(self.shape[0], cgutils.intp_t(1))
        return self._builder.select(self._builder.icmp_signed("<", row, last_row), row, last_row)

    def _get_address(self, index: Sequence[Any]) -> Any:
        return cgutils.get_item_pointer(
            self._context, self._builder, self._type, self._array, index
        )

    def _get_vector_address(self, index: Sequence[Any]) -> Any:
        return self._builder.bitcast(self._get_address(index), _FLOATS.as_pointer())

    def _build_fit_condition(self, column: Any) -> Any:
        last_start = self._builder.sub(self.shape[-1], cgutils.intp_t(LANES))
        return self._builder.icmp_signed("<=", column, last_start)

    def _build_mask(self, column: Any) -> Any:
        builder = self._builder
        remaining_count = builder.trunc(builder.sub(self.shape[-1], column), _INT)
        lanes = ir.VectorType(_INT, LANES)(list(range(LANES)))
        return builder.icmp_signed("<", lanes, _broadcast_scalar(builder, remaining_count))

    def _call_masked_intrinsic(self, action: str, result_type: Any, *arguments: Any) -> Any:
        name = f"llvm.masked.{action}.v{LANES}f32.p0"
        function_type = ir.FunctionType(result_type, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self._builder.module, function_type, name)
        return self._builder.call(function, arguments)


def _unpack_access(
    context: Any, builder: Any, signature: Any, values: Any
) -> tuple[ArrayEmitter, list[Any]]:
    """Return the array and the index that are an intrinsic's first two arguments."""
    array_type, index_types = signature.args[:2]
    parts = zip(cgutils.unpack_tuple(builder, values[1]), index_types, strict=True)
    index = [context.cast(builder, part, source, types.intp) for part, source in parts]
    return ArrayEmitter(context, builder, array_type, values[0]), index


@intrinsic
def load_vector(typing: Any, array: Any, index: Any) -> Any:
    """The vector that starts at array[index]. Lanes past the end of that row are zero."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emitter, (*row, column) = _unpack_access(context, builder, signature, values)
        return emitter.load_vectors([row], column)[0]

    return (_vector(array, index), generate_code) if is_contiguous_float32(array) else None


@intrinsic
def store_vector(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector from array[index] on. Lanes past the end of that row are not written."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        emitter, (*row, column) = _unpack_access(context, builder, signature, values)
        emitter.store_vectors([row], column, [values[2]])

    return (
        (types.void(array, index, _vector), generate_code) if is_contiguous_float32(array) else None
    )


@intrinsic
def clamp_vector(typing: Any, vector: Any, low: Any, high: Any) -> Any:
    """Clamp each lane to [low, high]. NaN is propagated."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value, low, high = values
        value = builder.select(builder.fcmp_ordered("<", value, low), low, value)
        return builder.select(builder.fcmp_ordered(">", value, high), high, value)

    return _vector(_vector, _vector, _vector), generate_code


def _overload_operator(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    """Let an operator take two vectors, or a vector and a number."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*values, flags=["contract"])

    @intrinsic
    def apply_operation(typing: Any, left: Any, right: Any) -> Any:
        return _vector(_vector, _vector), generate_code

    def select_implementation(left, right):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        return (
            (lambda left, right: apply_operation(left, right)) if _vector in (left, right) else None
        )

    overload(operation)(select_implementation)


_overload_operator(operator.add, "fadd")
_overload_operator(operator.sub, "fsub")
_overload_operator(operator.mul, "fmul")
_overload_operator(operator.truediv, "fdiv")
