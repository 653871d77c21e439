"""Every estimator and operation, on every shape and input format, against the fastest peer.

Run: python benchmarks/matrix.py [shapes] [sizes] [huge] [--tables …] [--models …] [--jobs …]

A ratio is the fastest peer's time over Sapwood's, among the peers that support the job.
`commands.py` does the same for the command.
"""

import argparse
import json
import pickle
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
from peers import PEER_LIBRARIES, THREAD_COUNT, UnsupportedError, build_estimator
from shap import TreeExplainer
from shapes import Case, generate_huge_cases, generate_shape_cases, generate_size_cases
from sklearn import tree
from sklearn.base import clone
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import KFold, cross_validate
from timing import print_row, print_table, time_call

import sapwood
from sapwood.utils.atomic import write_atomically

JOBS = ("fit", "predict", "proba", "prune", "explain", "compare", "SHAP", "export", "save", "load")
KIND_LETTERS = dict(zip(PEER_LIBRARIES, "TFEAB", strict=True))
BOOSTING_KINDS = ("AdaBoost", "HistGradientBoosting")
FOREST_KINDS = ("RandomForest", "ExtraTrees")
BUDGET_SECONDS = 0.05
EXPLAINED_DEPTH = 3
FOLD_COUNT = 2
SHAP_ROW_COUNT = 20
MAX_SHAP_DEPTH = 200  # the shap package needs memory quadratic, and time cubic, in the depth
MIN_HUGE_ROWS = 1_000_000  # from this size on, the peers are timed only on the array

type Jobs = dict[str, Callable[[], object]]


class Measurement(NamedTuple):
    seconds_by_job: dict[str, float]
    score: float
    node_count: int  # of a forest's first tree; 0 for other estimators


def list_criteria(case: Case) -> list[str]:
    return ["squared_error", "poisson"] if case.is_regression else ["gini", "entropy"]


def build_sapwood_jobs(kind: str, estimator, case: Case, path: Path) -> Jobs:
    is_tree = kind == "DecisionTree"
    jobs: Jobs = {
        "SHAP": partial(sapwood.shap_values, estimator, case.X_test[:SHAP_ROW_COUNT]),
        "export": partial(sapwood.export.to_dot if is_tree else sapwood.export.to_json, estimator),
        "save": partial(sapwood.save, estimator, path),
        "load": partial(sapwood.load, path),
    }

    def explain_splits() -> object:
        return sapwood.explain_splits(
            estimator, case.X, case.y, case.sample_weight, depth=EXPLAINED_DEPTH - 1
        ).nodes

    def compare_criteria() -> object:
        return sapwood.compare_criteria(
            case.X,
            abs(case.y),
            estimator,
            sample_weight=case.sample_weight,
            criteria=list_criteria(case),
            folds=FOLD_COUNT,
            repeats=1,
            max_rows=len(case.y),
        )

    if is_tree:
        jobs["explain"] = explain_splits
    if is_tree and case.y.ndim == 1:
        jobs["compare"] = compare_criteria
    return jobs


def build_peer_jobs(library: str, kind: str, estimator, case: Case, path: Path) -> Jobs:
    """Return the peer's jobs. No peer explains splits, so "explain" fits the same splits."""
    X_shap = case.X_test[:SHAP_ROW_COUNT]

    def save_pickle() -> None:
        with write_atomically(path) as file:  # as crash-safe as `sapwood.save`
            pickle.dump(estimator, file)

    def compare_criteria() -> object:
        params = {} if case.sample_weight is None else {"sample_weight": case.sample_weight}
        estimators = [clone(estimator).set_params(criterion=name) for name in list_criteria(case)]
        return [
            cross_validate(candidate, case.X, abs(case.y), cv=KFold(FOLD_COUNT), params=params)
            for candidate in estimators
        ]

    jobs: Jobs = {"save": save_pickle, "load": lambda: pickle.loads(path.read_bytes())}
    if library == "LightGBM":
        jobs["SHAP"] = partial(estimator.predict, X_shap, pred_contrib=True)
        jobs["export"] = lambda: json.dumps(estimator.booster_.dump_model())
    elif library == "XGBoost":
        booster = estimator.get_booster()
        jobs["export"] = partial(booster.get_dump, with_stats=True, dump_format="json")
    elif library == "scikit-learn" and kind not in BOOSTING_KINDS:
        members = getattr(estimator, "estimators_", [estimator])
        if max(member.get_depth() for member in members) <= MAX_SHAP_DEPTH:
            X_dense = X_shap.toarray() if hasattr(X_shap, "toarray") else np.asarray(X_shap)
            explainer = TreeExplainer(estimator)
            jobs["SHAP"] = partial(explainer.shap_values, X_dense, check_additivity=False)
    if kind == "DecisionTree":
        max_depth = min(estimator.max_depth or EXPLAINED_DEPTH, EXPLAINED_DEPTH)
        shallow_tree = clone(estimator).set_params(max_depth=max_depth)
        jobs["explain"] = partial(shallow_tree.fit, case.X, case.y, case.sample_weight)
        jobs["compare"] = compare_criteria
        jobs["export"] = partial(tree.export_graphviz, estimator)
    return jobs


def build_jobs(library: str, kind: str, estimator, case: Case, path: Path) -> Jobs:
    jobs: Jobs = {"predict": partial(estimator.predict, case.X_test)}
    if not case.is_regression:
        jobs["proba"] = partial(estimator.predict_proba, case.X_test)
    if kind == "DecisionTree":
        jobs["prune"] = partial(
            estimator.cost_complexity_pruning_path, case.X, case.y, case.sample_weight
        )
    if library == "Sapwood":
        return jobs | build_sapwood_jobs(kind, estimator, case, path)
    return jobs | build_peer_jobs(library, kind, estimator, case, path)


