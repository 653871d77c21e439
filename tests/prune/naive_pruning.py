"""Naive reference implementations of pruning, and tables to test on."""

from statistics import NormalDist

import numpy as np
import pandas as pd

from sapwood.data.keys import MISSING


def make_noisy_table(seed, n_rows=120, n_classes=3):
    """Return mixed features with missing values, class labels, and a positive target."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, n_rows)).round(1)
    kind = rng.integers(0, 4, n_rows)
    signal = a + np.sin(2 * b) + kind % 2 + rng.normal(0, 0.6, n_rows)
    frame = pd.DataFrame({"a": a, "b": b, "kind": pd.Categorical.from_codes(kind, list("wxyz"))})
    classes = np.digitize(signal, np.linspace(-1, 2, n_classes + 1)[1:-1])
    return frame.mask(rng.random(frame.shape) < 0.08), classes, np.exp(signal / 2)


def get_tree(model):
    return model.model_.trees[0]


def find_optimal_leaves(tree, risk, alpha, node=0):
    """Return the leaves of the smallest subtree that minimizes risk + alpha × leaf count."""
    children = tree.get_children(node)
    leaves = [leaf for child in children for leaf in find_optimal_leaves(tree, risk, alpha, child)]
    risk_decrease = risk[node] - risk[leaves].sum()
    if not leaves or risk_decrease <= alpha * (len(leaves) - 1) + 1e-12 * risk[0]:
        return [node]
    return leaves


def find_branches(tree, node, keys):
    """Return each key's branch, in a tree without fractional instances."""
    split = tree.nodes[node]
    routes = dict(tree.get_routes(node).tolist())
    branches = [
        routes.get(key, split["missing_branch"]) if routes or key == MISSING else key > split["cut"]
        for key in keys.tolist()
    ]
    return np.array(branches, int)


def estimate_leaf_errors(labels):
    """Return C4.5's estimate for a leaf of unweighted rows, at a confidence of 0.25."""
    n = len(labels)
    if not n:
        return 0.0
    errors = n - np.bincount(labels).max()
    if not errors:
        return n * (1 - 0.25 ** (1 / n))
    z = NormalDist().inv_cdf(0.75)
    rate = (errors + 0.5) / n
    deviation = np.sqrt(rate * (1 - rate) / n + z**2 / (4 * n**2))
    return n * (rate + z**2 / (2 * n) + z * deviation) / (1 + z**2 / n)


def list_pessimistic_nodes(tree, table, y):
    """Return the feature, row count and `saw_missing` of each node left by pruning, in preorder.

    A subtree is None for a leaf, and otherwise a node and the list of its children's subtrees.
    """

    def read_keys(node, rows):
        return table.read_column_keys(int(tree.nodes["feature"][node]))[rows]

    def partition_rows(subtree, rows):
        node, children = subtree
        branches = find_branches(tree, node, read_keys(node, rows))
        return [(child, rows[branches == branch]) for branch, child in enumerate(children)]

    def estimate_errors(subtree, rows):
        if subtree is None:
            return estimate_leaf_errors(y[rows])
        return sum(estimate_errors(*branch) for branch in partition_rows(subtree, rows))

    def prune_subtree(subtree, rows):
        if subtree is None:
            return None
        subtree = subtree[0], [prune_subtree(*branch) for branch in partition_rows(subtree, rows)]
        branches = partition_rows(subtree, rows)
        heaviest, _ = max(reversed(branches), key=lambda branch: len(branch[1]))
        subtree_errors = estimate_errors(subtree, rows)
        raised_errors = estimate_errors(heaviest, rows)
        if estimate_errors(None, rows) <= min(subtree_errors, raised_errors) + 0.1:
            return None
        return prune_subtree(heaviest, rows) if raised_errors <= subtree_errors + 0.1 else subtree

    def collapse_subtree(node):
        nodes = slice(node, tree.topology.end[node])
        errors = (tree.summary.weight - tree.summary.totals.max(axis=1))[nodes]
        if errors[tree.is_leaf[nodes]].sum() >= errors[0]:
            return None
        return node, [collapse_subtree(child) for child in tree.get_children(node)]

    def list_nodes(subtree, rows):
        if subtree is None:
            return [(-1, len(rows), False)]
        node = subtree[0]
        entries = [(tree.nodes["feature"][node], len(rows), MISSING in read_keys(node, rows))]
        for branch in partition_rows(subtree, rows):
            entries += list_nodes(*branch)
        return entries

    all_rows = np.arange(len(y))
    return list_nodes(prune_subtree(collapse_subtree(0), all_rows), all_rows)
