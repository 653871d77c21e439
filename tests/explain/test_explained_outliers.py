"""Explanations of trees with outliers in y, or with rescaled sample weights."""

import numpy as np
import pytest

import sapwood


def test_splits_are_searched_with_the_leaf_size_that_validation_chose():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.arange(1000) % 2, rng.normal(size=1000)])
    y = 3 * X[:, 0] + rng.normal(size=1000)
    y[X[:, 1].argmax()] = 60  # isolating this row has the highest gain
    model = sapwood.DecisionTreeRegressor(prune="cv").fit(X, y)
    text = " ".join(str(sapwood.explain_splits(model, X, y)).split())
    assert model.tree_.feature[0] == 0
    assert "x0 <= 0.5 has the highest variance reduction" in text


def test_c45_reports_scaled_weights():
    X = np.arange(20)[:, None]
    y = np.arange(20) > 9
    weights = np.full(20, 0.05)
    model = sapwood.C45Classifier().fit(X, y, weights)
    text = " ".join(str(sapwood.explain_splits(model, X, y, sample_weight=weights)).split())
    assert model.get_n_leaves() == 2
    assert "scaled to a mean of 1" in text


@pytest.mark.parametrize("outlier", [1e30, -1e30])
def test_absolute_error_is_explained_despite_a_huge_target(outlier):
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(101, 3))
    y = 10.0 * (X[:, 1] > 1) + rng.normal(size=101)
    explanations = []
    # Beyond the other targets, the size of the outlier changes neither a median nor a gain.
    for value in (outlier, np.sign(outlier) * 100):
        y[0] = value
        model = sapwood.DecisionTreeRegressor(criterion="absolute_error", max_depth=1).fit(X, y)
        explanations.append(sapwood.explain_splits(model, X, y, other_criteria=False))
    actual, expected = (explanation.node(0) for explanation in explanations)
    assert actual.group.totals == [np.median(y)]
    assert actual.chosen.label == "x1 <= 1.5"
    assert actual.reasons == expected.reasons
    assert "ties" not in str(actual)
    assert [candidate.score for candidate in actual.candidates] == pytest.approx(
        [candidate.score for candidate in expected.candidates]
    )
    assert explanations[0].thresholds("x1").to_frame()["best"].to_list() == [False, True, False]
