"""Every input library gives the same tree, and invalid input raises a specific error."""

import datetime as dt
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from support import penguins

from sapwood import C45Classifier, DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier
from sapwood.data.sources import MAX_CONVERTED_ROWS

pytestmark = pytest.mark.filterwarnings("error")
OSLO = ZoneInfo("Europe/Oslo")
# Four ascending values of each type, and the kind of column that they make.
VALUES = {
    "int": ([1, 2, 3, 4], "number"),
    "float": ([0.1, 0.2, 0.3, 0.4], "number"),
    "huge": ([2**60 + step for step in range(4)], "integer"),
    "decimal": ([Decimal(step) / 100 for step in range(1, 5)], "number"),
    "date": ([dt.date(2024, 1, day) for day in range(1, 5)], "date"),
    "datetime": ([dt.datetime(2024, 1, 1, microsecond=step) for step in range(4)], "date"),
    "zoned": ([dt.datetime(2024, 1, 1, hour, tzinfo=OSLO) for hour in range(4)], "date"),
    "duration": ([dt.timedelta(minutes=count) for count in (1, 2, 10, 3000)], "number"),
    "time": ([dt.time(hour, 30) for hour in (1, 2, 10, 23)], "number"),
    "text": (["a", "b", "c", "温度"], "category"),
    "bytes": ([b"a", b"b", b"c", b"d"], "category"),
    "bool": ([False, False, True, True], "category"),
}
FRAMES = {
    "pandas objects": lambda values: pd.DataFrame({"x": pd.Series(values, dtype=object)}),
    "pandas nullable": lambda values: pd.DataFrame({"x": pd.array(values)}),
    "pandas arrow": lambda values: pa.table({"x": values}).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda values: pl.DataFrame({"x": values}),
    "polars objects": lambda values: pl.Series("x", values, pl.Object).to_frame(),
    "arrow": lambda values: pa.table({"x": values}),
    "arrow batch": lambda values: pa.record_batch({"x": values}),
    "dict": lambda values: {"x": values},
    "records": lambda values: [{"x": value} for value in values],
}


@pytest.mark.parametrize("name", VALUES)
@pytest.mark.parametrize("missing", [[], [None]], ids=["complete", "missing"])
@pytest.mark.parametrize("library", FRAMES)
def test_every_library_gives_the_same_column_kind(name, missing, library):
    values, kind = VALUES[name]
    values = values + missing
    y = [0, 0, 1, 1] + [2] * len(missing)
    model = DecisionTreeClassifier().fit(FRAMES[library](values), y)
    assert model.model_.schema.columns[0].kind == kind
    assert model.get_n_leaves() == len(set(y))
    for other, frame in FRAMES.items():
        assert model.predict(frame(values)).tolist() == y, other


@pytest.mark.parametrize("name", VALUES)
def test_lists_of_rows_keep_cell_types(name):
    values, kind = VALUES[name]
    rows = [[value, "same", 0.5] for value in [*values, None]]
    model = DecisionTreeClassifier().fit(rows, [0, 0, 1, 1, 2])
    assert [column.kind for column in model.model_.schema.columns] == [kind, "category", "number"]
    assert [model.predict([row])[0] for row in rows] == [0, 0, 1, 1, 2]


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table, pd.DataFrame.convert_dtypes])
def test_converted_frames_give_the_same_tree(convert):
    X, y = penguins()
    expected = DecisionTreeClassifier().fit(X, y).model_
    model = DecisionTreeClassifier().fit(convert(X), pl.from_pandas(y)).model_
    assert model.schema == expected.schema
    np.testing.assert_array_equal(model.trees[0].nodes, expected.trees[0].nodes)


def test_a_pandas_index_is_no_feature_in_arrow():
    X, y = penguins()
    rows = np.random.default_rng(0).permutation(len(y))
    model = DecisionTreeClassifier().fit(pa.table(X.iloc[rows]), y.iloc[rows])
    assert model.feature_names_in_.tolist() == X.columns.tolist()


