"""The passes over each leaf's rows after a tree is grown: raw predictions, sums and quantiles."""

from typing import NamedTuple

import numpy as np

from sapwood.data.keys import HIGHEST, float_to_key
from sapwood.engines.histogram.bitsets import (
    ROW_BUFFER_SIZE,
    DataPartition,
    list_node_rows,
    list_stored_nodes,
)
from sapwood.engines.histogram.shard_arrays import ShardArrays
from sapwood.jit.decorators import inline, kernel, routine
from sapwood.jit.intrinsics import count_trailing_zeros, to_reference, to_signed, to_unsigned
from sapwood.jit.lines import mask_lanes
from sapwood.jit.simd import VECTOR_WIDTH, broadcast, load, minimum, prefetch, store

PREFETCH_WORDS = 8
RADIX_BITS = 8
SIGN_BIT = ~HIGHEST  # flipping it makes order keys compare as unsigned integers


@inline
def _add_to_word_rows(first_row: int, mask: int, value: float, row_values: np.ndarray) -> None:
    """Add `value` at the rows of one word, skipping each vector that has none."""
    while mask:
        offset = count_trailing_zeros(mask) & -VECTOR_WIDTH
        addend = mask_lanes(broadcast(value), mask >> offset)
        store(load(row_values, first_row + offset) + addend, row_values, first_row + offset)
        mask &= -(1 << VECTOR_WIDTH) << offset


@routine
def add_to_leaf_rows(
    partition: DataPartition, leaf: int, block_index: int, value: float, row_values: np.ndarray
) -> None:
    """Add `value` to `row_values` at one block's rows of a leaf, in bag or not."""
    words = partition.words
    for node_index in list_stored_nodes(partition, block_index, leaf):
        start, stop = partition.node_ranges[block_index, node_index]
        for position in range(start, stop):
            upcoming = words[to_unsigned(minimum(position + PREFETCH_WORDS, stop - 1))]
            prefetch(row_values, upcoming.first_row + count_trailing_zeros(upcoming.mask))
            word = words[to_unsigned(position)]
            _add_to_word_rows(to_signed(word.first_row), word.mask, value, row_values)


@kernel
def _add_leaf_values(
    partition_by_value: DataPartition,
    leaves: np.ndarray,
    values: np.ndarray,
    row_values: np.ndarray,
) -> None:
    partition = to_reference(partition_by_value)
    for block_index in range(len(partition.node_ranges)):
        for index in range(len(leaves)):
            add_to_leaf_rows(partition, leaves[index], block_index, values[index], row_values)


def add_leaf_values(
    shard: ShardArrays, output_index: int, leaves: np.ndarray, values: np.ndarray
) -> None:
    """Add each leaf's value to the raw predictions of all its rows."""
    _add_leaf_values(shard.partition, leaves, values, shard.raw_predictions[output_index])


@kernel
def _list_leaf_rows(
    partition_by_value: DataPartition, leaves: np.ndarray, rows: np.ndarray, offsets: np.ndarray
) -> None:
    partition = to_reference(partition_by_value)
    row_count = 0
    for index in range(len(leaves)):
        offsets[index] = row_count
        row_count += list_node_rows(partition, leaves[index], rows[row_count:])
    offsets[len(leaves)] = row_count


class LeafRows(NamedTuple):
    """The in-bag rows of some leaves, concatenated."""

    rows: np.ndarray
    offsets: np.ndarray  # by leaf


def list_leaf_rows(shard: ShardArrays, leaves: np.ndarray) -> LeafRows:
    """Return the in-bag rows of `leaves` in the latest tree."""
    rows = np.empty(shard.row_count + ROW_BUFFER_SIZE, np.uint32)
    offsets = np.empty(len(leaves) + 1, np.int64)
    _list_leaf_rows(shard.partition, leaves, rows, offsets)
    return LeafRows(rows, offsets)


@kernel
def _sum_leaf_rows(leaf_rows: LeafRows, row_values: np.ndarray, sums: np.ndarray) -> None:
    rows, offsets = leaf_rows
    for index in range(len(sums)):
        total = 0.0
        for row in rows[offsets[index] : offsets[index + 1]]:
            total += row_values[row]
        sums[index] = total


def sum_leaf_rows(shard: ShardArrays, leaves: np.ndarray, row_values: np.ndarray) -> np.ndarray:
    """Return the sum of `row_values` over each leaf's in-bag rows."""
    sums = np.empty(len(leaves))
    _sum_leaf_rows(list_leaf_rows(shard, leaves), row_values, sums)
    return sums


@kernel
def _sum_digit_weights(
    leaf_rows: LeafRows,
    y: np.ndarray,
    raw_predictions: np.ndarray,
    weights: np.ndarray,
    prefixes: np.ndarray,
    shift: int,
    sums: np.ndarray,
) -> None:
    rows, offsets = leaf_rows
    for index in range(len(sums)):
        for row in rows[offsets[index] : offsets[index + 1]]:
            key = float_to_key(y[row] - raw_predictions[row]) ^ SIGN_BIT
            # A key with another prefix keeps higher bits, which put the digit out of range.
            digit = to_unsigned(key ^ prefixes[index]) >> to_unsigned(shift)
            if digit < to_unsigned(sums.shape[1]):
                sums[index, digit] += weights[row]


def sum_digit_weights(
    shard: ShardArrays, leaves: np.ndarray, weights: np.ndarray, prefixes: np.ndarray, shift: int
) -> np.ndarray:
    """Return one pass of a radix select: the sum of `weights` in each [leaf, digit].

    It counts the residuals whose keys start with their leaf's prefix, by the digit at `shift`.
    """
    sums = np.zeros((len(leaves), 1 << RADIX_BITS))
    leaf_rows = list_leaf_rows(shard, leaves)
    _sum_digit_weights(leaf_rows, shard.y, shard.raw_predictions[0], weights, prefixes, shift, sums)
    return sums
