"""Gains that tie in a chain, a with b and b with c, must still give one tree."""

import numpy as np
import pytest

from sapwood import DecisionTreeClassifier


@pytest.mark.parametrize("criterion", ["entropy", "gain_ratio", "gini"])
@pytest.mark.parametrize("seed", range(4))
def test_extreme_weights_give_one_tree_in_any_row_order(criterion, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(4000, 10))
    X[:, :3] = X[:, :3].round(1)
    X[rng.random(4000) < 0.05, 4] = np.nan
    y = (X[:, 0] + X[:, 5] + rng.normal(size=4000) > 0) * rng.integers(1, 2 + seed % 2, 4000)
    weights = 10 ** rng.uniform(-9, 9, 4000)
    expected = DecisionTreeClassifier(criterion=criterion, n_jobs=1).fit(X, y, weights).tree_
    for n_jobs in (1, 2):
        order = rng.permutation(4000)
        model = DecisionTreeClassifier(criterion=criterion, n_jobs=n_jobs)
        tree = model.fit(X[order], y[order], weights[order]).tree_
        np.testing.assert_array_equal(tree.feature, expected.feature)
        np.testing.assert_array_equal(tree.threshold, expected.threshold)
