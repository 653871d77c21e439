"""Traversal of packed trees.

The traversals of up to 256 pairs of row and tree are interleaved, and each step is branchless, so
the processor overlaps their cache misses and mispredicts nothing.
"""

from typing import NamedTuple

import numpy as np

from sapwood.data.keys import MISSING, KeyBlock
from sapwood.jit.compress import compress_lanes
from sapwood.jit.decorators import Record, inline, kernel
from sapwood.jit.gather import gather, gather_pairs
from sapwood.jit.intrinsics import mask_low_bits, popcount, skip_elements, to_signed, to_unsigned
from sapwood.jit.simd import (
    VECTOR_WIDTH,
    Vector,
    bits_to_float,
    load,
    maximum,
    minimum,
    prefetch,
    store,
    to_bitmask,
    where,
)
from sapwood.model.nodes import ALL_BRANCHES
from sapwood.predict.hash_set import BUCKET_SIZE, EMPTY_SET, has_member
from sapwood.predict.packed import (
    ANY_SPLITS,
    BITSET,
    FRACTIONAL,
    HASH_SET,
    IS_BITSET,
    IS_RARE,
    IS_SPLIT,
    KIND_BITS,
    KIND_MASK,
    LEAF_NODE,
    THRESHOLDS_ONLY,
    PackedModel,
)
from sapwood.predict.route import find_route

NO_RAW_PREDICTIONS = np.empty((0, 0))
NO_LEAVES = np.empty((0, 0), np.uint32)

_MAX_CURSORS = 256
_STEPS_PER_COMPACTION = 4
_NODES_PER_LINE = 4
_MAX_PREFETCHED_NODES_PER_ROW = 16
# A cursor is one traversal in progress. From the lowest bits, it holds twice the index of its node,
# which is that node's first word, its row in the batch, and its own index in the batch.
_LOW_HALF = (1 << 32) - 1
_ROW_SHIFT = 32
_ROW_MASK = _MAX_CURSORS - 1
_BATCH_INDEX_SHIFT = 48
# The buffers: cursors; their nodes' two words and their keys' offsets; leaves by batch index.
_BUFFER_COUNT = 6
_ACTIVE, _FINISHED, _VALUES, _LINKS, _KEY_OFFSETS, _LEAVES = range(_BUFFER_COUNT)


class _TraversalBuffers(NamedTuple):
    """The outputs, and the scratch space of one thread."""

    raw_predictions: np.ndarray  # [row, output], added to; skipped if it has no rows
    leaves: np.ndarray  # [row, tree]: the packed node reached; skipped if it has no rows
    node_words: np.ndarray  # a view of `PackedModel.nodes`: `value`, then `next << 32 | tag`
    cursors: np.ndarray  # [buffer, cursor]


@inline
def _find_inline_branch(tag: Vector, value: Vector, key: Vector, has_bitsets: bool) -> Vector:
    """Return the branch at a threshold or an inline bitset, and 0 at a leaf. It has no jump."""
    branch = where(key == MISSING, tag >> 1, where(key > value, 1, 0))  # the bit of IS_VARIANT
    if has_bitsets:
        branch = where((tag & IS_BITSET) == 0, branch, value >> ((maximum(key, -1) + 1) & 63))
    return branch & tag & IS_SPLIT


@inline
def _find_packed_branch(packed: PackedModel, node: Record, key: int) -> int:
    """Return the branch of `key` at any kind of node: ALL_BRANCHES for a fractional instance."""
    kind = node.tag & KIND_MASK
    if kind & IS_RARE:
        if kind == FRACTIONAL:
            return ALL_BRANCHES if key == MISSING else to_signed(key > node.value)
        header = packed.routes[node.value]
        start = node.value + 1
        return find_route(packed.routes, start, start + header.code, key, to_signed(header.branch))
    # Evaluate all common kinds and select one result, since the kind is unpredictable.
    bit = maximum(key, -1) + 1
    word_index = where(kind == BITSET, node.value + (bit >> 6), 0)
    word = where(kind == BITSET, packed.bitset_words[to_unsigned(word_index)], node.value)
    branch = _find_inline_branch(kind, word, key, True)
    if len(packed.slots) > BUCKET_SIZE:
        handle = where(kind == HASH_SET, node.value >> 1, EMPTY_SET)
        is_member = has_member(packed.slots, handle, bit)
        return where(kind == HASH_SET, (node.value & 1) ^ is_member, branch)
    return branch


