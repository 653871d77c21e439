"""The kernel that grows trees: pop a node, search it, partition its rows, and record it.

Nodes wait on a stack, so they are recorded in preorder. The kernel returns when it has used its
row budget or a buffer is full, and resumes when it is called again.
"""

import numpy as np

from sapwood.data.keys import HIGHEST, compute_midpoint_key
from sapwood.engines.exact.grower_state import (
    NO_LIST_SIDE,
    NODE_OVERHEAD_ROWS,
    GrowerState,
    can_continue,
    can_split,
    get_child_seed,
)
from sapwood.engines.exact.histogram_subtraction import update_class_histograms
from sapwood.engines.exact.node_output import record_routes, record_summary, write_leaf
from sapwood.engines.exact.partition import (
    partition_binary,
    partition_multiway,
)
from sapwood.engines.exact.row_branches import (
    assign_categorical_branches,
    assign_numerical_branches,
)
from sapwood.engines.exact.splitter.attribute_lists import partition_lists
from sapwood.engines.exact.splitter.best_split import find_best_split
from sapwood.engines.exact.splitter.categories import is_categorical
from sapwood.engines.exact.splitter.gain import apply_penalty, reaches_min_gain
from sapwood.engines.exact.splitter.list_bounds import count_residual_pairs
from sapwood.engines.exact.splitter.node_statistics import load_node
from sapwood.engines.exact.splitter.splitters import Splitter
from sapwood.engines.exact.splitter.state import (
    MAX_SMALL_NODE_ROWS,
    MIN_SORTED_LEVELS,
    NO_FEATURE,
    NODE_TOTAL,
    WEIGHT,
    SplitterState,
)
from sapwood.engines.exact.subtree.grower import grow_small_subtree, is_small_subtree
from sapwood.jit.decorators import Record, inline, kernel, routine
from sapwood.jit.intrinsics import to_reference, to_signed
from sapwood.jit.simd import maximum, minimum
from sapwood.jit.sorting import pop_item, push_item
from sapwood.model.nodes import ALL_BRANCHES


@inline
def _estimate_list_cost(state: SplitterState, record: Record) -> int:
    """Return the work of scanning one attribute list, or HIGHEST if a sort would not pay."""
    row_count = state.node.row_count
    if row_count <= MAX_SMALL_NODE_ROWS:
        return row_count
    if state.params.max_depth - record.depth < MIN_SORTED_LEVELS:
        return HIGHEST
    return row_count * count_residual_pairs(state)


@inline
def _choose_split(splitter: Splitter, grower: GrowerState, record: Record) -> tuple[int, float]:
    """Search the loaded node. Return the feature to split on or NO_FEATURE, and its gain."""
    state = grower.splitter_state
    node = state.node
    constant_count = to_signed(record.constant_count)
    node.list_cost = _estimate_list_cost(state, record)
    node.has_class_histograms = node.row_count >= state.class_histograms.min_row_count
    if node.has_class_histograms:
        update_class_histograms(
            state, grower.index_buffer, record.start, record.stop, constant_count
        )
    feature, record.constant_count = find_best_split(splitter, state, constant_count)
    if feature == NO_FEATURE:
        return NO_FEATURE, 0.0
    gain = maximum(splitter.restore_gain(state, state.splits[feature].gain), 0.0)
    if reaches_min_gain(state, gain):
        return feature, gain
    return NO_FEATURE, 0.0


@inline
def _apply_split(grower: GrowerState, record: Record, feature: int, tree_node: Record) -> bool:
    """Partition the rows by a feature's best split, and write that split to `tree_node`.

    Returns False, with the rows unchanged, if the sample index buffer is too short.
    """
    state = grower.splitter_state
    partition = grower.partition
    counters = grower.counters
    split = state.splits[feature]
    if is_categorical(state, feature):
        has_missing = assign_categorical_branches(state, partition, feature)
        tree_node.cut = split.route_count
    else:
        left_key, right_key, has_missing = assign_numerical_branches(state, partition, feature)
        if grower.keeps_thresholds:
            tree_node.cut = split.split_key
        else:
            is_float = state.data.columns[feature].is_float
            tree_node.cut = compute_midpoint_key(left_key, right_key, is_float)
    has_fractional_rows = has_missing and split.missing_branch == ALL_BRANCHES
    if split.branch_count == 2 and not has_fractional_rows:
        partition_binary(state, partition, grower.index_buffer)
        has_searched_child = state.node.row_count > 2 and record.depth + 1 < state.params.max_depth
        if state.node.inherits_lists and has_searched_child:
            partition_lists(state, partition.binary_branches, record.constant_count)
    else:
        stop = partition_multiway(state, partition, grower.index_buffer, record.start, feature)
        counters.required_buffer_size = stop
        if stop > len(grower.index_buffer.indices):
            return False
    tree_node.feature = feature
    tree_node.n_children = split.branch_count
    tree_node.missing_branch = split.missing_branch
    tree_node.saw_missing = has_missing
    record_routes(grower, feature)
    return True


