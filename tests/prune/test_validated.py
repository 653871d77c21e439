import numpy as np
import pytest
from naive_pruning import find_optimal_leaves, get_tree, make_noisy_table
from scipy import sparse
from scipy.special import kl_div
from sklearn.base import clone
from support import c45_table

from sapwood import C45Classifier, DecisionTreeClassifier, DecisionTreeRegressor
from sapwood.prune.cross_validation import (
    BRIER_STANDARD_ERRORS,
    REGRESSION_STANDARD_ERRORS,
    STANDARD_ERRORS,
)
from sapwood.prune.folds import CrossValidator
from sapwood.tree.base_tree import prepare_tree_fit

COSTS = np.array([[0, 1, 1], [1, 0, 1], [4, 2, 0]])
COSTS_BY_CLASS = {2: {0: 4, 1: 2}}


def compute_brier_loss(y, probabilities):
    return ((probabilities - np.eye(3)[y]) ** 2).sum(axis=1) / 2


def compute_cost_brier_loss(y, probabilities):
    miss_costs = COSTS.sum(axis=1) / 2
    reweighted = probabilities * miss_costs / (probabilities @ miss_costs)[:, None]
    factors = COSTS[y] + np.eye(3)[y] * miss_costs
    return (factors * (reweighted - np.eye(3)[y]) ** 2).sum(axis=1) / 2


def compute_decision_cost(y, probabilities):
    return COSTS[y, (probabilities @ COSTS).round(12).argmin(axis=1)]


# The estimator, and the loss of each row and output given the values of its node.
CASES = {
    "brier": (DecisionTreeClassifier(), compute_brier_loss),
    "entropy": (DecisionTreeClassifier(criterion="entropy"), compute_brier_loss),
    "brier_costs": (DecisionTreeClassifier(costs=COSTS_BY_CLASS), compute_cost_brier_loss),
    "accuracy": (
        DecisionTreeClassifier(prune_scoring="accuracy"),
        lambda y, probabilities: y != probabilities.argmax(axis=1),
    ),
    "accuracy_costs": (
        DecisionTreeClassifier(prune_scoring="accuracy", costs=COSTS_BY_CLASS),
        compute_decision_cost,
    ),
    "squared_error": (DecisionTreeRegressor(), lambda y, values: (y - values) ** 2),
    "absolute_error": (
        DecisionTreeRegressor(criterion="absolute_error"),
        lambda y, values: abs(y - values),
    ),
    "poisson": (DecisionTreeRegressor(criterion="poisson"), kl_div),
}


def compute_node_losses(values, y, loss):
    """Return the loss of each row if it had the values of each node, as [node, row]."""
    losses = [loss(y, np.tile(row, (len(y), 1))).reshape(len(y), -1) for row in values]
    return np.mean(losses, axis=2)


