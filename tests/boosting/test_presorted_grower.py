"""The growers that boosting reuses, against a brute-force search and the general engine."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sapwood import DecisionTreeRegressor
from sapwood.engines.exact import buffers
from sapwood.engines.exact.presorted.trainer import (
    PresortedGrower,
    can_presort,
    create_presorted_table,
)
from sapwood.engines.exact.sequential import SequentialGrower
from sapwood.predict.training import find_training_leaves
from sapwood.tree.base_tree import prepare_tree_fit


def create_presorted_grower(trainer):
    assert can_presort(trainer)
    return PresortedGrower(trainer, create_presorted_table(trainer.config.data, 1))


def make_table(rng, row_count):
    X = pd.DataFrame(
        {
            "continuous": rng.normal(size=row_count),
            "few_values": rng.integers(5, size=row_count).astype(float),
            "mostly_zero": rng.exponential(size=row_count) * (rng.random(row_count) < 0.4),
            "integer": rng.integers(10**6, size=row_count),
            "constant": 1.0,
        }
    )
    X["many"] = pd.Categorical(rng.integers(14, size=row_count).astype(str))
    X["few"] = pd.Categorical(rng.integers(6, size=row_count).astype(str))
    X.loc[rng.random(row_count) < 0.1, "many"] = np.nan
    X.loc[rng.random(row_count) < 0.2, ["continuous", "few_values"]] = np.nan
    return X


def assert_same_tree(actual, expected):
    np.testing.assert_array_equal(actual.nodes, expected.nodes)
    np.testing.assert_array_equal(actual.routes, expected.routes)
    np.testing.assert_array_equal(actual.n_rows, expected.n_rows)
    max_weight, max_variance, max_mean = np.abs(expected.moments).max(axis=0)
    scales = np.array([max_weight, max_variance + max_mean**2, max_mean])
    np.testing.assert_allclose(actual.moments / scales, expected.moments / scales, atol=1e-7)


@pytest.mark.kernels
@pytest.mark.parametrize("seed", range(4))
def test_a_stump_has_the_lowest_squared_error(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1500, 3)).round(3)
    y = rng.standard_t(2, size=1500)
    trainer, subset, *_ = prepare_tree_fit(DecisionTreeRegressor(max_depth=1), X, y)
    tree, _ = create_presorted_grower(trainer).grow_tree(subset)
    expected = min(
        y[is_left].var() * is_left.sum() + y[~is_left].var() * (~is_left).sum()
        for column in X.T
        for is_left in (column <= value for value in np.unique(column)[:-1])
    )
    assert tree.moments[:, 0] @ tree.moments[:, 1] == pytest.approx(expected, rel=1e-10)


@settings(max_examples=80, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 2**32 - 1),
    row_count=st.sampled_from([12, 300, 3000]),
    scale=st.sampled_from([1e-60, 1.0, 1e60]),
    is_weighted=st.booleans(),
    limits=st.sampled_from(
        [
            {},
            {"categorical_penalty": 0.0},
            {"min_samples_split": 40},
            {"min_samples_leaf": 25},
            {"min_weight_fraction_leaf": 0.1},
            {"min_impurity_decrease": 0.01},
        ]
    ),
)
def test_presorted_trees_equal_the_general_ones(seed, row_count, scale, is_weighted, limits):
    rng = np.random.default_rng(seed)
    X = make_table(rng, row_count)
    weights = rng.uniform(0.1, 5, row_count) / scale if is_weighted else None
    estimator = DecisionTreeRegressor(max_depth=4, **limits)
    trainer, subset, *_ = prepare_tree_fit(estimator, X, np.zeros(row_count), weights)
    grower = create_presorted_grower(trainer)
    for _ in range(2):  # the second tree reuses the buffers
        trainer.config.targets.values[0] = rng.standard_t(3, row_count) * scale
        sample = subset.select_rows(rng.permutation(row_count) < 0.8 * row_count)
        tree, partition = grower.grow_tree(sample)
        assert_same_tree(tree, trainer.grow_trees([sample])[0])
        leaves = find_training_leaves(tree, trainer.config.data, partition.indices)
        expected_leaves = np.repeat(np.flatnonzero(tree.is_leaf), tree.n_rows)[::-1]
        np.testing.assert_array_equal(leaves, expected_leaves)


@pytest.mark.parametrize("limits", [{"max_leaf_nodes": 7}, {"max_features": 2}, {}])
def test_reused_general_buffers_give_the_trees_of_new_ones(limits, monkeypatch):
    monkeypatch.setattr(buffers, "MAX_BUFFERED_NODES", 4096)  # a full tree overflows that
    rng = np.random.default_rng(0)
    X = make_table(rng, 6000)
    trainer, subset, *_ = prepare_tree_fit(DecisionTreeRegressor(**limits), X, np.zeros(6000))
    grower = SequentialGrower(trainer)
    for seed in range(3):
        trainer.config.targets.values[0] = rng.normal(size=6000)
        sample = subset._replace(seed=seed)
        assert_same_tree(grower.grow_tree(sample)[0], trainer.grow_trees([sample])[0])
