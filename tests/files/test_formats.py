"""Each format's special cases: directories, sheets, declared types and remembered options."""

import io
import json
import tempfile
from datetime import UTC, date, datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from support import shared_path

import sapwood
from sapwood.cli import run
from sapwood.files import TableError, read_table, read_training_table

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.files.TableNotice")


def read_text(text, **options):
    return read_table(io.BytesIO(text.encode()), **options)


def write_workbook(path, **sheets):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    return path


def write_parquet(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame(columns).write_parquet(path)


def write_commit(directory, version, *actions):
    path = directory / "_delta_log" / f"{version:020}.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(map(json.dumps, actions)))
    return path


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def get_output(line):
        status = run(line.split())
        output, errors = capsys.readouterr()
        assert status == 0, errors
        return output

    return get_output


def test_arff_names_are_left_out_as_in_csv(tmp_path):
    path = shared_path("data/files/zoo.arff")
    read_table(path).write_csv(tmp_path / "zoo.csv")
    table = read_training_table(path, "type")
    assert list(table.account.left_out) == ["animal"]
    assert (
        table.account.left_out == read_training_table(tmp_path / "zoo.csv", "type").account.left_out
    )


def test_bank_workbook_skips_the_description_sheet():
    path = shared_path("data/files/Bank_Personal_Loan_Modelling.xlsx")
    assert read_training_table(path, "Personal Loan").features.shape == (5000, 12)
    assert read_table(path).shape == (5000, 14)


def test_the_sheet_whose_header_has_the_target_is_read(tmp_path):
    path = write_workbook(
        tmp_path / "t.xlsx",
        empty=[],
        dictionary=[["y", "The outcome"], ["a", "First"], ["b", "Second"]],
        summary=[["y", "count"], ["p", 1], ["q", 1]],
        data=[["Title"], ["a", "b", "y"], [1, 2, "p"], [3, 4, "q"]],
    )
    assert read_training_table(path, "y").features.rows() == [(1, 2), (3, 4)]


@pytest.mark.parametrize("name", ["Level", "x"])
def test_a_counter_is_used_when_no_other_feature_remains(name):
    rows = "".join(f"{n},job {chr(97 + n)},{n + 1},{1000 * 2**n}\n" for n in range(10))
    table = read_training_table(io.BytesIO(f",Position,{name},y\n{rows}".encode()), "y")
    assert table.features.columns == [name]


def test_position_salaries_gives_a_tree_on_level():
    table = read_training_table(shared_path("data/files/Position_Salaries.csv"), "Salary")
    assert table.features.columns == ["Level"]


@pytest.mark.parametrize(("name", "shape"), [("housing", (506, 14)), ("abalone", (4177, 9))])
def test_uci_files_without_a_header(name, shape):
    assert read_table(shared_path(f"data/files/{name}.data")).shape == shape


@pytest.mark.parametrize("delimiter", [None, " ", "space"])
def test_columns_aligned_by_spaces(delimiter):
    text = '   a     b  name\n 1.5    20  "x  y"  \n\n10.5     3  z\n'
    assert read_text(text, delimiter=delimiter).rows() == [(1.5, 20, "x  y"), (10.5, 3, "z")]


def test_spaces_within_one_column_or_around_empty_cells_are_kept():
    assert read_text("date of birth\n31 Jan 2024\n1 Feb 2024\n").width == 1
    assert read_text("a b c\n1  3\n4 5 6\n", delimiter=" ").rows() == [(1, None, 3), (4, 5, 6)]


def test_sorted_numbers_may_be_names():
    with pytest.raises(TableError, match="--header-row"):
        read_text("400.5,401.0,401.5\n0.3,0.1,0.2\n0.5,0.7,0.2\n")


@pytest.mark.parametrize(
    "text",
    [
        'a\tb\n1\t"\n2\tx\n3\t"\n4\ty\n',
        'a\tb\tc\n1\t"\tp\n3\t"\tq\n',
        'a\tb\n"\t1\n"\t2\nx\t3\n',
        'a\tb\n1\t"so\n2\t5 ft 3"\n',
        'a,b\n1,x\n2,"\n3,"\n',
    ],
)
def test_literal_quotes_never_merge_rows(text):
    with pytest.raises(TableError, match=r"Line \d has a quote"):
        read_text(text)


@pytest.mark.parametrize(("delimiter", "cell"), [(",", "Main St\nBonn, DE"), ("\t", "x\ny")])
def test_quoted_line_breaks_are_kept(delimiter, cell):
    assert read_text(f'a{delimiter}b\n1{delimiter}"{cell}"\n').rows() == [(1, cell)]


def test_a_directory_gives_all_its_parquet_files(tmp_path):
    write_parquet(tmp_path / "a.parq", x=[1], y=[None])
    write_parquet(tmp_path / "b" / "part.2.PARQUET", y=["p"], x=[2.5])
    write_parquet(tmp_path / "b" / "part.10", x=[3], y=pl.Series(["q"], dtype=pl.Categorical))
    write_parquet(tmp_path / "_temporary" / "c.parquet", x=[9], y=["r"])
    (tmp_path / "README").write_text("notes")
    assert read_table(tmp_path).rows() == [(1, None), (2.5, "p"), (3, "q")]


@pytest.mark.parametrize(
    ("name", "columns", "message"),
    [
        ("other/b.parquet", {"z": [1]}, "not parts of one table"),
        ("b.parquet", {"x": ["p"]}, "'x' is Int64 in .* but String"),
        ("data/k=1/b.parquet", {"x": [1]}, "subdirectory names"),
        ("metadata/v1.metadata.json", {"x": [1]}, "Iceberg"),
    ],
)
def test_a_directory_that_is_not_one_plain_table_is_rejected(tmp_path, name, columns, message):
    write_parquet(tmp_path / "a.parquet", x=[1])
    write_parquet(tmp_path / name, **columns)
    with pytest.raises(TableError, match=message):
        read_table(tmp_path)


def test_a_delta_table_gives_its_current_rows(tmp_path):
    for value, name in enumerate(["old", "new part", "uncommitted"]):
        write_parquet(tmp_path / f"{name}.parquet", x=[value])
    first_commit = write_commit(tmp_path, 0, {"add": {"path": "old.parquet"}})
    added = {"path": "new%20part.parquet"}
    write_commit(tmp_path, 1, {"add": added}, {"remove": {"path": "old.parquet"}})
    assert read_table(tmp_path).rows() == [(1,)]
    write_commit(tmp_path, 2, {"add": added | {"deletionVector": {"size": 1}}}, {"remove": added})
    with pytest.raises(TableError, match="deletion vectors"):
        read_table(tmp_path)
    first_commit.unlink()
    with pytest.raises(TableError, match="lacks some of its JSON commits"):
        read_table(tmp_path)


@pytest.mark.parametrize("store_schema", [False, True])
def test_int96_timestamps_keep_their_whole_range(tmp_path, run_command, store_schema):
    ends = [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2024, 1, 1, 1, 2, 3, 4)] * 20
    labels = ["open", "unknown", "closed"] * 20
    pq.write_table(
        pa.table({"end": ends, "y": labels}),
        "t[1].parquet",
        use_deprecated_int96_timestamps=True,
        store_schema=store_schema,
    )
    assert read_table("t[1].parquet")["end"].to_list() == ends
    run_command("fit t[1].parquet -t y --no-cv --prune none -o model")
    assert run_command("predict model t[1].parquet").split()[1:] == labels


