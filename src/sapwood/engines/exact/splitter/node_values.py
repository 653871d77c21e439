"""The mean and the impurity of a regression node, in the target's units."""

import numpy as np

from sapwood.criteria.impurities import Criterion
from sapwood.engines.exact.splitter.state import NODE_TOTAL, WEIGHT, SplitterState
from sapwood.jit.arithmetic import EPSILON, LN_2, find_power_of_two_above, quantize_to_step
from sapwood.jit.decorators import inline, routine
from sapwood.jit.simd import VECTOR_WIDTH, broadcast, load, maximum, minimum, sum_lanes

POISSON_STEP_FACTOR = 64  # a row's deviance can be this many times its weight


@inline
def to_target_units(state: SplitterState, divergence: float) -> float:
    """Convert a gain or a divergence of the loaded node to the impurity's units times weight."""
    node = state.node
    unit = node.value_unit * (LN_2 if state.params.is_poisson else node.value_unit)
    return divergence * node.weight_unit * unit


@inline
def _compute_mean(state: SplitterState, output: int) -> float:
    """Return an output's weighted mean, by a two-level reproducible sum.

    Each term is split into a coarse part and a remainder, and both are summed exactly.
    """
    node = state.node
    sample_indices = state.rows.sample_indices
    weights = state.rows.contributions[0]
    values = state.targets.values[output]
    node_weight = state.sums[WEIGHT, NODE_TOTAL]
    low, high = np.inf, -np.inf
    for row in range(node.row_count):
        low = minimum(low, values[sample_indices[row]])
        high = maximum(high, values[sample_indices[row]])
    if low == high:
        return low
    origin = minimum(maximum(low, 0.0), high)  # nearest to 0, so that no shift enlarges a target
    unit = find_power_of_two_above(maximum(origin - low, high - origin))
    scale = 1.0 / unit
    step = node.quantization_step
    max_sum = find_power_of_two_above(maximum(node_weight, float(node.row_count)))
    fine_step = step * max_sum * EPSILON
    coarse_sum = 0.0
    fine_sum = 0.0
    for row in range(node.row_count):
        value = (values[sample_indices[row]] - origin) * scale
        coarse_value = quantize_to_step(value, step)
        coarse_term = quantize_to_step(coarse_value * weights[row], step)
        remainder = coarse_value * weights[row] - coarse_term
        remainder += quantize_to_step(value - coarse_value, fine_step) * weights[row]
        coarse_sum += coarse_term
        fine_sum += quantize_to_step(remainder, fine_step)
    return origin + (coarse_sum + fine_sum) / node_weight * unit


@routine
def compute_mean_and_weighted_impurity(
    criterion: Criterion, state: SplitterState, output: int
) -> tuple[float, float]:
    """Return an output's mean at the loaded node, and its impurity times the node's weight.

    The latter is the gain of giving every row a child of its own.
    """
    node = state.node
    contributions = state.rows.contributions
    statistic = node.first_target + output
    node_sum = state.sums[statistic, NODE_TOTAL]
    node_weight = state.sums[WEIGHT, NODE_TOTAL]
    if not state.statistics[statistic].high:  # the output is constant
        return _compute_mean(state, output), 0.0
    step = node.quantization_step * (POISSON_STEP_FACTOR if state.params.is_poisson else 1)
    total = broadcast(0.0)
    for row in range(0, node.row_count, VECTOR_WIDTH):
        weighted_values = load(contributions, 1 + output, row)
        weights = load(contributions, 0, row)
        divergences = criterion.compute_divergence(weighted_values, weights, node_sum, node_weight)
        total += quantize_to_step(divergences, step)
    return _compute_mean(state, output), to_target_units(state, sum_lanes(total))
