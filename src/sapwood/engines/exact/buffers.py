"""The grower's buffers, which Python allocates, drains and enlarges between kernel calls."""

import numpy as np

from sapwood.data.bins import describe_features
from sapwood.engines.exact.config import GrowerConfig
from sapwood.engines.exact.grower_state import COUNTERS, STACK_RECORD, GrowerState, TreeBuffers
from sapwood.engines.exact.partition import BRANCH, PartitionBuffer, SampleIndexBuffer
from sapwood.engines.exact.randomized.state import NO_RANDOM_STATE, allocate_random_state
from sapwood.engines.exact.splitter.allocation import create_splitter_state
from sapwood.engines.exact.splitter.splitters import BestSplitter
from sapwood.engines.exact.subtree.state import NO_SUBTREE, allocate_subtree_state
from sapwood.engines.params import SUBSET
from sapwood.jit.simd import BYTE_VECTOR_WIDTH
from sapwood.jit.sorting import Heap, allocate_heap
from sapwood.model.nodes import CLASS_WEIGHT, NODE, ROUTE
from sapwood.model.topology import concatenate_records

MAX_BUFFERED_NODES = 1 << 15
SPARE_STACK_RECORDS = 64


def _allocate_tree_buffers(
    config: GrowerConfig, node_count: int, max_branch_count: int
) -> TreeBuffers:
    label_count = int(config.targets.class_starts[-1])
    value_count = len(config.targets.values)
    keeps_records = config.params.max_leaf_nodes or config.params.monotonic_constraints.any()
    return TreeBuffers(
        nodes=np.empty(node_count, NODE),
        routes=np.empty(node_count + 2 * max_branch_count, ROUTE),
        n_rows=np.empty(node_count, np.int32),
        n_entries=np.empty(node_count if label_count else 0, np.int32),
        entries=np.empty(2 * (node_count + label_count) if label_count else 0, CLASS_WEIGHT),
        moments=np.empty((node_count if value_count else 0, 2 + value_count)),
        stack_records=np.empty(node_count if keeps_records else 0, STACK_RECORD),
    )


def _can_use_subtrees(config: GrowerConfig) -> bool:
    """Return whether the `subtree` package supports the data and the parameters."""
    params = config.params
    is_plain_search = isinstance(config.splitter, BestSplitter) and not (
        params.scores_every_feature or params.is_poisson or params.min_gain
    )
    records_only_leaves = not (config.summarizes_internal_nodes or params.max_leaf_nodes)
    fits_in_words = params.has_integer_weights and config.output_count == 1
    if not (is_plain_search and records_only_leaves and fits_in_words and config.grows_subtrees):
        return False
    if config.data.is_sparse or params.monotonic_constraints.any():
        return False
    # A limit on the leaves can forbid the best prefix of the categories in order of their means.
    has_leaf_limits = params.min_samples_leaf or params.min_weight_leaf
    orders_categories = params.categorical_split == SUBSET and not has_leaf_limits
    return orders_categories or bool(config.data.columns["n_categories"].max() < 0)


def _reset_counters(counters: np.void, stack_size: int) -> None:
    """Reset `counters` in place, since a kernel's bound arguments may refer to the record."""
    for name in COUNTERS.names or ():
        counters[name] = 0
    counters["stack_size"] = stack_size
    counters["leaf_count"] = 1


