"""The kernel that grows one tree depth first, with histogram subtraction."""

import numpy as np

from sapwood.data.edges import MISSING_BIN
from sapwood.data.keys import compute_midpoint_key
from sapwood.engines.exact.presorted.state import (
    NO_FEATURE,
    NO_GAIN,
    ROOT_ID,
    PresortedState,
    get_row_span,
    get_sums,
    read_sums,
    set_sums,
    subtract_sums,
)
from sapwood.engines.exact.presorted.subsets import search_subsets
from sapwood.engines.exact.presorted.sums import (
    build_histogram,
    compute_moments,
    load_root,
    subtract_histogram,
)
from sapwood.engines.exact.presorted.thresholds import (
    find_adjacent_keys,
    search_bin_edges,
    search_bin_interiors,
)
from sapwood.engines.exact.random_draws import draw_index
from sapwood.engines.exact.splitter.penalty import NOT_COMPUTED
from sapwood.engines.params import GAIN_RELATIVE_TOLERANCE
from sapwood.jit.arithmetic import EPSILON
from sapwood.jit.decorators import Record, inline, kernel, routine
from sapwood.jit.intrinsics import to_reference, to_signed
from sapwood.jit.simd import where
from sapwood.model.nodes import LEAF

NO_BIN = -1


@inline
def _can_split(state: PresortedState, node: Record) -> bool:
    limits = state.limits
    if node.depth >= limits.max_depth or node.packed_count < limits.min_samples_split:
        return False
    rows = state.rows[get_row_span(state, node)]
    equal_count = 1  # of leading rows; an impure node usually stops at its second
    while equal_count < len(rows) and state.targets[rows[equal_count]] == state.targets[rows[0]]:
        equal_count += 1
    return equal_count < len(rows)


@routine
def _find_best_split(state: PresortedState, node: Record) -> bool:
    """Fill `state.best`, and return whether the node should be split by it."""
    tree = state.tree
    best = state.best
    columns = state.table.data.columns
    order = state.feature_order
    max_features = state.limits.max_features
    best.gain = NO_GAIN
    best.feature = NO_FEATURE
    tree.variance = NOT_COMPUTED
    searched_count = 0
    # A sample of the features is extended for as long as it offers no split.
    while searched_count < len(order) and (searched_count < max_features or best.gain == NO_GAIN):
        if max_features < len(order):  # one step of a Fisher-Yates shuffle
            counter = (node.node_id << 32) + searched_count
            other = searched_count + draw_index(tree.seed, counter, len(order) - searched_count)
            order[searched_count], order[other] = order[other], order[searched_count]
        feature = order[searched_count]
        if columns[feature].n_categories < 0:
            search_bin_edges(state, node, feature)
            # With leaf limits, a feature's only valid thresholds may lie inside its bins.
            if best.gain == NO_GAIN and columns[feature].key_column >= 0:
                search_bin_interiors(state, node, feature)
        else:
            search_subsets(state, node, feature)
        searched_count += 1
    for feature in order[:searched_count]:  # after all edges, whose gains prune most bins
        if columns[feature].key_column >= 0:
            search_bin_interiors(state, node, feature)
    if best.feature == NO_FEATURE:
        return False
    gain = best.unpenalized_gain * (tree.weight_unit / tree.total_weight) * tree.value_unit**2
    return bool(gain * (1 + GAIN_RELATIVE_TOLERANCE) >= state.limits.min_impurity_decrease)


@routine
def _record_split(state: PresortedState, node: Record, tree_node: Record) -> int:
    """Write the best split and its `bin_branches`. Return the bin that it divides, or NO_BIN."""
    tree = state.tree
    best = state.best
    data = state.table.data
    feature = best.feature
    column = data.columns[feature]
    histogram = state.histograms[node.slot]
    start = to_signed(state.table.bin_starts[feature])
    branches = state.bin_branches
    tree_node.feature = feature
    tree_node.n_children = 2
    tree_node.saw_missing = read_sums(histogram, start + MISSING_BIN)[1] > 0
    if tree_node.saw_missing:
        tree_node.missing_branch = 1 - best.missing_goes_left
    else:  # the heavier child, or the right one on a tie
        weight_tolerance = node.packed_count * EPSILON if len(state.weights) else 0.0
        tree_node.missing_branch = 2 * best.weight - node.weight <= weight_tolerance
    branches[MISSING_BIN] = tree_node.missing_branch

    if column.n_categories >= 0:
        first_route = tree.route_count
        for bin_index in range(1, column.n_bins + 1):
            if read_sums(histogram, start + bin_index)[1]:
                state.routes[tree.route_count].code = data.edges[feature, bin_index]
                state.routes[tree.route_count].branch = branches[bin_index]
                tree.route_count += 1
        tree_node.cut = tree.route_count - first_route
        return NO_BIN
    left_key, right_key = find_adjacent_keys(state, node)
    tree_node.cut = compute_midpoint_key(left_key, right_key, column.is_float)
    for bin_index in range(1, column.n_bins + 1):
        branches[bin_index] = bin_index > best.bin_index
    return best.bin_index if best.split_key < data.edges[feature, best.bin_index] else NO_BIN


