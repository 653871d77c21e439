"""Boosting at its defaults gives good models on hard targets, weights and features."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.metrics import accuracy_score, log_loss, mean_pinball_loss, r2_score
from support import shared_path

import sapwood
from sapwood import HistGradientBoostingClassifier as Classifier
from sapwood import HistGradientBoostingRegressor as Regressor
from sapwood.engines.histogram.sources import LocalShards
from sapwood.tree.binned_tree import fit_binned

LOSSES = ["squared_error", "absolute_error", "quantile", "poisson", "gamma", "binary", "multiclass"]
RECORD_TRAINING_LOSS = {
    "early_stopping": True,
    "validation_fraction": None,
    "n_iter_no_change": 999,
}


def make_groups(sizes, values):
    """Return one feature that numbers the groups, and each row's group value."""
    groups = np.repeat(np.arange(len(sizes)), sizes)
    return groups[:, None].astype(float), np.asarray(values, float)[groups]


def make_problem(loss, seed, row_count=1500, **options):
    """Return an estimator and data with rare classes or a heavy tail, and a text column."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(row_count, 3)), columns=[*"abc"])
    codes = rng.integers(12, size=row_count)
    X["text"] = pd.Categorical(codes)
    signal = X["a"].to_numpy() + codes % 3 + rng.normal(size=row_count)
    if loss in ("binary", "multiclass"):
        fractions = [0.995] if loss == "binary" else [0.6, 0.9, 0.99, 0.998]
        return Classifier(**options), X, np.digitize(signal, np.quantile(signal, fractions))
    y = np.exp(2 * signal)
    if loss == "poisson":
        y = rng.poisson(y / 100).astype(float)
    return Regressor(loss, quantile=0.9, **options), X, y


@pytest.mark.parametrize("learning_rate", [0.1, 1.0])
@pytest.mark.parametrize("weight_exponent", [0, 9])
@pytest.mark.parametrize("loss", LOSSES)
def test_no_iteration_increases_the_training_loss(loss, weight_exponent, learning_rate):
    for seed in range(2):
        options = {"max_iter": 25, "learning_rate": learning_rate, **RECORD_TRAINING_LOSS}
        model, X, y = make_problem(loss, seed, **options)
        exponents = np.random.default_rng(seed).uniform(-weight_exponent, weight_exponent, len(y))
        losses = -model.fit(X, y, 10**exponents).train_score_
        # The trees of all classes step at once, which can overshoot at a rate of 1.
        tolerance = 0.1 if loss == "multiclass" and learning_rate == 1 else 1e-9
        assert np.diff(losses).max() <= tolerance * (losses[0] - losses.min())
        assert losses[-1] < losses[0]


@pytest.mark.parametrize("loss", LOSSES)
def test_scaling_all_weights_changes_nothing(loss):
    model, X, y = make_problem(loss, 0, max_iter=8)
    weights = np.random.default_rng(0).uniform(0.2, 5, len(y))

    def fit_raw_predictions(sample_weight):
        model.fit(X, y, sample_weight)
        return getattr(model, "decision_function", model.predict)(X)

    unweighted, weighted = fit_raw_predictions(None), fit_raw_predictions(weights)
    for factor in (1e-200, 1e-6, 3e12):
        np.testing.assert_array_equal(fit_raw_predictions(np.full(len(y), factor)), unweighted)
        np.testing.assert_allclose(fit_raw_predictions(weights * factor), weighted, atol=1e-6)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_scaling_all_weights_leaves_a_binned_tree_unchanged(criterion):
    _, X, y = make_problem("multiclass", 0)
    is_regression = criterion == "squared_error"
    tree_class = sapwood.DecisionTreeRegressor if is_regression else sapwood.DecisionTreeClassifier
    tree = tree_class(criterion=criterion, max_depth=3)
    (expected,) = fit_binned(tree, X, y, None).trees
    (scaled,) = fit_binned(tree, X, y, np.full(len(y), 1e-60)).trees
    np.testing.assert_array_equal(scaled.nodes, expected.nodes)
    np.testing.assert_allclose(scaled.summary.weight, expected.summary.weight * 1e-60)
    np.testing.assert_allclose(scaled.summary.impurity, expected.summary.impurity, atol=1e-9)


@pytest.mark.parametrize("loss", LOSSES[:5])
def test_scaling_the_target_scales_the_predictions(loss):
    model, X, y = make_problem(loss, 0, max_iter=20, early_stopping=True, random_state=0)
    expected = model.fit(X, y).predict(X)
    np.testing.assert_allclose(model.fit(X, y * 1e-9).predict(X) * 1e9, expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("scoring", "metric"),
    [
        ("accuracy", lambda y, proba: accuracy_score(y, proba.argmax(axis=1))),
        (None, lambda y, proba: accuracy_score(y, proba.argmax(axis=1))),
        ("neg_log_loss", lambda y, proba: -log_loss(y, proba)),
        ("loss", lambda y, proba: -log_loss(y, proba)),
        (
            lambda model, X, y: model.score(X.copy(), y),
            lambda y, proba: accuracy_score(y, proba.argmax(axis=1)),
        ),
    ],
)
@pytest.mark.parametrize("thresholds", [[0], [-0.5, 0.5]])
def test_classifier_scores_equal_the_scorer_on_staged_predictions(scoring, metric, thresholds):
    X = np.random.default_rng(0).normal(size=(1500, 3))
    y = np.digitize(X[:, 0] + X[:, 1] * X[:, 2], thresholds)
    model = Classifier(scoring=scoring, max_iter=15)
    model.fit(X[:1000], y[:1000], X_val=X[1000:], y_val=y[1000:])
    assert model.n_iter_ == 15
    for scores, rows in (
        (model.train_score_, slice(1000)),
        (model.validation_score_, slice(1000, None)),
    ):
        expected = [metric(y[rows], proba) for proba in model.staged_predict_proba(X[rows])]
        np.testing.assert_allclose(scores[1:], expected)


@pytest.mark.parametrize("loss", LOSSES[:5])
def test_regressor_scores_equal_the_scorer_after_a_warm_start(loss):
    model, X, y = make_problem(loss, 0, scoring="r2", max_iter=3, warm_start=True)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    validation = {"X_val": X[1000:], "y_val": y[1000:], "sample_weight_val": weights[1000:]}
    for max_iter in (3, 6):
        model.set_params(max_iter=max_iter).fit(X[:1000], y[:1000], weights[:1000], **validation)
    for scores, rows in (
        (model.train_score_, slice(1000)),
        (model.validation_score_, slice(1000, None)),
    ):
        stages = model.staged_predict(X[rows])
        expected = [r2_score(y[rows], stage, sample_weight=weights[rows]) for stage in stages]
        np.testing.assert_allclose(scores[1:], expected)


@pytest.mark.parametrize("scoring", ["accuracy", "neg_log_loss", None])
def test_automatic_early_stopping_with_a_scorer_does_not_stop_too_soon(scoring):
    X = np.random.default_rng(0).normal(size=(22_000, 4))
    y = X[:, 0] + X[:, 1] * X[:, 2] + np.sin(2 * X[:, 3]) > 0
    model = Classifier(scoring=scoring, max_iter=60, random_state=0).fit(X[:20_000], y[:20_000])
    assert model.score(X[20_000:], y[20_000:]) > 0.95


@pytest.mark.parametrize(
    ("options", "sizes", "values"),
    [
        ({"loss": "absolute_error"}, [700, 300], [5, 1]),
        ({"loss": "absolute_error"}, [700, 300], [1, 5]),
        ({"loss": "absolute_error"}, [600, 200, 100, 50, 25], [5, 4, 3, 2, 1]),
        ({"loss": "quantile", "quantile": 0.9}, [200] * 5, [1, 2, 3, 4, 5]),
        ({"loss": "quantile", "quantile": 0.1}, [200] * 5, [1, 2, 3, 4, 5]),
        ({"loss": "poisson"}, [8970, 30], [0.05, 500]),
        ({"loss": "gamma"}, [500, 500], [5, 5000]),
    ],
    ids=str,
)
def test_each_group_converges_to_its_target(options, sizes, values):
    X, y = make_groups(sizes, values)
    np.testing.assert_allclose(Regressor(**options).fit(X, y).predict(X), y, rtol=0.01)


@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.9])
def test_quantiles_of_tied_ratings_match_scikit_learn(quantile):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 3))
    y = np.clip(np.rint(3 + 1.5 * X[:, 0] + 0.3 * rng.normal(size=len(X))), 1, 5)
    actual, expected = (
        mean_pinball_loss(y[2000:], model.fit(X[:2000], y[:2000]).predict(X[2000:]), alpha=quantile)
        for model in (
            Regressor("quantile", quantile=quantile),
            ensemble.HistGradientBoostingRegressor("quantile", quantile=quantile),
        )
    )
    assert actual < expected * (1.1 if quantile == 0.5 else 1)


def assert_log_loss_falls(X, y):
    model = Classifier(max_iter=25, **RECORD_TRAINING_LOSS).fit(X, y)
    assert (np.diff(model.train_score_) > 0).all()
    assert log_loss(y, model.predict_proba(X)) < 0.7 * -model.train_score_[0]


def test_rare_classes_lower_the_log_loss():
    y = np.repeat(np.arange(12), np.geomspace(4000, 2, 12).round().astype(int))
    assert_log_loss_falls(np.random.default_rng(0).normal(size=(len(y), 4)) + y[:, None] / 3, y)


def test_abalone_rings_as_classes_lower_the_log_loss():
    frame = pd.read_csv(shared_path("data/files/abalone.data"), header=None)
    assert_log_loss_falls(frame.iloc[:, :-1], frame.iloc[:, -1])


@pytest.mark.parametrize(
    ("sizes", "weighted_rows", "weight"),
    [([300, 300], slice(1), 1e5), ([900, 100], slice(900, None), 0.1)],
)
def test_min_samples_leaf_counts_rows_whatever_their_weights(sizes, weighted_rows, weight):
    X, y = make_groups(sizes, [0, 1])
    weights = np.ones(len(y))
    weights[weighted_rows] = weight
    assert Classifier().fit(X, y, weights).score(X, y) == 1


def test_a_tiny_class_weight_still_allows_a_split():
    X, y = make_groups([900, 100], [0, 1])
    assert Classifier(class_weight={1: 1e-6}).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("loss", LOSSES)
def test_the_shap_base_value_is_the_weighted_mean_prediction(loss):
    model, X, y = make_problem(loss, 0, max_iter=5)
    weights = np.where(X["a"] > 0, 9.0, 1.0)
    result = sapwood.shap_values(model.fit(X, y, weights), X)
    expected = np.average(result.totals, axis=0, weights=weights)
    np.testing.assert_allclose(result.base_value, expected)


def test_the_shap_base_value_of_two_weighted_groups():
    X, y = make_groups([500, 500], [0, 10])
    model = Regressor().fit(X, y, np.where(y > 0, 9, 1))
    assert sapwood.shap_values(model, X).base_value == pytest.approx(9)


@pytest.mark.parametrize("sentinels", [[-99999], [-1], [1e300], [-99999, -9999, 10**7, 10**8]])
def test_a_rare_sentinel_value_gets_its_own_bin(sentinels):
    real_values = np.random.default_rng(0).uniform(0, 1000, 9000)
    X = np.append(real_values, np.repeat(sentinels, 25))[:, None]
    y = np.append(np.zeros(9000), np.repeat(np.arange(1, len(sentinels) + 1), 25))
    np.testing.assert_allclose(Regressor().fit(X, y).predict(X), y, atol=1e-3)
    (tree,) = fit_binned(sapwood.DecisionTreeRegressor(), X, y, None).trees
    assert sorted(tree.n_rows) == [25] * len(sentinels) + [9000]


def test_too_many_rows_are_refused_before_any_copy():
    X, y = np.broadcast_to(0.0, (2**30, 1000)), np.broadcast_to(0.0, 2**30)
    for model in (Classifier(), Regressor()):
        with pytest.raises(ValueError, match="1,073,741,824 rows"):
            model.fit(X, y)


def test_worker_threads_return_when_the_task_queue_is_never_closed(monkeypatch):
    """Ctrl-C can arrive at a point that skips the cleanup."""
    abandoned = []
    monkeypatch.setattr(LocalShards, "stop_workers", lambda shards: abandoned.append(shards))
    X = np.random.default_rng(0).normal(size=(5000, 10))
    Regressor(max_iter=2, n_jobs=2).fit(X, X[:, 0])
    (worker,) = abandoned[0].workers.values()
    assert worker.result(timeout=60) is None
