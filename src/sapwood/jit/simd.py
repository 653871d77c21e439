"""Portable SIMD vectors for kernels. A `Vector` has eight lanes, or 64 lanes of one byte.

Vectors support Python's arithmetic, comparison and bitwise operators, and scalars broadcast, so one
formula serves vectors in a kernel and NumPy arrays in Python. LLVM lowers them to the registers
that the processor has.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from sapwood.jit.deferred import cgutils, ir, numba_types, types
from sapwood.jit.intrinsics import Context, Signature, call_llvm_intrinsic, define_intrinsic
from sapwood.jit.vector_type import (
    emit_comparison,
    emit_conversion,
    emit_shuffle,
    find_common_type,
    get_lane_type,
    promote_operands,
    replace_lane_type,
)

type Vector = Any  # in a kernel, a SIMD vector or a scalar; in Python, an array or a scalar

VECTOR_WIDTH = 8
BYTE_VECTOR_WIDTH = 64
WIDENED_VECTOR_WIDTH = 16


def allocate_aligned(shape: tuple[int, ...], dtype: type, *, is_zeroed: bool = False) -> np.ndarray:
    """Return an array that starts on a 64-byte cache line. Its pages are mapped on first use."""
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = (np.zeros if is_zeroed else np.empty)(byte_count + BYTE_VECTOR_WIDTH, np.uint8)
    start = -buffer.__array_interface__["data"][0] % BYTE_VECTOR_WIDTH
    return buffer[start : start + byte_count].view(dtype).reshape(shape)


# Memory access


def _get_lane_count(item_size: int) -> int:
    return BYTE_VECTOR_WIDTH if item_size == 1 else VECTOR_WIDTH


def _infer_load_type(array_type: types.Array, *index_types: types.Type) -> numba_types.VectorType:
    return numba_types.VectorType(array_type.dtype, _get_lane_count(array_type.dtype.bitwidth // 8))


def _view_lanes(array: np.ndarray, index: tuple[int, ...]) -> np.ndarray:
    start = index[-1]
    return np.asarray(array[index[:-1]][start:][: _get_lane_count(array.itemsize)])


def _emit_address(
    context: Context,
    builder: ir.IRBuilder,
    argument_types: Sequence[types.Type],
    args: Sequence[ir.Value],
    vector_type: numba_types.VectorType,
    is_accessed: bool = True,
) -> ir.Value:
    """Emit a pointer to the vector at `args`, which are an array and its indices."""
    array_type = argument_types[0]
    array = context.make_array(array_type)(context, builder, args[0])
    index = [
        context.cast(builder, value, value_type, types.intp)
        for value, value_type in zip(args[1:], argument_types[1:], strict=True)
    ]
    checks_bounds = context.enable_boundscheck and is_accessed
    if checks_bounds:
        last_lane = index[-1].type(vector_type.lane_count - 1)
        last_index = [*index[:-1], builder.add(index[-1], last_lane)]
        cgutils.get_item_pointer(context, builder, array_type, array, last_index, boundscheck=True)
    pointer = cgutils.get_item_pointer(
        context, builder, array_type, array, index, boundscheck=checks_bounds
    )
    return builder.bitcast(pointer, context.get_value_type(vector_type).as_pointer())


def emit_load(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
) -> ir.Value:
    """Emit an unaligned load of the signature's return type from an array and its indices."""
    address = _emit_address(context, builder, signature.args, args, signature.return_type)
    return builder.load(address, align=1)


@define_intrinsic(_infer_load_type, emit_load)
def load(array: np.ndarray, *index: int) -> Vector:
    """Load the vector that starts at `array[index]` and extends along the last axis."""
    return _view_lanes(array, index).copy()


@define_intrinsic(lambda array, *index: numba_types.VectorType(array.dtype, 2), emit_load)
def load_pair(array: np.ndarray, *index: int) -> Vector:
    """Load a vector of two lanes."""
    return load(array, *index)[:2]


