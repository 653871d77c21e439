"""The splitter of C4.5, which makes the same choices as Weka's J48.

Only rows with a known value are scored, and the gain is discounted by their fraction of the weight.
Weights and gains within C45_TOLERANCE of each other count as equal; data values are compared
exactly.
"""

import math
from typing import NamedTuple

import numpy as np

from sapwood.criteria.impurities import EntropyCriterion
from sapwood.engines.exact.splitter.accumulators import subtract_accumulators
from sapwood.engines.exact.splitter.categorical_search import compute_multiway_gain
from sapwood.engines.exact.splitter.categories import (
    get_first_known_category,
    is_categorical,
    set_multiway_split,
    sum_categories,
)
from sapwood.engines.exact.splitter.feature_selection import compute_split_information
from sapwood.engines.exact.splitter.gain import compute_split_gains, set_best_split
from sapwood.engines.exact.splitter.node_values import (
    compute_mean_and_weighted_impurity,
    to_target_units,
)
from sapwood.engines.exact.splitter.sorted_search import compute_left_sums, sort_by_feature
from sapwood.engines.exact.splitter.state import (
    EMPTY,
    LEFT_SUMS,
    MISSING_TOTAL,
    NO_FEATURE,
    NO_GAIN,
    NODE_TOTAL,
    NON_MISSING_TOTAL,
    SCRATCH,
    WEIGHT,
    SplitterState,
)
from sapwood.engines.exact.subtree.state import UNDECIDED, SubtreeState
from sapwood.jit.decorators import inline, method
from sapwood.jit.intrinsics import popcount
from sapwood.jit.simd import VECTOR_WIDTH, broadcast, maximum, to_bitmask
from sapwood.model.nodes import ALL_BRANCHES

C45_TOLERANCE = 1e-6
AVERAGE_GAIN_TOLERANCE = 1e-3  # a gain this far under the average still competes
HIGH_CARDINALITY_RATIO = 0.3  # categories per training row, from which a gain is not averaged
MAX_REQUIRED_CHILD_WEIGHT = 25.0


class C45Splitter(NamedTuple):
    """Finds each feature's split and selects among them as C4.5 does."""

    criterion: EntropyCriterion
    min_branch_weight: float
    class_count: int  # including those that are declared but absent
    is_averaged: np.ndarray  # by feature; see `find_averaged_features`

    @method
    def search_features(self, state: SplitterState, start: int, stop: int) -> None:
        """Fill `state.splits` for `feature_order[start:stop]`, unless the node is light or pure."""
        node = state.node
        majority_weight = 0.0
        for statistic in range(node.first_target, node.statistic_count):
            majority_weight = maximum(majority_weight, _get_weight(state, statistic, NODE_TOTAL))
        node_weight = _get_weight(state, WEIGHT, NODE_TOTAL)
        is_too_light = 2 * self.min_branch_weight - node_weight > C45_TOLERANCE
        if is_too_light or node_weight - majority_weight < C45_TOLERANCE:
            return
        for index in range(start, stop):
            feature = state.feature_order[index]
            if is_categorical(state, feature):
                _search_categories(self, state, feature)
            else:
                _search_thresholds(self, state, feature)
            state.splits[feature].missing_branch = ALL_BRANCHES

    @method
    def search_small_node(self, state: SplitterState, subtree: SubtreeState) -> int:
        """Leave every node to `search_features`."""
        return UNDECIDED

    @method
    def select_feature(self, state: SplitterState, start: int, stop: int) -> int:
        """Return the first feature of highest gain ratio among those of at least average gain."""
        splits = state.splits
        node_weight = state.sums[WEIGHT, NODE_TOTAL]
        gain_sum = 0.0
        averaged_count = 0
        for feature in range(len(splits)):
            if splits[feature].gain > NO_GAIN and self.is_averaged[feature]:
                gain_sum += splits[feature].gain / node_weight
                averaged_count += 1
        if not averaged_count:
            return NO_FEATURE
        min_gain = gain_sum / averaged_count - AVERAGE_GAIN_TOLERANCE
        best_feature = NO_FEATURE
        best_ratio = 0.0
        for feature in range(len(splits)):
            split = splits[feature]
            is_informative = split.split_information * state.node.weight_unit >= C45_TOLERANCE
            if split.gain / node_weight >= min_gain and is_informative:
                ratio = split.gain / split.split_information
                if ratio - best_ratio > C45_TOLERANCE:
                    best_feature = feature
                    best_ratio = ratio
        return best_feature

    @method
    def restore_gain(self, state: SplitterState, gain: float) -> float:
        """Return a split's gain in bits, times the node's weight."""
        return to_target_units(state, gain)

    @method
    def compute_value_and_weighted_impurity(
        self, state: SplitterState, output: int
    ) -> tuple[float, float]:
        """Complete the `Splitter` protocol. The grower calls this only in regression."""
        return compute_mean_and_weighted_impurity(self.criterion, state, output)


