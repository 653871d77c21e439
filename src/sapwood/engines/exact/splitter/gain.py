"""The gains of eight candidate splits at once, and the rule that breaks ties."""

from typing import Protocol

from sapwood.criteria.impurities import Criterion
from sapwood.engines.exact.splitter.state import (
    EMPTY,
    NO_GAIN,
    NODE_TOTAL,
    ROW_COUNT,
    WEIGHT,
    SplitterState,
)
from sapwood.engines.params import GAIN_RELATIVE_TOLERANCE
from sapwood.jit.arithmetic import EPSILON
from sapwood.jit.decorators import Record, inline, routine
from sapwood.jit.intrinsics import count_trailing_zeros, to_signed
from sapwood.jit.simd import VECTOR_WIDTH, Vector, broadcast, load, maximum, to_bitmask, where

# A split can tie with its feature's best, which ties with another feature's; bounds also round.
PRUNING_TOLERANCE_FACTOR = 3


class HasTieTolerance(Protocol):
    """A criterion, or a splitter that needs none."""

    @property
    def tie_tolerance(self) -> float:
        """The absolute difference below which gains tie, per unit of the node's weight."""


@inline
def get_gain_tolerance(criterion: HasTieTolerance, state: SplitterState, gain: Vector) -> Vector:
    """Return how far another gain may lie from `gain` and still tie with it."""
    relative_tolerance = maximum(gain, 0.0) * GAIN_RELATIVE_TOLERANCE
    return relative_tolerance + criterion.tie_tolerance * state.sums[WEIGHT, NODE_TOTAL]


@inline
def get_min_tied_gain(criterion: HasTieTolerance, state: SplitterState, max_gain: Vector) -> Vector:
    """Return the lowest gain that ties with `max_gain`."""
    return max_gain - get_gain_tolerance(criterion, state, max_gain)


@inline
def compute_pruning_threshold(
    criterion: Criterion, state: SplitterState, best_gain: Vector
) -> Vector:
    """Return the gain below which a split can neither beat `best_gain` nor tie with it."""
    margin = PRUNING_TOLERANCE_FACTOR * get_gain_tolerance(criterion, state, best_gain)
    return maximum(best_gain - margin, -1.0)  # finite, so that NO_GAIN never reaches it


@inline
def get_pruning_threshold(criterion: Criterion, state: SplitterState, feature: int) -> float:
    """Return the gain below which a split of `feature` can neither win nor tie."""
    best_gain = maximum(state.node.best_gain_so_far, state.splits[feature].max_gain)
    return compute_pruning_threshold(criterion, state, best_gain)


@inline
def get_weight_tolerance(state: SplitterState) -> float:
    """Return how far quantization can separate two equal sums of the node's weights."""
    return 0.0 if state.params.has_integer_weights else state.node.row_count * EPSILON


@inline
def choose_heavier_branch(left_weight: float, node_weight: float, tolerance: float) -> int:
    """Return the branch of the heavier of two children, or the right one on a tie."""
    return to_signed(2 * left_weight - node_weight <= tolerance)


@inline
def get_heavier_branch(state: SplitterState, left_weight: float) -> int:
    """Return `choose_heavier_branch` for a split of the loaded node."""
    node_weight = state.sums[WEIGHT, NODE_TOTAL]
    return choose_heavier_branch(left_weight, node_weight, get_weight_tolerance(state))


@inline
def reaches_min_gain(state: SplitterState, restored_gain: float) -> bool:
    """Return whether a split satisfies `min_impurity_decrease`."""
    return maximum(restored_gain, 0.0) * (1 + GAIN_RELATIVE_TOLERANCE) >= state.params.min_gain


@inline
def is_better_split(
    criterion: HasTieTolerance, state: SplitterState, feature: int, gain: float, split_key: int
) -> bool:
    """Update the feature's `max_gain`, and return whether this split replaces its best one.

    Of the splits that tie with the maximum, the one with the lowest `split_key` wins. Ties are not
    transitive: a new maximum can exclude the best split so far, yet tie with one that lost to it.
    That sets `node.has_tie_chain`, and the node is searched again with each maximum known.
    """
    split = state.splits[feature]
    previous_max_gain = split.max_gain
    split.max_gain = maximum(previous_max_gain, gain)
    min_tied_gain = get_min_tied_gain(criterion, state, split.max_gain)
    if gain < min_tied_gain or gain == NO_GAIN:
        return False
    if split.gain >= min_tied_gain:
        return split_key < split.split_key
    state.node.has_tie_chain |= split.gain > NO_GAIN and previous_max_gain >= min_tied_gain
    return True


@inline
def apply_penalty(split: Record, gain: float) -> float:
    """Return `gain` less the categorical penalty of `split`; see `penalty`."""
    return gain - split.penalty_fraction * maximum(gain, 0.0)


@inline
def set_best_split(
    state: SplitterState, feature: int, gain: float, split_key: int, left_weight: float
) -> None:
    """Record a feature's best split. Missing values go to the heavier child."""
    split = state.splits[feature]
    split.gain = gain
    split.split_key = split_key
    split.left_weight = left_weight
    split.missing_branch = get_heavier_branch(state, left_weight)
    split.max_gain = maximum(split.max_gain, gain)
    if not state.params.scores_every_feature:
        node = state.node
        node.best_gain_so_far = maximum(node.best_gain_so_far, apply_penalty(split, gain))


