"""Finding the best split of one feature in a node's histogram.

A feature's bins are scanned in a few orders, and each prefix of an order is a candidate for the
left child. A numerical feature has two: the missing bin last, or first. A categorical feature is
sorted by its mean negative gradient (Fisher, 1958) and scanned from either end to the middle, as in
LightGBM; with several channels, once for each of the first MAX_SORT_CHANNELS.
"""

from typing import NamedTuple

import numpy as np

from sapwood.data.keys import float_to_key
from sapwood.engines.histogram.config import GainCriterion
from sapwood.engines.histogram.layout import pad_bin_count
from sapwood.engines.histogram.shard_arrays import NEGATIVE_GRADIENT, PACKED_HESSIAN
from sapwood.engines.histogram.state import (
    NO_GAIN,
    UNPENALIZED_CATEGORIES,
    GrowerState,
    SplitterWorkspace,
    compute_newton_step,
    get_bin_sums,
    get_feature_bins,
    get_row_count,
    get_sum_hessians,
    unpack_hessian,
    unpack_row_count,
)
from sapwood.engines.params import GAIN_RELATIVE_TOLERANCE
from sapwood.jit.arithmetic import to_float
from sapwood.jit.decorators import Record, inline, routine
from sapwood.jit.intrinsics import count_trailing_zeros, mask_low_bits, to_signed
from sapwood.jit.simd import (
    VECTOR_WIDTH,
    Vector,
    absolute,
    broadcast,
    deinterleave,
    load,
    load_pair,
    maximum,
    minimum,
    reduce_max,
    store,
    to_bitmask,
    where,
)
from sapwood.jit.sorting import sort_keys

MAX_UNSMOOTHED_CATEGORIES = 4
# With this many rows in each category a chance split overfits little, so it keeps a fraction of its
# gain. Otherwise two features that matter only in combination could never be split.
LARGE_CATEGORY_ROWS = 100
MIN_GAIN_FRACTION = 0.1
MAX_SORT_CHANNELS = 8


class BinScan(NamedTuple):
    """A range of cumulative bins. Each but the first ends the left child of one candidate."""

    start: int
    bin_count: int
    is_first_bin_right: bool
    monotonic_constraint: int


@inline
def compute_bounded_step(
    grower: GrowerState, node: Record, sum_negative_gradients: Vector, sum_hessians: Vector
) -> tuple[Vector, Vector]:
    """Return the Newton step clipped to the bounds of `node`, and the gain of taking that step."""
    denominator = sum_hessians + grower.params.l2_regularization
    return compute_newton_step(
        sum_negative_gradients, denominator, node.lower_bound, node.upper_bound
    )


@routine
def _compute_split_gains(
    criterion: GainCriterion,
    grower: GrowerState,
    workspace: SplitterWorkspace,
    node_index: int,
    histogram: np.ndarray,
    scan: BinScan,
) -> float:
    """Write the gain of each bin's candidate to `workspace.gains`, and return the highest.

    A name that ends in `_sum` is a sum of negative gradients. Gains add up over channels.
    """
    start, bin_count, is_first_bin_right, monotonic_constraint = scan
    node = grower.nodes[node_index]
    gains = workspace.gains
    is_monotonic = grower.params.is_monotonic
    max_step = grower.params.max_step
    min_samples_leaf = grower.params.min_samples_leaf
    min_hessian = grower.params.min_weight_fraction_leaf * get_sum_hessians(grower, 0)
    min_magnitude = grower.params.min_weight_leaf
    count_bits = grower.tree_state.count_bits
    gradient_step = grower.tree_state.gradient_step
    hessian_step = grower.tree_state.hessian_step
    best_gains = broadcast(NO_GAIN)
    for channel in range(len(histogram)):
        node_quantized = grower.node_sums[node_index, channel, NEGATIVE_GRADIENT]
        node_packed = grower.node_sums[node_index, channel, PACKED_HESSIAN]
        node_sum = node_quantized * gradient_step
        node_hessian = unpack_hessian(grower, node_packed)
        bins = histogram[channel, 2 * start :]
        excluded_quantized = bins[NEGATIVE_GRADIENT] if is_first_bin_right else 0
        excluded_packed = bins[PACKED_HESSIAN] if is_first_bin_right else 0
        first_bin_rows = unpack_row_count(grower, bins[PACKED_HESSIAN] - excluded_packed)
        min_left_rows = maximum(min_samples_leaf, first_bin_rows + 1)
        max_left_rows = unpack_row_count(grower, node_packed) - min_samples_leaf
        best_gains = broadcast(NO_GAIN)
        for candidate in range(0, bin_count, VECTOR_WIDTH):
            quantized, packed = deinterleave(
                load(bins, 2 * candidate), load(bins, 2 * candidate + VECTOR_WIDTH)
            )
            left_quantized = quantized - excluded_quantized
            left_packed = packed - excluded_packed
            left_sum = to_float(left_quantized) * gradient_step
            right_sum = to_float(node_quantized - left_quantized) * gradient_step
            left_hessian = to_float(left_packed >> count_bits) * hessian_step
            right_hessian = node_hessian - left_hessian
            left_rows = left_packed & mask_low_bits(count_bits)
            gain = criterion.compute_divergence(left_sum, left_hessian, node_sum, node_hessian)
            gain += criterion.compute_divergence(right_sum, right_hessian, node_sum, node_hessian)
            if channel:
                gain += load(gains, candidate)

            is_valid = (left_rows >= min_left_rows) & (left_rows <= max_left_rows)
            is_valid &= minimum(left_hessian, right_hessian) >= min_hessian
            needs_clipping = is_monotonic
            if max_step < np.inf:
                left_magnitude = absolute(left_sum)
                right_magnitude = absolute(right_sum)
                is_valid &= maximum(left_magnitude, left_hessian) >= min_magnitude
                is_valid &= maximum(right_magnitude, right_hessian) >= min_magnitude
                exceeds_max_step = left_magnitude > left_hessian * max_step
                exceeds_max_step |= right_magnitude > right_hessian * max_step
                needs_clipping |= to_bitmask(exceeds_max_step & is_valid) != 0
            if needs_clipping:
                left_step, left_gain = compute_bounded_step(grower, node, left_sum, left_hessian)
                right_step, right_gain = compute_bounded_step(
                    grower, node, right_sum, right_hessian
                )
                _, node_gain = compute_bounded_step(grower, node, node_sum, node_hessian)
                gain = left_gain + right_gain - node_gain
                # Not NO_GAIN, which would exclude the feature from the node's whole subtree.
                gain = where((right_step - left_step) * monotonic_constraint >= 0.0, gain, -1.0)
            gain = where(is_valid, gain, NO_GAIN)
            store(gain, gains, candidate)
            best_gains = maximum(gain, best_gains)
            if to_bitmask(left_rows > max_left_rows):  # as for every later candidate
                break
    return reduce_max(best_gains)


