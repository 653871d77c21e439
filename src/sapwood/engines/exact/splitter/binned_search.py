"""The exact search of a large node, by branch and bound over histogram bins.

One pass over the rows builds the histograms of many features. The thresholds at the bins' edges
give a gain to beat, and each bin has an upper bound on the gain of the thresholds inside it. Only
the rows of the few bins whose bound reaches that gain are sorted.
"""

from sapwood.criteria.impurities import Criterion
from sapwood.engines.exact.splitter.accumulators import round_up_to_vector
from sapwood.engines.exact.splitter.attribute_lists import uses_list
from sapwood.engines.exact.splitter.bounds import (
    compute_coarse_bounds,
    compute_gain_bounds,
    find_bound_vector,
    tighten_gain_bounds,
)
from sapwood.engines.exact.splitter.categorical_search import search_categories
from sapwood.engines.exact.splitter.categories import copy_categories_from_histogram, is_categorical
from sapwood.engines.exact.splitter.feature_sampling import is_known_constant, mark_constant
from sapwood.engines.exact.splitter.gain import evaluate_thresholds, get_pruning_threshold
from sapwood.engines.exact.splitter.gather import gather_keys_in_bins
from sapwood.engines.exact.splitter.histogram import build_histograms
from sapwood.engines.exact.splitter.sorted_search import scan_sorted_rows, search_sorted
from sapwood.engines.exact.splitter.state import (
    HISTOGRAMS,
    MAX_BATCH_SUMS,
    NO_GAIN,
    NODE_TOTAL,
    WEIGHT,
    SplitterState,
)
from sapwood.jit.decorators import Record, inline, routine
from sapwood.jit.intrinsics import count_trailing_zeros, to_signed
from sapwood.jit.simd import VECTOR_WIDTH, broadcast, load, maximum, minimum, reduce_max, to_bitmask
from sapwood.jit.sorting import sort_keys

MIN_COARSE_ACCUMULATORS = 4 * VECTOR_WIDTH
MIN_BATCH_FEATURES = 4  # even if their sums exceed MAX_BATCH_SUMS


@inline
def can_use_histogram(state: SplitterState, feature: int) -> bool:
    """Return whether a feature is numerical, or has a bin for each of its categories."""
    return not is_categorical(state, feature) or state.data.columns[feature].key_column < 0


@inline
def _plan_batch(state: SplitterState, order_start: int, order_stop: int) -> tuple[int, int]:
    """Lay out histograms for as many of `feature_order[order_start:order_stop]` as fit the cache.

    Returns their count, and the `order_start` of the next batch.
    """
    cache_limit = HISTOGRAMS + MAX_BATCH_SUMS // state.node.statistic_count
    cache_limit = minimum(state.first_category, cache_limit)
    start = HISTOGRAMS + VECTOR_WIDTH
    histogram_count = 0
    for index in range(order_start, order_stop):
        feature = state.feature_order[index]
        if uses_list(state, feature) or not can_use_histogram(state, feature):
            continue
        if is_known_constant(state, feature):
            state.splits[feature].is_constant = True
            continue
        stop = start + round_up_to_vector(state.data.columns[feature].n_bins)
        limit = cache_limit if histogram_count >= MIN_BATCH_FEATURES else state.first_category
        if stop > limit:
            return histogram_count, index
        histogram = state.histograms[histogram_count]
        histogram.feature = feature
        histogram.start = start
        histogram.stop = stop
        histogram_count += 1
        start = stop + VECTOR_WIDTH
    return histogram_count, order_stop


@inline
def _get_bin(state: SplitterState, histogram: Record, accumulator: int) -> int:
    """Return the bin of an accumulator. The histogram's padding belongs to its last bin."""
    bin_index = accumulator - to_signed(histogram.start) + 1
    return minimum(bin_index, state.data.columns[histogram.feature].n_bins)


@inline
def _is_mixed(state: SplitterState, histogram: Record, accumulator: int) -> bool:
    """Return whether an accumulator may hold several distinct values."""
    return state.data.is_mixed[histogram.feature, _get_bin(state, histogram, accumulator)]


@inline
def _has_interior_thresholds(state: SplitterState, histogram: Record) -> bool:
    """Return whether any of a histogram's accumulators may hold several distinct values."""
    return state.data.columns[histogram.feature].key_column >= 0


@inline
def _has_coarse_bounds(state: SplitterState, histogram: Record) -> bool:
    """Return whether a vector of bins gets its own bounds only once their shared one could win."""
    is_long = to_signed(histogram.stop - histogram.start) >= MIN_COARSE_ACCUMULATORS
    return is_long and _has_interior_thresholds(state, histogram)


@inline
def _compute_feature_bound(criterion: Criterion, state: SplitterState, histogram: Record) -> float:
    """Fill a feature's `gain_bounds` and return their maximum.

    A categorical feature, or one whose rows share an accumulator, needs no bounds: it is searched
    here, and NO_GAIN is returned.
    """
    feature = to_signed(histogram.feature)
    start, stop = to_signed(histogram.start), to_signed(histogram.stop)
    accumulator = start - 1 + state.data.bins[state.rows.sample_indices[0], feature]
    lower_weight = state.sums[WEIGHT, accumulator - 1] if accumulator >= start else 0.0
    if state.sums[WEIGHT, accumulator] - lower_weight == state.sums[WEIGHT, NODE_TOTAL]:
        if accumulator >= start and _is_mixed(state, histogram, accumulator):
            search_sorted(criterion, state, feature)
        else:
            state.splits[feature].is_constant = True
            mark_constant(state, feature)
        return NO_GAIN
    if is_categorical(state, feature):
        category_count = copy_categories_from_histogram(state, feature, start)
        search_categories(criterion, state, feature, category_count)
        return NO_GAIN
    if _has_coarse_bounds(state, histogram):
        return compute_coarse_bounds(state, start, stop)
    has_interiors = _has_interior_thresholds(state, histogram)
    return compute_gain_bounds(state, start, stop, start - 1, has_interiors)


