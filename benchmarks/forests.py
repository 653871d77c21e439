"""Forests, AdaBoost and SHAP against scikit-learn, oneDAL, YDF and shap, on two threads.

Run: python benchmarks/forests.py [forests latency adaboost shap size] [--tables NAME ...]

Every library gets the same matrix, with categories as ordinal codes, and grows full trees on
bootstrap samples with the same `max_features`. A ratio is the peer's time over Sapwood's.
"""

import argparse
import gc
import math
import pickle
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from peers import THREAD_COUNT, build_estimator
from tables import Dataset, load_public_datasets, make_continuous_dataset
from timing import print_table, time_call

import sapwood

PEERS = ("scikit-learn", "oneDAL", "YDF")
SAMPLE_TABLES = ["adult", "california_housing", "letter"]  # for all sections but the first


class Adapter(NamedTuple):
    """One library's forest on one dataset."""

    fit: Callable[[slice], Any]  # takes the training rows
    predict: Callable[[Any], np.ndarray]  # takes the fitted model, and predicts the test set


def build_forest(library: str, dataset: Dataset, tree_count: int, **params):
    return build_estimator(library, "RandomForest", dataset.is_regression, tree_count, **params)


def fit_estimator(estimator, dataset: Dataset, max_rows: int | None = None):
    X = dataset.matrix[dataset.train][:max_rows]
    return estimator.fit(X, dataset.y[dataset.train][:max_rows])


def build_adapter(library: str, dataset: Dataset, tree_count: int) -> Adapter:
    if library == "YDF":
        return build_ydf_adapter(dataset, tree_count)
    X = dataset.matrix
    if library == "oneDAL":  # it rejects missing values, so they become the smallest value
        X = np.where(np.isnan(X), np.nanmin(X, axis=0) - 1, X)
    return Adapter(
        lambda rows: build_forest(library, dataset, tree_count).fit(X[rows], dataset.y[rows]),
        lambda forest: forest.predict(X[dataset.test]),
    )


def build_ydf_adapter(dataset: Dataset, tree_count: int) -> Adapter:
    import ydf

    ydf.verbose(0)
    features = {f"x{index}": x.astype(np.float32) for index, x in enumerate(dataset.matrix.T)}
    test_features = {name: column[dataset.test] for name, column in features.items()}
    columns = features | {"y": dataset.y}
    max_features = len(features) if dataset.is_regression else math.isqrt(len(features))
    learner = ydf.RandomForestLearner(
        label="y",
        task=ydf.Task.REGRESSION if dataset.is_regression else ydf.Task.CLASSIFICATION,
        num_trees=tree_count,
        max_depth=-1,
        min_examples=1,
        num_candidate_attributes=max_features,
        winner_take_all=False,
        compute_oob_performances=False,
        num_threads=THREAD_COUNT,
    )

    def fit_rows(rows: slice):
        return learner.train({name: column[rows] for name, column in columns.items()})

    def predict_test_set(model) -> np.ndarray:
        outputs = model.predict(test_features, num_threads=THREAD_COUNT)
        if dataset.is_regression:
            return outputs
        class_indices = outputs.argmax(axis=1) if outputs.ndim == 2 else (outputs > 0.5).astype(int)
        return np.array(model.label_classes(), int)[class_indices]

    return Adapter(fit_rows, predict_test_set)


def compute_ratios(seconds_by_library: dict[str, float]) -> dict[str, float]:
    sapwood_seconds = seconds_by_library["Sapwood"]
    ratios = {
        f"{library} ×": seconds / sapwood_seconds
        for library, seconds in seconds_by_library.items()
        if library != "Sapwood"
    }
    return {"Sapwood ms": 1e3 * sapwood_seconds, **ratios, "fastest peer ×": min(ratios.values())}


def compare_forests(datasets: list[Dataset], arguments: argparse.Namespace) -> None:
    fit_rows = []
    predict_rows = []
    for dataset in datasets:
        fit_seconds = {}
        predict_seconds = {}
        scores = {}
        for library in ("Sapwood", *arguments.peers):
            fit, predict = build_adapter(library, dataset, arguments.trees)
            if library == "Sapwood":  # compile the kernels
                predict(fit(slice(2000)))
            fit_seconds[library], model = time_call(partial(fit, dataset.train))
            # Several libraries convert a model to another layout on its first use.
            timing = time_call(partial(predict, model), 0.2, warm_up=True)
            predict_seconds[library] = timing.seconds
            scores[f"{library} score"] = f"{dataset.score_predictions(timing.result):.4f}"
        fit_rows.append({"table": dataset.name, **compute_ratios(fit_seconds), **scores})
        predict_rows.append({"table": dataset.name, **compute_ratios(predict_seconds)})
    print_table(f"Fitting {arguments.trees} trees", fit_rows)
    print_table(f"Predicting the test rows with {arguments.trees} trees", predict_rows)


def time_one_row(library: str, kind: str, dataset: Dataset) -> float:
    estimator = build_estimator(library, kind, dataset.is_regression)
    fit_estimator(estimator, dataset, 10_000)
    estimator.n_jobs = None  # scikit-learn is faster on one row without its threads
    return time_call(partial(estimator.predict, dataset.matrix[-1:]), 0.2, warm_up=True).seconds


def compare_latency(datasets: list[Dataset], arguments: argparse.Namespace) -> None:
    rows = []
    for dataset in datasets:
        row = {"table": dataset.name}
        for label, kind in (("100 trees", "RandomForest"), ("one tree", "DecisionTree")):
            seconds = time_one_row("Sapwood", kind, dataset)
            row[f"{label} µs"] = 1e6 * seconds
            row[f"{label} ×"] = time_one_row("scikit-learn", kind, dataset) / seconds
        rows.append(row)
    print_table("Predicting one row, against scikit-learn (10,000 training rows)", rows)


