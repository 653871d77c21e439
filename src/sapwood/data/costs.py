"""Misclassification costs: the cost matrix, and the class weights that it implies for growth."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from sapwood.data.targets import Target, get_class_index

MAX_COST = 1e150
COST_WEIGHT_BITS = 16  # few enough that a weighted count divides back to the exact count

type Costs = Mapping[Any, float | Mapping[Any, float]]


def read_costs(costs: Costs | None, target: Target) -> np.ndarray | None:
    """Return the cost matrix as [true class, predicted class]. Unlisted errors cost 1.

    A key of `costs` is a true class or a (true, predicted) pair. A class maps to the cost of
    misclassifying it, or to a mapping from predicted class to cost.
    """
    if costs is None:
        return None
    if len(target.classes) != 1:
        raise ValueError(f"costs need a single output, but y has {target.n_outputs}.")
    classes = target.classes[0]
    matrix = 1 - np.eye(len(classes))
    for key, value in costs.items():
        is_pair = isinstance(key, tuple) and len(key) == 2
        true_index = get_class_index(key[0] if is_pair else key, classes, "costs")
        cost_by_prediction: Mapping[Any, Any]
        if is_pair:
            cost_by_prediction = {key[1]: value}
        elif isinstance(value, Mapping):
            cost_by_prediction = value
        else:
            cost_by_prediction = dict.fromkeys(np.delete(classes, true_index).tolist(), value)
        for label, cost in cost_by_prediction.items():
            predicted_index = get_class_index(label, classes, "costs")
            is_in_range = isinstance(cost, Real) and 0 <= float(cost) < MAX_COST
            if not is_in_range or (cost and predicted_index == true_index):
                raise ValueError(
                    "costs must be finite numbers, not negative, and 0 for a correct prediction; "
                    f"got {cost!r} for predicting {label!r} when it is "
                    f"{classes.tolist()[true_index]!r}."
                )
            matrix[true_index, predicted_index] = cost
    return matrix


def compute_cost_class_weights(costs: np.ndarray | None, target: Target) -> np.ndarray | None:
    """Return each class's weight in growth: proportional to its total cost, and 1 on average.

    This is the "altered priors" method of Breiman et al. (1984).
    """
    if costs is None or not costs.any():
        return None
    class_costs = np.maximum(costs.sum(axis=1), costs.max() * 1e-6)
    class_counts = np.bincount(target.targets.labels[0], minlength=len(costs))
    relative_weights = _round_to_bits(class_costs / class_costs.min(), COST_WEIGHT_BITS)
    scale = class_counts.sum() / (class_counts @ relative_weights)
    return relative_weights * _round_to_bits(scale, COST_WEIGHT_BITS // 2)


def _round_to_bits(values: np.ndarray, bit_count: int) -> np.ndarray:
    mantissa, exponent = np.frexp(values)
    return np.ldexp(np.rint(mantissa * 2**bit_count), exponent - bit_count)
