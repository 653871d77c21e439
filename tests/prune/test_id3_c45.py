import numpy as np
import pandas as pd
import pytest
from naive_pruning import get_tree, make_noisy_table
from scipy import sparse
from support import C45_TABLES, c45_table, cats

from sapwood import C45Classifier, DecisionTreeClassifier, ID3Classifier
from sapwood.model.conditions import build_branch_conditions


def to_nested_dict(model, node=0):
    """Return the tree as {condition: subtree or class}."""
    tree = get_tree(model)
    if tree.is_leaf[node]:
        return model.classes_[tree.values[node].argmax()]
    conditions = build_branch_conditions(tree, model.model_.schema, node)
    pairs = zip(conditions, tree.get_children(node), strict=True)
    return {condition.to_text(): to_nested_dict(model, child) for condition, child in pairs}


def test_cats_without_weight():
    X, y = cats()
    assert to_nested_dict(ID3Classifier().fit(X.drop(columns="weight"), y)) == {
        "ear_shape = pointy": {"face_shape = round": "yes", "face_shape = not round": "no"},
        "ear_shape = floppy": {"whiskers = present": "yes", "whiskers = absent": "no"},
    }


def test_cats_with_weight_take_the_lower_of_two_equal_thresholds():
    assert to_nested_dict(ID3Classifier().fit(*cats()))["weight <= 9"] == "yes"


@pytest.mark.parametrize(
    "model",
    [
        ID3Classifier(),
        C45Classifier(),
        DecisionTreeClassifier(criterion="gain_ratio", categorical_split="multiway"),
        DecisionTreeClassifier(criterion="entropy", categorical_split="multiway", prune="cv"),
    ],
    ids=repr,
)
def test_weather(model):
    X, y, _ = c45_table("weather.nominal")
    assert to_nested_dict(model.fit(X, y)) == {
        "outlook = sunny": {"humidity = high": "no", "humidity = normal": "yes"},
        "outlook = overcast": "yes",
        "outlook = rainy": {"windy = TRUE": "no", "windy = FALSE": "yes"},
    }


def assert_same_subtree(model, node, expected, order, tolerance):
    tree, schema = get_tree(model), model.model_.schema
    assert tree.summary.totals[node, order] == pytest.approx(expected["class_weights"], abs=1e-8)
    branches = expected.get("branches", [])
    for branch, child in zip(branches, tree.get_children(node), strict=True):
        assert_same_subtree(model, child, branch["node"], order, tolerance)
    if not branches:
        return
    assert schema.names[tree.nodes["feature"][node]] == expected["feature"]
    tests = [condition.format_test() for condition in build_branch_conditions(tree, schema, node)]
    if "threshold" in branches[0]:
        threshold = float(tests[0].removeprefix("<= "))
        assert threshold == pytest.approx(branches[0]["threshold"], rel=0, abs=tolerance)
    else:
        assert tests == [f"= {branch['category']}" for branch in branches]


@pytest.mark.parametrize("prune", ["pessimistic", None])
@pytest.mark.parametrize("name", C45_TABLES)
def test_equals_j48(name, prune):
    X, y, reference = c45_table(name)
    expected = reference["pruned" if prune else "unpruned"]
    model = C45Classifier(prune=prune).fit(X, y)
    order = [model.classes_.tolist().index(label) for label in reference["classes"]]
    assert model.get_n_leaves() == expected["leaves"]
    np.testing.assert_allclose(model.predict_proba(X)[:, order], expected["proba"], atol=1e-9)
    assert (model.predict(X) != y).sum() == expected["training_errors"]
    # J48 takes values within 1e-6 as equal, and diabetes has some.
    assert_same_subtree(model, 0, expected["tree"], order, 2e-6 if name == "diabetes" else 0)


def test_a_missing_value_mixes_the_branches():
    X = pd.DataFrame({"x": ["a"] * 6 + ["b"] * 3})
    model = C45Classifier().fit(X, [0] * 6 + [1] * 3)
    assert model.predict_proba(pd.DataFrame({"x": [None, "b"]}))[0] == pytest.approx([2 / 3, 1 / 3])


def test_lower_confidence_and_heavier_branches_give_fewer_leaves():
    X, y, _ = make_noisy_table(0, 600)
    default_leaf_count = C45Classifier().fit(X, y).get_n_leaves()
    assert C45Classifier(confidence=0.001).fit(X, y).get_n_leaves() < default_leaf_count
    assert C45Classifier(min_branch_weight=20).fit(X, y).get_n_leaves() < default_leaf_count
    assert C45Classifier(prune=None).fit(X, y).get_n_leaves() > default_leaf_count


@pytest.mark.parametrize("estimator", [ID3Classifier, C45Classifier])
@pytest.mark.parametrize("seed", range(4))
def test_integer_weights_equal_repeated_rows(estimator, seed):
    X, y, _ = make_noisy_table(seed)
    X = X.assign(a=pd.cut(X["a"], 3, labels=list("lmh")), b=X["b"] > 0)  # thresholds count rows
    weights = np.random.default_rng(seed).integers(0, 4, len(y))
    rows = np.repeat(np.arange(len(y)), weights)
    weighted, repeated = estimator().fit(X, y, weights), estimator().fit(X.iloc[rows], y[rows])
    np.testing.assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-9)


def test_sparse_equals_dense():
    X, y, _ = make_noisy_table(1, 300)
    X = X[["a", "b"]].fillna(0).clip(lower=0).to_numpy()
    assert to_nested_dict(C45Classifier().fit(sparse.csr_array(X), y)) == to_nested_dict(
        C45Classifier().fit(X, y)
    )


@pytest.mark.parametrize("y", [[0], [0, 0], [0, 1]])
def test_c45_on_one_or_two_rows(y):
    X = np.arange(len(y))[:, None]
    assert C45Classifier().fit(X, y).predict(X).tolist() == [0] * len(y)


def test_fractional_instances_keep_their_weight():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 40, (2000, 2))
    X = pd.DataFrame(codes).astype("category").mask(rng.random(codes.shape) < 0.7)
    y = codes[:, 0] % 2
    tree = get_tree(C45Classifier().fit(X, y))
    assert tree.is_leaf.sum() >= 40
    assert tree.summary.totals[0] == pytest.approx(np.bincount(y))