def create_grower_state(
    config: GrowerConfig, stack: np.ndarray, index_buffer: SampleIndexBuffer
) -> GrowerState:
    """Allocate the buffers that grow the nodes of `stack`, an array of STACK_RECORD."""
    params = config.params
    row_counts = stack["stop"] - stack["start"]
    max_row_count = int(row_counts.max())
    node_count = min(MAX_BUFFERED_NODES, 2 * int(row_counts.sum()))
    uses_histograms = isinstance(config.splitter, BestSplitter)
    if matrix := config.matrix:
        data = describe_features(matrix.table)
        run_count = int(config.targets.class_starts[-1]) if params.has_unit_weights else 0
        random_state = allocate_random_state(matrix.values, params, max_row_count, run_count)
    else:
        data, random_state = config.data, NO_RANDOM_STATE
    splitter_state = create_splitter_state(
        data, config.targets, params, max_row_count, uses_histograms, config.grows_subtrees
    )
    max_branch_count = max(2, len(splitter_state.category_branches))
    right_words = np.empty(max_row_count // BYTE_VECTOR_WIDTH + 1, np.int64)
    partition = PartitionBuffer(
        binary_branches=np.empty(max_row_count + BYTE_VECTOR_WIDTH, np.uint8),
        right_words=right_words,
        right_masks=right_words.view(np.uint8),
        categorical_branches=np.empty(max_row_count if len(splitter_state.routes) else 0, np.int32),
        branch_of_code=np.empty(max_branch_count, np.int32),
        branches=np.empty(max_branch_count, BRANCH),
        nonempty_branches=np.empty(max_branch_count, np.uint32),
    )
    counters = np.zeros(1, COUNTERS)[0]
    _reset_counters(counters, len(stack))
    frontier_capacity = max_branch_count + 4 * min(params.max_leaf_nodes, max_row_count)
    feature_count = len(data.columns)
    return GrowerState(
        splitter_state=splitter_state,
        index_buffer=index_buffer,
        partition=partition,
        subtree=allocate_subtree_state(feature_count) if _can_use_subtrees(config) else NO_SUBTREE,
        random=random_state,
        stack=_ensure_capacity(stack, len(stack) + max_branch_count + SPARE_STACK_RECORDS),
        frontier=np.empty(frontier_capacity, STACK_RECORD),
        heap=allocate_heap(frontier_capacity),
        output=_allocate_tree_buffers(config, node_count, max_branch_count),
        counters=counters,
        # Best first, any recorded split may turn out to be a leaf.
        summarizes_internal_nodes=config.summarizes_internal_nodes or params.max_leaf_nodes > 0,
        keeps_thresholds=config.keeps_thresholds,
    )


def can_restart(grower: GrowerState, stack: np.ndarray) -> bool:
    """Return whether a grower's buffers are large enough for the nodes of `stack`."""
    max_row_count = len(grower.partition.binary_branches) - BYTE_VECTOR_WIDTH
    has_stack_space = len(stack) + len(grower.partition.branches) <= len(grower.stack)
    return has_stack_space and bool((stack["stop"] - stack["start"]).max() <= max_row_count)


def restart_grower(
    grower: GrowerState, stack: np.ndarray, index_buffer: SampleIndexBuffer
) -> GrowerState:
    """Return `grower` with the nodes of `stack` pending, and no memory of earlier ones."""
    state = grower.splitter_state
    state.lists.infos["stop"] = 0
    state.constant_spans[:] = 0
    state.node["histogram_stack_size"] = 0
    grower.stack[: len(stack)] = stack
    _reset_counters(grower.counters, len(stack))
    is_same_buffer = index_buffer is grower.index_buffer
    return grower if is_same_buffer else grower._replace(index_buffer=index_buffer)


def _ensure_capacity(array: np.ndarray, size: int) -> np.ndarray:
    """Return `array` if it has `size` elements, or else a copy with twice that many."""
    if size <= len(array):
        return array
    enlarged = np.empty(2 * size, array.dtype)
    enlarged.view(np.uint8)[: array.nbytes] = array.view(np.uint8)  # faster than field by field
    return enlarged


def enlarge_buffers(grower: GrowerState) -> GrowerState:
    """Return `grower` with its stack, frontier and index buffer large enough for its next node."""
    counters = grower.counters
    max_branch_count = len(grower.partition.branches)
    frontier = _ensure_capacity(grower.frontier, counters["frontier_size"] + max_branch_count)
    index_buffer = grower.index_buffer
    size = counters["required_buffer_size"]
    if size > len(index_buffer.indices):
        index_buffer = SampleIndexBuffer(*(_ensure_capacity(array, size) for array in index_buffer))
    return grower._replace(
        index_buffer=index_buffer,
        stack=_ensure_capacity(grower.stack, counters["stack_size"] + max_branch_count),
        frontier=frontier,
        heap=Heap(*(_ensure_capacity(array, len(frontier)) for array in grower.heap)),
    )


def _copy_prefix(array: np.ndarray, size: int) -> np.ndarray:
    return concatenate_records([array[:size]])


def drain_output(grower: GrowerState) -> TreeBuffers:
    """Return a copy of what the grower has recorded, and mark its output buffers as empty."""
    counters = grower.counters
    output = grower.output
    node_count = counters["node_count"]
    summary_count = counters["summary_count"]
    recorded = TreeBuffers(
        nodes=_copy_prefix(output.nodes, node_count),
        routes=_copy_prefix(output.routes, counters["route_count"]),
        n_rows=_copy_prefix(output.n_rows, summary_count),
        n_entries=_copy_prefix(output.n_entries, summary_count),
        entries=_copy_prefix(output.entries, counters["entry_count"]),
        moments=_copy_prefix(output.moments, summary_count),
        stack_records=_copy_prefix(output.stack_records, node_count),
    )
    for name in ("node_count", "route_count", "summary_count", "entry_count"):
        counters[name] = 0
    return recorded


def is_nearly_full(grower: GrowerState) -> bool:
    """Return whether `drain_output` and `enlarge_buffers` should precede the next kernel call."""
    counters = grower.counters
    output = grower.output
    max_branch_count = len(grower.partition.branches)
    return bool(
        2 * counters["node_count"] > len(output.nodes)
        or counters["route_count"] + max_branch_count > len(output.routes)
        or 2 * counters["entry_count"] > len(output.entries)
        or counters["stack_size"] + max_branch_count > len(grower.stack)
        or counters["frontier_size"] + max_branch_count > len(grower.frontier)
        or counters["required_buffer_size"] > len(grower.index_buffer.indices)
    )
