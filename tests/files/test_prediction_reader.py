"""Reading by a model's schema, and writing predictions."""

import io
from datetime import UTC, datetime

import polars as pl
import pytest

from sapwood.data.schema import Column, Kind, Schema
from sapwood.files import PredictionReader, TableError, delimited, read_training_table, write_csv

SIZE, DAY = Column("size"), Column("day", Kind.DATE, unit="us")


def make_category_column(*values, name="c"):
    return Column(name, Kind.CATEGORY, values)


def create_reader(text, *columns, named=True, **options):
    return PredictionReader(io.BytesIO(text.encode()), Schema(columns, named), **options)


def collect_rows(batches):
    return [row for batch in batches for row in batch.features.rows()]


def test_columns_are_matched_by_name():
    text = "Ref,junk,C,SIZE \n007,03/04/2026,007,012\n008,x,,n/a\n"
    (batch,) = create_reader(text, SIZE, make_category_column("007", "7"), carry=["ref"])
    assert batch.features.to_dict(as_series=False) == {"size": [12.0, None], "c": ["007", None]}
    assert batch.ids["Ref"].to_list() == ["007", "008"]


def test_missing_columns_are_named():
    with pytest.raises(TableError, match=r"'size', 'day'.*'sise'"):
        collect_rows(create_reader("sise,z\n1,2\n", SIZE, DAY))


def test_unnamed_columns_match_by_position():
    columns = Column("x0"), Column("x1")
    assert collect_rows(create_reader("a,b\n1,2\n", *columns, named=False)) == [(1, 2)]
    with pytest.raises(TableError, match="2 unnamed columns"):
        collect_rows(create_reader("a,b,c\n1,2,3\n", *columns, named=False))


@pytest.mark.parametrize(
    ("categories", "cells", "expected", "unseen"),
    [
        (("New York",), ["new  york", "NA", "Rome"], ["New York", None, "Rome"], {"Rome": 1}),
        (("NA", "EU"), ["NA", "eu", "?"], ["NA", "EU", None], {}),
        (("a", "A", "b"), ["A", "a", "B"], ["A", "a", "B"], {"B": 1}),
        ((False, True), ["TRUE", "0", "maybe"], [True, False, None], {"maybe": 1}),
        ((10, 2**60 + 1), ["10.0", 2**60 + 1, "30"], [10, 2**60 + 1, 30], {30: 1}),
        ((0.5, 2.0), ["0,5", "2", "nan"], [0.5, 2.0, None], {}),
        (("1", "2"), ["1.0", "2"], ["1", "2"], {}),
        (("x", 1), ["X", "1"], ["x", 1], {}),
        ((), ["", "x"], [None, "x"], {"x": 1}),
    ],
)
def test_categories_take_the_models_spelling(categories, cells, expected, unseen):
    batches = create_reader(
        "c\tz\n" + "".join(f"{cell}\tk\n" for cell in cells), make_category_column(*categories)
    )
    assert [value for (value,) in collect_rows(batches)] == expected
    assert batches.unseen.get("c", {}) == unseen


def test_one_row_reads_as_it_did_in_training():
    header, row = "size;day;y\n", "1.234;03/04/2026;a\n"
    training = io.BytesIO((header + row + "2,5;31/01/2026;b\n").encode())
    reading = read_training_table(training, "y").reading
    assert collect_rows(create_reader(header + row, SIZE, DAY, reading=reading)) == [
        (1234, datetime(2026, 4, 3))
    ]
    assert collect_rows(create_reader("size,z\n1.234,a\n", SIZE, reading=reading)) == [(1.234,)]
    with pytest.raises(TableError, match="--date-order"):
        collect_rows(create_reader(header + row, DAY))


def test_a_files_own_evidence_overrides_the_training_style():
    text = "day,z\n03/04/2026,a\n01/31/2026,b\n"
    parsed_rows = collect_rows(
        create_reader(text, DAY, reading={"delimiter": ",", "styles": {"day": "dmy"}})
    )
    assert parsed_rows[0] == (datetime(2026, 3, 4),)


def test_units_must_match_training():
    reading = {"units": {"size": "kg"}}
    assert collect_rows(create_reader("size\n3 kg\n4\n", SIZE, reading=reading)) == [(3,), (4,)]
    with pytest.raises(TableError, match="'3 lb'"):
        collect_rows(create_reader("size\n3 lb\n", SIZE, reading=reading))


def test_large_integers_stay_exact():
    column = Column("n", Kind.INTEGER)
    assert collect_rows(create_reader(f"n\n{2**62 + 1}\n", column)) == [(2**62 + 1,)]
    with pytest.raises(TableError, match="data row 1"):
        collect_rows(create_reader("n\n1.5\n", column))


