"""Upper bounds on a feature's second-order gain, which spare most features the exact search.

They are computed in float32 from the high 32 bits of each sum, eight bins in a register. Every
rounding is in favour of a higher gain, so no bound changes which split is chosen.
"""

import numpy as np

from sapwood.data.edges import MAX_BINS
from sapwood.engines.histogram.layout import pad_bin_count
from sapwood.engines.histogram.shard_arrays import NEGATIVE_GRADIENT, PACKED_HESSIAN
from sapwood.engines.histogram.state import (
    NO_GAIN,
    GrowerState,
    get_bin_sums,
    get_feature_bins,
    get_row_count,
    get_sum_hessians,
    unpack_hessian,
    unpack_row_count,
)
from sapwood.jit.compress import LANE_INDICES
from sapwood.jit.decorators import Record, inline
from sapwood.jit.intrinsics import mask_low_bits, popcount, to_unsigned
from sapwood.jit.shuffles import transpose_cells
from sapwood.jit.simd import (
    VECTOR_WIDTH,
    Vector,
    absolute,
    load,
    maximum,
    minimum,
    multiply_add,
    prefetch,
    reduce_max,
    to_bitmask,
    to_float32,
)

MAX_BOUNDED_CATEGORIES = 16  # the bound for more is rarely below the best gain
HIGH_WORD_SCALE = 2.0**32
TRUNCATION_ERROR = 3.0  # of a difference of sums whose low words are dropped
ROUNDING_ERROR = 2.0**-20  # relative: a few float32 operations
GAIN_MARGIN = 1 + 2.0**-18
CANCELLATION_ERROR = 2.0**-46  # of an exact gain, relative to the node's own term
MAX_SCALED_L2 = 1e18  # whose square float32 still holds
PREFETCH_BINS = MAX_BINS + 1  # usually the same bin of the next feature


@inline
def has_gain_bound(grower: GrowerState, feature: Record) -> bool:
    """Return whether a feature is bounded first, and searched exactly only if it may win."""
    has_many_categories = feature.is_categorical and feature.n_bins > MAX_BOUNDED_CATEGORIES
    return grower.has_second_order_gain and not has_many_categories


@inline
def prepare_bounds(grower: GrowerState, node_index: int) -> None:
    """Compute what the bounds of all features of a node share, in units of high words.

    With denominators a and b, whose sum is D, and `mean` = G / D, the children's terms add up to
    G² / D + D · (G_left − mean · a)² / (a · b). Clipping a step only lowers its term.
    """
    node = grower.nodes[node_index]
    tree_state = grower.tree_state
    gradient_unit = tree_state.gradient_step * HIGH_WORD_SCALE
    hessian_unit = tree_state.hessian_step * HIGH_WORD_SCALE / (1 << tree_state.count_bits)
    gain_unit = gradient_unit * (gradient_unit / hessian_unit)
    gradient = grower.node_sums[node_index, 0, NEGATIVE_GRADIENT] / HIGH_WORD_SCALE
    node.scaled_l2 = minimum(grower.params.l2_regularization / hessian_unit, MAX_SCALED_L2)
    denominator = get_sum_hessians(grower, node_index) / hessian_unit + 2 * node.scaled_l2
    node.scaled_mean = gradient / denominator
    node.bound_factor = denominator * gain_unit * GAIN_MARGIN
    node_term = gradient * node.scaled_mean * gain_unit
    node.bound_offset = node_term * (1 + CANCELLATION_ERROR) - node.step_gain


@inline
def _load_words(bins: np.ndarray, first_bin: int) -> tuple[Vector, ...]:
    return transpose_cells(load(bins, 2 * first_bin), load(bins, 2 * first_bin + VECTOR_WIDTH))


@inline
def _count_bins_below(bins: np.ndarray, first_bin: int, count_mask: int, row_count: int) -> int:
    """Return how many of a vector of cumulative bins have fewer than `row_count` rows."""
    _, _, count_words, _ = _load_words(bins, first_bin)
    return popcount(to_bitmask((count_words & count_mask) < row_count))


@inline
def _find_valid_bins(
    grower: GrowerState, bins: np.ndarray, bin_count: int, min_rows: int, max_rows: int
) -> tuple[int, int]:
    """Return the start and stop of the cumulative bins that have `min_rows` to `max_rows` rows."""
    count_mask = mask_low_bits(grower.tree_state.count_bits)
    first = 0
    last = bin_count - VECTOR_WIDTH
    while first < last and _get_packed_hessian(bins, first + VECTOR_WIDTH) & count_mask < min_rows:
        first += VECTOR_WIDTH
    while first < last and _get_packed_hessian(bins, last) & count_mask > max_rows:
        last -= VECTOR_WIDTH
    start = first + _count_bins_below(bins, first, count_mask, min_rows)
    return start, last + _count_bins_below(bins, last, count_mask, max_rows + 1)


