"""SHAP values against brute-force Shapley values and the `shap` package."""

import json
from itertools import product
from math import comb

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.datasets import load_diabetes, load_wine
from sklearn.exceptions import NotFittedError
from support import penguins

import sapwood
from sapwood.base.fitted import convert_features
from sapwood.data.keys import MISSING
from sapwood.model.nodes import ALL_BRANCHES


def compute_expectation(tree, outputs, keys, known, node=0):
    """Return the tree's expected output, given only the features that `known` marks."""
    children = tree.get_children(node)
    if not children:
        return outputs[node]
    split = tree.nodes[node]
    branch = ALL_BRANCHES
    key = keys[split["feature"]]
    if known[split["feature"]]:
        branch = split["missing_branch"]
        if tree.task.is_category[split["feature"]]:
            branch = dict(tree.get_routes(node).tolist()).get(key, branch)
        elif key != MISSING:
            branch = int(key > split["cut"])
    if branch != ALL_BRANCHES:
        return compute_expectation(tree, outputs, keys, known, children[branch])
    weight = tree.summary.weight
    terms = (weight[c] * compute_expectation(tree, outputs, keys, known, c) for c in children)
    return sum(terms) / weight[node]


def compute_shapley_values(estimator, X):
    model = estimator.model_
    n_features = X.shape[1]
    members = [(tree, model.compute_node_outputs(index)) for index, tree in enumerate(model.trees)]
    values = np.zeros((len(X), n_features, len(model.baseline)))
    for row, keys in enumerate(convert_features(estimator, X).read_keys(slice(None)).as_matrix()):
        for known in product([False, True], repeat=n_features):
            payoff = (
                sum(compute_expectation(*member, keys, known) for member in members) / model.divisor
            )
            for feature, is_known in enumerate(known):
                coalition_size = sum(known) - is_known
                values[row, feature] += (
                    (2 * is_known - 1)
                    * payoff
                    / (n_features * comb(n_features - 1, coalition_size))
                )
    return values


def make_mixed_table(seed, n_rows=120):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "a": rng.normal(size=n_rows),
            "b": rng.integers(6, size=n_rows).astype(float),
            "c": rng.choice(list("pqrstu"), n_rows, p=[0.4, 0.3, 0.2, 0.04, 0.03, 0.03]),
            "d": rng.choice(list("xyz"), n_rows),
        }
    )
    value = X.a * (X.d == "x") + X.b / 3 + (X.c < "r") + rng.normal(size=n_rows) / 2
    return X.mask(rng.random(X.shape) < 0.15), value.to_numpy()


MODELS = {
    "tree": ("DecisionTreeClassifier", {}, 3),
    "multiway": ("DecisionTreeClassifier", {"categorical_split": "multiway"}, 2),
    "regression": ("DecisionTreeRegressor", {"max_depth": 6}, 0),
    "monotonic": ("DecisionTreeRegressor", {"monotonic_cst": [1, -1, 0, 0]}, 0),
    "monotonic classes": ("DecisionTreeClassifier", {"monotonic_cst": [1, -1, 0, 0]}, 2),
    "c45": ("C45Classifier", {"prune": None}, 3),
    "forest": ("RandomForestClassifier", {"n_estimators": 3, "random_state": 0}, 3),
    "adaboost": ("AdaBoostClassifier", {"n_estimators": 5}, 3),
    "adaboost of two": ("AdaBoostClassifier", {"n_estimators": 5}, 2),
    "boosting": ("HistGradientBoostingRegressor", {"max_iter": 3}, 0),
    "boosting of two": ("HistGradientBoostingClassifier", {"max_iter": 3}, 2),
    "boosting of three": ("HistGradientBoostingClassifier", {"max_iter": 3}, 3),
}


@pytest.mark.parametrize("case", MODELS)
@settings(max_examples=3, deadline=None)
@given(seed=st.integers(0, 1000))
def test_values_are_shapley_values_and_add_up(case, seed):
    name, parameters, n_classes = MODELS[case]
    X, y = make_mixed_table(seed)
    y = pd.qcut(y, n_classes, labels=False) if n_classes else y
    weights = np.random.default_rng(seed).uniform(0.5, 2, len(y))
    model = getattr(sapwood, name)(**parameters).fit(X, y, weights)
    rows = X.sample(frac=1, random_state=0).assign(c=X.c.to_numpy())
    result = sapwood.shap_values(model, rows)
    expected = compute_shapley_values(model, rows[60:68])
    np.testing.assert_allclose(np.atleast_3d(result[60:68]), expected, atol=1e-12)
    totals = result.totals
    if result.scale == "log-odds":
        totals = softmax(totals, 1) if totals.ndim == 2 else expit(np.outer(totals, [-1, 1]))
    predicted = model.predict_proba(rows) if n_classes else model.predict(rows)
    np.testing.assert_allclose(totals, predicted, atol=1e-12)


