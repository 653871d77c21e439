"""The data partition: each node's rows as a sparse bitset, in which a word covers 64 rows.

Only non-zero words are stored, in ascending order. A split therefore costs one vector comparison
for each word, however many rows it holds, and never more than one for each row.
"""

from typing import NamedTuple

import numpy as np

from sapwood.jit.compress import list_selected_lanes
from sapwood.jit.decorators import inline, routine, unroll_loop
from sapwood.jit.intrinsics import (
    count_trailing_zeros,
    mask_low_bits,
    popcount,
    to_signed,
    to_unsigned,
)
from sapwood.jit.simd import BYTE_VECTOR_WIDTH, VECTOR_WIDTH, allocate_aligned, store

WORD_ROWS = BYTE_VECTOR_WIDTH
ROW_BUFFER_SIZE = 2048
ROW_BUFFER_SLACK = WORD_ROWS + VECTOR_WIDTH  # which listing one word may write to
MAX_LISTED_ROWS = ROW_BUFFER_SIZE - ROW_BUFFER_SLACK  # of a node that one buffer holds
START, STOP = range(2)

WORD = np.dtype([("mask", np.int64), ("first_row", np.uint32)])


class DataPartition(NamedTuple):
    """The rows of every node of a tree, including those that it is not grown on.

    A node owns one position for each of its rows, so its children's words always fit in its range.
    A tree of fewer than WORD_ROWS leaves has room to append each new node instead, which touches a
    fraction of the memory.
    """

    words: np.ndarray  # of WORD, by position
    appends_nodes: bool
    free_positions: np.ndarray  # by block: where the next node is appended
    moved_words: np.ndarray  # a buffer, in which a block starts at the index of its first word
    node_ranges: np.ndarray  # [block, node, START or STOP] of positions
    left_children: np.ndarray  # [block, node]; 0 until the node's words move to its children
    in_bag_masks: np.ndarray  # by word index: the rows that the tree is grown on


def allocate_padded(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Return an aligned array whose last axis, of rows, is padded with zeros to whole words."""
    *other_sizes, row_count = shape
    array = allocate_aligned((*other_sizes, -(-row_count // WORD_ROWS) * WORD_ROWS), dtype)
    array[..., row_count:] = 0
    return array


def allocate_partition(word_count: int, n_blocks: int, max_nodes: int) -> DataPartition:
    """Allocate the data partition of `word_count` words of rows."""
    return DataPartition(
        words=np.empty(word_count * WORD_ROWS, WORD),
        appends_nodes=max_nodes // 2 < WORD_ROWS,
        free_positions=np.empty(n_blocks, np.int64),
        moved_words=np.empty(word_count, WORD),
        node_ranges=np.empty((n_blocks, max_nodes, 2), np.int64),
        left_children=np.empty((n_blocks, max_nodes), np.int64),
        in_bag_masks=np.empty(word_count, np.int64),
    )


@inline
def set_word(words: np.ndarray, position: int, first_row: int, mask: int) -> None:
    """Write one WORD."""
    word = words[to_unsigned(position)]
    word.first_row = first_row
    word.mask = mask


@inline
def set_node_range(
    partition: DataPartition, block_index: int, node_index: int, start: int, stop: int
) -> None:
    """Record the positions of a new node's words."""
    partition.node_ranges[block_index, node_index, START] = start
    partition.node_ranges[block_index, node_index, STOP] = stop
    partition.left_children[block_index, node_index] = 0


@inline
def list_stored_nodes(partition: DataPartition, block_index: int, leaf: int) -> range:
    """Return the nodes that hold a leaf's words: its children, if it was split speculatively."""
    left_child = partition.left_children[block_index, leaf]
    return range(left_child, left_child + 2) if left_child else range(leaf, leaf + 1)


@inline
def _extract_lowest_row(mask: int, first_row: int, rows: np.ndarray, index: int) -> int:
    """Write the row of the lowest set bit to `rows[index]`, and return the other bits."""
    rows[to_unsigned(index)] = first_row + count_trailing_zeros(mask)
    return mask & (mask - 1)


@inline
def _extract_byte(index: int, mask: int, first_row: int, rows: np.ndarray, row_count: int) -> None:
    shift = index * VECTOR_WIDTH
    offset = row_count + popcount(mask & mask_low_bits(shift))
    store(list_selected_lanes(mask >> shift) + first_row + shift, rows, offset)


_extract_bytes = unroll_loop(_extract_byte, WORD_ROWS // VECTOR_WIDTH)


@inline
def _extract_rows(mask: int, first_row: int, rows: np.ndarray, row_count: int) -> None:
    """Write the rows of one word to `rows[row_count:]`, and up to a vector of garbage after them.

    There is no loop, since the number of set bits is unpredictable.
    """
    if popcount(mask) > 4:
        _extract_bytes(WORD_ROWS // VECTOR_WIDTH, mask, first_row, rows, row_count)
        return
    mask = _extract_lowest_row(mask, first_row, rows, row_count)
    mask = _extract_lowest_row(mask, first_row, rows, row_count + 1)
    mask = _extract_lowest_row(mask, first_row, rows, row_count + 2)
    _extract_lowest_row(mask, first_row, rows, row_count + 3)


@routine
def list_rows(partition: DataPartition, start: int, stop: int, rows: np.ndarray) -> tuple[int, int]:
    """Fill `rows` with the in-bag rows at positions `start` to `stop`, as far as there is room.

    Returns the number of rows, and the position to continue from.
    """
    words = partition.words
    in_bag_masks = partition.in_bag_masks
    max_row_count = len(rows) - ROW_BUFFER_SLACK
    row_count = 0
    position = start
    while position < stop and row_count <= max_row_count:
        word = words[to_unsigned(position)]
        in_bag_mask = in_bag_masks[to_unsigned(word.first_row) // to_unsigned(WORD_ROWS)]
        mask = word.mask & in_bag_mask
        _extract_rows(mask, to_signed(word.first_row), rows, row_count)
        row_count += popcount(mask)
        position += 1
    return row_count, position


@inline
def list_node_rows(partition: DataPartition, node_index: int, rows: np.ndarray) -> int:
    """Write a leaf's in-bag rows in all blocks to `rows`, and return their number."""
    row_count = 0
    for block_index in range(len(partition.node_ranges)):
        for stored_node in list_stored_nodes(partition, block_index, node_index):
            start, stop = partition.node_ranges[block_index, stored_node]
            row_count += list_rows(partition, start, stop, rows[row_count:])[0]
    return row_count
