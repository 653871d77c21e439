"""The explanation agrees with the fit, and its metrics with a naive calculation on the rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import xlogy
from support import C45_TABLES, c45_table

from sapwood import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    explain_splits,
)

CLASS_CRITERIA = ["gini", "entropy", "gain_ratio"]
VALUE_CRITERIA = ["squared_error", "absolute_error", "poisson"]
LIMITS = [
    {},
    {"min_samples_leaf": 3},
    {"min_weight_fraction_leaf": 0.1},
    {"min_impurity_decrease": 0.01},
    {"max_leaf_nodes": 4},
    {"ccp_alpha": 0.02},
    {"max_features": 2, "random_state": 3},
    {"splitter": "random", "random_state": 4},
]
seeds = st.integers(0, 2**32 - 1)


def make_random_table(seed, n_classes=3):
    rng = np.random.default_rng(seed)
    n_rows = int(rng.choice([8, 40, 600]))
    X = pd.DataFrame(
        {
            "continuous": rng.normal(size=n_rows),
            "discrete": rng.integers(0, 4, n_rows).astype(float),
            "few": rng.choice(list("abc"), n_rows),
            "many": rng.choice(list("abcdefghijklm"), n_rows),
        }
    )
    y = (
        (X["continuous"] > 0).to_numpy()
        + (X["few"] == "a").to_numpy() * 1
        + rng.poisson(0.5, n_rows)
    )
    y[:2] = 0, 1
    weights = rng.uniform(0.5, 3, n_rows) if rng.random() < 0.4 else None
    return X.mask(rng.random(X.shape) < rng.choice([0, 0.15])), y % n_classes, weights


def compute_impurity(criterion, y, weights):
    if criterion == "absolute_error":
        return min(np.average(np.abs(y - centre), weights=weights) for centre in np.unique(y))
    mean = np.average(y, weights=weights)
    fractions = np.bincount(y, weights) / weights.sum()
    return {
        "gini": 1 - fractions @ fractions,
        "entropy": -xlogy(fractions, fractions).sum() / np.log(2),
        "squared_error": np.average((y - mean) ** 2, weights=weights),
        "poisson": np.average(xlogy(y, y / (mean or 1)), weights=weights),
    }[criterion]


def assert_winners_are_fitted(model, result):
    tree = model.model_.trees[0]
    for node in result.nodes:
        assert (node.chosen is None) == tree.is_leaf[node.node]
        if node.chosen is None:
            continue
        assert node.outcome == "split"
        assert node.best.split[:-1] == tree.nodes[node.node].item()
        assert node.best.split.routes.tolist() == tree.get_routes(node.node).tolist()
        candidates = node.candidates
        if result.criterion == "gain_ratio":
            min_gain = node.best.figures["information_gain"]
            candidates = [c for c in candidates if c.figures["information_gain"] >= min_gain]
        assert node.best.score >= max(candidate.score for candidate in candidates) - 1e-6
    assert result.to_json() and result.to_markdown()


@pytest.mark.parametrize("categorical_split", ["subset", "multiway", "one_hot"])
@pytest.mark.parametrize("criterion", CLASS_CRITERIA + VALUE_CRITERIA)
@settings(max_examples=8, deadline=None)
@given(seed=seeds, limits=st.sampled_from(LIMITS))
def test_the_winner_is_the_fitted_split(criterion, categorical_split, seed, limits):
    X, y, weights = make_random_table(seed)
    estimator = DecisionTreeClassifier if criterion in CLASS_CRITERIA else DecisionTreeRegressor
    model = estimator(
        criterion=criterion, categorical_split=categorical_split, max_depth=3, **limits
    )
    result = explain_splits(model.fit(X, y, weights), X, y, weights)
    assert_winners_are_fitted(model, result)

    weights = np.ones(len(y)) if weights is None else weights
    tree = model.model_.trees[0]
    paths = model.decision_path(X).toarray().astype(bool)
    name = tree.task.criterion
    metric = {"gini": "gini_gain", "entropy": "information_gain"}.get(name, "reduction")
    for node in (node for node in result.nodes if node.chosen):
        masks = [paths[:, index] for index in (node.node, *tree.get_children(node.node))]
        costs = [
            compute_impurity(name, y[mask], weights[mask]) * weights[mask].sum() for mask in masks
        ]
        gain = (costs[0] - sum(costs[1:])) / weights[masks[0]].sum()
        assert node.chosen.figures[metric] == pytest.approx(gain, abs=1e-9)


@pytest.mark.parametrize(
    "model", [ID3Classifier(max_depth=3), C45Classifier(prune=None, max_depth=3)]
)
@settings(max_examples=15, deadline=None)
@given(seed=seeds, costs=st.sampled_from([None, {1: 3}]))
def test_the_winner_is_the_fitted_split_in_quinlans_trees(model, seed, costs):
    X, y, weights = make_random_table(seed)
    model.set_params(costs=costs).fit(X, y, weights)
    assert_winners_are_fitted(model, explain_splits(model, X, y, weights))


@pytest.mark.parametrize("estimator", [DecisionTreeClassifier, DecisionTreeRegressor])
@settings(max_examples=8, deadline=None)
@given(seed=seeds, variant=st.sampled_from(["monotonic", "sparse", "two outputs", "offset"]))
def test_the_winner_is_the_fitted_split_on_other_input(estimator, seed, variant):
    X, y, _ = make_random_table(seed, 2)
    X = X[["continuous", "discrete"]].fillna(0).to_numpy()
    model = estimator(max_depth=4, monotonic_cst=[1, -1] if variant == "monotonic" else None)
    X = sparse.csr_array(np.pad(X * (X > 1), [(0, 0), (0, 9)])) if variant == "sparse" else X
    y = {"two outputs": np.column_stack([y, y[::-1]]), "offset": y + 10**12}.get(variant, y)
    assert_winners_are_fitted(model, explain_splits(model.fit(X, y), X, y))


@pytest.mark.parametrize("criterion", CLASS_CRITERIA + VALUE_CRITERIA)
@settings(max_examples=5, deadline=None)
@given(seed=seeds)
def test_other_criteria_choose_what_their_own_trees_do(criterion, seed):
    X, y, weights = make_random_table(seed)
    estimator = DecisionTreeClassifier if criterion in CLASS_CRITERIA else DecisionTreeRegressor

    def explain_root(name):
        model = estimator(criterion=name, max_depth=1).fit(X, y, weights)
        return explain_splits(model, X, y, weights).node(0)

    alternatives = explain_root(criterion).other_criteria
    assert alternatives
    for name, alternative in alternatives.items():
        assert alternative.label == explain_root(name).chosen.label


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "absolute_error"])
@settings(max_examples=6, deadline=None)
@given(seed=seeds)
def test_the_best_listed_threshold_is_the_candidate(criterion, seed):
    X, y, weights = make_random_table(seed)
    estimator = DecisionTreeClassifier if criterion in CLASS_CRITERIA else DecisionTreeRegressor
    model = estimator(criterion=criterion, max_depth=1).fit(X, y, weights)
    result = explain_splits(model, X, y, weights, other_criteria=False)
    candidate = result.node(0).candidate("continuous")
    best = result.thresholds("continuous").to_frame().filter("best").row(0, named=True)
    assert best["threshold"] == candidate.threshold
    assert {name: best[name] for name in candidate.figures} == pytest.approx(candidate.figures)
    if candidate.threshold is not None:
        assert result.score(f"continuous <= {candidate.threshold!r}").score == pytest.approx(
            candidate.score
        )


@pytest.mark.parametrize("name", C45_TABLES)
def test_c45_explains_its_pruned_trees(name):
    X, y, _ = c45_table(name)
    nodes = explain_splits(C45Classifier().fit(X, y), X, y).nodes
    assert all(node.reasons for node in nodes)
    assert all(node.chosen is node.best for node in nodes if node.outcome == "split")


def test_a_raised_split_is_distinguished_from_the_one_it_replaced():
    raised = []
    for seed in range(12):
        X, y, _ = make_random_table(seed)
        result = explain_splits(C45Classifier().fit(X, y), X, y, other_criteria=False)
        raised += [node for node in result.nodes if node.outcome == "raised"]
    assert raised
    for node in raised:
        assert node.chosen is not node.best
        assert "Pruning raised it" in str(node)
