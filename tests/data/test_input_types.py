"""Inputs whose meaning is easy to lose: extreme dates, time zones, numeric text and labels."""

import datetime
import sys
import warnings
from types import ModuleType

import numpy as np
import pandas as pd
import polars as pl
import pytest
from estimator_kinds import ESTIMATOR_NAMES, assert_separates, make_estimator, predict_scores

import sapwood
from sapwood import DecisionTreeClassifier, DecisionTreeRegressor, export
from sapwood.data.inputs import infer_table
from sapwood.data.series import is_library_instance
from sapwood.distributed.schemas import has_values, merge_schemas

Y = np.arange(60) % 2


def get_kind(values, **options):
    return infer_table({"x": values}, **options).schema.columns[0].kind


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
@pytest.mark.parametrize("extreme", [pd.Timestamp.max, pd.Timestamp.min])
def test_extreme_timestamp_decides_the_class(name, extreme):
    dates = pd.Series(pd.date_range("2020-01-01", periods=60, unit="ns"))
    X = pd.DataFrame({"end": dates.mask(Y == 1, extreme)})
    estimator = make_estimator(name).fit(X, Y)
    assert_separates(estimator, X, Y)
    assert "impossible" not in export.to_text(estimator)


def test_dates_beyond_nanoseconds_mix_with_nanoseconds():
    dates = [
        datetime.datetime(1, 1, 1),
        pd.Timestamp.min,
        pd.Timestamp("2020-01-01 00:00:00.000000001"),
        pd.Timestamp.max,
        datetime.datetime(9999, 12, 31),
    ]
    tree = DecisionTreeClassifier().fit({"end": dates}, range(5))
    assert tree.predict({"end": dates}).tolist() == [0, 1, 2, 3, 4]
    assert tree.predict({"end": [date.isoformat() for date in dates]}).tolist() == [0, 1, 2, 3, 4]


