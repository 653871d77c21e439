"""The indicator matrix that `decision_path` returns."""

import numpy as np
from scipy import sparse

from sapwood.model.topology import counts_to_offsets
from sapwood.model.tree import Tree


def build_decision_path(tree: Tree, leaves: np.ndarray) -> sparse.csr_matrix:
    """Return a [row, node] matrix with 1 for each row's leaf and all of its ancestors."""
    row_offsets = counts_to_offsets(tree.topology.depth[leaves] + 1)
    node_indices = np.empty(row_offsets[-1], np.int32)
    # All rows climb one level at a time, filling their CSR segments from the end.
    nodes = leaves
    write_offsets = row_offsets[1:] - 1
    while len(nodes):
        node_indices[write_offsets] = nodes
        has_parent = nodes > 0
        nodes = tree.topology.parent[nodes[has_parent]]
        write_offsets = write_offsets[has_parent] - 1
    ones = np.ones(len(node_indices), np.intp)
    return sparse.csr_matrix((ones, node_indices, row_offsets), (len(leaves), len(tree.nodes)))
