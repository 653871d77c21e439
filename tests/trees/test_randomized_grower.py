"""Random splits grown from a matrix, against the general search on bins."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sapwood import ExtraTreeClassifier, ExtraTreeRegressor
from sapwood.data.matrix import MAX_MATRIX_CATEGORIES
from sapwood.engines.exact import buffers, scheduler
from sapwood.engines.exact.sequential import SequentialGrower
from sapwood.tree.base_tree import prepare_tree_fit

pytestmark = pytest.mark.kernels

LAYOUTS = {
    "frame": lambda X: X,
    "row-major": lambda X: np.ascontiguousarray(X.select_dtypes("number")),
    "column-major": lambda X: np.asfortranarray(X.select_dtypes("number")),
    "strided": lambda X: np.ascontiguousarray(X.select_dtypes("number"))[::-1, ::2],
    "float32": lambda X: np.ascontiguousarray(X.select_dtypes("number").drop(columns="huge"), "f4"),
    "bytes": lambda X: X[["few_values", "constant"]].fillna(9).to_numpy(np.uint8),
}


def make_table(rng, row_count):
    X = pd.DataFrame(
        {
            "continuous": rng.normal(size=row_count),
            "few_values": rng.integers(5, size=row_count).astype(float),
            "mostly_zero": rng.normal(size=row_count) * (rng.random(row_count) < 0.1),
            "adjacent": 1 + rng.integers(3, size=row_count) * 2.0**-52,
            "huge": rng.uniform(-1, 1, row_count) * 1.7e308,
            "constant": 1.0,
            "one_or_missing": np.where(rng.random(row_count) < 0.5, 1.0, np.nan),
            "all_missing": np.nan,
            "few": pd.Categorical(rng.integers(4, size=row_count).astype(str)),
            "many": pd.Categorical(rng.integers(200, size=row_count).astype(str)),
            "flag": rng.random(row_count) < 0.3,
        }
    )
    for column in ("continuous", "few_values", "many"):
        X.loc[rng.random(row_count) < 0.15, column] = np.nan
    return X


def make_weights(rng, kind, row_count):
    if kind == "unit":
        return None
    return rng.integers(1, 4, row_count) if kind == "integer" else rng.uniform(0.1, 5, row_count)


def bin_features(trainer):
    return replace(trainer, config=trainer.config._replace(features=trainer.config.data))


def assert_same_tree(actual, expected):
    for name in ("nodes", "routes", "n_rows", "n_entries", "entries", "moments"):
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name), name)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 2**32 - 1),
    row_count=st.sampled_from([1, 2, 8, 9, 65, 700]),
    layout=st.sampled_from(list(LAYOUTS)),
    target=st.sampled_from([("gini", 2), ("entropy", 9), ("squared_error", 50), ("poisson", 3)]),
    weight_kind=st.sampled_from(["unit", "unit", "integer", "real"]),
    max_features=st.sampled_from([1, "sqrt", None]),
    breaks_ties_randomly=st.booleans(),
    limits=st.sampled_from(
        [
            {},
            {},
            {"max_depth": 3},
            {"min_samples_split": 7},
            {"min_samples_leaf": 3},
            {"min_weight_fraction_leaf": 0.02},
            {"min_impurity_decrease": 0.002},
        ]
    ),
)
def test_trees_equal_those_of_the_general_search(
    seed, row_count, layout, target, weight_kind, max_features, breaks_ties_randomly, limits
):
    rng = np.random.default_rng(seed)
    criterion, value_count = target
    X = LAYOUTS[layout](make_table(rng, row_count))
    y = rng.integers(value_count, size=row_count)
    y[0] = 1  # Poisson deviance needs a positive sum
    tree_class = ExtraTreeClassifier if criterion in ("gini", "entropy") else ExtraTreeRegressor
    estimator = tree_class(criterion=criterion, max_features=max_features, **limits)
    trainer, subset, *_ = prepare_tree_fit(
        estimator, X, y, make_weights(rng, weight_kind, row_count)
    )
    trainer = trainer.replace_params(breaks_ties_randomly=breaks_ties_randomly)
    assert trainer.config.matrix is not None
    subsets = [subset._replace(seed=seed), subset._replace(seed=seed + 1)]
    expected_trees = bin_features(trainer).grow_trees(subsets)
    for actual, expected in zip(trainer.grow_trees(subsets), expected_trees, strict=True):
        assert_same_tree(actual, expected)


@pytest.mark.parametrize("tree_class", [ExtraTreeClassifier, ExtraTreeRegressor])
def test_threads_and_reused_or_full_buffers_change_nothing(tree_class, monkeypatch):
    rng = np.random.default_rng(0)
    X = make_table(rng, 25_000)
    trainer, subset, *_ = prepare_tree_fit(tree_class(), X, rng.integers(3, size=len(X)))
    (expected,) = bin_features(trainer).grow_trees([subset])
    grower = SequentialGrower(trainer)
    for _ in range(2):
        assert_same_tree(grower.grow_tree(subset)[0], expected)
    monkeypatch.setattr(buffers, "MAX_BUFFERED_NODES", 500)
    monkeypatch.setattr(scheduler, "MIN_SECONDS_FOR_THREADS", 0.0)
    assert_same_tree(trainer.grow_trees([subset], n_threads=3)[0], expected)


def test_merged_rows_give_the_tree_of_repeated_ones():
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(10_000, 4)).astype(float)
    trainer, subset, *_ = prepare_tree_fit(ExtraTreeClassifier(), X, rng.integers(2, size=len(X)))
    assert trainer._first_equal_rows is not None
    expected, _ = SequentialGrower(trainer).grow_tree(subset)
    assert_same_tree(trainer.grow_trees([subset])[0], expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_float_array_is_neither_copied_nor_binned(dtype):
    X = np.random.default_rng(0).normal(size=(50, 3)).astype(dtype)
    trainer, subset, *_ = prepare_tree_fit(ExtraTreeRegressor(), X, X[:, 0])
    trainer.grow_trees([subset])
    matrix = trainer.config.matrix
    assert np.shares_memory(getattr(matrix.values, X.dtype.name), X)
    assert "binned" not in vars(matrix)


@pytest.mark.parametrize(
    "column",
    [
        2**60 + np.arange(2000),
        pd.date_range("2020-01-01", periods=2000, freq="ns"),
        pd.Categorical(np.arange(2000) % (MAX_MATRIX_CATEGORIES + 1)),
    ],
    ids=["large integers", "timestamps", "many categories"],
)
def test_a_column_that_the_matrix_cannot_hold_is_still_split_exactly(column):
    X = pd.DataFrame({"x": column})
    y = np.arange(2000) % 2
    assert ExtraTreeClassifier(random_state=0).fit(X, y).score(X, y) == 1.0


def test_infinity_is_refused_with_its_column():
    X = pd.DataFrame({"a": [1.0, 2.0], "b": [0.0, -np.inf]})
    with pytest.raises(ValueError, match="infinity in column 'b'"):
        ExtraTreeRegressor().fit(X, [0, 1])
