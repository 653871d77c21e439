"""Calls to the public interface that, between them, reach every specialization of every kernel.

A new estimator, criterion or loss is found by itself. A kernel behind another parameter needs an
entry in `EXTRA_PARAMETERS`, and one behind another function needs a call in this module.
"""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import get_tags

import sapwood
from sapwood.base.estimator import Estimator
from sapwood.criteria.registry import list_criterion_names
from sapwood.data.equal_rows import MIN_MERGED_ROWS
from sapwood.precompile.samples import (
    ROW_COUNT,
    SMALL_ROW_COUNT,
    Sample,
    create_frame_samples,
    create_matrix_samples,
    create_mostly_zero_matrix,
)
from sapwood.predict.predictor import MIN_VECTORIZED_TREES
from sapwood.tree.base_tree import BaseTree

type Workload = Callable[[], None]

# Each estimator takes those of these parameters that it has.
SMALL_PARAMETERS = {
    "max_depth": 2,
    "n_estimators": MIN_VECTORIZED_TREES,
    "max_iter": MIN_VECTORIZED_TREES,
    "random_state": 0,
    "n_jobs": 2,
}
# Each estimator is also fitted with every one of these sets whose parameters it has.
EXTRA_PARAMETERS: tuple[dict[str, Any], ...] = (
    {"prune": "cv"},
    {"prune": "pessimistic"},
    {"ccp_alpha": 0.01},
    {"max_leaf_nodes": 4},
    {"bootstrap": True, "oob_score": True},
    {"subsample": 0.5},
    {"early_stopping": True},
    {"n_iter_no_change": 2},
)
# Families with large kernels of their own start first, so that the others find those cached.
SLOWEST_FAMILIES = (
    "DecisionTree",
    "HistGradientBoosting",
    "Dask",
    "ExtraTree",
    "OptimalTree",
    "C45",
)


def _list_choices(estimator: Estimator, parameter: str) -> list[str]:
    """Return the names that `parameter` accepts."""
    constraints = estimator._parameter_constraints.get(parameter, [])
    return sorted(name for item in constraints for name in getattr(item, "options", ()))


def _iter_variants(estimator: Estimator) -> Iterator[dict[str, Any]]:
    """Yield the parameters that change which kernels `estimator` runs."""
    parameters = estimator.get_params(deep=False)
    if parameters.get("criterion") in list_criterion_names():
        for name in _list_choices(estimator, "criterion"):
            yield {"criterion": name}
    for name in _list_choices(estimator, "loss"):
        if name == "quantile" and "quantile" in parameters:
            yield {"loss": name, "quantile": 0.9}
        elif name != "custom":
            yield {"loss": name}
    for extra in EXTRA_PARAMETERS:
        is_choice = "prune" not in extra or extra["prune"] in _list_choices(estimator, "prune")
        if is_choice and extra.keys() <= parameters.keys():
            yield extra


def run_estimator(estimator: Any, sample: Sample) -> Any:
    """Fit a clone of `estimator`, predict and explain with it, and return it."""
    estimator = clone(estimator).fit(sample.X, sample.y, sample_weight=sample.sample_weight)
    for rows in (sample.X, sample.X[:2], sample.X[:1]):  # batch sizes use different kernels
        for name in ("predict", "transform", "apply"):
            if hasattr(estimator, name):
                getattr(estimator, name)(rows)
    if hasattr(estimator, "predict_interval") and sample.y.ndim == 1:
        estimator.predict_interval(sample.X)
    getattr(estimator, "feature_importances_", None)
    if isinstance(estimator, BaseTree):
        sapwood.export.to_text(estimator)
        explanation = sapwood.explain_splits(estimator, *sample)
        str(explanation)
        explanation.thresholds(0)
    if hasattr(estimator, "oob_score_") and hasattr(estimator, "oob_permutation_importance"):
        estimator.oob_permutation_importance(sample.X, sample.y)
    return estimator


