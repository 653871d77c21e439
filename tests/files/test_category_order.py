"""Ordered categoricals in Parquet files stay ordered through the commands."""

import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sapwood
from sapwood.cli import run
from sapwood.files import parquet_order, read_training_table

SIZES = ["tiny", "small", "medium", "large", "huge"]


def create_frame(categories=SIZES):
    sizes = ["large", "small", None, "huge", "medium"] * 12  # "tiny" never occurs
    labels = ["yes" if size in ("small", "huge") else "no" for size in sizes]
    return pd.DataFrame(
        {
            "size": pd.Categorical(sizes, categories, ordered=True),
            "color": pd.Categorical(["red", "blue"] * 30),
            "y": labels,
        }
    )


def write_with_arrow_schema_only(frame, path):
    pq.write_table(pa.Table.from_pandas(frame).replace_schema_metadata(), path, row_group_size=7)


def write_with_pandas_metadata_only(frame, path):
    table = pa.Table.from_pandas(frame)
    with pq.ParquetWriter(path, table.schema, store_schema=False) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"pandas": json.dumps(table.schema.pandas_metadata)})


@pytest.mark.parametrize(
    "write_file",
    [pd.DataFrame.to_parquet, write_with_arrow_schema_only, write_with_pandas_metadata_only],
)
def test_fit_and_predict_match_the_frame_in_memory(tmp_path, monkeypatch, capsys, write_file):
    monkeypatch.chdir(tmp_path)
    frame = create_frame()
    write_file(frame, "t.parquet")
    assert run(["fit", "t.parquet", "-t", "y", "--prune", "none", "-o", "model"]) == 0
    assert "Cross-validated" in capsys.readouterr().out
    X = frame.drop(columns="y")
    expected = sapwood.DecisionTreeClassifier().fit(X, frame["y"])
    actual = sapwood.load("model")
    size, color = actual.model_.schema.columns
    assert (size.is_ordered, color.is_ordered) == (True, False)
    assert list(size.categories) == SIZES
    assert sapwood.export.to_text(actual) == sapwood.export.to_text(expected)
    assert run(["predict", "model", "t.parquet"]) == 0
    assert capsys.readouterr().out.split()[1:] == expected.predict(X).tolist()


@pytest.mark.parametrize("command", ["explain", "compare --repeats 1", "report -o report.html"])
def test_other_commands_accept_ordered_features(tmp_path, monkeypatch, capsys, command):
    monkeypatch.chdir(tmp_path)
    create_frame().to_parquet("t.parquet")
    assert run([*command.split(), "t.parquet", "-t", "y"]) == 0, capsys.readouterr().err


def test_files_must_agree_on_the_order(tmp_path):
    create_frame(SIZES[1:]).to_parquet(tmp_path / "a.parquet")
    create_frame().to_parquet(tmp_path / "b.parquet")
    table = read_training_table(tmp_path, "y")
    assert table.ordered_features == ("size",)
    assert table.features["size"].dtype.categories.to_list() == SIZES
    create_frame(SIZES[::-1]).to_parquet(tmp_path / "c.parquet")
    table = read_training_table(tmp_path, "y")
    assert table.ordered_features == ()
    assert "'size' is read as unordered" in str(table.account)


def test_row_order_is_not_mistaken_for_category_order(tmp_path):
    create_frame().to_parquet(tmp_path / "t.parquet", use_dictionary=False)
    table = read_training_table(tmp_path / "t.parquet", "y")
    assert table.ordered_features == ()
    assert "'size' is read as unordered" in str(table.account)


def test_the_summary_reports_that_pyarrow_is_missing(tmp_path, monkeypatch):
    create_frame().to_parquet(tmp_path / "t.parquet")
    monkeypatch.setattr(parquet_order, "find_spec", lambda name: None)
    assert "needs pyarrow" in str(read_training_table(tmp_path / "t.parquet", "y").account)


@pytest.mark.slow
def test_a_distributed_fit_keeps_the_order(tmp_path, capsys):
    distributed = pytest.importorskip("distributed")
    directory = tmp_path / "table"
    directory.mkdir()
    frame = create_frame()
    for name in ("a", "b"):
        frame.to_parquet(directory / f"{name}.parquet")
    model_path = str(tmp_path / "model")
    with distributed.LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        scheduler = ["--scheduler", cluster.scheduler_address]
        assert run(["fit", str(directory), "-t", "y", "-o", model_path, *scheduler]) == 0
        capsys.readouterr()
        assert run(["predict", model_path, str(directory), *scheduler]) == 0
    assert capsys.readouterr().out.split()[1:] == frame["y"].tolist() * 2
    size = sapwood.load(model_path).model_.schema.columns[0]
    assert (size.is_ordered, list(size.categories)) == (True, SIZES)
