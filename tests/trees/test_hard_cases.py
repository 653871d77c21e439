"""Edge cases of precision, weights, categories and size."""

import math
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support import penguins

from sapwood import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    UnseenCategoryWarning,
)

TREES = [DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier, C45Classifier]
for_every_tree = pytest.mark.parametrize("estimator_class", TREES)
STEPS = np.arange(60)


def to_column(values):
    return np.asarray(values)[:, None]


@for_every_tree
@pytest.mark.parametrize(
    "x",
    [
        1_700_000_000 + STEPS,
        1.7e9 + STEPS,
        2**62 + STEPS,
        -(2**62) + STEPS,
        (2**62 + STEPS).astype(np.uint64),
        np.datetime64("2024-01-01", "s") + STEPS,
        np.datetime64("2024-01-01", "ns") + STEPS,
        np.datetime64("1500-01-01") + STEPS,
        1 + STEPS * 1e-9,
        1e39 * (1 + STEPS),
        5e-324 * (STEPS - 30),
    ],
    ids=lambda x: str(x[0]),
)
def test_close_or_huge_values_are_separated(estimator_class, x):
    y = (STEPS >= 30).astype(int)
    model = estimator_class().fit(to_column(x), y)
    assert model.get_n_leaves() == 2
    np.testing.assert_array_equal(model.predict(to_column(x)), y)


@given(st.floats(allow_nan=False, allow_infinity=False), st.floats(0, 1e308))
def test_any_two_floats_are_separated(low, gap):
    high = max(low + gap, float(np.nextafter(low, 0 if low > 1e308 else np.inf)))
    assume(low < high < np.inf)
    model = DecisionTreeClassifier().fit([[low], [high]], [0, 1])
    assert low <= model.tree_.threshold[0] < high
    assert model.predict([[low], [high]]).tolist() == [0, 1]


@given(st.lists(st.integers(-(2**63) + 2, 2**63 - 2), min_size=2, max_size=2, unique=True))
def test_any_two_integers_are_separated(pair):
    X = to_column(pair)
    assert DecisionTreeClassifier().fit(X, [0, 1]).predict(X).tolist() == [0, 1]


def test_a_row_on_the_threshold_goes_left():
    model = DecisionTreeClassifier().fit([[0.1], [0.2]], ["left", "right"])
    assert model.tree_.threshold[0] == 0.15
    assert model.predict([[0.15], [np.nextafter(0.15, 1)]]).tolist() == ["left", "right"]


def test_negative_zero_is_zero():
    assert DecisionTreeClassifier().fit([[-0.0], [0.0]], [0, 1]).get_n_leaves() == 1


@pytest.mark.parametrize("offset", [1e7, 1.7e12])
def test_a_step_on_a_large_offset(offset):
    x = np.arange(200)
    tree = DecisionTreeRegressor().fit(to_column(x), offset + (x >= 70)).tree_
    assert (tree.node_count, tree.threshold[0]) == (3, 69.5)
    assert tree.impurity[0] == pytest.approx(0.2275)


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson"])
@pytest.mark.parametrize("step", [1e-8, 1e-200, 1e140])
def test_a_step_of_any_size_and_no_step(criterion, step):
    model = DecisionTreeRegressor(criterion=criterion)
    y = step * (1 + (STEPS >= 30))
    assert model.fit(to_column(STEPS), y).get_n_leaves() == 2
    np.testing.assert_allclose(model.predict(to_column(STEPS)), y, rtol=1e-14)
    assert model.fit(to_column(STEPS), np.full(60, 123.456)).get_n_leaves() == 1
    assert model.predict([[0]]) == 123.456


