"""The Spark dialect, run on one local session."""

import datetime
from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest
from export_runners import (
    assert_export_matches,
    assert_leaves_and_reasons_match,
    make_boundary_rows,
    make_calibrated,
    make_mixed_table,
    make_risk_table,
)
from messy_files import run_export
from spark_runner import create_spark_view, get_spark_session, run_spark
from test_export_messy_files import MODEL_OPTIONS, assert_equal_predictions, fit_and_predict

import sapwood
from sapwood import export
from sapwood.export.structure import list_used_features

pytestmark = pytest.mark.xdist_group("spark")
Tree = sapwood.DecisionTreeClassifier


@contextmanager
def override_setting(name, value):
    configuration = get_spark_session().conf
    configuration.set(name, value)
    try:
        yield
    finally:
        configuration.unset(name)


def fit_one_class_each(values):
    return Tree().fit(pl.DataFrame({"x": values}), np.arange(len(values)))


@pytest.mark.slow
def test_every_column_type_with_generated_code(tmp_path):
    frame, classes, _ = make_mixed_table(0)
    model = Tree().fit(frame, classes)
    assert len(list_used_features(model.model_)) == frame.width
    rows = make_boundary_rows(model, frame, 0)
    # Spark interprets a query on local rows, and compiles one on a file.
    rows.with_row_index().cast({"index": pl.Int64}).write_parquet(tmp_path / "rows.parquet")
    session = get_spark_session()
    session.read.parquet(str(tmp_path / "rows.parquet")).createOrReplaceTempView("files")
    result = sorted(session.sql(export.to_sql(model, "files", "spark", keep="index")).collect())
    with pytest.warns(sapwood.UnseenCategoryWarning):
        assert [prediction for _, prediction in result] == model.predict(rows).tolist()


@pytest.mark.parametrize(
    "model",
    [
        sapwood.C45Classifier(costs={("bad", "paid"): 5}),
        sapwood.HistGradientBoostingClassifier(max_iter=2, max_depth=3),
    ],
    ids=repr,
)
def test_aggregated_models(model):
    assert_export_matches("spark", model.fit(*make_risk_table(0, 3)), make_risk_table(1)[0])


def test_offset():
    frame, y = make_risk_table(0)
    frame = frame.with_columns(exposure=pl.int_range(pl.len()) % 7 / 4)
    model = sapwood.HistGradientBoostingRegressor(loss="poisson", max_iter=2)
    assert_export_matches("spark", model.fit(frame, (y == "bad") * 1, offset="exposure"), frame)


@pytest.mark.parametrize(
    "case", [("forest", "isotonic", 2, True), ("boosting", "sigmoid", 3, False)]
)
def test_calibrated_models(case):
    assert_export_matches("spark", make_calibrated(*case), make_risk_table(1)[0])


def test_leaves_and_reasons():
    model = Tree(max_depth=4).fit(*make_risk_table(0))
    assert_leaves_and_reasons_match("spark", model, make_risk_table(1)[0][:40])


@pytest.mark.parametrize(
    ("names", "is_native"),
    [
        (["merged", "accented", "genotype", "euros", "percent", "month_name"], False),
        (["yes_no", "postcode", "shift", "sentinel", "large", "zoned"], True),
    ],
)
def test_messy_files(names, is_native, tmp_path):
    path, model, expected = fit_and_predict(tmp_path, names, 0, MODEL_OPTIONS[0])
    assert len(list_used_features(model.model_)) == len(names)
    assert_equal_predictions(run_export("spark", model, path, is_native), expected)


def test_text_stays_text():
    texts = ["a", "A", "a ", "a\\", "\\u0041", "\\' OR 1 -- ", "it's", 'q"', "🌳", "line\r\n", ""]
    texts += ["${spark.app.name}", "$${x}", ":name ?", "{x}"]
    frame = pl.DataFrame({"back\\`tick": texts})
    create_spark_view("texts", frame)
    session = get_spark_session()
    session.sql(
        "CREATE OR REPLACE TEMPORARY VIEW collated AS "
        "SELECT `back\\``tick` COLLATE UTF8_LCASE_RTRIM AS `back\\``tick` FROM texts"
    )
    query = export.to_sql(Tree().fit(frame, texts), "collated", "spark")
    assert [prediction for (prediction,) in session.sql(query).collect()] == texts


def test_a_name_that_spark_would_substitute_is_rejected():
    model = Tree().fit(pl.DataFrame({"${env:HOME}": [0, 1]}), [0, 1])
    with pytest.raises(ValueError, match="would substitute a variable"):
        export.to_sql(model, dialect="spark")


@pytest.mark.parametrize("is_ansi", ["true", "false"])
def test_unreadable_text_is_an_error(is_ansi):
    query = export.to_sql(fit_one_class_each([1.0, 2.0, None]), "t", "spark")
    with override_setting("spark.sql.ansi.enabled", is_ansi):
        assert run_spark(query, pl.DataFrame({"x": ["1", " 2", "NA"]})) == [(0,), (1,), (2,)]
        with pytest.raises(Exception, match="x cannot take 1d: it is not a number"):
            run_spark(query, pl.DataFrame({"x": ["1d"]}))


def test_the_repeated_hour_of_the_session_time_zone():
    start = datetime.datetime(2024, 11, 3, 5, 30, tzinfo=datetime.UTC)  # 01:30 in New York, twice
    frame = pl.DataFrame({"x": [start, start + datetime.timedelta(hours=1)]})
    assert_export_matches("spark", Tree().fit(frame, [0, 1]), frame)