@inline
def compute_statistic_gain(
    criterion: Criterion, left_sum: Vector, left_weight: Vector, node_sum: float, node_weight: float
) -> Vector:
    """Return one target statistic's term of the gain: the divergences of both children."""
    left = criterion.compute_divergence(left_sum, left_weight, node_sum, node_weight)
    right = criterion.compute_divergence(
        node_sum - left_sum, node_weight - left_weight, node_sum, node_weight
    )
    return left + right


@inline
def is_monotonic_split(node: Record, sign: int, left_value: Vector, right_value: Vector) -> Vector:
    """Return whether the children's values are within the node's bounds and ordered by `sign`."""
    is_within = (left_value >= node.lower_bound) & (left_value <= node.upper_bound)
    is_within &= (right_value >= node.lower_bound) & (right_value <= node.upper_bound)
    return is_within & ((right_value - left_value) * sign >= 0.0)


@inline
def _compute_child_value(state: SplitterState, total: Vector, weight: Vector) -> Vector:
    """Return the mean of the first target statistic, in the target's units."""
    offset = state.statistics[state.node.first_target].offset
    return total / weight * state.node.value_unit + offset


@routine
def compute_split_gains(
    criterion: Criterion,
    state: SplitterState,
    start: int,
    excluded: int,
    parent: int,
    monotonic_constraint: Vector,
) -> Vector:
    """Return the gains of eight splits of accumulator `parent`; NO_GAIN where a limit forbids one.

    The left children are the accumulators from `start`, each minus accumulator `excluded`.
    """
    node = state.node
    sums = state.sums
    min_samples_leaf = state.params.min_samples_leaf
    left_weight = load(sums, WEIGHT, start) - sums[WEIGHT, excluded]
    parent_weight = sums[WEIGHT, parent]
    right_weight = parent_weight - left_weight
    is_valid = (left_weight >= node.min_child_weight) & (right_weight >= node.min_child_weight)
    if min_samples_leaf:
        left_count = load(sums, ROW_COUNT, start) - sums[ROW_COUNT, excluded]
        right_count = sums[ROW_COUNT, parent] - left_count
        is_valid &= (left_count >= min_samples_leaf) & (right_count >= min_samples_leaf)
    gain = broadcast(0.0)
    for statistic in range(node.first_target, node.statistic_count):
        left_sum = load(sums, statistic, start) - sums[statistic, excluded]
        parent_sum = sums[statistic, parent]
        gain += compute_statistic_gain(criterion, left_sum, left_weight, parent_sum, parent_weight)
        if state.params.is_poisson and parent_sum:  # a child's mean must be positive
            is_valid &= (left_sum > 0.0) & (left_sum < parent_sum)
    if to_bitmask(monotonic_constraint != 0):
        first_target = node.first_target
        left_sum = load(sums, first_target, start) - sums[first_target, excluded]
        right_sum = sums[first_target, parent] - left_sum
        left_value = _compute_child_value(state, left_sum, left_weight)
        right_value = _compute_child_value(state, right_sum, right_weight)
        sign = where(monotonic_constraint > 0, 1.0, -1.0)
        is_monotonic = is_monotonic_split(node, sign, left_value, right_value)
        is_valid &= (monotonic_constraint == 0) | is_monotonic
    return where(is_valid, gain, NO_GAIN)


@inline
def count_missing_directions(state: SplitterState, missing: int) -> int:
    """Return 2 if accumulator `missing` has rows, which may go right or left, and otherwise 1."""
    return 1 + (state.sums[WEIGHT, missing] > 0)


@inline
def find_first_lane(mask: int) -> int:
    """Return the lowest lane that is set in a nonzero `mask`."""
    return count_trailing_zeros(mask) & (VECTOR_WIDTH - 1)  # lets the compiler bound the index


@routine
def evaluate_thresholds(
    criterion: Criterion, state: SplitterState, feature: int, start: int, missing: int
) -> None:
    """Update a feature's best split from the eight left children at accumulator `start`.

    Each of them includes accumulator `missing`. Its rows are tried on the right and then on the
    left, so that a tie sends them right.
    """
    sums = state.sums
    split = state.splits[feature]
    missing_weight = sums[WEIGHT, missing]
    prefix_weights = load(sums, WEIGHT, start)
    constraint = broadcast(state.params.monotonic_constraints[feature])
    for missing_goes_left in range(count_missing_directions(state, missing)):
        excluded = EMPTY if missing_goes_left else missing
        gains = compute_split_gains(criterion, state, start, excluded, NODE_TOTAL, constraint)
        can_win = gains >= get_pruning_threshold(criterion, state, feature)
        candidate_mask = to_bitmask(can_win & (prefix_weights > missing_weight))
        while candidate_mask:
            lane = find_first_lane(candidate_mask)
            candidate_mask &= candidate_mask - 1
            gain = gains[lane]
            threshold = state.accumulator_keys[start + lane]
            if is_better_split(criterion, state, feature, gain, threshold):
                left_weight = prefix_weights[lane] - sums[WEIGHT, excluded]
                set_best_split(state, feature, gain, threshold, left_weight)
                if missing_weight > 0:
                    split.missing_branch = 1 - missing_goes_left
