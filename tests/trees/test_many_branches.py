"""Splits with a branch per category, on features with thousands of categories."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sapwood
from sapwood import C45Classifier, DecisionTreeClassifier, ID3Classifier, export


def make_noise_table(row_count):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(row_count // 5, size=(row_count, 3)), columns=list("abc"))
    return X.astype("category"), rng.integers(2, size=row_count)


def make_nested_table(group_count):
    """Give each group two members of its own: 5 rows of class 0, and 3 rows of class 1."""
    group = np.repeat(np.arange(group_count), 8)
    y = np.tile([0] * 5 + [1] * 3, group_count)
    y[group % 2 == 1] += 2
    y[group % 4 > 1] += 4
    member = (group + y % 2 * 4) % group_count
    return pd.DataFrame({"group": group, "member": member}).astype("category"), y


@pytest.mark.parametrize(
    "model",
    [ID3Classifier(), C45Classifier(), DecisionTreeClassifier(categorical_split="multiway")],
    ids=["id3", "c45", "multiway"],
)
@pytest.mark.parametrize("table", [make_noise_table(30_000), make_nested_table(4000)])
def test_tree_size_is_linear_in_the_row_count(model, table):
    X, y = table
    (tree,) = model.fit(X, y).model_.trees
    assert len(tree.nodes) < 2 * len(y)
    assert len(tree.routes) < 2 * len(y)
    if isinstance(model, ID3Classifier):
        assert model.score(X, y) == 1


@pytest.mark.parametrize("estimator", [ID3Classifier, C45Classifier])
def test_a_category_absent_from_a_node_gets_the_prediction_of_that_node(estimator, tmp_path):
    X, y = make_nested_table(200)
    model = estimator().fit(X, y)
    assert model.score(X, y) == 1
    rows = X.iloc[[0, 5, 0]].copy()
    rows.iloc[2, 1] = 100
    expected = np.zeros((3, 8))
    expected[:, :2] = [[1, 0], [0, 1], [5 / 8, 3 / 8]]
    assert_allclose(model.predict_proba(rows), expected)
    sapwood.save(model, tmp_path / "model.sapwood")
    assert_allclose(sapwood.load(tmp_path / "model.sapwood").predict_proba(rows), expected)
    program = {}
    exec(export.to_python(model), program)
    for row, probabilities in zip(rows.to_dict("records"), expected, strict=True):
        assert_allclose(list(program["predict_proba"](row).values()), probabilities)
    assert "impossible" not in export.to_text(model)


def test_id3_keeps_a_branch_for_each_of_a_few_absent_categories():
    X, y = make_nested_table(60)
    (tree,) = ID3Classifier().fit(X, y).model_.trees
    assert_array_equal(np.unique(tree.nodes["n_children"]), [0, 60])
