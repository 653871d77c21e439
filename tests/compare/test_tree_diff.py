import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import cats, penguins

from sapwood import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    diff_trees,
    impurity,
)


def fit_tree(X, y, **parameters):
    return DecisionTreeClassifier(**parameters).fit(X, y)


def list_rows_by_node(model, X):
    paths = model.decision_path(X).toarray().T
    return [frozenset(np.flatnonzero(passes).tolist()) for passes in paths]


@settings(max_examples=40, deadline=None)
@given(st.integers(0, 10**6), st.sampled_from(["subset", "multiway", "one_hot"]))
def test_divergences_match_the_rows_that_reach_them(seed, split):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"n": rng.integers(0, 6, 60), "c": rng.choice(list("abcd"), 60)})
    X["m"] = np.where(rng.random(60) < 0.2, np.nan, rng.normal(size=60))
    y = rng.integers(0, 3, 60)
    a, b = (
        fit_tree(X, y, criterion=name, categorical_split=split, max_depth=4)
        for name in ("gini", "entropy")
    )
    diff = diff_trees(a, b, X, y)
    rows_a = list_rows_by_node(a, X)
    rows_b = list_rows_by_node(b, X)
    assert all(rows_a[node_a] == rows_b[node_b] for node_a, node_b in diff.shared)
    n_covered_nodes = len(diff.shared)
    for divergence, agreement in zip(diff.divergences, diff.divergence_agreements, strict=True):
        rows = sorted(rows_a[divergence.node_a])
        assert rows == sorted(rows_b[divergence.node_b])
        assert divergence.n_rows == agreement.n_rows == len(rows)
        assert agreement.share == pytest.approx(np.mean(a.predict(X)[rows] == b.predict(X)[rows]))
        assert agreement.scores[1] == pytest.approx(np.mean(b.predict(X)[rows] == y[rows]))
        n_covered_nodes += a.model_.trees[0].topology.end[divergence.node_a] - divergence.node_a
        if divergence.cause == "disagreement":  # each criterion prefers its own split
            assert divergence.scores["gini"][0] > divergence.scores["gini"][1]
            assert divergence.scores["entropy"][0] < divergence.scores["entropy"][1]
            children = a.model_.trees[0].get_children(divergence.node_a)
            counts = [np.bincount(y[sorted(rows_a[child])], minlength=3) for child in children]
            assert divergence.scores["entropy"][0] == pytest.approx(
                impurity.information_gain(counts)
            )
    assert n_covered_nodes == diff.n_nodes[0]


def test_columns_match_by_name_and_categories_by_value():
    X, y = penguins()
    other = X.iloc[:, ::-1].assign(
        island=X.island.astype(pd.CategoricalDtype(["Torgersen", "Dream", "Biscoe"]))
    )
    a, b = (fit_tree(frame[["island", "year"][::step]], y) for frame, step in ((X, 1), (other, -1)))
    diff = diff_trees(a, b, X)
    assert diff.n_nodes[0] > 3
    assert (diff.first, diff.agreement.share) == (None, 1)
    assert "same splits" in str(diff)


def test_equal_columns_are_a_tie():
    X, y = cats()
    X = X.assign(grams=X.weight * 1000)
    diff = diff_trees(fit_tree(X[["weight", "grams"]], y), fit_tree(X[["grams", "weight"]], y))
    assert (diff.first.cause, diff.first.depth, diff.first.n_rows) == ("tie", 0, 10)
    assert (diff.first.split_a, diff.first.split_b) == ("weight <= 9", "grams <= 9000")


def test_leaf_and_different_rows_are_reported_as_causes():
    X, y = penguins()
    shallow = diff_trees(fit_tree(X, y, max_depth=1), fit_tree(X, y))
    assert {(item.cause, item.depth, item.split_a) for item in shallow.divergences} == {
        ("stopped", 1, "a leaf")
    }
    assert diff_trees(fit_tree(X[:200], y[:200]), fit_tree(X, y)).first.cause == "different rows"


def test_missing_value_branch_distinguishes_splits():
    X = np.array([[0.0], [0], [1], [1], [np.nan]])
    diff = diff_trees(fit_tree(X, [0, 0, 1, 1, 0]), fit_tree(X, [0, 0, 1, 1, 1]))
    assert (diff.first.split_a, diff.first.split_b) == ("x0 <= 0.5 or missing", "x0 <= 0.5")


def test_moved_categories_are_listed():
    X = pd.DataFrame({"c": list("abcde")})
    assert diff_trees(fit_tree(X, [0, 0, 1, 1, 1]), fit_tree(X, [0, 0, 0, 1, 1])).first.moved == (
        "c",
    )


def test_c45_is_scored_by_gain_ratio():
    X, y = penguins("sex")
    diff = diff_trees(fit_tree(X, y), C45Classifier().fit(X, y), X, y)
    assert diff.names == ("gini", "gain_ratio")
    assert len(json.loads(diff.to_json())["partings"]) == len(diff.to_frame())


def test_regression_trees():
    X, y = penguins("body_mass_g")
    a, b = (
        DecisionTreeRegressor(criterion=name).fit(X, y) for name in ("squared_error", "poisson")
    )
    shifted = X.assign(year=2008)
    diff = diff_trees(a, b, shifted, y)
    assert diff.agreement.mean_gap == pytest.approx(
        np.abs(a.predict(shifted) - b.predict(shifted)).mean()
    )
    divergence = diff.first
    summary = a.model_.trees[0].summary
    children = a.model_.trees[0].get_children(divergence.node_a)
    child_impurity = np.average(summary.impurity[children], weights=summary.weight[children])
    assert divergence.scores["squared_error"][0] == pytest.approx(
        summary.impurity[divergence.node_a] - child_impurity
    )


def test_very_deep_trees():
    X, y = np.arange(1500)[:, None], np.arange(1500) % 2
    diff = diff_trees(fit_tree(X, y), fit_tree(X, y, max_depth=1400))
    assert (diff.first.depth, diff.first.cause) == (1400, "stopped")
    assert len(diff.summary) < 1000


def test_incomparable_arguments_raise():
    X, y = cats()
    fitted = fit_tree(X, y)
    for arguments, message in [
        ((RandomForestClassifier(2).fit(X, y),), r"estimators_\[0\]"),
        ((DecisionTreeClassifier(),), "not fitted"),
        ((DecisionTreeRegressor().fit(X, X.weight),), "regression tree"),
        ((fitted, X.drop(columns="weight")), "lacks columns.*weight"),
        ((fitted, X, y[:3]), "10 rows but y has 3"),
        ((fitted, None, y), "without X"),
    ]:
        with pytest.raises(ValueError, match=message):
            diff_trees(fitted, *arguments)
