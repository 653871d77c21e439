"""The reasons in an explanation, its rendering, and its errors."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from support import cats, penguins

from sapwood import (
    C45Classifier,
    DecisionTreeClassifier,
    ID3Classifier,
    RandomForestClassifier,
    explain_splits,
    impurity,
)


def fit_and_explain(model, X, y, **options):
    return explain_splits(model.fit(X, y), X, y, **options)


@pytest.mark.parametrize(
    ("options", "outcome", "expected_text"),
    [
        ({}, "stopped", "same class"),
        ({"max_depth": 1}, "stopped", "max_depth=1"),
        ({"min_samples_split": 50}, "stopped", "min_samples_split=50"),
        ({"min_samples_leaf": 30}, "stopped", "min_samples_leaf=30"),
        ({"min_weight_fraction_leaf": 0.2}, "stopped", "min_weight_fraction_leaf=0.2"),
        ({"min_impurity_decrease": 0.05}, "stopped", "less than min_impurity_decrease=0.05"),
        ({"max_leaf_nodes": 3}, "pruned", "max_leaf_nodes=3"),
        ({"ccp_alpha": 0.05}, "pruned", "ccp_alpha=0.05"),
        ({"prune": "cv"}, "pruned", "cross-validation"),
        ({"prune": "pessimistic"}, "pruned", "no more errors"),
    ],
)
def test_a_leaf_names_its_cause(options, outcome, expected_text):
    nodes = fit_and_explain(DecisionTreeClassifier(**options), *penguins()).nodes
    assert any(node.outcome == outcome and expected_text in node.reasons[0] for node in nodes)


def test_identical_rows_and_empty_branches():
    X = pd.DataFrame({"a": pd.Categorical(["x", "x", "y"], ["x", "y", "z"])})
    nodes = fit_and_explain(ID3Classifier(), X, [0, 1, 1]).nodes
    assert "alike in every column" in nodes[1].reasons[0]
    assert "No training row" in str(nodes[3])


def test_a_tie_between_features_goes_to_the_first():
    X = pd.DataFrame({"b": [0, 0, 1, 1], "a": [5, 5, 7, 7]})
    reason = fit_and_explain(DecisionTreeClassifier(), X, [0, 0, 1, 1]).node(0).reasons[0]
    assert reason.startswith("b <= 0.5 has the highest Gini gain")
    assert "ties with a <= 6" in reason


def test_the_average_gain_rule_is_reported():
    X = pd.DataFrame({"rare": list("aab" + "b" * 13), "wide": list("ppppqqqqrrrrssss")})
    y = [1, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0]
    root = fit_and_explain(C45Classifier(prune=None), X, y).node(0)
    assert root.chosen.feature == "wide"
    assert root.candidate("rare").score > root.chosen.score
    assert "is below the average" in root.reasons[1]


def test_c45_restricts_other_criteria_to_its_own_candidates():
    X, y = penguins()
    root = fit_and_explain(C45Classifier(), X, y).node(0)
    for name, metric in [("entropy", "information_gain"), ("gini", "gini_gain")]:
        highest = max(candidate.figures[metric] for candidate in root.candidates)
        assert root.other_criteria[name].figures[metric] == highest


def test_c45_discounts_missing_rows_and_penalizes_thresholds():
    X = pd.DataFrame({"x": [*range(10), np.nan, np.nan]})
    chosen = fit_and_explain(C45Classifier(), X, [0] * 5 + [1] * 5 + [0, 1]).node(0).chosen
    gain = 10 / 12 - math.log2(7) / 12
    assert chosen.label == "x <= 4"
    assert chosen.score == pytest.approx(gain / impurity.entropy([5, 5, 2]))
    working = "10/12·(H(5/10) − (5/10·H(0/5) + 5/10·H(5/5))) − log₂(7) ÷ 12"
    assert chosen.working().lines[0].working == f"{working} = {gain:.4f}"


def test_draws_without_a_seed_are_reported():
    X, y = penguins()
    nodes = fit_and_explain(DecisionTreeClassifier(splitter="random", max_depth=4), X, y).nodes
    assert any("cannot be repeated" in node.reasons[0] for node in nodes)


def test_a_large_tree_prints_truncated_but_converts_in_full():
    X, y = penguins("sex")
    model = DecisionTreeClassifier().fit(X, y)
    result = explain_splits(model, X, y, max_candidates=2)
    n_nodes = model.tree_.node_count
    assert f"the 15 nodes nearest the root, of {n_nodes}" in str(result)
    assert "leaves out 4 weaker candidates" in str(result)
    assert [node["node"] for node in json.loads(result.to_json())["nodes"]] == [*range(n_nodes)]
    assert result.to_frame()["chosen"].sum() == n_nodes // 2
    assert explain_splits(model, X, y, depth=1).numbers == [0, 1, model.tree_.children_right[0]]
    single_node = explain_splits(model, X, y, node=n_nodes - 2).to_dict()["nodes"]
    assert single_node == [result.node(n_nodes - 2).to_dict()]


def test_names_and_labels_are_escaped():
    X = pd.DataFrame({"<b>a|$x$": ["<i>", "\x1b[2J", "<i>", "\x1b[2J"]})
    result = fit_and_explain(DecisionTreeClassifier(), X, ["<u>", "*n*"] * 2)
    assert not any(tag in result._repr_html_() for tag in ("<b>", "<i>", "<u>", "$x$"))
    assert r"\<b>a\|\$x\$" in result.to_markdown()
    assert r"$H(\tfrac{2}{4})" in result.to_markdown()
    assert "\x1b" not in str(result)


@pytest.mark.parametrize(
    ("split", "left_weight"),
    [("weight <= 10", 5), ("weight<10.2", 5), ("weight <= 10.2", 6), ("whiskers = 'absent'", 6)],
)
def test_a_custom_split(split, left_weight):
    assert fit_and_explain(ID3Classifier(), *cats()).score(split).branches[0].weight == left_weight


def test_a_custom_split_on_a_date():
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=6)})
    result = fit_and_explain(DecisionTreeClassifier(), X, [0, 0, 0, 1, 1, 1])
    assert result.score("day <= 2024-01-03").score == 0.5
    assert len(json.loads(result.thresholds("day").to_json())["thresholds"]) == 5


@pytest.mark.parametrize(
    ("request_result", "expected_text"),
    [
        (lambda result: result.node(99), "no node 99; its nodes are 0 to"),
        (lambda result: result.node(-1), "no node -1"),
        (lambda result: result.score("wieght <= 1"), "did you mean 'weight'"),
        (lambda result: result.score("weight <= heavy"), "not with 'heavy'"),
        (lambda result: result.score("weight = 3"), "is ordered"),
        (lambda result: result.score("whiskers <= 3"), "holds categories"),
        (lambda result: result.score("whiskers = long"), "no category 'long'"),
        (lambda result: result.thresholds("whiskers"), "no thresholds"),
        (lambda result: result.thresholds("tail"), "no column 'tail'"),
    ],
)
def test_invalid_requests(request_result, expected_text):
    with pytest.raises(ValueError, match=expected_text):
        request_result(fit_and_explain(DecisionTreeClassifier(), *cats()))


def test_other_data_is_rejected():
    X, y = cats()
    model = DecisionTreeClassifier().fit(X, y)
    with pytest.raises(ValueError, match=r"lacks columns.*'weight'"):
        explain_splits(model, X.drop(columns="weight"), y)
    for other in [
        (X[1:], y[1:]),
        (X, y[::-1]),
        (X, y.str.upper()),
        (X.assign(weight=X["weight"] + 0.1), y),
        (X, y, np.arange(10.0)),
    ]:
        with pytest.raises(ValueError, match="not the data that the tree was fitted on"):
            explain_splits(model, *other)
    shuffled = explain_splits(model, X.iloc[::-1, ::-1], y[::-1])
    assert shuffled.to_dict() == explain_splits(model, X, y).to_dict()


def test_other_models_and_options_are_rejected():
    X, y = cats()
    with pytest.raises(NotFittedError):
        explain_splits(DecisionTreeClassifier(), X, y)
    with pytest.raises(ValueError, match="single Sapwood tree"):
        explain_splits(RandomForestClassifier(), X, y)
    with pytest.raises(ValueError, match="depth must be an integer of 0 or more; got -1"):
        fit_and_explain(DecisionTreeClassifier(), X, y, depth=-1)