@pytest.mark.parametrize("wrap", [pd.Series, pd.Categorical])
def test_the_declared_order_of_classes_decides_ties(wrap):
    y = wrap(pd.Categorical(["a", "b"], ["b", "a"]))
    assert DecisionTreeClassifier().fit([[0], [0]], y).predict([[0]]) == "b"


def test_zoned_dates_compare_in_utc():
    X = pd.DataFrame({"x": VALUES["zoned"][0]})
    model = DecisionTreeClassifier().fit(X, [0, 0, 1, 1])
    assert model.predict(X.assign(x=X.x.dt.tz_convert("Asia/Tokyo"))).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"a": pd.arrays.SparseArray([0, 0, 1, 2]), "b": 0.5}),
        pd.concat([pd.DataFrame([0, 0, 1, 2]), pd.DataFrame([0.5] * 4)], axis=1),
        pd.DataFrame({"month": pd.period_range("2024-01", periods=4, freq="M")}),
        pa.table({"x": pa.array(["a", "a", "b", None]).dictionary_encode()}),
        pl.DataFrame({"x": pl.Series([1, 2, 3, None], dtype=pl.Int128)}),
        pl.DataFrame({"x": pl.Series([1, 2, 3, 4], dtype=pl.Int128)}),
        np.ma.masked_greater([[1], [2], [3], [4]], 2),
        np.array([[1], [2], [3], [4]], ">f4"),
        np.array([[1], [2], [3], [4]], np.float16),
        np.array([[0, 1], [0, 2], [0, 3], [0, 4]], order="F")[:, ::-1],
        np.array([["a"], ["a"], ["b"], ["b"]], np.dtypes.StringDType()),
        sparse.lil_matrix([[0], [0], [1], [2]]),
    ],
    ids=range(12),
)
def test_less_common_containers(X):
    assert DecisionTreeClassifier().fit(X, [0, 0, 1, 1]).predict(X).tolist() == [0, 0, 1, 1]


def test_declared_dates_match_plain_ones():
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=3)})
    model = DecisionTreeClassifier().fit(X.astype("category"), [0, 1, 0])
    assert model.predict(X).tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    "y",
    [
        np.array([b"no", b"yes"]),
        np.array(["no", "yes"]),
        np.array([True, False]),
        np.array([-1.0, 1.0]),
        np.array([2**60, 2**60 + 1]),
        np.array([1, 2], "m8[D]"),
        pd.Series(pd.Categorical([5, 3], [5, 4, 3])),
        pd.Series([3, 1], dtype="Int64"),
        pl.Series(["b", "a"], dtype=pl.Categorical),
        pa.chunked_array([["b"], ["a"]]),
    ],
    ids=range(10),
)
def test_predictions_keep_the_label_type(y):
    predicted = DecisionTreeClassifier().fit([[0], [1]], y).predict([[0], [1]])
    assert predicted.tolist() == np.asarray(y).tolist()


VALID_INPUT = {"X": [[1], [2]], "y": [0, 1]}


