"""Sorting a node's rows into a new attribute list."""

import numpy as np

from sapwood.data.edges import MISSING_BIN
from sapwood.data.keys import MISSING
from sapwood.engines.exact.splitter.attribute_lists import get_list, get_row, is_in_sorted_span
from sapwood.engines.exact.splitter.gather import fetch_keys, gather_bins, gather_keys
from sapwood.engines.exact.splitter.state import (
    MAX_PAIRWISE_ROWS,
    MAX_SMALL_NODE_ROWS,
    SplitterState,
)
from sapwood.jit.decorators import inline, routine
from sapwood.jit.gather import INDEX_BITS
from sapwood.jit.intrinsics import to_signed, to_unsigned
from sapwood.jit.simd import VECTOR_WIDTH, load, store, where
from sapwood.jit.sorting import sort_keys

MIN_SEGMENT_ROWS = 64  # that are sorted together, which amortizes the call
MIN_SKIPPED_ROWS = 16  # in a bin of one value that ends a segment instead of joining it


@inline
def count_lower_values(values: np.ndarray, counts: np.ndarray, count: int) -> None:
    """Count the values below each value. Comparing all pairs is quadratic, but has no branches."""
    for block in range(0, count, VECTOR_WIDTH):
        block_values = load(values, block)
        block_counts = block_values & 0
        for value in values[:count]:
            block_counts = where(block_values > value, block_counts + 1, block_counts)
        store(block_counts, counts, block)


@inline
def _sort_by_counting_pairs(state: SplitterState, feature: int, entries: np.ndarray) -> None:
    row_count = state.node.row_count
    unsorted_entries = state.lists.unsorted_entries
    if state.data.columns[feature].key_column < 0:
        bins = state.data.bins
        sample_indices = state.rows.sample_indices
        for row in range(row_count):
            unsorted_entries[row] = (bins[sample_indices[row], feature] << INDEX_BITS) + row
    else:
        keys = state.sorter.keys
        ranks = state.sorter.scratch_keys
        gather_keys(state, feature)
        count_lower_values(keys, ranks, row_count)
        for row in range(row_count):
            rank = where(keys[row] == MISSING, 0, ranks[row] + 1)
            unsorted_entries[row] = (rank << INDEX_BITS) + row
    positions = state.lists.positions
    count_lower_values(unsorted_entries, positions, row_count)  # the rows make them distinct
    for row in range(row_count):
        entries[to_unsigned(positions[row])] = unsorted_entries[row]


@inline
def _sort_by_bins(state: SplitterState, feature: int, entries: np.ndarray) -> None:
    """Run a counting sort with bins for ranks, and leave each bin's end in `lists.positions`."""
    gather_bins(state, feature)
    row_bins = state.rows.bins[: state.node.row_count]
    positions = state.lists.positions
    bin_count = to_signed(state.data.columns[feature].n_bins) + 1
    for block in range(0, bin_count, VECTOR_WIDTH):
        store(0, positions, block)
    for bin_index in row_bins:
        positions[bin_index] += 1
    bin_start = 0
    for index in range(bin_count):
        bin_size = positions[index]
        positions[index] = bin_start
        bin_start += bin_size
    for row in range(len(row_bins)):
        bin_index = row_bins[row]
        position = positions[bin_index]
        entries[to_unsigned(position)] = (bin_index << INDEX_BITS) + row
        positions[bin_index] = position + 1


@routine
def _sort_segment(state: SplitterState, feature: int, entries: np.ndarray, rank: int) -> int:
    """Sort entries by their keys, and rank them above `rank`. Return the highest rank."""
    keys = state.sorter.keys
    rows = state.sorter.items
    for index in range(len(entries)):
        rows[index] = get_row(entries[index])
    fetch_keys(state, feature, len(entries))
    sort_keys(state.sorter, len(entries))
    previous_key = MISSING
    for index in range(len(entries)):
        rank += keys[index] != previous_key
        previous_key = keys[index]
        entries[index] = (rank << INDEX_BITS) + rows[index]
    return rank


@inline
def _sort_within_bins(state: SplitterState, feature: int, entries: np.ndarray) -> None:
    """Finish `_sort_by_bins` for a feature with keys, in segments of one or several bins."""
    rank = 0
    segment_start = 0
    bin_start = 0
    for bin_index in range(state.data.columns[feature].n_bins + 1):
        bin_stop = to_signed(state.lists.positions[bin_index])
        is_large = bin_stop - bin_start >= MIN_SKIPPED_ROWS
        is_skipped = is_large and not state.data.is_mixed[feature, bin_index]
        if is_skipped or bin_start - segment_start >= MIN_SEGMENT_ROWS:
            rank = _sort_segment(state, feature, entries[segment_start:bin_start], rank)
            segment_start = bin_start
        if is_skipped:
            rank += bin_index != MISSING_BIN
            for index in range(to_unsigned(bin_start), to_unsigned(bin_stop)):
                entries[index] += (rank - bin_index) << INDEX_BITS
            segment_start = bin_stop
        bin_start = bin_stop
    _sort_segment(state, feature, entries[segment_start:bin_start], rank)


@routine
def sort_list(state: SplitterState, feature: int) -> None:
    """Give the node an attribute list of `feature`, which its descendants may inherit."""
    node = state.node
    info = state.lists.infos[feature]
    if not is_in_sorted_span(state, feature):  # or else other nodes' lists must stay where they are
        info.offset = info.first_entry - node.start
    if node.inherits_lists:
        info.start = node.start
        info.stop = node.start + node.row_count
    entries = get_list(state, feature)
    has_keys = state.data.columns[feature].key_column >= 0
    if node.row_count <= (MAX_PAIRWISE_ROWS if has_keys else MAX_SMALL_NODE_ROWS):
        _sort_by_counting_pairs(state, to_unsigned(feature), entries)
        return
    _sort_by_bins(state, feature, entries)
    if has_keys:
        _sort_within_bins(state, feature, entries)
