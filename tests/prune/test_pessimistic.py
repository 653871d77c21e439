import numpy as np
import pytest
from naive_pruning import get_tree, list_pessimistic_nodes, make_noisy_table

from sapwood import DecisionTreeClassifier
from sapwood.data.inputs import convert_to_schema
from sapwood.prune.error_estimate import estimate_errors, resolve_confidence


@pytest.mark.parametrize(("weight", "rate"), [(6, 0.206), (9, 0.143), (1, 0.75)])
def test_quinlans_limits_for_leaves_without_errors(weight, rate):
    estimate = estimate_errors(float(weight), 0.0, *resolve_confidence(0.25))
    assert estimate / weight == pytest.approx(rate, abs=5e-4)


@pytest.mark.parametrize("split", ["subset", "multiway", "one_hot"])
@pytest.mark.parametrize("criterion", ["gini", "gain_ratio"])
def test_equals_naive_pruning(criterion, split):
    model = DecisionTreeClassifier(criterion=criterion, categorical_split=split)
    for seed in range(8):
        X, y, _ = make_noisy_table(seed, 200)
        grown = get_tree(model.set_params(prune=None).fit(X, y))
        pruned = get_tree(model.set_params(prune="pessimistic").fit(X, y))
        actual = zip(
            pruned.nodes["feature"], pruned.summary.n_rows, pruned.nodes["saw_missing"], strict=True
        )
        table = convert_to_schema(X, model.model_.schema, "test")
        assert list(actual) == list_pessimistic_nodes(grown, table, y)
        counts = np.zeros_like(pruned.summary.totals)
        np.add.at(counts, (model.apply(X), y), 1)
        assert (counts == pruned.summary.totals)[pruned.is_leaf].all()


@pytest.mark.parametrize("prune", ["pessimistic", "cv"])
def test_monotonic_trees_stay_monotonic(prune):
    X, y, _ = make_noisy_table(0, 500, n_classes=2)
    model = DecisionTreeClassifier(prune=prune, monotonic_cst={"a": 1}).fit(X, y)
    probabilities = [model.predict_proba(X.assign(a=a))[:, 1] for a in np.linspace(-3, 3, 25)]
    assert np.diff(probabilities, axis=0).min() >= 0 < np.diff(probabilities, axis=0).max()


def test_many_outputs_are_refused():
    X, y, _ = make_noisy_table(0)
    with pytest.raises(ValueError, match="single output"):
        DecisionTreeClassifier(prune="pessimistic").fit(X, np.column_stack([y, y]))