@inline
def _get_packed_hessian(bins: np.ndarray, bin_index: int) -> int:
    return bins[to_unsigned(2 * bin_index + PACKED_HESSIAN)]


@inline
def _bound_thresholds(
    grower: GrowerState, node_index: int, bins: np.ndarray, bin_count: int, is_missing_right: bool
) -> float:
    """Return an upper bound on the gain of any threshold, by the formula of `prepare_bounds`."""
    # The left child is a cumulative bin minus these sums.
    excluded_gradient = float(bins[NEGATIVE_GRADIENT] >> 32) if is_missing_right else 0.0
    excluded_packed = bins[PACKED_HESSIAN] if is_missing_right else 0
    excluded_rows = unpack_row_count(grower, excluded_packed)
    min_rows = excluded_rows + grower.params.min_samples_leaf
    max_rows = excluded_rows + get_row_count(grower, node_index) - grower.params.min_samples_leaf
    start, stop = _find_valid_bins(grower, bins, bin_count, min_rows, max_rows)
    if start >= stop:
        return NO_GAIN

    node = grower.nodes[node_index]
    l2, mean = node.scaled_l2, node.scaled_mean
    hessian_start = float(excluded_packed >> 32)
    hessian_stop = hessian_start + (grower.node_sums[node_index, 0, PACKED_HESSIAN] >> 32)
    hessian_error = TRUNCATION_ERROR + ROUNDING_ERROR * (hessian_stop + l2)
    left_origin = hessian_start + hessian_error - l2
    right_origin = hessian_stop - hessian_error + l2
    excess_origin = excluded_gradient + mean * (l2 - hessian_start)
    excess_error = TRUNCATION_ERROR + ROUNDING_ERROR * abs(excluded_gradient)
    excess_error += 2 * abs(mean) * hessian_error
    first_hessian = _get_packed_hessian(bins, start) >> 32
    last_hessian = _get_packed_hessian(bins, stop - 1) >> 32
    if minimum(first_hessian - left_origin, right_origin - last_hessian) < 1.0:
        return np.inf  # the high words cannot resolve a child's hessian
    # The first and last vectors may hold invalid bins, which this limit keeps from mattering.
    min_product = minimum(
        (first_hessian - left_origin) * (right_origin - first_hessian),
        (last_hessian - left_origin) * (right_origin - last_hessian),
    )

    max_ratios = to_float32(load(LANE_INDICES, 0) & 0)
    for first_bin in range(start & -VECTOR_WIDTH, stop, VECTOR_WIDTH):
        prefetch(bins, 2 * (first_bin + PREFETCH_BINS))
        prefetch(bins, 2 * (first_bin + PREFETCH_BINS) + VECTOR_WIDTH)
        _, gradient_words, _, hessian_words = _load_words(bins, first_bin)
        hessians = to_float32(hessian_words)
        excess = multiply_add(hessians, -mean, to_float32(gradient_words)) - excess_origin
        max_excess = absolute(excess) + excess_error
        product = maximum((hessians - left_origin) * (right_origin - hessians), min_product)
        max_ratios = maximum(max_excess * max_excess / product, max_ratios)
    return reduce_max(max_ratios) * node.bound_factor + node.bound_offset


@inline
def _bound_subsets(grower: GrowerState, node_index: int, feature: Record) -> float:
    """Return the gain of one child for each category, which no subset exceeds."""
    bins = get_feature_bins(grower, node_index, feature, 0)
    terms = 0.0
    category_count = 0
    for bin_index in range(feature.n_bins + 1):
        quantized, packed = get_bin_sums(bins, bin_index)
        gradient = quantized * grower.tree_state.gradient_step
        terms += gradient * gradient / unpack_hessian(grower, packed) if packed else 0.0
        category_count += packed != 0
    if category_count < 2:
        return NO_GAIN
    return terms * GAIN_MARGIN - grower.nodes[node_index].step_gain


@inline
def bound_gain(grower: GrowerState, node_index: int, feature: Record) -> float:
    """Return an upper bound on `find_best_gain`; NO_GAIN only if no split is valid."""
    if feature.is_categorical:
        return _bound_subsets(grower, node_index, feature)
    bins = get_feature_bins(grower, node_index, feature, 0)
    bin_count = pad_bin_count(feature.n_bins)
    bound = NO_GAIN
    for is_missing_right in range(2 if bins[PACKED_HESSIAN] else 1):
        scan_bound = _bound_thresholds(grower, node_index, bins, bin_count, is_missing_right != 0)
        bound = maximum(bound, scan_bound)
    return bound
