"""Reading X, y, sample weights, class weights and costs into one `TrainingData`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sapwood.data.class_weights import ClassWeight, apply_class_weights
from sapwood.data.costs import Costs, read_costs
from sapwood.data.inputs import convert_to_schema, infer_table
from sapwood.data.sample_weights import read_weights
from sapwood.data.schema import Schema
from sapwood.data.table import Table
from sapwood.data.targets import Target, read_classes, read_values, require_single_output
from sapwood.utils.typing import FeatureSelection, MatrixLike, TargetLike, WeightLike

type MonotonicConstraints = Sequence[int] | np.ndarray | Mapping[Any, int]


class TrainingData(NamedTuple):
    """The validated and encoded input of a fit."""

    table: Table
    target: Target
    sample_weights: np.ndarray | None  # as passed; None if every weight is 1
    weights: np.ndarray | None  # sample weights times class weights
    costs: np.ndarray | None  # [true class, predicted class]


def read_features(
    X: MatrixLike | Table,
    categorical_features: FeatureSelection | None,
    monotonic_cst: MonotonicConstraints | None = None,
) -> Table:
    """Infer the schema of X. A boolean feature with a monotonic constraint is numerical."""
    constrained_features = set()
    if monotonic_cst is not None:
        constraints = (
            monotonic_cst.items()
            if isinstance(monotonic_cst, Mapping)
            else enumerate(monotonic_cst)
        )
        constrained_features = {feature for feature, sign in constraints if np.any(sign)}
    return infer_table(X, categorical_features, constrained_features)


def prepare_training_data(
    X: MatrixLike | Table,
    y: TargetLike | None,
    sample_weight: WeightLike | None = None,
    *,
    is_classifier: bool,
    categorical_features: FeatureSelection | None = "from_dtype",
    monotonic_cst: MonotonicConstraints | None = None,
    class_weight: ClassWeight | None = None,
    costs: Costs | None = None,
    schema: Schema | None = None,
    multi_output: bool = True,
    allow_all_zero_weights: bool = False,
) -> TrainingData:
    """Validate and encode the arguments of `fit`.

    X is converted to `schema` if there is one; otherwise its schema is inferred. Unless
    `multi_output` is true, y must have one column. `allow_all_zero_weights` is for one partition
    of a larger table. Pandas indices are not compared here: `fit` calls `warn_if_misaligned`
    itself, so that the warning points at the user's call.
    """
    if schema is None:
        table = read_features(X, categorical_features, monotonic_cst)
    else:
        table = convert_to_schema(X, schema)
    target = read_classes(y, table.n_rows) if is_classifier else read_values(y, table.n_rows)
    if not multi_output:
        require_single_output(target)
    sample_weights = read_weights(
        sample_weight, table.n_rows, allow_all_zero=allow_all_zero_weights
    )
    cost_matrix = read_costs(costs, target)
    weights = apply_class_weights(sample_weights, target, class_weight)
    return TrainingData(table, target, sample_weights, weights, cost_matrix)