@pytest.mark.parametrize("estimator_class", TREES[:2])
@pytest.mark.parametrize("seed", range(8))
def test_every_alpha_of_the_pruning_path_can_be_fitted(estimator_class, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 3, (40, 3))
    y = rng.integers(0, 3, 40)
    alphas = estimator_class().cost_complexity_pruning_path(X, y).ccp_alphas
    leaf_counts = [estimator_class(ccp_alpha=alpha).fit(X, y).get_n_leaves() for alpha in alphas]
    assert alphas.min() >= 0
    assert leaf_counts == sorted(leaf_counts, reverse=True)
    assert leaf_counts[-1] == 1


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("sigma", [1, 30])
def test_fractional_weights_never_split_one_class(criterion, sigma):
    rng = np.random.default_rng(0)
    X = rng.random((500, 3))
    y = rng.integers(0, 3, 500)
    weights = rng.lognormal(0, sigma, 500)
    model = DecisionTreeClassifier(criterion=criterion).fit(X, y, weights)
    rows_by_split = model.decision_path(X).toarray().T[model.tree_.feature >= 0]
    assert all(len(set(y[rows > 0])) > 1 for rows in rows_by_split)
    assert model.score(X, y) == 1


@pytest.mark.parametrize("estimator_class", TREES[:3])
@pytest.mark.parametrize("scale", [1e-200, 1e-9, 1e12, 1e100])
def test_the_scale_of_weights_does_not_matter(estimator_class, scale):
    rng = np.random.default_rng(0)
    X = rng.random((200, 3))
    y = rng.integers(0, 3, 200)
    weights = rng.random(200)
    np.testing.assert_array_equal(
        estimator_class().fit(X, y, weights * scale).tree_.threshold,
        estimator_class().fit(X, y, weights).tree_.threshold,
    )


@for_every_tree
def test_weights_equal_repeated_or_dropped_rows(estimator_class):
    X, y = penguins()
    y = y.factorize()[0]
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    rows = np.repeat(np.arange(len(y)), weights)
    weighted = estimator_class().fit(X, y, weights)
    repeated = estimator_class().fit(X.iloc[rows], y[rows])
    np.testing.assert_array_equal(weighted.apply(X), repeated.apply(X))


@for_every_tree
def test_the_first_of_identical_columns_wins(estimator_class):
    model = estimator_class().fit(np.column_stack([STEPS] * 3), STEPS // 10 % 2)
    assert model.feature_importances_.tolist() == [1, 0, 0]


@pytest.mark.filterwarnings("ignore:.*unique classes")
def test_pickle_stores_only_nonzero_class_counts():
    rng = np.random.default_rng(0)
    X = rng.random((3000, 4))
    y = rng.integers(0, 500, 3000)
    model = DecisionTreeClassifier().fit(X, y)
    assert model.score(X, y) == 1
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert len(pickle.dumps(model)) < 300_000


def test_numbers_declared_as_categories_need_one_split():
    x = np.tile([10, 20, 30], 5)
    by_dtype = DecisionTreeClassifier().fit(pd.DataFrame({"x": pd.Categorical(x)}), x == 20)
    by_parameter = DecisionTreeClassifier(categorical_features=[0]).fit(to_column(x), x == 20)
    assert by_dtype.get_n_leaves() == by_parameter.get_n_leaves() == 2
    assert by_parameter.tree_.left_categories == {0: [10, 30]}


@for_every_tree
def test_columns_match_by_name_and_categories_by_value(estimator_class):
    X, y = penguins()
    model = estimator_class().fit(X.astype({"island": "category"}), y.factorize()[0])
    reordered_dtype = pd.CategoricalDtype(["Torgersen", "Unused", "Dream", "Biscoe"])
    changed = X.astype({"island": reordered_dtype}).iloc[:, ::-1].assign(extra=1)
    np.testing.assert_array_equal(model.predict(changed), model.predict(X))
    with pytest.raises(ValueError, match=r"'island' \(did you mean 'Island'\?\)"):
        model.predict(X.rename(columns={"island": "Island"}))


@for_every_tree
def test_a_recased_category_is_missing_and_reported(estimator_class):
    X, y = penguins()
    X = X[["island"]]
    model = estimator_class().fit(X, y.factorize()[0])
    with pytest.warns(UnseenCategoryWarning, match=r"'dream' \(124 rows; nearest known: 'Dream'"):
        recased = model.predict(X.replace("Dream", "dream"))
    np.testing.assert_array_equal(recased, model.predict(X.replace("Dream", None)))


def test_costs_change_the_decision_but_not_the_probability():
    X = np.zeros((100, 1))
    y = ["bad"] * 46 + ["good"] * 54
    model = DecisionTreeClassifier(costs={"bad": 5}).fit(X, y)
    assert model.predict_proba(X[:1]).tolist() == [[0.46, 0.54]]
    assert model.predict(X[:1]) == "bad"


@for_every_tree
@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[1.5, "a"]], [7]),
        (to_column(STEPS), [7] * 60),
        (np.full((60, 2), np.nan), [7] * 60),
        (pd.DataFrame({"text": pd.Series([None] * 3, dtype="str")}), [7, 7, 7]),
    ],
    ids=["one row", "one class", "all missing", "no categories"],
)
def test_uninformative_data_gives_one_leaf(estimator_class, X, y):
    model = estimator_class().fit(X, y)
    assert (model.get_n_leaves(), model.get_depth()) == (1, 0)
    assert model.predict(X).tolist() == y
    assert not model.feature_importances_.any()


