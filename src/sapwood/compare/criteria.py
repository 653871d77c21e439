"""Paired cross-validation of one estimator under several split criteria."""

from collections.abc import Sequence
from itertools import combinations
from numbers import Real
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from sapwood.base.estimator import Estimator, draw_seed
from sapwood.compare.comparison import Comparison, PairedComparison
from sapwood.compare.dataset import Dataset, prepare_dataset
from sapwood.compare.trials import clone_with_criterion, clone_with_seed, run_trials
from sapwood.criteria.registry import TaskName, get_default_criterion, list_criteria
from sapwood.data.table import Table
from sapwood.ensemble.base_ensemble import generate_tree_seeds
from sapwood.evaluation.folds import Fold, iter_repeated_folds
from sapwood.evaluation.intervals import compute_mean_interval
from sapwood.tree.cart import DecisionTreeClassifier, DecisionTreeRegressor
from sapwood.utils.parallel_map import map_parallel
from sapwood.utils.threads import MAX_THREADS, resolve_thread_count
from sapwood.utils.typing import MatrixLike, RandomStateLike, TargetLike, WeightLike
from sapwood.utils.validation import check_choice, check_integer

MAX_REPEATS = 1000
MAX_ROWS = 2**31 - 1
# The valid values of `metric`. The first is the default.
CLASS_METRICS = ("f_score", "accuracy", "log_loss")
VALUE_METRICS = ("rmse", "mae", "r2")


class FoldResult(NamedTuple):
    """The measurements of all criteria on one fold."""

    metrics: list[dict[str, float]]  # by criterion
    equal_prediction_counts: list[int]  # by pair of criteria


def compare_criteria(
    X: MatrixLike | Table,
    y: TargetLike,
    estimator: BaseEstimator | None = None,
    *,
    criteria: Sequence[str] | None = None,
    metric: str | None = None,
    folds: int = 5,
    repeats: int = 3,
    confidence: float = 0.95,
    max_rows: int | None = None,
    sample_weight: WeightLike | None = None,
    random_state: RandomStateLike = 0,
    n_jobs: int | None = 1,
) -> Comparison:
    """Cross-validate an estimator under each criterion on the same folds, and test the differences.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        The features.
    y : array-like of shape (n_samples,)
        The target.
    estimator : estimator, default=None
        Any estimator that has a `criterion` parameter, or wraps one that does. It is not modified.
        The default is an unpruned tree, for the task that `y` suggests.
    criteria : sequence of str, default=None
        Two or more criteria. The default is every criterion of the task that the estimator and `y`
        allow: "gini", "entropy" and "gain_ratio"; or "squared_error", "absolute_error" and, if `y`
        has no negative value, "poisson".
    metric : {"f_score", "accuracy", "log_loss", "rmse", "mae", "r2"}, default=None
        The metric that decides the verdict. The default is "f_score", the macro-averaged F1 score,
        for classification, and "rmse" for regression.
    folds : int, default=5
        The number of stratified folds.
    repeats : int, default=3
        The number of times that cross-validation is repeated with different folds.
    confidence : float, default=0.95
        The confidence level. If no criterion is better, the verdict names one with a probability
        of at most about `1 - confidence`.
    max_rows : int, default=None
        If `X` has more rows, use a random sample of this size.
    sample_weight : array-like of shape (n_samples,), default=None
        The weights for both fitting and scoring. Rows of zero weight are dropped.
    random_state : int, RandomState instance or None, default=0
        The seed of the folds and the estimators. Within a fold, all criteria share a seed.
    n_jobs : int or None, default=1
        The number of folds that run at once; None or -1 for one on each core. Only fit times
        depend on it, and they are comparable only with 1.

    Returns
    -------
    Comparison
        The verdict, the metrics of each fold, and an estimator for each criterion.

    Raises
    ------
    ValueError
        If `estimator` has no criterion, `y` is constant or has several columns, or an option is
        out of range.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sapwood import compare_criteria
    >>> X, y = load_iris(return_X_y=True)
    >>> result = compare_criteria(X, y, criteria=["gini", "entropy"], repeats=1)
    >>> result.verdict
    'No detectable difference in F-score between gini and entropy: ...'
    >>> result.models["entropy"].criterion
    'entropy'
    """
    check_integer("repeats", repeats, 1, MAX_REPEATS)
    if n_jobs not in (None, -1):
        check_integer("n_jobs", n_jobs, 1, MAX_THREADS)
    n_threads = resolve_thread_count(n_jobs)
    if not (isinstance(confidence, Real) and 0 < float(confidence) < 1):
        raise ValueError(f"confidence must lie between 0 and 1, such as 0.95; got {confidence!r}.")
    if estimator is None:
        estimator = create_default_estimator(y)
    if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
        raise ValueError(
            f"estimator must be a model such as DecisionTreeClassifier(); got {estimator!r}."
        )
    task: TaskName = "classification" if is_classifier(estimator) else "regression"
    valid_metrics = CLASS_METRICS if task == "classification" else VALUE_METRICS
    if metric is None:
        metric = valid_metrics[0]
    check_choice("metric", metric, valid_metrics)

    template = clone_with_criterion(estimator, get_default_criterion(task).name)
    dataset = prepare_dataset(template, X, y, sample_weight)
    seed = draw_seed(random_state)
    if max_rows is not None:
        dataset = dataset.sample_rows(check_integer("max_rows", max_rows, 2, MAX_ROWS), seed)
    if dataset.y_true.min() == dataset.y_true.max():
        raise ValueError("y has only one value, so every criterion gives the same tree.")
    n_groups = len(np.unique(dataset.groups))
    check_integer(f"With {n_groups:,} rows, folds", folds, 2, n_groups)
    names = _list_default_criteria(template, task, dataset) if criteria is None else tuple(criteria)
    if isinstance(criteria, str) or len(set(names)) < max(2, len(names)):
        raise ValueError(f"criteria must name two or more different criteria; got {criteria!r}.")

    candidates = [clone_with_criterion(template, name) for name in names]
    # Fitting on all rows comes first, so that the timed fits include no compilation.
    models = {
        name: dataset.fit_estimator(clone_with_seed(candidate, seed, overwrite=False))
        for name, candidate in zip(names, candidates, strict=True)
    }
    if metric == "log_loss" and not hasattr(models[names[0]], "predict_proba"):
        raise ValueError(f"metric='log_loss' needs predict_proba, which {estimator!r} lacks.")

    results = _evaluate_folds(candidates, dataset, folds, repeats, seed, n_threads)
    by_fold = {
        name: np.array([[metrics[name] for metrics in result.metrics] for result in results]).T
        for name in results[0].metrics[0]
    }
    equal_counts = np.sum([result.equal_prediction_counts for result in results], axis=0)
    agreements = equal_counts / (len(dataset) * repeats)
    pairs = _compare_pairs(names, by_fold, agreements, len(dataset), folds, confidence)
    return Comparison(
        names, metric, confidence, len(dataset), folds, repeats, by_fold, pairs, models
    )


