"""Validating `sample_weight`."""

import numpy as np

from sapwood.utils.typing import WeightLike

MAX_TOTAL_WEIGHT = 1e150  # its square must not overflow


def read_weights(
    sample_weight: WeightLike | None, n_rows: int, *, allow_all_zero: bool = False
) -> np.ndarray | None:
    """Return `sample_weight` as `n_rows` validated float64 weights, or None if it is None."""
    if sample_weight is None:
        return None
    try:
        weights = np.asarray(sample_weight, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must be numbers, one for each row ({error}).") from None
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows:,} rows.")
    if allow_all_zero and not weights.any():
        return weights
    return check_weights(weights, "sample_weight")


def check_weights(weights: np.ndarray, parameter: str) -> np.ndarray:
    """Return `weights` if they are non-negative with a finite, positive sum."""
    if (weights < 0).any():
        raise ValueError(
            f"Negative values in {parameter} are not allowed; the lowest is {weights.min()}."
        )
    if not weights.sum() < MAX_TOTAL_WEIGHT:  # also true for NaN
        raise ValueError(f"{parameter} contains NaN, infinity or values too large to add up.")
    if not weights.any():
        raise ValueError(f"{parameter} must leave at least one row with a weight above zero.")
    return weights
