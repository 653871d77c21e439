"""Assigning rows to the root, and dividing a node's rows between its children."""

from typing import NamedTuple

import numpy as np

from sapwood.data.bins import find_row
from sapwood.engines.histogram.bitsets import WORD_ROWS, set_node_range, set_word
from sapwood.engines.histogram.shard_arrays import ShardArrays
from sapwood.jit.arithmetic import draw_uniform
from sapwood.jit.decorators import Record, inline, routine
from sapwood.jit.intrinsics import (
    count_trailing_zeros,
    mask_low_bits,
    popcount,
    to_signed,
    to_unsigned,
)
from sapwood.jit.shuffles import match_bytes
from sapwood.jit.simd import load, prefetch, to_bitmask

PREFETCH_WORDS = 24
THRESHOLD, SUBSET, WIDE_SUBSET = range(3)  # how a split's bins are tested


class SplitTest(NamedTuple):
    """A feature's bins by row, and which of them go right."""

    column: np.ndarray
    wide_columns: np.ndarray  # of the high-cardinality features
    wide_index: int
    bitset: np.ndarray
    xor_key: int  # decodes `column` for the bitset
    rotation: int  # subtracting 1 wraps the missing bin around to the highest, which sends it right
    last_left_bin: int  # after the rotation


@routine
def assign_block_to_root(shard: ShardArrays, seed: int, subsample: float, block_index: int) -> None:
    """Assign one block's rows to node 0, and draw the in-bag ones among those with weight."""
    partition = shard.partition
    start, stop = shard.block_offsets[block_index], shard.block_offsets[block_index + 1]
    position = start
    for first_row in range(start, stop, WORD_ROWS):
        in_bag_mask = shard.training_masks[first_row // WORD_ROWS]
        if subsample < 1:
            for offset in range(WORD_ROWS):
                draw = draw_uniform(seed, shard.global_row_indices[first_row + offset])
                in_bag_mask &= ~(to_signed(draw >= subsample) << offset)
        partition.in_bag_masks[first_row // WORD_ROWS] = in_bag_mask
        set_word(partition.words, position, first_row, mask_low_bits(shard.row_count - first_row))
        position += 1
    set_node_range(partition, block_index, 0, start, position)
    partition.free_positions[block_index] = position


@inline
def _scatter_sparse_bins(
    shard: ShardArrays, feature_index: int, block_index: int, byte_mask: int
) -> None:
    """Write a CSC feature's encoded bins, under `byte_mask`, to one block of `scatter_buffer`."""
    csc_bins = shard.bins.csc
    entry_rows = csc_bins.sample_indices
    encoded_bins = csc_bins.encoded_bins
    scatter_buffer = shard.scatter_buffer
    csc_index = feature_index - len(shard.bins.columns)
    column_start, column_stop = csc_bins.offsets[csc_index], csc_bins.offsets[csc_index + 1]
    start = find_row(entry_rows, column_start, column_stop, shard.block_offsets[block_index])
    stop = find_row(entry_rows, start, column_stop, shard.block_offsets[block_index + 1])
    for entry in range(to_unsigned(start), to_unsigned(stop)):
        scatter_buffer[entry_rows[entry]] = encoded_bins[entry] & byte_mask


@inline
def _match_wide_bins(bins: np.ndarray, first_row: int, mask: int, bitset: np.ndarray) -> int:
    """Return the bits of `mask` whose rows have a bin in `bitset`."""
    right_mask = 0
    while mask:
        offset = count_trailing_zeros(mask)
        bin_index = to_signed(bins[to_unsigned(first_row + offset)])
        right_mask |= ((bitset[to_unsigned(bin_index >> 6)] >> (bin_index & 63)) & 1) << offset
        mask &= mask - 1
    return right_mask


@inline
def _match_right_rows(test: SplitTest, kind: int, first_row: int, mask: int) -> int:
    """Return the bits of a word's `mask` whose rows go right."""
    if kind == WIDE_SUBSET:
        return _match_wide_bins(test.wide_columns[test.wide_index], first_row, mask, test.bitset)
    bins = load(test.column, first_row)
    if kind == THRESHOLD:
        return mask & to_bitmask(bins - test.rotation > test.last_left_bin)
    return mask & to_bitmask(match_bytes(test.bitset, bins ^ test.xor_key))


@inline
def _partition_words(
    test: SplitTest, kind: int, words: np.ndarray, moved_words: np.ndarray, flip_mask: int
) -> tuple[int, int, int]:
    """Move the right rows to `moved_words`, or the left ones if `flip_mask` has all bits set.

    Returns the numbers of kept words, of moved words and of kept rows. The loop has no
    unpredictable branch: both words are written, and an empty one is then overwritten.
    """
    kept_count = 0
    moved_count = 0
    kept_row_count = 0
    for position in range(len(words)):
        if kind != WIDE_SUBSET and position + PREFETCH_WORDS < len(words):
            prefetch(test.column, words[to_unsigned(position + PREFETCH_WORDS)].first_row)
        word = words[position]
        first_row = to_signed(word.first_row)
        mask = word.mask
        moved_mask = _match_right_rows(test, kind, first_row, mask) ^ (mask & flip_mask)
        kept_mask = mask ^ moved_mask
        set_word(words, kept_count, first_row, kept_mask)
        set_word(moved_words, moved_count, first_row, moved_mask)
        kept_count += kept_mask != 0
        moved_count += moved_mask != 0
        kept_row_count += popcount(kept_mask)
    return kept_count, moved_count, kept_row_count


@routine
def partition_samples(
    shard: ShardArrays, features: np.ndarray, task: Record, bitsets: np.ndarray, block_index: int
) -> None:
    """Partition one block's rows of `task.node_index` between its children.

    The larger child's words are compacted in place; the smaller's are buffered and copied back.
    """
    partition = shard.partition
    feature = features[task.feature_index]
    wide_index = to_signed(feature.high_cardinality_index)
    has_column = task.feature_index < len(shard.bins.columns)
    is_csc = wide_index < 0 and not has_column
    if is_csc:
        _scatter_sparse_bins(shard, task.feature_index, block_index, 0xFF)
    bitset = bitsets[task.bitset_offset :]
    rotation = bitset[0] & 1
    test = SplitTest(
        shard.bins.columns[task.feature_index] if has_column else shard.scatter_buffer,
        shard.bins.high_cardinality,
        wide_index,
        bitset,
        to_signed(feature.most_frequent_bin) if is_csc else 0,
        rotation,
        task.bin_threshold - rotation,
    )

    start, stop = partition.node_ranges[block_index, task.node_index]
    words = partition.words[start:stop]
    moved_words = partition.moved_words[shard.block_offsets[block_index] // WORD_ROWS :]
    flip_mask = -task.is_left_smaller
    # A constant `kind` specializes each inlined loop.
    if wide_index >= 0:
        counts = _partition_words(test, to_signed(WIDE_SUBSET), words, moved_words, flip_mask)
    elif task.bin_threshold >= 0 and has_column:
        counts = _partition_words(test, to_signed(THRESHOLD), words, moved_words, flip_mask)
    else:
        counts = _partition_words(test, to_signed(SUBSET), words, moved_words, flip_mask)
    kept_count, moved_count, kept_row_count = counts
    moved_start = start + kept_row_count
    if partition.appends_nodes:
        moved_start = partition.free_positions[block_index]
        partition.free_positions[block_index] += moved_count
    for index in range(moved_count):
        word = moved_words[index]
        set_word(partition.words, moved_start + index, word.first_row, word.mask)
    if is_csc:
        _scatter_sparse_bins(shard, task.feature_index, block_index, 0)

    larger_child = task.left_child + task.is_left_smaller
    smaller_child = task.left_child + 1 - task.is_left_smaller
    partition.left_children[block_index, task.node_index] = task.left_child
    set_node_range(partition, block_index, larger_child, start, start + kept_count)
    set_node_range(partition, block_index, smaller_child, moved_start, moved_start + moved_count)