def create_default_estimator(y: TargetLike) -> DecisionTreeClassifier | DecisionTreeRegressor:
    """Create a tree for the task that the commands would infer from `y`."""
    import polars as pl

    from sapwood.files.roles import infer_task

    values = np.asarray(y)
    if values.dtype.kind in "fiu" and values.size and np.isfinite(values).all():
        target_name = str(getattr(y, "name", None) or "")
        task, _ = infer_task(pl.Series(target_name, values.ravel()))
        if task == "regression":
            return DecisionTreeRegressor()
    return DecisionTreeClassifier()


def _list_default_criteria(
    estimator: BaseEstimator, task: TaskName, dataset: Dataset
) -> tuple[str, ...]:
    """List the criteria of `task` that are valid for `estimator` and the target."""
    components = [estimator, *estimator.get_params().values()]
    supports_gain_ratio = any(isinstance(component, Estimator) for component in components)
    is_nonnegative = dataset.y_true.min() >= 0
    return tuple(
        criterion.name
        for criterion in list_criteria(task)
        if (supports_gain_ratio or not criterion.uses_gain_ratio)
        and (is_nonnegative or not criterion.requires_nonnegative_targets)
    )


def _evaluate_folds(
    candidates: Sequence[BaseEstimator],
    dataset: Dataset,
    n_folds: int,
    n_repeats: int,
    seed: int,
    n_threads: int,
) -> list[FoldResult]:
    """Run every candidate on every fold."""

    def evaluate_fold(task: tuple[Fold, int]) -> FoldResult:
        trials = run_trials(candidates, dataset, *task)
        equal_counts = [
            int(np.isclose(first.y_pred, second.y_pred, rtol=1e-12, atol=0).sum())
            for first, second in combinations(trials, 2)
        ]
        return FoldResult([trial.metrics for trial in trials], equal_counts)

    seeds = generate_tree_seeds(seed, n_repeats + n_folds * n_repeats).tolist()
    shuffle_seeds = seeds[:n_repeats]
    estimator_seeds = seeds[n_repeats:]
    folds = iter_repeated_folds(dataset.groups, dataset.strata, n_folds, shuffle_seeds)
    tasks = list(zip(folds, estimator_seeds, strict=True))
    return list(map_parallel(evaluate_fold, tasks, n_threads, "Comparing criteria"))


def _compare_pairs(
    criteria: Sequence[str],
    by_fold: dict[str, np.ndarray],
    agreements: np.ndarray,
    n_rows: int,
    n_folds: int,
    confidence: float,
) -> list[PairedComparison]:
    """Compute the interval of each metric's difference, for each pair of criteria."""
    index_pairs = list(combinations(range(len(criteria)), 2))
    # Discrete metrics move by one test row or one node. The others are limited by rounding.
    row_fraction = n_folds / n_rows
    resolutions = {"f_score": row_fraction, "accuracy": row_fraction, "leaves": 1.0, "depth": 1.0}
    pairs = []
    for (first, second), agreement in zip(index_pairs, agreements.tolist(), strict=True):
        differences = {
            name: compute_mean_interval(
                values[first] - values[second],
                n_folds,
                confidence,
                n_comparisons=len(index_pairs),
                resolution=resolutions.get(name, 1e-9 * np.abs(values).max()),
            )
            for name, values in by_fold.items()
        }
        pairs.append(PairedComparison(criteria[first], criteria[second], differences, agreement))
    return pairs
