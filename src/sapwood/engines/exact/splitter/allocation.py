"""Allocating the splitter's buffers in Python, because kernels never allocate."""

import numpy as np

from sapwood.data.bins import PREFETCH_DISTANCE, BinnedData
from sapwood.data.edges import MAX_BINS
from sapwood.data.target_arrays import TargetArrays
from sapwood.engines.exact.splitter.bands import BAND_COUNT
from sapwood.engines.exact.splitter.list_allocation import NO_LISTS, create_attribute_lists
from sapwood.engines.exact.splitter.state import (
    CATEGORY_MEDIAN,
    CHILD_SUMMARY,
    HISTOGRAM_INFO,
    HISTOGRAMS,
    LEFT_SUMS,
    LEFT_SUMS_SIZE,
    MAX_BATCH_SUMS,
    MAX_HISTOGRAM_SIZE,
    NODE_STATE,
    RANKED_ROW,
    SPLIT_INFO,
    STATISTIC_INFO,
    ClassHistograms,
    FeatureLanes,
    MedianBuffers,
    RowBuffers,
    SplitterState,
)
from sapwood.engines.params import GrowthParams
from sapwood.jit.simd import BYTE_VECTOR_WIDTH, VECTOR_WIDTH, allocate_aligned
from sapwood.jit.sorting import allocate_sort_buffers
from sapwood.model.nodes import ROUTE

MIN_HISTOGRAM_SIZE = 2 * VECTOR_WIDTH
MAX_HISTOGRAM_STACK_SIZE = 16
MAX_COUNTED_ROWS = 2**29  # the sum of their integer weights fits 32 bits
MIN_ROWS_PER_COUNT = 1  # for each of a feature's class counts, to make histogram subtraction pay


