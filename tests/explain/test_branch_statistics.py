"""Branch statistics are the same with and without histograms."""

import numpy as np
import pandas as pd
import pytest

from sapwood import DecisionTreeClassifier, DecisionTreeRegressor, explain_splits
from sapwood.engines.exact import branch_statistics

pytestmark = pytest.mark.kernels


ROW_COUNT = 5000


def make_training_data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "continuous": rng.normal(size=ROW_COUNT),
            "with_missing": np.where(
                rng.random(ROW_COUNT) < 0.2, np.nan, rng.exponential(size=ROW_COUNT)
            ),
            "mostly_zero": rng.normal(size=ROW_COUNT) * (rng.random(ROW_COUNT) < 0.3),
            "discrete": rng.integers(9, size=ROW_COUNT),
            "high_cardinality": rng.integers(400, size=ROW_COUNT).astype(str),
        }
    )
    signal = X["continuous"] + X["mostly_zero"] + X["with_missing"].fillna(2)
    return X, signal + rng.normal(size=ROW_COUNT), rng.integers(1, 4, ROW_COUNT)


def explain_with_and_without_histograms(monkeypatch, model, X, y, weights):
    model.fit(X, y, weights)
    monkeypatch.setattr(branch_statistics, "MAX_HISTOGRAM_SIZE", 1100)  # 1 or 2 splits in a pass
    with_histograms = explain_splits(model, X, y, weights)
    monkeypatch.setattr(branch_statistics, "MIN_ROWS_PER_STATISTIC", ROW_COUNT)
    return with_histograms, explain_splits(model, X, y, weights)


def test_class_weights_from_histograms_equal_those_from_keys(monkeypatch):
    X, y, weights = make_training_data()
    model = DecisionTreeClassifier(max_depth=3)
    actual, expected = explain_with_and_without_histograms(monkeypatch, model, X, y > 1, weights)
    assert actual.to_dict() == expected.to_dict()


def test_target_sums_from_histograms_equal_those_from_keys(monkeypatch):
    X, y, weights = make_training_data()
    model = DecisionTreeRegressor(max_depth=3)
    results = explain_with_and_without_histograms(monkeypatch, model, X, y, weights)
    actual, expected = (result.to_frame() for result in results)
    assert actual[:, :4].equals(expected[:, :4])
    assert actual[:, 4:].to_numpy() == pytest.approx(expected[:, 4:].to_numpy(), abs=1e-12)