def compute_naive_losses(model, X, y, weights, loss):
    """Return held-out losses [alpha, repeat × row] and their weights, by refitting each fold."""
    setup = prepare_tree_fit(model, X, y, weights)
    table = model.pruning_table_
    validated_alphas = np.append(1e9, np.sqrt(table.alpha[1:] * table.alpha[:-1]))
    folds = CrossValidator(setup.trainer, setup.subset, 0.0).list_held_out_positions()
    losses = []
    for rows in folds:
        training_rows = np.setdiff1d(np.arange(len(y)), rows)
        fitted = (
            clone(model)
            .set_params(prune=None)
            .fit(X.iloc[training_rows], y[training_rows], weights[training_rows])
        )
        tree = get_tree(fitted)
        paths = fitted.decision_path(X).toarray().T
        values = tree.values
        training_losses = (
            compute_node_losses(values, y[training_rows], loss) * paths[:, training_rows]
        )
        risk = np.average(training_losses, axis=1, weights=weights[training_rows])
        if table.is_brier_score:
            counts = tree.summary.n_rows[:, None]
            values = (counts * values + 2 * values[np.maximum(tree.topology.parent, 0)]) / (
                counts + 2
            )
        held_out_losses = compute_node_losses(values, y[rows], loss) * paths[:, rows]
        subtrees = [
            find_optimal_leaves(tree, risk, alpha)
            for alpha in validated_alphas * len(y) / len(training_rows)
        ]
        losses.append([held_out_losses[leaves].sum(axis=0) for leaves in subtrees])
    return np.hstack(losses), weights[np.concatenate(folds)]


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_table_equals_naive_validation(name, is_weighted):
    X, y, y_continuous = make_noisy_table(3, 60)
    model, loss = CASES[name]
    model = clone(model).set_params(prune="cv", max_depth=4)
    weights = np.random.default_rng(0).integers(1, 4, 60) if is_weighted else np.ones(60)
    if isinstance(model, DecisionTreeRegressor):
        y = y_continuous[:, None]
        if is_weighted:  # symmetric, so that both outputs have the same loss at the root
            y = np.column_stack([y_continuous, y_continuous[::-1]])
            weights = weights + weights[::-1]
    table = model.fit(X, y, weights).pruning_table_
    losses, held_out_weights = compute_naive_losses(model, X, y, weights, loss)

    def compute_standard_errors(values):
        deviations = values - np.average(values, axis=1, weights=held_out_weights, keepdims=True)
        variance = np.average(deviations**2, axis=1, weights=held_out_weights)
        return np.sqrt(variance * (weights**2).sum()) / weights.sum()

    error = np.average(losses, axis=1, weights=held_out_weights)
    np.testing.assert_allclose(table.cv_error, error)
    np.testing.assert_allclose(table.cv_standard_error, compute_standard_errors(losses))
    tolerance = STANDARD_ERRORS * table.cv_standard_error[error.argmin()]
    if not name.startswith("accuracy"):
        paired = compute_standard_errors(losses - losses[error.argmin()])
        paired = np.maximum(paired, error.min() / len(y))
        np.testing.assert_allclose(table.paired_standard_error, paired)
        is_regression = isinstance(model, DecisionTreeRegressor)
        tolerance = paired * (
            REGRESSION_STANDARD_ERRORS if is_regression else BRIER_STANDARD_ERRORS
        )
    assert table.chosen == np.argmax(error <= error.min() + tolerance)
    assert model.get_n_leaves() == table.n_leaves[table.chosen]
    training = loss(y, get_tree(model).values[model.apply(X)]).reshape(60, -1).mean(axis=1)
    assert table.training_error[table.chosen] == pytest.approx(
        np.average(training, weights=weights)
    )


@pytest.mark.parametrize("n_rows", [400, 2000, 5000, 12_000])
def test_finds_the_true_tree_under_noise(n_rows):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 10, (n_rows, 4))
    y = ((X[:, 0] > 2) & (X[:, 1] > 3)) ^ (rng.random(n_rows) < 0.15)
    model = DecisionTreeClassifier(prune="cv").fit(X, y)
    table = model.pruning_table_
    assert model.get_n_leaves() == 3
    assert table.cv_error[table.chosen] == pytest.approx(0.15 * 0.85, abs=0.03)
    assert DecisionTreeRegressor(prune="cv").fit(X, rng.normal(size=n_rows)).get_n_leaves() == 1


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(prune="cv", costs={2: 2.7}),
        DecisionTreeRegressor(prune="cv"),
        DecisionTreeClassifier(prune="pessimistic"),
        C45Classifier(),
    ],
    ids=repr,
)
@pytest.mark.parametrize("n_rows", [150, 12_000])
def test_row_order_and_threads_change_nothing(model, n_rows):
    X, y, y_continuous = make_noisy_table(0, n_rows)
    y = y_continuous if isinstance(model, DecisionTreeRegressor) else y
    rng = np.random.default_rng(0)
    weights = rng.uniform(0.5, 2, n_rows)
    order = rng.permutation(n_rows)
    first = clone(model).set_params(n_jobs=1).fit(X, y, weights)
    second = clone(model).set_params(n_jobs=3).fit(X.iloc[order], y[order], weights[order])
    assert get_tree(first).nodes.tolist() == get_tree(second).nodes.tolist()
    assert (get_tree(first).values == get_tree(second).values).all()
    if model.prune == "cv":
        assert first.pruning_table_.to_dict() == second.pruning_table_.to_dict()


