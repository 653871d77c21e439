"""The state of the tree grower. It holds histograms and nodes, but no rows."""

from typing import NamedTuple

import numpy as np

from sapwood.criteria.losses import SecondOrderGain
from sapwood.engines.histogram.builder import GatherBuffers, allocate_gather_buffers
from sapwood.engines.histogram.config import MAX_LEAVES, GainCriterion
from sapwood.engines.histogram.layout import Layout
from sapwood.engines.histogram.shard_arrays import (
    NEGATIVE_GRADIENT,
    PACKED_HESSIAN,
    SPLIT_TASK,
    TREE_STATE,
)
from sapwood.engines.params import GrowthParams
from sapwood.jit.arithmetic import to_float
from sapwood.jit.decorators import Record, inline
from sapwood.jit.intrinsics import mask_low_bits, skip_elements, to_signed, to_unsigned
from sapwood.jit.shuffles import BYTE_BITSET_WORDS
from sapwood.jit.simd import VECTOR_WIDTH, Vector, allocate_aligned, maximum, minimum
from sapwood.jit.sorting import Heap, SortBuffers, allocate_heap, allocate_sort_buffers

NO_GAIN = -np.inf
SEARCH_PENDING = 0.0  # in `best_gains`, until the feature has been searched
MIN_COUNT_BITS = 10  # which keeps a quantized hessian within 51 bits
RESERVED_HISTOGRAMS = 34  # enough for any tree that is grown smaller child first
UNPENALIZED_CATEGORIES = 8  # their chance gain is about that of a numerical feature

GROWER_NODE = np.dtype(
    [
        ("gain", np.float64),  # an upper bound while `feature_index` is -1
        ("value", np.float64),  # the Newton step, within the bounds
        ("step_gain", np.float64),  # of taking that step
        ("lower_bound", np.float64),  # from `max_step` and monotonic constraints
        ("upper_bound", np.float64),
        ("noise_gain", np.float64),  # the expected gain of one random split
        ("scaled_l2", np.float64),  # `prepare_bounds` sets these four
        ("scaled_mean", np.float64),
        ("bound_factor", np.float64),
        ("bound_offset", np.float64),
        ("seed", np.int64),
        ("bitset_offset", np.int64),  # in `right_child_bitsets`
        ("parent", np.int32),
        ("depth", np.int32),
        ("histogram_index", np.int32),  # -1 if the node will not be searched
        ("feature_index", np.int32),
        ("bin_threshold", np.int32),  # of a numerical feature: the last bin of the left child
        ("left_child", np.int32),  # the right child follows it; 0 until they are created
        ("saw_missing", np.bool_),
        ("is_leaf", np.bool_),  # of the tree, which speculative children may never join
    ],
    align=True,
)
# The position of a feature's best split among its candidates.
SPLIT_POSITION = np.dtype([("scan_index", np.int32), ("candidate", np.int32)])
COUNTERS = np.dtype(
    [
        ("node_count", np.int64),  # including speculative nodes
        ("tree_node_count", np.int64),  # of those that have joined the tree
        ("leaf_count", np.int64),
        ("queue_size", np.int64),
        ("free_histogram_count", np.int64),
        ("bitset_word_count", np.int64),
        ("task_count", np.int64),
    ]
)


class GrowerState(NamedTuple):
    """The tree being grown, and a pool of histograms for its unsplit nodes."""

    features: np.ndarray  # of FEATURE_INFO
    params: GrowthParams
    has_second_order_gain: bool  # otherwise the criterion is an impurity, which has no bounds
    is_best_first: bool  # otherwise `max_leaf_nodes` cannot bind, and depth first saves memory
    tree_state: Record  # of TREE_STATE
    counters: Record  # of COUNTERS
    nodes: np.ndarray  # of GROWER_NODE
    node_sums: np.ndarray  # [node, channel, word]
    right_child_bitsets: np.ndarray  # for each split, a bit for each bin of its feature
    queue: Heap  # of splittable leaves
    split_tasks: np.ndarray  # of SPLIT_TASK
    free_histograms: np.ndarray  # a stack of histogram indices
    histograms: np.ndarray  # [histogram, channel, 2 × bin]
    is_splittable: np.ndarray  # [histogram, feature]; only such features' bins are kept current
    best_gains: np.ndarray  # [histogram, feature]; upper bounds where `has_gain_bound`
    best_splits: np.ndarray  # [histogram, feature] of SPLIT_POSITION, for exact positive gains
    interaction_status: np.ndarray  # by feature: scratch space for interaction constraints


class SplitterWorkspace(NamedTuple):
    """One thread's scratch memory."""

    gains: np.ndarray  # by split candidate of one scan
    sorted_bins: np.ndarray  # [channel, 2 × bin]: a categorical feature's histogram in scan order
    sort_buffers: SortBuffers
    gather_buffers: GatherBuffers
    cells: np.ndarray  # [channel, 2 × cell] of one group of bundles


class GrowerCapacity(NamedTuple):
    """The size of the largest tree that the growth parameters allow."""

    layout: Layout
    params: GrowthParams
    n_rows: int
    n_channels: int
    batch_size: int  # the most split tasks issued at a time

    @property
    def max_reachable_leaves(self) -> int:
        """The leaf count that `min_samples_leaf` and `max_depth` allow."""
        limit_by_rows = self.n_rows // self.params.min_samples_leaf
        limit_by_depth = 1 << min(self.params.max_depth, 31)
        return max(1, min(limit_by_rows, limit_by_depth))

    @property
    def is_best_first(self) -> bool:
        """Whether `max_leaf_nodes` can bind."""
        return self.params.max_leaf_nodes < min(self.max_reachable_leaves, MAX_LEAVES)

    @property
    def max_nodes(self) -> int:
        """The node count, including speculative nodes that never join the tree."""
        leaf_count = min(self.max_reachable_leaves, self.params.max_leaf_nodes)
        speculation_factor = 3 if self.batch_size > 1 and self.is_best_first else 1
        return 2 * leaf_count * speculation_factor + 1


