"""`RandomForestQuantileRegressor`, and the prediction intervals of single trees."""

import pickle
from fractions import Fraction
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import sapwood
from sapwood import DecisionTreeRegressor, RandomForestQuantileRegressor

QUANTILES = [0, 0.05, 0.25, 0.5, 0.75, 0.9, 1]


def make_table(row_count, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.random(row_count), "job": rng.choice(list("abc"), row_count)})
    y = 5 * (X["job"] == "a") + (0.5 + 2 * X["x"]) * rng.normal(size=row_count)
    X.loc[::11, "x"] = np.nan
    return X, y.to_numpy()


def compute_naive_quantiles(model, X, y, weights, X_test):
    """Meinshausen's weights, in exact arithmetic."""
    training_leaves = model.apply(X)
    result = []
    for leaves in model.apply(X_test):
        masses = np.zeros(len(y), object)
        for tree_weights in (training_leaves == leaves).T * weights:
            masses += tree_weights.astype(object) * Fraction(1, int(tree_weights.sum()))
        order = [row for row in np.argsort(y) if masses[row]]
        cumulative = np.cumsum(masses[order]) / len(leaves)
        positions = [np.argmax(cumulative >= Fraction(str(q))) for q in QUANTILES]
        result.append(y[order][positions])
    return result


@pytest.mark.kernels
@settings(derandomize=True, max_examples=20, deadline=None)
@given(
    st.integers(1, 60), st.integers(1, 5), st.sampled_from([1, 4, 30]), st.booleans(), st.booleans()
)
def test_quantiles_equal_the_naive_ones(row_count, tree_count, leaf_size, is_weighted, bootstrap):
    X, y = make_table(row_count, seed=row_count)
    y = y.round(1)
    weights = np.arange(1, row_count + 1) % 4 if is_weighted else np.ones(row_count, int)
    model = RandomForestQuantileRegressor(
        tree_count, min_samples_leaf=leaf_size, bootstrap=bootstrap, random_state=0
    ).fit(X, y, weights if is_weighted else None)
    X_test = make_table(8)[0].assign(job=X["job"][0])
    expected = compute_naive_quantiles(model, X, y, weights, X_test)
    np.testing.assert_array_equal(model.predict(X_test, QUANTILES), expected)
    with patch("sapwood.ensemble.leaf_targets.MAX_POOLED_RANKS", 0):  # as for large leaves
        np.testing.assert_array_equal(model.predict(X_test, QUANTILES), expected)


def test_quantiles_never_cross_and_cover_new_rows():
    X, y = make_table(2000)
    weights = np.random.default_rng(0).random(len(y))
    model = RandomForestQuantileRegressor(20, min_samples_leaf=20, random_state=0)
    X_test, y_test = make_table(2000, seed=1)
    assert np.diff(model.fit(X, y, weights).predict(X_test, np.linspace(0, 1, 41))).min() >= 0
    lower, upper = model.predict_interval(X_test, 0.8).T
    assert np.mean((lower <= y_test) & (y_test <= upper)) == pytest.approx(0.8, abs=0.04)
    widths = upper - lower
    assert widths[X_test["x"] > 0.8].mean() > 2 * widths[X_test["x"] < 0.2].mean()


def test_default_prediction_is_the_mean_of_an_ordinary_forest():
    X, y = make_table(100)
    forest = sapwood.RandomForestRegressor(5, min_samples_leaf=5, random_state=0).fit(X, y)
    model = RandomForestQuantileRegressor(5, random_state=0).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), forest.predict(X))
    expected = model.predict(X, [0.9, 0.5])[:, 1]
    np.testing.assert_array_equal(model.set_params(default_quantiles=0.5).predict(X), expected)


def test_quantiles_survive_saving_which_warns_about_targets(tmp_path):
    X, y = make_table(100)
    model = RandomForestQuantileRegressor(5).fit(X, y, np.arange(100) % 3)
    with pytest.warns(UserWarning, match="66 training targets"):
        sapwood.save(model, tmp_path / "model.sapwood")
    for copy in (sapwood.load(tmp_path / "model.sapwood"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict(X, QUANTILES), model.predict(X, QUANTILES))

    model.leaf_ranks_[0] = 66
    with pytest.warns(UserWarning), pytest.raises(ValueError, match="leaf_ranks_"):
        sapwood.save(model, tmp_path / "model.sapwood")


def test_quantiles_of_a_dask_array_equal_those_in_memory():
    dask_array = pytest.importorskip("dask.array")
    X = np.random.default_rng(0).random((40, 2))
    model = RandomForestQuantileRegressor(3).fit(X, X.sum(axis=1))
    lazy = model.predict(dask_array.from_array(X, chunks=(15, 2)), [0.1, 0.9])
    np.testing.assert_array_equal(lazy.compute(scheduler="sync"), model.predict(X, [0.1, 0.9]))


def test_invalid_arguments_raise():
    X, y = make_table(20)
    model = RandomForestQuantileRegressor(2).fit(X, y)
    for quantiles in (90, [0.5, np.nan], [], "median", [[0.5]]):
        with pytest.raises(ValueError, match="quantiles must be a number from 0 to 1"):
            model.predict(X, quantiles)
    with pytest.raises(ValueError, match=r"coverage must be above 0 and below 1.* got 90"):
        model.predict_interval(X, 90)
    with pytest.raises(ValueError, match="y should be a 1d array"):
        model.fit(X, np.column_stack([y, y]))
    with pytest.raises(ValueError, match="read-only"):
        model.estimators_ = model.estimators_[:1]


def test_tree_interval_is_the_normal_prediction_interval_of_the_leaf():
    X, y = make_table(600)
    model = DecisionTreeRegressor(max_depth=1).fit(X, y)
    leaves = model.apply(X)
    for leaf in (1, 2):
        values = y[leaves == leaf]
        scale = values.std(ddof=1) * np.sqrt(1 + 1 / len(values))
        expected = stats.t.interval(0.9, len(values) - 1, values.mean(), scale)
        np.testing.assert_allclose(model.predict_interval(X)[leaves == leaf][0], expected)


@pytest.mark.parametrize(
    ("parameters", "distribution"),
    [
        ({"prune": "cv"}, stats.norm(8)),
        ({}, stats.norm(8)),
        ({"criterion": "absolute_error", "max_depth": 1}, stats.laplace(8)),
        ({"criterion": "poisson", "max_depth": 1}, stats.gamma(8)),
    ],
)
def test_tree_intervals_cover_new_rows(parameters, distribution):
    X = np.random.default_rng(0).random((6000, 1))
    y = distribution.rvs(6000, random_state=0) + 4 * (X[:, 0] > 0.5)
    model = DecisionTreeRegressor(**parameters).fit(X[:3000], y[:3000])
    lower, upper = model.predict_interval(X[3000:]).T
    assert np.mean((lower <= y[3000:]) & (y[3000:] <= upper)) == pytest.approx(0.9, abs=0.03)
