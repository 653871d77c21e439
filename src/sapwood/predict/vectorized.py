"""Prediction for many small trees, which evaluates each split on 64 binned rows per instruction.

As in QuickScorer, every split is evaluated for every row. A row's state is one byte: the first leaf
that it can still reach. Each split, in preorder, is a list of transitions. A transition moves the
rows whose state is the split's first leaf and whose bin is in a range to the first leaf of another
child. That takes more comparisons than a traversal, but they are SIMD and branchless.
"""

from typing import NamedTuple

import numpy as np

from sapwood.data.edges import (
    MAX_BINS,
    MISSING_BIN,
    Edges,
    build_edge_index,
    create_empty_edges,
    find_bin,
    find_bin_group,
)
from sapwood.data.keys import HIGHEST, KeyBlock
from sapwood.data.table import Columns
from sapwood.jit.decorators import Record, inline, kernel
from sapwood.jit.intrinsics import to_signed, to_unsigned
from sapwood.jit.simd import BYTE_VECTOR_WIDTH, Vector, load, minimum, store, where
from sapwood.model.model import Model, SparseLeafValues
from sapwood.model.nodes import ALL_BRANCHES
from sapwood.model.topology import concatenate_records, counts_to_offsets
from sapwood.predict.route import find_branch
from sapwood.predict.training import IndexedTree, build_indexed_tree

_TILE_ROWS = 4 * BYTE_VECTOR_WIDTH  # four independent vectors hide each other's latency
_MAX_LEAVES = 256
_MAX_ENTRIES_PER_LEAF = 4
_MAX_TRANSITIONS_PER_TREE = 300  # with more, traversal is faster
_MAX_FEATURES_PER_TREE = 4  # after the first tree; with more, binning costs more than it saves

_TRANSITION = np.dtype(
    [
        ("feature_index", np.uint32),  # into `VectorizedModel.features`
        ("source_state", np.uint8),
        ("first_bin", np.uint8),
        ("bin_span", np.uint8),  # the last bin minus the first, modulo 256
        ("target_state", np.uint8),
    ]
)


class VectorizedModel(NamedTuple):
    """A model as state transitions on the bins of the features that it uses."""

    features: np.ndarray
    edges: Edges
    transitions: np.ndarray  # of _TRANSITION
    transition_starts: np.ndarray  # by tree
    leaf_starts: np.ndarray  # by tree
    leaf_values: np.ndarray  # [entry, leaf]; zero where a leaf has fewer entries
    output_indices: np.ndarray  # [entry, leaf]
    has_one_output_per_tree: bool


@kernel
def _append_transitions(
    tree: IndexedTree,
    first_leaves: np.ndarray,
    feature_indices: np.ndarray,
    edges: np.ndarray,
    transitions: np.ndarray,
    count: int,
) -> int:
    """Write the transitions of `tree` from `count` on. Return the new count, even on overflow."""
    for node_index in range(len(tree.nodes)):
        node = tree.nodes[node_index]
        if not node.n_children:
            continue
        feature_index = feature_indices[node.feature]
        start = tree.route_starts[node_index]
        stop = tree.route_starts[node_index + 1]
        # Run-length encode the branch of each bin. The missing bin comes last, as 256 wraps to 0.
        previous_branch = 0
        for bin_index in range(1, MAX_BINS + 2):
            key = edges[feature_index, bin_index & MAX_BINS]
            if 1 < bin_index <= MAX_BINS and key == edges[feature_index, bin_index - 1]:
                branch = previous_branch  # an empty bin extends the run
            else:
                branch = find_branch(node, tree.routes, start, stop, key)
            starts_run = branch != 0 and branch != previous_branch
            count += starts_run
            if branch and count <= len(transitions):
                transition = transitions[count - 1]
                if starts_run:
                    child = tree.children[tree.child_starts[node_index] + branch]
                    transition.feature_index = feature_index
                    transition.source_state = first_leaves[node_index]
                    transition.target_state = first_leaves[child]
                    transition.first_bin = bin_index
                transition.bin_span = bin_index - transition.first_bin
            previous_branch = branch
    return count


