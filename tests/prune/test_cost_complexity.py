import json

import numpy as np
import pytest
import sklearn.tree
from hypothesis import given, settings
from hypothesis import strategies as st
from naive_pruning import find_optimal_leaves, get_tree, make_noisy_table
from support import c45_table, shared_path, shared_table

from sapwood import DecisionTreeClassifier, DecisionTreeRegressor
from sapwood.model.conditions import build_branch_conditions
from sapwood.prune.cost_complexity import (
    compute_decision_risk,
    compute_impurity_risk,
    compute_pruning_path,
)

RPART_FITS = [
    f"{table}.{criterion}"
    for table in ("contact-lenses", "diabetes", "iris")
    for criterion in ("gini", "information")
] + ["diamonds.anova"]


@settings(max_examples=30)
@given(
    st.integers(0, 10**6),
    st.integers(1, 80),
    st.sampled_from(["subset", "multiway"]),
    st.sampled_from([compute_decision_risk, compute_impurity_risk]),
)
def test_each_subtree_on_the_path_is_optimal_at_its_alpha(seed, n_rows, split, compute_risk):
    X, y, _ = make_noisy_table(seed, n_rows)
    tree = get_tree(DecisionTreeClassifier(categorical_split=split).fit(X, y))
    risk = compute_risk(tree)
    path = compute_pruning_path(tree, risk)
    assert path.alphas[0] == 0 and (np.diff(path.alphas) >= 0).all()
    for alpha in np.abs(np.append(path.alphas - 1e-9, path.alphas + 1e-9)):
        leaves = find_optimal_leaves(tree, risk, alpha)
        step = np.searchsorted(path.alphas, alpha, "right") - 1
        assert path.n_leaves[step] == len(leaves)
        assert path.risks[step] == pytest.approx(risk[leaves].sum())
        pruned = tree.collapse_nodes(path.node_alphas <= alpha)
        assert (pruned.summary.totals[pruned.is_leaf] == tree.summary.totals[leaves]).all()


def test_ccp_alpha_equals_scikit_learn():
    rng = np.random.default_rng(0)
    X, y = rng.random((80, 3), np.float32), rng.normal(size=80)
    actual = DecisionTreeRegressor().cost_complexity_pruning_path(X, y)
    expected = sklearn.tree.DecisionTreeRegressor().cost_complexity_pruning_path(X, y)
    np.testing.assert_allclose(actual.ccp_alphas, expected.ccp_alphas, atol=1e-12)
    np.testing.assert_allclose(actual.impurities, expected.impurities, atol=1e-12)
    for alpha in actual.ccp_alphas[5::10] * 1.0001:
        reference_model = sklearn.tree.DecisionTreeRegressor(ccp_alpha=alpha).fit(X, y)
        model = DecisionTreeRegressor(ccp_alpha=alpha).fit(X, y)
        np.testing.assert_allclose(model.predict(X), reference_model.predict(X))


def load_rpart_case(name):
    """Return a table, an estimator with rpart's limits, and rpart's results."""
    reference = json.loads(shared_path(f"reference/cart/{name}.json").read_text())
    control = reference["control"]
    limits = {"min_samples_split": control["minsplit"], "min_samples_leaf": control["minbucket"]}
    if reference["criterion"] == "anova":
        return *shared_table("diamonds"), DecisionTreeRegressor(**limits), reference
    criterion = "gini" if reference["criterion"] == "gini" else "entropy"
    X, y, _ = c45_table(reference["dataset"])
    model = DecisionTreeClassifier(criterion=criterion, prune_scoring="accuracy", **limits)
    return X, y, model, reference


@pytest.mark.parametrize("name", RPART_FITS)
def test_root_splits_equal_rpart(name):
    X, y, model, reference = load_rpart_case(name)
    model.set_params(max_depth=1)
    winner = X.columns[get_tree(model.fit(X, y)).nodes["feature"][0]]
    assert winner == reference["root_splits"][0]["feature"]
    for split in reference["root_splits"]:
        tree = get_tree(model.fit(X[[split["feature"]]], y))
        root_cost, *child_costs = tree.summary.weight * tree.summary.impurity
        unit = {"gini": 1, "information": np.log(2), "anova": 1 / root_cost}[reference["criterion"]]
        assert (root_cost - sum(child_costs)) * unit == pytest.approx(split["improve"])
        first = build_branch_conditions(tree, model.model_.schema, 0)[0]
        if "threshold" in split:
            n_below = (X[split["feature"]] < split["threshold"]).sum()
            assert tree.summary.n_rows[1] == n_below
        else:
            category_sets = set(split["left_categories"]), set(split["right_categories"])
            assert {first.column.categories[code] for code in first.codes} in category_sets


@pytest.mark.parametrize("name", RPART_FITS)
def test_pruning_table_equals_rpart(name):
    X, y, model, reference = load_rpart_case(name)
    table = model.set_params(prune="cv").fit(X, y).pruning_table_
    root_risk = reference["root_risk"]
    assert table.training_error[0] * len(y) == pytest.approx(root_risk)
    cp_values = table.alpha * len(y) / root_risk
    size = np.argmax(cp_values <= 0.001) + 1
    splits = (table.n_leaves[:size] - 1).tolist()
    expected = {row["nsplit"]: row for row in reference["cp_table"]}
    # Where rpart's table is not the exact path.
    if name == "diabetes.gini":
        del expected[9]
        expected[5]["cp"], expected[16]["cp"] = 0.01546, 0.00622
        assert 19 in splits
        expected[19] = None
    if name == "diabetes.information":
        expected[9]["cp"] = 0.01269
    assert splits == sorted(expected)
    for row, n_splits in enumerate(splits):
        if expected_row := expected[n_splits]:
            assert table.training_error[row] * len(y) == pytest.approx(
                expected_row["rel_error"] * root_risk
            )
            assert max(cp_values[row], 0.001) == pytest.approx(expected_row["cp"], abs=5e-6)
