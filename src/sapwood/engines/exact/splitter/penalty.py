"""The penalty on a categorical feature for the gain that many categories offer by chance.

Under pure noise, the means of k categories still differ, with a sum of squares of about k times the
node's variance. The best subset gains most of that, which beats real signal in other features. So
a split loses the fraction of its gain that chance explains, by a one-way analysis of variance.
"""

import math

import numpy as np

from sapwood.criteria.impurities import TINY, SquaredErrorCriterion
from sapwood.data.schema import Schema
from sapwood.engines.exact.splitter.state import NODE_TOTAL, WEIGHT, SplitterState
from sapwood.engines.params import ONE_HOT
from sapwood.jit.arithmetic import EPSILON, find_power_of_two_above, quantize_to_step
from sapwood.jit.decorators import inline, routine
from sapwood.jit.gather import gather
from sapwood.jit.simd import VECTOR_WIDTH, broadcast, load, maximum, minimum, reduce_max, sum_lanes

# This many gain about as much by chance as the best threshold of a numerical feature.
MAX_UNPENALIZED_CATEGORIES = 8
STANDARD_DEVIATIONS = 2.0
NOT_COMPUTED = -1.0  # a cached non-negative quantity, until it is needed
MAX_MEAN_COPIES = 10  # larger integer weights, such as sampling weights, are not frequencies


def find_copy_counts(sample_weight: np.ndarray | None, schema: Schema) -> np.ndarray:
    """Return the number of copies that each row stands for; empty if that is 1 or is not needed.

    Weights are frequencies if they are small multiples of one unit. The unit need not be 1, so that
    scaling all the weights changes nothing.
    """
    if sample_weight is None or schema.n_categories.max() < MAX_UNPENALIZED_CATEGORIES:
        return np.empty(0)
    ratios = sample_weight / sample_weight[sample_weight > 0].min()
    max_divisor = int(MAX_MEAN_COPIES / ratios[ratios > 0].mean() * (1 + 1e-9))
    for divisor in range(1, max_divisor + 1):
        counts = np.rint(ratios * divisor)
        if np.allclose(counts, ratios * divisor, rtol=1e-9, atol=0):
            return counts
    return np.empty(0)


@inline
def _get_observation_weight(state: SplitterState) -> float:
    """Return the node's weight divided by its effective sample size (Kish).

    A row that stands for several copies of itself counts as that many observations.
    """
    node = state.node
    if state.params.has_unit_weights:
        return 1.0
    if node.observation_weight != NOT_COMPUTED:
        return node.observation_weight
    weights = state.rows.contributions[0]
    copy_counts = state.params.copy_counts
    max_weights = broadcast(0.0)
    for row in range(0, node.row_count, VECTOR_WIDTH):
        max_weights = maximum(max_weights, load(weights, row))
    node_weight = state.sums[WEIGHT, NODE_TOTAL]
    max_sum = reduce_max(max_weights) * node_weight
    step = find_power_of_two_above(max_sum) * EPSILON  # makes the sum exact
    sums_of_squares = broadcast(0.0)
    for row in range(0, node.row_count, VECTOR_WIDTH):
        squares = load(weights, row) * load(weights, row)
        if len(copy_counts):
            squares /= gather(copy_counts, state.rows.sample_indices, row)
        sums_of_squares += quantize_to_step(squares, step)
    node.observation_weight = sum_lanes(sums_of_squares) / node_weight
    return node.observation_weight


@inline
def _compute_variance(state: SplitterState) -> float:
    """Return the node's variance, summed over its outputs or its class indicators."""
    node = state.node
    contributions = state.rows.contributions
    node_weight = state.sums[WEIGHT, NODE_TOTAL]
    squared_error = 0.0
    for statistic in range(node.first_target, node.statistic_count):
        total = state.sums[statistic, NODE_TOTAL]
        if len(state.targets.labels):
            squared_error += total * (node_weight - total) / node_weight
            continue
        output = statistic - node.first_target
        error_sums = broadcast(0.0)
        for row in range(0, node.row_count, VECTOR_WIDTH):
            weighted_values = load(contributions, 1 + output, row)
            row_errors = SquaredErrorCriterion(0.0).compute_divergence(
                weighted_values, load(contributions, 0, row), total, node_weight
            )
            error_sums += quantize_to_step(row_errors, node.quantization_step)
        squared_error += sum_lanes(error_sums)
    return squared_error / node_weight


@routine
def compute_between_squares(state: SplitterState, statistic: int, category_count: int) -> float:
    """Return the between-category sum of squares of one statistic."""
    sums = state.sums
    stop = state.first_category + category_count
    total = 0.0
    for accumulator in range(state.first_category, stop):
        total += sums[statistic, accumulator]
    between_squares = 0.0
    for accumulator in range(state.first_category, stop):
        between_squares += SquaredErrorCriterion(0.0).compute_divergence(
            sums[statistic, accumulator], sums[WEIGHT, accumulator], total, sums[WEIGHT, NODE_TOTAL]
        )
    return between_squares


@inline
def is_penalized(state: SplitterState, category_count: int) -> bool:
    """Return whether a feature with `category_count` categories at the node gets a penalty."""
    is_enabled = state.params.categorical_penalty > 0 and state.params.categorical_split != ONE_HOT
    return is_enabled and category_count > MAX_UNPENALIZED_CATEGORIES


@inline
def compute_penalty_fraction(
    state: SplitterState, category_count: int, variance: float, between_squares: float
) -> float:
    """Return the fraction of `between_squares` that chance can explain, given `variance`."""
    degrees = category_count - MAX_UNPENALIZED_CATEGORIES
    upper_limit = degrees + STANDARD_DEVIATIONS * math.sqrt(2 * degrees)  # of a chi-square
    chance_squares = upper_limit * variance * _get_observation_weight(state)
    fraction = state.params.categorical_penalty * chance_squares / maximum(between_squares, TINY)
    return minimum(fraction, 1.0)


@routine
def set_penalty(state: SplitterState, feature: int, category_count: int) -> None:
    """Set the `penalty_fraction` of the feature whose categories have just been summed."""
    node = state.node
    if node.variance == NOT_COMPUTED:
        node.variance = _compute_variance(state)
    between_squares = 0.0
    for statistic in range(node.first_target, node.statistic_count):
        between_squares += compute_between_squares(state, statistic, category_count)
    state.splits[feature].penalty_fraction = compute_penalty_fraction(
        state, category_count, node.variance, between_squares
    )
