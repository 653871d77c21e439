"""Upper bounds on the gain of every threshold of an attribute list, in 32-bit lanes.

With S the left child's sum of residuals from the node's mean, the gain in squared error is
S² × W / (left weight × right weight). Residuals and weights are rounded to integers, two to a
64-bit word, so that one addition per row advances two prefix sums. Weights are rounded down and
each |S| is raised by its largest possible error, so no gain exceeds its bound.
"""

import math

import numpy as np

from sapwood.criteria.impurities import TINY
from sapwood.engines.exact.splitter.accumulators import round_up_to_vector
from sapwood.engines.exact.splitter.attribute_lists import count_missing_rows, get_list
from sapwood.engines.exact.splitter.state import NODE_TOTAL, WEIGHT, SplitterState
from sapwood.jit.arithmetic import find_power_of_two_above, round_to_int52
from sapwood.jit.compress import LANE_INDICES
from sapwood.jit.decorators import inline, routine
from sapwood.jit.gather import INDEX_MASK, accumulate_pairs
from sapwood.jit.intrinsics import to_unsigned
from sapwood.jit.simd import (
    VECTOR_WIDTH,
    Vector,
    absolute,
    load,
    load_pair,
    maximum,
    multiply_add,
    reduce_max,
    store,
    to_float32,
    where,
)

WEIGHT_SUM_LIMIT = 2.0**27  # of the integers; a residual is then at most 8 times its weight
RESIDUAL_SUM_LIMIT = 2.0**29
FLOAT32_ERROR = 2.0**-21  # relative, for each term of a bound


@inline
def count_residual_pairs(state: SplitterState) -> int:
    """Return the words that a row needs for its weight and one residual for each statistic."""
    return (state.node.independent_stop - state.node.first_target) // 2 + 1


@inline
def _write_residuals(state: SplitterState, statistic: int, scale: float) -> None:
    """Add a statistic's residuals to their half of the pairs. The weights have the first half."""
    row_count = state.node.row_count
    half = 1 + statistic - state.node.first_target
    pairs = state.lists.residual_pairs[to_unsigned((half >> 1) * round_up_to_vector(row_count)) :]
    contribution = to_unsigned(state.statistics[statistic].contribution)
    statistic_indices = state.rows.statistic_indices[contribution]
    contributions = state.rows.contributions
    mean = state.sums[statistic, NODE_TOTAL] / state.sums[WEIGHT, NODE_TOTAL]
    for row in range(0, row_count, VECTOR_WIDTH):
        is_own = load(statistic_indices, row) == statistic
        value = where(is_own, load(contributions, contribution, row), 0.0)
        residual = round_to_int52((value - load(contributions, 0, row) * mean) * scale)
        store(load(pairs, row) + (residual << 32) if half & 1 else residual, pairs, row)


@inline
def quantize_residuals(state: SplitterState) -> float:
    """Fill `lists.residual_pairs` for the node. Return the gain that a bound of 1 stands for.

    A statistic's `bound_scale` goes into its residuals, so that the squares only need adding up.
    """
    node = state.node
    node_weight = state.sums[WEIGHT, NODE_TOTAL]
    weight_scale = WEIGHT_SUM_LIMIT / find_power_of_two_above(node_weight)
    weights = state.rows.contributions[0]
    pairs = state.lists.residual_pairs
    for row in range(0, node.row_count, VECTOR_WIDTH):
        store(round_to_int52(load(weights, row) * weight_scale - 0.5), pairs, row)
    node.integer_weight = int(node_weight * weight_scale) - node.row_count

    max_bound_scale = TINY
    for statistic in range(node.first_target, node.independent_stop):
        max_bound_scale = maximum(max_bound_scale, state.statistics[statistic].bound_scale)
    residual_scale = RESIDUAL_SUM_LIMIT / node_weight  # targets lie in [0, 1]
    for statistic in range(node.first_target, node.independent_stop):
        fraction = math.sqrt(state.statistics[statistic].bound_scale / max_bound_scale)
        _write_residuals(state, statistic, residual_scale * fraction)
    margin = 1.0 + FLOAT32_ERROR * (2 + node.independent_stop)
    unit = node_weight * weight_scale / residual_scale
    return max_bound_scale * unit * unit * margin


