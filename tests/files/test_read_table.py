"""Variants of a file read as the clean file does, or are rejected with the cause."""

import gzip
import io
import sys
from datetime import UTC, date, datetime

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from sapwood.files import TableError, TableNotice, read_table
from sapwood.files.options import MAX_FILE_COLUMNS

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.files.TableNotice")

CLEAN = "size,count,town,day\n1.5,1200,Köln,2024-01-31\n,7,Bonn,2024-02-03\n2.25,-3,Köln,\n"
EXPECTED = pl.DataFrame(
    {
        "size": [1.5, None, 2.25],
        "count": [1200, 7, -3],
        "town": ["Köln", "Bonn", "Köln"],
        "day": [date(2024, 1, 31), date(2024, 2, 3), None],
    }
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1200", "1.200"),
    "thousands spaces": EUROPEAN.replace("1200", "1\u00a0200"),
    "thousands commas": CLEAN.replace("1200", '"1,200"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "title": "Sales, by town\n\n" + EUROPEAN,
    "export details": "Report,,,\nExported:,2024-05-05,,\n,,,\n" + CLEAN,
    "sep line": "sep=;\n" + EUROPEAN,
    "empty rows": CLEAN.replace("\n", "\n\n  \n,,,\n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": CLEAN.replace("\n", ",\n").replace("day,", "day"),
    "spaces": CLEAN.replace(",", " , "),
    "spaces and quotes": CLEAN.replace(",Bonn", ',   "Bonn"'),
    "decomposed accent": CLEAN.replace("ö", "o\u0308", 1),
    "accountant's negative": CLEAN.replace("-3,", "(3),"),
    "minus sign": CLEAN.replace("-3,", "−3,"),
    **{
        f"missing {marker}": CLEAN.replace("\n,", f"\n{marker},")
        for marker in ("NA", "n/a", "NaN", "?", "#REF!")
    },
}


def read_text(text, **options):
    return read_table(io.BytesIO(text.encode()), **options)


def read_column(*cells, **options):
    return read_text("x\ty\n" + "".join(f"{cell}\tk\n" for cell in cells), **options)["x"].to_list()


def write_workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for row_index, row in enumerate(rows):
                sheet.write_row(row_index, 0, row)
    return path


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_read_as_the_clean_table(variant):
    assert_frame_equal(read_text(VARIANTS[variant]), EXPECTED)


def test_formats(tmp_path, monkeypatch):
    EXPECTED.write_parquet(tmp_path / "t[1].parquet")
    EXPECTED.write_ndjson(tmp_path / "t.JSONL")
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    rows = [["Title"], [], EXPECTED.columns, *EXPECTED.rows()]
    write_workbook(tmp_path / "t.xlsx", notes=[["Read me"]], data=rows)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    for source in [*tmp_path.iterdir(), "-"]:
        assert_frame_equal(read_table(source), EXPECTED)


def test_workbook_cells_are_exact(tmp_path):
    rows = [["tiny", "code", "text"], [1e-12, "007", "1,5"], [0.1234567890123, "012", "2,5"]]
    path = write_workbook(
        tmp_path / "t.xlsx", a=rows, b=[["n", "t"], [1.234, "1,5"], [2.345, "2,5"]]
    )
    assert read_table(path).rows() == [(1e-12, "007", 1.5), (0.1234567890123, "012", 2.5)]
    assert read_table(path, sheet="B")["n"].to_list() == [1.234, 2.345]
    with pytest.raises(TableError, match="--sheet must be one of 'a', 'b'"):
        read_table(path, sheet="c")


def test_numeric_cells_do_not_decide_the_style_of_text_in_a_workbook(tmp_path):
    path = write_workbook(tmp_path / "t.xlsx", a=[["n", "t"], [1.5, "1,234"], [2.5, "2,345"]])
    with pytest.raises(TableError, match="--decimal"):
        read_table(path)


def test_json_lines_with_late_keys_and_mixed_types():
    text = '{"a": 1}\n\n{"a": "n/a"}\n{"a": 2.5, "b": true}\n'
    assert read_text(text).rows() == [(1.0, None), (None, None), (2.5, True)]


ARFF = """% comment
@RELATION r
@attribute 'sky today' {sunny, "light rain", NA}
@attribute n numeric
@attribute d date "yyyy-MM-dd"
@data
'light rain', 1.5, 2024-01-31
NA,?,? % unknown
{1 4, 2 2024-02-01}
"""


def test_arff():
    table = read_text(ARFF, format="arff")
    assert table.schema["sky today"] == pl.Enum(["sunny", "light rain", "NA"])
    assert table.rows() == [
        ("light rain", 1.5, date(2024, 1, 31)),
        ("NA", None, None),
        ("sunny", 4.0, date(2024, 2, 1)),
    ]
    with pytest.raises(TableError, match="data row 4: 'fog'"):
        read_text(ARFF + "fog,1,?\n", format="arff")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_need_the_option(encoding):
    with pytest.raises(TableError, match="--encoding"):
        read_table(io.BytesIO(CLEAN.encode(encoding)))
    assert_frame_equal(read_table(io.BytesIO(CLEAN.encode(encoding)), encoding=encoding), EXPECTED)


@pytest.mark.parametrize(
    "spelling",
    [
        "31/01/2024",
        "1/31/2024",
        "31.01.2024",
        "31.01.24",
        "2024/01/31",
        "31 Jan 2024",
        "31-Jan-24",
        "January 31st, 2024",
        "Wed, 31 Jan 2024",
        "2024-01-31 00:00:00",
        "2024-1-31",
        "2024年1月31日",
    ],
)
def test_spellings_of_a_date(spelling):
    assert read_column(spelling, "n/a") == [date(2024, 1, 31), None]


def test_times_and_zones():
    assert read_column("1/31/2024 12:05 AM", "1/31/2024 1:05:09.5 PM") == [
        datetime(2024, 1, 31, 0, 5),
        datetime(2024, 1, 31, 13, 5, 9, 500_000),
    ]
    noon = datetime(2024, 1, 31, 12, tzinfo=UTC)
    assert read_column("2024-01-31T12:00:00Z", "2024-01-31T08:30:00-03:30") == [noon, noon]


@pytest.mark.parametrize(
    "cells",
    [
        ["yes", "no"],
        ["TRUE", "FALSE"],
        ["007", "120"],
        ["None", "Mild"],
        ["NA", "EU", "AS"],
        ["+", "-"],
        ["AA", "Aa", "aa"],
        ["a", "A", "b"],
        ["1.2.10", "1.3.11"],
        ["10-14", "15-19"],
        ["4G", "5G"],
        ["0", "1", "2", "3+"] * 2,
        ["12345678901234567890123", "12345678901234567890124"],
        ["5'10\"", "6'"],
    ],
    ids=str,
)
def test_labels_keep_their_spelling(cells):
    assert read_column(*cells) == cells


def test_numbers():
    assert read_column(2**62 + 1, "NA", f"{2**62 + 3}.0") == [2**62 + 1, None, 2**62 + 3]
    assert read_column("$1,200.50", "-$3", "($4)", "-") == [1200.5, -3, -4, None]
    assert read_column("1.1%", "50 %") == [0.011, 0.5]
    assert read_column(*(f"{n} kg" for n in range(20))) == list(range(20))
    assert read_column("1.234", "2.500") == [1.234, 2.5]
    assert read_column("1", "-999", missing=["-999"]) == [1, None]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=5))
