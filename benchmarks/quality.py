"""Held-out AUC, log loss and R² of each estimator at its defaults, beside its peers.

Run: python benchmarks/quality.py [--tables Caravan ames] [--models forest boosting] [--splits 5]

The gap is Sapwood's AUC or R² minus the better peer's, with the standard error over the splits.
scikit-learn's trees get text as ordinal codes. It has no self-pruning tree, so the peer of
prune="cv" is a tree of six leaves.
"""

import argparse
import warnings
from collections import defaultdict

import lightgbm
import numpy as np
import pandas as pd
from quality_tables import TABLES, Dataset, TableSpec, load_dataset, split_dataset
from sklearn import ensemble, metrics, tree
from sklearn.impute import SimpleImputer
from threadpoolctl import threadpool_limits
from timing import print_header, print_row

import sapwood

ESTIMATOR_PREFIXES = {
    "tree": "DecisionTree",
    "pruned": "DecisionTree",
    "forest": "RandomForest",
    "extra": "ExtraTrees",
    "adaboost": "AdaBoost",
    "boosting": "HistGradientBoosting",
}
LIBRARIES = ("Sapwood", "scikit-learn", "LightGBM")
MAX_GAP = 0.02
MAX_SKLEARN_CATEGORIES = 255
PEER_LEAF_COUNT = 6


def build_estimators(model: str, is_regression: bool, seed: int) -> dict:
    """Return each library's estimator of the kind `model`, on one thread."""
    task = "Regressor" if is_regression else "Classifier"
    class_name = ESTIMATOR_PREFIXES[model] + task
    sklearn_module = tree if class_name.startswith("DecisionTree") else ensemble
    estimators = {
        "Sapwood": getattr(sapwood, class_name)(random_state=seed),
        "scikit-learn": getattr(sklearn_module, class_name)(random_state=seed),
    }
    if model == "pruned":
        estimators["Sapwood"].set_params(prune="cv")
        estimators["scikit-learn"].set_params(max_leaf_nodes=PEER_LEAF_COUNT)
    if model == "boosting":
        estimators["LightGBM"] = getattr(lightgbm, f"LGBM{task}")(random_state=seed, verbose=-1)
    for estimator in estimators.values():
        if "n_jobs" in estimator.get_params():
            estimator.set_params(n_jobs=1)
    return estimators


def encode_categories(X: pd.DataFrame, max_categories: int) -> pd.DataFrame:
    """Replace each column of more than `max_categories` categories with its ordinal codes."""
    codes = {
        name: column.cat.codes.where(column.notna())
        for name, column in X.select_dtypes("category").items()
        if len(column.cat.categories) > max_categories
    }
    return X.assign(**codes)


def encode_for_sklearn(model: str, X_train: pd.DataFrame, X_test: pd.DataFrame) -> tuple:
    """Return the training and test features in a form that scikit-learn's `model` accepts."""
    max_categories = MAX_SKLEARN_CATEGORIES if model == "boosting" else 0
    X_train = encode_categories(X_train, max_categories)
    X_test = encode_categories(X_test, max_categories)
    if model == "adaboost":
        imputer = SimpleImputer(strategy="median").fit(X_train)
        return imputer.transform(X_train), imputer.transform(X_test)
    return X_train, X_test


def score_estimator(estimator, X: pd.DataFrame, test: Dataset, is_regression: bool) -> tuple:
    """Return R² and NaN for a regressor; macro-averaged AUC and log loss for a classifier."""
    weights = test.sample_weight
    if is_regression:
        return metrics.r2_score(test.y, estimator.predict(X), sample_weight=weights), np.nan
    probabilities = estimator.predict_proba(X)
    indicators = np.eye(probabilities.shape[1])[test.y]
    auc = metrics.roc_auc_score(indicators, probabilities, sample_weight=weights)
    return auc, metrics.log_loss(test.y, probabilities, sample_weight=weights)


def evaluate_model(model: str, spec: TableSpec, splits: list) -> dict[str, np.ndarray]:
    """Return, for each library, an array of (score, log loss) with a row for each split."""
    scores = defaultdict(list)
    for seed, (train, test) in enumerate(splits):
        for library, estimator in build_estimators(model, spec.is_regression, seed).items():
            X_train, X_test = train.X, test.X
            if library == "scikit-learn":
                X_train, X_test = encode_for_sklearn(model, X_train, X_test)
            estimator.fit(X_train, train.y, sample_weight=train.sample_weight)
            scores[library].append(score_estimator(estimator, X_test, test, spec.is_regression))
    return {library: np.array(rows) for library, rows in scores.items()}


def format_scores(scores: np.ndarray | None) -> str:
    """Format the mean score, and the mean log loss in parentheses if there is one."""
    if scores is None:
        return ""
    score, log_loss = scores.mean(axis=0)
    return f"{score:.3f}" if np.isnan(log_loss) else f"{score:.3f} ({log_loss:.3f})"


def format_gap(scores: dict[str, np.ndarray]) -> str:
    """Format Sapwood's score minus the better peer's, marked if it is below -MAX_GAP."""
    peer_scores = [rows[:, 0] for library, rows in scores.items() if library != "Sapwood"]
    gaps = pd.Series(scores["Sapwood"][:, 0] - max(peer_scores, key=np.mean))
    text = f"{gaps.mean():+.3f} ± {gaps.sem():.3f}"
    return f"**{text} behind**" if gaps.mean() < -MAX_GAP else text


def print_table_results(spec: TableSpec, models: list[str], split_count: int | None) -> None:
    """Print a row for each of `models` that supports the task of `spec`."""
    try:
        dataset = load_dataset(spec)
    except FileNotFoundError as error:
        warnings.warn(f"Skipping {spec.name}: {error}", stacklevel=1)
        return
    splits = list(split_dataset(spec, dataset, split_count))
    metric = "R²" if spec.is_regression else "AUC (log loss)"
    for model in models:
        if model == "adaboost" and spec.is_regression:
            continue
        scores = evaluate_model(model, spec, splits)
        cells = [format_scores(scores.get(library)) for library in LIBRARIES]
        print_row([spec.name, spec.traits, model, metric, *cells, format_gap(scores)])


def main() -> None:
    """Print a Markdown table with a row for each table and model."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument(
        "--models", nargs="+", choices=ESTIMATOR_PREFIXES, default=list(ESTIMATOR_PREFIXES)
    )
    parser.add_argument("--splits", type=int, help="default: 2 to 8, more for smaller tables")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", sapwood.UnseenCategoryWarning)
    print_header(("table", "traits", "model", "metric", *LIBRARIES, "gap"))
    with threadpool_limits(1):
        for name in arguments.tables:
            print_table_results(TABLES[name], arguments.models, arguments.splits)


if __name__ == "__main__":
    main()
