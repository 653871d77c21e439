"""A fitted tree as plain arrays.

Only leaves store training statistics; those of internal nodes are derived from them.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import numpy as np

from sapwood.criteria.registry import CriterionInfo, get_criterion
from sapwood.model.class_summary import ClassSummary, split_into_blocks
from sapwood.model.nodes import CLASS_WEIGHT, LEAF
from sapwood.model.topology import (
    Topology,
    compute_topology,
    counts_to_offsets,
    find_tree_ends,
    mask_descendants,
    sum_subtrees,
    take_runs,
)

NO_BOUNDS = np.empty((0, 2))


class Task(NamedTuple):
    """What the trees of a model have in common."""

    criterion: str  # a `CriterionInfo.impurity_name`
    class_starts: tuple[int, ...]  # each output's first label, then the label count; (0,) if none
    is_category: np.ndarray  # by feature


@dataclass(frozen=True, eq=False)
class RegressionSummary:
    """The training statistics of every node of a regression tree."""

    n_rows: np.ndarray
    weight: np.ndarray
    totals: np.ndarray  # [node, output]: means or medians
    impurity: np.ndarray

    def get_totals(self, nodes: np.ndarray) -> np.ndarray:
        """Return the rows of `totals` for `nodes`."""
        return np.asarray(self.totals[nodes])

    def reduce_totals(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Return `function(totals)`, like `ClassSummary.reduce_totals`."""
        return function(self.totals)


