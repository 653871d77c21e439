"""The parent and subtree indices of a tree in preorder, and sums over them, without recursion."""

from typing import NamedTuple

import numpy as np

from sapwood.jit.decorators import kernel


class Topology(NamedTuple):
    """The position of each node in its tree."""

    parent: np.ndarray  # -1 at the root
    branch: np.ndarray  # the node's index among its siblings
    depth: np.ndarray
    end: np.ndarray  # the subtree of `node` is `node:end[node]`


@kernel
def _fill_topology(nodes: np.ndarray, topology: Topology) -> None:
    parent = -1
    branch = 0
    depth = 0
    for node in range(len(nodes)):
        topology.parent[node] = parent
        topology.branch[node] = branch
        topology.depth[node] = depth
        if nodes[node].n_children:
            parent = node
            branch = 0
            depth += 1
            continue
        topology.end[node] = node + 1
        branch += 1
        # Ascend through each ancestor whose subtree ends with this leaf.
        while parent >= 0 and branch == nodes[parent].n_children:
            topology.end[parent] = node + 1
            branch = topology.branch[parent] + 1
            parent = topology.parent[parent]
            depth -= 1


def compute_topology(nodes: np.ndarray) -> Topology:
    """Return the topology of the NODE records of one complete tree."""
    topology = Topology(*np.empty((4, len(nodes)), np.int32))
    _fill_topology(nodes, topology)
    return topology


def find_tree_ends(nodes: np.ndarray) -> np.ndarray:
    """Return the end offset of each tree in the concatenated NODE records of several trees."""
    # A tree has one more node than edges, so this sum first reaches k at the end of tree k.
    node_surplus = np.cumsum(1 - nodes["n_children"].astype(np.int64))
    complete_tree_counts = np.maximum.accumulate(node_surplus)
    return np.searchsorted(complete_tree_counts, np.arange(node_surplus[-1]), "right") + 1


@kernel
def _accumulate_into_parents(parents: np.ndarray, values: np.ndarray) -> None:
    for node in range(len(parents) - 1, 0, -1):  # reverse preorder visits children first
        for column in range(values.shape[1]):
            values[parents[node], column] += values[node, column]


def sum_subtrees(topology: Topology, values: np.ndarray) -> np.ndarray:
    """Return, for each node, the sum of `values` over the node and its descendants."""
    sums = np.array(values, np.float64, order="C")
    _accumulate_into_parents(topology.parent, sums.reshape(len(sums), -1))
    return sums


def mask_descendants(topology: Topology, mask: np.ndarray) -> np.ndarray:
    """Return a mask of the proper descendants of the nodes in `mask`."""
    max_subtree_end = np.maximum.accumulate(np.where(mask, topology.end, 0))
    return np.concatenate([[False], max_subtree_end[:-1] > np.arange(1, len(mask))])


def counts_to_offsets(counts: np.ndarray) -> np.ndarray:
    """Return the exclusive prefix sum of `counts`, followed by their total, like CSR's indptr."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def take_runs(items: np.ndarray, lengths: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Concatenate the runs `indices` of `items`, which consists of runs of `lengths` items."""
    selected_lengths = lengths[indices]
    shifts = counts_to_offsets(lengths)[indices] - counts_to_offsets(selected_lengths)[:-1]
    return items.take(np.repeat(shifts, selected_lengths) + np.arange(selected_lengths.sum()))


def concatenate_records(arrays: list[np.ndarray]) -> np.ndarray:
    """Concatenate `arrays` as bytes, since `np.concatenate` copies records field by field."""
    if arrays[0].dtype.names is None:
        return np.concatenate(arrays)
    return np.concatenate([array.view(np.uint8) for array in arrays]).view(arrays[0].dtype)
