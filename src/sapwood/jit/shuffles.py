"""Shuffles of, or within, the 128-bit halves of a register, which every processor does fast."""

import numpy as np

from sapwood.jit.deferred import cgutils, ir, numba_types, types
from sapwood.jit.intrinsics import Context, Signature, define_intrinsic
from sapwood.jit.simd import VECTOR_WIDTH, Vector
from sapwood.jit.targets import get_target
from sapwood.jit.vector_type import emit_shuffle

BYTE_BITSET_WORDS = 4  # a bit for each value of a byte
_TABLE_BYTES = 16
_REGISTER_BYTES = 32
# The patterns of x86's `shufps`: the even or the odd lanes of each half of two vectors.
EVEN_LANES = [0, 2, 8, 10, 4, 6, 12, 14]
ODD_LANES = [lane + 1 for lane in EVEN_LANES]
_TRANSPOSED_CELLS = [0, 2, 4, 6, 1, 3, 5, 7]


def _emit_transpose(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
) -> ir.Value:
    register_type = ir.VectorType(ir.IntType(32), VECTOR_WIDTH)
    registers = [
        builder.bitcast(emit_shuffle(builder, vector, vector, lanes), register_type)
        for vector in args
        for lanes in (range(4), range(4, 8))
    ]
    low_words, high_words = (
        [emit_shuffle(builder, registers[index], registers[index + 1], lanes) for index in (0, 2)]
        for lanes in (EVEN_LANES, ODD_LANES)
    )
    words = [
        emit_shuffle(builder, first, second, lanes)
        for lanes in (EVEN_LANES, ODD_LANES)
        for first, second in (low_words, high_words)
    ]
    return context.make_tuple(builder, signature.return_type, words)


@define_intrinsic(
    lambda first, second: types.UniTuple(numba_types.VectorType(types.int32, VECTOR_WIDTH), 4),
    _emit_transpose,
)
def transpose_cells(first: Vector, second: Vector) -> tuple[Vector, ...]:
    """Return each 32-bit word of the eight 128-bit cells in two vectors, as a vector of int32.

    The lanes hold the even cells, then the odd ones.
    """
    return tuple(np.append(first, second).view(np.int32).reshape(-1, 4)[_TRANSPOSED_CELLS].T)


@define_intrinsic(
    lambda first, second: first,
    lambda context, builder, signature, args: emit_shuffle(builder, args[0], args[1], range(2, 6)),
)
def select_middle_cells(first: Vector, second: Vector) -> Vector:
    """Return the last 128-bit cell of `first` and the first of `second`; each holds two cells."""
    return np.append(first[2:], second[:2])


def _emit_table_lookup(builder: ir.IRBuilder, table: ir.Value, indices: ir.Value) -> ir.Value:
    """Emit `table[indices & 15]` for 32 indices, with zero where an index has its top bit set."""
    if "avx2" in get_target().enabled_features:
        function_type = ir.FunctionType(indices.type, [indices.type, indices.type])
        name = "llvm.x86.avx2.pshuf.b"
        function = cgutils.get_or_insert_function(builder.module, function_type, name)
        tables = emit_shuffle(builder, table, table, range(_REGISTER_BYTES))
        return builder.call(function, [tables, indices])
    zeros = ir.Constant(indices.type, None)
    low_bits = builder.and_(indices, ir.Constant(indices.type, _TABLE_BYTES - 1))
    result = zeros
    for lane in map(cgutils.int32_t, range(_REGISTER_BYTES)):
        element = builder.extract_element(table, builder.extract_element(low_bits, lane))
        result = builder.insert_element(result, element, lane)
    return builder.select(builder.icmp_signed("<", indices, zeros), zeros, result)


def _emit_match_bytes(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
) -> ir.Value:
    words = context.make_array(signature.args[0])(context, builder, args[0]).data
    table_type = ir.VectorType(ir.IntType(8), _TABLE_BYTES)
    tables = builder.bitcast(words, table_type.as_pointer())
    low_table, high_table = (
        builder.load(builder.gep(tables, [cgutils.int32_t(index)]), align=1) for index in range(2)
    )
    bit_table = ir.Constant(table_type, [1 << (index % 8) for index in range(_TABLE_BYTES)])
    matches = []
    for start in (0, _REGISTER_BYTES):
        values = emit_shuffle(builder, args[1], args[1], range(start, start + _REGISTER_BYTES))
        top_bit = ir.Constant(values.type, 0x80)
        # The value's top bit chooses the table, and its next four the byte.
        byte_indices = builder.lshr(values, ir.Constant(values.type, 3))
        byte_indices = builder.or_(byte_indices, builder.and_(values, top_bit))
        bitset_bytes = builder.or_(
            _emit_table_lookup(builder, low_table, byte_indices),
            _emit_table_lookup(builder, high_table, builder.xor(byte_indices, top_bit)),
        )
        bit_indices = builder.and_(values, ir.Constant(values.type, 7))
        bits = _emit_table_lookup(builder, bit_table, bit_indices)
        matches.append(builder.icmp_unsigned("==", builder.and_(bitset_bytes, bits), bits))
    return emit_shuffle(builder, matches[0], matches[1], range(2 * _REGISTER_BYTES))


@define_intrinsic(
    lambda bitset, values: numba_types.VectorType(types.boolean, values.lane_count),
    _emit_match_bytes,
)
def match_bytes(bitset: np.ndarray, values: Vector) -> Vector:
    """Return which lanes of a byte vector are in `bitset`, of BYTE_BITSET_WORDS int64 words."""
    return np.unpackbits(bitset[:BYTE_BITSET_WORDS].view(np.uint8), bitorder="little")[values] != 0