def to_sparse_class_weights(totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Convert class weights of shape [leaf, label] to a tree's `n_entries` and `entries`."""
    leaves, labels = np.nonzero(totals)
    entries = np.empty(len(labels), CLASS_WEIGHT)
    entries["label"] = labels
    entries["weight"] = totals[leaves, labels]
    return np.count_nonzero(totals, axis=1).astype(np.int32), entries


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes in preorder, and the statistics of each leaf in the same order.

    A tree that predicts medians stores statistics for every node, since medians are not additive.
    """

    task: Task
    nodes: np.ndarray  # of NODE
    routes: np.ndarray  # of ROUTE, for each categorical split in order
    n_rows: np.ndarray
    n_entries: np.ndarray  # classification: the number of classes present in each leaf
    entries: np.ndarray  # classification: of CLASS_WEIGHT
    moments: np.ndarray  # regression: weight, impurity, then each output's value
    bounds: np.ndarray  # monotonic constraints: [node, 2], the limits of the first value

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Kernels reject a non-native byte order, and recompile for a read-only memory map.
        for name, value in state.items():
            if name != "task":
                value = np.array(value, value.dtype.newbyteorder("="))
            self.__dict__[name] = value

    @property
    def is_classifier(self) -> bool:
        """Whether the leaves hold class weights."""
        return len(self.task.class_starts) > 1

    @property
    def criterion_info(self) -> CriterionInfo:
        """The registry's record for `task.criterion`."""
        return get_criterion(self.task.criterion)

    @cached_property
    def topology(self) -> Topology:
        """Each node's parent, branch, depth and subtree end."""
        return compute_topology(self.nodes)

    @property
    def is_leaf(self) -> np.ndarray:
        """The mask of the leaves."""
        return self.nodes["n_children"] == 0

    @property
    def n_routes(self) -> np.ndarray:
        """Each node's number of routes."""
        has_routes = self.task.is_category[self.nodes["feature"]] & ~self.is_leaf
        return np.where(has_routes, self.nodes["cut"], 0)

    @cached_property
    def route_starts(self) -> np.ndarray:
        """The offset of each node's routes, followed by the number of routes."""
        return counts_to_offsets(self.n_routes)

    def get_routes(self, node: int) -> np.ndarray:
        """Return the category-to-branch mapping of `node`."""
        return self.routes[self.route_starts[node] : self.route_starts[node + 1]]

    def get_children(self, node: int) -> list[int]:
        """Return the children of `node`, by branch."""
        children = []
        child = node + 1
        for _ in range(self.nodes["n_children"][node]):
            children.append(child)
            child = int(self.topology.end[child])
        return children

    def list_all_children(self) -> np.ndarray:
        """Return all nodes but the root, sorted by parent and then by branch."""
        child_offsets = counts_to_offsets(self.nodes["n_children"])
        indices = child_offsets[self.topology.parent[1:]] + self.topology.branch[1:]
        children = np.empty(len(self.nodes) - 1, np.int64)
        children[indices] = np.arange(1, len(self.nodes))
        return children

    def find_path(self, node: int) -> list[int]:
        """Return the nodes from the root to `node`."""
        path = [node]
        while path[-1]:
            path.append(int(self.topology.parent[path[-1]]))
        return path[::-1]

    @cached_property
    def summary(self) -> RegressionSummary | ClassSummary:
        """Every node's row count, weight, class weights or values, and impurity."""
        if not self.is_classifier and len(self.moments) == len(self.nodes):
            return RegressionSummary(
                self.n_rows, self.moments[:, 0], self.moments[:, 2:], self.moments[:, 1]
            )
        n_rows = self._sum_leaf_values(self.n_rows).astype(np.int64)
        if not self.is_classifier:
            return self._summarize_moments(n_rows)
        offsets = counts_to_offsets(self.n_entries)[counts_to_offsets(self.is_leaf)]
        criterion = self.criterion_info.kernel
        return ClassSummary(
            n_rows, self.topology, self.entries, offsets, self.task.class_starts, criterion
        )

    def _sum_leaf_values(self, leaf_values: np.ndarray) -> np.ndarray:
        """Return, for each node, the sum of `leaf_values` over the leaves of its subtree."""
        node_values = np.zeros((len(self.nodes), *leaf_values.shape[1:]))
        node_values[self.is_leaf] = leaf_values
        return sum_subtrees(self.topology, node_values)

    def _summarize_moments(self, n_rows: np.ndarray) -> RegressionSummary:
        """Derive the statistics of the internal nodes by the law of total variance.

        A node's weighted impurity is that of its children, plus the divergence of each child's mean
        from its own.
        """
        criterion = self.criterion_info
        is_leaf = self.is_leaf
        parents = self.topology.parent[1:]
        leaf_weights = self.moments[:, 0]
        leaf_impurities = self.moments[:, 1]
        leaf_means = self.moments[:, 2:]

        # Centring keeps a large common offset from costing precision.
        center = 0.0 if criterion.requires_nonnegative_targets else np.median(leaf_means, axis=0)
        weights = self._sum_leaf_values(leaf_weights)
        sums = self._sum_leaf_values((leaf_means - center) * leaf_weights[:, None])
        means = sums / weights[:, None]

        divergences = criterion.kernel.compute_divergence(means[1:], 1.0, means[parents], 1.0)
        weighted_divergences = divergences.mean(axis=1) * weights[1:] * criterion.divergence_scale
        impurity_terms = np.maximum(np.bincount(parents, weighted_divergences, len(weights)), 0.0)
        impurity_terms[is_leaf] = leaf_weights * leaf_impurities
        impurities = sum_subtrees(self.topology, impurity_terms) / weights

        means += center
        means[is_leaf] = leaf_means
        return RegressionSummary(n_rows, weights, means, impurities)

    @cached_property
    def values(self) -> np.ndarray:
        """Each node's prediction: probabilities [node, label], or values [node, output].

        A leaf that no training row reached has the prediction of its parent.
        """
        return self.get_values(np.arange(len(self.nodes)))

    def get_values(self, nodes: np.ndarray) -> np.ndarray:
        """Return the rows of `values` for `nodes`, without computing the others."""
        if self.is_classifier:
            weights = self.summary.weight
            source_nodes = nodes
            while not weights[source_nodes].all():
                parents = self.topology.parent[source_nodes]
                source_nodes = np.where(weights[source_nodes] > 0, source_nodes, parents)
            values = self.summary.get_totals(source_nodes)
            values /= weights[source_nodes, None]
        else:
            values = self.summary.get_totals(nodes)
        if not len(self.bounds):
            return values
        # Monotonic constraints allow only one regression output, or two classes.
        clipped = np.clip(values[:, :1], self.bounds[nodes, :1], self.bounds[nodes, 1:])
        return np.hstack([clipped, 1 - clipped])[:, : values.shape[1]]

    def compute_feature_importances(self) -> np.ndarray:
        """Return each feature's fraction of the total impurity decrease."""
        # Caching on a copy keeps a forest from retaining the summary of every tree.
        tree = self if "summary" in self.__dict__ else replace(self)
        weighted_impurities = tree.summary.weight * tree.summary.impurity
        child_sums = np.bincount(tree.topology.parent[1:], weighted_impurities[1:], len(tree.nodes))
        decreases = np.maximum(weighted_impurities - child_sums, 0.0)
        is_split = ~tree.is_leaf
        feature_count = len(self.task.is_category)
        sums = np.bincount(tree.nodes["feature"][is_split], decreases[is_split], feature_count)
        return sums / sums.sum() if sums.any() else sums.astype(np.float64)

    def select_nodes(self, indices: np.ndarray, is_leaf: np.ndarray) -> Tree:
        """Return the tree of the nodes `indices`, which must be in a valid preorder.

        The leaf statistics are left unchanged, for the caller to replace.
        """
        nodes = self.nodes.take(indices)
        nodes[is_leaf] = (0, LEAF, 0, 0, False)
        routes = take_runs(self.routes, self.n_routes, indices[~is_leaf])
        bounds = self.bounds[indices] if len(self.bounds) else self.bounds
        return replace(self, nodes=nodes, routes=routes, bounds=bounds)

    def collapse_nodes(self, mask: np.ndarray) -> Tree:
        """Return the tree in which the nodes in `mask` are leaves."""
        if not (mask & ~self.is_leaf).any():
            return self
        kept_nodes = np.flatnonzero(~mask_descendants(self.topology, mask))
        is_leaf = (mask | self.is_leaf)[kept_nodes]
        summarized_nodes = kept_nodes if self.criterion_info.uses_median else kept_nodes[is_leaf]
        summary = self.summary
        n_rows = summary.n_rows[summarized_nodes].astype(np.int32)
        tree = replace(self.select_nodes(kept_nodes, is_leaf), n_rows=n_rows)
        if isinstance(summary, RegressionSummary):
            statistics = (summary.weight, summary.impurity, summary.totals)
            moments = np.column_stack([statistic[summarized_nodes] for statistic in statistics])
            return replace(tree, moments=moments)
        blocks = split_into_blocks(summarized_nodes, self.task.class_starts[-1])
        sparse_blocks = [to_sparse_class_weights(summary.get_totals(block)) for block in blocks]
        n_entries, entries = map(np.concatenate, zip(*sparse_blocks, strict=True))
        return replace(tree, n_entries=n_entries, entries=entries)


def split_concatenated_trees(concatenated: Tree) -> list[Tree]:
    """Return the trees whose arrays are concatenated in `concatenated`, as views."""
    node_offsets = np.append(0, find_tree_ends(concatenated.nodes))
    route_offsets = concatenated.route_starts[node_offsets]
    if len(concatenated.n_rows) == len(concatenated.nodes):
        statistic_offsets = node_offsets
    else:
        statistic_offsets = counts_to_offsets(concatenated.is_leaf)[node_offsets]
    if concatenated.is_classifier:
        entry_offsets = counts_to_offsets(concatenated.n_entries)[statistic_offsets]
    else:
        entry_offsets = np.zeros_like(statistic_offsets)
    slices = [
        starmap(slice, pairwise(offsets.tolist()))
        for offsets in (node_offsets, route_offsets, statistic_offsets, entry_offsets)
    ]
    return [
        Tree(
            concatenated.task,
            concatenated.nodes[nodes],
            concatenated.routes[routes],
            concatenated.n_rows[statistics],
            concatenated.n_entries[statistics],
            concatenated.entries[entries],
            concatenated.moments[statistics],
            concatenated.bounds[nodes],
        )
        for nodes, routes, statistics, entries in zip(*slices, strict=True)
    ]