def _run_family(class_names: list[str]) -> None:
    for class_name in class_names:
        estimator = getattr(sapwood, class_name)()
        accepted = SMALL_PARAMETERS.keys() & estimator.get_params(deep=False).keys()
        estimator.set_params(**{name: SMALL_PARAMETERS[name] for name in accepted})
        is_classification = is_classifier(estimator)
        tags = get_tags(estimator)
        samples = create_frame_samples(is_classification, ROW_COUNT)
        samples += create_matrix_samples(is_classification, tags.input_tags.sparse)
        if tags.target_tags.multi_output and (is_classification or is_regressor(estimator)):
            samples.append(samples[-1]._replace(y=np.column_stack([samples[-1].y] * 2)))
        for sample in samples:
            run_estimator(estimator, sample)
        small_sample = create_frame_samples(is_classification, SMALL_ROW_COUNT)[0]
        for variant in _iter_variants(estimator):
            run_estimator(clone(estimator).set_params(**variant), small_sample)


def _run_tools() -> None:
    """Call the functions that take a fitted estimator, on one estimator of each engine."""
    from sklearn.inspection import partial_dependence

    X, y, _ = create_matrix_samples(is_classification=False, accepts_sparse=False)[0]
    tree = sapwood.DecisionTreeRegressor(max_depth=2).fit(X, y)
    sapwood.edit.round_thresholds(tree, X)
    repeated_values = np.arange(MIN_MERGED_ROWS) % 2
    sapwood.DecisionTreeClassifier().fit(repeated_values[:, None], repeated_values)
    partial_dependence(tree, X, [0], method="recursion", grid_resolution=2)
    for estimator in (tree, sapwood.HistGradientBoostingRegressor(max_iter=2).fit(X, y)):
        sapwood.shap_values(estimator, X[:2])


def _run_boosting_options() -> None:
    X, y, _ = create_matrix_samples(is_classification=False, accepts_sparse=False)[0]
    booster = sapwood.HistGradientBoostingRegressor(max_iter=2)
    mostly_zero = create_mostly_zero_matrix(ROW_COUNT).toarray()
    booster.fit(mostly_zero, mostly_zero.sum(axis=1))
    clone(booster).set_params(loss="absolute_error", monotonic_cst=[1] * X.shape[1]).fit(X, y)
    rows = np.arange(MIN_MERGED_ROWS)
    for columns in ([rows], [rows, rows]):  # the transposed bins of one feature are C-contiguous
        booster.fit(np.column_stack(columns), rows)
    offset = X[:, 0] / 10
    for loss in ("poisson", "huber", lambda y, raw: (raw - y, np.ones_like(y))):
        booster.set_params(loss=loss).fit(X, y, offset=offset).predict(X, offset=offset)


def _run_on_dask() -> None:
    import dask.array as da
    from distributed import Client

    def fit_chunks(estimator: Any) -> None:
        X, y, _ = create_matrix_samples(is_classifier(estimator), accepts_sparse=False)[0]
        chunk_size = len(y) // 2
        estimator.fit(da.from_array(X, (chunk_size, -1)), da.from_array(y, chunk_size))

    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with Client(processes=False, protocol="tcp://", n_workers=2, threads_per_worker=1, **settings):
        fit_chunks(sapwood.HistGradientBoostingClassifier(max_iter=2, early_stopping=True))
        fit_chunks(sapwood.HistGradientBoostingRegressor(max_iter=2, loss="absolute_error"))
        for name in list_criterion_names("classification", histogram_only=True):
            fit_chunks(sapwood.DecisionTreeClassifier(criterion=name, max_depth=2))
        for name in list_criterion_names("regression", histogram_only=True):
            fit_chunks(sapwood.DecisionTreeRegressor(criterion=name, max_depth=2))


def list_workloads() -> dict[str, Workload]:
    """Return the workloads by name, slowest first. Dask's is included if Dask is installed."""
    families = defaultdict(list)
    for name in sapwood.__all__:
        if name[0].isupper() and issubclass(getattr(sapwood, name), Estimator):
            families[name.removesuffix("Classifier").removesuffix("Regressor")].append(name)
    workloads: dict[str, Workload] = {
        family: partial(_run_family, names) for family, names in families.items()
    }
    workloads["tools"] = _run_tools
    workloads["boosting options"] = _run_boosting_options
    if find_spec("distributed"):
        workloads["Dask"] = _run_on_dask
    return {name: workloads[name] for name in (*SLOWEST_FAMILIES, *workloads) if name in workloads}


def run_quietly(workload: Workload) -> None:
    """Run `workload` without the warnings that its tiny models cause."""
    with warnings.catch_warnings(action="ignore"):
        workload()
