import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_diabetes, load_wine, make_classification
from sklearn.metrics import f1_score, mean_absolute_error, r2_score, recall_score
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator
from support import penguins

import sapwood
from sapwood import (
    AdaBoostClassifier,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sapwood.ensemble import forest_growth
from sapwood.utils.threads import resolve_thread_count

CLASSIFIERS = [RandomForestClassifier, ExtraTreesClassifier]
REGRESSORS = [RandomForestRegressor, ExtraTreesRegressor]
FORESTS = CLASSIFIERS + REGRESSORS
pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
WINE = load_wine(return_X_y=True)


def predict_outputs(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def load_dataset(model):
    return penguins("species" if is_classifier(model) else "body_mass_g")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator_class", [*FORESTS, AdaBoostClassifier])
def test_check_estimator(estimator_class):
    model = estimator_class(n_estimators=5)
    expected = {}
    if getattr(model, "bootstrap", False):
        names = (f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse"))
        expected = dict.fromkeys(names, "repeated rows are drawn differently")
    results = check_estimator(model, expected_failed_checks=expected, on_fail=None)
    assert not [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"]


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("estimator_class", [*FORESTS, AdaBoostClassifier])
def test_result_depends_on_neither_threads_nor_row_order(estimator_class, is_weighted):
    model = estimator_class(n_estimators=12, random_state=3, n_jobs=1)
    if estimator_class is RandomForestClassifier and is_weighted:
        model.set_params(class_weight="balanced")
    X, y = load_dataset(model)
    rng = np.random.default_rng(0)
    weights = rng.uniform(0.1, 3, len(y))
    order = rng.permutation(len(y))
    first = clone(model).fit(X, y, weights if is_weighted else None)
    second = model.set_params(n_jobs=3)
    second.fit(X.iloc[order], y.iloc[order], weights[order] if is_weighted else None)
    assert (predict_outputs(first, X) == predict_outputs(second, X)).all()
    assert (first.feature_importances_ == second.feature_importances_).all()


@pytest.mark.parametrize("split", ["subset", "multiway", "one_hot"])
@pytest.mark.parametrize(
    "criterion", ["gini", "entropy", "gain_ratio", "squared_error", "absolute_error", "poisson"]
)
def test_every_criterion_and_category_split(criterion, split):
    is_regression = criterion in ("squared_error", "absolute_error", "poisson")
    for estimator_class in REGRESSORS if is_regression else CLASSIFIERS:
        model = estimator_class(20, criterion=criterion, categorical_split=split, random_state=0)
        X, y = load_dataset(model)
        model.set_params(bootstrap=True, oob_score=True).fit(X, y)
        assert model.oob_score_ > (0.78 if is_regression else 0.94)
        mean = np.mean([predict_outputs(tree, X) for tree in model], axis=0)
        np.testing.assert_allclose(predict_outputs(model, X), mean)


def test_out_of_bag_equals_the_naive_implementation():
    X, y = load_diabetes(return_X_y=True)
    weights = np.random.default_rng(0).integers(4, size=len(y))
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        model = RandomForestRegressor(5, oob_score=True, random_state=0).fit(X, y, weights)
    tree_predictions = np.array([tree.predict(X) for tree in model])
    is_out_of_bag = np.array([~np.isin(range(len(y)), rows) for rows in model.estimators_samples_])
    is_scored = is_out_of_bag.any(axis=0)
    expected = (tree_predictions * is_out_of_bag).sum(axis=0)[is_scored] / is_out_of_bag.sum(
        axis=0
    )[is_scored]
    assert np.isnan(model.oob_prediction_[~is_scored]).all() and not is_scored.all()
    np.testing.assert_allclose(model.oob_prediction_[is_scored], expected)
    for oob_score, metric, counts in [
        (True, r2_score, weights[is_scored]),
        (mean_absolute_error, mean_absolute_error, weights[is_scored]),
        (lambda y_true, y_pred: r2_score(y_true, y_pred), r2_score, weights[is_scored] > 0),
    ]:
        score = model.set_params(oob_score=oob_score).fit(X, y, weights).oob_score_
        assert score == pytest.approx(metric(y[is_scored], expected, sample_weight=counts))


def test_a_metric_gets_class_indices_as_in_scikit_learn():
    X, y = penguins("sex")
    model = RandomForestClassifier(40, oob_score=f1_score, random_state=0).fit(X, y)
    y_pred = model.oob_decision_function_.argmax(axis=1)
    assert model.oob_score_ == f1_score(y == model.classes_[1], y_pred)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_zero_weight_rows_are_ignored(class_weight):
    X, y = WINE
    model = RandomForestClassifier(30, oob_score=True, class_weight=class_weight, random_state=0)
    reference = clone(model).fit(X, y)
    model.fit(np.r_[X, X], np.r_[y, (y + 1) % 3], np.repeat([1, 0], len(y)))
    assert model.oob_score_ == reference.oob_score_ > 0.9
    assert (model.predict_proba(X) == reference.predict_proba(X)).all()


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample", {1: 1e6}])
def test_a_heavy_minority_is_scored_out_of_bag(class_weight):
    y = np.arange(1000) < 20
    X = np.random.default_rng(0).random((1000, 1)) + 5 * y[:, None]
    model = RandomForestClassifier(class_weight=class_weight, oob_score=True, random_state=0)
    assert (model.fit(X, y).oob_decision_function_[y, 1] > 0.5).all()


def test_rows_are_drawn_in_proportion_to_their_weights():
    weights = np.tile([0.0, 1, 1, 1, 1, 1, 1, 2, 8, 24], 40)
    X = np.arange(400.0)[:, None]
    model = RandomForestRegressor(200, max_depth=1, max_samples=0.25, random_state=0)
    draws = model.fit(X, X[:, 0], weights).estimators_samples_
    assert {len(rows) for rows in draws} == {400}
    counts = np.bincount(np.concatenate(draws) % 10)
    np.testing.assert_allclose(counts / counts.sum(), weights[:10] / 40, rtol=0.08)
    with pytest.warns(UserWarning, match="very few"):
        model.fit(X, X[:, 0], weights / weights.sum())
    with pytest.raises(ValueError, match="the limit is"):
        model.fit(X, X[:, 0], weights * 1e30)


def test_class_weights_raise_recall():
    X, y = make_classification(6000, 12, n_informative=6, weights=[0.95], random_state=0)
    recalls = []
    for class_weight in (None, "balanced"):
        model = RandomForestClassifier(50, class_weight=class_weight, random_state=0)
        recalls.append(recall_score(y[3000:], model.fit(X[:3000], y[:3000]).predict(X[3000:])))
    assert recalls[1] > recalls[0] + 0.03


def test_permutation_importance_equals_the_naive_implementation():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    y = 2 * X[:, 0] + X[:, 1]
    model = RandomForestRegressor(6, random_state=0).fit(X, y)
    expected = np.zeros((3, 6))
    for index, (tree, in_bag_rows) in enumerate(zip(model, model.estimators_samples_, strict=True)):
        rows = np.delete(X, in_bag_rows, axis=0)
        y_true = np.delete(y, in_bag_rows)
        for feature in range(3):  # all pairs of rows give the mean over all permutations
            permuted_rows = np.repeat(rows, len(rows), axis=0)
            permuted_rows[:, feature] = np.tile(rows[:, feature], len(rows))
            permuted_error = np.mean(
                (tree.predict(permuted_rows) - np.repeat(y_true, len(rows))) ** 2
            )
            expected[feature, index] = permuted_error - np.mean((tree.predict(rows) - y_true) ** 2)
    result = model.oob_permutation_importance(X, y)
    np.testing.assert_allclose(result.importances_mean, expected.mean(axis=1), rtol=0.1, atol=0.02)
    reversed_result = model.set_params(max_samples=9).oob_permutation_importance(X[::-1], y[::-1])
    assert (reversed_result.importances == result.importances).all()
    for other in [(X + 1, y), (X, y[::-1]), (X[1:], y[1:]), (X, y, np.arange(300))]:
        with pytest.raises(ValueError, match="that the forest was fitted on"):
            model.oob_permutation_importance(*other)
    with pytest.raises(ValueError, match="bootstrap=True"):
        ExtraTreesRegressor(2).fit(X, y).oob_permutation_importance(X, y)


@pytest.mark.parametrize("estimator_class", FORESTS)
def test_a_warm_start_equals_a_cold_fit(estimator_class):
    cold = estimator_class(9, bootstrap=True, oob_score=True, random_state=1)
    X, y = load_dataset(cold)
    warm = clone(cold).set_params(warm_start=True, n_estimators=4).fit(X, y)
    warm.set_params(n_estimators=9).fit(X[X.columns[::-1]], y)
    assert (predict_outputs(warm, X) == predict_outputs(cold.fit(X, y), X)).all()
    assert warm.oob_score_ == cold.oob_score_
    with pytest.raises(ValueError, match="larger or equal"):
        warm.set_params(n_estimators=3).fit(X, y)
    with pytest.raises(ValueError, match="same outputs and classes"):
        warm.set_params(n_estimators=10).fit(X, np.c_[y, y])


def test_a_warm_start_learns_new_categories():
    old, new = (pd.DataFrame({"c": list(letters) * 20}) for letters in ("bc", "abcd"))
    model = RandomForestRegressor(3, warm_start=True, random_state=0).fit(old, [1, 2] * 20)
    model.set_params(n_estimators=6, oob_score=True)
    with pytest.warns(UserWarning, match="leave out 3 trees"):
        model.fit(new, [0, 1, 2, 3] * 20)
    assert model[0].predict(new[1:3]).tolist() == [1, 2]
    assert model[5].predict(new[:4]).tolist() == [0, 1, 2, 3]
    assert model.oob_score_ == 1 and not hasattr(model, "estimators_samples_")


def test_changing_the_list_of_trees_changes_the_forest():
    X, y = WINE
    model, truncated, other = (
        RandomForestClassifier(n_estimators, oob_score=True, random_state=seed).fit(X, y)
        for n_estimators, seed in [(8, 0), (3, 0), (2, 1)]
    )
    model.estimators_ = model.estimators_[:5]
    del model.estimators_[4]
    model.estimators_.pop()
    assert (model.predict_proba(X) == truncated.predict_proba(X)).all()
    assert not hasattr(model, "oob_score_")
    np.testing.assert_equal(model.estimators_samples_, truncated.estimators_samples_)
    model.estimators_ += other.estimators_
    merged = (3 * truncated.predict_proba(X) + 2 * other.predict_proba(X)) / 5
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).predict_proba(X), merged)
    assert type(pickle.loads(pickle.dumps(model.estimators_))) is list
    for invalid_members in ([], ["tree"], [sapwood.DecisionTreeClassifier().fit(X[:, :2], y)]):
        with pytest.raises(ValueError, match="estimators_"):
            model.estimators_ = invalid_members
    assert len(model) == 5


def test_a_warm_start_after_dropping_trees_repeats_none():
    model = RandomForestClassifier(4, warm_start=True, random_state=0).fit(*WINE)
    del model.estimators_[:2]
    kept_seeds = set(model.seeds_)
    assert len(set(model.fit(*WINE).seeds_) - kept_seeds) == 2


def measure_pickle_bytes(model):
    buffers = []
    return len(pickle.dumps(model, 5, buffer_callback=buffers.append)) + sum(
        buffer.raw().nbytes for buffer in buffers
    )


def test_pickle_is_under_half_of_scikit_learns_and_sparse_in_the_classes():
    X, y = make_classification(3000, flip_y=0.2, random_state=0)
    model, reference = (
        library.RandomForestClassifier(5).fit(X, y) for library in (sapwood, ensemble)
    )
    assert measure_pickle_bytes(model) < measure_pickle_bytes(reference) / 2
    assert measure_pickle_bytes(model.fit(X, np.arange(3000) % 500)) < 5 * 200_000


def fit_and_predict(seed):
    return RandomForestClassifier(8, random_state=seed, n_jobs=2).fit(*WINE).predict_proba(WINE[0])


def test_concurrent_calls():
    shared = RandomForestClassifier(100, random_state=0).fit(*WINE)
    expected = pickle.loads(pickle.dumps(shared))
    X = np.tile(WINE[0], (4, 1))
    with ThreadPoolExecutor(4) as pool:
        fits = pool.map(fit_and_predict, range(8))
        predictions = pool.map(shared.predict_proba, [X] * 8)
        np.testing.assert_equal(list(predictions), [expected.predict_proba(X)] * 8)
        np.testing.assert_equal(list(fits), [fit_and_predict(seed) for seed in range(8)])


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_use_after_a_fork():
    expected = fit_and_predict(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert (pool.apply_async(fit_and_predict, [0]).get(60) == expected).all()


@pytest.mark.parametrize(
    ("backend", "limit"), [("loky", ""), ("threading", ""), ("threading", "8")]
)
@pytest.mark.slow
def test_a_grid_search_does_not_oversubscribe_the_cores(backend, limit, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    if limit:
        monkeypatch.setenv("OMP_NUM_THREADS", limit)
    scoring = {
        "accuracy": "accuracy",
        "threads": lambda model, X, y: resolve_thread_count(model.n_jobs),
    }
    forest = RandomForestClassifier(5, random_state=0)
    grid = {"max_depth": [1, 4]}
    with joblib.parallel_config(backend):
        search = GridSearchCV(forest, grid, scoring=scoring, refit=False, cv=2, n_jobs=2).fit(*WINE)
    assert search.cv_results_["mean_test_threads"].max() <= max(1, joblib.cpu_count() // 2)
    sequential_scores = GridSearchCV(forest, grid, cv=2).fit(*WINE).cv_results_["mean_test_score"]
    assert (search.cv_results_["mean_test_accuracy"] == sequential_scores).all()


@pytest.mark.parametrize("n_threads", [1, 2, 16])
@pytest.mark.parametrize("rows_per_tree", [10, 4000, 10**6])
def test_batches_hold_every_seed_once_and_keep_all_threads_busy(rows_per_tree, n_threads):
    seeds = list(range(96))
    batches = forest_growth._split_into_batches(seeds, rows_per_tree, n_threads)
    assert [seed for batch in batches for seed in batch] == seeds
    assert len(batches) >= n_threads
    largest_size = max(map(len, batches))
    assert largest_size == 1 or largest_size * rows_per_tree <= forest_growth.BATCH_ROWS
