"""C4.5's estimate of a leaf's errors: the upper confidence limit of its training errors."""

from statistics import NormalDist

import numpy as np

from sapwood.engines.exact.splitter.c45 import C45_TOLERANCE
from sapwood.jit.decorators import inline, routine
from sapwood.model.topology import sum_subtrees
from sapwood.model.tree import Tree

CONFIDENCE = 0.25  # C4.5's default
COLLAPSE_TOLERANCE = 1e-3  # the training errors that a split must save
PRUNE_TOLERANCE = 0.1  # the estimated errors by which the smaller tree may be worse


@inline
def _compute_wilson_margin(weight: float, errors: float, z_score: float) -> float:
    """Return the continuity-corrected Wilson upper limit of `errors`, minus `errors`."""
    if errors + 0.5 >= weight:
        return max(weight - errors, 0.0)
    error_rate = (errors + 0.5) / weight
    correction = z_score * z_score / weight
    variance = error_rate * (1 - error_rate) / weight + correction / (4 * weight)
    upper_limit = error_rate + correction / 2 + z_score * np.sqrt(variance)
    return weight * upper_limit / (1 + correction) - errors


@routine
def estimate_errors(weight: float, errors: float, confidence: float, z_score: float) -> float:
    """Return a leaf's estimated errors. The last two arguments are from `resolve_confidence`."""
    if weight < C45_TOLERANCE:
        return 0.0
    if confidence > 0.5:
        return errors
    if errors >= 1:
        return errors + _compute_wilson_margin(weight, errors, z_score)
    # Interpolate between the exact binomial limit for no error and the margin for one.
    zero_error_margin = weight * (1 - confidence ** (1 / weight))
    one_error_margin = _compute_wilson_margin(weight, 1.0, z_score)
    return errors + zero_error_margin + errors * (one_error_margin - zero_error_margin)


def resolve_confidence(confidence: float) -> tuple[float, float]:
    """Return `confidence` in single precision, as C4.5 holds it, and its upper normal quantile."""
    rounded = float(np.float32(confidence))
    return rounded, NormalDist().inv_cdf(1 - min(rounded, 0.5))


def normalize_costs(costs: np.ndarray | None) -> np.ndarray:
    """Scale each true class's misclassification costs to a mean of 1; empty without `costs`.

    The relative costs of the classes are already in their rows' `cost_class_weights`.
    """
    if costs is None:
        return np.empty((0, 0))
    class_sums = costs.sum(axis=1, keepdims=True)
    return costs * (len(costs) - 1) / np.where(class_sums > 0, class_sums, 1.0)


def _count_node_errors(
    tree: Tree, cost_class_weights: np.ndarray | None, costs: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each node's weight as growth counts it, and its training errors as a leaf."""
    normalized_costs = normalize_costs(costs)

    def count_errors(totals: np.ndarray) -> np.ndarray:
        if cost_class_weights is not None:
            totals = totals * cost_class_weights
        weights = totals.sum(axis=1)
        if costs is None:
            return np.column_stack([weights, weights - totals.max(axis=1)])
        return np.column_stack([weights, (totals @ normalized_costs).min(axis=1)])

    weights, errors = tree.summary.reduce_totals(count_errors).T
    return weights, errors


def compute_pessimistic_risk(
    tree: Tree, cost_class_weights: np.ndarray | None, costs: np.ndarray | None
) -> np.ndarray:
    """Return each node's estimated errors as a leaf, with row weights scaled to a mean of 1."""
    counts = np.column_stack(_count_node_errors(tree, cost_class_weights, costs))
    counts = counts / counts[0, 0] * tree.summary.n_rows[0]
    confidence, z_score = resolve_confidence(CONFIDENCE)
    return np.array(
        [estimate_errors(weight, errors, confidence, z_score) for weight, errors in counts]
    )


def collapse_redundant_splits(
    tree: Tree, cost_class_weights: np.ndarray | None = None, costs: np.ndarray | None = None
) -> Tree:
    """Replace each subtree that makes as many training errors as a leaf would with that leaf."""
    _, errors = _count_node_errors(tree, cost_class_weights, costs)
    subtree_errors = sum_subtrees(tree.topology, np.where(tree.is_leaf, errors, 0.0))
    return tree.collapse_nodes(subtree_errors >= errors - COLLAPSE_TOLERANCE)
