"""Upper bounds on the gain of any threshold inside a histogram bin.

Such a threshold moves some of the bin's rows to the left child. Whatever their order, that child's
(sum, weight) stays in the parallelogram whose corners are: none of the bin, all of it, only its
highest targets, and only its lowest. The gain is convex, so its maximum is at one of the corners.
"""

from sapwood.criteria.impurities import TINY, Criterion
from sapwood.engines.exact.splitter.accumulators import round_up_to_vector
from sapwood.engines.exact.splitter.gain import compute_statistic_gain, count_missing_directions
from sapwood.engines.exact.splitter.state import EMPTY, LEFT_SUMS, NODE_TOTAL, WEIGHT, SplitterState
from sapwood.jit.arithmetic import EPSILON
from sapwood.jit.decorators import inline, routine
from sapwood.jit.intrinsics import to_unsigned
from sapwood.jit.simd import (
    VECTOR_WIDTH,
    Vector,
    absolute,
    broadcast,
    load,
    maximum,
    minimum,
    reduce_max,
    store,
    to_bitmask,
    where,
)

SAFETY_FACTOR = 1 + 1e-9  # covers rounding in the bound itself
CANCELLATION_ERROR = 2 * EPSILON

type Corner = tuple[Vector, Vector]  # the left child's sum and weight


@inline
def _load_edge(state: SplitterState, statistic: int, index: int, excluded: int) -> Corner:
    """Return the left children at the upper edges of the eight bins from accumulator `index`."""
    sums = state.sums
    left_sum = load(sums, statistic, index) - sums[statistic, excluded]
    left_weight = load(sums, WEIGHT, index) - sums[WEIGHT, excluded]
    return left_sum, left_weight


@inline
def _compute_inner_corners(
    state: SplitterState, statistic: int, lower_edge: Corner, upper_edge: Corner
) -> tuple[Corner, Corner]:
    """Return the corners at which only a bin's highest, or only its lowest, targets are left."""
    info = state.statistics[statistic]
    low, high = info.low, info.high
    lower_sum, lower_weight = lower_edge
    upper_sum, upper_weight = upper_edge
    bin_weight = upper_weight - lower_weight
    # The weight at `high`, if every target of the bin were either `low` or `high`.
    high_weight = (upper_sum - lower_sum - bin_weight * low) * (1.0 / maximum(high - low, TINY))
    high_weight = minimum(maximum(high_weight, 0.0), bin_weight)
    high_sum = high_weight * high
    high_corner = (lower_sum + high_sum, lower_weight + high_weight)
    low_corner = (upper_sum - high_sum, upper_weight - high_weight)
    return high_corner, low_corner


@inline
def _compute_squared_excess(corner: Corner, node_sum: float, node_weight: float) -> Vector:
    """Return the numerator of the gain in squared error; see `_divide_by_child_weights`."""
    left_sum, left_weight = corner
    excess = left_sum * node_weight - left_weight * node_sum
    # Beside a child of tiny weight, the subtraction's rounding error can exceed its result.
    excess = absolute(excess) + CANCELLATION_ERROR * node_weight * node_weight
    return excess * excess


@inline
def _divide_by_child_weights(numerator: Vector, left_weight: Vector, node_weight: float) -> Vector:
    weight_product = left_weight * (node_weight - left_weight)
    return where(weight_product > 0.0, numerator / weight_product, 0.0)


@inline
def _compute_squared_gain(corner: Corner, node_sum: float, node_weight: float) -> Vector:
    """Return the gain in squared error times the node's weight, with a single division."""
    squared_excess = _compute_squared_excess(corner, node_sum, node_weight)
    return _divide_by_child_weights(squared_excess, corner[1], node_weight)


@inline
def compute_bound_scale(
    criterion: Criterion, node_sum: float, node_weight: float, is_binary: bool
) -> float:
    """Return the factor that turns a statistic's `_compute_squared_gain` into a bound."""
    factor = criterion.compute_bound_factor(node_sum, node_weight)
    if is_binary:  # the other class has the same squared gain
        factor += criterion.compute_bound_factor(node_weight - node_sum, node_weight)
    return factor * (SAFETY_FACTOR / node_weight)


@inline
def set_bound_scales(criterion: Criterion, state: SplitterState) -> None:
    """Set each independent statistic's `bound_scale`."""
    node_weight = state.sums[WEIGHT, NODE_TOTAL]
    for statistic in range(state.node.first_target, state.node.independent_stop):
        node_sum = state.sums[statistic, NODE_TOTAL]
        scale = compute_bound_scale(criterion, node_sum, node_weight, state.node.is_binary)
        state.statistics[statistic].bound_scale = scale


@inline
def compute_edge_bounds(state: SplitterState, index: int, excluded: int) -> Vector:
    """Bound the gains of the eight left children at `index`. All statistics share one division."""
    sums = state.sums
    node_weight = sums[WEIGHT, NODE_TOTAL]
    numerator = broadcast(0.0)
    for statistic in range(state.node.first_target, state.node.independent_stop):
        edge = _load_edge(state, to_unsigned(statistic), index, excluded)
        node_sum = sums[to_unsigned(statistic), NODE_TOTAL]
        scale = state.statistics[to_unsigned(statistic)].bound_scale
        numerator += scale * _compute_squared_excess(edge, node_sum, node_weight)
    left_weight = load(sums, WEIGHT, index) - sums[WEIGHT, excluded]
    return _divide_by_child_weights(numerator, left_weight, node_weight)


