import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import penguins

import sapwood
from sapwood.data.inputs import convert_to_schema
from sapwood.predict.predictor import Predictor
from sapwood.predict.vectorized import build_vectorized_model
from sapwood.tree.binned_tree import fit_binned


@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    criterion=st.sampled_from(["gini", "entropy", "squared_error"]),
    n_classes=st.integers(2, 4),
    options=st.sampled_from(
        [
            {"max_depth": 3},
            {"min_samples_leaf": 15},
            {"max_leaf_nodes": 7},
            {"min_impurity_decrease": 0.005},
            {"min_weight_fraction_leaf": 0.05},
        ]
    ),
    missing=st.sampled_from([0.0, 0.15]),
)
def test_with_a_bin_for_every_value_it_is_the_exact_tree(
    seed, criterion, n_classes, options, missing
):
    rng = np.random.default_rng(seed)
    X = rng.integers(200, size=(300, 4)) * 1.0
    y = X[:, 0] + X[:, 1] * rng.random(300) + rng.normal(size=300) * 30
    X[rng.random(X.shape) < missing] = np.nan
    tree = sapwood.DecisionTreeRegressor(**options)
    if criterion != "squared_error":
        y = (y // 60) % n_classes
        tree = sapwood.DecisionTreeClassifier(criterion=criterion, **options)
    weights = rng.uniform(0.5, 2, 300)
    binned = fit_binned(tree, X, y, weights)
    exact = tree.fit(X, y, weights).model_
    assert binned.trees[0].nodes["feature"].tolist() == exact.trees[0].nodes["feature"].tolist()
    table = convert_to_schema(X, exact.schema)
    assert np.array_equal(Predictor(binned).find_leaves(table), Predictor(exact).find_leaves(table))
    for name in ("n_rows", "weight", "totals", "impurity"):
        actual, expected = (getattr(model.trees[0].summary, name) for model in (binned, exact))
        np.testing.assert_allclose(actual, expected, rtol=1e-7, atol=1e-7)


def test_categories_split_into_the_exact_subset():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.choice([*"abcdefghijk", None], 800), "b": rng.choice([*"xyz"], 800)})
    y = X["a"].fillna("q").map(ord) % 5 + rng.normal(size=800)
    tree = sapwood.DecisionTreeRegressor(max_depth=3)
    binned = fit_binned(tree, X, y, None)
    predicted = Predictor(binned).predict(convert_to_schema(X, binned.schema))
    np.testing.assert_allclose(predicted[:, 0], tree.fit(X, y).predict(X))


@pytest.mark.parametrize(
    "model",
    [
        sapwood.HistGradientBoostingClassifier(max_iter=15, min_samples_leaf=3),
        sapwood.AdaBoostClassifier(sapwood.ID3Classifier(max_depth=2), n_estimators=15),
        sapwood.RandomForestClassifier(15, categorical_split="multiway", random_state=0),
        sapwood.ExtraTreesClassifier(15, max_depth=3, random_state=0),  # leaves of several classes
    ],
    ids=lambda model: type(model).__name__,
)
def test_vectorized_prediction_equals_traversal(model):
    X, y = penguins()
    model.fit(X.drop(index=[3, 271]), y.drop(index=[3, 271]))
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {name: rng.choice(X[name].to_numpy(object), 700) for name in X}
    ).infer_objects()
    rows = rows.mask(rng.random(rows.shape) < 0.1)
    rows["bill_length_mm"] += 0.05  # onto the thresholds
    assert build_vectorized_model(model.model_) is not None
    traversed = np.vstack(
        [model.predict_proba(rows[start : start + 20]) for start in range(0, 700, 20)]
    )
    assert np.array_equal(model.predict_proba(rows), traversed)


@pytest.mark.parametrize(
    ("model", "targets"),
    [
        (sapwood.DecisionTreeClassifier(max_depth=9), lambda y: np.column_stack([y > 0, y > 1])),
        (sapwood.RandomForestClassifier(3, max_depth=4), lambda y: np.where(y > 0, "yes", "no")),
        (sapwood.ExtraTreesRegressor(3, max_depth=4), lambda y: np.column_stack([y, y * y])),
        (sapwood.HistGradientBoostingRegressor(max_iter=3, loss="poisson"), np.exp),
    ],
)
def test_a_long_table_gets_the_predictions_of_its_rows(model, targets):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    row_indices = rng.integers(60, size=70_001)
    model.fit(X, targets(X.sum(axis=1)))
    expected = model.predict(X[:60])[row_indices]
    actual = model.predict(X[row_indices])
    assert actual.dtype == expected.dtype and np.array_equal(actual, expected)