@routine
def _partition_rows(state: PresortedState, node: Record, divided_bin: int) -> None:
    """Write the node's rows to the other half of `rows`: the right child, then the left."""
    best = state.best
    data = state.table.data
    bins = state.table.column_bins[best.feature]
    key_column = data.columns[best.feature].key_column
    branches = state.bin_branches
    node_ids = state.node_ids
    left_id = 2 * node.node_id
    output = state.rows[((node.depth + 1) & 1) * len(state.partition.indices) :]
    right_end = node.start
    left_end = node.start + int(node.packed_count - best.packed_count)
    for row in state.rows[get_row_span(state, node)]:
        branch = to_signed(branches[bins[row]])
        if bins[row] == divided_bin:
            branch = to_signed(data.keys[row, key_column] > best.split_key)
        output[np.uint64(where(branch > 0, right_end, left_end))] = row
        node_ids[row] = left_id + branch
        right_end += branch
        left_end += 1 - branch


@routine
def _push_children(state: PresortedState, position: int) -> None:
    """Replace the node at `position` of the stack by its right child, and push its left child."""
    right, left = state.stack[position], state.stack[position + 1]
    set_sums(left, get_sums(state.best))
    set_sums(right, subtract_sums(get_sums(right), get_sums(left)))
    left.start = right.start + int(right.packed_count)
    left.node_id = 2 * right.node_id
    right.node_id = left.node_id + 1
    right.depth += 1
    left.depth = right.depth
    if left.depth < state.limits.max_depth:
        smaller, larger = (left, right) if left.packed_count < right.packed_count else (right, left)
        larger.slot, smaller.slot = right.slot, left.slot  # the larger takes the parent's
        build_histogram(state, state.rows[get_row_span(state, smaller)], smaller.slot)
        subtract_histogram(state, larger.slot, smaller.slot)


@routine
def _record_leaf(state: PresortedState, node: Record, tree_node: Record) -> None:
    tree = state.tree
    tree_node.feature = LEAF
    tree_node.cut = 0
    tree_node.n_children = 0
    tree_node.missing_branch = 0
    tree_node.saw_missing = False
    rows = state.rows[get_row_span(state, node)]
    mean, variance = compute_moments(state, node)
    state.n_rows[tree.leaf_count] = len(rows)
    state.moments[tree.leaf_count, 0] = node.weight * tree.weight_unit
    state.moments[tree.leaf_count, 1] = variance * tree.value_unit**2
    state.moments[tree.leaf_count, 2] = mean * tree.value_unit
    tree.leaf_count += 1
    indices = state.partition.indices[node.start :]
    for index in range(len(rows)):
        indices[index] = rows[index]
    if len(state.weights):
        weights = state.partition.weights[node.start :]
        for index in range(len(rows)):
            weights[index] = state.weights[rows[index]]


@kernel
def grow_presorted_tree(state_by_value: PresortedState) -> None:
    """Grow a tree on the rows in `partition`, and leave them there in the order of its leaves."""
    state = to_reference(state_by_value)
    tree = state.tree
    stack = state.stack
    tree.node_count = 0
    tree.leaf_count = 0
    tree.route_count = 0
    for feature in range(len(state.feature_order)):  # so that samples depend on the seed alone
        state.feature_order[feature] = feature
    root = stack[0]
    set_sums(root, load_root(state))
    root.start = 0
    root.node_id = ROOT_ID
    root.depth = 0
    min_weight = root.weight * state.limits.min_weight_fraction_leaf
    tree.min_child_weight = min_weight * (1 - GAIN_RELATIVE_TOLERANCE)
    build_histogram(state, state.rows[get_row_span(state, root)], root.slot)
    position = 0
    while position >= 0:
        node = stack[position]
        tree_node = state.nodes[tree.node_count]
        tree.node_count += 1
        if _can_split(state, node) and _find_best_split(state, node):
            _partition_rows(state, node, _record_split(state, node, tree_node))
            _push_children(state, position)
            position += 1
        else:
            _record_leaf(state, node, tree_node)
            position -= 1