@pytest.mark.parametrize(
    "kind", [DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier, C45Classifier]
)
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": [], "y": []}, "X is empty"),
        ({"X": pd.DataFrame({"a": []}), "y": []}, "X is empty"),
        ({"X": pl.DataFrame()}, "X is empty"),
        ({"X": np.empty((2, 0))}, "X is empty"),
        ({"X": [1, 2]}, "Expected a 2D array"),
        ({"X": pl.Series([1, 2])}, "Expected a 2D array"),
        ({"X": pl.LazyFrame({"a": [1, 2]})}, "in memory, got LazyFrame"),
        ({"y": [["a", "b"], ["c", np.nan]]}, "missing values|must be numbers"),
        ({"X": "table.csv"}, "read_table"),
        ({"X": [[1, 2], [3]]}, "row 0 has 2 and row 1 has 1"),
        ({"X": {"a": [1, 2], "b": [1]}}, "differ in length"),
        ({"X": [[1], [np.inf]]}, "infinity in column 'x0'"),
        ({"X": pd.DataFrame([[1, 2], [3, 4]], columns=["a", "a"])}, "more than one column named"),
        ({"X": pl.DataFrame({"a": [{"b": 1, "c": 2}] * 2})}, "'a' holds Struct"),
        ({"X": pl.DataFrame({"a": [[1], [2]]})}, "'a' holds List"),
        ({"X": pl.DataFrame({"a": pl.Series([2**63, None], dtype=pl.UInt64)})}, r"2\*\*63"),
        ({"X": np.array([[2**63], [1]], np.uint64)}, r"2\*\*63"),
        ({"y": None}, "y is None"),
        ({"y": "species"}, "not the name 'species'"),
        ({"y": [0, None]}, "missing values in 1 row"),
        ({"y": [0, np.nan]}, "missing values in 1 row"),
        ({"y": np.ma.masked_equal([0, 1], 1)}, "missing values in 1 row"),
        ({"y": [0, 1, 0]}, "X has 2 rows but y has 3"),
        ({"sample_weight": [3, -1]}, "Negative values in sample_weight"),
        ({"sample_weight": [0, 0]}, "weight above zero"),
        ({"sample_weight": [1, np.nan]}, "sample_weight contains NaN"),
        ({"sample_weight": ["a", "b"]}, "sample_weight must be numbers"),
        ({"sample_weight": [1]}, "but X has 2 rows"),
    ],
)
def test_invalid_input_raises_and_keeps_the_fitted_tree(kind, changes, message):
    model = kind().fit(**VALID_INPUT)
    before = model.model_
    with pytest.raises(ValueError, match=message):
        model.fit(**{**VALID_INPUT, **changes})
    assert model.model_ is before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"criterion": "ginni"}, "'gain_ratio'.*Got 'ginni'"),
        ({"categorical_split": "onehot"}, "'one_hot'"),
        ({"prune": True}, "'pessimistic'"),
        ({"max_depth": 0}, "max_depth"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"categorical_features": ["x1"]}, "no column 'x1'"),
        ({"class_weight": {2: 1}}, "names 2, but the classes are 0, 1"),
        ({"class_weight": {0: -1}}, "Negative values in class_weight"),
        ({"class_weight": [3]}, "list of dicts"),
        ({"costs": {0: -1}}, "not negative"),
        ({"monotonic_cst": [2]}, "-1, 0 or 1"),
        ({"monotonic_cst": [1], "categorical_features": [0]}, "no order"),
    ],
)
def test_invalid_parameters_raise(options, message):
    with pytest.raises(ValueError, match=message):
        DecisionTreeClassifier(**options).fit(**VALID_INPUT)


def test_invalid_input_to_predict_raises():
    with pytest.raises(NotFittedError):
        DecisionTreeClassifier().predict([[1]])
    model = DecisionTreeClassifier().fit(**VALID_INPUT)
    for X, message in [
        ([[1, 2]], "expecting 1 features"),
        ([["a"]], "held numbers in fitting"),
        ([[dt.date(2024, 1, 1)]], "now holds dates"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(X)


@pytest.mark.parametrize("row_count", [4, MAX_CONVERTED_ROWS + 4])
@pytest.mark.parametrize(("first", "kind"), [(1, "number"), (2**52, "integer"), (2**60, "integer")])
def test_integers_beside_floats_stay_exact(row_count, first, kind):
    steps = np.arange(row_count) % 4
    X = pd.DataFrame({"constant": np.float32(0.1), "integer": first + steps})
    model = DecisionTreeRegressor().fit(X, steps)
    assert [column.kind for column in model.model_.schema.columns] == ["number", kind]
    np.testing.assert_array_equal(model.predict(X), steps)


@pytest.mark.parametrize("first", [2**52 + 1, 2**60])
def test_integers_beside_floats_in_a_list_stay_exact(first):
    X = [[0.1, first + step] for step in range(4)]
    model = DecisionTreeRegressor().fit(X, range(4))
    assert [column.kind for column in model.model_.schema.columns] == ["number", "integer"]
    np.testing.assert_array_equal(model.predict(X), range(4))
