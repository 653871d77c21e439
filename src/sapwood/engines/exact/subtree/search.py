"""The search of one node of a small subtree, with the criterion and tie rule of any other node."""

import math

import numpy as np

from sapwood.criteria.impurities import Criterion
from sapwood.data.keys import HIGHEST
from sapwood.engines.exact.splitter.bounds import compute_bound_scale
from sapwood.engines.exact.splitter.categories import is_categorical
from sapwood.engines.exact.splitter.feature_sampling import draw_feature, undo_draws
from sapwood.engines.exact.splitter.feature_selection import get_tie_rank
from sapwood.engines.exact.splitter.gain import (
    compute_statistic_gain,
    find_first_lane,
    get_gain_tolerance,
)
from sapwood.engines.exact.splitter.state import NODE_TOTAL, WEIGHT, SplitterState
from sapwood.engines.exact.subtree.lanes import (
    KEY_INDEX_MASK,
    compute_bound_keys,
    load_field,
    load_lane_ranks,
    load_weights,
    rank_categories_by_mean,
    remove_thresholds,
    send_missing_right,
)
from sapwood.engines.exact.subtree.ranks import get_rank, get_slot_offset, rank_feature
from sapwood.engines.exact.subtree.rows import pack_targets
from sapwood.engines.exact.subtree.state import BYTE_MASK, NO_SPLIT, SPLIT, UNDECIDED, SubtreeState
from sapwood.jit.compress import LANE_INDICES
from sapwood.jit.decorators import inline, routine
from sapwood.jit.intrinsics import to_signed, to_unsigned
from sapwood.jit.simd import (
    VECTOR_WIDTH,
    Vector,
    broadcast,
    load,
    maximum,
    minimum,
    reduce_max,
    store,
    to_bitmask,
    to_float64,
    where,
)

# A lower best gain is left to the general search, since subsets of equal means are not tried here.
MIN_CLASS_GAIN = 1e-9
# In squared units of the integers. From here on, neither float32 nor misordering two categories
# whose means are one unit apart can lose the best split.
MIN_TARGET_GAIN = 2.0**26
MAX_GAIN = 1e20  # beyond it, MAX_BOUND_SCALE could be too low
MAX_BOUND_SCALE = 1e27  # keeps float32 finite for an excess of 0
BOUND_MARGIN = 0.998  # covers the rounding of float32


@inline
def _get_tie_margin(criterion: Criterion, state: SplitterState, subtree: SubtreeState) -> float:
    """Return how far below the best gain another one may tie with it, or exceed it if exact."""
    error = 2 * subtree.node.rounding_error  # of both gains
    gain = maximum(subtree.split.gain, 0.0)
    tolerance = get_gain_tolerance(criterion, state, gain)
    return tolerance + error * (2 * math.sqrt(gain) + error) if error else tolerance


@inline
def _compute_gains(criterion: Criterion, subtree: SubtreeState, start: int) -> Vector:
    """Return the gains of the splits whose right children are the vector at `start`."""
    node_weight = float(subtree.node.weight)
    weights = to_float64(load_weights(subtree, start))
    gains = broadcast(0.0)
    for field_index in range(subtree.node.field_count):
        sums = to_float64(load_field(subtree, field_index, start))
        total = subtree.fields[field_index].total
        gains += compute_statistic_gain(criterion, sums, weights, total, node_weight)
    return gains


@inline
def _is_tie_undecided(
    state: SplitterState, subtree: SubtreeState, feature: int, left_mask: int
) -> bool:
    """Return whether only the general search can order a split that seems to tie with the best.

    Rounded sums prove a tie only for equal partitions, and subsets of categories have their own
    tie rule.
    """
    split = subtree.split
    right_mask = subtree.node.row_mask ^ left_mask
    is_same_partition = (split.left_mask == left_mask) | (split.left_mask == right_mask)
    is_other_subset = (feature == split.feature) & is_categorical(state, feature)
    return (not is_same_partition) & (is_other_subset | (subtree.node.rounding_error > 0))


