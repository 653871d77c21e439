"""Building the histograms of a batch of features: the engine's hottest loop."""

import numpy as np

from sapwood.data.bins import MAX_NARROW_ROW_BYTES, PREFETCH_DISTANCE
from sapwood.engines.exact.splitter.accumulators import (
    clear_accumulators,
    compute_prefix_sums,
    sum_class_weights,
)
from sapwood.engines.exact.splitter.class_counts import build_class_histograms
from sapwood.engines.exact.splitter.state import HISTOGRAMS, SplitterState
from sapwood.jit.decorators import inline, routine, unroll_loop
from sapwood.jit.intrinsics import to_signed, to_unsigned
from sapwood.jit.simd import prefetch

MAX_UNROLLED_HISTOGRAMS = 16

type Contribution = tuple[int, float]  # a statistic, and the value to add to it


@inline
def _add_to_histogram(
    index: int,
    sums: np.ndarray,
    histograms: np.ndarray,
    sample_bins: np.ndarray,
    contributions: tuple[Contribution, ...],
) -> None:
    histogram = histograms[index]
    accumulator = to_unsigned(to_signed(histogram.start) - 1 + sample_bins[histogram.feature])
    statistic, value = contributions[0]
    sums[statistic, accumulator] += value
    if len(contributions) > 1:
        statistic, value = contributions[-1]
        sums[statistic, accumulator] += value


_add_to_histograms = unroll_loop(_add_to_histogram, MAX_UNROLLED_HISTOGRAMS)


@inline
def _prefetch_bins(bins: np.ndarray, sample_index: int, histograms: np.ndarray) -> None:
    if bins.shape[1] <= MAX_NARROW_ROW_BYTES:
        prefetch(bins, sample_index, bins.shape[1] >> 1)
    else:
        for histogram in histograms:
            prefetch(bins, sample_index, histogram.feature)


@inline
def _accumulate_rows(
    state: SplitterState, histograms: np.ndarray, first: int, is_pair: bool
) -> None:
    """Add each row's contribution `first`, and with `is_pair` the next one, to `histograms`.

    The loop is row-wise: consecutive additions go to different histograms, so that none waits for
    the store before it. A pair of contributions shares the accumulator's index.
    """
    sums = state.sums
    row_count = state.node.row_count
    sample_indices = state.rows.sample_indices
    statistic_indices = state.rows.statistic_indices
    values = state.rows.contributions
    bins = state.data.bins
    count = len(histograms)
    for row in range(row_count):
        _prefetch_bins(bins, sample_indices[row + PREFETCH_DISTANCE], histograms)
        sample_bins = bins[sample_indices[row]]
        contribution = (statistic_indices[first, row], values[first, row])
        if is_pair:
            pair = (contribution, (statistic_indices[first + 1, row], values[first + 1, row]))
            _add_to_histograms(count, sums, histograms, sample_bins, pair)
        else:
            _add_to_histograms(count, sums, histograms, sample_bins, (contribution,))


@inline
def _accumulate_contributions(state: SplitterState, histograms: np.ndarray) -> None:
    contribution_count = state.node.contribution_count
    for first in range(0, contribution_count, 2):
        if first + 1 < contribution_count:  # a constant argument specializes each inlined copy
            _accumulate_rows(state, histograms, first, True)
        else:
            _accumulate_rows(state, histograms, first, False)


@routine
def build_histograms(state: SplitterState, histogram_count: int) -> None:
    """Fill the accumulators of the first `histogram_count` histograms with their prefix sums."""
    histograms = state.histograms[:histogram_count]
    if len(state.counts):
        build_class_histograms(state, histograms)
        return
    stop = to_signed(histograms[histogram_count - 1].stop)
    clear_accumulators(state, HISTOGRAMS, stop)
    for start in range(0, histogram_count, MAX_UNROLLED_HISTOGRAMS):
        _accumulate_contributions(state, histograms[start : start + MAX_UNROLLED_HISTOGRAMS])
    sum_class_weights(state, HISTOGRAMS, stop)
    for histogram in histograms:
        compute_prefix_sums(state, to_signed(histogram.start), to_signed(histogram.stop))
