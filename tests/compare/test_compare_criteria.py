import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.ensemble
import sklearn.tree
from scipy import sparse, stats
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import penguins

from sapwood import (
    AdaBoostClassifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    ID3Classifier,
    RandomForestClassifier,
    compare_criteria,
)
from sapwood.compare.dataset import prepare_dataset
from sapwood.compare.trials import run_trials
from sapwood.evaluation.folds import Fold, iter_repeated_folds
from sapwood.evaluation.intervals import compute_mean_interval

GINI_AND_ENTROPY = ("gini", "entropy")


class SingleFeatureClassifier(ClassifierMixin, BaseEstimator):
    """Splits on a different feature for each criterion, so by symmetry none is better."""

    def __init__(self, criterion="gini"):
        self.criterion = criterion

    def fit(self, X, y):
        self.feature_ = ("gini", "entropy", "gain_ratio").index(self.criterion)
        self.threshold_ = X[:, self.feature_].mean()
        return self

    def predict(self, X):
        return (X[:, self.feature_] > self.threshold_).astype(int)


def make_noise_dataset(rng):
    return rng.normal(size=(120, 4)), np.arange(120) % 2


def make_symmetric_dataset(rng):
    y = np.arange(200) % 2
    return rng.normal(size=(200, 3)) + y[:, None], y


@pytest.mark.parametrize(
    ("make_dataset", "model", "n_trials"),
    [
        (make_noise_dataset, DecisionTreeClassifier(), 40),
        (make_symmetric_dataset, SingleFeatureClassifier(), 100),
    ],
)
@pytest.mark.slow
def test_false_positive_rate_matches_confidence(make_dataset, model, n_trials):
    rng = np.random.default_rng(0)
    n_false_positives = 0
    n_naive_false_positives = 0
    for trial in range(n_trials):
        result = compare_criteria(
            *make_dataset(rng),
            model,
            criteria=(*GINI_AND_ENTROPY, "gain_ratio"),
            random_state=trial,
        )
        assert all(pair.agreement < 1 for pair in result.pairs)
        n_false_positives += not result.verdict.startswith("No detectable difference")
        scores = result.by_fold["f_score"]
        n_naive_false_positives += (
            stats.ttest_rel(scores, np.roll(scores, 1, 0), axis=1).pvalue.min() < 0.05
        )
    assert n_false_positives <= 0.07 * n_trials
    assert n_naive_false_positives > 0.07 * n_trials  # uncorrected paired t-tests


def test_true_difference_is_detected():
    """Information gain is biased towards a high-cardinality feature, and gain ratio is not."""
    for seed in range(5):
        rng = np.random.default_rng(seed)
        y = rng.integers(0, 2, 300)
        X = pd.DataFrame({"code": [f"id{index}" for index in range(300)]})
        X["signal"] = np.where(rng.random(300) < 0.08, 1 - y, y)
        X[["a", "b"]] = rng.normal(size=(300, 2))
        model = DecisionTreeClassifier(
            max_depth=1, categorical_split="multiway", categorical_penalty=0
        )
        result = compare_criteria(X, y, model)
        assert result.winner == "gain_ratio"
        assert "gain_ratio beats gini by 0." in result.verdict


@pytest.mark.parametrize(
    ("metric", "winner"), [("rmse", "squared_error"), ("mae", "absolute_error")]
)
def test_lower_error_wins(metric, winner):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 1)), rng.exponential(size=3000)
    model = DecisionTreeRegressor(max_depth=1, min_samples_leaf=300)
    criteria = ("squared_error", "absolute_error")
    assert compare_criteria(X, y, model, criteria=criteria, metric=metric).winner == winner


def test_interval_uses_nadeau_bengio_correction():
    values = np.random.default_rng(0).normal(0.5, 1, 15)
    error = np.sqrt((1 / 15 + 20 / 80) * values.var(ddof=1))
    interval = compute_mean_interval(values, 5, 0.95, 3)
    assert interval[1:3] == pytest.approx(stats.t.interval(1 - 0.05 / 3, 14, values.mean(), error))
    assert interval.p_value == pytest.approx(min(1, 6 * stats.t.sf(values.mean() / error, 14)))
    assert compute_mean_interval(values, None).p_value == pytest.approx(
        stats.ttest_1samp(values, 0).pvalue
    )
    assert not compute_mean_interval(np.array([0.1, 0.1]), 2, resolution=0.1).excludes_zero


def test_folds_are_stratified_and_cover_each_row_once():
    strata = np.repeat([0, 1, 2], [50, 11, 2])
    folds = list(iter_repeated_folds(np.arange(63, dtype=np.uint64), strata, 5, [1, 2]))
    assert sorted(np.concatenate([test for _, test in folds[5:]])) == list(range(63))
    assert all(sorted([*training, *test]) == list(range(63)) for training, test in folds)
    assert np.ptp([np.bincount(strata[test], minlength=3) for _, test in folds], axis=0).max() == 1
    assert set(folds[0][1]) != set(folds[5][1])