@inline
def _advance_each_cursor(packed: PackedModel, block: KeyBlock, cursors: np.ndarray) -> None:
    """Move each cursor to its child, through any kind of split."""
    for index in range(len(cursors)):
        cursor = cursors[index]
        node = packed.nodes[to_unsigned((cursor & _LOW_HALF) >> 1)]
        row_offset = ((cursor >> _ROW_SHIFT) & _ROW_MASK) * block.row_step
        key = block.keys[to_unsigned(row_offset + (node.tag >> KIND_BITS) * block.column_step)]
        child = node.next + _find_packed_branch(packed, node, key)
        prefetch(packed.nodes, to_unsigned(child))
        cursors[index] = (cursor & ~_LOW_HALF) | (child << 1)


@inline
def _advance_vectors(
    block: KeyBlock, buffers: _TraversalBuffers, cursor_count: int, has_bitsets: bool
) -> None:
    """Move eight cursors at a time to their children, through thresholds and inline bitsets.

    Each of the two dependent loads has a loop of its own, which keeps more of them in flight.
    """
    cursors = buffers.cursors[_ACTIVE]
    key_offsets = buffers.cursors[_KEY_OFFSETS]
    # Factors of 32 bits need only one instruction.
    row_step, column_step = block.row_step & _LOW_HALF, block.column_step & _LOW_HALF
    for start in range(0, cursor_count, VECTOR_WIDTH):
        values, links = gather_pairs(buffers.node_words, cursors, start)
        rows = (load(cursors, start) >> _ROW_SHIFT) & _ROW_MASK
        store(
            rows * row_step + ((links & _LOW_HALF) >> KIND_BITS) * column_step, key_offsets, start
        )
        store(values, buffers.cursors, _VALUES, start)
        store(links, buffers.cursors, _LINKS, start)
    for start in range(0, cursor_count, VECTOR_WIDTH):
        links = load(buffers.cursors, _LINKS, start)
        keys = gather(block.keys, key_offsets, start)
        branches = _find_inline_branch(
            links, load(buffers.cursors, _VALUES, start), keys, has_bitsets
        )
        children = ((links >> 32) & _LOW_HALF) + branches
        store((load(cursors, start) & ~_LOW_HALF) | (children << 1), cursors, start)


@inline
def _advance_to_leaves(
    packed: PackedModel, block: KeyBlock, buffers: _TraversalBuffers, cursor_count: int
) -> None:
    """Advance the cursors in lockstep, and write the leaf of each to its index of _LEAVES."""
    active = buffers.cursors[_ACTIVE]
    finished = buffers.cursors[_FINISHED]
    finished_count = 0
    while cursor_count:
        store(active[0], active, cursor_count)  # pads the last vector
        for _ in range(minimum(_STEPS_PER_COMPACTION, packed.max_depth)):
            if packed.split_kinds == ANY_SPLITS:
                _advance_each_cursor(packed, block, active[:cursor_count])
            elif packed.split_kinds == THRESHOLDS_ONLY:  # a constant specializes each inlined copy
                _advance_vectors(block, buffers, cursor_count, False)
            else:
                _advance_vectors(block, buffers, cursor_count, True)
        active_count = 0
        for start in range(0, cursor_count, VECTOR_WIDTH):
            cursors = load(active, start)
            _, links = gather_pairs(buffers.node_words, active, start)
            valid_mask = mask_low_bits(minimum(cursor_count - start, VECTOR_WIDTH))
            leaf_mask = to_bitmask((links & IS_SPLIT) == 0) & valid_mask
            store(compress_lanes(cursors, leaf_mask), finished, finished_count)
            store(compress_lanes(cursors, ~leaf_mask), active, active_count)
            finished_count += popcount(leaf_mask)
            active_count += popcount(leaf_mask ^ valid_mask)
        cursor_count = active_count
    for cursor in finished[:finished_count]:
        leaf = to_unsigned((cursor & _LOW_HALF) >> 1)
        buffers.cursors[_LEAVES, to_unsigned(cursor >> _BATCH_INDEX_SHIFT)] = leaf
        if len(packed.entries):
            prefetch(packed.entries, to_unsigned(packed.nodes[leaf].value >> 32))


@inline
def _add_leaf_entries(
    packed: PackedModel, leaf: int, fraction: float, raw_predictions: np.ndarray, row: int
) -> None:
    """Add `fraction` times each entry of a leaf to `raw_predictions[row]`."""
    value = packed.nodes[to_unsigned(leaf)].value
    if not len(packed.entries):
        raw_predictions[to_unsigned(row), 0] += bits_to_float(value) * fraction
        return
    index = value >> 32
    while True:  # a `range` would cost more to set up than the usual single iteration
        entry = packed.entries[to_unsigned(index)]
        raw_predictions[to_unsigned(row), entry.output] += entry.value * fraction
        index += 1
        if index == value & mask_low_bits(32):
            return


