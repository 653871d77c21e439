"""Read a file as a frame of typed columns."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from typing import TypedDict, Unpack

import polars as pl

from sapwood.files.inference import TypeInferrer
from sapwood.files.layout import open_table
from sapwood.files.names import find_columns, resolve_retype, to_name_list
from sapwood.files.options import ReadOptions, Source, TableNotice, check_option


class ReadKeywords(TypedDict, total=False):
    """The fields of `ReadOptions`, as keyword arguments."""

    format: str | None
    encoding: str | None
    delimiter: str | None
    sheet: str | None
    header_row: int | None
    rename_duplicates: bool
    drop_row: Sequence[int]
    keep_last_row: bool
    decimal: str | None
    date_order: str | None
    missing: Sequence[str]
    not_missing: Sequence[str]
    case: str | None


def read_table(
    source: Source,
    *,
    retype: Mapping[str, str] | None = None,
    ignore: Iterable[str] = (),
    **options: Unpack[ReadKeywords],
) -> pl.DataFrame:
    """Read a CSV, TSV, Parquet, xlsx, JSON Lines or ARFF file, inferring its column types.

    Parameters
    ----------
    source : path or binary file
        The table, which may be gzipped; a directory of Parquet files; or "-" for standard input.
    retype : mapping of str to {"number", "date", "category"}, optional
        Column types that override inference.
    ignore : iterable of str, default=()
        Columns to omit.
    **options
        The fields of `sapwood.files.ReadOptions`: `format`, `encoding`, `delimiter`, `sheet`,
        `header_row`, `rename_duplicates`, `drop_row`, `keep_last_row`, `decimal`, `date_order`,
        `missing`, `not_missing` and `case`.

    Returns
    -------
    polars.DataFrame
        Columns of numbers, dates or text, with null for missing values.

    Raises
    ------
    TableError
        If the file is damaged or ambiguous. The message names the option that resolves it:
        `--date-order dmy` is `date_order="dmy"` here.

    Warns
    -----
    TableNotice
        If spellings were merged or title rows skipped.

    Examples
    --------
    >>> import sapwood
    >>> penguins = sapwood.read_table("examples/penguins.csv", retype={"year": "category"})
    >>> penguins.shape, penguins["year"].dtype
    ((344, 8), String)
    """
    valid_keywords = ["retype", "ignore", *(field.name for field in fields(ReadOptions))]
    for keyword in options:
        check_option("An option of read_table", keyword, valid_keywords)
    read_options = ReadOptions(**options)
    ignore = to_name_list(ignore)
    retype = retype or {}
    with open_table(source, read_options, [*ignore, *retype]) as table:
        ignored = find_columns(ignore, table.names, "--ignore")
        forced_kinds = resolve_retype(retype, table.names)
        rows = table.read_all()
    inferrer = TypeInferrer(read_options, table.raw.delimiter, table.raw.has_declared_types)
    kinds = {name: forced_kinds.get(name) for name in table.names if name not in ignored}
    columns = inferrer.parse_columns(rows, kinds)
    column_notes = [
        f"Column {name!r}: {'; '.join(notes)}." for name, notes in inferrer.notes.items()
    ]
    for note in table.raw.notes + column_notes:
        warnings.warn(note, TableNotice, stacklevel=2)
    return pl.DataFrame(columns)
