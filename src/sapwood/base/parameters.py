"""Constraints on the parameters that estimators share, and their conversion for the engines."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from sapwood.base.sklearn_compat import Interval, RealNotInt, StrOptions
from sapwood.data.inputs import resolve_column_indices
from sapwood.data.schema import Schema
from sapwood.data.training import MonotonicConstraints
from sapwood.engines.params import MULTIWAY, ONE_HOT, SUBSET

type Constraints = dict[str, list[Any]]

UNLIMITED = 2**31  # exceeds every row count, depth and feature count
CATEGORICAL_SPLITS = {"subset": SUBSET, "multiway": MULTIWAY, "one_hot": ONE_HOT}

POSITIVE_INTEGER = Interval(Integral, 1, None, closed="left")
INTEGER_ABOVE_ONE = Interval(Integral, 2, None, closed="left")
NONNEGATIVE_REAL = Interval(Real, 0.0, None, closed="left")
POSITIVE_REAL = Interval(Real, 0.0, None, closed="neither")
FRACTION = Interval(RealNotInt, 0.0, 1.0, closed="right")
PROPER_FRACTION = Interval(RealNotInt, 0.0, 1.0, closed="neither")

COMMON_CONSTRAINTS: Constraints = {
    "categorical_features": ["array-like", StrOptions({"from_dtype"}), None],
    "n_jobs": [POSITIVE_INTEGER, Interval(Integral, None, -1, closed="right"), None],
    "random_state": ["random_state"],
}
GROWTH_CONSTRAINTS: Constraints = {
    **COMMON_CONSTRAINTS,
    "max_depth": [POSITIVE_INTEGER, None],
    "min_samples_split": [INTEGER_ABOVE_ONE, FRACTION],
    "min_samples_leaf": [POSITIVE_INTEGER, PROPER_FRACTION],
    "min_weight_fraction_leaf": [Interval(Real, 0.0, 0.5, closed="both")],
    "max_features": [POSITIVE_INTEGER, FRACTION, StrOptions({"sqrt", "log2"}), None],
    "max_leaf_nodes": [INTEGER_ABOVE_ONE, None],
    "min_impurity_decrease": [NONNEGATIVE_REAL],
    "ccp_alpha": [NONNEGATIVE_REAL],
    "monotonic_cst": ["array-like", dict, None],
    "categorical_split": [StrOptions(set(CATEGORICAL_SPLITS))],
    "categorical_penalty": [NONNEGATIVE_REAL],
}


def resolve_limit(limit: int | None, maximum: int = UNLIMITED) -> int:
    """Return `limit` clipped to `maximum`, so that kernels can hold it. None means `maximum`."""
    return maximum if limit is None else min(int(limit), maximum)


def resolve_min_samples(min_samples: float, n_rows: int) -> int:
    """Return a row count from an integer, or from a fraction of `n_rows`."""
    if isinstance(min_samples, Integral):
        return resolve_limit(int(min_samples))
    return math.ceil(min_samples * n_rows)


def resolve_max_features(max_features: str | float | None, n_features: int) -> int:
    """Return `max_features` as a number of features."""
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        count = math.sqrt(n_features) if max_features == "sqrt" else math.log2(n_features)
        return max(1, int(count))
    if isinstance(max_features, Integral):
        return resolve_limit(int(max_features))
    return max(1, int(max_features * n_features))


def resolve_monotonic_constraints(
    monotonic_cst: MonotonicConstraints | None, schema: Schema
) -> np.ndarray:
    """Return each feature's monotonic constraint as -1, 0 or 1."""
    if monotonic_cst is None:
        return np.zeros(len(schema), np.int8)
    if isinstance(monotonic_cst, Mapping):
        signs = [0] * len(schema)
        for name, sign in monotonic_cst.items():
            feature = resolve_column_indices([name], schema.names, "monotonic_cst").pop()
            signs[feature] = sign
        monotonic_cst = signs
    constraints = np.asarray(monotonic_cst)
    if constraints.shape != (len(schema),):
        raise ValueError(
            f"monotonic_cst has shape {constraints.shape} but the input data X has "
            f"{len(schema)} features."
        )
    if not np.isin(constraints, (-1, 0, 1)).all():
        raise ValueError(
            "monotonic_cst must be None or an array-like of -1, 0 or 1, but got "
            f"{np.unique(constraints)}"
        )
    is_invalid = (constraints != 0) & (schema.n_categories >= 0)
    if is_invalid.any():
        raise ValueError(
            f"Column {schema.names[is_invalid.argmax()]!r} holds categories, which have no order, "
            "so it cannot have a monotonic constraint in monotonic_cst."
        )
    return constraints.astype(np.int8)