@for_every_tree
@pytest.mark.parametrize("dtype", [float, object, "str", "category", "Int64", "boolean", "M8[s]"])
def test_an_all_missing_column_is_ignored(estimator_class, dtype):
    X = pd.DataFrame({"blank": pd.Series([None] * 60, dtype=dtype), "x": STEPS})
    model = estimator_class().fit(X, STEPS // 30)
    assert model.feature_importances_.tolist() == [0, 1]
    assert model.score(X, STEPS // 30) == 1


@pytest.mark.parametrize("estimator_class", TREES[:3])
def test_depth_1500(estimator_class):
    X = to_column(np.arange(1501))
    y = np.arange(1501) % 2
    model = pickle.loads(pickle.dumps(estimator_class().fit(X, y)))
    assert model.get_depth() == model.tree_.max_depth == 1500
    assert model.score(X, y) == 1
    assert model.decision_path(X).sum(axis=1).max() == 1501
    assert model.feature_importances_.tolist() == [1]


@for_every_tree
def test_pickles_predict_the_same_even_when_memory_mapped(estimator_class, tmp_path):
    X, y = penguins()
    model = estimator_class().fit(X, y.factorize()[0])
    expected = model.predict(X)
    joblib.dump(model, tmp_path / "model")
    for copy in (pickle.loads(pickle.dumps(model)), joblib.load(tmp_path / "model", mmap_mode="r")):
        np.testing.assert_array_equal(copy.predict(X), expected)
        np.testing.assert_array_equal(copy.apply(X), model.apply(X))
        np.testing.assert_array_equal(copy.feature_importances_, model.feature_importances_)


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
@pytest.mark.parametrize("weight", [1, 100, 2e7, 0.3])
def test_leaf_mean_keeps_its_precision_with_an_outlier(criterion, weight):
    y = np.append(0.1 + np.arange(50_000) % 2 / 100, 1e9)
    model = DecisionTreeRegressor(criterion=criterion).fit(to_column(y * 0), y, weight)
    assert model.predict([[0]])[0] == pytest.approx(math.fsum(y) / len(y), rel=1e-12)


def test_large_integer_weights_keep_the_precision_of_the_target():
    y = np.array([0, 0.5 + 1e-8, 1])
    assert DecisionTreeRegressor().fit(to_column([0, 1, 2]), y, 1e9).tree_.threshold[0] == 0.5
    assert DecisionTreeRegressor().fit(to_column([2, 1, 0]), y, 1e9).tree_.threshold[0] == 1.5


@pytest.mark.parametrize("parameter", ["min_samples_leaf", "min_samples_split", "max_features"])
def test_limits_may_be_any_size(parameter):
    model = DecisionTreeClassifier(**{parameter: 10**30}).fit(to_column(STEPS), STEPS // 30)
    assert model.get_n_leaves() == (2 if parameter == "max_features" else 1)