def test_floats_survive_either_decimal_mark(values):
    assert read_column(*map(repr, values)) == values
    assert (
        read_column(*(repr(value).replace(".", ",") for value in values), decimal="comma") == values
    )


def test_variant_spellings_merge_with_a_notice():
    with pytest.warns(TableNotice, match="'NEW YORK' into 'New York'"):
        assert set(read_column("New York", "New York", "NEW YORK", "New  York ")) == {"New York"}
    assert read_column("Y", "Y", "y", "N") == ["Y", "Y", "Y", "N"]
    assert read_column("Yes", "yes", case="keep") == ["Yes", "yes"]
    assert read_column("a", "a", "A", case="merge") == ["a"] * 3
    assert read_column("male", "NA", "female") == ["male", None, "female"]


BODY = "1,p\n2,q\n3,p\n4,q\n"


@pytest.mark.parametrize(
    ("text", "message", "options", "first_column"),
    [
        (
            "a,b\n03/04/2026,p\n",
            "'a', data row 1.*--date-order dmy.*--date-order mdy",
            {"date_order": "dmy"},
            [date(2026, 4, 3)],
        ),
        ("a,b\n24-01-31,p\n", "--date-order ymd", {"date_order": "ymd"}, [date(2024, 1, 31)]),
        ('a,b\n5,p\n"1,234",q\n', "'a', data row 2.*--decimal", {"decimal": "point"}, [5, 1234]),
        ("a;b\n1.234;p\n", "--decimal comma", {"decimal": "comma"}, [1234]),
        ("a;b\n1.5;p\n2,5;q\n", "--decimal", {"retype": {"a": "category"}}, ["1.5", "2,5"]),
        (f"a,b\n{BODY}tbd,p\n", "row 5.*--missing", {"missing": "tbd"}, [1, 2, 3, 4, None]),
        (f"a,b\n{BODY}10,Total\n", "row 5.*totals.*--drop-row 5", {"drop_row": 5}, [1, 2, 3, 4]),
        (f"a,b\n{BODY}10,\n", "--keep-last-row", {"keep_last_row": True}, [1, 2, 3, 4, 10]),
        (f"a,b\nkg,\n{BODY}", "units.*'a'.*--drop-row 1", {"drop_row": 1}, [1, 2, 3, 4]),
        (f"a,a\n{BODY}", "'a'.*--rename-duplicates", {"rename_duplicates": True}, [1, 2, 3, 4]),
        (BODY, "--header-row 0", {"header_row": 0}, [1, 2, 3, 4]),
        (f"a,b\n{BODY}5", "row 5.*only 1 of 2", {"drop_row": 5}, [1, 2, 3, 4]),
        (f"a,b\n{BODY}5,Smith, J\n", "row 5.*column 3", {"drop_row": 5}, [1, 2, 3, 4]),
    ],
)
def test_ambiguity_names_the_option_that_resolves_it(text, message, options, first_column):
    with pytest.raises(TableError, match=message):
        read_text(text)
    assert read_text(text, **options).to_series().to_list() == first_column


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (",a\n0,x\n1,y\n", ["column 1", "a"]),
        ("a,,c,d\nw,x,y,z\nw,x,y,z\n", ["a", "column 2", "c", "d"]),
        ("Title\nsky,play\nsun,no\nrain,yes\n", ["sky", "play"]),
        ("town,2020,2021\nBonn,1.5,2\n", ["town", "2020", "2021"]),
        ("a,b,c,d\nx,,,\ny,,,\nz,1,,\n", ["a", "b", "c", "d"]),
        ("Title\na,b,c,d,e\nx,,,,\ny,,,,\nz,1,,,\n", ["a", "b", "c", "d", "e"]),
        ("*,a\n1,x\n2,y\n", ["column 1", "a"]),
        ("only\nNew York\nBonn\n", ["only"]),
    ],
)
def test_header_is_inferred(text, names):
    assert read_text(text).columns == names


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"\n \n,,\n", "empty"),
        (b'a,b\n1,"2\n3,4\n5,6\n', "quote"),
        (b'a,b\n1,2\n"3,4\n5,6\n', "quote.*'1', '2'"),
        (b"a,b\n" + b"1,2\n" * 200 + b"1,2,3,4,5\n", "Line 202 .*more cells"),
        (gzip.compress(CLEAN.encode())[:-9], "damaged"),
        (b"PAR1 cut short", "damaged"),
        (b"PK\x03\x04 cut short", "workbook"),
        (b"a," * MAX_FILE_COLUMNS + b"a\n", "limit is 25,000"),
    ],
    ids=range(9),
)
def test_bad_files(content, message):
    with pytest.raises(TableError, match=message):
        read_table(io.BytesIO(content))


