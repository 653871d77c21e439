"""The synthetic datasets of the study, and the timing of fits on them."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.datasets import make_classification

from sapwood.base.estimator import Estimator
from sapwood.criteria.registry import ENTROPY, GINI

N_FEATURES = 10
N_INFORMATIVE = 3
# Each family is named after the features that it has besides the informative ones.
FAMILIES = {
    "informative": {"n_informative": N_FEATURES},
    "redundant": {"n_redundant": N_FEATURES - N_INFORMATIVE},
    "repeated": {"n_repeated": N_FEATURES - N_INFORMATIVE},
    "random": {},
}
STUDIED_CRITERIA = (GINI.name, ENTROPY.name)
# A fit is repeated until it reaches either limit.
TIME_BUDGET_SECONDS = 0.6
MAX_RUNS = 15


class Timing(NamedTuple):
    """The fastest fit of one unpruned tree, and the size of that tree."""

    library: str
    family: str
    n_rows: int
    criterion: str
    seconds: float
    leaves: int
    depth: int


def make_family_dataset(family: str, n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Generate two classes of two clusters each, with 1% of the labels assigned at random."""
    feature_counts = {"n_informative": N_INFORMATIVE, "n_redundant": 0} | FAMILIES[family]
    return make_classification(n_rows, N_FEATURES, random_state=seed, **feature_counts)


def make_small_dataset(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Generate 400 rows of two informative and two redundant features."""
    X, y = make_classification(400, 4, n_informative=2, n_redundant=2, random_state=seed)
    return X.round(3), y  # rounding keeps the plotted thresholds short


def time_fits(
    library: str, trees: Sequence[BaseEstimator], family: str, n_rows: int, seed: int
) -> list[Timing]:
    """Time `trees` on one dataset. Runs are interleaved, so background load affects all alike."""
    X, y = make_family_dataset(family, n_rows, seed)
    for tree in trees:
        if isinstance(tree, Estimator):  # warm-up: a larger dataset can need more kernels compiled
            tree.fit(X, y)
    runs: list[list[float]] = []
    while len(runs) < MAX_RUNS and np.sum(runs) < TIME_BUDGET_SECONDS * len(trees):
        runs.append([_time_fit(tree, X, y) for tree in trees])
    return [
        Timing(
            library=library,
            family=family,
            n_rows=n_rows,
            criterion=tree.criterion,
            seconds=seconds,
            leaves=int(tree.get_n_leaves()),
            depth=int(tree.get_depth()),
        )
        for tree, seconds in zip(trees, np.min(runs, axis=0).tolist(), strict=True)
    ]


def _time_fit(tree: BaseEstimator, X: np.ndarray, y: np.ndarray) -> float:
    start_time = time.perf_counter()
    tree.fit(X, y)
    return time.perf_counter() - start_time
