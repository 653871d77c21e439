"""Bin edges for the exact engine, where they affect only the speed of the split search.

The aim is many bins that hold a single value, since their rows never need sorting. In
`histogram_edges`, by contrast, the edges are the candidate thresholds.
"""

import numpy as np

from sapwood.data.edges import MAX_BINS, MAX_MEMOIZED_BINS
from sapwood.data.keys import HIGHEST, MAX_EXACT_INTEGER, MISSING, float_to_key, key_to_float
from sapwood.jit.decorators import inline, kernel, routine
from sapwood.jit.simd import maximum, minimum, rint

FREQUENT_VALUE_FRACTION = 1 / 24  # of the sample; a more frequent value gets its own bin
MAX_SINGLETON_COUNT = 24  # with more values that occur once in the sample, use quantiles
MAX_INTEGER_BINS = MAX_MEMOIZED_BINS - 1  # one more bin takes all higher values
MAX_ABSENT_INTEGERS = 16  # in the sample's range, beyond one for each that is present


@inline
def _find_run_end(sample: np.ndarray, feature: int, start: int) -> int:
    stop = start + 1
    while stop < sample.shape[1] and sample[feature, stop] == sample[feature, start]:
        stop += 1
    return stop


@routine
def _set_quantile_edges(
    sample: np.ndarray, feature: int, missing_count: int, bin_size: float, edges: np.ndarray
) -> int:
    """Write an edge after every `bin_size` sampled rows, and return the number of edges.

    The result may exceed MAX_BINS, in which case the caller retries with larger bins.
    """
    edge_count = 0
    start = missing_count
    next_quantile = missing_count + bin_size
    frequent_count = sample.shape[1] * FREQUENT_VALUE_FRACTION
    while start < sample.shape[1]:
        stop = _find_run_end(sample, feature, start)
        key = sample[feature, start]
        is_frequent = stop - start > frequent_count
        # An edge just below a frequent value keeps unsampled values out of its bin.
        if is_frequent and edges[feature, minimum(edge_count, MAX_BINS)] != key - 1:
            edge_count += 1
            edges[feature, minimum(edge_count, MAX_BINS)] = key - 1
        if is_frequent or stop >= next_quantile:
            edge_count += 1
            edges[feature, minimum(edge_count, MAX_BINS)] = key
            next_quantile = maximum(next_quantile + bin_size, stop + bin_size / 2)
        start = stop
    return edge_count


@routine
def _set_integer_edges(
    sample: np.ndarray, feature: int, missing_count: int, distinct_count: int, edges: np.ndarray
) -> int:
    """Give a bin to each integer in and near the sample's range. Return the edge count.

    One unsampled value would otherwise make a count or a code keep its keys. The result is 0 unless
    the sampled values are integers that fill much of their range.
    """
    low, high = key_to_float(sample[feature, missing_count]), key_to_float(sample[feature, -1])
    width = high - low + 1
    first = low - (2 + width // 8)
    first = maximum(first, 0.0) if low >= 0 else first
    is_dense = width <= 2 * distinct_count + MAX_ABSENT_INTEGERS
    if not is_dense or high - first >= MAX_INTEGER_BINS or abs(low) > MAX_EXACT_INTEGER:
        return 0
    for key in sample[feature, missing_count:]:
        if key_to_float(key) != rint(key_to_float(key)):
            return 0
    edge_count = int(minimum(high + width + 3 - first, MAX_INTEGER_BINS))
    for index in range(edge_count):
        edges[feature, index + 1] = float_to_key(first + index)
    return edge_count


@kernel
def find_exact_edges(sample: np.ndarray, feature_infos: np.ndarray, edges: np.ndarray) -> None:
    """Fill `edges` from each feature's sorted sample: distinct values if few, else quantiles.

    Also sets `n_bins` in `feature_infos`.
    """
    sample_size = sample.shape[1]
    quantile_bin_size = sample_size / (MAX_BINS - 2)
    for feature in range(len(feature_infos)):
        info = feature_infos[feature]
        if 0 < info.n_categories <= MAX_BINS:
            info.n_bins = info.n_categories
            for code in range(info.n_categories):
                edges[feature, code + 1] = code
            continue

        missing_count = _find_run_end(sample, feature, 0) if sample[feature, 0] == MISSING else 0
        singleton_count = 0
        distinct_count = 0
        start = missing_count
        while start < sample_size:
            stop = _find_run_end(sample, feature, start)
            singleton_count += stop - start == 1
            distinct_count += 1
            start = stop

        edge_count = 0
        if info.is_float and distinct_count:
            edge_count = _set_integer_edges(sample, feature, missing_count, distinct_count, edges)
        # Good-Turing: many singletons imply many values that are absent from the sample.
        bin_size = 0.0 if singleton_count <= MAX_SINGLETON_COUNT else quantile_bin_size
        if not edge_count:
            edge_count = _set_quantile_edges(sample, feature, missing_count, bin_size, edges)
        while edge_count >= MAX_BINS:
            bin_size = maximum(bin_size * 1.1, quantile_bin_size)
            edge_count = _set_quantile_edges(sample, feature, missing_count, bin_size, edges)
        for unused_bin in range(edge_count + 1, MAX_BINS + 1):
            edges[feature, unused_bin] = HIGHEST
        info.n_bins = edge_count + 1
