"""One fully grown tree against scikit-learn's, which has one thread.

Run: python benchmarks/trees.py [--tables NAME ...]

Both get the same matrix, with categories as ordinal codes. The frame column gives Sapwood the
pandas frame instead, so that it splits categories into subsets. A ratio is the peer's time over
Sapwood's.
"""

import argparse
import tracemalloc
from functools import partial

from peers import build_estimator
from tables import Dataset, load_public_datasets, make_continuous_dataset
from timing import print_table, time_call

import sapwood


def compare_fit_times(dataset: Dataset, **params) -> dict:
    X_train = dataset.matrix[dataset.train]
    y_train = dataset.y[dataset.train]
    X_test = dataset.matrix[dataset.test]
    peer = build_estimator("scikit-learn", "DecisionTree", dataset.is_regression, **params)
    peer_seconds = time_call(partial(peer.fit, X_train, y_train)).seconds
    tree = build_estimator("Sapwood", "DecisionTree", dataset.is_regression, **params)

    def measure_speedup(X, n_jobs: int) -> float:
        fit = partial(tree.set_params(n_jobs=n_jobs).fit, X, y_train)
        return peer_seconds / time_call(fit, warm_up=True).seconds

    frame_speedup = measure_speedup(dataset.frame[dataset.train], 2)
    return {
        "table": " ".join([dataset.name, *params.values()]),
        "scikit-learn, ms": peer_seconds * 1e3,
        "1 thread ×": measure_speedup(X_train, 1),
        "2 threads ×": measure_speedup(X_train, 2),
        "frame, 2 threads ×": frame_speedup,
        "score": f"{dataset.score_predictions(tree.predict(X_test)):.3f}",
        "scikit-learn score": f"{dataset.score_predictions(peer.predict(X_test)):.3f}",
    }


def measure_scaling(row_count: int) -> dict:
    dataset = make_continuous_dataset(row_count, 10, 10)
    X = dataset.matrix[dataset.train]
    fit = partial(sapwood.DecisionTreeClassifier(n_jobs=1).fit, X, dataset.y[dataset.train])
    seconds = time_call(fit).seconds
    tracemalloc.start()
    fit()
    _, max_allocated_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return {
        "table": dataset.name,
        "1 thread, ms": seconds * 1e3,
        "peak allocated / input": max_allocated_bytes / X.nbytes,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="*")
    names = parser.parse_args().tables
    if rows := [compare_fit_times(dataset) for dataset in load_public_datasets(names)]:
        print_table("Public tables", rows)
    if not names:
        dataset = make_continuous_dataset(200_000, 10, 10)
        rows = [compare_fit_times(dataset, criterion=name) for name in ("gini", "entropy")]
        print_table("Continuous", rows)
        print_table("Scaling with rows", [measure_scaling(count) for count in (200_000, 2_000_000)])


if __name__ == "__main__":
    main()
