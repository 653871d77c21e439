"""Explanations of sparse, wide and deep inputs."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import sapwood
from sapwood import DecisionTreeClassifier, DecisionTreeRegressor, explain_splits


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(max_depth=4),
        DecisionTreeRegressor(max_depth=4),
        DecisionTreeRegressor(criterion="poisson", max_depth=4),
        sapwood.C45Classifier(),
    ],
)
def test_a_sparse_matrix_is_explained_as_its_dense_copy_is(model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 30)) * (rng.random((400, 30)) < 0.05)
    X[rng.random(X.shape) < 0.005] = np.nan
    y = rng.integers(3, size=400)
    weights = rng.random(400) + 0.5
    model.fit(X, y, weights)
    expected, actual = (
        explain_splits(model, convert(X), y, weights).to_frame().sort("node", "feature")
        for convert in (np.asarray, sparse.csr_array)
    )
    assert actual[:, :4].equals(expected[:, :4])
    assert actual[:, 4:].to_numpy() == pytest.approx(expected[:, 4:].to_numpy(), abs=1e-9)


def test_many_features_and_classes_are_counted_in_little_memory():
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(3300, 300))
    y = rng.integers(100, size=3300)
    model = DecisionTreeClassifier(max_depth=1).fit(X, y)
    explain_splits(model, X, y)  # compiles
    tracemalloc.start()
    explain_splits(model, X, y)
    max_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max_bytes < 300 * 256 * 100 * 8  # a count for every feature, bin and class


def test_nodes_of_a_very_deep_tree_in_any_order():
    X, y = np.arange(1101.0)[:, None], np.arange(1101) % 2
    model = DecisionTreeClassifier().fit(X, y)
    splits = explain_splits(model, X, y, other_criteria=False)
    assert splits.node(2200).depth == 1100
    for node in (1001, 40, 2000):
        assert splits.node(node).n_rows == model.tree_.n_node_samples[node]


def test_shap_values_that_cannot_fit_in_memory_are_rejected():
    model = DecisionTreeClassifier().fit(sparse.eye_array(2, 100_000, format="csr"), [0, 1])
    with pytest.raises(ValueError, match="Explain fewer rows"):
        sapwood.shap_values(model, sparse.csr_array((2_000_000, 100_000)))