def _pad_leaf_values(leaf_values: list[SparseLeafValues]) -> tuple[np.ndarray, np.ndarray]:
    """Return the values and output indices of all trees' leaves, with shape [entry, leaf]."""
    counts, output_indices, values = map(np.concatenate, zip(*leaf_values, strict=True))
    has_entry = np.arange(counts.max())[:, None] < counts
    padded_values = np.zeros(has_entry.shape)
    padded_values.T[has_entry.T] = values
    padded_indices = np.zeros(has_entry.shape, np.uint32)
    padded_indices.T[has_entry.T] = output_indices
    return padded_values, padded_indices


def _build_bin_edges(
    thresholds_by_feature: list[np.ndarray], category_counts: np.ndarray
) -> np.ndarray | None:
    """Return one bin for each threshold or category; None if a feature has too many."""
    edges = create_empty_edges(len(category_counts))
    for feature_edges, thresholds, category_count in zip(
        edges, thresholds_by_feature, category_counts, strict=True
    ):
        is_categorical = category_count >= 0
        if is_categorical:
            keys = np.arange(category_count)
        else:
            keys = np.unique(thresholds[thresholds < HIGHEST])
        if len(keys) >= MAX_BINS:
            return None
        known_edges = feature_edges[MISSING_BIN + 1 :]
        known_edges[: len(keys)] = keys
        if is_categorical:
            known_edges[len(keys) :] = keys[-1]
    return edges


def build_vectorized_model(model: Model) -> VectorizedModel | None:
    """Convert `model` to transitions; None unless it has many small trees with few thresholds."""
    trees = model.trees
    if len(trees) == 1 or max(len(tree.nodes) for tree in trees) >= 2 * _MAX_LEAVES:
        return None
    leaf_values = [model.compute_leaf_values(index) for index in range(len(trees))]
    leaf_counts = np.array([len(entries.counts) for entries in leaf_values])
    max_entry_count = max(entries.counts.max() for entries in leaf_values)
    if leaf_counts.max() > _MAX_LEAVES or max_entry_count > _MAX_ENTRIES_PER_LEAF:
        return None
    nodes = concatenate_records([tree.nodes for tree in trees])
    splits = nodes[nodes["n_children"] > 0]
    if (splits["missing_branch"] == ALL_BRANCHES).any():
        return None

    order = np.argsort(splits["feature"], kind="stable")
    features, feature_starts = np.unique(splits["feature"][order], return_index=True)
    if len(features) > _MAX_FEATURES_PER_TREE * (len(trees) - 1):
        return None
    thresholds_by_feature = np.split(splits["cut"][order], feature_starts)[1:]
    edges = _build_bin_edges(thresholds_by_feature, model.schema.n_categories[features])
    if edges is None:
        return None

    feature_indices = np.zeros(len(model.schema), np.int64)
    feature_indices[features] = np.arange(len(features))
    transitions = np.empty(_MAX_TRANSITIONS_PER_TREE * len(trees), _TRANSITION)
    count = 0
    transition_starts = [count]
    for tree in trees:
        first_leaves = counts_to_offsets(tree.is_leaf)
        count = _append_transitions(
            build_indexed_tree(tree), first_leaves, feature_indices, edges, transitions, count
        )
        transition_starts.append(count)
    if count > len(transitions):
        return None

    padded_values, output_indices = _pad_leaf_values(leaf_values)
    return VectorizedModel(
        features=features.astype(np.int64),
        edges=build_edge_index(edges),
        transitions=transitions[:count].copy(),
        transition_starts=np.array(transition_starts),
        leaf_starts=counts_to_offsets(leaf_counts),
        leaf_values=padded_values,
        output_indices=output_indices,
        has_one_output_per_tree=model.kind == "sum",
    )


@inline
def _bin_tile(
    model: VectorizedModel, block: KeyBlock, first_row: int, row_count: int, tile_bins: np.ndarray
) -> None:
    """Find the bins by a two-level search, one level per loop so that the rows' loads overlap."""
    for index in range(len(model.features)):
        keys = block.keys[first_row * block.row_step + model.features[index] * block.column_step :]
        bins = tile_bins[index]
        for row in range(row_count):
            bins[row] = find_bin_group(model.edges, index, keys[to_unsigned(row * block.row_step)])
        for row in range(row_count):
            key = keys[to_unsigned(row * block.row_step)]
            bins[row] = find_bin(model.edges, index, key, to_signed(bins[row]))