def test_metrics_match_scikit_learn():
    X, y = penguins()
    weights = np.random.default_rng(0).random(len(y))
    model = RandomForestClassifier(5, max_depth=2, random_state=3)
    training = np.arange(0, len(y), 2)
    test = np.arange(1, len(y), 2)
    [trial] = run_trials([model], prepare_dataset(model, X, y, weights), Fold(training, test), 3)
    model.fit(X.iloc[training], y[training], weights[training])
    X, y = X.iloc[test], y[test]
    weighted = {"sample_weight": weights[test]}
    assert trial.metrics["f_score"] == pytest.approx(
        f1_score(y, model.predict(X), average="macro", **weighted)
    )
    assert trial.metrics["accuracy"] == pytest.approx(model.score(X, y, **weighted))
    assert trial.metrics["log_loss"] == pytest.approx(
        log_loss(y, model.predict_proba(X), **weighted)
    )
    assert trial.metrics["leaves"] == np.mean([tree.get_n_leaves() for tree in model])


def test_result_is_independent_of_row_order_and_frame_library():
    X, y = penguins("sex")
    first = compare_criteria(X, y, max_rows=200)
    second = compare_criteria(pl.from_pandas(X[::-1]), y[::-1].tolist(), max_rows=200)
    assert first.n_rows == 200
    assert first.by_fold["f_score"] == pytest.approx(second.by_fold["f_score"])


def test_equal_rows_are_assigned_to_folds_at_random():
    X, y = np.repeat([[0.0], [1], [0], [1]], [80, 20, 20, 80], 0), np.repeat([0, 1], 100)
    assert compare_criteria(X, y).by_fold["accuracy"].std() > 0.03


@pytest.mark.parametrize(
    ("model", "n_criteria"),
    [
        (AdaBoostClassifier(n_estimators=5), 3),
        (AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), n_estimators=5), 3),
        (ExtraTreesClassifier(5), 3),
        (make_pipeline(StandardScaler(with_mean=False), DecisionTreeClassifier()), 3),
        (sklearn.tree.DecisionTreeClassifier(), 2),
        (sklearn.ensemble.RandomForestClassifier(3), 2),
    ],
)
def test_any_estimator_with_a_criterion_is_supported(model, n_criteria):
    X, y = make_noise_dataset(np.random.default_rng(1))
    before = repr(model)
    first, second = (compare_criteria(sparse.csr_array(X), y, model, repeats=1) for _ in range(2))
    assert repr(model) == before
    assert len(first.to_frame()) == n_criteria
    assert "entropy" in repr(first.models["entropy"])
    assert first.pairs[0].agreement < 1
    assert (first.by_fold["log_loss"] == second.by_fold["log_loss"]).all()
    assert first.means["gini"]["leaves"] >= 2


def test_continuous_target_selects_regression_criteria():
    X, y = penguins("body_mass_g")
    result = compare_criteria(X, y, repeats=1)
    data = json.loads(result.to_json())
    assert data["criteria"] == ["squared_error", "absolute_error", "poisson"]
    assert 0.5 < data["means"]["poisson"]["r2"] < 0.9
    assert [diff["names"][1] for diff in data["diffs"]] == data["criteria"][1:]
    assert "poisson" not in compare_criteria(X, y - 4000, repeats=1).criteria


def test_singleton_class_and_zero_weights_are_supported():
    X, y = make_noise_dataset(np.random.default_rng(0))
    y[0] = 2
    result = compare_criteria(X, y, sample_weight=np.arange(120) < 100)
    assert result.n_rows == 100
    assert np.isfinite(result.by_fold["log_loss"]).all()


def test_rows_of_a_class_with_zero_class_weight_are_scored():
    X, y = penguins()
    model = DecisionTreeClassifier(class_weight={"Adelie": 0})
    assert len(prepare_dataset(model, X, y, None).groups) == len(y)
    assert compare_criteria(X, y, model, repeats=1).means["gini"]["accuracy"] < 0.6


def test_feature_names_are_escaped_in_html():
    X, y = penguins("sex")
    result = compare_criteria(X.add_prefix("<b>"), y, repeats=1)
    assert "<b>body" in str(result)
    assert "<b>" not in result.to_html()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": ID3Classifier()}, "no criterion"),
        ({"estimator": LogisticRegression()}, "no criterion"),
        ({"estimator": DecisionTreeClassifier}, "must be a model"),
        ({"criteria": ["gini"]}, "two or more"),
        ({"criteria": "gini"}, "two or more"),
        ({"criteria": ["gini", "gini"]}, "two or more"),
        ({"criteria": ["gini", "entopy"]}, "'entropy'"),
        ({"metric": "rmse"}, "f_score, accuracy, log_loss"),
        ({"folds": 121}, "from 2 to 120"),
        ({"repeats": 0}, "repeats"),
        ({"confidence": 95}, "such as 0.95"),
        ({"y": np.zeros(120)}, "only one value"),
        ({"y": np.eye(120, 2)}, "2 columns"),
        ({"y": [0, 1]}, "120 rows but y has 2"),
    ],
)
def test_invalid_arguments_raise(options, message):
    X, y = make_noise_dataset(np.random.default_rng(0))
    with pytest.raises(ValueError, match=message):
        compare_criteria(**{"X": X, "y": y} | options)


def test_concurrent_folds_change_only_the_fit_times():
    with pytest.raises(ValueError, match="n_jobs must be an integer from 1"):
        compare_criteria(*penguins(), n_jobs=0)
    serial, concurrent = (compare_criteria(*penguins(), n_jobs=n_jobs) for n_jobs in (1, 3))
    for name in serial.by_fold.keys() - {"fit_seconds"}:
        np.testing.assert_array_equal(concurrent.by_fold[name], serial.by_fold[name])
