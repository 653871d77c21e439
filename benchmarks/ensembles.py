"""Fit times of exact boosting, bagging and the other ensembles, against scikit-learn's.

Both libraries get the same numeric matrix, default parameters and one thread.
"""

import argparse

import numpy as np
from sklearn import ensemble as sklearn_ensemble
from sklearn import tree as sklearn_tree
from tables import Dataset, load_public_datasets
from timing import print_table, time_call

import sapwood

FAMILIES = (
    "GradientBoosting",
    "Bagging",
    "AdaBoost",
    "ExtraTree",
    "ExtraTrees",
    "IsolationForest",
    "RandomTreesEmbedding",
)
UNSUPERVISED = ("IsolationForest", "RandomTreesEmbedding")
DEFAULT_TABLES = ["adult", "bank_marketing", "california_housing", "diamonds", "higgs_7k", "spam"]


def describe_quality(name: str, model, dataset: Dataset) -> str:
    """Return the test score, the mean anomaly score, or the number of output columns."""
    X_test = dataset.matrix[dataset.test]
    if name == "IsolationForest":
        return f"{-model.score_samples(X_test).mean():.4f}"
    if name == "RandomTreesEmbedding":
        return str(model.transform(X_test).shape[1])
    return f"{dataset.score_predictions(model.predict(X_test)):.4f}"


def compare_fits(family: str, method: str, dataset: Dataset) -> dict:
    """Return one row of the table of `family`."""
    suffix = "Regressor" if dataset.is_regression else "Classifier"
    name = family if family in UNSUPERVISED else family + suffix
    sklearn_module = sklearn_tree if family == "ExtraTree" else sklearn_ensemble
    own = getattr(sapwood, name)(random_state=0, n_jobs=1)
    peer = getattr(sklearn_module, name)(random_state=0)
    X = dataset.matrix[dataset.train]
    y = dataset.y[dataset.train]
    own_seconds = time_call(lambda: getattr(own, method)(X, y), 0.3, warm_up=True).seconds
    peer_budget = 0.3 if own_seconds < 0.05 else 0
    peer_seconds = time_call(lambda: getattr(peer, method)(X, y), peer_budget).seconds
    return {
        "table": dataset.name,
        "Sapwood ms": own_seconds * 1000,
        "scikit-learn ms": peer_seconds * 1000,
        "speed ×": peer_seconds / own_seconds,
        "Sapwood score": describe_quality(name, own, dataset),
        "scikit-learn score": describe_quality(name, peer, dataset),
    }


def fill_missing(dataset: Dataset) -> Dataset:
    """Return `dataset` without NaN, which scikit-learn's boosting refuses."""
    return dataset._replace(matrix=np.nan_to_num(dataset.matrix, nan=-1.0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=DEFAULT_TABLES, help='names, or "untuned"')
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=FAMILIES)
    arguments = parser.parse_args()
    datasets = list(map(fill_missing, load_public_datasets(arguments.tables)))
    for family in arguments.families:
        # scikit-learn's embedding transforms the training rows even in `fit`.
        for method in ("fit", "fit_transform") if family == "RandomTreesEmbedding" else ("fit",):
            rows = [
                compare_fits(family, method, dataset)
                for dataset in datasets
                if dataset.is_regression or family != "AdaBoost"  # criteria.py has the classifier
            ]
            if rows:
                print_table(f"{family}.{method}", rows)


if __name__ == "__main__":
    main()
