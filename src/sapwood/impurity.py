"""Impurity and gain from class counts, computed by the criteria that grow the trees.

Entropies are in bits. A split is one list of class counts for each branch.
"""

import reprlib

import numpy as np
from numpy.typing import ArrayLike

from sapwood.criteria.counts import compute_class_impurity, compute_split_gain, normalize_counts
from sapwood.criteria.impurities import Criterion, EntropyCriterion, SquaredErrorCriterion

__all__ = [
    "conditional_entropy",
    "entropy",
    "gain_ratio",
    "gini",
    "gini_gain",
    "information_gain",
    "split_information",
    "weighted_gini",
]


def _check_array(name: str, value: ArrayLike, ndim: int, description: str) -> np.ndarray:
    try:
        counts = np.asarray(value, np.float64)
    except TypeError, ValueError:
        counts = None
    if counts is None or counts.ndim != ndim:
        raise ValueError(f"{name} must be {description}; got {reprlib.repr(value)}.")
    invalid_counts = counts[~np.isfinite(counts) | (counts < 0)]
    if invalid_counts.size:
        raise ValueError(
            f"{name} must hold finite, non-negative counts; got {invalid_counts[0]:g}."
        )
    if not counts.any():
        raise ValueError(f"{name} must hold a count above zero; got {reprlib.repr(value)}.")
    return counts


def _check_counts(counts: ArrayLike) -> np.ndarray:
    return _check_array("counts", counts, 1, "a list of class counts, such as [9, 5]")


def _check_branches(branches: ArrayLike) -> np.ndarray:
    description = "one list of class counts per branch, of equal length, such as [[4, 1], [1, 4]]"
    return _check_array("branches", branches, 2, description)


def _compute_weighted_impurity(criterion: Criterion, branches: ArrayLike) -> float:
    counts = _check_branches(branches)
    return float(normalize_counts(counts.sum(axis=1)) @ compute_class_impurity(criterion, counts))


def entropy(counts: ArrayLike) -> float:
    """Compute the entropy of a node: −Σ p·log₂ p over the classes.

    Parameters
    ----------
    counts : array-like of shape (n_classes,)
        The number of rows, or their weight, in each class.

    Returns
    -------
    float
        The entropy in bits.

    Raises
    ------
    ValueError
        If `counts` has another shape, has a negative or non-finite count, or is all zero.

    Examples
    --------
    >>> from sapwood import impurity
    >>> round(impurity.entropy([9, 5]), 4)
    0.9403
    """
    return float(compute_class_impurity(EntropyCriterion(), _check_counts(counts)))


def gini(counts: ArrayLike) -> float:
    """Compute the Gini impurity of a node: 1 − Σ p² over the classes.

    Parameters
    ----------
    counts : array-like of shape (n_classes,)
        The number of rows, or their weight, in each class.

    Returns
    -------
    float
        The Gini impurity.

    Raises
    ------
    ValueError
        If `counts` has another shape, has a negative or non-finite count, or is all zero.

    Examples
    --------
    >>> from sapwood import impurity
    >>> round(impurity.gini([9, 5]), 4)
    0.4592
    """
    return float(compute_class_impurity(SquaredErrorCriterion(), _check_counts(counts)))


def conditional_entropy(branches: ArrayLike) -> float:
    """Compute the mean of the branches' entropies, weighted by their sizes.

    Parameters
    ----------
    branches : array-like of shape (n_branches, n_classes)
        The number of rows, or their weight, in each branch and class.

    Returns
    -------
    float
        The conditional entropy in bits.

    Raises
    ------
    ValueError
        If `branches` has another shape, has a negative or non-finite count, or is all zero.

    Examples
    --------
    >>> from sapwood import impurity
    >>> round(impurity.conditional_entropy([[2, 3], [4, 0], [3, 2]]), 4)
    0.6935
    """
    return _compute_weighted_impurity(EntropyCriterion(), branches)


def weighted_gini(branches: ArrayLike) -> float:
    """Compute the mean of the branches' Gini impurities, weighted by their sizes.

    Parameters
    ----------
    branches : array-like of shape (n_branches, n_classes)
        The number of rows, or their weight, in each branch and class.

    Returns
    -------
    float
        The weighted Gini impurity.

    Raises
    ------
    ValueError
        If `branches` has another shape, has a negative or non-finite count, or is all zero.

    Examples
    --------
    >>> from sapwood import impurity
    >>> round(impurity.weighted_gini([[2, 3], [4, 0], [3, 2]]), 4)
    0.3429
    """
    return _compute_weighted_impurity(SquaredErrorCriterion(), branches)


def information_gain(branches: ArrayLike) -> float:
    """Compute the node's entropy minus the conditional entropy.

    Parameters
    ----------
    branches : array-like of shape (n_branches, n_classes)
        The number of rows, or their weight, in each branch and class.

    Returns
    -------
    float
        The information gain in bits.

    Raises
    ------
    ValueError
        If `branches` has another shape, has a negative or non-finite count, or is all zero.

    Examples
    --------
    >>> from sapwood import impurity
    >>> round(impurity.information_gain([[2, 3], [4, 0], [3, 2]]), 4)
    0.2467
    """
    return float(compute_split_gain(EntropyCriterion(), _check_branches(branches)))


def gini_gain(branches: ArrayLike) -> float:
    """Compute the node's Gini impurity minus the weighted Gini impurity.

    Parameters
    ----------
    branches : array-like of shape (n_branches, n_classes)
        The number of rows, or their weight, in each branch and class.

    Returns
    -------
    float
        The decrease in Gini impurity.

    Raises
    ------
    ValueError
        If `branches` has another shape, has a negative or non-finite count, or is all zero.

    Examples
    --------
    >>> from sapwood import impurity
    >>> round(impurity.gini_gain([[2, 3], [4, 0], [3, 2]]), 4)
    0.1163
    """
    return float(compute_split_gain(SquaredErrorCriterion(), _check_branches(branches)))


def split_information(branches: ArrayLike) -> float:
    """Compute the entropy of the branches' sizes.

    Parameters
    ----------
    branches : array-like of shape (n_branches, n_classes)
        The number of rows, or their weight, in each branch and class.

    Returns
    -------
    float
        The split information in bits.

    Raises
    ------
    ValueError
        If `branches` has another shape, has a negative or non-finite count, or is all zero.

    Examples
    --------
    >>> from sapwood import impurity
    >>> round(impurity.split_information([[2, 3], [4, 0], [3, 2]]), 4)
    1.5774
    """
    return entropy(_check_branches(branches).sum(axis=1))


def gain_ratio(branches: ArrayLike) -> float:
    """Compute the information gain divided by the split information, as in C4.5.

    Parameters
    ----------
    branches : array-like of shape (n_branches, n_classes)
        The number of rows, or their weight, in each branch and class.

    Returns
    -------
    float
        The gain ratio; 0 if all rows take one branch.

    Raises
    ------
    ValueError
        If `branches` has another shape, has a negative or non-finite count, or is all zero.

    Examples
    --------
    >>> from sapwood import impurity
    >>> round(impurity.gain_ratio([[2, 3], [4, 0], [3, 2]]), 4)
    0.1564
    """
    denominator = split_information(branches)
    return information_gain(branches) / denominator if denominator else 0.0
