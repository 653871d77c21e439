"""Fitting one estimator per criterion on a fold, and measuring each fit."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone

from sapwood.base.estimator import Estimator
from sapwood.base.fitted import get_fitted_model
from sapwood.compare.dataset import Dataset
from sapwood.evaluation.folds import Fold
from sapwood.evaluation.metrics import compute_macro_f1
from sapwood.tree.cart import DecisionTreeClassifier

MIN_PROBABILITY = 1e-15  # keeps the log loss finite when a pure leaf is wrong


class MetricInfo(NamedTuple):
    """The display format and the direction of a metric."""

    label: str
    digits: int
    sign: int = 0  # 1 if greater is better, -1 if less is; 0 for model size and fit time


METRICS = {
    "f_score": MetricInfo("F-score", 4, 1),
    "accuracy": MetricInfo("accuracy", 4, 1),
    "log_loss": MetricInfo("log loss", 4, -1),
    "rmse": MetricInfo("RMSE", 4, -1),
    "mae": MetricInfo("MAE", 4, -1),
    "r2": MetricInfo("R²", 4, 1),
    "leaves": MetricInfo("leaves", 1),
    "depth": MetricInfo("depth", 1),
    "fit_seconds": MetricInfo("fit seconds", 4),
}


class Trial(NamedTuple):
    """The test predictions and the metrics of one estimator on one fold."""

    y_pred: np.ndarray
    metrics: dict[str, float]


def clone_with_criterion(estimator: BaseEstimator, criterion: str) -> BaseEstimator:
    """Return a clone in which every `criterion` parameter, however nested, is `criterion`."""
    cloned = clone(estimator)
    # Matched by name to cover scikit-learn's class too. Its default stump has no parameters to set.
    if type(cloned).__name__ == "AdaBoostClassifier" and cloned.estimator is None:
        cloned.estimator = DecisionTreeClassifier(max_depth=1)
    keys = _find_param_keys(cloned, "criterion")
    if not keys:
        raise ValueError(
            f"{type(estimator).__name__} has no criterion to compare. Decision trees, forests, "
            "extra trees, bagging and AdaBoost have one."
        )
    return cloned.set_params(**dict.fromkeys(keys, criterion))


def clone_with_seed(
    estimator: BaseEstimator, seed: int, *, overwrite: bool = True
) -> BaseEstimator:
    """Return a clone with `seed` as each `random_state`; unless `overwrite`, each that is None."""
    params = estimator.get_params()
    keys = _find_param_keys(estimator, "random_state")
    seeds = {key: seed for key in keys if overwrite or params[key] is None}
    return clone(estimator).set_params(**seeds)


def _find_param_keys(estimator: BaseEstimator, name: str) -> list[str]:
    return [key for key in estimator.get_params() if key.rpartition("__")[2] == name]


def run_trials(
    estimators: Sequence[BaseEstimator], dataset: Dataset, fold: Fold, seed: int
) -> list[Trial]:
    """Fit a clone of each estimator on the fold's training rows, and score it on its test rows."""
    train = dataset.take_rows(fold.train_rows)
    test = dataset.take_rows(fold.test_rows)
    # R² uses the variance of all rows, because that of a small fold can be zero.
    mean = np.average(dataset.y_true, weights=dataset.weights)
    variance = float(np.average((dataset.y_true - mean) ** 2, weights=dataset.weights))
    trials = {}
    # The order rotates with the seed, so that no estimator always runs with cold CPU caches.
    for index in np.roll(range(len(estimators)), seed):
        estimator = clone_with_seed(estimators[index], seed)
        start_time = time.perf_counter()
        train.fit_estimator(estimator)
        fit_seconds = time.perf_counter() - start_time
        if dataset.classes is None:
            y_pred, scores = _score_regressor(estimator, test, variance)
        else:
            y_pred, scores = _score_classifier(estimator, test, dataset.classes)
        metrics = scores | _measure_tree_size(estimator) | {"fit_seconds": fit_seconds}
        trials[index] = Trial(y_pred, metrics)
    return [trials[index] for index in range(len(estimators))]


def _score_classifier(estimator: BaseEstimator, test: Dataset, classes: np.ndarray) -> Trial:
    y_pred = np.searchsorted(classes, np.ravel(estimator.predict(test.X)))
    scores = {
        "f_score": compute_macro_f1(test.y_true, y_pred, test.weights),
        "accuracy": float(np.average(y_pred == test.y_true, weights=test.weights)),
    }
    if hasattr(estimator, "predict_proba"):
        # A rare class can be absent from the training rows, and then has no column.
        class_columns = np.full(len(classes), -1)
        fitted_classes = np.searchsorted(classes, estimator.classes_)
        class_columns[fitted_classes] = np.arange(len(fitted_classes))
        columns = class_columns[test.y_true]
        probabilities = estimator.predict_proba(test.X)[np.arange(len(test)), columns]
        probabilities[columns < 0] = 0
        losses = -np.log(np.maximum(probabilities, MIN_PROBABILITY))
        scores["log_loss"] = float(np.average(losses, weights=test.weights))
    return Trial(y_pred, scores)


def _score_regressor(estimator: BaseEstimator, test: Dataset, variance: float) -> Trial:
    y_pred = np.ravel(estimator.predict(test.X))
    errors = y_pred - test.y_true
    mean_squared_error = np.average(errors**2, weights=test.weights)
    scores = {
        "rmse": float(np.sqrt(mean_squared_error)),
        "mae": float(np.average(np.abs(errors), weights=test.weights)),
        "r2": float(1 - mean_squared_error / variance),
    }
    return Trial(y_pred, scores)


def _measure_tree_size(estimator: BaseEstimator) -> dict[str, float]:
    """Return the mean leaf count and depth of the estimator's trees, if it exposes them."""
    if hasattr(estimator, "steps"):
        _, estimator = estimator.steps[-1]
    if isinstance(estimator, Estimator):
        trees = get_fitted_model(estimator).trees
        sizes = [(tree.is_leaf.sum(), tree.topology.depth.max()) for tree in trees]
    else:
        sizes = [
            (member.get_n_leaves(), member.get_depth())
            for member in getattr(estimator, "estimators_", [estimator])
            if hasattr(member, "get_depth")
        ]
    if not sizes:
        return {}
    mean_leaves, mean_depth = np.mean(sizes, axis=0).tolist()
    return {"leaves": mean_leaves, "depth": mean_depth}