@routine
def _set_monotonic_bounds(
    splitter: Splitter, grower: GrowerState, records: np.ndarray, first: int, constraint: int
) -> None:
    """Bound the subtrees of `records[first : first + 2]` by the midpoint of their values."""
    state = grower.splitter_state
    node = state.node
    buffer = grower.index_buffer
    midpoint = 0.0
    for index in range(first, first + 2):
        load_node(state, buffer.indices, buffer.weights, records[index].start, records[index].stop)
        if len(state.targets.values):
            value, _ = splitter.compute_value_and_weighted_impurity(state, 0)
            midpoint += value / 2
        elif state.statistics[node.first_target].label == 0:  # the value is class 0's probability
            class_weight = state.sums[node.first_target, NODE_TOTAL]
            midpoint += class_weight / state.sums[WEIGHT, NODE_TOTAL] / 2
    right, left = records[first], records[first + 1]
    lesser, greater = (left, right) if constraint > 0 else (right, left)
    bound = minimum(maximum(midpoint, lesser.lower_bound), lesser.upper_bound)
    lesser.upper_bound = bound
    greater.lower_bound = bound


@inline
def _push_children(
    splitter: Splitter, grower: GrowerState, parent: Record, feature: int, priority: float
) -> None:
    """Push a split's children in reverse order, to the stack or, best first, to the frontier."""
    state = grower.splitter_state
    counters = grower.counters
    branch_count = state.splits[feature].branch_count
    is_best_first = state.params.max_leaf_nodes > 0
    records = grower.frontier if is_best_first else grower.stack
    first = counters.frontier_size if is_best_first else counters.stack_size
    # Read `parent` first, because the last child overwrites it on the stack.
    seed = parent.seed
    depth = parent.depth + 1
    constant_count = parent.constant_count
    list_side = parent.list_side
    lower_bound, upper_bound = parent.lower_bound, parent.upper_bound
    for branch in range(branch_count):
        child = records[first + branch_count - 1 - branch]
        child.start = grower.partition.branches[branch].start
        child.stop = grower.partition.branches[branch].stop
        child.seed = get_child_seed(seed, branch)
        child.lower_bound = lower_bound
        child.upper_bound = upper_bound
        child.depth = depth
        child.constant_count = constant_count
        child.sibling_count = branch_count
        child.list_side = list_side if list_side == NO_LIST_SIDE else list_side ^ (branch == 0)
        child.is_undecided = False
    constraint = to_signed(state.params.monotonic_constraints[feature])
    if constraint:
        _set_monotonic_bounds(splitter, grower, records, first, constraint)
    if is_best_first:
        push_item(grower.heap, counters.heap_size, priority, first)
        counters.heap_size += 1
        counters.frontier_size += branch_count
    else:
        counters.stack_size += branch_count


@inline
def _accept_best_split(grower: GrowerState) -> None:
    """Refill an empty stack with the children of the best split that `max_leaf_nodes` allows."""
    counters = grower.counters
    while counters.heap_size and not counters.stack_size:
        first = pop_item(grower.heap, counters.heap_size)
        counters.heap_size -= 1
        child_count = grower.frontier[first].sibling_count
        leaf_count = counters.leaf_count + child_count - 1
        if leaf_count <= grower.splitter_state.params.max_leaf_nodes:
            counters.leaf_count = leaf_count
            counters.stack_size = child_count
            for index in range(child_count):
                grower.stack[index] = grower.frontier[first + index]


@kernel
def grow_nodes(splitter: Splitter, grower_by_value: GrowerState, row_budget: int) -> None:
    """Grow the nodes on the stack until about `row_budget` rows have been searched."""
    grower = to_reference(grower_by_value)
    state = grower.splitter_state
    node = state.node
    counters = grower.counters
    output = grower.output
    buffer = grower.index_buffer
    while can_continue(grower, row_budget):
        record = grower.stack[counters.stack_size - 1]
        is_pure = load_node(state, buffer.indices, buffer.weights, record.start, record.stop)
        node.seed = record.seed
        node.inherits_lists = state.lists.is_inherited and record.list_side != NO_LIST_SIDE
        node.list_side = record.list_side if node.inherits_lists else 0
        node.lower_bound = record.lower_bound
        node.upper_bound = record.upper_bound
        row_budget -= node.row_count + NODE_OVERHEAD_ROWS

        feature = NO_FEATURE
        gain = 0.0
        has_weight_to_split = state.sums[WEIGHT, NODE_TOTAL] >= 2 * node.min_child_weight
        if not is_pure and has_weight_to_split and can_split(state, record, node.row_count):
            if is_small_subtree(grower, record):
                row_budget -= node.row_count * NODE_OVERHEAD_ROWS
                grow_small_subtree(splitter, grower)
                continue
            feature, gain = _choose_split(splitter, grower, record)
        is_leaf = feature == NO_FEATURE

        tree_node = output.nodes[counters.node_count]
        if is_leaf:
            write_leaf(grower, node.row_count)
        elif not _apply_split(grower, record, feature, tree_node):
            return
        if is_leaf or grower.summarizes_internal_nodes:
            record_summary(splitter, grower)
        if len(output.stack_records):
            output.stack_records[counters.node_count] = record
        counters.node_count += 1
        counters.stack_size -= 1

        if not is_leaf:
            priority = apply_penalty(state.splits[feature], gain)
            _push_children(splitter, grower, record, feature, priority)
        _accept_best_split(grower)