def find_averaged_features(category_counts: np.ndarray, row_count: int) -> np.ndarray:
    """Return the mask of features that set the average gain: those of low cardinality, if any."""
    is_high_cardinality = category_counts > HIGH_CARDINALITY_RATIO * row_count - C45_TOLERANCE
    return ~is_high_cardinality | is_high_cardinality.all()


@inline
def _get_weight(state: SplitterState, statistic: int, accumulator: int) -> float:
    """Return an accumulator's weight, or that of one class in it, in the user's units."""
    return state.sums[statistic, accumulator] * state.node.weight_unit


@inline
def _flush_to_zero(state: SplitterState, gain: float) -> float:
    """Return `gain`, or 0 if it is negligible."""
    known_fraction = state.sums[WEIGHT, NON_MISSING_TOTAL] / state.sums[WEIGHT, NODE_TOTAL]
    return gain if abs(gain) * state.node.weight_unit * known_fraction >= C45_TOLERANCE else 0.0


@inline
def _search_categories(splitter: C45Splitter, state: SplitterState, feature: int) -> None:
    """Evaluate the multiway split, if at least two branches reach `min_branch_weight`."""
    category_count = sum_categories(state, feature)
    if category_count < 2:
        return
    first_known = get_first_known_category(state)
    start = state.first_category + first_known
    known_count = category_count - first_known
    min_weight = splitter.min_branch_weight - C45_TOLERANCE
    heavy_count = 0
    for accumulator in range(start, start + known_count):
        heavy_count += _get_weight(state, WEIGHT, accumulator) > min_weight
    if heavy_count < 2:
        return
    missing = state.first_category if first_known else EMPTY
    subtract_accumulators(state, NON_MISSING_TOTAL, NODE_TOTAL, missing)
    gain = compute_multiway_gain(splitter.criterion, state, start, known_count, NON_MISSING_TOTAL)
    set_multiway_split(state, feature, category_count, _flush_to_zero(state, gain))
    state.splits[feature].branch_count -= first_known  # missing values have no branch of their own


@inline
def _compute_min_child_weight(splitter: C45Splitter, state: SplitterState) -> float:
    """Return the weight that each side of a threshold needs: a tenth of a class's mean, clipped."""
    weight = 0.1 * _get_weight(state, WEIGHT, NON_MISSING_TOTAL) / splitter.class_count
    if weight - splitter.min_branch_weight <= C45_TOLERANCE:
        return splitter.min_branch_weight
    if weight - MAX_REQUIRED_CHILD_WEIGHT > C45_TOLERANCE:
        return MAX_REQUIRED_CHILD_WEIGHT
    return weight


@inline
def _search_thresholds(splitter: C45Splitter, state: SplitterState, feature: int) -> None:
    """Find the best threshold, with the MDL correction for the number tried (Quinlan 1996)."""
    node = state.node
    sums = state.sums
    gain_tolerance = C45_TOLERANCE * sums[WEIGHT, NODE_TOTAL]
    start, stop = sort_by_feature(state, feature)
    subtract_accumulators(state, NON_MISSING_TOTAL, NODE_TOTAL, MISSING_TOTAL)
    min_weight = _compute_min_child_weight(splitter, state)
    if not stop or 2 * min_weight - (node.row_count - start) > C45_TOLERANCE:
        return
    scaled_min_weight = (min_weight - C45_TOLERANCE) / node.weight_unit
    node.min_child_weight = maximum(scaled_min_weight, node.quantization_step / 2)

    best_gain = 0.0
    best_threshold = 0
    best_left_weight = 0.0
    threshold_count = 0
    initial = EMPTY
    while start < stop:
        start, accumulator_stop = compute_left_sums(state, initial, start, stop)
        initial = accumulator_stop - 1
        for index in range(LEFT_SUMS, accumulator_stop, VECTOR_WIDTH):
            gains = compute_split_gains(
                splitter.criterion, state, index, EMPTY, NON_MISSING_TOTAL, broadcast(0)
            )
            threshold_count += popcount(to_bitmask(gains > NO_GAIN))
            if not to_bitmask(gains > best_gain):
                continue
            for lane in range(VECTOR_WIDTH):
                if _flush_to_zero(state, gains[lane]) - best_gain > gain_tolerance:
                    best_gain = gains[lane]
                    best_threshold = state.accumulator_keys[index + lane]
                    best_left_weight = sums[WEIGHT, index + lane]

    best_gain -= math.log2(maximum(threshold_count, 1)) / node.weight_unit
    if best_gain > gain_tolerance:
        set_best_split(state, feature, best_gain, best_threshold, best_left_weight)
        # The split information counts the missing rows as a third child.
        sums[WEIGHT, SCRATCH] = best_left_weight
        sums[WEIGHT, SCRATCH + 1] = sums[WEIGHT, NON_MISSING_TOTAL] - best_left_weight
        sums[WEIGHT, SCRATCH + 2] = sums[WEIGHT, MISSING_TOTAL]
        state.splits[feature].split_information = compute_split_information(state, SCRATCH, 3)