def _infer_half_type(array_type: types.Array, *index_types: types.Type) -> numba_types.VectorType:
    return numba_types.VectorType(array_type.dtype, _infer_load_type(array_type).lane_count // 2)


@define_intrinsic(_infer_half_type, emit_load)
def load_half(array: np.ndarray, *index: int) -> Vector:
    """Load the first half of the vector that `load` would."""
    return load(array, *index)[: _get_lane_count(array.itemsize) // 2]


def _emit_load_widened(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
) -> ir.Value:
    bytes_type = numba_types.VectorType(types.uint8, WIDENED_VECTOR_WIDTH)
    address = _emit_address(context, builder, signature.args, args, bytes_type)
    narrow = builder.load(address, align=1)
    return builder.zext(narrow, context.get_value_type(signature.return_type))


@define_intrinsic(
    lambda array, index: numba_types.VectorType(types.uint16, WIDENED_VECTOR_WIDTH),
    _emit_load_widened,
)
def load_widened(array: np.ndarray, index: int) -> Vector:
    """Load WIDENED_VECTOR_WIDTH bytes as lanes of uint16."""
    return array[index : index + WIDENED_VECTOR_WIDTH].astype(np.uint16)


def _emit_store(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
) -> ir.Value:
    value_type, array_type = signature.args[:2]
    vector_type = (
        value_type
        if isinstance(value_type, numba_types.VectorType)
        else _infer_load_type(array_type)
    )
    vector = emit_conversion(context, builder, args[0], value_type, vector_type)
    address = _emit_address(context, builder, signature.args[1:], args[1:], vector_type)
    builder.store(vector, address, align=1)
    return context.get_dummy_value()


@define_intrinsic(lambda *argument_types: types.none, _emit_store)
def store(vector: Vector, array: np.ndarray, *index: int) -> None:
    """Store `vector` where `load` would read it. A scalar is broadcast."""
    _view_lanes(array, index)[: np.size(vector) if np.ndim(vector) else None] = vector


def _emit_prefetch(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
) -> ir.Value:
    element_type = numba_types.VectorType(signature.args[0].dtype, 1)
    address = _emit_address(context, builder, signature.args, args, element_type, is_accessed=False)
    read_access = cgutils.int32_t(0)
    highest_locality = cgutils.int32_t(3)
    data_cache = cgutils.int32_t(1)
    byte_address = builder.bitcast(address, cgutils.voidptr_t)
    operands = [byte_address, read_access, highest_locality, data_cache]
    function_type = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
    builder.call(function, operands)
    return context.get_dummy_value()


@define_intrinsic(lambda *argument_types: types.none, _emit_prefetch)
def prefetch(array: np.ndarray, *index: int) -> None:
    """Start loading `array[index]` into the cache. An index out of bounds is harmless."""


# Lane-wise operations


def _emit_broadcast(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
) -> ir.Value:
    return emit_conversion(context, builder, args[0], signature.args[0], signature.return_type)


@define_intrinsic(
    lambda number: numba_types.VectorType(find_common_type(number), VECTOR_WIDTH), _emit_broadcast
)
def broadcast(number: float) -> Vector:
    """Return a vector with `number` in every lane."""
    return np.full(VECTOR_WIDTH, number)


def _infer_where_type(mask: types.Type, if_true: types.Type, if_false: types.Type) -> types.Type:
    common_type = find_common_type(if_true, if_false)
    if isinstance(common_type, numba_types.VectorType):
        return common_type
    return replace_lane_type(mask, common_type)


def _emit_where(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
) -> ir.Value:
    if_true = emit_conversion(context, builder, args[1], signature.args[1], signature.return_type)
    if_false = emit_conversion(context, builder, args[2], signature.args[2], signature.return_type)
    return builder.select(args[0], if_true, if_false)


@define_intrinsic(_infer_where_type, _emit_where)
def where(mask: Vector, if_true: Vector, if_false: Vector) -> Vector:
    """Select `if_true` where `mask` is true and `if_false` elsewhere, without a branch."""
    return np.where(mask, if_true, if_false)


def _emit_combination(
    symbol: str, builder: ir.IRBuilder, lane_type: types.Type, left: ir.Value, right: ir.Value
) -> ir.Value:
    """Emit a sum, a bitwise or, or the operand that wins the comparison `symbol`."""
    if symbol == "+":
        return (builder.fadd if isinstance(lane_type, types.Float) else builder.add)(left, right)
    if symbol == "|":
        return builder.or_(left, right)
    return builder.select(emit_comparison(builder, symbol, lane_type, left, right), left, right)


def _emit_extremum(
    symbol: str, context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
) -> ir.Value:
    left, right = promote_operands(context, builder, signature, args)
    return _emit_combination(symbol, builder, get_lane_type(signature.return_type), left, right)


@define_intrinsic(find_common_type, partial(_emit_extremum, ">"))
def maximum(left: Vector, right: Vector) -> Vector:
    """Return the larger value in each lane; `right` where either is NaN."""
    return np.where(left > right, left, right)


@define_intrinsic(find_common_type, partial(_emit_extremum, "<"))
def minimum(left: Vector, right: Vector) -> Vector:
    """Return the smaller value in each lane; `right` where either is NaN."""
    return np.where(left < right, left, right)


def _emit_multiply_add(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
) -> ir.Value:
    operands = promote_operands(context, builder, signature, args)
    return call_llvm_intrinsic(builder, "fmuladd", operands[0].type, *operands)


@define_intrinsic(find_common_type, _emit_multiply_add)
def multiply_add(left: Vector, right: Vector, addend: Vector) -> Vector:
    """Return `left * right + addend`, fused if the processor has FMA."""
    return left * right + addend


def _emit_rint(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
) -> ir.Value:
    return call_llvm_intrinsic(builder, "rint", args[0].type, args[0])


@define_intrinsic(find_common_type, _emit_rint)
def rint(number: Vector) -> Vector:
    """Round to the nearest integer, as a float."""
    return np.rint(number)


@define_intrinsic(
    find_common_type,
    lambda context, builder, signature, args: call_llvm_intrinsic(
        builder, "fabs", args[0].type, args[0]
    ),
)
def absolute(number: Vector) -> Vector:
    """Return the absolute value of a float."""
    return np.abs(number)


def _emit_to_float(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
) -> ir.Value:
    is_float = isinstance(get_lane_type(signature.args[0]), types.Float)
    convert = builder.fpext if is_float else builder.sitofp
    return convert(args[0], context.get_value_type(signature.return_type))


@define_intrinsic(lambda integer: replace_lane_type(integer, types.float32), _emit_to_float)
def to_float32(integer: Vector) -> Vector:
    """Convert 32-bit integers to float32, of which a register holds eight."""
    return np.asarray(integer, np.float32)


@define_intrinsic(lambda number: replace_lane_type(number, types.float64), _emit_to_float)
def to_float64(number: Vector) -> Vector:
    """Convert 32-bit integers, or floats, to float64."""
    return np.asarray(number, np.float64)


@define_intrinsic(
    lambda words: replace_lane_type(words, types.uint8),
    lambda context, builder, signature, args: builder.trunc(
        args[0], context.get_value_type(signature.return_type)
    ),
)
def to_low_bytes(words: Vector) -> Vector:
    """Return the lowest byte of each integer."""
    return np.asarray(words).astype(np.uint8)


def _emit_bitcast(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
) -> ir.Value:
    return builder.bitcast(args[0], context.get_value_type(signature.return_type))


@define_intrinsic(lambda number: replace_lane_type(number, types.int64), _emit_bitcast)
def float_to_bits(number: Vector) -> Vector:
    """Reinterpret float64 as int64."""
    return np.asarray(number, np.float64).view(np.int64)


@define_intrinsic(lambda number: replace_lane_type(number, types.int32), _emit_bitcast)
def float32_to_bits(number: Vector) -> Vector:
    """Reinterpret float32 as int32."""
    return np.asarray(number, np.float32).view(np.int32)


@define_intrinsic(lambda word: replace_lane_type(word, types.float64), _emit_bitcast)
def bits_to_float(word: Vector) -> Vector:
    """Reinterpret int64 as float64."""
    return np.asarray(word, np.int64).view(np.float64)


# Operations across lanes


def _emit_reduction(
    symbol: str, context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
) -> ir.Value:
    (vector,) = args
    lane_count = signature.args[0].lane_count
    while lane_count > 1:  # tree reduction
        lane_count //= 2
        low = emit_shuffle(builder, vector, vector, range(lane_count))
        high = emit_shuffle(builder, vector, vector, range(lane_count, 2 * lane_count))
        vector = _emit_combination(symbol, builder, signature.return_type, low, high)
    return builder.extract_element(vector, cgutils.int32_t(0))


@define_intrinsic(get_lane_type, partial(_emit_reduction, "|"))
def reduce_or(vector: Vector) -> Any:
    """Return the bitwise or of the lanes."""
    return np.bitwise_or.reduce(vector)


@define_intrinsic(get_lane_type, partial(_emit_reduction, "+"))
def sum_lanes(vector: Vector) -> Any:
    """Return the sum of the lanes, in an order that does not depend on the processor."""
    return vector.sum()


@define_intrinsic(get_lane_type, partial(_emit_reduction, ">"))
def reduce_max(vector: Vector) -> Any:
    """Return the largest lane."""
    return vector.max()


@define_intrinsic(get_lane_type, partial(_emit_reduction, "<"))
def reduce_min(vector: Vector) -> Any:
    """Return the smallest lane."""
    return vector.min()


def _emit_prefix_sum(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
) -> ir.Value:
    (vector,) = args
    lanes = range(VECTOR_WIDTH)
    mask_type = ir.VectorType(ir.IntType(1), VECTOR_WIDTH)
    add = builder.fadd if signature.return_type.dtype == types.float64 else builder.add
    # Hillis–Steele scan. It rotates and masks, since for a shift that fills with zeros LLVM
    # selects an instruction that stalls on AMD processors.
    for distance in (1, 2, 4):
        source_lanes = [(lane - distance) % VECTOR_WIDTH for lane in lanes]
        rotated = emit_shuffle(builder, vector, vector, source_lanes)
        has_predecessor = ir.Constant(mask_type, [lane >= distance for lane in lanes])
        vector = builder.select(has_predecessor, add(vector, rotated), vector)
    return vector


@define_intrinsic(find_common_type, _emit_prefix_sum)
def prefix_sum(vector: Vector) -> Vector:
    """Return the inclusive prefix sum of the lanes."""
    return np.cumsum(vector)


def _emit_to_bitmask(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
) -> ir.Value:
    lane_count = signature.args[0].lane_count
    bitmask = builder.bitcast(args[0], ir.IntType(lane_count))
    return bitmask if lane_count == 64 else builder.zext(bitmask, ir.IntType(64))


@define_intrinsic(lambda mask: types.int64, _emit_to_bitmask)
def to_bitmask(mask: Vector) -> int:
    """Return an integer whose bit i is set if lane i of `mask` is true."""
    return sum(1 << int(lane) for lane in np.flatnonzero(mask))


def _infer_pair_type(first: numba_types.VectorType, second: numba_types.VectorType) -> types.Type:
    return types.UniTuple(first, 2)


def _emit_permutation(
    source_lanes: list[int],
    context: Context,
    builder: ir.IRBuilder,
    signature: Signature,
    args: list[ir.Value],
) -> ir.Value:
    """Emit a permutation of the 16 lanes of two vectors."""
    first = emit_shuffle(builder, args[0], args[1], source_lanes[:VECTOR_WIDTH])
    second = emit_shuffle(builder, args[0], args[1], source_lanes[VECTOR_WIDTH:])
    return context.make_tuple(builder, signature.return_type, [first, second])


_DEINTERLEAVED_LANES = np.arange(2 * VECTOR_WIDTH).reshape(VECTOR_WIDTH, 2).T.ravel().tolist()
INTERLEAVED_LANES = np.arange(2 * VECTOR_WIDTH).reshape(2, VECTOR_WIDTH).T.ravel().tolist()


@define_intrinsic(_infer_pair_type, partial(_emit_permutation, _DEINTERLEAVED_LANES))
def deinterleave(first: Vector, second: Vector) -> tuple[Vector, Vector]:
    """Return the even lanes and the odd lanes of `first` followed by `second`."""
    return np.append(first[::2], second[::2]), np.append(first[1::2], second[1::2])


@define_intrinsic(_infer_pair_type, partial(_emit_permutation, INTERLEAVED_LANES))
def interleave(even_lanes: Vector, odd_lanes: Vector) -> tuple[Vector, Vector]:
    """Return the two vectors that `deinterleave` maps to `even_lanes` and `odd_lanes`."""
    lanes = np.column_stack([even_lanes, odd_lanes]).ravel()
    return lanes[:VECTOR_WIDTH], lanes[VECTOR_WIDTH:]
