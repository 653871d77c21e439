"""Turning `class_weight` into weights of rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sapwood.data.sample_weights import check_weights
from sapwood.data.targets import Target, get_class_index

type ClassWeight = str | Mapping[Any, float] | Sequence[Mapping[Any, float]]


def _compute_balancing_factors(class_totals: np.ndarray) -> np.ndarray:
    """Return the factors that equalize the non-zero totals and keep their sum."""
    mean_total = class_totals.sum() / np.count_nonzero(class_totals)
    return mean_total / np.where(class_totals > 0, class_totals, np.inf)


def compute_class_factors(
    class_weight: str | Mapping[Any, float], classes: np.ndarray, class_counts: np.ndarray
) -> np.ndarray:
    """Return each class's weight under "balanced" or a mapping, whose default is 1."""
    if isinstance(class_weight, str):
        return _compute_balancing_factors(class_counts)
    class_list = classes.tolist()
    # Unless every class has a weight, an unknown key may be a misspelt class.
    if not all(label in class_weight for label in class_list):
        for label in class_weight:
            get_class_index(label, classes, "class_weight")
    return np.array([class_weight.get(label, 1.0) for label in class_list], np.float64)


def apply_class_weights(
    weights: np.ndarray | None, target: Target, class_weight: ClassWeight | None
) -> np.ndarray | None:
    """Return `weights` times the class weights of every output. "balanced" counts rows."""
    if class_weight is None:
        return weights
    n_outputs = len(target.classes)
    output_class_weights: Sequence[Any]
    if isinstance(class_weight, str) or (isinstance(class_weight, Mapping) and n_outputs == 1):
        output_class_weights = [class_weight] * n_outputs
    else:
        output_class_weights = list(class_weight)
        are_mappings = all(isinstance(entry, Mapping) for entry in output_class_weights)
        if len(output_class_weights) != n_outputs or not are_mappings:
            raise ValueError(
                f"class_weight should be a list of dicts, one for each output (y has {n_outputs})."
            )
    for output_index, classes in enumerate(target.classes):
        labels = target.targets.labels[output_index] - target.targets.class_starts[output_index]
        class_factors = compute_class_factors(
            output_class_weights[output_index], classes, np.bincount(labels)
        )
        weights = class_factors[labels] if weights is None else weights * class_factors[labels]
    return check_weights(np.asarray(weights), "class_weight")


def balance_class_totals(labels: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Return `weights` rescaled so that the classes of an output have equal total weights.

    `labels` is [output, row]. The factors of several outputs are multiplied.
    """
    # Summing in order of weight makes the totals independent of the row order.
    order = slice(None) if weights is None else np.argsort(weights)
    sorted_weights = None if weights is None else weights[order]
    balanced_weights = np.ones(labels.shape[1]) if weights is None else weights.copy()
    for output_labels in labels:
        class_totals = np.bincount(output_labels[order], sorted_weights)
        balanced_weights *= _compute_balancing_factors(class_totals)[output_labels]
    return balanced_weights