@inline
def _apply_transition(
    states: Vector, tile_bins: np.ndarray, transition: Record, row: int
) -> Vector:
    # Unsigned wraparound turns the range check into one comparison.
    bins = load(tile_bins, transition.feature_index, row)
    is_in_range = bins - transition.first_bin <= transition.bin_span
    return where((states == transition.source_state) & is_in_range, transition.target_state, states)


@inline
def _find_tile_leaves(
    model: VectorizedModel, tree: int, tile_bins: np.ndarray, tile_leaves: np.ndarray
) -> None:
    """Apply the transitions of `tree`, with the tile's four state vectors held in registers."""
    states_0 = states_1 = states_2 = states_3 = load(tile_leaves, 0) & 0  # vectors of zero bytes
    start = to_unsigned(model.transition_starts[tree])
    stop = to_unsigned(model.transition_starts[tree + 1])
    for index in range(start, stop):
        transition = model.transitions[index]
        states_0 = _apply_transition(states_0, tile_bins, transition, 0)
        states_1 = _apply_transition(states_1, tile_bins, transition, BYTE_VECTOR_WIDTH)
        states_2 = _apply_transition(states_2, tile_bins, transition, 2 * BYTE_VECTOR_WIDTH)
        states_3 = _apply_transition(states_3, tile_bins, transition, 3 * BYTE_VECTOR_WIDTH)
    store(states_0, tile_leaves, 0)
    store(states_1, tile_leaves, BYTE_VECTOR_WIDTH)
    store(states_2, tile_leaves, 2 * BYTE_VECTOR_WIDTH)
    store(states_3, tile_leaves, 3 * BYTE_VECTOR_WIDTH)


@inline
def _add_leaf_values(
    model: VectorizedModel, tree: int, leaves: np.ndarray, tile_sums: np.ndarray
) -> None:
    for entry in range(len(model.leaf_values)):
        values = model.leaf_values[entry, model.leaf_starts[tree] :]
        output_indices = model.output_indices[entry, model.leaf_starts[tree] :]
        if model.has_one_output_per_tree:
            sums = tile_sums[output_indices[0]]
            for row in range(len(leaves)):
                sums[row] += values[leaves[row]]
        else:
            for row in range(len(leaves)):
                tile_sums[output_indices[leaves[row]], row] += values[leaves[row]]


@kernel
def _predict_tiles(
    model: VectorizedModel,
    block: KeyBlock,
    raw_predictions: np.ndarray,
    tile_bins: np.ndarray,  # [feature index, row]
    tile_leaves: np.ndarray,  # [row]
    tile_sums: np.ndarray,  # [output, row]
) -> None:
    for first_row in range(0, block.n_rows, _TILE_ROWS):
        row_count = minimum(block.n_rows - first_row, _TILE_ROWS)
        _bin_tile(model, block, first_row, row_count, tile_bins)
        for row in range(row_count):
            for output in range(len(tile_sums)):
                tile_sums[output, row] = raw_predictions[first_row + row, output]
        for tree in range(len(model.transition_starts) - 1):
            _find_tile_leaves(model, tree, tile_bins, tile_leaves)
            _add_leaf_values(model, tree, tile_leaves[:row_count], tile_sums)
        for row in range(row_count):
            for output in range(len(tile_sums)):
                raw_predictions[first_row + row, output] = tile_sums[output, row]


def predict_vectorized(
    model: VectorizedModel, block_features: Columns, block: KeyBlock, raw_predictions: np.ndarray
) -> None:
    """Add each row's leaf values to `raw_predictions`. `block` holds only `block_features`."""
    if isinstance(block_features, np.ndarray):
        model = model._replace(features=np.searchsorted(block_features, model.features))
    tile_bins = np.empty((len(model.features), _TILE_ROWS), np.uint8)
    tile_leaves = np.empty(_TILE_ROWS, np.uint8)
    tile_sums = np.empty((raw_predictions.shape[1], _TILE_ROWS))
    _predict_tiles(model, block, raw_predictions, tile_bins, tile_leaves, tile_sums)
