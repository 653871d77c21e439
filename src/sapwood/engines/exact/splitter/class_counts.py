"""Histograms of classes with integer weights, which are counted in 32 bits.

An integer addition to memory does not wait as long for the one before it, which matters when most
rows share a bin, and one register holds the prefix sums of eight bins. Features are counted eight
at a time, each in the part of `counts` that belongs to its lane.
"""

import numpy as np

from sapwood.data.bins import MAX_NARROW_ROW_BYTES, PREFETCH_DISTANCE
from sapwood.data.edges import MISSING_BIN
from sapwood.engines.exact.splitter.state import MAX_HISTOGRAM_SIZE, WEIGHT, SplitterState
from sapwood.jit.compress import LANE_INDICES
from sapwood.jit.decorators import Record, inline, routine, specialize_count, unroll_loop
from sapwood.jit.intrinsics import skip_elements, to_signed, to_unsigned
from sapwood.jit.simd import (
    VECTOR_WIDTH,
    Vector,
    load,
    prefetch,
    prefix_sum,
    store,
    to_float64,
    where,
)

# The missing bin ends a vector of its own, so that the other bins are aligned.
MISSING_OFFSETS = (LANE_INDICES * MAX_HISTOGRAM_SIZE + VECTOR_WIDTH - 1).astype(np.uint32)


@inline
def _add_to_count(
    lane: int,
    counts: np.ndarray,
    starts: Vector,
    sample_bins: np.ndarray,
    features: Vector,
    increment: int,
) -> None:
    counts[to_unsigned(to_signed(starts[lane]) + sample_bins[features[lane]])] += increment


@inline
def _prefetch_bin(lane: int, bins: np.ndarray, sample_index: int, features: Vector) -> None:
    prefetch(bins, sample_index, features[lane])


add_to_counts = unroll_loop(_add_to_count, VECTOR_WIDTH)
_prefetch_bins = unroll_loop(_prefetch_bin, VECTOR_WIDTH)


@inline
def _count_lanes(lane_count: int, state: SplitterState, contribution: int) -> None:
    """Add one contribution of each row to the histograms in the first `lane_count` lanes."""
    counts = state.counts
    bins = state.data.bins
    sample_indices = state.rows.sample_indices
    statistic_indices = state.rows.statistic_indices[contribution]
    weights = state.rows.contributions[contribution]
    is_wide = bins.shape[1] > MAX_NARROW_ROW_BYTES
    features = load(state.lanes.features, 0)
    starts = load(MISSING_OFFSETS, 0)
    for row in range(to_unsigned(state.node.row_count)):
        upcoming_index = sample_indices[row + to_unsigned(PREFETCH_DISTANCE)]  # may be stale
        if is_wide:
            _prefetch_bins(lane_count, bins, upcoming_index, features)
        else:
            prefetch(bins, upcoming_index, bins.shape[1] >> 1)
        row_counts = counts[statistic_indices[row]]
        sample_bins = bins[sample_indices[row]]
        add_to_counts(lane_count, row_counts, starts, sample_bins, features, int(weights[row]))


_count_by_lane_count = specialize_count(_count_lanes, VECTOR_WIDTH)


@routine
def _count_rows(state: SplitterState, histograms: np.ndarray) -> None:
    for lane in range(len(histograms)):
        state.lanes.features[lane] = histograms[lane].feature
    for contribution in range(to_unsigned(state.node.contribution_count)):
        _count_by_lane_count(len(histograms), state, contribution)


@inline
def _get_lane_counts(state: SplitterState, statistic: int, lane: int) -> np.ndarray:
    """Return one statistic's counts of a lane, from the missing bin on."""
    return skip_elements(state.counts[to_unsigned(statistic)], MISSING_OFFSETS[to_unsigned(lane)])


@inline
def _copy_inherited_counts(state: SplitterState, histograms: np.ndarray) -> None:
    """Fill `counts` from the top of `class_histograms`."""
    node = state.node
    class_histograms = state.class_histograms
    for statistic in range(node.first_target, node.statistic_count):
        label = state.statistics[statistic].label
        counts = class_histograms.counts[node.histogram_stack_size - 1, label]
        for lane in range(len(histograms)):
            feature = histograms[lane].feature
            source = skip_elements(counts, class_histograms.feature_starts[feature])
            target = _get_lane_counts(state, statistic, lane)
            bin_count = to_signed(state.data.columns[feature].n_bins)
            target[MISSING_BIN] = source[MISSING_BIN]
            for index in range(0, bin_count, VECTOR_WIDTH):
                is_inside = load(LANE_INDICES, 0) < bin_count - index
                store(where(is_inside, load(source, index + 1), 0), target, index + 1)


@inline
def _accumulate_statistic(
    state: SplitterState, statistic: int, lane: int, histogram: Record, adds_to_weight: bool
) -> None:
    counts = _get_lane_counts(state, statistic, lane)
    weights = _get_lane_counts(state, WEIGHT, lane)
    sums = skip_elements(state.sums[to_unsigned(statistic)], to_signed(histogram.start) - 1)
    missing_count = counts[MISSING_BIN]
    counts[MISSING_BIN] = 0
    sums[MISSING_BIN] = missing_count
    weights[MISSING_BIN] += missing_count * adds_to_weight
    carry = (load(LANE_INDICES, 0) & 0) + missing_count
    for index in range(1, to_signed(histogram.stop - histogram.start), VECTOR_WIDTH):
        partial_sums = prefix_sum(load(counts, index))
        store(0, counts, index)
        store(to_float64(partial_sums + carry), sums, index)
        if adds_to_weight:
            store(load(weights, index) + (partial_sums + carry), weights, index)
        carry += partial_sums[VECTOR_WIDTH - 1]


@inline
def _accumulate_lane(state: SplitterState, lane: int, histogram: Record) -> None:
    """Write the prefix sums of a lane's counts to the accumulators, and leave the counts zero."""
    node = state.node
    for statistic in range(WEIGHT + 1, node.statistic_count):
        if node.first_target <= statistic < node.first_output_stop:
            _accumulate_statistic(state, statistic, lane, histogram, True)
        else:  # a constant argument specializes each inlined copy
            _accumulate_statistic(state, statistic, lane, histogram, False)
    weights = _get_lane_counts(state, WEIGHT, lane)
    sums = skip_elements(state.sums[WEIGHT], to_signed(histogram.start) - 1)
    sums[MISSING_BIN] = weights[MISSING_BIN]
    weights[MISSING_BIN] = 0
    for index in range(1, to_signed(histogram.stop - histogram.start), VECTOR_WIDTH):
        store(to_float64(load(weights, index)), sums, index)
        store(0, weights, index)


@routine
def build_class_histograms(state: SplitterState, histograms: np.ndarray) -> None:
    """Fill the accumulators of `histograms` with their prefix sums."""
    for first in range(0, len(histograms), VECTOR_WIDTH):
        lane_histograms = histograms[first : first + VECTOR_WIDTH]
        if state.node.has_class_histograms:
            _copy_inherited_counts(state, lane_histograms)
        else:
            _count_rows(state, lane_histograms)
        for lane in range(len(lane_histograms)):
            _accumulate_lane(state, lane, lane_histograms[lane])
