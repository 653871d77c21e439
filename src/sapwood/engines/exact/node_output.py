"""Recording leaves, their summaries and routes in the grower's output."""

from sapwood.engines.exact.grower_state import GrowerState
from sapwood.engines.exact.splitter.splitters import Splitter
from sapwood.engines.exact.splitter.state import NODE_TOTAL, WEIGHT
from sapwood.jit.decorators import inline, routine
from sapwood.jit.intrinsics import to_signed, to_unsigned
from sapwood.jit.simd import maximum
from sapwood.model.nodes import LEAF


@inline
def write_leaf(grower: GrowerState, row_count: int) -> None:
    """Make the next tree node a leaf."""
    grower.counters.finished_row_count += row_count
    tree_node = grower.output.nodes[to_unsigned(grower.counters.node_count)]
    tree_node.feature = LEAF
    tree_node.cut = 0
    tree_node.n_children = 0
    tree_node.missing_branch = 0
    tree_node.saw_missing = False


@inline
def record_routes(grower: GrowerState, feature: int) -> int:
    """Record the routes of a categorical feature's split, and return their count."""
    state = grower.splitter_state
    counters = grower.counters
    route_count = state.splits[feature].route_count
    for offset in range(route_count):
        route = state.routes[state.route_starts[feature] + offset]
        grower.output.routes[counters.route_count + offset] = route
    counters.route_count += route_count
    return to_signed(route_count)


@routine
def record_summary(splitter: Splitter, grower: GrowerState) -> None:
    """Record the loaded node's class weights, or its weight, impurity and values."""
    state = grower.splitter_state
    node = state.node
    output = grower.output
    counters = grower.counters
    output_count = len(state.targets.values)
    summary = counters.summary_count
    counters.summary_count += 1
    output.n_rows[summary] = node.row_count
    if not output_count:
        output.n_entries[summary] = node.statistic_count - node.first_target
        for statistic in range(node.first_target, node.statistic_count):
            entry = output.entries[counters.entry_count]
            entry.label = state.statistics[statistic].label
            entry.weight = state.sums[statistic, NODE_TOTAL] * node.weight_unit
            counters.entry_count += 1
        return
    weight = state.sums[WEIGHT, NODE_TOTAL] * node.weight_unit
    impurity_sum = 0.0
    for output_index in range(output_count):
        value, weighted_impurity = splitter.compute_value_and_weighted_impurity(state, output_index)
        output.moments[summary, 2 + output_index] = value
        impurity_sum += weighted_impurity
    output.moments[summary, 0] = weight
    output.moments[summary, 1] = maximum(impurity_sum, 0.0) / (weight * output_count)


@inline
def record_pure_leaf(grower: GrowerState, row_count: int, weight: float, target: float) -> None:
    """Record what `record_summary` would for rows that share one label or value in one output."""
    output = grower.output
    counters = grower.counters
    summary = to_unsigned(counters.summary_count)
    counters.summary_count += 1
    output.n_rows[summary] = row_count
    if len(grower.splitter_state.targets.values):
        output.moments[summary, 0] = weight
        output.moments[summary, 1] = 0.0
        output.moments[summary, 2] = target
    else:
        output.n_entries[summary] = 1
        entry = output.entries[to_unsigned(counters.entry_count)]
        entry.label = target
        entry.weight = weight
        counters.entry_count += 1
