"""A single tree grown by the histogram engine, for tables that stay on a Dask cluster."""

from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
from sklearn.base import is_classifier

from sapwood.base.estimator import get_parameter_defaults
from sapwood.base.histogram_input import ChunkReader, Dataset, read_histogram_input
from sapwood.base.parameters import resolve_limit, resolve_max_features, resolve_min_samples
from sapwood.criteria.losses import INDICATOR, SQUARED, Loss
from sapwood.criteria.registry import get_criterion
from sapwood.engines.histogram.config import MAX_LEAVES, HistogramConfig, check_row_count
from sapwood.engines.histogram.single_tree import grow_single_tree
from sapwood.engines.params import GAIN_RELATIVE_TOLERANCE, GrowthParams
from sapwood.model.model import Model
from sapwood.model.tree import Task
from sapwood.prune.cost_complexity import prune_at_alpha
from sapwood.tree.cart_params import CartParams
from sapwood.utils.typing import MatrixLike, TargetLike, WeightLike

EXACT_ONLY_PARAMETERS = ("splitter", "monotonic_cst", "categorical_split", "prune", "costs")


def _raise_exact_only(name: str, value: Any) -> NoReturn:
    raise ValueError(
        f"{name}={value!r} needs all the rows in memory. A tree on a Dask collection is grown "
        f"from histograms; leave {name} at its default or call X.compute()."
    )


def _reject_exact_only_params(estimator: CartParams) -> None:
    estimator_class: type = type(estimator)
    defaults = get_parameter_defaults(estimator_class)
    for name in EXACT_ONLY_PARAMETERS:
        if name in defaults and not np.array_equal(getattr(estimator, name), defaults[name]):
            _raise_exact_only(name, getattr(estimator, name))
    if not get_criterion(estimator.criterion).supports_histogram_engine:
        _raise_exact_only("criterion", estimator.criterion)


def _create_growth_params(estimator: CartParams, n_rows: int, n_features: int) -> GrowthParams:
    # The tolerance accepts a leaf that misses the minimum weight only by rounding.
    min_weight_fraction = float(estimator.min_weight_fraction_leaf) * (1 - GAIN_RELATIVE_TOLERANCE)
    return GrowthParams(
        monotonic_constraints=np.zeros(n_features, np.int8),
        interaction_sets=np.zeros((0, n_features), np.bool_),
        max_leaf_nodes=resolve_limit(estimator.max_leaf_nodes, MAX_LEAVES),
        max_depth=resolve_limit(estimator.max_depth),
        min_samples_leaf=resolve_min_samples(estimator.min_samples_leaf, n_rows),
        min_samples_split=resolve_min_samples(estimator.min_samples_split, n_rows),
        min_weight_fraction_leaf=min_weight_fraction,
        min_impurity_decrease=float(estimator.min_impurity_decrease),
        max_features=resolve_max_features(estimator.max_features, n_features),
        categorical_penalty=float(estimator.categorical_penalty),
    )


def fit_binned(
    estimator: CartParams, X: MatrixLike, y: TargetLike, sample_weight: WeightLike | None
) -> Model:
    """Return the tree that the estimator's parameters give with at most 255 bins per feature."""
    _reject_exact_only_params(estimator)
    check_row_count(X, y)
    reader = ChunkReader(
        is_classifier=is_classifier(estimator),
        categorical_features=estimator.categorical_features,
        monotonic_cst=None,
        class_weight=getattr(estimator, "class_weight", None),
    )
    source, empty_model, statistics = read_histogram_input(
        reader, Dataset(X, y, sample_weight), None, estimator.n_jobs
    )
    schema = empty_model.schema
    n_classes = len(statistics.class_counts)
    params = _create_growth_params(estimator, statistics.row_count, len(schema))
    seed = estimator._choose_seed(is_random=params.max_features < len(schema))
    config = HistogramConfig(
        Loss(INDICATOR if n_classes else SQUARED), params, n_classes, seed=seed
    )
    criterion = get_criterion(estimator.criterion)
    class_starts = (0, n_classes) if n_classes else (0,)
    task = Task(criterion.impurity_name, class_starts, schema.n_categories >= 0)
    tree = prune_at_alpha(
        grow_single_tree(source, config, criterion.kernel, task), estimator.ccp_alpha
    )
    return replace(empty_model, trees=(tree,), baseline=np.zeros(n_classes or 1))
