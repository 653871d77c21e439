"""The layout of a model for prediction: 16 bytes for each node, with siblings adjacent.

A node's `tag` is `feature << KIND_BITS | kind`, and `next` is its first child. A leaf has feature 0
and is its own `next`, so that a traversal may keep stepping after it has arrived. The meaning of
`value` depends on the kind.
"""

from typing import NamedTuple

import numpy as np

from sapwood.jit.decorators import Record, inline, kernel
from sapwood.jit.simd import float_to_bits, maximum
from sapwood.model.model import Model, SparseLeafValues
from sapwood.model.nodes import ALL_BRANCHES, ROUTE
from sapwood.model.topology import Topology, compute_topology, counts_to_offsets
from sapwood.predict.hash_set import BUCKET_SIZE, allocate_slots, create_set, insert_member

# The kinds, and their `value`. A category with code c has bit c + 1, and missing values have bit 0.
# A kind is a set of flags, so that one instruction tests for a group of kinds.
IS_SPLIT = 1
IS_VARIANT = 2  # the second kind of a pair
IS_BITSET = 4
IS_RARE = 8
IS_HASHED = 16
LEAF_NODE = 0  # start << 32 | stop in `entries`; with one output, the bits of the float to add
MISSING_LEFT = IS_SPLIT  # the threshold
MISSING_RIGHT = IS_SPLIT | IS_VARIANT  # the threshold
INLINE_BITSET = IS_SPLIT | IS_BITSET  # a word in which each bit is a branch
BITSET = INLINE_BITSET | IS_VARIANT  # the offset of several such words in `bitset_words`
HASH_SET = IS_SPLIT | IS_HASHED  # 2 × its handle + the missing branch, which its members leave
ROUTE_TABLE = IS_SPLIT | IS_RARE  # the offset in `routes` of a header: route count, missing branch
FRACTIONAL = ROUTE_TABLE | IS_VARIANT  # the threshold; a missing value takes both branches
KIND_BITS = 5
KIND_MASK = (1 << KIND_BITS) - 1

# The kinds of split that a model needs. Traversal is compiled for each, without the later kinds.
THRESHOLDS_ONLY = 0
INLINE_SPLITS_ONLY = 1  # also INLINE_BITSET
ANY_SPLITS = 2

PACKED_NODE = np.dtype([("value", np.int64), ("tag", np.uint32), ("next", np.uint32)])
LEAF_ENTRY = np.dtype([("value", np.float64), ("output", np.uint32)])

_MAX_SPARSE_BITSET_WORDS = 16  # a longer bitset must have at least one route for each word
# The number of elements in use in each array of `PackedModel` that the splits share.
_BUFFER_SIZES = np.dtype([("bitset_words", np.int64), ("slots", np.int64), ("routes", np.int64)])


class PackedModel(NamedTuple):
    """All trees of a model."""

    nodes: np.ndarray  # of PACKED_NODE
    entries: np.ndarray  # of LEAF_ENTRY; empty if the model has one output
    roots: np.ndarray
    bitset_words: np.ndarray
    slots: np.ndarray  # of the hash sets
    routes: np.ndarray
    weight_fractions: np.ndarray  # of each node's parent; empty without fractional instances
    max_depth: int
    split_kinds: int  # THRESHOLDS_ONLY, INLINE_SPLITS_ONLY or ANY_SPLITS


class _TreeArrays(NamedTuple):
    """One tree to pack."""

    nodes: np.ndarray
    routes: np.ndarray
    category_counts: np.ndarray  # by feature; negative for a numerical one
    packed_offsets: np.ndarray
    leaf_values: SparseLeafValues
    entry_start: int


def compute_packed_offsets(nodes: np.ndarray, topology: Topology) -> np.ndarray:
    """Return each node's offset from its root in the packed layout."""
    offsets = 1 + counts_to_offsets(nodes["n_children"])[topology.parent] + topology.branch
    offsets[0] = 0
    return offsets