@inline
def _evaluate_thresholds(
    criterion: Criterion, state: SplitterState, subtree: SubtreeState, index: int
) -> int:
    """Update the best split from one row's value in each lane. Return the next highest key."""
    node = subtree.node
    split = subtree.split
    start = index * VECTOR_WIDTH
    gains = _compute_gains(criterion, subtree, start)
    gains = where(load(subtree.bound_keys, start) >= node.min_key, gains, -np.inf)
    max_key, right_masks = remove_thresholds(subtree, index)

    previous_gain = split.gain
    split.gain = maximum(previous_gain, reduce_max(gains))
    min_gain = split.gain - _get_tie_margin(criterion, state, subtree)
    min_bound = np.float32(maximum(min_gain * BOUND_MARGIN, 0.0))
    node.min_key = maximum(min_bound.view(np.int32), 1)
    has_tied_split = previous_gain >= min_gain
    split.is_ambiguous &= has_tied_split
    lane_mask = to_bitmask(gains >= min_gain)
    while lane_mask:
        lane = find_first_lane(lane_mask)
        lane_mask &= lane_mask - 1
        slot = subtree.lane_slots[lane]
        feature = to_signed(subtree.slot_features[slot])
        left_mask = node.row_mask & ~to_signed(right_masks[lane])
        split.is_ambiguous |= has_tied_split & _is_tie_undecided(state, subtree, feature, left_mask)
        tie_rank = get_tie_rank(state, feature)
        order = 2 * subtree.lane_ranks[to_unsigned(start + lane)] + node.missing_goes_left
        is_lower_threshold = (tie_rank == split.tie_rank) & (order < split.threshold_order)
        if (not has_tied_split) | (tie_rank < split.tie_rank) | is_lower_threshold:
            split.feature = feature
            split.slot = slot
            split.tie_rank = tie_rank
            split.threshold_order = order
            split.index = index
            split.left_mask = left_mask
            split.left_weight = node.weight - load_weights(subtree, start)[lane]
        has_tied_split = True
    return max_key


@inline
def _split_pair(state: SplitterState, subtree: SubtreeState, varying_mask: int) -> None:
    """Update the split of a node of two rows. All its splits tie, so no gain is needed."""
    split = subtree.split
    while varying_mask:
        slot = subtree.lane_slots[find_first_lane(varying_mask)]
        varying_mask &= varying_mask - 1
        tie_rank = get_tie_rank(state, to_signed(subtree.slot_features[slot]))
        split.slot = where(tie_rank < split.tie_rank, slot, split.slot)
        split.tie_rank = minimum(tie_rank, split.tie_rank)
    # The lower value goes left, and a missing one, of rank 0, wraps around to go right.
    first_rank = to_unsigned(get_rank(subtree, split.slot, subtree.rows[0]) - 1)
    second_rank = to_unsigned(get_rank(subtree, split.slot, subtree.rows[1]) - 1)
    left_index = to_unsigned(second_rank < first_rank)
    left_weight = subtree.words[0, left_index] & BYTE_MASK
    split.feature = subtree.slot_features[split.slot]
    split.index = left_index
    split.left_mask = 1 << subtree.rows[left_index]
    split.left_weight = left_weight
    min_weight = minimum(left_weight, subtree.node.weight - left_weight)
    subtree.node.has_valid_split = min_weight >= subtree.node.min_child_weight


