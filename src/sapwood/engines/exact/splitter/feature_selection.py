"""Comparing the features' best splits, by gain or by gain ratio."""

from sapwood.criteria.impurities import EntropyCriterion
from sapwood.data.keys import HIGHEST
from sapwood.engines.exact.splitter.accumulators import round_up_to_vector
from sapwood.engines.exact.splitter.gain import HasTieTolerance, apply_penalty, get_gain_tolerance
from sapwood.engines.exact.splitter.state import (
    NO_FEATURE,
    NO_GAIN,
    NODE_TOTAL,
    SCRATCH,
    WEIGHT,
    SplitterState,
)
from sapwood.jit.arithmetic import hash_splitmix64
from sapwood.jit.decorators import Record, inline, routine
from sapwood.jit.simd import VECTOR_WIDTH, broadcast, load, maximum, minimum, sum_lanes, where


@routine
def compute_split_information(state: SplitterState, start: int, child_count: int) -> float:
    """Return the entropy of the children's weights, times the node's weight.

    The children are the accumulators from `start`, and must add up to the node.
    """
    node_weight = state.sums[WEIGHT, NODE_TOTAL]
    for padding in range(start + child_count, start + round_up_to_vector(child_count)):
        state.sums[WEIGHT, padding] = 0.0
    total = broadcast(0.0)
    for index in range(start, start + child_count, VECTOR_WIDTH):
        weight = load(state.sums, WEIGHT, index)
        total += EntropyCriterion(0.0).compute_divergence(weight, weight, weight, node_weight)
    return sum_lanes(total)


@routine
def _get_split_information(state: SplitterState, split: Record) -> float:
    """Return the stored split information, or compute that of a binary split."""
    if split.split_information >= 0:
        return split.split_information
    state.sums[WEIGHT, SCRATCH] = split.left_weight
    state.sums[WEIGHT, SCRATCH + 1] = state.sums[WEIGHT, NODE_TOTAL] - split.left_weight
    return compute_split_information(state, SCRATCH, 2)


@inline
def _get_penalized_gain(split: Record) -> float:
    return where(split.gain > NO_GAIN, apply_penalty(split, split.max_gain), NO_GAIN)


@inline
def get_tie_rank(state: SplitterState, feature: int) -> int:
    """Return a feature's rank among tied ones: its index, or random so that trees differ."""
    if state.params.breaks_ties_randomly:
        return hash_splitmix64(state.node.seed, ~feature)
    return feature


@inline
def _compute_min_gain(
    criterion: HasTieTolerance, state: SplitterState, start: int, stop: int
) -> float:
    """Return the gain that a feature needs to compete: under gain ratio, the average gain."""
    if not state.params.uses_gain_ratio:
        return NO_GAIN
    gain_sum = 0.0
    split_count = 0
    for index in range(start, stop):
        split = state.splits[state.feature_order[index]]
        if split.gain > NO_GAIN:
            gain_sum += _get_penalized_gain(split)
            split_count += 1
    if not split_count:
        return NO_GAIN
    return gain_sum / split_count - get_gain_tolerance(criterion, state, gain_sum)


@inline
def _score_feature(
    criterion: HasTieTolerance, state: SplitterState, feature: int, min_gain: float
) -> tuple[float, float]:
    """Return a feature's gain or gain ratio (NO_GAIN if it does not compete) and its tolerance."""
    split = state.splits[feature]
    gain = _get_penalized_gain(split)
    tolerance = get_gain_tolerance(criterion, state, split.max_gain)
    if not state.params.uses_gain_ratio:  # no branch on the gain, which is unpredictable
        return gain, tolerance
    if gain < min_gain or gain == NO_GAIN:
        return NO_GAIN, 0.0
    split_information = _get_split_information(state, split)
    return gain / split_information, tolerance / split_information


@routine
def select_best_feature(
    criterion: HasTieTolerance, state: SplitterState, start: int, stop: int
) -> int:
    """Return the best-scoring feature in `feature_order[start:stop]`, or NO_FEATURE.

    It takes two passes: ties are measured from the maximum, so that the order of the search cannot
    decide them.
    """
    min_gain = _compute_min_gain(criterion, state, start, stop)
    max_score = NO_GAIN
    for index in range(start, stop):
        score, _ = _score_feature(criterion, state, state.feature_order[index], min_gain)
        max_score = maximum(max_score, score)
    if not max_score > NO_GAIN:
        return NO_FEATURE
    best_feature = NO_FEATURE
    best_rank = HIGHEST
    for index in range(start, stop):
        feature = state.feature_order[index]
        score, tolerance = _score_feature(criterion, state, feature, min_gain)
        if score + tolerance >= max_score:
            rank = get_tie_rank(state, feature)
            best_feature = where(rank < best_rank, feature, best_feature)
            best_rank = minimum(rank, best_rank)
    return best_feature
