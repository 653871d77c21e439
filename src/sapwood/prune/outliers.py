"""Keeping extreme regression targets from deciding the size of a tree.

Isolating one outlier can lower the training error more than every real split does. It then heads
the pruning sequence, and the only subtree without it is the root.
"""

import math

import numpy as np

from sapwood.model.tree import Tree
from sapwood.prune.node_losses import SQUARED, NodePredictions, RoutedRows, sum_losses

# An outlier's squared deviation exceeds both of these.
MIN_OUTLIER_VARIANCES = 25
MIN_OUTLIER_FRACTION = 0.01  # of the total sum of squares
MIN_SELF_GAIN_VARIANCES = 3  # a split of homoscedastic noise has a self gain of about 2
MAX_LEAF_FRACTION = 0.1


def has_outliers(values: np.ndarray, weights: np.ndarray) -> bool:
    """Return whether one row dominates the variance of any output. `values` is [output, row]."""
    deviations = values - np.average(values, axis=1, weights=weights, keepdims=True)
    squares = weights * deviations**2
    min_fraction = max(MIN_OUTLIER_FRACTION, MIN_OUTLIER_VARIANCES / len(weights))
    return bool((squares.max(axis=1) > min_fraction * squares.sum(axis=1)).any())


def list_leaf_sizes(row_count: int, min_samples_leaf: int) -> list[int]:
    """Return the values of `min_samples_leaf` to try when there are outliers, ascending."""
    sizes = math.isqrt(row_count), int(MAX_LEAF_FRACTION * row_count)
    return sorted({max(size, min_samples_leaf) for size in sizes})


def compute_outlier_discounts(
    tree: Tree, rows: RoutedRows, output_scales: np.ndarray
) -> np.ndarray:
    """Return, by node, the fraction of its split's gain expected on new rows, from -1 to 1.

    A branch's gain in squared error is (Σ w r)² / Σ w, for residuals r from the parent's mean. The
    terms w² r² of that square are the self gain: rows that predict themselves. It is absent on new
    rows, and adds as much again to their error. Only a large self gain is discounted.
    """
    nodes = np.arange(len(tree.nodes))
    parents = np.maximum(tree.topology.parent, 0)
    means = tree.summary.get_totals(nodes)
    node_weights = np.maximum(tree.summary.weight / tree.summary.weight[0], np.finfo(float).tiny)
    parent_predictions = NodePredictions(nodes, means[parents], SQUARED, output_scales)
    square_sums = sum_losses(parent_predictions, rows._replace(weights=rows.weights**2))[:, 0]
    branch_self_gains = square_sums / node_weights
    branch_gains = node_weights * ((means - means[parents]) ** 2 @ output_scales)
    self_gains = np.bincount(parents[1:], branch_self_gains[1:], len(nodes))
    gains = np.bincount(parents[1:], branch_gains[1:], len(nodes))
    self_fractions = np.divide(self_gains, gains, out=np.ones(len(nodes)), where=self_gains < gains)
    is_large = self_gains > MIN_SELF_GAIN_VARIANCES * branch_self_gains[0]
    return np.where(is_large, 1 - 2 * self_fractions, 1.0)
