"""Minimal cost-complexity pruning by the weakest-link algorithm (Breiman et al., 1984)."""

from typing import NamedTuple

import numpy as np

from sapwood.jit.decorators import inline, kernel
from sapwood.jit.sorting import Heap, allocate_heap, pop_item, push_item
from sapwood.model.topology import Topology, sum_subtrees
from sapwood.model.tree import Tree

MIN_RELATIVE_DECREASE = 1e-13  # of a node's risk; anything less is rounding error
PRUNING_STEP = np.dtype(
    [("alpha", np.float64), ("risk_increase", np.float64), ("removed_leaves", np.float64)]
)


class PruningPath(NamedTuple):
    """The steps that prune a tree to its root, after a first entry for the whole tree."""

    alphas: np.ndarray  # the effective alpha of each step, ascending
    risks: np.ndarray  # of the tree after each step
    n_leaves: np.ndarray
    node_alphas: np.ndarray  # by node: the alpha from which it is no longer split


@inline
def _remove_subtree(
    topology: Topology, root: int, alpha: float, extra_leaves: np.ndarray, node_alphas: np.ndarray
) -> None:
    """Record `alpha` for the splits left in a subtree, skipping those already pruned."""
    node = root
    while node < topology.end[root]:
        if extra_leaves[node]:
            node_alphas[node] = alpha
            extra_leaves[node] = 0.0
            node += 1
        else:
            node = topology.end[node]


@kernel
def _prune_weakest_links(
    topology: Topology,
    risk_decreases: np.ndarray,
    extra_leaves: np.ndarray,
    heap: Heap,
    steps: np.ndarray,
    node_alphas: np.ndarray,
) -> int:
    """Prune the weakest link until none is left. Fill `steps` from index 1, and return their count.

    `risk_decreases` and `extra_leaves` compare each subtree with a single leaf. The heap is updated
    lazily: pruning below a node can only raise its alpha, so it is checked when it is popped.
    """
    heap_size = 0
    for node in range(len(risk_decreases)):
        if extra_leaves[node]:
            push_item(heap, heap_size, -risk_decreases[node] / extra_leaves[node], node)
            heap_size += 1
    step_count = 0
    while heap_size:
        queued_alpha = -heap.priorities[0]
        node = pop_item(heap, heap_size)
        heap_size -= 1
        if not extra_leaves[node]:
            continue
        alpha = risk_decreases[node] / extra_leaves[node]
        if alpha > queued_alpha:
            push_item(heap, heap_size, -alpha, node)
            heap_size += 1
            continue
        alpha = max(alpha, steps[step_count].alpha)  # rounding must not make the path descend
        risk_increase = risk_decreases[node]
        removed_leaves = extra_leaves[node]
        ancestor = topology.parent[node]
        while ancestor >= 0:
            risk_decreases[ancestor] -= risk_increase
            extra_leaves[ancestor] -= removed_leaves
            ancestor = topology.parent[ancestor]
        _remove_subtree(topology, node, alpha, extra_leaves, node_alphas)
        step_count += 1
        step = steps[step_count]
        step.alpha = alpha
        step.risk_increase = max(risk_increase, 0.0)
        step.removed_leaves = removed_leaves
    return step_count


def compute_impurity_risk(tree: Tree) -> np.ndarray:
    """Return each node's impurity times its fraction of the weight, as scikit-learn prunes on."""
    return tree.summary.impurity * tree.summary.weight / tree.summary.weight[0]


def compute_decision_risk(tree: Tree, costs: np.ndarray | None = None) -> np.ndarray:
    """Return each node's term of the training error rate or mean cost, or its impurity risk."""
    if not tree.is_classifier:
        return compute_impurity_risk(tree)
    summary = tree.summary
    if costs is None:
        output_starts = tree.task.class_starts[:-1]
        correct_weights = summary.reduce_totals(
            lambda totals: np.maximum.reduceat(totals, output_starts, axis=1).mean(axis=1)
        )
        errors = summary.weight - correct_weights
    else:
        errors = summary.reduce_totals(lambda totals: (totals @ costs).min(axis=1))
    return np.asarray(errors / summary.weight[0])


def compute_risk_decreases(tree: Tree, risk: np.ndarray) -> np.ndarray:
    """Return each node's `risk` minus that of its children; 0 at leaves, and never negative."""
    decreases = risk - np.bincount(tree.topology.parent[1:], risk[1:], len(risk))
    decreases[tree.is_leaf | (decreases <= MIN_RELATIVE_DECREASE * risk)] = 0.0
    return decreases


def compute_pruning_path(
    tree: Tree, risk: np.ndarray, decreases: np.ndarray | None = None
) -> PruningPath:
    """Return the cost-complexity pruning path, given each node's `risk` as a leaf.

    `decreases` replaces the decrease in `risk` that each split is credited with.
    """
    if decreases is None:
        decreases = compute_risk_decreases(tree, risk)
    topology = tree.topology
    is_leaf = tree.is_leaf
    node_count = len(risk)
    steps = np.zeros(node_count, PRUNING_STEP)
    node_alphas = np.full(node_count, -np.inf)
    step_count = _prune_weakest_links(
        topology,
        sum_subtrees(topology, decreases),
        sum_subtrees(topology, is_leaf) - 1,
        allocate_heap(node_count),
        steps,
        node_alphas,
    )
    steps = steps[: step_count + 1]
    return PruningPath(
        alphas=steps["alpha"].copy(),
        risks=risk[is_leaf].sum() + np.cumsum(steps["risk_increase"]),
        n_leaves=(is_leaf.sum() - np.cumsum(steps["removed_leaves"])).astype(np.int64),
        node_alphas=node_alphas,
    )


def prune_at_alpha(tree: Tree, alpha: float) -> Tree:
    """Return the tree pruned as scikit-learn's `ccp_alpha` prunes it."""
    if not alpha:
        return tree
    path = compute_pruning_path(tree, compute_impurity_risk(tree))
    return tree.collapse_nodes(path.node_alphas <= alpha)


def find_leaf_ranges(
    tree: Tree, node_alphas: np.ndarray, alphas: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return, by node, the start and stop of the ascending `alphas` at which it is a leaf."""
    starts = np.searchsorted(alphas, node_alphas)
    return starts, np.append(len(alphas), starts[tree.topology.parent[1:]])


def sum_over_ranges(
    leaf_ranges: tuple[np.ndarray, np.ndarray], node_values: np.ndarray, alpha_count: int
) -> np.ndarray:
    """Add each node's value to its range from `find_leaf_ranges`, through a difference array."""
    starts, stops = leaf_ranges
    values = np.where(starts < stops, node_values, 0.0)
    size = alpha_count + 1
    return np.cumsum(np.bincount(starts, values, size) - np.bincount(stops, values, size))[:-1]


def sum_leaves_by_alpha(
    tree: Tree, node_alphas: np.ndarray, node_values: np.ndarray, alphas: np.ndarray
) -> np.ndarray:
    """Return the sum of `node_values` over the tree's leaves at each of the ascending `alphas`."""
    return sum_over_ranges(find_leaf_ranges(tree, node_alphas, alphas), node_values, len(alphas))
