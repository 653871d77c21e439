"""Time C4.5 against J48's build, and a prune="cv" fit against one unpruned scikit-learn fit.

Run: python benchmarks/c45.py [--rows 2000] [--jobs 1]
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from classic_peers import Job, has_j48, run_j48
from peers import build_estimator
from tables import DATA_DIRECTORY, load_public_datasets
from timing import print_table, time_call

import sapwood

C45_TABLES = ["adult", "flights"]
PRUNING_TABLES = [
    *("adult", "bank_marketing", "california_housing", "covertype_93k", "diamonds"),
    *("flights", "higgs_7k", "letter", "mnist_10k", "spam"),
]


def time_fit(estimator, X, y) -> float:
    estimator.fit(X[:2000], y[:2000])  # compile the kernels
    return time_call(partial(estimator.fit, X, y)).seconds


def compare_with_j48(max_rows: int | None, n_jobs: int | None) -> None:
    """Time Sapwood's entire fit, and J48's build alone: the faster of two in one Java process."""
    rows = []
    for dataset in load_public_datasets(C45_TABLES):
        X = dataset.frame[:max_rows]
        y = dataset.y[:max_rows]
        tree = sapwood.C45Classifier(n_jobs=n_jobs)
        seconds = time_fit(tree, X, y)
        frame = X.assign(target=pd.Categorical(y))
        job = Job(frame, frame[:1])
        j48 = min(run_j48([job, job]), key=lambda result: result.seconds)
        rows.append(
            {
                "table": dataset.name,
                "rows": f"{len(y):,}",
                "Sapwood ms": 1e3 * seconds,
                "J48 ×": j48.seconds / seconds,
                "leaves": f"{tree.get_n_leaves():,}",
                "J48 leaves": f"{j48.leaf_count:,}",
            }
        )
    print_table("C4.5", rows)


def compare_with_sklearn(max_rows: int | None, n_jobs: int | None) -> None:
    """Time both libraries on the same matrix, with categories as ordinal codes."""
    rows = []
    for dataset in load_public_datasets(PRUNING_TABLES):
        X = dataset.matrix[dataset.train][:max_rows]
        y = dataset.y[dataset.train][:max_rows]
        tree = build_estimator("Sapwood", "DecisionTree", dataset.is_regression, prune="cv")
        tree.set_params(n_jobs=n_jobs, random_state=None)
        peer = build_estimator("scikit-learn", "DecisionTree", dataset.is_regression)
        seconds = time_fit(tree, X, y)
        row = {
            "table": dataset.name,
            "rows": f"{len(y):,}",
            "Sapwood ms": 1e3 * seconds,
            "scikit-learn ×": time_fit(peer, X.astype(np.float32), y) / seconds,
        }
        for library, estimator in (("Sapwood", tree), ("scikit-learn", peer)):
            score = dataset.score_predictions(estimator.predict(dataset.matrix[dataset.test]))
            row[f"{library} leaves"] = f"{estimator.get_n_leaves():,}"
            row[f"{library} score"] = f"{score:.3f}"
        rows.append(row)
    print_table("Pruning by cross-validation", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="the maximum number of rows of each table")
    parser.add_argument("--jobs", type=int, help="Sapwood's threads; all cores by default")
    arguments = parser.parse_args()
    if not DATA_DIRECTORY.exists():
        parser.exit(message="Skipping: ../shared/data is absent.\n")
    if has_j48():
        compare_with_j48(arguments.rows, arguments.jobs)
    else:
        print("Skipping J48: it is not installed.")
    compare_with_sklearn(arguments.rows, arguments.jobs)


if __name__ == "__main__":
    main()
