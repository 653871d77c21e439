"""Binning features that have a bin for each integer of a range, by subtraction."""

import numpy as np

from sapwood.data.keys import KeyBlock, key_to_float
from sapwood.jit.arithmetic import round_to_int52
from sapwood.jit.decorators import inline, routine, unroll_loop
from sapwood.jit.intrinsics import to_unsigned
from sapwood.jit.simd import (
    VECTOR_WIDTH,
    Vector,
    broadcast,
    load,
    maximum,
    minimum,
    rint,
    store,
    to_bitmask,
    to_low_bytes,
    where,
)

LOW, HIGH = range(2)
MAX_MAGNITUDE = 2.0**50  # within the range of `round_to_int52`


@inline
def _find_ranges(feature_infos: np.ndarray, edges: np.ndarray, ranges: np.ndarray) -> None:
    """Set the first and last edge of each feature, or NaN unless they are consecutive integers."""
    for feature in range(len(feature_infos)):
        edge_count = feature_infos[feature].n_bins - 1  # the last bin has no upper limit
        low = key_to_float(edges[feature, 1])
        is_range = feature_infos[feature].is_float and abs(low) < MAX_MAGNITUDE and low == rint(low)
        for index in range(edge_count if is_range else 0):
            is_range &= key_to_float(edges[feature, index + 1]) == low + index
        ranges[LOW, feature] = low if is_range and edge_count else np.nan
        ranges[HIGH, feature] = ranges[LOW, feature] + (edge_count - 1)


@inline
def _bin_vector(keys: Vector, lows: Vector, highs: Vector) -> tuple[Vector, Vector]:
    """Return the bins of `keys`, and -1 in the lanes whose value is not an integer of the range."""
    values = key_to_float(keys)
    missing_values = lows - 1.0  # what NaN is clipped to, which gives it bin 0
    clipped = minimum(maximum(rint(values), missing_values), highs)
    is_outside = maximum(clipped, lows) != values  # false for NaN
    return to_low_bytes(round_to_int52(clipped - missing_values)), where(is_outside, -1, 0)


@inline
def _bin_by_rows(block: KeyBlock, ranges: np.ndarray, first: int, bins: np.ndarray) -> None:
    """Bin eight features of a row-major block, from `first` on."""
    lows, highs = load(ranges, LOW, first), load(ranges, HIGH, first)
    all_errors = broadcast(0)
    for row in range(block.n_rows if to_bitmask(lows == lows) else 0):
        vector, errors = _bin_vector(load(block.keys, row * block.row_step + first), lows, highs)
        store(vector, bins, row, first)
        all_errors |= errors
    store(where(all_errors == 0, lows, np.nan), ranges, LOW, first)


@inline
def _store_lane(lane: int, vector: Vector, bins: np.ndarray, first_row: int, feature: int) -> None:
    bins[to_unsigned(first_row + lane), to_unsigned(feature)] = vector[lane]


_store_lanes = unroll_loop(_store_lane, VECTOR_WIDTH)


@inline
def _bin_column(block: KeyBlock, ranges: np.ndarray, feature: int, bins: np.ndarray) -> None:
    """Bin one feature of a column-major block."""
    lows, highs = broadcast(ranges[LOW, feature]), broadcast(ranges[HIGH, feature])
    all_errors = broadcast(0)
    for start in range(0, block.n_rows, VECTOR_WIDTH):
        row = minimum(start, block.n_rows - VECTOR_WIDTH)
        keys = load(block.keys, feature * block.column_step + row)
        vector, errors = _bin_vector(keys, lows, highs)
        _store_lanes(VECTOR_WIDTH, vector, bins, row, feature)
        all_errors |= errors
    if to_bitmask(all_errors != 0):
        ranges[LOW, feature] = np.nan


@routine
def bin_integers(
    block: KeyBlock,
    feature_infos: np.ndarray,
    edges: np.ndarray,
    ranges: np.ndarray,
    bins: np.ndarray,
) -> None:
    """Fill `bins` for the features whose values all lie in a range of integer edges.

    The other features get undefined bins, and NaN in `ranges[LOW]`. A last vector that would pass
    the end of the block overlaps the one before.
    """
    feature_count = len(feature_infos)
    _find_ranges(feature_infos, edges, ranges)
    if block.column_step == 1 and feature_count >= VECTOR_WIDTH:
        for start in range(0, feature_count, VECTOR_WIDTH):
            _bin_by_rows(block, ranges, minimum(start, feature_count - VECTOR_WIDTH), bins)
        return
    for feature in range(feature_count):
        if block.row_step != 1 or block.n_rows < VECTOR_WIDTH:
            ranges[LOW, feature] = np.nan
        elif not np.isnan(ranges[LOW, feature]):
            _bin_column(block, ranges, feature, bins)
