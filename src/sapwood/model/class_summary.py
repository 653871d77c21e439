"""The class weights of a tree's nodes, summed on demand from the sparse entries of its leaves.

A dense [node, label] array takes gigabytes with thousands of classes, so a statistic of every node
is computed on blocks of nodes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sapwood.criteria.counts import compute_class_impurity
from sapwood.criteria.impurities import Criterion
from sapwood.jit.decorators import kernel
from sapwood.model.topology import Topology

MAX_BLOCK_SIZE = 1 << 19  # elements of one [node, label] array


def split_into_blocks(nodes: np.ndarray, label_count: int) -> list[np.ndarray]:
    """Split `nodes` into consecutive slices whose [node, label] arrays fit in MAX_BLOCK_SIZE."""
    block_length = max(MAX_BLOCK_SIZE // max(label_count, 1), 1)
    return [nodes[start : start + block_length] for start in range(0, len(nodes), block_length)]


@kernel
def _sum_entries(
    topology: Topology,
    entries: np.ndarray,
    offsets: np.ndarray,
    nodes: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Fill `totals` from a node's children if `nodes` lists its subtree, else from its entries."""
    run_stop = len(nodes)  # where the current run of consecutive nodes ends
    for index in range(len(nodes) - 1, -1, -1):
        node = nodes[index]
        if index + 1 < len(nodes) and nodes[index + 1] != node + 1:
            run_stop = index + 1
        subtree_end = topology.end[node]
        is_leaf = subtree_end == node + 1
        is_subtree_listed = subtree_end - node <= run_stop - index
        if is_leaf or not is_subtree_listed:
            for entry in range(offsets[node], offsets[subtree_end]):
                totals[index, entries[entry].label] += entries[entry].weight
            continue
        child = subtree_end - 1
        while child > node:  # the children, from the last to the first
            while topology.parent[child] != node:
                child = topology.parent[child]
            for label in range(totals.shape[1]):
                totals[index, label] += totals[index + child - node, label]
            child -= 1


@dataclass(frozen=True, eq=False)
class ClassSummary:
    """The training statistics of every node of a classification tree."""

    n_rows: np.ndarray
    topology: Topology
    entries: np.ndarray  # of CLASS_WEIGHT
    offsets: np.ndarray  # by node: the first entry of its subtree; then the number of entries
    class_starts: tuple[int, ...]
    criterion: Criterion

    def get_totals(self, nodes: np.ndarray) -> np.ndarray:
        """Return the rows of `totals` for `nodes`, without computing the others."""
        totals = np.zeros((len(nodes), self.class_starts[-1]))
        _sum_entries(self.topology, self.entries, self.offsets, np.array(nodes, np.int64), totals)
        return totals

    def reduce_totals(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Return `function(totals)`, for a function that treats each row independently."""
        blocks = split_into_blocks(np.arange(len(self.n_rows)), self.class_starts[-1])
        return np.concatenate([function(self.get_totals(block)) for block in blocks])

    @cached_property
    def totals(self) -> np.ndarray:
        """The class weights, [node, label]. Prefer `get_totals` and `reduce_totals`."""
        return self.get_totals(np.arange(len(self.n_rows)))

    @cached_property
    def weight(self) -> np.ndarray:
        """Each node's sum of sample weights."""
        return self.reduce_totals(lambda totals: totals[:, : self.class_starts[1]].sum(axis=1))

    @cached_property
    def impurity(self) -> np.ndarray:
        """Each node's impurity, averaged over the outputs."""
        return self.reduce_totals(self._compute_impurity)

    def _compute_impurity(self, totals: np.ndarray) -> np.ndarray:
        outputs = np.split(totals, self.class_starts[1:-1], axis=1)
        impurities = [compute_class_impurity(self.criterion, counts) for counts in outputs]
        return np.asarray(sum(impurities) / len(outputs))