@inline
def _append_bitset(
    node: Record, routes: np.ndarray, word_count: int, packed: PackedModel, sizes: Record
) -> int:
    start = sizes.bitset_words
    sizes.bitset_words += word_count
    for word in range(start, sizes.bitset_words):
        packed.bitset_words[word] = -node.missing_branch  # all zeros or all ones
    for route in routes:
        bit = route.code + 1
        leaves_missing_branch = route.branch ^ node.missing_branch
        packed.bitset_words[start + (bit >> 6)] ^= leaves_missing_branch << (bit & 63)
    return start


@inline
def _append_hash_set(node: Record, routes: np.ndarray, packed: PackedModel, sizes: Record) -> int:
    member_count = 0
    for route in routes:
        member_count += route.branch != node.missing_branch
    handle, sizes.slots = create_set(packed.slots, sizes.slots, member_count)
    for route in routes:
        if route.branch != node.missing_branch:
            sizes.slots = insert_member(packed.slots, handle, sizes.slots, route.code + 1)
    return 2 * handle + node.missing_branch


@inline
def _append_route_table(
    node: Record, routes: np.ndarray, packed: PackedModel, sizes: Record
) -> int:
    start = sizes.routes
    sizes.routes += len(routes) + 1
    header = packed.routes[start]
    header.code = len(routes)
    header.branch = node.missing_branch
    for index in range(len(routes)):
        packed.routes[start + 1 + index] = routes[index]
    return start


@inline
def _pack_categorical_split(
    node: Record, routes: np.ndarray, category_count: int, packed: PackedModel, sizes: Record
) -> tuple[int, int]:
    """Append the split's lookup structure to `packed`, and return its kind and value."""
    word_count = (category_count >> 6) + 1
    if node.n_children != 2 or node.missing_branch == ALL_BRANCHES:
        return ROUTE_TABLE, _append_route_table(node, routes, packed, sizes)
    if word_count == 1:
        sizes.bitset_words = _append_bitset(node, routes, 1, packed, sizes)  # as scratch space
        return INLINE_BITSET, packed.bitset_words[sizes.bitset_words]
    if word_count <= maximum(_MAX_SPARSE_BITSET_WORDS, len(routes)):
        return BITSET, _append_bitset(node, routes, word_count, packed, sizes)
    return HASH_SET, _append_hash_set(node, routes, packed, sizes)


@kernel
def _pack_tree(tree: _TreeArrays, packed: PackedModel, root: int, sizes: Record) -> None:
    """Write `tree` to `packed.nodes[root:]`, and advance `sizes` past its lookup structures."""
    leaf_index = 0
    entry_start = tree.entry_start
    route_start = 0
    for node_index in range(len(tree.nodes)):
        node = tree.nodes[node_index]
        packed_index = root + tree.packed_offsets[node_index]
        if not node.n_children:
            leaf = packed.nodes[packed_index]
            entry_stop = entry_start + tree.leaf_values.counts[leaf_index]
            if len(packed.entries):
                leaf.value = (entry_start << 32) | entry_stop
            else:
                leaf.value = float_to_bits(tree.leaf_values.values[leaf_index])
            leaf.tag = LEAF_NODE
            leaf.next = packed_index
            entry_start = entry_stop
            leaf_index += 1
            continue
        split = packed.nodes[packed_index]
        category_count = tree.category_counts[node.feature]
        if category_count >= 0:
            route_count = node.cut
            routes = tree.routes[route_start : route_start + route_count]
            kind, split.value = _pack_categorical_split(node, routes, category_count, packed, sizes)
            route_start += route_count
        elif node.missing_branch == ALL_BRANCHES:
            kind, split.value = FRACTIONAL, node.cut
        else:
            kind = MISSING_RIGHT if node.missing_branch else MISSING_LEFT
            split.value = node.cut
        split.tag = (node.feature << KIND_BITS) | kind
        split.next = root + tree.packed_offsets[node_index + 1]


