"""Write predictions as CSV, atomically and without spreadsheet formula injection."""

import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import polars as pl

from sapwood.files.destinations import TABLE_SUFFIXES, check_destination
from sapwood.files.options import Source, TableError
from sapwood.files.series import TEXT_DTYPES
from sapwood.utils.atomic import MODEL_SUFFIX, write_atomically
from sapwood.utils.typing import FilePath

_NON_CSV_SUFFIXES = (TABLE_SUFFIXES | {".json", MODEL_SUFFIX}) - {".csv"}
# Spreadsheets also split at semicolons and tabs, where a formula could start.
_NEEDS_QUOTES_PATTERN = r'[,;\t"\r\n]|^$'
_FORMULA_PATTERN = r"^\s*[=+\-@＝＋－＠]|^[\t\r]"
_NUMBER_OR_SIGN_PATTERN = r"^[-+]?(?:[0-9]+[.,]?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?%?$|^[-+]+$"


def write_csv(
    frames: Iterable[pl.DataFrame],
    destination: FilePath | None = None,
    *,
    inputs: Iterable[Source] = (),
) -> int:
    """Write frames of predictions as one CSV file.

    Nothing is written unless every frame is produced. Text that a spreadsheet would evaluate as a
    formula gets a leading apostrophe.

    Parameters
    ----------
    frames : iterable of polars.DataFrame
        Batches with the same columns.
    destination : path, optional
        The output file. None or "-" is standard output.
    inputs : iterable of paths or binary files, default=()
        Files that must not be overwritten.

    Returns
    -------
    int
        The number of rows written, without the header.

    Raises
    ------
    TableError or OSError
        If `destination` is one of `inputs`, is read-only, or is another type of file.

    Examples
    --------
    >>> import tempfile
    >>> import polars as pl
    >>> from sapwood.files import write_csv
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     write_csv([pl.DataFrame({"prediction": ["a", "b"]})], f"{directory}/out.csv")
    2
    """
    if destination is None or destination == "-":
        with TemporaryFile() as buffer:
            row_count = _write_frames(frames, buffer)
            buffer.seek(0)
            sys.stdout.flush()
            shutil.copyfileobj(buffer, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        return row_count
    path = Path(destination).expanduser()
    check_destination(path, inputs, "predictions")
    if path.suffix.lower() in _NON_CSV_SUFFIXES:
        raise TableError(f"Predictions are written as CSV, so {path.name} should end in .csv.")
    with write_atomically(path) as file:
        return _write_frames(frames, file)


def _write_frames(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> int:
    row_count = 0
    for index, frame in enumerate(frames):
        if index == 0:
            _write_rows(pl.DataFrame([frame.columns], orient="row"), file)
        _write_rows(frame, file)
        row_count += frame.height
    return row_count


def _write_rows(frame: pl.DataFrame, file: IO[bytes]) -> None:
    escaped = pl.DataFrame([_escape_column(column) for column in frame])
    file.write(escaped.write_csv(include_header=False, quote_style="never").encode())


def _escape_column(column: pl.Series) -> pl.Series:
    if column.dtype in (pl.Object, pl.Duration) or column.dtype.is_nested():
        cells = [None if cell is None else str(cell) for cell in column.to_list()]
        column = pl.Series(column.name, cells, pl.String)
    if column.dtype not in TEXT_DTYPES:
        return column
    return _quote_text(_escape_formulas(column.cast(pl.String))).alias(column.name)


def _escape_formulas(text: pl.Series) -> pl.Series:
    is_formula = text.str.contains(_FORMULA_PATTERN) & ~text.str.contains(_NUMBER_OR_SIGN_PATTERN)
    is_formula = is_formula.fill_null(False)
    return ("'" + text).zip_with(is_formula, text) if is_formula.any() else text


def _quote_text(text: pl.Series) -> pl.Series:
    needs_quotes = text.str.contains(_NEEDS_QUOTES_PATTERN).fill_null(False)
    if not needs_quotes.any():
        return text
    quoted = '"' + text.str.replace_all('"', '""', literal=True) + '"'
    return quoted.zip_with(needs_quotes, text)