def to_numeric(X):
    """Convert categories to floats, for libraries that support few categories or none."""
    has_categories = isinstance(X, pd.DataFrame) and len(X.select_dtypes("category").columns)
    return X.astype(float) if has_categories else X


def measure_library(
    library: str, kind: str, case: Case, job_names: list[str], directory: Path
) -> Measurement | None:
    """Time each of `job_names` that `library` supports. Return None if it cannot fit `case`."""
    is_sapwood = library == "Sapwood"
    if library in ("scikit-learn", "oneDAL"):
        case = case._replace(X=to_numeric(case.X), X_test=to_numeric(case.X_test))
    tree_count = case.tree_count
    if kind in BOOSTING_KINDS and case.y.max() < 100:
        tree_count = min(100, 5 * tree_count)
    estimator = build_estimator(library, kind, case.is_regression, tree_count, **case.params)
    fit = partial(estimator.fit, case.X, case.y, sample_weight=case.sample_weight)
    try:
        seconds_by_job = {"fit": time_call(fit, BUDGET_SECONDS, warm_up=is_sapwood).seconds}
        # This is also a warm-up: several libraries convert a model's layout on its first use.
        predictions = estimator.predict(case.X_test)
    except UnsupportedError, TypeError, ValueError:
        if is_sapwood:
            raise
        return None
    node_count = estimator.estimators_[0].tree_.node_count if kind in FOREST_KINDS else 0
    path = directory / library  # a Sapwood model and a pickle may not overwrite each other
    for name, job in build_jobs(library, kind, estimator, case, path).items():
        if name in job_names or (name == "save" and "load" in job_names):
            try:
                seconds_by_job[name] = time_call(job, BUDGET_SECONDS, warm_up=is_sapwood).seconds
            except RecursionError:
                if is_sapwood:
                    raise
    metric = r2_score if case.is_regression else accuracy_score
    return Measurement(seconds_by_job, metric(case.y_test, predictions), node_count)


def measure_peers(
    kind: str, case: Case, job_names: list[str], directory: Path
) -> list[Measurement]:
    """Measure the peers that do comparable work: oneDAL's binning can leave far smaller trees."""
    results = [
        measure_library(peer, kind, case, job_names, directory) for peer in PEER_LIBRARIES[kind]
    ]
    min_node_count = results[0].node_count / 2 if results[0] else 0
    return [result for result in results if result and result.node_count >= min_node_count]


def can_fit(kind: str, case: Case) -> bool:
    if kind == "AdaBoost":
        return not case.is_regression
    return kind != "HistGradientBoosting" or case.y.ndim == 1


def compare_libraries(
    cases: list[Case], kinds: list[str], job_names: list[str], directory: Path
) -> list[dict]:
    """Return each case's and kind's ratios, and the score minus that of the fastest peer to fit."""
    rows = []
    peer_results = {}
    for case in cases:
        for kind in kinds:
            if not can_fit(kind, case):
                continue
            key = (kind, len(case.y) if len(case.y) >= MIN_HUGE_ROWS else case.name)
            if key not in peer_results:
                peer_results[key] = measure_peers(kind, case, job_names, directory)
            peers = peer_results[key]
            if not peers:
                continue
            result = measure_library("Sapwood", kind, case, job_names, directory)
            row = {"table": case.name, "model": kind}
            for job in job_names:
                times = [peer.seconds_by_job[job] for peer in peers if job in peer.seconds_by_job]
                is_comparable = times and job in result.seconds_by_job
                row[job] = min(times) / result.seconds_by_job[job] if is_comparable else None
            fastest_peer = min(peers, key=lambda peer: peer.seconds_by_job["fit"])
            row["score"] = float(result.score - fastest_peer.score)
            print_row(row.values())
            rows.append(row)
    return rows


def summarize_worst_results(rows: list[dict], job_names: list[str]) -> list[dict]:
    """Return, for each table and job, the lowest value and the letter of its model."""
    summary = []
    for table in dict.fromkeys(row["table"] for row in rows):
        cells = {"table": table}
        for column in [*job_names, "score"]:
            results = [
                (row[column], KIND_LETTERS[row["model"]])
                for row in rows
                if row["table"] == table and row[column] is not None
            ]
            template = "{:+.3f} {}" if column == "score" else "{:.1f} {}"
            cells[column] = template.format(*min(results)) if results else "–"
        summary.append(cells)
    return summary


def has_any_substring(name: str, substrings: list[str]) -> bool:
    return any(substring in name for substring in substrings)


def main() -> None:
    sections = {
        "shapes": generate_shape_cases,
        "sizes": generate_size_cases,
        "huge": generate_huge_cases,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", choices=sections, help="default: all")
    for option in ("--tables", "--models", "--jobs"):
        parser.add_argument(option, nargs="+", default=[""], help="substrings of their names")
    arguments = parser.parse_args()
    cases = [
        case
        for section in arguments.sections or sections
        for case in sections[section]()
        if has_any_substring(case.name, arguments.tables)
    ]
    kinds = [kind for kind in PEER_LIBRARIES if has_any_substring(kind, arguments.models)]
    job_names = [job for job in JOBS if has_any_substring(job, arguments.jobs)]
    warnings.simplefilter("ignore")
    with TemporaryDirectory() as directory:
        rows = compare_libraries(cases, kinds, job_names, Path(directory))
    title = f"The worst model's ratio, on {THREAD_COUNT} threads"
    print_table(title, summarize_worst_results(rows, job_names))


if __name__ == "__main__":
    main()
