"""Growing the nodes of a small subtree on the grower's stack.

A pending node's rows are only a bitmask in its record. They are written to the sample index buffer
when it becomes a leaf, or when the general grower takes over.
"""

from sapwood.engines.exact.grower_state import (
    NO_LIST_SIDE,
    GrowerState,
    can_split,
    has_capacity,
    push_binary_children,
)
from sapwood.engines.exact.node_output import record_pure_leaf, record_summary, write_leaf
from sapwood.engines.exact.splitter.categories import is_categorical
from sapwood.engines.exact.splitter.node_statistics import load_node
from sapwood.engines.exact.splitter.splitters import Splitter
from sapwood.engines.exact.splitter.state import NODE_TOTAL, WEIGHT
from sapwood.engines.exact.subtree.rows import load_small_node, load_subtree
from sapwood.engines.exact.subtree.splits import write_missing_branch, write_routes, write_threshold
from sapwood.engines.exact.subtree.state import BYTE_MASK, MAX_ROWS, NO_SPLIT, SPLIT, UNDECIDED
from sapwood.jit.decorators import Record, inline, routine
from sapwood.jit.intrinsics import mask_low_bits, popcount, to_unsigned


@inline
def is_small_subtree(grower: GrowerState, record: Record) -> bool:
    """Return whether `grow_small_subtree` takes the splitter's loaded node."""
    state = grower.splitter_state
    node = state.node
    if not grower.subtree.is_enabled or node.row_count > MAX_ROWS or record.is_undecided:
        return False
    # Categories have one best order only for one target statistic.
    has_order = not len(state.routes) or node.independent_stop - node.first_target == 1
    return has_order and state.sums[WEIGHT, NODE_TOTAL] <= BYTE_MASK


@inline
def _store_rows(grower: GrowerState, start: int) -> None:
    """Write the listed node's samples to the sample index buffer."""
    subtree = grower.subtree
    buffer = grower.index_buffer
    for index in range(subtree.node.row_count):
        row = subtree.rows[index]
        buffer.indices[to_unsigned(start + index)] = subtree.sample_indices[row]
        if len(buffer.weights):
            buffer.weights[to_unsigned(start + index)] = subtree.row_words[0, row] & BYTE_MASK


@inline
def _finish_leaf(splitter: Splitter, grower: GrowerState, record: Record, is_pure: bool) -> None:
    subtree = grower.subtree
    node = subtree.node
    _store_rows(grower, record.start)
    write_leaf(grower, node.row_count)
    if is_pure:
        value = subtree.class_labels[int(node.low)] if node.class_count else node.low
        record_pure_leaf(grower, node.row_count, node.weight, value)
    else:
        buffer = grower.index_buffer
        load_node(grower.splitter_state, buffer.indices, buffer.weights, record.start, record.stop)
        record_summary(splitter, grower)


@inline
def _write_split(grower: GrowerState) -> bool:
    """Write `subtree.split` to the next tree node. Return False if it may not be the best."""
    state = grower.splitter_state
    subtree = grower.subtree
    counters = grower.counters
    tree_node = grower.output.nodes[to_unsigned(counters.node_count)]
    if is_categorical(state, subtree.split.feature):
        routes = grower.output.routes[counters.route_count :]
        if not write_routes(state, subtree, tree_node, routes):
            return False
        counters.route_count += tree_node.cut
    else:
        write_threshold(state, subtree, tree_node)
    write_missing_branch(subtree, tree_node)
    tree_node.feature = subtree.split.feature
    tree_node.n_children = 2
    return True


@inline
def _push_children(grower: GrowerState, right: Record) -> None:
    """Turn the top record into its right child, and push the left one."""
    left_mask = grower.subtree.split.left_mask
    left = push_binary_children(grower, right, right.stop - popcount(left_mask))
    left.row_mask = left_mask
    right.row_mask ^= left_mask


@routine
def _release_pending_nodes(grower: GrowerState, bottom: int) -> None:
    """Complete the records from `bottom` up for the general grower."""
    root = grower.stack[bottom]
    for record in grower.stack[bottom : grower.counters.stack_size]:
        load_small_node(grower.subtree, record.row_mask)
        _store_rows(grower, record.start)
        record.lower_bound = root.lower_bound
        record.upper_bound = root.upper_bound
        record.constant_count = root.constant_count
        record.list_side = NO_LIST_SIDE
        record.is_undecided = False


@routine
def grow_small_subtree(splitter: Splitter, grower: GrowerState) -> None:
    """Grow the splitter's loaded node, until it ends, a node is undecided or a buffer is full."""
    state = grower.splitter_state
    subtree = grower.subtree
    node = subtree.node
    counters = grower.counters
    bottom = counters.stack_size - 1
    grower.stack[bottom].row_mask = mask_low_bits(state.node.row_count)
    load_subtree(state, subtree, grower.stack[bottom].constant_count)
    outcome = SPLIT
    while counters.stack_size > bottom and has_capacity(grower):
        record = grower.stack[to_unsigned(counters.stack_size - 1)]
        is_pure = load_small_node(subtree, record.row_mask)
        outcome = NO_SPLIT
        has_weight_to_split = node.weight >= 2 * node.min_child_weight
        if not is_pure and has_weight_to_split and can_split(state, record, node.row_count):
            state.node.seed = record.seed
            outcome = splitter.search_small_node(state, subtree)
        if outcome == NO_SPLIT:
            _finish_leaf(splitter, grower, record, is_pure)
            counters.stack_size -= 1
        elif outcome == SPLIT and _write_split(grower):
            _push_children(grower, record)
        else:
            outcome = UNDECIDED
            break
        counters.node_count += 1
    if counters.stack_size > bottom:
        _release_pending_nodes(grower, bottom)
        grower.stack[counters.stack_size - 1].is_undecided = outcome == UNDECIDED