def test_dates_beyond_a_nanosecond_model_saturate():
    dates = pd.Series([pd.Timestamp.min, "1677-09-21 06:00", "2262-04-11 12:00", pd.Timestamp.max])
    tree = DecisionTreeClassifier().fit({"end": dates.astype("M8[ns]")}, range(4))
    beyond = np.array(["0001-01-01", "9999-12-31"], "M8[D]")
    assert tree.predict({"end": beyond}).tolist() == [0, 3]


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_time_zone_mismatch_names_the_column(name, tmp_path):
    naive = pd.DataFrame({"seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(Y, "h")})
    zoned = naive.assign(seen=naive["seen"].dt.tz_localize("Asia/Tokyo"))
    for X_train, X_test in ((naive, zoned), (zoned, naive)):
        sapwood.save(make_estimator(name).fit(X_train, Y), tmp_path / "model.sapwood")
        estimator = sapwood.load(tmp_path / "model.sapwood")
        texts = X_test.astype(str)
        for X in (X_test, X_test.astype(object), pl.from_pandas(X_test), texts):
            with pytest.raises(ValueError, match=r"'seen' had (a|no) time zone in fitting"):
                estimator.predict(X)
        assert_separates(estimator, X_train.astype(str), Y)
    assert_separates(estimator, zoned.assign(seen=zoned["seen"].dt.tz_convert("UTC")), Y)
    assert len(estimator.predict(pd.DataFrame({"seen": [pd.NaT]}))) == 1


def test_mixed_naive_and_zoned_timestamps_raise():
    dates = [datetime.datetime(2024, 1, 1), datetime.datetime(2024, 1, 2, tzinfo=datetime.UTC)]
    with pytest.raises(ValueError, match="'seen' mixes timestamps"):
        DecisionTreeClassifier().fit({"seen": dates}, [0, 1])


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
@pytest.mark.parametrize("form", ["object", "text", "integer text", "polars"])
def test_numbers_in_an_untyped_column_are_numbers(name, form):
    values = np.random.default_rng(0).lognormal(7, size=120)
    values = values.round() if form == "integer text" else values
    y = (values > 1000).astype(int)
    cells = [int(value) for value in values] if form == "integer text" else values.tolist()
    cells = cells if form == "object" else [*map(str, cells)]
    cells[3] = " "
    values[3] = np.nan
    X = (pl if form == "polars" else pd).DataFrame({"charge": cells})
    numeric = pd.DataFrame({"charge": values})
    expected = predict_scores(make_estimator(name).fit(numeric, y), numeric)
    estimator = make_estimator(name).fit(X, y)
    np.testing.assert_array_equal(predict_scores(estimator, X), expected)
    np.testing.assert_array_equal(predict_scores(estimator, numeric), expected)


def test_stray_text_among_numbers_names_the_cell():
    cells = [*np.linspace(0, 1, 99), "12,5"]
    with pytest.raises(ValueError, match=r"'x' holds numbers.*position 99 holds '12,5'"):
        get_kind(cells)
    assert get_kind(cells, categorical=["x"]) == "category"


@pytest.mark.parametrize(
    "values",
    [
        ["1", "2", "3"],
        ["1.1", "1.10", "1.2"],
        [1, 2, "other"],
        [" ", ""],
        [f"{code:05}" for code in range(100)],
        [str(code) for code in range(1, 317)] * 24,
        [str(code) for code in range(10_000, 99_999, 900)] * 10,
        pd.Series(np.linspace(0, 1, 99).astype(str), dtype="category"),
        pl.Series([str(code) for code in range(10_000, 99_999, 900)]),
    ],
)
def test_codes_stay_categories(values):
    assert get_kind(values) == "category"


def test_partitions_that_disagree_on_numeric_text_merge_as_numbers():
    tables = [infer_table({"x": cells}) for cells in (["1", "2"], ["1.5", " "])]
    schema = merge_schemas([(table.schema, has_values(table)) for table in tables])
    assert schema.columns[0].kind == "number"


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
@pytest.mark.parametrize(
    "labels", [[0, 1], [1, 0], [2020, 2021], pd.MultiIndex.from_tuples([("a", 1), ("a", 2)])]
)
def test_integer_and_tuple_labels_are_matched(name, labels, tmp_path):
    X = pd.DataFrame(np.column_stack([Y, 1 - Y]), columns=labels)
    sapwood.save(make_estimator(name).fit(X, Y), tmp_path / "model.sapwood")
    estimator = sapwood.load(tmp_path / "model.sapwood")
    assert not hasattr(estimator, "feature_names_in_")
    with warnings.catch_warnings(action="error"):
        assert_separates(estimator, X.iloc[:, ::-1], Y)
        assert_separates(estimator, X.to_numpy(), Y)
    with pytest.raises(ValueError, match="lacks columns"):
        estimator.predict(X.set_axis([7, 8], axis=1))


def test_explained_row_is_matched_by_integer_label():
    X = pd.DataFrame({5: Y, 9: 1 - Y})
    tree = DecisionTreeClassifier().fit(X, Y)
    assert sapwood.explain_prediction(tree, X.iloc[1, ::-1]).prediction == 1
    assert_separates(tree, pd.DataFrame(X.to_numpy()), Y)


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_reordered_index_warns_and_position_decides(name):
    X = pd.DataFrame({"x": Y})
    y = pd.Series(Y, index=X.index[::-1])
    with pytest.warns(UserWarning, match="X and y have the same pandas index in different orders"):
        estimator = make_estimator(name).fit(X, y)
    assert_separates(estimator, X, Y)
    with pytest.warns(UserWarning, match="X and sample_weight have the same pandas index"):
        estimator.score(X, Y, sample_weight=y + 1)
    with warnings.catch_warnings(action="error"):
        estimator.fit(X, pd.Series(Y, index=X.index + 1))


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_subclass_keeps_its_keywords_and_attributes(name):
    class Centered(getattr(sapwood, name)):
        def __init__(self, offset=0.0, **kwargs):
            super().__init__(**kwargs)
            self.offset = offset

        def fit(self, X, y):
            self.mean_ = X.mean()
            return super().fit(X, y)

    X = Y[:, None]
    estimator = Centered(**make_estimator(name).get_params(deep=False)).fit(X, Y)
    assert estimator.mean_ == 0.5
    assert_separates(estimator, X, Y)
    with pytest.raises(ValueError, match="n_jobs"):
        Centered(n_jobs=0).fit(X, Y)


def test_refit_removes_stale_attributes():
    tree = DecisionTreeRegressor(prune="cv").fit({"x": Y}, Y)
    tree.set_params(prune=None).fit(Y[:, None], Y)
    assert not {"pruning_table_", "feature_names_in_"} & vars(tree).keys()


def test_fit_succeeds_while_another_thread_imports_a_frame_library(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", ModuleType("pandas"))
    assert not is_library_instance("pandas", np.zeros(3), "DataFrame")
