"""What becomes a feature, what is excluded, and which task is inferred."""

import io
import json
import random
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from sapwood.data.limits import MAX_CLASSES
from sapwood.files import TableError, read_training_table

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
ROW_COUNT = 60


def read_columns(columns, target="y", **options):
    text = pl.DataFrame(columns, strict=False).write_csv()
    return read_training_table(io.BytesIO(text.encode()), target, **options)


@pytest.fixture
def credit():
    rng = random.Random(0)
    return {
        "": list(range(ROW_COUNT)),
        "CustomerID": rng.sample(range(10**6), ROW_COUNT),
        "reference": [f"L-{n:x}" for n in rng.sample(range(10**6), ROW_COUNT)],
        "line": list(range(1, ROW_COUNT + 1)),
        "account no": rng.sample(range(10**5, 10**6), ROW_COUNT),
        "remarks": [f"called the customer about invoice {n % 40}" for n in range(ROW_COUNT)],
        "unused": [None] * ROW_COUNT,
        "income": rng.sample(range(10**4, 10**5), ROW_COUNT),
        "year": list(range(1960, 1960 + ROW_COUNT)),
        "branch_id": [n % 4 for n in range(ROW_COUNT)],
        "opened": [f"2024-01-{n % 28 + 1:02}" for n in range(ROW_COUNT)],
        "y": ["good", "bad", "bad", None] * (ROW_COUNT // 4),
    }


def test_identifiers_are_excluded_and_reported(credit):
    table = read_columns(credit, "Y ")
    assert table.features.columns == ["income", "year", "branch_id", "opened"]
    assert (len(table.target), table.account.n_rows_without_target) == (45, 15)
    assert table.row_numbers.to_list()[:4] == [1, 2, 3, 5]
    text = str(table.account)
    assert "Left out 'remarks': it is free text" in text
    assert "dropped 15 without a target" in text
    assert "later dates" in text
    stored_data = [table.account.to_dict(), table.reading]
    assert json.loads(json.dumps(stored_data)) == stored_data


def test_keep_ignore_and_retype(credit):
    table = read_columns(credit, keep=["LINE"], ignore=["opened"], retype={"branch id": "category"})
    assert table.features.columns == ["line", "income", "year", "branch_id"]
    assert table.features["branch_id"].dtype == pl.String


def test_ignored_column_is_not_parsed():
    table = read_columns({"x": [1, 5, 3], "d": ["03/04/2026"] * 3, "y": [0, 1, 0]}, ignore=["d"])
    assert table.features.columns == ["x"]


def test_a_counter_is_used_if_it_is_the_only_feature():
    assert read_columns({"x": range(ROW_COUNT), "y": [0, 1] * 30}).features.columns == ["x"]


@pytest.mark.parametrize(
    ("cells", "task", "values"),
    [
        (["0", "1"], "classification", [0, 1]),
        (["0.0", "1.0"], "classification", [0, 1]),
        (["-1", "+1"], "classification", ["-1", "+1"]),
        (["007", "010"], "classification", ["007", "010"]),
        (["3", "4", "5", "6"], "classification", [3, 4, 5, 6]),
        (["100", "250", "900"], "regression", [100, 250, 900]),
        (["0.5", "1.5", "2"], "regression", [0.5, 1.5, 2]),
    ],
)
def test_task_and_labels(cells, task, values):
    table = read_columns({"x": [0.5] * len(cells) * 3, "y": cells * 3})
    assert (table.task, table.target.to_list()) == (task, values * 3)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (["a", "b"], {"target": "yy"}, "Did you mean 'y'"),
        (["a", "b"], {"task": "regression"}, "needs numbers, but the target 'y' holds 'a'"),
        ([1, 2], {"task": "regression", "retype": {"y": "category"}}, "cannot change 'y'"),
        (["a", "b"], {"task": "ranking"}, "classification, regression"),
        (["a", "b"], {"ignore": ["y"]}, "also the target"),
        (["a", "b"], {"ignore": ["x"]}, "No column is left"),
        (["a", "b"], {"retype": {"x": "int"}}, "number, date, category"),
        (["NA", "?"], {}, "no values"),
        (["1.5", "inf"], {}, "infinite in data row 2"),
        ([], {}, "no data rows"),
        (range(MAX_CLASSES + 1), {"task": "classification"}, "--task regression"),
    ],
)
def test_invalid_targets_and_options(y, options, message):
    with pytest.raises(TableError, match=message):
        read_columns({"x": [0.5] * len(y), "y": y}, **options)


def test_penguins():
    table = read_training_table(ROOT / "examples/penguins.csv", "species")
    assert table.features.shape == (344, 7)
    assert table.features["sex"].null_count() == 11


@pytest.mark.skipif(not (SHARED / "data").is_dir(), reason="the public tables are absent")
def test_public_tables_lose_nothing():
    paths = [*SHARED.glob("data/*.parquet"), *SHARED.glob("reference/c45/*.csv")]
    assert paths
    for path in paths:
        is_csv = path.suffix == ".csv"
        source = pl.read_csv(path, infer_schema_length=None) if is_csv else pl.read_parquet(path)
        target = source.columns[-1]
        table = read_training_table(path, target)
        is_regression = path.stem in ("diamonds", "california_housing")
        assert table.task == ("regression" if is_regression else "classification"), path
        source = source.with_columns(pl.col(pl.Boolean).cast(pl.String).str.to_uppercase())
        assert_frame_equal(table.features.with_columns(table.target), source, check_exact=True)


def test_unreadable_amounts_are_not_called_ids():
    pay = [f"${n}k" if n % 2 else f"${n}" for n in range(ROW_COUNT)]
    table = read_columns(
        {"pay": pay, "x": [1, 2] * (ROW_COUNT // 2), "y": ["a", "b"] * (ROW_COUNT // 2)}
    )
    assert "--retype 'pay=number'" in table.account.left_out["pay"]
