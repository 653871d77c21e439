"""The criteria applied to arrays of class counts."""

import numpy as np

from sapwood.criteria.impurities import Criterion


def normalize_counts(counts: np.ndarray) -> np.ndarray:
    """Divide `counts` by their sum along the last axis. All-zero rows stay zero."""
    totals = counts.sum(axis=-1, keepdims=True)
    return counts / np.where(totals > 0, totals, 1.0)


def compute_class_impurity(criterion: Criterion, counts: np.ndarray) -> np.ndarray:
    """Return the impurity of each row of `counts`.

    That is the gain of a split with one child for each class, since its children are pure.
    """
    fractions = normalize_counts(counts)
    # A class has all of its own child, and none of the others.
    child_fractions = np.reshape([1.0, 0.0], (2,) + (1,) * fractions.ndim)
    own_terms, other_terms = criterion.compute_divergence(child_fractions, 1.0, fractions, 1.0)
    impurity = (fractions * own_terms + (1 - fractions) * other_terms).sum(axis=-1)
    return np.asarray(impurity + 0.0)  # adding 0.0 turns -0.0 into 0.0


def compute_split_gain(criterion: Criterion, counts: np.ndarray) -> np.ndarray:
    """Return the impurity decrease of each split, from `counts` of shape [..., branch, class]."""
    fractions = counts / counts.sum(axis=(-2, -1), keepdims=True)
    branch_fractions = fractions.sum(axis=-1, keepdims=True)
    class_fractions = fractions.sum(axis=-2, keepdims=True)
    divergences = criterion.compute_divergence(fractions, branch_fractions, class_fractions, 1.0)
    gain = divergences.sum(axis=(-2, -1))
    return np.asarray(np.where(gain > criterion.tie_tolerance, gain, 0.0))