def allocate_grower(capacity: GrowerCapacity, criterion: GainCriterion) -> GrowerState:
    """Allocate a grower, which is reused for every tree of a fit."""
    layout, params, n_rows, n_channels, batch_size = capacity
    max_splits = capacity.max_nodes // 2
    if capacity.is_best_first:
        histogram_count = max_splits + 1
    else:
        histogram_count = RESERVED_HISTOGRAMS + 8 * batch_size
    feature_count = len(layout.features)
    max_bitset_words = int(layout.features["n_bins"].max()) // 64 + 1
    tree_state = np.zeros(1, TREE_STATE)[0]
    tree_state["count_bits"] = max(n_rows.bit_length(), MIN_COUNT_BITS)
    tree_state["needs_squared_gradients"] = params.feature_penalties.any()
    return GrowerState(
        features=layout.features,
        params=params,
        has_second_order_gain=isinstance(criterion, SecondOrderGain),
        is_best_first=capacity.is_best_first,
        tree_state=tree_state,
        counters=np.zeros(1, COUNTERS)[0],
        nodes=np.empty(capacity.max_nodes, GROWER_NODE),
        node_sums=np.empty((capacity.max_nodes, n_channels, 3), np.int64),
        right_child_bitsets=np.zeros(max_splits * max_bitset_words + BYTE_BITSET_WORDS, np.int64),
        queue=allocate_heap(max_splits + 2),
        split_tasks=np.empty(batch_size, SPLIT_TASK),
        free_histograms=np.empty(histogram_count, np.int64),
        histograms=allocate_aligned(
            (histogram_count, n_channels, 2 * layout.histogram_size), np.int64
        ),
        is_splittable=np.empty((histogram_count, feature_count), np.bool_),
        best_gains=np.empty((histogram_count, feature_count)),
        best_splits=np.empty((histogram_count, feature_count), SPLIT_POSITION),
        interaction_status=np.empty(feature_count, np.int8),
    )


def allocate_workspace(grower: GrowerState, cell_count: int = 0) -> SplitterWorkspace:
    """Allocate scratch memory for the feature with the most bins, and for `cell_count` cells."""
    size = int(grower.features["n_bins"].max()) + 3 * VECTOR_WIDTH
    return SplitterWorkspace(
        gains=np.empty(size),
        sorted_bins=np.zeros((grower.node_sums.shape[1], 2 * size), np.int64),
        sort_buffers=allocate_sort_buffers(size),
        gather_buffers=allocate_gather_buffers(),
        cells=allocate_aligned((grower.node_sums.shape[1], 2 * cell_count), np.int64),
    )


@inline
def unpack_row_count(grower: GrowerState, packed_hessian: Vector) -> Vector:
    """Return the row count in a sum of packed hessians."""
    return packed_hessian & mask_low_bits(grower.tree_state.count_bits)


@inline
def unpack_hessian(grower: GrowerState, packed_hessian: Vector) -> Vector:
    """Return the sum of hessians in a sum of packed hessians, as a float."""
    tree_state = grower.tree_state
    return to_float(packed_hessian >> tree_state.count_bits) * tree_state.hessian_step


@inline
def get_row_count(grower: GrowerState, node_index: int) -> int:
    """Return a node's number of in-bag rows."""
    return unpack_row_count(grower, grower.node_sums[node_index, 0, PACKED_HESSIAN])


@inline
def get_sum_hessians(grower: GrowerState, node_index: int) -> float:
    """Return a node's sum of hessians."""
    return unpack_hessian(grower, grower.node_sums[node_index, 0, PACKED_HESSIAN])


@inline
def get_feature_bins(
    grower: GrowerState, node_index: int, feature: Record, channel: int
) -> np.ndarray:
    """Return a channel of a node's histogram, from the missing bin of `feature` on."""
    histogram_index = to_unsigned(grower.nodes[node_index].histogram_index)
    histogram = grower.histograms[histogram_index, to_unsigned(channel)]
    return skip_elements(histogram, 2 * to_signed(feature.bin_offset))


@inline
def get_bin_sums(bins: np.ndarray, bin_index: int) -> tuple[int, int]:
    """Return one bin's quantized gradient and packed hessian, from cumulative `bins`."""
    offset = 2 * bin_index
    quantized = bins[to_unsigned(offset + NEGATIVE_GRADIENT)]
    packed = bins[to_unsigned(offset + PACKED_HESSIAN)]
    if bin_index:
        quantized -= bins[to_unsigned(offset - 2 + NEGATIVE_GRADIENT)]
        packed -= bins[to_unsigned(offset - 2 + PACKED_HESSIAN)]
    return quantized, packed


@inline
def compute_newton_step(
    sum_negative_gradients: Vector, denominator: Vector, lower_bound: float, upper_bound: float
) -> tuple[Vector, Vector]:
    """Return the Newton step clipped to the bounds, and the gain of taking that step."""
    step = minimum(maximum(sum_negative_gradients / denominator, lower_bound), upper_bound)
    return step, step * (2.0 * sum_negative_gradients - step * denominator)