@inline
def _prefetch_tree(packed: PackedModel, tree: int, row_count: int) -> None:
    """Stream a tree into the cache if the rows visit much of it, which avoids random misses."""
    start = packed.roots[tree]
    stop = packed.roots[tree + 1] if tree + 1 < len(packed.roots) else len(packed.nodes)
    if stop - start < _MAX_PREFETCHED_NODES_PER_ROW * row_count:
        for index in range(start, stop, _NODES_PER_LINE):
            prefetch(packed.nodes, to_unsigned(index))


@kernel
def _traverse_interleaved(packed: PackedModel, block: KeyBlock, buffers: _TraversalBuffers) -> None:
    """Traverse every tree. Trees are the outer loop, so each stays in cache for the block."""
    row_count = block.n_rows
    tree_count = len(packed.roots)
    trees_per_batch = maximum(1, _MAX_CURSORS // row_count)  # several, if there are few rows
    for tree_start in range(0, tree_count, trees_per_batch):
        tree_stop = minimum(tree_start + trees_per_batch, tree_count)
        _prefetch_tree(packed, tree_start, row_count)
        for row_start in range(0, row_count, _MAX_CURSORS):
            row_stop = minimum(row_start + _MAX_CURSORS, row_count)
            cursor_count = 0
            for tree in range(tree_start, tree_stop):
                root = packed.roots[tree] << 1
                for row in range(row_stop - row_start):
                    cursor = root | (row << _ROW_SHIFT) | (cursor_count << _BATCH_INDEX_SHIFT)
                    buffers.cursors[_ACTIVE, to_unsigned(cursor_count)] = cursor
                    cursor_count += 1
            keys = skip_elements(block.keys, row_start * block.row_step)
            batch = KeyBlock(keys, row_stop - row_start, block.row_step, block.column_step)
            _advance_to_leaves(packed, batch, buffers, cursor_count)
            batch_index = 0
            for tree in range(tree_start, tree_stop):
                for row in range(row_start, row_stop):
                    leaf = buffers.cursors[_LEAVES, to_unsigned(batch_index)]
                    batch_index += 1
                    if len(buffers.raw_predictions):
                        _add_leaf_entries(packed, leaf, 1.0, buffers.raw_predictions, row)
                    if len(buffers.leaves):
                        buffers.leaves[row, tree] = leaf


@kernel
def _traverse_fractional(
    packed: PackedModel,
    block: KeyBlock,
    buffers: _TraversalBuffers,
    node_stack: np.ndarray,
    fraction_stack: np.ndarray,
) -> None:
    """Traverse depth first, splitting a row into fractional instances at missing values (C4.5).

    The leaf recorded for a row is the one that its largest fraction reaches.
    """
    nodes = packed.nodes
    for row in range(block.n_rows):
        for tree in range(len(packed.roots)):
            node_stack[0] = packed.roots[tree]
            fraction_stack[0] = 1.0
            stack_size = 1
            max_fraction = 0.0
            while stack_size:
                stack_size -= 1
                node_index = node_stack[stack_size]
                fraction = fraction_stack[stack_size]
                node = nodes[node_index]
                if node.tag == LEAF_NODE:
                    if len(buffers.raw_predictions):
                        _add_leaf_entries(
                            packed, node_index, fraction, buffers.raw_predictions, row
                        )
                    if len(buffers.leaves) and fraction > max_fraction:
                        buffers.leaves[row, tree] = node_index
                        max_fraction = fraction
                    continue
                feature = to_signed(node.tag >> KIND_BITS)
                key = block.keys[row * block.row_step + feature * block.column_step]
                branch = _find_packed_branch(packed, node, key)
                if branch != ALL_BRANCHES:
                    node_stack[stack_size] = node.next + branch  # its fraction is unchanged
                    stack_size += 1
                    continue
                is_threshold = (node.tag & KIND_MASK) == FRACTIONAL
                child_count = 2 if is_threshold else packed.routes[node.value].code
                for child in range(node.next + child_count - 1, node.next - 1, -1):
                    node_stack[stack_size] = child
                    fraction_stack[stack_size] = fraction * packed.weight_fractions[child]
                    stack_size += packed.weight_fractions[child] > 0


def traverse_block(
    packed: PackedModel,
    block: KeyBlock,
    raw_predictions: np.ndarray,
    leaves: np.ndarray = NO_LEAVES,
) -> None:
    """Add each row's leaf values to `raw_predictions`, and write its packed leaves to `leaves`."""
    cursors = np.empty((_BUFFER_COUNT, _MAX_CURSORS + VECTOR_WIDTH), np.int64)
    buffers = _TraversalBuffers(raw_predictions, leaves, packed.nodes.view(np.int64), cursors)
    if len(packed.weight_fractions):
        capacity = len(packed.nodes) + 1
        node_stack = np.empty(capacity, np.int64)
        _traverse_fractional(packed, block, buffers, node_stack, np.empty(capacity))
    else:
        _traverse_interleaved(packed, block, buffers)
