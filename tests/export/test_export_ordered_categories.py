"""Exports of models with ordered categories, and with unused columns that saving redacts."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from estimator_kinds import make_estimator
from export_runners import BACKENDS, assert_export_matches

from sapwood import export

SIZES = ["tiny", "small", "medium", "large", "huge"]


def fit_and_reload(name):
    rng = np.random.default_rng(0)
    codes = rng.integers(-1, 5, 200)
    X = pd.DataFrame(
        {
            "size": pd.Categorical.from_codes(codes, SIZES, ordered=True),
            "unused": "constant",
            "number": rng.integers(0, 4, 200) / 2,
        }
    )
    y = (codes + X["number"] + rng.normal(size=200) > 2).astype(int)
    return pickle.loads(pickle.dumps(make_estimator(name).fit(X, y))), X


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "name", ["DecisionTreeClassifier", "C45Classifier", "HistGradientBoostingRegressor"]
)
def test_export_equals_predict(name, backend):
    estimator, X = fit_and_reload(name)
    frame = pl.from_pandas(X).with_columns(
        pl.col("size").cast(pl.String), unused=pl.int_range(200).cast(pl.String)
    )
    unseen = frame.head(3).with_columns(size=pl.lit("never seen"))
    assert_export_matches(backend, estimator, pl.concat([frame, unseen]))


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "RandomForestClassifier"])
def test_sklearn_conversion_equals_predict(name):
    estimator, X = fit_and_reload(name)
    converted = export.to_sklearn(estimator)
    np.testing.assert_allclose(converted.predict_proba(X), estimator.predict_proba(X))