def test_target():
    text = "size,Y\n1,YES\n2,\n3,maybe\n"
    batches = create_reader(text, SIZE, target="y", classes=["no", "yes"])
    assert next(iter(batches)).target.to_list() == ["yes", None, "maybe"]
    assert batches.unseen == {"y": {"maybe": 1}}
    with pytest.raises(TableError, match="classes are 0, 1"):
        collect_rows(create_reader(text, SIZE, target="y", classes=[0, 1]))
    assert next(iter(create_reader("size,y\n1,2.5\n", SIZE, target="y"))).target.to_list() == [2.5]


def test_typed_and_empty_files(tmp_path):
    table = pl.DataFrame({"c": [True, None], "day": [datetime(2024, 1, 1, 1)] * 2})
    table = table.with_columns(pl.col("day").dt.replace_time_zone("Europe/Berlin"))
    schema = Schema((make_category_column("FALSE", "TRUE"), DAY), True)
    midnight = datetime(2024, 1, 1, tzinfo=UTC)
    for row_count in (2, 0):
        table.head(row_count).write_parquet(tmp_path / "t.parquet")
        expected = [("TRUE", midnight), (None, midnight)][:row_count]
        assert collect_rows(PredictionReader(tmp_path / "t.parquet", schema)) == expected
    (batch,) = create_reader("size,c,day\n", SIZE, *schema.columns)
    assert batch.features.shape == (0, 3)


def test_batches_keep_order_totals_and_style(monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK_SIZE", 20_000)
    text = "size;c\n0,5;a\n" + "".join(f"1.{n % 1000:03};new\n" for n in range(6000))
    batches = create_reader(text, SIZE, make_category_column("a"))
    batch_list = list(batches)
    assert len(batch_list) > 2
    assert [size for size, _ in collect_rows(batch_list)] == [0.5] + [
        1000 + n % 1000 for n in range(6000)
    ]
    assert batches.unseen == {"c": {"new": 6000}}
    with pytest.raises(TableError, match="data row 6002 has 'x'"):
        collect_rows(create_reader(text + "x;a\n", SIZE))


def test_text_cannot_run_as_a_formula(capsysbinary):
    cells = ["=1+1", "@A1", "-2+3", " +A1", "-1.5", "+1", "-", "a=b"]
    assert write_csv([pl.DataFrame({"=h": cells, "n": -2})] * 2) == 16
    escaped = ["'=1+1", "'@A1", "'-2+3", "' +A1", "-1.5", "+1", "-", "a=b"]
    lines = capsysbinary.readouterr().out.decode().splitlines()
    assert lines == ["'=h,n"] + [f"{cell},-2" for cell in escaped] * 2


def test_a_failure_leaves_no_partial_output(tmp_path, capsysbinary):
    def generate_frames():
        yield pl.DataFrame({"prediction": [1]})
        raise TableError("bad row")

    path = tmp_path / "out.csv"
    path.write_text("earlier")
    for destination in (path, None):
        with pytest.raises(TableError, match="bad row"):
            write_csv(generate_frames(), destination)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
    assert capsysbinary.readouterr().out == b""


def test_the_input_is_never_overwritten(tmp_path):
    path, link = tmp_path / "in.csv", tmp_path / "link.csv"
    path.write_text("a\n1\n")
    link.symlink_to(path)
    with path.open("rb") as redirected:
        for source in (path, redirected):
            with pytest.raises(TableError, match="also an input"):
                write_csv([pl.DataFrame({"p": [0]})], link, inputs=[source])
    assert path.read_text() == "a\n1\n"


@pytest.mark.parametrize("first_cell", ["x", "5'10\""])
def test_chunks_never_end_inside_a_cell(monkeypatch, first_cell):
    monkeypatch.setattr(delimited, "CHUNK_SIZE", 500)
    cells = [f"line {n}\n\n\nand more" for n in range(120)]
    text = f"size,c\n0,{first_cell}\n" + "".join(f'1,"{cell}"\n' for cell in cells)
    assert [
        cell for _, cell in collect_rows(create_reader(text, SIZE, make_category_column()))
    ] == [first_cell, *cells]


def test_line_numbers_continue_across_chunks(monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK_SIZE", 500)
    with pytest.raises(TableError, match="Line 302 "):
        collect_rows(create_reader("size,c\n" + "1,2\n" * 300 + "1,2,3,4,5\n", SIZE))


def test_a_row_without_values_is_reported():
    reader = create_reader(
        "ref,size,c\nr1,,a\nr2,2,\nSource: CRM,,\n", SIZE, make_category_column("a")
    )
    assert collect_rows(reader) == [(None, "a"), (2.0, None), (None, None)]
    assert "--drop-row 3" in reader.notes[0]


def test_a_missing_sentinel_is_not_a_class_however_it_is_written():
    text, reading = "size,y\n1,1.0\n2,-9.0\n", {"missing": ["-9"]}
    (batch,) = create_reader(text, SIZE, target="y", classes=[0, 1], reading=reading)
    assert batch.target.to_list() == [1, None]
