"""Table lookups for eight indices, which are the low 32 or 16 bits of consecutive words.

They compile to scalar loads, since gather instructions are no faster on most processors.
"""

from functools import partial

import numpy as np

from sapwood.jit.deferred import cgutils, ir, numba_types, types
from sapwood.jit.intrinsics import Context, Signature, define_intrinsic
from sapwood.jit.shuffles import EVEN_LANES, ODD_LANES
from sapwood.jit.simd import VECTOR_WIDTH, Vector, emit_load
from sapwood.jit.vector_type import emit_shuffle

INDEX_BITS = 16
INDEX_MASK = (1 << INDEX_BITS) - 1


def _emit_lookups(
    context: Context,
    builder: ir.IRBuilder,
    signature: Signature,
    args: list[ir.Value],
    index_bits: int,
    lane_count: int,
) -> list[ir.Value]:
    """Emit a load of `lane_count` elements at each index. `args` are table, words and start."""
    table_type, words_type, start_type = signature.args[:3]
    table, words, start = args[:3]
    word_signature = numba_types.VectorType(words_type.dtype, 1)(words_type, types.intp)
    index_type = types.Integer.from_bitwidth(index_bits, signed=False)
    entry_signature = numba_types.VectorType(table_type.dtype, lane_count)(table_type, index_type)
    start = context.cast(builder, start, start_type, types.intp)
    entries = []
    for lane in range(VECTOR_WIDTH):
        position = builder.add(start, start.type(lane))
        word = emit_load(context, builder, word_signature, [words, position])
        word = builder.extract_element(word, cgutils.int32_t(0))
        index = builder.trunc(word, ir.IntType(index_bits))
        entries.append(emit_load(context, builder, entry_signature, [table, index]))
    return entries


def _emit_gather(
    index_bits: int,
    context: Context,
    builder: ir.IRBuilder,
    signature: Signature,
    args: list[ir.Value],
) -> ir.Value:
    vector = ir.Constant(context.get_value_type(signature.return_type), None)
    for lane, entry in enumerate(_emit_lookups(context, builder, signature, args, index_bits, 1)):
        element = builder.extract_element(entry, cgutils.int32_t(0))
        vector = builder.insert_element(vector, element, cgutils.int32_t(lane))
    return vector


def _infer_gather_type(table: types.Array, words: types.Array, start: types.Type) -> types.Type:
    return numba_types.VectorType(table.dtype, VECTOR_WIDTH)


@define_intrinsic(_infer_gather_type, partial(_emit_gather, 32))
def gather(table: np.ndarray, indices: np.ndarray, start: int) -> Vector:
    """Return the elements of `table` at the low 32 bits of `indices[start : start + 8]`."""
    return table[indices[start : start + VECTOR_WIDTH].astype(np.uint32)]


@define_intrinsic(_infer_gather_type, partial(_emit_gather, INDEX_BITS))
def gather_by_low_halves(table: np.ndarray, words: np.ndarray, start: int) -> Vector:
    """Return the elements of `table` at the low halves of `words[start : start + 8]`."""
    return table[words[start : start + VECTOR_WIDTH] & INDEX_MASK]


def _emit_gather_pairs(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
) -> ir.Value:
    pairs = _emit_lookups(context, builder, signature, args, 32, 2)
    # Each register takes pairs that are two apart, so that no later shuffle crosses its halves.
    registers = [emit_shuffle(builder, pairs[i], pairs[i + 2], range(4)) for i in (0, 1, 4, 5)]
    vectors = []
    for lanes in ([0, 4, 2, 6], [1, 5, 3, 7]):
        low, high = (emit_shuffle(builder, registers[i], registers[i + 1], lanes) for i in (0, 2))
        vectors.append(emit_shuffle(builder, low, high, range(VECTOR_WIDTH)))
    return context.make_tuple(builder, signature.return_type, vectors)


@define_intrinsic(
    lambda *argument_types: types.UniTuple(_infer_gather_type(*argument_types), 2),
    _emit_gather_pairs,
)
def gather_pairs(table: np.ndarray, indices: np.ndarray, start: int) -> tuple[Vector, Vector]:
    """Return what `gather` does for a table of 64-bit elements, and the elements after those."""
    return gather(table, indices, start), gather(table[1:], indices, start)


def _emit_accumulate_pairs(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
) -> ir.Value:
    total = args[3]
    totals = []
    for entry in _emit_lookups(context, builder, signature, args, INDEX_BITS, 2):
        total = builder.add(total, entry)
        totals.append(total)
    pairs = [emit_shuffle(builder, totals[lane], totals[lane + 1], [0, 2]) for lane in (0, 2, 4, 6)]
    halves_type = ir.VectorType(cgutils.int32_t, VECTOR_WIDTH)
    first, second = (
        builder.bitcast(
            emit_shuffle(builder, pairs[index], pairs[index + 2], range(4)), halves_type
        )
        for index in range(2)
    )
    low_halves = emit_shuffle(builder, first, second, EVEN_LANES)
    high_halves = emit_shuffle(builder, first, second, ODD_LANES)
    return context.make_tuple(builder, signature.return_type, [low_halves, high_halves, total])


def _infer_accumulation_type(
    table: types.Array, words: types.Array, start: types.Type, total: types.Type
) -> types.Type:
    halves = numba_types.VectorType(types.int32, VECTOR_WIDTH)
    return types.Tuple([halves, halves, total])


@define_intrinsic(_infer_accumulation_type, _emit_accumulate_pairs)
def accumulate_pairs(
    table: np.ndarray, words: np.ndarray, start: int, total: Vector
) -> tuple[Vector, Vector, Vector]:
    """Add the int64 elements that `gather_by_low_halves` returns to `total`, one after another.

    Returns the low and the high 32 bits of the eight running sums, and the new total. `total` has
    two lanes so that it stays in a vector register; only the first counts, and `table` needs one
    element of padding for the second.
    """
    totals = total[0] + np.cumsum(gather_by_low_halves(table, words, start))
    return totals.astype(np.int32), (totals >> 32).astype(np.int32), totals[[-1, -1]]
