"""Traversal of binned training data, which needs neither a packed tree nor blocks of keys."""

from typing import NamedTuple

import numpy as np

from sapwood.data.bins import BinnedData, get_key
from sapwood.jit.decorators import kernel
from sapwood.model.topology import counts_to_offsets
from sapwood.model.tree import Tree
from sapwood.predict.route import find_branch


class IndexedTree(NamedTuple):
    """A tree with offsets for random access to each node's routes and children."""

    nodes: np.ndarray
    routes: np.ndarray
    route_starts: np.ndarray
    children: np.ndarray
    child_starts: np.ndarray


def build_indexed_tree(tree: Tree) -> IndexedTree:
    """Return the arrays by which a kernel traverses `tree`."""
    child_starts = counts_to_offsets(tree.nodes["n_children"])
    return IndexedTree(
        tree.nodes, tree.routes, tree.route_starts, tree.list_all_children(), child_starts
    )


@kernel
def _find_leaves(tree: IndexedTree, data: BinnedData, rows: np.ndarray, leaves: np.ndarray) -> None:
    for index in range(len(rows)):
        node = 0
        while tree.nodes[node].n_children:
            split = tree.nodes[node]
            start = tree.route_starts[node]
            stop = tree.route_starts[node + 1]
            key = get_key(data, rows[index], split.feature)
            branch = find_branch(split, tree.routes, start, stop, key)
            node = tree.children[tree.child_starts[node] + branch]
        leaves[index] = node


def find_training_leaves(tree: Tree, data: BinnedData, rows: np.ndarray) -> np.ndarray:
    """Return the leaf of each of `rows`. `tree` must not use fractional instances."""
    leaves = np.empty(len(rows), np.intp)
    _find_leaves(build_indexed_tree(tree), data, rows, leaves)
    return leaves
