"""Class weights are summed in blocks of nodes, never as one dense [node, class] array."""

import tracemalloc

import numpy as np
import pytest
from naive_pruning import get_tree, make_noisy_table
from sklearn.base import clone

import sapwood
from sapwood import C45Classifier, DecisionTreeClassifier, ID3Classifier
from sapwood.model import class_summary

CLASS_COUNT = 600


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(prune="cv"),
        DecisionTreeClassifier(prune="cv", prune_scoring="accuracy", costs={2: 3}),
        DecisionTreeClassifier(prune="pessimistic"),
        DecisionTreeClassifier(ccp_alpha=0.005, categorical_split="multiway"),
        ID3Classifier(),
        C45Classifier(),
    ],
    ids=repr,
)
def test_the_block_size_changes_nothing(model, monkeypatch):
    X, y, _ = make_noisy_table(0, 100)
    expected = clone(model).fit(X, y)
    expected_importances = expected.feature_importances_
    monkeypatch.setattr(class_summary, "MAX_BLOCK_SIZE", 16)
    blocked = clone(model).fit(X, y)
    assert get_tree(blocked).nodes.tolist() == get_tree(expected).nodes.tolist()
    assert blocked.feature_importances_ == pytest.approx(expected_importances)
    nodes = np.random.default_rng(0).integers(0, len(get_tree(expected).nodes), 50)
    assert get_tree(blocked).get_values(nodes) == pytest.approx(get_tree(expected).values[nodes])


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"prune": "cv"},
        {"prune": "cv", "prune_scoring": "accuracy"},
        {"ccp_alpha": 1e-4},
    ],
    ids=str,
)
def test_memory_does_not_grow_with_nodes_times_classes(parameters, monkeypatch):
    monkeypatch.setattr(class_summary, "MAX_BLOCK_SIZE", 1 << 15)
    rng = np.random.default_rng(0)
    X, y = rng.random((4000, 3)), rng.integers(0, CLASS_COUNT, 4000)
    model = DecisionTreeClassifier(n_jobs=1).fit(X, y)
    dense_bytes = len(get_tree(model).nodes) * CLASS_COUNT * 8
    model.set_params(**parameters).fit(X[:50], y[:50] % 3).feature_importances_  # noqa: B018
    tracemalloc.start()  # after the kernels have been loaded
    try:
        importances = model.fit(X, y).feature_importances_
        _, max_traced_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert importances.shape == (3,)
    assert max_traced_bytes < dense_bytes / 2


def test_views_of_a_tree_build_no_dense_array():
    X, y, _ = make_noisy_table(0, 100)
    model = DecisionTreeClassifier().fit(X, y)
    assert "rows" in sapwood.export.to_text(model)
    assert "leaf" in str(sapwood.explain_prediction(model, X[:1])).lower()
    assert model.tree_.node_count == len(get_tree(model).nodes)
    assert "values" not in vars(get_tree(model))
    assert "totals" not in vars(get_tree(model).summary)
