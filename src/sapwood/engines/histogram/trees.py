"""Converting the grower's nodes to the `Tree` that every model uses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sapwood.engines.histogram.layout import Layout
from sapwood.engines.histogram.nodes import get_sum_negative_gradients
from sapwood.engines.histogram.state import GrowerState, get_row_count, get_sum_hessians
from sapwood.jit.decorators import kernel
from sapwood.jit.intrinsics import to_reference, to_signed
from sapwood.model.nodes import CLASS_WEIGHT, LEAF, NODE, ROUTE
from sapwood.model.topology import concatenate_records, counts_to_offsets
from sapwood.model.tree import NO_BOUNDS, Task, Tree, to_sparse_class_weights

GROWN_NODE = np.dtype(
    [
        ("gain", np.float64),
        ("value", np.float64),  # the Newton step times the learning rate
        ("sum_hessians", np.float64),
        ("weight", np.float64),  # left to the caller
        ("bitset_offset", np.int64),
        ("row_count", np.int32),
        ("grower_index", np.int32),  # also the index in the shards' data partition
        ("feature_index", np.int32),
        ("bin_threshold", np.int32),
        ("saw_missing", np.bool_),
        ("is_leaf", np.bool_),
    ],
    align=True,
)


class GrownTree(NamedTuple):
    """A copy of the grower's finished tree, or of several in turn, in preorder."""

    nodes: np.ndarray  # of GROWN_NODE
    sum_negative_gradients: np.ndarray  # [node, channel]
    right_child_bitsets: np.ndarray

    @property
    def is_leaf(self) -> np.ndarray:
        """Which nodes are leaves."""
        return self.nodes["is_leaf"]

    @property
    def leaves(self) -> np.ndarray:
        """The grower's indices of the leaves."""
        return self.get_leaf_field("grower_index").astype(np.int64)

    def get_leaf_field(self, name: str) -> np.ndarray:
        """Return one field of GROWN_NODE for each leaf."""
        return self.nodes[name][self.is_leaf]


@kernel
def _copy_preorder(grower_by_value: GrowerState, learning_rate: float, tree: GrownTree) -> None:
    """Fill the nodes and sums of `tree`. The traversal's stack grows down from its last node."""
    grower = to_reference(grower_by_value)
    nodes = tree.nodes
    stack_top = len(nodes) - 1
    nodes[stack_top].grower_index = 0
    for position in range(len(nodes)):
        node_index = to_signed(nodes[stack_top].grower_index)
        stack_top += 1
        source, target = grower.nodes[node_index], nodes[position]
        target.grower_index = node_index
        target.gain = source.gain
        target.value = source.value * learning_rate
        target.sum_hessians = get_sum_hessians(grower, node_index)
        target.bitset_offset = source.bitset_offset
        target.row_count = get_row_count(grower, node_index)
        target.feature_index = source.feature_index
        target.bin_threshold = source.bin_threshold
        target.saw_missing = source.saw_missing
        target.is_leaf = source.is_leaf
        for channel in range(grower.node_sums.shape[1]):
            sum_negative_gradients = get_sum_negative_gradients(grower, node_index, channel)
            tree.sum_negative_gradients[position, channel] = sum_negative_gradients
        if not source.is_leaf:
            stack_top -= 2
            nodes[stack_top].grower_index = source.left_child
            nodes[stack_top + 1].grower_index = source.left_child + 1


def extract_tree(grower: GrowerState, learning_rate: float) -> GrownTree:
    """Copy the finished tree out of the grower, without its unused speculative nodes."""
    node_count = grower.counters["tree_node_count"]
    tree = GrownTree(
        np.empty(node_count, GROWN_NODE),
        np.empty((node_count, grower.node_sums.shape[1])),
        grower.right_child_bitsets[: grower.counters["bitset_word_count"]].copy(),
    )
    _copy_preorder(grower, learning_rate, tree)
    return tree


def concatenate_trees(trees: Sequence[GrownTree]) -> GrownTree:
    """Return one or more trees as one `GrownTree`."""
    nodes, sums, bitsets = map(list, zip(*trees, strict=True))
    result = GrownTree(concatenate_records(nodes), np.concatenate(sums), np.concatenate(bitsets))
    word_offsets = np.cumsum([0, *map(len, bitsets[:-1])])
    result.nodes["bitset_offset"] += np.repeat(word_offsets, [len(array) for array in nodes])
    return result


def _build_routes(
    features: np.ndarray, bitset_offsets: np.ndarray, bitsets: np.ndarray, layout: Layout
) -> np.ndarray:
    """Return a ROUTE for every category that has a bin, for each categorical split in turn."""
    bin_counts = features["n_bins"]
    split_indices = np.repeat(np.arange(len(features)), bin_counts)
    bins = np.arange(1, len(split_indices) + 1) - counts_to_offsets(bin_counts)[split_indices]
    words = bitsets[bitset_offsets[split_indices] + (bins >> 6)]
    routes = np.empty(len(bins), ROUTE)
    routes["code"] = bins - 1
    routes["branch"] = (words >> (bins & 63)) & 1
    for input_index, codes in layout.frequent_categories.items():
        is_of_feature = features["input_index"][split_indices] == input_index
        routes["code"][is_of_feature] = codes[bins[is_of_feature] - 1]
    return routes


def _convert_splits(tree: GrownTree, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """Return the NODE and ROUTE records of `tree`."""
    bitsets = tree.right_child_bitsets
    split_indices = np.flatnonzero(~tree.is_leaf)
    splits = tree.nodes.take(split_indices)
    bitset_offsets = splits["bitset_offset"]
    features = layout.features.take(splits["feature_index"])
    is_categorical = features["is_categorical"]
    threshold_bins = np.where(is_categorical, 0, splits["bin_threshold"])
    thresholds = layout.edges[splits["feature_index"], threshold_bins]

    nodes = np.zeros(len(tree.nodes), NODE)
    nodes["feature"] = LEAF
    nodes["feature"][split_indices] = features["input_index"]
    nodes["n_children"][split_indices] = 2
    nodes["missing_branch"][split_indices] = bitsets[bitset_offsets] & 1
    nodes["saw_missing"][split_indices] = splits["saw_missing"]
    nodes["cut"][split_indices] = np.where(is_categorical, features["n_bins"], thresholds)
    routes = _build_routes(
        features[is_categorical], bitset_offsets[is_categorical], bitsets, layout
    )
    return nodes, routes


def build_regression_tree(
    task: Task,
    tree: GrownTree,
    layout: Layout,
    weights: np.ndarray,
    impurities: np.ndarray,
    values: np.ndarray,
) -> Tree:
    """Build a `Tree` of as many trees as `tree` holds. The three arrays are by leaf."""
    return Tree(
        task,
        *_convert_splits(tree, layout),
        n_rows=tree.get_leaf_field("row_count"),
        n_entries=np.empty(0, np.int32),
        entries=np.empty(0, CLASS_WEIGHT),
        moments=np.column_stack([weights, impurities, values]),
        bounds=NO_BOUNDS,
    )


def build_classification_tree(
    task: Task, tree: GrownTree, layout: Layout, class_weights: np.ndarray
) -> Tree:
    """Build a `Tree` whose leaves have `class_weights`, of shape [leaf, class]."""
    n_entries, entries = to_sparse_class_weights(class_weights)
    return Tree(
        task,
        *_convert_splits(tree, layout),
        n_rows=tree.get_leaf_field("row_count"),
        n_entries=n_entries,
        entries=entries,
        moments=np.empty((0, 2)),
        bounds=NO_BOUNDS,
    )