def compare_adaboost(datasets: list[Dataset], arguments: argparse.Namespace) -> None:
    rows = []
    for dataset in datasets:
        if dataset.is_regression:
            continue
        # scikit-learn's AdaBoost rejects missing values.
        dataset = dataset._replace(matrix=np.nan_to_num(dataset.matrix, nan=-1))
        seconds = {}
        scores = {}
        for library in ("Sapwood", "scikit-learn"):
            estimator = build_estimator(library, "AdaBoost", False, 50)
            if library == "Sapwood":  # compile the kernels
                fit_estimator(estimator, dataset, 2000)
            seconds[library] = time_call(partial(fit_estimator, estimator, dataset)).seconds
            predictions = estimator.predict(dataset.matrix[dataset.test])
            scores[f"{library} score"] = f"{dataset.score_predictions(predictions):.4f}"
        rows.append(
            {
                "table": dataset.name,
                "Sapwood ms": 1e3 * seconds["Sapwood"],
                "scikit-learn ×": seconds["scikit-learn"] / seconds["Sapwood"],
                **scores,
            }
        )
    if rows:
        print_table("Fitting AdaBoost, 50 stumps", rows)


def to_shap_model(forest) -> dict:
    trees = [
        {
            "children_left": tree.children_left,
            "children_right": tree.children_right,
            "children_default": np.where(
                tree.missing_go_to_left, tree.children_left, tree.children_right
            ),
            "features": tree.feature,
            "thresholds": tree.threshold,
            "values": tree.value[:, 0] / len(forest),
            "node_sample_weight": tree.weighted_n_node_samples,
        }
        for tree in (member.tree_ for member in forest)
    ]
    return {"trees": trees}


def compare_shap(datasets: list[Dataset], arguments: argparse.Namespace) -> None:
    from shap import TreeExplainer

    rows = []
    for dataset in datasets:
        for depth, row_count in ((6, 2000), (None, 64)):
            forest = fit_estimator(build_forest("Sapwood", dataset, 10, max_depth=depth), dataset)
            X = dataset.matrix[-row_count:]
            explainer = TreeExplainer(to_shap_model(forest))
            peer = time_call(partial(explainer.shap_values, X, check_additivity=False))
            explain = partial(sapwood.shap_values, forest, X)
            seconds, values = time_call(explain, warm_up=True)
            forest.set_params(n_jobs=1)
            single_thread_seconds = time_call(explain).seconds
            rows.append(
                {
                    "table": f"{dataset.name}, depth {depth or 'full'}, {len(X):,} rows",
                    "Sapwood ms": 1e3 * seconds,
                    "shap ×": peer.seconds / seconds,
                    "on one thread ×": peer.seconds / single_thread_seconds,
                    "largest difference": f"{np.abs(values - peer.result).max():.0e}",
                }
            )
    print_table("SHAP values of the same 10 trees (shap uses one thread)", rows)


def get_traced_bytes() -> int:
    gc.collect()
    return tracemalloc.get_traced_memory()[0]


def compare_model_sizes(datasets: list[Dataset], arguments: argparse.Namespace) -> None:
    rows = []
    for dataset in datasets:
        first_row = dataset.matrix[:1]
        fit_estimator(build_forest("Sapwood", dataset, 2), dataset, 2000).predict(first_row)
        tracemalloc.start()
        forest = fit_estimator(build_forest("Sapwood", dataset, arguments.trees), dataset)
        fitted_bytes = get_traced_bytes()
        forest.predict(first_row)
        packed_bytes = get_traced_bytes()
        tracemalloc.stop()
        # tracemalloc does not see scikit-learn's nodes, but its pickle holds the same arrays.
        peer = fit_estimator(build_forest("scikit-learn", dataset, arguments.trees), dataset)
        peer_bytes = len(pickle.dumps(peer))
        with TemporaryDirectory() as directory:
            path = Path(directory, "forest.sapwood")
            sapwood.save(forest, path)
            file_bytes = path.stat().st_size
        rows.append(
            {
                "table": dataset.name,
                "scikit-learn MB": peer_bytes / 1e6,
                "fitted ×": peer_bytes / fitted_bytes,
                "after predicting ×": peer_bytes / packed_bytes,
                "file ×": peer_bytes / file_bytes,
            }
        )
    print_table(f"Size of {arguments.trees} trees: scikit-learn's over Sapwood's", rows)


def main() -> None:
    sections = {
        "forests": compare_forests,
        "latency": compare_latency,
        "adaboost": compare_adaboost,
        "shap": compare_shap,
        "size": compare_model_sizes,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", choices=sections, help="default: all")
    parser.add_argument("--tables", nargs="+", help="names of public tables, untuned or continuous")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--trees", type=int, default=20)
    arguments = parser.parse_args()
    datasets = list(load_public_datasets(arguments.tables))
    if not arguments.tables or "continuous" in arguments.tables:
        datasets.append(make_continuous_dataset(100_000, 28, 14, 0.05))
    if arguments.tables and len(datasets) < len(set(arguments.tables)):
        parser.error("--tables must be names from ../shared/data, untuned or continuous")
    sample = [dataset for dataset in datasets if dataset.name in SAMPLE_TABLES] or datasets
    warnings.simplefilter("ignore", UserWarning)
    for name in arguments.sections or sections:
        uses_all_datasets = arguments.tables or name == "forests"
        sections[name](datasets if uses_all_datasets else sample, arguments)


if __name__ == "__main__":
    main()
