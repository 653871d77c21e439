"""Gain bounds, bundles, row order and threads change the time of a fit, never its result."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sapwood import HistGradientBoostingClassifier as Classifier
from sapwood import HistGradientBoostingRegressor as Regressor
from sapwood.data import equal_rows
from sapwood.engines.histogram import chunks, row_order, shard, state, storage
from sapwood.engines.histogram.bundling import bundle_features

pytestmark = pytest.mark.kernels


def make_mixed_table(rng, row_count, feature_count):
    """Return continuous, coarse, mostly constant, duplicated and text features, and a signal."""
    columns = {}
    for index in range(feature_count):
        values = rng.normal(size=row_count)
        kind = rng.integers(5)
        if kind == 1:
            values = np.rint(values * rng.choice([0.5, 3]))
        elif kind == 2:
            values = np.where(rng.random(row_count) < 0.9, 0, values.round(rng.integers(3)))
        elif kind == 3 and columns:
            values = np.floor(np.nan_to_num(columns["x0"]))
        columns[f"x{index}"] = np.where(
            rng.random(row_count) < rng.choice([0, 0.1]), np.nan, values
        )
    frame = pd.DataFrame(columns)
    signal = np.sin(frame.fillna(2).to_numpy()).sum(axis=1)
    for category_count in (3, 12, 200, 400):
        codes = rng.integers(category_count, size=row_count)
        frame[f"text{category_count}"] = pd.Categorical(codes)
        signal += rng.normal(size=category_count)[codes]
    return frame, signal


def fit_raw_predictions(model, X, y, weights=None):
    model.fit(X, y, weights)
    return getattr(model, "decision_function", model.predict)(X)


@settings(max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    loss=st.sampled_from(["squared_error", "poisson", "log_loss"]),
    l2=st.sampled_from([0.0, 1e-12, 5.0, 1e30]),
    min_samples_leaf=st.sampled_from([1, 20]),
    weight_exponent=st.sampled_from([0, 12]),
    tail_exponent=st.sampled_from([1, 8]),
    constraint=st.sampled_from([0, 1]),
)
def test_gain_bounds_leave_the_model_identical(
    seed, loss, l2, min_samples_leaf, weight_exponent, tail_exponent, constraint
):
    rng = np.random.default_rng(seed)
    X, signal = make_mixed_table(rng, 600, 8)
    weights = 10 ** rng.uniform(-weight_exponent, weight_exponent, len(X))
    options = {
        "max_iter": 6,
        "learning_rate": 0.7,
        "l2_regularization": l2,
        "min_samples_leaf": min_samples_leaf,
        "monotonic_cst": {"x0": constraint},
    }
    if loss == "log_loss":
        model, y = Classifier(**options), signal > np.quantile(signal, 0.9)
    else:
        model, y = Regressor(loss, **options), np.exp(signal / signal.std() * tail_exponent)
    actual = fit_raw_predictions(model, X, y, weights)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(state, "SecondOrderGain", type(None))  # so that no feature is bounded
        np.testing.assert_array_equal(actual, fit_raw_predictions(model, X, y, weights))


@pytest.mark.parametrize("feature_count", [1, 9, 35, 131])
def test_bundles_threads_and_row_order_leave_the_model_identical(feature_count, monkeypatch):
    X, y = make_mixed_table(np.random.default_rng(feature_count), 5003, feature_count)
    options = {"max_iter": 4, "early_stopping": True, "random_state": 0}
    actual = [fit_raw_predictions(Regressor(n_jobs=n, **options), X, y) for n in (1, 3)]
    monkeypatch.setattr(shard, "MAX_CODES", 0)
    monkeypatch.setattr(storage, "MAX_CACHED_BYTES", 0)
    monkeypatch.setattr(row_order, "MIN_SORTED_ROWS", len(X) + 1)
    expected = fit_raw_predictions(Regressor(n_jobs=1, **options), X, y)
    np.testing.assert_array_equal(actual, [expected] * 2)


def test_clustered_rows_keep_their_weights_offsets_and_subsampling_draws(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = make_mixed_table(rng, 3001, 5)
    arguments = {"sample_weight": rng.integers(3, size=len(y)), "offset": rng.normal(size=len(y))}
    model = Regressor(max_iter=4, subsample=0.6, random_state=0)
    monkeypatch.setattr(row_order, "INDEX_BITS", 10)  # several segments
    actual = model.fit(X, y, **arguments).predict(X, offset=0)
    monkeypatch.setattr(row_order, "MIN_SORTED_ROWS", len(X) + 1)
    np.testing.assert_array_equal(actual, model.fit(X, y, **arguments).predict(X, offset=0))


def test_clustering_packs_the_rows_of_a_relevant_range_into_few_words():
    columns = np.random.default_rng(0).integers(1, 256, (30, 64 * 200)).astype(np.uint8)
    y = columns[17] / 10
    row_order.cluster_rows(columns, y, np.ones(len(y)), [], 1)
    np.testing.assert_array_equal(y, columns[17] / 10)
    is_occupied = (columns[17] <= 64).reshape(-1, 64).any(axis=1)
    assert is_occupied.mean() < 0.4


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "poisson", "log_loss"])
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_merging_equal_rows_leaves_the_model_identical(loss, n_jobs, monkeypatch):
    rng = np.random.default_rng(0)
    values = rng.integers([3, 5, 12], size=(20_001, 3))
    X = pd.DataFrame(values).astype({2: "category"})
    y = (values.sum(axis=1) + rng.integers(3, size=len(X))) // 5
    options = {"max_iter": 4, "early_stopping": True, "random_state": 0, "n_jobs": n_jobs}
    model = Classifier(**options) if loss == "log_loss" else Regressor(loss, **options)
    y = y if loss == "log_loss" else y / 3
    weights = rng.random(len(y)) < 0.9
    row_counts = []
    cluster_rows = chunks.cluster_rows

    def record_row_count(columns, y, *arguments):
        row_counts.append(len(y))
        cluster_rows(columns, y, *arguments)

    monkeypatch.setattr(chunks, "cluster_rows", record_row_count)
    actual = fit_raw_predictions(model, X, y, weights)
    actual_trees, actual_scores = model.model_.trees, model.validation_score_
    monkeypatch.setattr(equal_rows, "MIN_MERGED_ROWS", 2 * len(X))
    np.testing.assert_array_equal(actual, fit_raw_predictions(model, X, y, weights))
    np.testing.assert_allclose(actual_scores, model.validation_score_, rtol=1e-12)
    for tree, expected in zip(actual_trees, model.model_.trees, strict=True):
        np.testing.assert_array_equal(tree.n_rows, expected.n_rows)
    assert row_counts[0] <= 3 * 5 * 12 * 2 and row_counts[1] == len(X)


def test_concurrent_trees_record_their_own_leaf_weights():
    rng = np.random.default_rng(0)
    X, signal = make_mixed_table(rng, 6000, 9)
    y = np.digitize(signal, [-2, 0, 2])
    weights = rng.uniform(0.5, 2, len(y))
    serial, concurrent = (
        Classifier(max_iter=3, n_jobs=n_jobs).fit(X, y, weights).model_.trees for n_jobs in (1, 4)
    )
    for expected, actual in zip(serial, concurrent, strict=True):
        np.testing.assert_array_equal(actual.moments, expected.moments)


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.integers(0, 9000), st.sampled_from([0, 7, 256]))
def test_bundles_decode_to_their_features(seed, row_count, max_codes):
    rng = np.random.default_rng(seed)
    bin_counts = rng.choice([1, 2, 5, 40, 255], 12)
    columns = rng.integers(bin_counts[:, None] + 1, size=(12, row_count)).astype(np.uint8)
    columns[:, : row_count // 2] = 1  # so that a sample underestimates the combinations
    bundles = bundle_features(columns, bin_counts, np.arange(12), max_codes, 12)
    assert sorted(index for bundle in bundles for index in bundle.feature_indices) == [*range(12)]
    for feature_indices, codes, bins in bundles:
        assert len(feature_indices) == 1 or bins.shape[1] <= max_codes
        np.testing.assert_array_equal(bins[:, codes], columns[feature_indices])


def test_one_hot_and_duplicated_features_share_a_bundle():
    categories = np.random.default_rng(0).integers(40, size=3000)
    columns = np.vstack([categories, categories // 2, np.eye(40)[categories].T]).astype(np.uint8)
    bundles = bundle_features(columns, columns.max(axis=1).astype(int), np.arange(42), 256, 42)
    assert len(bundles) == 1