@routine
def _sort_categories(
    grower: GrowerState,
    workspace: SplitterWorkspace,
    feature: Record,
    bins: np.ndarray,
) -> int:
    """Sort the bins that have enough rows by their smoothed mean, and return their number."""
    is_smoothed = feature.n_bins > MAX_UNSMOOTHED_CATEGORIES
    smoothing = grower.params.category_smoothing if is_smoothed else 0.0
    min_rows = grower.params.min_category_rows if is_smoothed else 1
    category_count = 0
    for bin_index in range(feature.n_bins + 1):
        quantized, packed_hessian = get_bin_sums(bins, bin_index)
        if unpack_row_count(grower, packed_hessian) >= min_rows:
            sum_negative_gradients = quantized * grower.tree_state.gradient_step
            mean = sum_negative_gradients / (unpack_hessian(grower, packed_hessian) + smoothing)
            workspace.sort_buffers.keys[category_count] = float_to_key(mean)
            workspace.sort_buffers.items[category_count] = bin_index
            category_count += 1
    sort_keys(workspace.sort_buffers, category_count)
    return category_count


@inline
def _get_sorted_bin(
    workspace: SplitterWorkspace, category_count: int, scan_index: int, position: int
) -> int:
    """Return the bin at `position` of a categorical scan. Odd scans are in descending order."""
    rank = category_count - 1 - position if scan_index & 1 else position
    return to_signed(workspace.sort_buffers.items[rank])


@inline
def _count_scans(grower: GrowerState, node_index: int, feature: Record) -> int:
    if feature.is_categorical:
        return 2 * minimum(grower.node_sums.shape[1], MAX_SORT_CHANNELS)
    has_missing = get_feature_bins(grower, node_index, feature, 0)[PACKED_HESSIAN] != 0
    return 2 if has_missing else 1