def test_a_row_that_reaches_an_empty_leaf():
    X = pd.DataFrame({"a": list("xxxxxxyyyyyy"), "b": list("pppqqqppqqrr")})
    model = sapwood.C45Classifier(prune=None).fit(X, [0, 0, 0, 1, 1, 1, 2, 2, 2, 2, 2, 2])
    assert not model.model_.trees[0].summary.weight.all()
    rows = pd.DataFrame(product(["x", "y", None], ["p", "q", "r", None]), columns=["a", "b"])
    result = sapwood.shap_values(model, rows)
    np.testing.assert_allclose(result, compute_shapley_values(model, rows), atol=1e-14)
    np.testing.assert_allclose(result.totals, model.predict_proba(rows), atol=1e-14)


@pytest.mark.parametrize("is_classifier", [True, False])
def test_equal_to_the_shap_package(is_classifier):
    shap = pytest.importorskip("shap")
    X, y = (load_wine if is_classifier else load_diabetes)(return_X_y=True)
    X[::7, 2] = np.nan
    forest_class = (
        sapwood.RandomForestClassifier if is_classifier else sapwood.RandomForestRegressor
    )
    forest = forest_class(5, random_state=0).fit(X, y)
    trees = [
        {
            "children_left": tree.children_left,
            "children_right": tree.children_right,
            "children_default": np.where(
                tree.missing_go_to_left, tree.children_left, tree.children_right
            ),
            "features": tree.feature,
            "thresholds": tree.threshold,
            "values": tree.value[:, 0] / 5,
            "node_sample_weight": tree.weighted_n_node_samples,
        }
        for tree in (member.tree_ for member in forest)
    ]
    explainer = shap.TreeExplainer({"trees": trees})
    result = sapwood.shap_values(forest, X)
    np.testing.assert_allclose(result, explainer.shap_values(X), atol=1e-10, strict=True)
    np.testing.assert_allclose(result.base_value, explainer.expected_value)


@pytest.mark.parametrize("is_wide", [False, True])
@pytest.mark.slow
def test_additive_at_depth_1500(is_wide):
    X = np.eye(1501) if is_wide else np.arange(1501.0)[:, None]
    y = 1.02 ** np.arange(1501) / 1.02**1500 if is_wide else np.arange(1501) % 2
    model = sapwood.DecisionTreeRegressor().fit(X, y)
    assert model.get_depth() == 1500
    result = sapwood.shap_values(model, X[::100])
    np.testing.assert_allclose(result.totals, model.predict(X[::100]), atol=1e-11)


def test_a_huge_offset_costs_no_accuracy():
    X = np.random.default_rng(0).random((200, 3))
    y = (X[:, 0] > 0.5) * 1.0 + (X[:, 1] > 0.3) * (X[:, 2] > 0.6)
    without_offset, with_offset = (
        sapwood.DecisionTreeRegressor().fit(X, y + offset) for offset in (0, 1.7e12)
    )
    np.testing.assert_allclose(
        sapwood.shap_values(with_offset, X), sapwood.shap_values(without_offset, X), atol=1e-9
    )


def test_bits_do_not_depend_on_threads_batch_or_storage():
    X, y = load_diabetes(return_X_y=True)
    model = sapwood.RandomForestRegressor(4, random_state=0, n_jobs=1).fit(X, np.c_[y, -y])
    expected = sapwood.shap_values(model, X).values
    assert expected.shape == (len(X), 10, 2)
    model.n_jobs = 3
    assert (sapwood.shap_values(model, sparse.csr_array(X)) == expected).all()
    assert (sapwood.shap_values(model, X[77:78]) == expected[77]).all()


def test_a_single_leaf_has_zero_contributions():
    result = sapwood.shap_values(sapwood.DecisionTreeRegressor().fit([[0], [1]], [3, 3]), [[5]])
    assert result.values.tolist() == [[0]] and result.base_value == 3


def test_the_result_prints_and_converts():
    X, y = penguins()
    X = X.rename(columns={"island": "R&D<5"})
    result = sapwood.shap_values(sapwood.DecisionTreeClassifier().fit(X, y), X)
    assert "Adelie 0.4419" in repr(result) and "R&amp;D&lt;5" in result._repr_html_()
    assert (abs(2 * result) == 2 * np.abs(result.values)).all()
    frame = result.to_frame("Gentoo")
    assert frame.columns == list(X) and (frame.to_numpy() == result[:, :, 2]).all()
    assert json.loads(json.dumps(result.to_dict()))["values"] == result.values.tolist()
    with pytest.raises(ValueError, match="'Adelie', 'Chinstrap', 'Gentoo'"):
        result.to_frame()


def test_unfitted_and_foreign_models_are_rejected():
    with pytest.raises(NotFittedError):
        sapwood.shap_values(sapwood.RandomForestClassifier(), [[0]])
    with pytest.raises(ValueError, match="needs a Sapwood estimator"):
        sapwood.shap_values("model", [[0]])
