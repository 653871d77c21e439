"""The search of a single node must agree with the trees that training grows."""

import numpy as np
import pytest

from sapwood import DecisionTreeClassifier
from sapwood.engines.exact.node_search import NodeSearcher
from sapwood.model.nodes import LEAF
from sapwood.tree.base_tree import prepare_tree_fit


@pytest.fixture
def table():
    """Three informative features, the first categorical, and a constant one."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(5, size=300), rng.normal(size=(300, 2)), np.zeros(300)])
    return X, np.digitize(X[:, 0] % 2 + X[:, 1] + X[:, 2], [0, 1])


def make_tree(criterion):
    return DecisionTreeClassifier(criterion=criterion, max_depth=1, categorical_features=[0])


def make_searcher(criterion, X, y):
    setup = prepare_tree_fit(make_tree(criterion), X, y, None)
    return NodeSearcher.from_subset(setup.trainer, setup.subset)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "gain_ratio"])
def test_search_node_finds_the_fitted_root(table, criterion):
    searcher = make_searcher(criterion, *table)
    rows = searcher.root_indices, searcher.root_weights
    result = searcher.search_node(*rows, searcher.root_context)
    assert result.best_feature == make_tree(criterion).fit(*table).tree_.feature[0]
    assert list(result.splits) == [0, 1, 2]
    assert result.splits[0].routes["code"].tolist() == list(range(5))
    assert result.is_constant.tolist() == [False, False, False, True]
    assert [child.depth for child in result.children] == [1, 1]

    at_max_depth = searcher.search_node(*rows, result.children[0])
    assert at_max_depth.best_feature == LEAF
    assert np.isnan(at_max_depth.gains).all()
    assert searcher.select_split(by_gain_ratio=False) is None


def test_with_criterion_equals_a_searcher_built_for_that_criterion(table):
    direct = make_searcher("entropy", *table)
    derived = make_searcher("gini", *table).with_criterion("entropy")
    root = direct.root_indices, direct.root_weights, direct.root_context
    expected = direct.search_node(*root)
    np.testing.assert_array_equal(derived.search_node(*root).gains, expected.gains)
    assert derived.select_split(by_gain_ratio=False).feature == expected.best_feature
