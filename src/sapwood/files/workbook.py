"""Read one sheet of a workbook as a grid of text."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from sapwood.files.dialect import HEAD_ROWS
from sapwood.files.header import Head, infer_header_index
from sapwood.files.names import match_names
from sapwood.files.options import ReadOptions, TableError
from sapwood.files.series import find_first_true
from sapwood.files.spelling import BLANKS
from sapwood.utils.formatting import format_list

if TYPE_CHECKING:
    from fastexcel import ExcelReader

# fastexcel writes a duration as a date, counted from the spreadsheet's epoch.
_POSSIBLE_DURATION = r"^(1899|19[0-2]\d)-\d\d-\d\d \d\d:"


def read_sheet(
    path: Path, options: ReadOptions, requested_columns: Sequence[str], training_sheet: str | None
) -> tuple[str, pl.DataFrame, list[str]]:
    """Return the name and cells of `options.sheet` or the likeliest sheet, and notes."""
    import fastexcel

    notes = []
    try:
        book = fastexcel.read_excel(path.read_bytes())
        sheet_names = book.sheet_names
        if options.sheet is not None:
            sheet_name = match_names([options.sheet], sheet_names).get(options.sheet)
            if sheet_name is None:
                raise TableError(
                    f"--sheet must be one of {format_list(sheet_names)}; got {options.sheet!r}."
                )
        elif len(sheet_names) > 1:
            sheet_name = _choose_sheet(book, options.header_row, requested_columns, training_sheet)
            notes.append(
                f"Read sheet {sheet_name!r} of {format_list(sheet_names)}; --sheet picks another."
            )
        else:
            sheet_name = sheet_names[0]
        grid = _read_cells_as_text(book, sheet_name)
    except fastexcel.FastExcelError as error:
        cause = str(error).splitlines()[0]
        raise TableError(
            f"The file is not a readable workbook ({cause}). If it is a zip archive, unpack it; "
            "if it is text under a workbook's name, use --format csv."
        ) from None
    return sheet_name, grid, notes


def _choose_sheet(
    book: ExcelReader,
    header_row: int | None,
    requested_columns: Sequence[str],
    training_sheet: str | None,
) -> str:
    """Return the first sheet of the highest rank."""
    heads: dict[str, Head] = {}
    headers: dict[str, list[str]] = {}
    visible_sheets = set()
    for name in book.sheet_names:
        sheet = book.load_sheet(name, header_row=None, n_rows=HEAD_ROWS, dtypes="string")
        rows = ([(cell or "").strip(BLANKS) for cell in row] for row in sheet.to_polars().rows())
        heads[name] = [row for row in rows if any(row)]
        headers[name] = _get_header(heads[name], header_row)
        if sheet.visible == "visible":
            visible_sheets.add(name)

    def rank_sheet(name: str) -> tuple[int, ...]:
        header = headers[name]
        match_count = len(match_names(requested_columns, header))
        is_training_sheet = name == training_sheet
        is_table = len(header) > 1 and len(heads[name]) > 1
        is_data_dictionary = any(
            _has_names_in_column(heads[name], headers[other]) for other in headers if other != name
        )
        return (
            is_training_sheet or name in visible_sheets,
            match_count,
            is_training_sheet,
            is_table and not is_data_dictionary,
            len(header) if match_count else 0,  # a summary has fewer columns than its data
        )

    return max(heads, key=rank_sheet)


def _get_header(head: Head, header_row: int | None) -> list[str]:
    """Return the distinct names in a sheet's header."""
    if not head or (header_row or 0) > len(head):
        return []
    if header_row == 0:
        return [f"x{index}" for index in range(len(head[0]))]
    row = head[header_row - 1 if header_row else infer_header_index(head)]
    return list(dict.fromkeys(filter(None, row)))


def _has_names_in_column(head: Head, names: list[str]) -> bool:
    """Return whether one column of `head` holds over half of `names`."""
    columns = zip(*head, strict=True)
    return any(len(set(column) & set(names)) > max(len(names) / 2, 1) for column in columns)


def _read_cells_as_text(book: ExcelReader, sheet_name: str) -> pl.DataFrame:
    """Read a sheet as text that preserves every number exactly, with durations in seconds."""

    @cache
    def load_as(dtype: Any, skip_rows: int = 0, n_rows: int | None = None) -> pl.DataFrame:
        sheet = book.load_sheet(
            sheet_name, header_row=None, dtypes=dtype, skip_rows=skip_rows, n_rows=n_rows
        )
        return sheet.to_polars()

    columns = []
    for index, (text, numbers) in enumerate(zip(load_as("string"), load_as("float"), strict=True)):
        # fastexcel's text keeps only nine decimals.
        is_rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
        exact = numbers.cast(pl.String).zip_with(is_rounded, text) if is_rounded.any() else text
        row_index = find_first_true(text.str.contains(_POSSIBLE_DURATION))
        if row_index is not None and load_as(None, row_index, 1).dtypes[index] == pl.Duration:
            seconds = load_as("duration").to_series(index).dt.total_seconds(fractional=True)
            exact = seconds.cast(pl.String).fill_null(exact)
        # A time of day is written with the date of the spreadsheet's epoch.
        columns.append(exact.str.strip_prefix("1899-12-31 ").fill_null(""))
    if any(text.str.contains(r"\d,\d").any() for text in columns):
        # Beside text with decimal commas, a numeric 1.234 could parse as 1234, so write 1.2340.
        # Only numeric cells convert to booleans, which distinguishes them from text.
        columns = [
            text.str.replace(r"^(-?\d+\.\d{3})$", "${1}0").zip_with(booleans.is_not_null(), text)
            for text, booleans in zip(columns, load_as("boolean"), strict=True)
        ]
    return pl.DataFrame({str(index): column for index, column in enumerate(columns)})