@inline
def _compute_interior_bounds(state: SplitterState, index: int, excluded: int) -> Vector:
    """Bound the gains of all thresholds in the eight bins from accumulator `index`."""
    node_weight = state.sums[WEIGHT, NODE_TOTAL]
    total = broadcast(0.0)
    for statistic in range(state.node.first_target, state.node.independent_stop):
        node_sum = state.sums[statistic, NODE_TOTAL]
        lower = _load_edge(state, statistic, index - 1, excluded)
        upper = _load_edge(state, statistic, index, excluded)
        high, low = _compute_inner_corners(state, statistic, lower, upper)
        bound = _compute_squared_gain(upper, node_sum, node_weight)
        bound = maximum(bound, _compute_squared_gain(lower, node_sum, node_weight))
        bound = maximum(bound, _compute_squared_gain(high, node_sum, node_weight))
        bound = maximum(bound, _compute_squared_gain(low, node_sum, node_weight))
        total += bound * state.statistics[statistic].bound_scale
    return total


@routine
def compute_gain_bounds(
    state: SplitterState, start: int, stop: int, missing: int, has_interiors: bool
) -> float:
    """Fill `gain_bounds` for prefix sums that include accumulator `missing`. Return their maximum.

    Each bounds a bin's upper edge, and with `has_interiors` its inside too. They derive from
    squared error, so they take no logarithm.
    """
    gain_bounds = state.gain_bounds
    max_bound = broadcast(0.0)
    for missing_goes_left in range(count_missing_directions(state, missing)):
        excluded = EMPTY if missing_goes_left else missing
        for index in range(start, stop, VECTOR_WIDTH):
            if has_interiors:
                bound = _compute_interior_bounds(state, index, excluded)
            else:
                bound = compute_edge_bounds(state, index, excluded)
            if missing_goes_left:
                bound = maximum(bound, load(gain_bounds, index))
            store(bound, gain_bounds, index)
            max_bound = maximum(max_bound, bound)
    return reduce_max(max_bound)


@routine
def compute_coarse_bounds(state: SplitterState, start: int, stop: int) -> float:
    """Fill a histogram's `gain_bounds` as if each vector were one bin. Return their maximum."""
    sums = state.sums
    gain_bounds = state.gain_bounds
    vector_count = (stop - start) // VECTOR_WIDTH
    coarse_stop = LEFT_SUMS + round_up_to_vector(vector_count)
    for statistic in range(state.node.statistic_count):
        store(sums[statistic, stop - 1], sums, statistic, coarse_stop - VECTOR_WIDTH)  # padding
        for vector in range(vector_count + 1):  # the first copy is of the missing rows
            source = to_unsigned(start - 1 + vector * VECTOR_WIDTH)
            sums[statistic, LEFT_SUMS - 1 + vector] = sums[statistic, source]
    max_bound = compute_gain_bounds(state, LEFT_SUMS, coarse_stop, start - 1, True)
    for vector in range(vector_count):
        store(gain_bounds[LEFT_SUMS + vector], gain_bounds, start + vector * VECTOR_WIDTH)
    return max_bound


@inline
def find_bound_vector(state: SplitterState, start: int, stop: int, min_bound: float) -> int:
    """Return the first vector of `gain_bounds[start:stop]` to reach `min_bound`, or the last."""
    for index in range(start, stop, VECTOR_WIDTH):
        if to_bitmask(load(state.gain_bounds, index) >= min_bound):
            return index
    return stop - VECTOR_WIDTH


@routine
def tighten_gain_bounds(
    criterion: Criterion, state: SplitterState, index: int, missing: int
) -> None:
    """Replace the bounds of the eight bins from `index` by the criterion's gain at the corners."""
    node = state.node
    sums = state.sums
    node_weight = sums[WEIGHT, NODE_TOTAL]
    max_bound = broadcast(0.0)
    for missing_goes_left in range(count_missing_directions(state, missing)):
        excluded = EMPTY if missing_goes_left else missing
        bound = broadcast(0.0)
        for statistic in range(node.first_target, node.independent_stop):
            node_sum = sums[statistic, NODE_TOTAL]
            lower = _load_edge(state, statistic, index - 1, excluded)
            upper = _load_edge(state, statistic, index, excluded)
            high, low = _compute_inner_corners(state, statistic, lower, upper)
            max_gain = broadcast(0.0)
            for total, weight in (lower, high, low, upper):
                gain = compute_statistic_gain(criterion, total, weight, node_sum, node_weight)
                if node.is_binary:  # add the other class
                    gain += compute_statistic_gain(
                        criterion, weight - total, weight, node_weight - node_sum, node_weight
                    )
                max_gain = maximum(max_gain, gain)
            bound += max_gain
        max_bound = maximum(max_bound, bound)
    margin = criterion.tie_tolerance * node_weight
    store(max_bound * SAFETY_FACTOR + margin, state.gain_bounds, index)