@inline
def _run_scan(
    criterion: GainCriterion,
    grower: GrowerState,
    workspace: SplitterWorkspace,
    node_index: int,
    feature: Record,
    scan_index: int,
    category_count: int,
) -> tuple[float, int]:
    """Return the best gain of one scan order, and the number of categories sorted.

    An odd scan reuses the order and the `category_count` of the scan before it.
    """
    histogram = grower.histograms[grower.nodes[node_index].histogram_index]
    if not feature.is_categorical:
        constraint = to_signed(grower.params.monotonic_constraints[feature.input_index])
        bin_count = to_signed(feature.n_bins) + 1
        scan = BinScan(to_signed(feature.bin_offset), bin_count, scan_index == 0, constraint)
        gain = _compute_split_gains(criterion, grower, workspace, node_index, histogram, scan)
        return gain, category_count

    if not scan_index & 1:
        bins = get_feature_bins(grower, node_index, feature, scan_index >> 1)
        category_count = _sort_categories(grower, workspace, feature, bins)
    candidate_count = (category_count + 1) // 2
    sorted_bins = workspace.sorted_bins
    for channel in range(len(histogram)):
        bins = get_feature_bins(grower, node_index, feature, channel)
        left_sums = load_pair(sorted_bins, channel, 0)  # the first bin stays empty
        # The scan reads whole vectors, so the last candidate is repeated.
        for position in range(pad_bin_count(candidate_count) - 1):
            if position < candidate_count:
                bin_index = _get_sorted_bin(workspace, category_count, scan_index, position)
                left_sums += load_pair(bins, 2 * bin_index)
                if bin_index:
                    left_sums -= load_pair(bins, 2 * bin_index - 2)
            store(left_sums, sorted_bins, channel, 2 * position + 2)
    # Literal arguments have types of their own, for which the callee would be compiled again.
    scan = BinScan(to_signed(0), candidate_count + 1, scan_index >= 0, to_signed(0))
    gain = _compute_split_gains(criterion, grower, workspace, node_index, sorted_bins, scan)
    return gain, category_count


@inline
def _penalize_gain(
    grower: GrowerState, node_index: int, feature: Record, category_count: int, gain: float
) -> float:
    """Subtract what a subset of `category_count` categories would gain by chance."""
    if category_count <= UNPENALIZED_CATEGORIES:
        return gain
    feature_penalty = grower.params.feature_penalties[feature.input_index]
    factor = grower.params.categorical_penalty * feature_penalty
    noise_gain = grower.nodes[node_index].noise_gain
    penalty = factor * (category_count - UNPENALIZED_CATEGORIES) * noise_gain
    if get_row_count(grower, node_index) >= LARGE_CATEGORY_ROWS * category_count:
        return maximum(gain - penalty, gain * MIN_GAIN_FRACTION)
    return gain - penalty


@inline
def _find_first_candidate(gains: np.ndarray, min_gain: float) -> int:
    """Return the index of the first of `gains` that reaches `min_gain`, as one must."""
    start = 0
    while not to_bitmask(load(gains, start) >= min_gain):
        start += VECTOR_WIDTH
    return start + count_trailing_zeros(to_bitmask(load(gains, start) >= min_gain))


@routine
def find_best_gain(
    criterion: GainCriterion,
    grower: GrowerState,
    workspace: SplitterWorkspace,
    node_index: int,
    feature_index: int,
) -> float:
    """Return the penalized gain of a feature's best split at a node; NO_GAIN if none is valid.

    The split's position goes to `best_splits`. Of ties, the lowest candidate wins, and then the
    first scan order.
    """
    feature = grower.features[feature_index]
    best_split = grower.best_splits[grower.nodes[node_index].histogram_index, feature_index]
    best_gain = NO_GAIN
    category_count = 0
    for scan_index in range(_count_scans(grower, node_index, feature)):
        gain, category_count = _run_scan(
            criterion, grower, workspace, node_index, feature, scan_index, category_count
        )
        min_gain = maximum(gain, best_gain) * (1 - GAIN_RELATIVE_TOLERANCE)
        if gain > 0 and gain >= min_gain:
            candidate = _find_first_candidate(workspace.gains, min_gain)
            if best_gain < min_gain or candidate < best_split.candidate:
                best_split.scan_index = scan_index
                best_split.candidate = candidate
        best_gain = maximum(best_gain, gain)
    return _penalize_gain(grower, node_index, feature, category_count, best_gain)


@inline
def _flip_bit(grower: GrowerState, node: Record, bin_index: int) -> None:
    grower.right_child_bitsets[node.bitset_offset + (bin_index >> 6)] ^= 1 << (bin_index & 63)


@inline
def write_split_bitset(grower: GrowerState, workspace: SplitterWorkspace, node_index: int) -> None:
    """Write the threshold and the bitset of the split that gave a node its gain."""
    node = grower.nodes[node_index]
    feature = grower.features[node.feature_index]
    split = grower.best_splits[node.histogram_index, node.feature_index]
    scan_index = to_signed(split.scan_index)
    node.bin_threshold = split.candidate
    left_bin_count = 0 if feature.is_categorical else split.candidate + 1  # with the missing bin
    for word in range((feature.n_bins >> 6) + 1):
        left_bits = mask_low_bits(maximum(left_bin_count - 64 * word, 0))
        grower.right_child_bitsets[node.bitset_offset + word] = ~left_bits
    if feature.is_categorical:
        bins = get_feature_bins(grower, node_index, feature, scan_index >> 1)
        category_count = _sort_categories(grower, workspace, feature, bins)
        for position in range(to_signed(split.candidate)):
            _flip_bit(
                grower, node, _get_sorted_bin(workspace, category_count, scan_index, position)
            )
    elif scan_index == 0:  # the missing bin goes right
        _flip_bit(grower, node, 0)