@inline
def _add_bound_term(residual_sums: Vector, error: float, addend: Vector) -> Vector:
    max_sums = absolute(to_float32(residual_sums)) + error
    return multiply_add(max_sums, max_sums, addend)


@routine
def _sum_further_squares(
    state: SplitterState, entries: np.ndarray, first: int, error: float
) -> None:
    """Fill `lists.numerators` from the residuals of every pair but the first."""
    row_count = state.node.row_count
    numerators = state.lists.numerators
    for position in range(first, row_count, VECTOR_WIDTH):
        store(0.0, numerators, position)
    for pair in range(1, count_residual_pairs(state)):
        pairs = state.lists.residual_pairs[to_unsigned(pair * round_up_to_vector(row_count)) :]
        total = load_pair(pairs, 0) & 0
        for position in range(first, row_count, VECTOR_WIDTH):
            low_sums, high_sums, total = accumulate_pairs(pairs, entries, position, total)
            numerator = _add_bound_term(low_sums, error, load(numerators, position))
            store(_add_bound_term(high_sums, error, numerator), numerators, position)


@inline
def _scan_list(state: SplitterState, entries: np.ndarray, first: int, is_merged: bool) -> Vector:
    """Bound the left children that run from position `first`, and return the lanes' maxima.

    With `is_merged`, an element of `lists.bounds` keeps its value if that is higher.
    """
    row_count = state.node.row_count
    node_weight = state.node.integer_weight
    pairs = state.lists.residual_pairs
    bounds = state.lists.bounds
    numerators = state.lists.numerators
    error = row_count / 2 + 2  # half a unit for each row, and the low half's borrow
    # A child whose weight rounds to almost nothing has an |S| of at most 8 units, and gains less.
    min_product = error * node_weight / 4
    has_further_pairs = count_residual_pairs(state) > 1
    if has_further_pairs:
        _sum_further_squares(state, entries, first, error)
    zeros = to_float32(load(LANE_INDICES, 0) & 0)
    max_bounds = zeros
    total = load_pair(pairs, 0) & 0
    for position in range(first, row_count - 1, VECTOR_WIDTH):
        weights, residual_sums, total = accumulate_pairs(pairs, entries, position, total)
        numerator = load(numerators, position) if has_further_pairs else zeros
        numerator = _add_bound_term(residual_sums, error, numerator)
        product = maximum(to_float32(weights) * to_float32(node_weight - weights), min_product)
        is_threshold = load(entries, position + 1) > (load(entries, position) | INDEX_MASK)
        is_threshold &= load(LANE_INDICES, 0) < row_count - 1 - position
        bound = where(is_threshold, numerator / product, 0.0)
        store(maximum(load(bounds, position), bound) if is_merged else bound, bounds, position)
        max_bounds = maximum(max_bounds, bound)
    return max_bounds


@routine
def _scan_without_missing_rows(state: SplitterState, entries: np.ndarray) -> Vector:
    return _scan_list(state, entries, count_missing_rows(entries), True)


@routine
def compute_list_bounds(state: SplitterState, start: int, stop: int) -> float:
    """Fill `lists.max_bounds` for `lists.features[start:stop]`, and return their maximum.

    `lists.bounds` is left with the last feature's bound for a threshold after each position,
    whichever child takes the missing values, or 0 where there is no threshold.
    """
    lists = state.lists
    max_bound = 0.0
    for index in range(to_unsigned(start), to_unsigned(stop)):
        entries = get_list(state, lists.features[index])
        max_bounds = _scan_list(state, entries, 0, False)
        if entries[0] <= INDEX_MASK:
            max_bounds = maximum(max_bounds, _scan_without_missing_rows(state, entries))
        feature_bound = float(reduce_max(max_bounds))
        lists.max_bounds[index] = feature_bound
        max_bound = maximum(max_bound, feature_bound)
    return max_bound
