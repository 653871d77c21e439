"""Gathering one feature's bins or order keys for the node's rows, from dense or sparse data.

Keys go to `sorter.keys` and their rows to `sorter.items`, ready to be sorted.
"""

import numpy as np

from sapwood.data.bins import find_row
from sapwood.engines.exact.splitter.state import SplitterState
from sapwood.jit.decorators import inline, routine, unroll_loop
from sapwood.jit.intrinsics import count_trailing_zeros, mask_low_bits, skip_elements, to_unsigned
from sapwood.jit.simd import BYTE_VECTOR_WIDTH, VECTOR_WIDTH, load, minimum, store, to_bitmask

BINARY_SEARCH_COST = 16  # in sparse entries that a linear scan would pass in the same time


@inline
def _gather_bin(
    index: int, bins: np.ndarray, feature: int, sample_indices: np.ndarray, row_bins: np.ndarray
) -> None:
    row_bins[to_unsigned(index)] = bins[sample_indices[to_unsigned(index)], feature]


_gather_vector = unroll_loop(_gather_bin, VECTOR_WIDTH)


@routine
def gather_bins(state: SplitterState, feature: int) -> None:
    """Fill `rows.bins` for `feature`, unless it holds them already."""
    if state.node.gathered_feature == feature:
        return
    bins = state.data.bins
    sample_indices = state.rows.sample_indices
    row_bins = state.rows.bins
    for row in range(0, state.node.row_count, VECTOR_WIDTH):
        samples, output = skip_elements(sample_indices, row), skip_elements(row_bins, row)
        _gather_vector(VECTOR_WIDTH, bins, to_unsigned(feature), samples, output)
    store(row_bins[0], row_bins, state.node.row_count)  # pads the last vector with a real bin
    state.node.gathered_feature = feature


@inline
def fetch_keys(state: SplitterState, feature: int, count: int) -> None:
    """Fill `sorter.keys` for the first `count` rows in `sorter.items`."""
    data = state.data
    sample_indices = state.rows.sample_indices
    keys = state.sorter.keys
    rows = state.sorter.items
    key_column = data.columns[feature].key_column
    stored_keys = data.keys
    bins = data.bins
    edges = data.edges
    if key_column >= 0:
        for index in range(count):
            keys[index] = stored_keys[sample_indices[rows[index]], to_unsigned(key_column)]
    else:  # each bin holds one value, which is its edge
        for index in range(count):
            bin_index = bins[sample_indices[rows[index]], to_unsigned(feature)]
            keys[index] = edges[to_unsigned(feature), bin_index]


@inline
def gather_leading_keys(state: SplitterState, feature: int, count: int) -> None:
    """Fill `sorter.keys` alone for the first `count` rows of dense data, or of their padding."""
    data = state.data
    sample_indices = state.rows.sample_indices
    keys = state.sorter.keys
    key_column = data.columns[feature].key_column
    stored_keys = data.keys
    bins = data.bins
    edges = data.edges[feature]
    if key_column >= 0:
        for row in range(count):
            keys[row] = stored_keys[sample_indices[row], to_unsigned(key_column)]
    else:
        for row in range(count):
            keys[row] = edges[bins[sample_indices[row], to_unsigned(feature)]]


@routine
def gather_keys_in_bins(state: SplitterState, feature: int, first_bin: int, last_bin: int) -> int:
    """Gather the rows in the bins from `first_bin` to `last_bin` inclusive. Return their count."""
    gather_bins(state, feature)
    row_bins = state.rows.bins
    rows = state.sorter.items
    row_count = state.node.row_count
    count = 0
    for start in range(0, row_count, BYTE_VECTOR_WIDTH):
        # Unsigned bytes wrap around, so one comparison tests both ends of the range.
        row_mask = to_bitmask(load(row_bins, start) - first_bin <= last_bin - first_bin)
        row_mask &= mask_low_bits(row_count - start)
        while row_mask:
            rows[to_unsigned(count)] = start + count_trailing_zeros(row_mask)
            row_mask &= row_mask - 1
            count += 1
    fetch_keys(state, feature, count)
    return count


@routine
def gather_sparse_entries(state: SplitterState, feature: int) -> int:
    """Gather the node's stored entries of a sparse feature. Return their count.

    It scans the feature's entries, or searches them for each row if the node has far fewer rows.
    """
    entries = state.data.entries
    entry_samples = entries.rows
    sample_indices = state.rows.sample_indices
    row_of_sample = state.rows.row_of_sample
    keys = state.sorter.keys
    rows = state.sorter.items
    row_count = state.node.row_count
    start, stop = entries.starts[feature], entries.starts[feature + 1]
    count = 0
    if stop - start <= BINARY_SEARCH_COST * row_count:
        # Branch-free: every entry is written, and kept only if its sample is in the node.
        for entry in range(to_unsigned(start), to_unsigned(stop)):
            possible_row = minimum(row_of_sample[entry_samples[entry]], row_count - 1)
            keys[to_unsigned(count)] = entries.keys[entry]
            rows[to_unsigned(count)] = possible_row
            count += sample_indices[possible_row] == entry_samples[entry]
        return count
    for row in range(row_count):
        start = find_row(entry_samples, start, stop, sample_indices[row])
        if start < stop and entry_samples[start] == sample_indices[row]:
            keys[count] = entries.keys[start]
            rows[count] = row
            count += 1
    return count


@routine
def gather_keys(state: SplitterState, feature: int) -> None:
    """Gather every row of the node, in row order."""
    row_count = state.node.row_count
    keys = state.sorter.keys
    rows = state.sorter.items
    if not state.data.is_sparse:
        for row in range(row_count):
            rows[row] = row
        gather_leading_keys(state, feature, row_count)
        return
    # Expand in place from the end, so that each entry is read before it is overwritten.
    entry = gather_sparse_entries(state, feature) - 1
    for row in range(row_count - 1, -1, -1):
        is_stored = entry >= 0 and rows[entry] == row
        keys[row] = keys[entry] if is_stored else 0
        rows[row] = row
        entry -= is_stored