def test_parquet_codes_stay_text_and_amounts_become_numbers(tmp_path):
    codes = [str(10_000 + 7 * n) for n in range(50)]
    amounts = [str(7 * n) for n in range(50)]
    mixed = [*codes[1:], "SW1A"]
    write_parquet(tmp_path / "t.parquet", area=codes, mixed=mixed, postcode=amounts, amount=amounts)
    assert read_table(tmp_path / "t.parquet").dtypes == [pl.String] * 3 + [pl.Int64]


def test_a_named_pandas_index_is_left_out_unless_requested(run_command):
    frame = pd.DataFrame({"key": [7, 3, 9, 1], "x": [1, 1, 2, 2], "y": list("ppqq")})
    frame.set_index("key").to_parquet("t.parquet")
    assert read_table("t.parquet").columns == ["x", "y"]
    assert read_training_table("t.parquet", "y", keep="key").features.columns == ["x", "key"]
    run_command("fit t.parquet -t y --no-cv --prune none -o model")
    assert run_command("predict model t.parquet --id key").split()[1:3] == ["7,p", "3,p"]


def read_arff(declaration, row):
    return read_text(
        f"@attribute a {declaration}\n@attribute b real\n@data\n{row}\n", format="arff"
    )


@pytest.mark.parametrize(
    ("pattern", "cell", "expected"),
    [
        ("yy/MM/dd", "24/01/15", date(2024, 1, 15)),
        ("MM/dd/yyyy", "03/04/2026", date(2026, 3, 4)),
        ("yyyyMMdd", "20240115", date(2024, 1, 15)),
        ("MMM yyyy", "Feb 2024", date(2024, 2, 1)),
        ("yyyy-MM-dd'T'HH:mmZ", "2024-01-15T13:05+0100", datetime(2024, 1, 15, 12, 5, tzinfo=UTC)),
    ],
)
def test_arff_dates_follow_the_declared_format(pattern, cell, expected):
    assert read_arff(f'date "{pattern}"', f'"{cell}",1').item(0, 0) == expected
    with pytest.raises(TableError, match="does not fit"):
        read_arff(f'date "{pattern}"', "soon,1")


