"""The grower's stack, counters and output buffers."""

from typing import NamedTuple

import numpy as np

from sapwood.engines.exact.partition import PartitionBuffer, SampleIndexBuffer
from sapwood.engines.exact.randomized.state import RandomState
from sapwood.engines.exact.splitter.state import SplitterState
from sapwood.engines.exact.subtree.state import SubtreeState
from sapwood.jit.arithmetic import hash_splitmix64
from sapwood.jit.decorators import Record, inline
from sapwood.jit.intrinsics import to_unsigned
from sapwood.jit.sorting import Heap

NO_LIST_SIDE = -1  # of a node whose ancestors' attribute lists were not partitioned for it
NODE_OVERHEAD_ROWS = 32  # the fixed cost of a node, in rows of a kernel's budget

STACK_RECORD = np.dtype(
    [
        ("start", np.int64),  # the node's span of the sample index buffer
        ("stop", np.int64),
        ("seed", np.int64),
        ("lower_bound", np.float64),  # on its value, from monotonic constraints
        ("upper_bound", np.float64),
        ("depth", np.int32),
        ("constant_count", np.int32),  # of features known to be constant in it
        ("sibling_count", np.int32),  # including itself
        ("list_side", np.int16),  # see `attribute_lists`
        ("is_sorted", np.bool_),  # by class; see `randomized.class_runs`
        ("is_undecided", np.bool_),  # these two are for `subtree`
        ("row_mask", np.int64),
    ],
    align=True,
)
COUNTERS = np.dtype(
    [
        ("stack_size", np.int64),
        ("frontier_size", np.int64),  # these three are for best-first growth
        ("heap_size", np.int64),
        ("leaf_count", np.int64),
        ("node_count", np.int64),  # these four are the used lengths of `TreeBuffers`
        ("route_count", np.int64),
        ("summary_count", np.int64),
        ("entry_count", np.int64),
        ("finished_row_count", np.int64),  # of rows that have reached a leaf, for progress
        ("required_buffer_size", np.int64),  # of the sample index buffer
        ("is_interrupted", np.int64),  # set by an idle thread, to make the kernel return
    ]
)


class TreeBuffers(NamedTuple):
    """The arrays of a `model.tree.Tree`, as the grower fills them."""

    nodes: np.ndarray
    routes: np.ndarray
    n_rows: np.ndarray
    n_entries: np.ndarray
    entries: np.ndarray
    moments: np.ndarray
    stack_records: np.ndarray  # by node; empty unless growth is best first or monotonic


class GrowerState(NamedTuple):
    """One thread's unfinished trees."""

    splitter_state: SplitterState
    index_buffer: SampleIndexBuffer
    partition: PartitionBuffer
    subtree: SubtreeState
    random: RandomState
    stack: np.ndarray  # of STACK_RECORD
    frontier: np.ndarray  # best first: the children of splits that have not been accepted yet
    heap: Heap  # best first: where each split's children start in `frontier`, by its gain
    output: TreeBuffers
    counters: Record  # COUNTERS
    summarizes_internal_nodes: bool
    keeps_thresholds: bool


def create_root_record(
    start: int,
    stop: int,
    seed: int,
    depth: int = 0,
    lower_bound: float = -np.inf,
    upper_bound: float = np.inf,
) -> tuple[float, ...]:
    """Return the STACK_RECORD of a node that inherits nothing from the grower."""
    return start, stop, seed, lower_bound, upper_bound, depth, 0, 1, 0, False, False, 0


@inline
def get_child_seed(seed: int, branch: int) -> int:
    """Return a child's seed, from other counters than those that sample features and break ties."""
    return hash_splitmix64(seed, (-2 - branch) << 32)


@inline
def push_binary_children(grower: GrowerState, right: Record, middle: int) -> Record:
    """Turn the top record into its right child, and push and return the left one, from `middle`.

    Only the spans, seeds and depths are set.
    """
    left = grower.stack[to_unsigned(grower.counters.stack_size)]
    grower.counters.stack_size += 1
    left.start = middle
    left.stop = right.stop
    left.seed = get_child_seed(right.seed, 0)
    left.depth = right.depth + 1
    right.stop = middle
    right.seed = get_child_seed(right.seed, 1)
    right.depth = left.depth
    return left


@inline
def can_split(state: SplitterState, record: Record, row_count: int) -> bool:
    """Return whether `min_samples_split` and `max_depth` allow a node to split."""
    return row_count >= state.params.min_samples_split and record.depth < state.params.max_depth


@inline
def can_continue(grower: GrowerState, row_budget: int) -> bool:
    """Return whether a kernel should grow another node before it returns."""
    counters = grower.counters
    is_due = row_budget <= 0 or counters.is_interrupted
    return counters.stack_size > 0 and not is_due and has_capacity(grower)


@inline
def has_capacity(grower: GrowerState) -> bool:
    """Return whether the buffers can take one more node, however many branches it has."""
    counters = grower.counters
    output = grower.output
    max_branch_count = len(grower.partition.branches)
    label_count = len(grower.splitter_state.statistic_of_label)
    return (
        counters.node_count < len(output.nodes)
        and counters.route_count + max_branch_count <= len(output.routes)
        and counters.entry_count + label_count <= len(output.entries)
        and counters.stack_size + max_branch_count <= len(grower.stack)
        and counters.frontier_size + max_branch_count <= len(grower.frontier)
    )