def _concatenate_entries(leaf_values: list[SparseLeafValues]) -> np.ndarray:
    entries = np.empty(sum(len(leaves.values) for leaves in leaf_values), LEAF_ENTRY)
    start = 0
    for leaves in leaf_values:
        tree_entries = entries[start : start + len(leaves.values)]
        tree_entries["value"] = leaves.values
        tree_entries["output"] = leaves.output_indices
        start += len(tree_entries)
    return entries


def _allocate_packed_model(model: Model, leaf_values: list[SparseLeafValues]) -> PackedModel:
    trees = model.trees
    tree_offsets = counts_to_offsets(np.array([len(tree.nodes) for tree in trees]))
    node_count = int(tree_offsets[-1])
    has_fractions = any((tree.nodes["missing_branch"] == ALL_BRANCHES).any() for tree in trees)
    route_count = sum(len(tree.routes) for tree in trees)  # at least one per categorical split
    max_word_count = (int(model.schema.n_categories.max()) >> 6) + 1
    word_capacity = 1 + route_count * min(max_word_count, _MAX_SPARSE_BITSET_WORDS)
    return PackedModel(
        nodes=np.empty(node_count, PACKED_NODE),
        entries=_concatenate_entries(leaf_values if len(model.baseline) > 1 else []),
        roots=tree_offsets[:-1],
        bitset_words=np.empty(word_capacity, np.int64),
        slots=allocate_slots(route_count if max_word_count > _MAX_SPARSE_BITSET_WORDS else 0),
        routes=np.empty(2 * route_count, ROUTE),
        weight_fractions=np.zeros(node_count if has_fractions else 0),
        max_depth=0,
        split_kinds=ANY_SPLITS if route_count or has_fractions else THRESHOLDS_ONLY,
    )


def pack_model(model: Model) -> PackedModel:
    """Convert the trees of `model` to the layout of the traversal kernels."""
    leaf_values = [model.compute_leaf_values(index) for index in range(len(model.trees))]
    packed = _allocate_packed_model(model, leaf_values)
    category_counts = model.schema.n_categories
    # The first word and bucket are reserved: branchless traversal reads them at other nodes.
    initial_sizes = (1, BUCKET_SIZE, 0)
    sizes = np.array([initial_sizes], _BUFFER_SIZES)[0]
    max_depth = 0
    entry_start = 0
    for tree, leaves, root in zip(model.trees, leaf_values, packed.roots.tolist(), strict=True):
        topology = compute_topology(tree.nodes)
        offsets = compute_packed_offsets(tree.nodes, topology)
        max_depth = max(max_depth, int(topology.depth.max()))
        arrays = _TreeArrays(tree.nodes, tree.routes, category_counts, offsets, leaves, entry_start)
        _pack_tree(arrays, packed, root, sizes)
        entry_start += len(leaves.values)
        if len(packed.weight_fractions):
            weights = tree.summary.weight
            parent_weights = weights[topology.parent[1:]]
            fractions = weights[1:] / np.where(parent_weights > 0, parent_weights, 1.0)
            packed.weight_fractions[root + offsets[1:]] = fractions
    if sizes.item() == initial_sizes and not len(packed.weight_fractions):
        packed = packed._replace(split_kinds=min(packed.split_kinds, INLINE_SPLITS_ONLY))
    return packed._replace(
        bitset_words=packed.bitset_words[: sizes["bitset_words"]].copy(),
        slots=packed.slots[: sizes["slots"]].copy(),
        routes=packed.routes[: sizes["routes"]].copy(),
        max_depth=max_depth,
    )


def compact_features(packed: PackedModel) -> tuple[np.ndarray, PackedModel]:
    """Return the features that splits use, and `packed` renumbered for a block of only those."""
    nodes = packed.nodes.copy()
    # Feature 0 is always kept, so that a model with no trees still has a block to read.
    features, indices = np.unique(np.append(nodes["tag"] >> KIND_BITS, 0), return_inverse=True)
    nodes["tag"] = (indices[:-1] << KIND_BITS) | (nodes["tag"] & KIND_MASK)
    return features.astype(np.intp), packed._replace(nodes=nodes)