def _pad_size(size: int) -> int:
    """Return a multiple of VECTOR_WIDTH that holds `size` elements and one more vector."""
    return (size // VECTOR_WIDTH + 2) * VECTOR_WIDTH


def _allocate_class_histograms(
    stack_size: int, label_count: int, starts: np.ndarray, min_row_count: int
) -> ClassHistograms:
    return ClassHistograms(
        counts=np.empty((stack_size, label_count, _pad_size(int(starts[-1]))), np.int32),
        spans=np.empty((stack_size, 2), np.int64),
        feature_starts=starts.astype(np.uint32),
        active_features=np.empty(_pad_size(len(starts)), np.uint32),
        active_starts=np.empty(_pad_size(len(starts)), np.uint32),
        min_row_count=min_row_count,
    )


def _allocate_median_buffers(output_count: int, row_count: int) -> MedianBuffers:
    size = row_count + 2  # the linked list has a sentinel at each end
    return MedianBuffers(
        ranks=np.empty((output_count, size), np.int32),
        ranked_rows=np.empty((output_count, size), RANKED_ROW),
        children=np.empty((2, size), CHILD_SUMMARY),
        row_categories=np.empty(size, np.int32),
        category_ranks=np.empty(size, np.int32),
        category_medians=np.empty(size, CATEGORY_MEDIAN),
        band_sums=np.empty(_pad_size(BAND_COUNT)),
    )


# Kernels are typed by their arguments, so an unused buffer is a placeholder of the same type.
NO_CLASS_HISTOGRAMS = _allocate_class_histograms(0, 0, np.zeros(1), min_row_count=2**62)
NO_COUNTS = np.empty((0, 0), np.int32)
NO_MEDIAN_BUFFERS = _allocate_median_buffers(0, 0)


def _plan_class_histograms(
    data: BinnedData, targets: TargetArrays, params: GrowthParams, row_count: int
) -> ClassHistograms:
    """Allocate the stack for histogram subtraction, if that is exact and likely to be faster."""
    feature_count = len(data.columns)
    label_count = int(targets.class_starts[-1])
    are_counts_sufficient = (
        len(targets.labels) == 1 and params.has_integer_weights and not params.min_samples_leaf
    )
    uses_all_bins = params.max_features >= feature_count
    if not (are_counts_sufficient and uses_all_bins and MAX_BINS < row_count < MAX_COUNTED_ROWS):
        return NO_CLASS_HISTOGRAMS
    starts = np.append(0, np.cumsum(data.columns["n_bins"] + 1))
    entry_size = label_count * int(starts[-1])
    min_row_count = max(MAX_BINS + 1, MIN_ROWS_PER_COUNT * entry_size // feature_count)
    if row_count < 2 * min_row_count:
        return NO_CLASS_HISTOGRAMS
    stack_size = min(MAX_HISTOGRAM_STACK_SIZE, row_count // min_row_count)
    return _allocate_class_histograms(stack_size, label_count, starts, min_row_count)


def _allocate_row_buffers(
    data: BinnedData, targets: TargetArrays, params: GrowthParams, row_count: int
) -> RowBuffers:
    # A class for each output, or the weight and a value for each output.
    contribution_count = len(targets.labels) or 1 + len(targets.values)
    if params.min_samples_leaf > 0:
        contribution_count += 1
    return RowBuffers(
        sample_indices=np.empty(row_count + PREFETCH_DISTANCE, np.uint32),
        weights=np.empty(0 if params.has_unit_weights else row_count + VECTOR_WIDTH),
        statistic_indices=np.empty((contribution_count, row_count + VECTOR_WIDTH), np.uint16),
        contributions=np.empty((contribution_count, row_count + VECTOR_WIDTH)),
        bins=np.empty(row_count + BYTE_VECTOR_WIDTH, np.uint8),
        row_of_sample=np.zeros(targets.labels.shape[1] if data.is_sparse else 0, np.uint32),
    )


def _allocate_feature_lanes() -> FeatureLanes:
    return FeatureLanes(
        features=np.empty(VECTOR_WIDTH, np.uint32),
        monotonic_constraints=np.zeros(VECTOR_WIDTH, np.int64),
        thresholds=np.empty(VECTOR_WIDTH, np.int64),
        missing_branches=np.empty(VECTOR_WIDTH, np.int64),
        list_positions=np.empty(VECTOR_WIDTH, np.int64),
    )


def create_splitter_state(
    data: BinnedData,
    targets: TargetArrays,
    params: GrowthParams,
    row_count: int,
    uses_histograms: bool,
    grows_subtrees: bool,
) -> SplitterState:
    """Allocate the buffers that search nodes of up to `row_count` rows."""
    feature_count = len(data.columns)
    label_count = int(targets.class_starts[-1])
    statistic_count = 2 + len(targets.values) + min(label_count, row_count * len(targets.labels))
    statistics = np.zeros(statistic_count, STATISTIC_INFO)
    statistics["high"] = 1.0  # the range of a class indicator

    category_counts = data.columns["n_categories"] + 1  # missing values are one more category
    max_category_count = int(category_counts.max())
    route_starts = np.zeros(feature_count + 1, np.int64)
    np.cumsum(category_counts, out=route_starts[1:])

    batch_feature_count = max(4, min(feature_count, MAX_BATCH_SUMS // MAX_HISTOGRAM_SIZE // 2))
    batch_size = MAX_HISTOGRAM_SIZE * batch_feature_count
    first_category = HISTOGRAMS + batch_size
    accumulator_count = first_category + _pad_size(min(max_category_count, row_count))
    # An odd number of vectors, or all statistics would map to the same cache sets.
    accumulator_count |= VECTOR_WIDTH
    sums = allocate_aligned((statistic_count, accumulator_count), np.float64)
    sums[:, : LEFT_SUMS + VECTOR_WIDTH] = 0.0  # EMPTY, and lanes that are evaluated while unused

    medians = NO_MEDIAN_BUFFERS
    if params.is_median:
        medians = _allocate_median_buffers(len(targets.values), row_count)
    class_histograms = NO_CLASS_HISTOGRAMS
    lists = NO_LISTS
    counts = NO_COUNTS
    if uses_histograms and not data.is_sparse:
        if label_count and params.has_integer_weights and row_count < MAX_COUNTED_ROWS:
            shape = (statistic_count, VECTOR_WIDTH * MAX_HISTOGRAM_SIZE)
            counts = allocate_aligned(shape, np.int32, is_zeroed=True)
        class_histograms = _plan_class_histograms(data, targets, params, row_count)
        lists = create_attribute_lists(
            data, targets, params, row_count, statistic_count, grows_subtrees
        )
    sorter_size = max(row_count + 1, max_category_count, statistic_count, LEFT_SUMS_SIZE)
    return SplitterState(
        data=data,
        targets=targets,
        params=params,
        node=np.zeros(1, NODE_STATE)[0],
        rows=_allocate_row_buffers(data, targets, params, row_count),
        lanes=_allocate_feature_lanes(),
        lists=lists,
        medians=medians,
        class_histograms=class_histograms,
        sorter=allocate_sort_buffers(sorter_size),
        statistics=statistics,
        label_flags=np.zeros(label_count + BYTE_VECTOR_WIDTH, np.uint8),
        statistic_of_label=np.zeros(label_count, np.uint16),
        sums=sums,
        counts=counts,
        accumulator_keys=np.empty(accumulator_count, np.int64),
        gain_bounds=np.empty(first_category),
        first_category=first_category,
        category_branches=np.empty(max_category_count, np.uint32),
        histograms=np.empty(batch_size // MIN_HISTOGRAM_SIZE, HISTOGRAM_INFO),
        constant_spans=np.zeros((feature_count, 2), np.int64),
        feature_order=np.arange(feature_count),
        splits=np.empty(feature_count, SPLIT_INFO),
        routes=np.empty(route_starts[-1], ROUTE),
        route_starts=route_starts,
    )