def test_bad_arguments(tmp_path):
    with pytest.raises(TableError, match="no such file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(TableError, match="point, comma"):
        read_text(CLEAN, decimal="dot")
    with pytest.raises(TableError, match=r"delimiter.*got 'sep'"):
        read_text(CLEAN, sep=";")


@pytest.mark.parametrize("cells", [("1.5", "-999.0"), ("1,5", "-999,00"), ("$1.50", "($999)")])
def test_a_missing_code_matches_by_value(cells):
    assert read_column(*cells, missing="-999") == [1.5, None]


@pytest.mark.parametrize("template", ["EUR {}", "{} EUR", "{} EUROS", "{} kr."])
def test_a_currency_in_letters_is_a_unit(template):
    amounts = [n + 0.25 for n in range(20)]
    assert read_column(*map(template.format, amounts)) == amounts


def test_references_and_names_of_currencies_stay_text():
    for cells in ([f"INV {n}" for n in range(1000, 1020)], ["EUR", "USD"], ["USD1", "USD2"]):
        assert read_column(*cells) == cells


def test_totals_above_a_footnote_are_rejected(tmp_path):
    rows = [["town", "sales"], *([f"t{n}", n] for n in range(1, 6)), ["Total", 15], ["Source: CRM"]]
    with pytest.raises(TableError, match="row 6 looks like a totals row"):
        read_table(write_workbook(tmp_path / "t.xlsx", data=rows))


def test_a_repeated_header_is_not_data():
    with pytest.raises(TableError, match=r"row 2 repeats the header.*--drop-row 2"):
        read_text("a,b\np,q\na,b\nr,s\n")
    assert read_text("a,b\np,q\na,c\n")["a"].to_list() == ["p", "a"]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ('[{"a": 1}]', {"format": "jsonl"}, "JSON array"),
        ("a b\n1 2\n", {"ignore": "a"}, "check --delimiter"),
        (CLEAN, {"ignore": "size, day"}, "one column at a time"),
        (CLEAN, {"format": "xlsx"}, "--format csv"),
    ],
)
def test_common_usage_errors_name_their_cause(text, options, cause):
    with pytest.raises(TableError, match=cause):
        read_text(text, **options)