@pytest.mark.parametrize("row", ["{-1 5}", "{2 5}", "{0 5, 0 6}", "{0 5, 1", "{0}", "{"])
def test_malformed_sparse_rows_are_rejected(row):
    with pytest.raises(TableError, match="not a valid sparse row"):
        read_arff("real", row)


def test_json_lines_with_non_finite_numbers():
    records = [{"a": float("nan"), "b": 'is "NaN" x'}, {"a": 1.5, "b": "x"}, {"a": -float("inf")}]
    table = read_text("\n".join(map(json.dumps, records)))
    assert table.rows() == [(None, 'is "NaN" x'), (1.5, "x"), (-float("inf"), None)]


def test_sentinel_timestamps_with_seven_decimals():
    text = "a\n9999-12-31 23:59:59.9999999\n0001-01-01 00:00:00.0000000\n2024-01-01 00:00:01.5\n"
    expected = [datetime.max, datetime.min, datetime(2024, 1, 1, 0, 0, 1, 500_000)]
    assert read_text(text)["a"].to_list() == expected


def test_workbook_durations_become_seconds(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(2, 1, ["duration", "day"])
        sheet.write_column(3, 1, [0.25, 1.5, 70.75], book.add_format({"num_format": "[h]:mm"}))
        sheet.write_column(3, 2, [400, 401, 402], book.add_format({"num_format": "yyyy-mm-dd"}))
    table = read_table(tmp_path / "t.xlsx")
    assert table["duration"].to_list() == [6 * 3600, 36 * 3600, 1698 * 3600]
    assert table["day"][0] == date(1901, 2, 3)


def test_key_value_directories_above_a_file_add_no_column(tmp_path, monkeypatch):
    directory = tmp_path / "job=[7]"
    write_parquet(directory / "table" / "t.parquet", a=[1])
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    assert read_text("a,b\n1,2\n").rows() == [(1, 2)]
    assert read_table(directory / "table").rows() == [(1,)]


ROWS = "Köln,1,5\nBonn,2,5\nKöln,1,6\nBonn,2,6\n"
FIT = "fit --no-cv --prune none --task classification -o model"


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("t.csv", f"a,y,b\n{ROWS}".encode("cp1252"), "-t y --encoding cp1252"),
        ("t.csv", f"a,y,b\n{ROWS}".encode("utf-16"), "-t y --encoding utf-16"),
        ("t.csv", ROWS.encode(), "-t x1 --header-row 0"),
        ("t.csv", f"p,q,r\na,y,b\n{ROWS}".encode(), "-t y --header-row 2"),
        ("t.csv", f"a,y,b\n{ROWS}".replace(",", "^").encode(), "-t y --delimiter ^"),
        ("t.csv", f"a,y,a\n{ROWS}".encode(), "-t y --rename-duplicates"),
        ("t.json", f"a,y,b\n{ROWS}".encode(), "-t y --format csv"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_reading_options_are_remembered(tmp_path, run_command, name, content, options):
    (tmp_path / name).write_bytes(content)
    run_command(f"{FIT} {name} {options}")
    assert run_command(f"predict model {name}").split() == ["prediction", "1", "2", "1", "2"]
    assert json.loads(run_command(f"evaluate model {name} --json"))["accuracy"] == 1
    names = ",".join(sapwood.load("model").feature_names_in_)
    (tmp_path / "plain.csv").write_text(f"{names}\nBonn,5\nKöln,5\n", encoding="utf-8")
    assert run_command("predict model plain.csv --encoding utf-8").split()[1:] == ["2", "1"]


def test_a_file_without_header_or_target_keeps_its_column_names(tmp_path, run_command):
    (tmp_path / "t.csv").write_text("1,10,7\n2,20,7\n1,11,7\n2,21,7\n")
    run_command(f"{FIT} t.csv -t x0 --header-row 0 --ignore x2")
    (tmp_path / "new.csv").write_text("20,7\n10,7\n")
    assert run_command("predict model new.csv").split()[1:] == ["2", "1"]
    (tmp_path / "new.csv").write_text("1,20,\n")
    assert run_command("predict model new.csv").split()[1:] == ["2"]


def test_the_sheet_is_remembered(tmp_path, run_command):
    rows = [["a", "y"], [1, "p"], [2, "q"]]
    write_workbook(tmp_path / "t.xlsx", first=[*rows, [2, "q"]], second=rows)
    run_command(f"{FIT} t.xlsx -t y --sheet second")
    assert run_command("predict model t.xlsx").split()[1:] == ["p", "q"]
    write_workbook(tmp_path / "new.xlsx", other=[["a"], [2]])
    assert run_command("predict model new.xlsx").split()[1:] == ["q"]


def test_time_zones_must_agree_with_training(tmp_path, run_command, capsys):
    text = "at,y\n2024-01-01T10:00:00Z,p\n2024-01-01T12:00:00Z,q\n"
    (tmp_path / "t.csv").write_text(text)
    run_command(f"{FIT} t.csv -t y")
    (tmp_path / "new.csv").write_text("at\n2024-01-01T12:00:00+02:00\n9999-12-31T00:00:00Z\n")
    assert run_command("predict model new.csv").split()[1:] == ["p", "q"]
    (tmp_path / "naive.csv").write_text(text.replace("Z", ""))
    assert run(["predict", "model", "naive.csv"]) == 1
    assert "'at' had a time zone" in capsys.readouterr().err


def test_an_unused_column_leaves_no_values_in_the_model(tmp_path, run_command, capsys):
    rows = "1,Smithson,p\n1,Smithson,p\n2,SMITHSON,q\n"
    (tmp_path / "t.csv").write_text(f"x,surname,y\n{rows}")
    run_command(f"{FIT} t.csv -t y")
    assert b"smithson" not in (tmp_path / "model").read_bytes().lower()
    assert run(["predict", "model", "t.csv"]) == 0
    assert capsys.readouterr() == ("prediction\np\np\nq\n", "")


def test_fractions_retyped_as_categories_stay_categories(tmp_path, run_command):
    rows = "".join(f"{n}.5,{'pq'[n % 2]}\n" for n in range(40))
    (tmp_path / "t.csv").write_text(f"x,y\n{rows * 3}")
    run_command(f"{FIT} t.csv -t y --retype x=category")
    assert len(sapwood.load("model").model_.schema.columns[0].categories) == 40


def test_the_training_encoding_never_garbles_a_utf8_file(tmp_path, run_command, capsys):
    (tmp_path / "t.csv").write_text(f"a,y,b\n{ROWS}", encoding="cp1252")
    run_command(f"{FIT} t.csv -t y --encoding cp1252")
    (tmp_path / "utf8.csv").write_text("a,b\nBonn,5\nKöln,5\n", encoding="utf-8")
    assert run(["predict", "model", "utf8.csv"]) == 1
    assert "--encoding utf-8 or --encoding cp1252" in capsys.readouterr().err
    assert run_command("predict model utf8.csv --encoding utf-8").split()[1:] == ["2", "1"]
    (tmp_path / "ascii.csv").write_text("a,b\nBonn,5\n")
    assert run_command("predict model ascii.csv").split()[1:] == ["2"]