@routine
def _search_lanes(
    criterion: Criterion, state: SplitterState, subtree: SubtreeState, lane_count: int
) -> bool:
    """Search the first `lane_count` of `lane_slots`. Return whether any of them varies."""
    node = subtree.node
    is_sampled = state.params.max_features < len(state.feature_order)
    varying_mask, missing_mask = load_lane_ranks(subtree, is_sampled)
    if not varying_mask:
        return False
    node.has_missing |= missing_mask != 0
    if node.row_count == 2:
        _split_pair(state, subtree, varying_mask)
        return True
    if len(state.routes):  # some feature is categorical
        categorical_mask = 0
        for lane in range(lane_count):
            feature = subtree.slot_features[subtree.lane_slots[lane]]
            categorical_mask |= is_categorical(state, feature) << lane
        if categorical_mask & varying_mask:
            rank_categories_by_mean(subtree, categorical_mask)
            node.has_valid_split = True
            missing_mask &= ~categorical_mask
    node.missing_goes_left = True
    while True:
        max_key = compute_bound_keys(subtree, state.params.min_samples_leaf)
        node.has_valid_split |= max_key > 0
        while max_key >= node.min_key:  # best first, so that each gain prunes the rest
            max_key = _evaluate_thresholds(criterion, state, subtree, max_key & KEY_INDEX_MASK)
        if not (missing_mask and node.missing_goes_left):
            return True
        node.missing_goes_left = False
        send_missing_right(subtree, missing_mask)


@inline
def _search_all_features(criterion: Criterion, state: SplitterState, subtree: SubtreeState) -> None:
    slot_count = subtree.node.slot_count
    for first_slot in range(0, slot_count, VECTOR_WIDTH):
        store(load(LANE_INDICES, 0) + first_slot, subtree.lane_slots, 0)
        subtree.lane_offsets[0] = get_slot_offset(first_slot)
        _search_lanes(criterion, state, subtree, minimum(slot_count - first_slot, VECTOR_WIDTH))


@inline
def _search_sampled_features(
    criterion: Criterion, state: SplitterState, subtree: SubtreeState
) -> None:
    """Draw `max_features` features, and then one more for as long as all of them are constant."""
    drawn_count = 0
    has_varying_feature = False
    while drawn_count < len(state.feature_order):
        lane_count = minimum(state.params.max_features - drawn_count, VECTOR_WIDTH)
        if lane_count <= 0 and has_varying_feature:
            break
        lane_count = maximum(lane_count, 1)
        store(get_slot_offset(len(state.feature_order)), subtree.lane_offsets, 0)  # a constant slot
        for lane in range(lane_count):
            feature = draw_feature(state, drawn_count + lane)
            subtree.lane_slots[lane] = feature
            subtree.lane_offsets[lane] = get_slot_offset(feature)
            if subtree.node.row_mask & ~to_signed(subtree.ranked_masks[to_unsigned(feature)]):
                subtree.ranked_masks[to_unsigned(feature)] = subtree.node.row_mask
                rank_feature(state, subtree, feature, feature)
        drawn_count += lane_count
        has_varying_feature |= _search_lanes(criterion, state, subtree, lane_count)
    undo_draws(state, drawn_count)


@inline
def _prepare_bounds(criterion: Criterion, state: SplitterState, subtree: SubtreeState) -> None:
    node = subtree.node
    pack_targets(subtree)
    weight = float(node.weight)
    state.sums[WEIGHT, NODE_TOTAL] = weight  # scales the tolerance of ties
    for field_index in range(node.bounded_field_count):
        field = subtree.fields[field_index]
        scale = compute_bound_scale(criterion, field.total, weight, node.field_count == 2)
        field.bound_scale = minimum(scale, MAX_BOUND_SCALE)
    node.min_key = 1
    subtree.split.gain = -np.inf


@routine
def search_small_node(criterion: Criterion, state: SplitterState, subtree: SubtreeState) -> int:
    """Fill `subtree.split` for the node that `load_small_node` listed, and return the outcome."""
    node = subtree.node
    split = subtree.split
    is_pair = node.row_count == 2
    if not is_pair:
        _prepare_bounds(criterion, state, subtree)
    node.has_valid_split = False
    node.has_missing = False
    split.tie_rank = HIGHEST
    if state.params.max_features < len(state.feature_order):
        _search_sampled_features(criterion, state, subtree)
    else:
        _search_all_features(criterion, state, subtree)
    if not node.has_valid_split:
        return NO_SPLIT
    if is_pair:
        return SPLIT
    min_gain = MIN_CLASS_GAIN if node.class_count else MIN_TARGET_GAIN
    return SPLIT if min_gain < split.gain < MAX_GAIN and not split.is_ambiguous else UNDECIDED
