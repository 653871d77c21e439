"""Quantile forests against the quantile-forest package, and the coverage of 90% intervals.

Usage: python benchmarks/quantiles.py [--trees N] [--jobs N] [--coverage] [TABLE ...]
"""

import argparse
from functools import partial

import numpy as np
from sklearn.metrics import mean_pinball_loss
from tables import Dataset, load_public_datasets
from timing import print_table, time_call

import sapwood

QUANTILES = [0.05, 0.5, 0.95]
MAX_PEER_ROWS = 20_000  # training rows; the peer takes minutes on more
LEAF_SIZES = (1, 5)


def compute_pinball_loss(y: np.ndarray, predictions: np.ndarray) -> float:
    """Return the mean pinball loss over QUANTILES."""
    losses = [
        mean_pinball_loss(y, column, alpha=quantile)
        for quantile, column in zip(QUANTILES, predictions.T, strict=True)
    ]
    return float(np.mean(losses))


def format_coverage(y: np.ndarray, bounds: np.ndarray) -> str:
    """Format the fraction of `y` between the first and the last column of `bounds`."""
    return f"{np.mean((bounds[:, 0] <= y) & (y <= bounds[:, -1])):.1%}"


def compare_with_peer(dataset: Dataset, **parameters: int) -> dict:
    """Time fit plus predict of both libraries, on the same matrix and with equal parameters."""
    from quantile_forest import RandomForestQuantileRegressor as PeerForest

    matrix = np.nan_to_num(dataset.matrix, nan=-1.0)  # the peer rejects missing values
    X = matrix[dataset.train][:MAX_PEER_ROWS]
    y = dataset.y[dataset.train][:MAX_PEER_ROWS]
    y_test = dataset.y[dataset.test]

    def fit_and_predict(forest_class: type) -> np.ndarray:
        forest = forest_class(random_state=0, **parameters).fit(X, y)
        return forest.predict(matrix[dataset.test], quantiles=QUANTILES)

    own = time_call(partial(fit_and_predict, sapwood.RandomForestQuantileRegressor), warm_up=True)
    peer = time_call(partial(fit_and_predict, PeerForest), 0)
    own_loss = compute_pinball_loss(y_test, own.result)
    peer_loss = compute_pinball_loss(y_test, peer.result)
    return {
        "table": dataset.name,
        "min_samples_leaf": parameters["min_samples_leaf"],
        "seconds": own.seconds,
        "speed ×": peer.seconds / own.seconds,
        "pinball loss against the peer's": f"{own_loss / peer_loss - 1:+.1%}",
        "coverage": format_coverage(y_test, own.result),
        "peer's coverage": format_coverage(y_test, peer.result),
    }


def measure_coverage(dataset: Dataset, n_estimators: int) -> dict:
    """Return each model's coverage, and its mean width in standard deviations of the target."""
    models = {
        "forest": sapwood.RandomForestQuantileRegressor(n_estimators, random_state=0),
        "forest, `min_samples_leaf=1`": sapwood.RandomForestQuantileRegressor(
            n_estimators, min_samples_leaf=1, random_state=0
        ),
        "tree": sapwood.DecisionTreeRegressor(prune="cv"),
        "unpruned tree": sapwood.DecisionTreeRegressor(),
        "absolute_error": sapwood.DecisionTreeRegressor(criterion="absolute_error", prune="cv"),
        "poisson": sapwood.DecisionTreeRegressor(criterion="poisson", prune="cv"),
    }
    row = {"table": dataset.name}
    y_test = dataset.y[dataset.test]
    for name, model in models.items():
        model.fit(dataset.frame[dataset.train], dataset.y[dataset.train])
        bounds = model.predict_interval(dataset.frame[dataset.test], 0.9)
        width = np.diff(bounds).mean() / y_test.std()
        row[name] = f"{format_coverage(y_test, bounds)} ({width:.2f})"
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["california_housing", "diamonds", "untuned"])
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--coverage", action="store_true", help="measure only coverage")
    options = parser.parse_args()
    datasets = [item for item in load_public_datasets(options.tables) if item.is_regression]
    if options.coverage:
        rows = [measure_coverage(dataset, options.trees) for dataset in datasets]
        print_table("Coverage of 90% intervals (mean width in standard deviations)", rows)
        return
    parameters = {"n_estimators": options.trees, "n_jobs": options.jobs}
    rows = [
        compare_with_peer(dataset, min_samples_leaf=leaf_size, **parameters)
        for dataset in datasets
        for leaf_size in LEAF_SIZES
    ]
    print_table("Fit plus predict, against quantile-forest", rows)


if __name__ == "__main__":
    main()