@pytest.mark.parametrize("scale", [2.0**-400, 2.0**400])
def test_the_scale_of_values_and_weights_changes_nothing(scale):
    X, _, y = make_noisy_table(0)
    plain, scaled, weighted = (
        DecisionTreeRegressor(prune="cv").fit(X, *arguments).pruning_table_
        for arguments in [(y,), (y * scale,), (y, np.full(len(y), scale))]
    )
    for table, unit in ((scaled, scale**2), (weighted, 1.0)):
        assert table.n_leaves.tolist() == plain.n_leaves.tolist()
        assert table.chosen > 0
        assert table.cv_standard_error[0] / unit == pytest.approx(plain.cv_standard_error[0], 0.1)


def test_rows_without_weight_are_as_if_dropped():
    X, y, _ = make_noisy_table(0)
    is_kept = np.arange(len(y)) % 3 > 0
    weighted = DecisionTreeClassifier(prune="cv").fit(X, y, is_kept)
    dropped = DecisionTreeClassifier(prune="cv").fit(X[is_kept], y[is_kept])
    assert weighted.pruning_table_.to_dict() == dropped.pruning_table_.to_dict()


def test_sparse_equals_dense():
    X, y, _ = make_noisy_table(1, 300)
    X = X[["a", "b"]].fillna(0).clip(lower=0).to_numpy()
    dense = DecisionTreeClassifier(prune="cv").fit(X, y)
    from_sparse = DecisionTreeClassifier(prune="cv").fit(sparse.csr_array(X), y)
    assert dense.pruning_table_.to_dict() == from_sparse.pruning_table_.to_dict()


@pytest.mark.parametrize("n_rows", [20, 200])
def test_many_outputs(n_rows):
    X = np.random.default_rng(0).integers(0, 2, (n_rows, 4))
    y = np.column_stack([X[:, 0], X[:, 1] + 5])
    model = DecisionTreeClassifier(prune="cv").fit(X, y)
    assert model.get_n_leaves() == 4
    assert model.pruning_table_.training_error == pytest.approx(
        model.pruning_table_.cv_error, abs=0.15
    )
    assert (model.predict(X) == y).all()


def test_classes_with_fewer_rows_than_folds():
    y = np.repeat(["common", "rare", "usual", "lone"], [30, 4, 30, 1])
    X = np.repeat([0, 1, 2, 0], [30, 4, 30, 1])[:, None]
    model = DecisionTreeClassifier(prune="cv").fit(X, y)
    assert model.predict([[0], [1], [2]]).tolist() == ["common", "rare", "usual"]
    assert model.predict_proba(X).shape == (65, 4)


@pytest.mark.parametrize("y", [[1], [1, 1], [0, 1], [0, 0, 1], [0] * 7 + [1] * 7])
@pytest.mark.parametrize("criterion", ["gini", "squared_error", "absolute_error", "poisson"])
def test_tiny_tables(criterion, y):
    estimator = DecisionTreeClassifier if criterion == "gini" else DecisionTreeRegressor
    X = np.arange(len(y))[:, None]
    model = estimator(criterion=criterion, prune="cv").fit(X, y)
    assert np.isfinite(list(model.pruning_table_.to_dict().values())).all()
    assert model.get_n_leaves() <= len(set(y))
    if len(y) == 14 and criterion != "poisson":  # which allows no leaf of zeros
        assert model.predict(X).tolist() == y


def test_table_prints_and_converts():
    table = DecisionTreeClassifier(prune="cv").fit(*make_noisy_table(0)[:2]).pruning_table_
    lines = str(table).splitlines()[1:]
    assert [line.endswith("chosen") for line in lines] == table.to_frame()["chosen"].to_list()
    assert [int(line.split()[0]) for line in lines] == sorted(set(table.n_leaves))


def test_table_says_when_too_few_rows_overruled_validation():
    X, y, _ = c45_table("weather.nominal")
    model = DecisionTreeClassifier(prune="cv").fit(X, y)
    assert str(model.pruning_table_).splitlines()[-1].startswith("Too few rows")