@routine
def _search_bin_edges(criterion: Criterion, state: SplitterState, histogram: Record) -> None:
    """Evaluate the bin edges that could win, and refine any coarse bounds on the way.

    The scan starts at the highest bound and wraps around, so that an early high gain prunes most.
    """
    feature = to_signed(histogram.feature)
    start, stop = to_signed(histogram.start), to_signed(histogram.stop)
    index = find_bound_vector(state, start, stop, histogram.max_gain_bound)
    has_coarse_bounds = _has_coarse_bounds(state, histogram)
    max_bounds = broadcast(0.0)
    for _ in range(start, stop, VECTOR_WIDTH):
        min_gain = get_pruning_threshold(criterion, state, feature)
        if has_coarse_bounds and state.gain_bounds[index] >= min_gain:
            compute_gain_bounds(state, index, index + VECTOR_WIDTH, start - 1, True)
        bounds = load(state.gain_bounds, index)
        max_bounds = maximum(max_bounds, bounds)
        if to_bitmask(bounds >= min_gain):
            for accumulator in range(index, index + VECTOR_WIDTH):
                bin_index = _get_bin(state, histogram, accumulator)
                state.accumulator_keys[accumulator] = state.data.edges[feature, bin_index]
            evaluate_thresholds(criterion, state, feature, index, start - 1)
        index = index + VECTOR_WIDTH if index + VECTOR_WIDTH < stop else start
    histogram.max_gain_bound = reduce_max(max_bounds)


@routine
def _search_bin_interiors(criterion: Criterion, state: SplitterState, histogram: Record) -> None:
    """Sort and scan each run of adjacent bins that could still hold the best threshold."""
    feature = to_signed(histogram.feature)
    start, stop = to_signed(histogram.start), to_signed(histogram.stop)
    missing = start - 1
    sums = state.sums
    gain_bounds = state.gain_bounds
    for index in range(start, stop, VECTOR_WIDTH):
        min_gain = get_pruning_threshold(criterion, state, feature)
        has_rows = load(sums, WEIGHT, index) > load(sums, WEIGHT, index - 1)
        candidate_mask = to_bitmask(has_rows & (load(gain_bounds, index) >= min_gain))
        if not criterion.is_bound_tight() and candidate_mask:
            tighten_gain_bounds(criterion, state, index, missing)
            candidate_mask = to_bitmask(has_rows & (load(gain_bounds, index) >= min_gain))
        while candidate_mask:
            first = index + count_trailing_zeros(candidate_mask)
            candidate_mask &= candidate_mask - 1
            is_pruned = gain_bounds[first] < get_pruning_threshold(criterion, state, feature)
            if is_pruned or not _is_mixed(state, histogram, first):
                continue
            last = first  # a run shares one pass over the node's bins
            while candidate_mask and index + count_trailing_zeros(candidate_mask) == last + 1:
                if not _is_mixed(state, histogram, last + 1):
                    break
                candidate_mask &= candidate_mask - 1
                last += 1
            first_bin = _get_bin(state, histogram, first)
            last_bin = _get_bin(state, histogram, last)
            row_count = gather_keys_in_bins(state, feature, first_bin, last_bin)
            if row_count > 1:
                sort_keys(state.sorter, row_count)
                scan_sorted_rows(criterion, state, feature, (0, row_count), first - 1, missing)


@inline
def _is_pruned(criterion: Criterion, state: SplitterState, histogram: Record) -> bool:
    min_gain = get_pruning_threshold(criterion, state, to_signed(histogram.feature))
    return histogram.max_gain_bound < min_gain


@routine
def search_histograms(criterion: Criterion, state: SplitterState, start: int, stop: int) -> None:
    """Find the best splits of the features in `feature_order[start:stop]` that have histograms."""
    histograms = state.histograms
    while start < stop:
        count, start = _plan_batch(state, start, stop)
        if not count:
            return
        build_histograms(state, count)
        best = 0
        for index in range(count):
            bound = _compute_feature_bound(criterion, state, histograms[index])
            histograms[index].max_gain_bound = bound
            best = index if bound > histograms[best].max_gain_bound else best
        # Start at the most promising feature, and do all edges before any sorting: each gain that
        # is found raises the pruning threshold for the rest.
        for index in range(best, best + count):
            histogram = histograms[index - count if index >= count else index]
            if not _is_pruned(criterion, state, histogram):
                _search_bin_edges(criterion, state, histogram)
        for index in range(best, best + count):
            histogram = histograms[index - count if index >= count else index]
            if _is_pruned(criterion, state, histogram):
                continue
            if _has_interior_thresholds(state, histogram):
                _search_bin_interiors(criterion, state, histogram)
