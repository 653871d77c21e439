"""Stream compaction: storing the selected lanes of a vector contiguously, to partition rows.

Only AVX-512 has a compress instruction, and LLVM's fallback is slow. Elsewhere a lookup table gives
the permutation for each bitmask. The full vector is stored wherever the buffer is long enough;
elsewhere, loads and stores are masked.
"""

import numpy as np

from sapwood.jit.decorators import inline
from sapwood.jit.deferred import cgutils, ir, numba_types, types
from sapwood.jit.intrinsics import (
    Context,
    Signature,
    call_llvm_intrinsic,
    define_intrinsic,
    popcount,
    to_unsigned,
)
from sapwood.jit.simd import INTERLEAVED_LANES, VECTOR_WIDTH, Vector, load, store
from sapwood.jit.targets import get_target
from sapwood.jit.vector_type import emit_conversion, emit_shuffle

LANE_INDICES = np.arange(VECTOR_WIDTH, dtype=np.int32)
_ALL_LANES_BITMASK = (1 << VECTOR_WIDTH) - 1
_IS_LANE_SELECTED = (np.arange(_ALL_LANES_BITMASK + 1)[:, None] >> LANE_INDICES) & 1
# [bitmask, lane]: the permutation that moves the selected lanes to the front, in order.
_PERMUTATIONS = np.argsort(-_IS_LANE_SELECTED, axis=1, kind="stable").astype(np.int32)


def _emit_vpermd(builder: ir.IRBuilder, vector: ir.Value, permutation: ir.Value) -> ir.Value:
    function_type = ir.FunctionType(vector.type, [vector.type, permutation.type])
    function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.x86.avx2.permd")
    return builder.call(function, [vector, permutation])


def _emit_compress(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
) -> ir.Value:
    vector, bitmask, permutation = args
    cpu_features = get_target().enabled_features
    if "avx512vl" in cpu_features:
        mask_bits = builder.trunc(bitmask, ir.IntType(VECTOR_WIDTH))
        mask = builder.bitcast(mask_bits, ir.VectorType(ir.IntType(1), VECTOR_WIDTH))
        return call_llvm_intrinsic(
            builder, "experimental.vector.compress", vector.type, vector, mask, vector
        )
    # LLVM would compile the portable code below to a round trip through the stack, not to vpermd.
    if "avx2" in cpu_features:
        if vector.type == permutation.type:
            return _emit_vpermd(builder, vector, permutation)
        # The low and the high halves of 64-bit lanes are permuted separately.
        halves = builder.bitcast(vector, ir.VectorType(cgutils.int32_t, 2 * VECTOR_WIDTH))
        low, high = (
            _emit_vpermd(builder, emit_shuffle(builder, halves, halves, lanes), permutation)
            for lanes in (range(0, 2 * VECTOR_WIDTH, 2), range(1, 2 * VECTOR_WIDTH, 2))
        )
        return builder.bitcast(emit_shuffle(builder, low, high, INTERLEAVED_LANES), vector.type)
    compressed = vector
    for lane in map(ir.IntType(32), range(VECTOR_WIDTH)):
        source_lane = builder.extract_element(permutation, lane)
        element = builder.extract_element(vector, source_lane)
        compressed = builder.insert_element(compressed, element, lane)
    return compressed


@define_intrinsic(lambda vector, bitmask, permutation: vector, _emit_compress)
def _permute_selected_lanes(vector: Vector, bitmask: int, permutation: Vector) -> Vector:
    """Move the selected lanes to the front. `bitmask` and `permutation` select the same lanes."""
    return vector[permutation]


def _emit_masked_store(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
) -> ir.Value:
    mask, vector, array_value, start = args
    array = context.make_array(signature.args[2])(context, builder, array_value)
    address = builder.bitcast(builder.gep(array.data, [start]), vector.type.as_pointer())
    alignment = ir.IntType(32)(1)
    call_llvm_intrinsic(builder, "masked.store", ir.VoidType(), vector, address, alignment, mask)
    return context.get_dummy_value()


@define_intrinsic(lambda *argument_types: types.none, _emit_masked_store)
def _store_masked(mask: Vector, vector: Vector, array: np.ndarray, start: int) -> None:
    """Store only the lanes where `mask` is true. This is slow on most processors."""
    array[start + np.flatnonzero(mask)] = vector[mask]


def _emit_masked_load(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
) -> ir.Value:
    mask, array_value, start, padding = args
    vector_type = signature.return_type
    padding = emit_conversion(context, builder, padding, signature.args[3], vector_type)
    array = context.make_array(signature.args[1])(context, builder, array_value)
    address = builder.bitcast(builder.gep(array.data, [start]), padding.type.as_pointer())
    operands = [address, cgutils.int32_t(1), mask, padding]
    name = f"llvm.masked.load.v{VECTOR_WIDTH}{padding.type.element.intrinsic_name}.p0"
    function_type = ir.FunctionType(padding.type, [operand.type for operand in operands])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, function_type, name), operands
    )


@define_intrinsic(
    lambda mask, array, start, padding: numba_types.VectorType(array.dtype, VECTOR_WIDTH),
    _emit_masked_load,
)
def _load_masked(mask: Vector, array: np.ndarray, start: int, padding: float) -> Vector:
    """Load only the lanes where `mask` is true, and fill the others with `padding`."""
    vector = np.full(VECTOR_WIDTH, padding, array.dtype)
    vector[mask] = array[start + np.flatnonzero(mask)]
    return vector


@inline
def copy_padded(
    source: np.ndarray, start: int, stop: int, target: np.ndarray, padding: float
) -> None:
    """Copy `source[start:stop]` to `target[0:]`, and fill the last vector with `padding`."""
    count = stop - start
    tail = count & -VECTOR_WIDTH
    for index in range(0, tail, VECTOR_WIDTH):
        store(load(source, start + index), target, index)
    is_inside = load(LANE_INDICES, 0) < count - tail
    store(_load_masked(is_inside, source, start + tail, padding), target, tail)


@inline
def store_until(vector: Vector, array: np.ndarray, start: int, stop: int) -> None:
    """Store `vector` at `array[start:]`, leaving `array[stop:]` unchanged."""
    if start + VECTOR_WIDTH <= stop:
        store(vector, array, start)
    else:
        _store_masked(load(LANE_INDICES, 0) < stop - start, vector, array, start)


@inline
def compress_lanes(vector: Vector, bitmask: int) -> Vector:
    """Move the lanes that `bitmask` selects to the front, and fill the others with any lanes."""
    return _permute_selected_lanes(vector, bitmask, list_selected_lanes(bitmask))


@inline
def compress_store(bitmask: int, vector: Vector, array: np.ndarray, start: int, stop: int) -> int:
    """Store the lanes that `bitmask` selects contiguously from `start`, and return their end.

    The elements between that end and `stop` may be overwritten.
    """
    bitmask &= _ALL_LANES_BITMASK
    if start + VECTOR_WIDTH <= stop or bitmask:  # a lopsided partition spares masked stores
        store_until(compress_lanes(vector, bitmask), array, start, stop)
    return start + popcount(bitmask)


@inline
def list_selected_lanes(bitmask: int) -> Vector:
    """Return the indices of the lanes that `bitmask` selects, followed by those of the others."""
    return load(_PERMUTATIONS, to_unsigned(bitmask & _ALL_LANES_BITMASK), 0)
