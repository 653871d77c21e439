import numpy as np
import pytest
from naive_pruning import get_tree, make_noisy_table
from sklearn.base import clone

from sapwood import C45Classifier, DecisionTreeClassifier, ID3Classifier

MODELS = [
    DecisionTreeClassifier(max_depth=2),
    DecisionTreeClassifier(prune="cv"),
    DecisionTreeClassifier(prune="pessimistic"),
    ID3Classifier(),
    C45Classifier(),
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_costs_move_the_decision_and_keep_counts_true(model):
    X = np.repeat([0, 1], 100)[:, None]
    y = np.repeat(["bad", "good", "bad", "good"], [2, 98, 46, 54])
    assert clone(model).fit(X, y).predict([[0], [1]]).tolist() == ["good", "good"]
    costly = clone(model).set_params(costs={"bad": 5}).fit(X, y)
    assert costly.predict([[0], [1]]).tolist() == ["good", "bad"]
    assert costly.predict_proba([[0], [1]]).tolist() == [[0.02, 0.98], [0.46, 0.54]]
    assert get_tree(costly).summary.totals.tolist() == [[48, 152], [2, 98], [46, 54]]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_cost_for_one_pair_of_classes_keeps_the_split_that_avoids_it(model):
    # "b" is the majority on both sides, and the cheapest prediction only on the first.
    X = np.repeat([0, 1], 200)[:, None]
    y = np.repeat(list("abcabc"), [0, 180, 20, 10, 110, 80])
    costs = {"a": {"b": 10, "c": 0}, "c": {"b": 1, "a": 0}, "b": {"a": 5, "c": 1}}
    assert clone(model).set_params(costs=costs).fit(X, y).predict([[0], [1]]).tolist() == ["b", "c"]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_prediction_is_the_cheapest_class(model):
    X, y, _ = make_noisy_table(0, 300)
    model = clone(model).set_params(costs={0: 2.5, 2: {0: 7}}).fit(X, y)
    expected = model.predict_proba(X) @ [[0, 2.5, 2.5], [1, 0, 1], [7, 1, 0]]
    assert expected[np.arange(300), model.predict(X)] == pytest.approx(expected.min(axis=1))
    assert get_tree(model).summary.totals[0] == pytest.approx(np.bincount(y))


def test_growth_follows_costs_as_it_would_class_weights():
    X, y, _ = make_noisy_table(0, 300)
    plain, costly, weighted = (
        get_tree(DecisionTreeClassifier(max_depth=3, **parameters).fit(X, y)).nodes.tolist()
        for parameters in ({}, {"costs": {1: 8}}, {"class_weight": {1: 8}})
    )
    assert plain != costly == weighted


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        ({"bda": 2}, "the classes are 'bad', 'good'"),
        ({"bad": -1}, "not negative"),
        ({"bad": float("nan")}, "finite"),
        ({"bad": {"bad": 1}}, "0 for a correct prediction"),
    ],
)
def test_bad_costs(costs, message):
    with pytest.raises(ValueError, match=message):
        DecisionTreeClassifier(costs=costs).fit([[0], [1]], ["bad", "good"])
