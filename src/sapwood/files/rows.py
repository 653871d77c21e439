"""Batches of data rows, and the checks that reject rows that are not data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from sapwood.files.options import TableError
from sapwood.files.series import find_first_true
from sapwood.files.spelling import BLANKS
from sapwood.files.totals import MAX_FOOTNOTES, find_totals_row
from sapwood.utils.formatting import format_list, quote_value


@dataclass(frozen=True)
class RowBatch:
    """Data rows, with each row's number in the file (from 1) for messages."""

    frame: pl.DataFrame
    row_numbers: pl.Series

    def filter_rows(self, mask: pl.Series) -> RowBatch:
        """Return the rows where `mask` is true."""
        return RowBatch(self.frame.filter(mask), self.row_numbers.filter(mask))


def concatenate_batches(batches: Sequence[RowBatch]) -> RowBatch:
    """Return the rows of all `batches` as one."""
    return RowBatch(
        pl.concat(batch.frame for batch in batches),
        pl.concat(batch.row_numbers for batch in batches),
    )


def find_nonempty_rows(grid: pl.DataFrame) -> pl.Series:
    """Return the mask of rows with any content. The first column nearly always decides it."""
    is_nonempty = _has_content(grid.to_series(0))
    for column in grid.get_columns()[1:]:
        undecided_rows = (~is_nonempty).arg_true()
        if undecided_rows.is_empty():
            break
        is_nonempty.scatter(undecided_rows, _has_content(column.gather(undecided_rows)))
    return is_nonempty


def drop_empty_rows(grid: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `grid` that have any content."""
    is_nonempty = find_nonempty_rows(grid)
    return grid if is_nonempty.all() else grid.filter(is_nonempty)


def assign_row_numbers(
    frames: Iterator[pl.DataFrame], dropped_rows: Sequence[int]
) -> Iterator[RowBatch]:
    """Number the rows from 1, and omit `dropped_rows`."""
    row_count = 0
    for frame in frames:
        row_numbers = pl.int_range(row_count + 1, row_count + frame.height + 1, eager=True)
        row_count += frame.height
        batch = RowBatch(frame, row_numbers)
        yield batch.filter_rows(~row_numbers.is_in(dropped_rows)) if dropped_rows else batch
    if max(dropped_rows, default=0) > row_count:
        raise TableError(f"--drop-row is {max(dropped_rows)}, but there are {row_count} data rows.")


def apply_header(rows: RowBatch, names: dict[int, str]) -> RowBatch:
    """Name the columns by index. Reject rows that are too long, too short or repeat the header."""
    _check_unnamed_cells(rows, names)
    _check_short_rows(rows, max(names) + 1)
    columns = rows.frame.get_columns()
    frame = pl.DataFrame([columns[index].alias(name) for index, name in names.items()])
    named_rows = RowBatch(frame, rows.row_numbers)
    _check_repeated_header(named_rows)
    return named_rows


def reject_totals_row(batches: Iterator[RowBatch]) -> Iterator[RowBatch]:
    """Yield `batches` with a lookahead of one, so that the last rows are checked before use."""
    pending = next(batches)
    for batch in batches:
        if batch.frame.height > 2 + MAX_FOOTNOTES:
            yield pending
            pending = batch
        else:
            pending = concatenate_batches([pending, batch])
    if totals_row := find_totals_row(pending.frame):
        row_index, evidence = totals_row
        row_number = pending.row_numbers[row_index]
        raise TableError(
            f"Data row {row_number} looks like a totals row: {evidence}. "
            f"Use --drop-row {row_number} to leave it out, or --keep-last-row if it is data."
        )
    yield pending


def _has_content(column: pl.Series) -> pl.Series:
    return (column.str.strip_chars(BLANKS) != "").fill_null(False)


def _check_unnamed_cells(rows: RowBatch, names: dict[int, str]) -> None:
    for column_index, column in enumerate(rows.frame):
        if column_index in names or column.null_count() == len(column):
            continue
        row_index = find_first_true(_has_content(column))
        if row_index is not None:
            row_number = rows.row_numbers[row_index]
            raise TableError(
                f"Data row {row_number} has {quote_value(column[row_index])} in column "
                f"{column_index + 1}, which the header does not name. A cell that holds the "
                "delimiter needs quotes. Correct the row, or use --delimiter, --header-row or "
                f"--drop-row {row_number}."
            )


def _check_short_rows(rows: RowBatch, column_count: int) -> None:
    row_index = find_first_true(rows.frame.to_series(column_count - 1).is_null())
    if row_index is not None:
        row_number = rows.row_numbers[row_index]
        cells = [cell for cell in rows.frame.row(row_index) if cell is not None]
        raise TableError(
            f"Data row {row_number} ({format_list(cells, 3)}) has only {len(cells)} of "
            f"{column_count} cells. Is it a footnote, or is the file truncated? "
            f"--drop-row {row_number} leaves it out."
        )


def _check_repeated_header(rows: RowBatch) -> None:
    frame = rows.frame
    if frame.width < 2:
        return
    is_header = frame.to_series() == frame.columns[0]
    if not is_header.any():
        return
    for column in frame:
        is_header &= column.str.strip_chars(BLANKS) == column.name
    row_index = find_first_true(is_header)
    if row_index is not None:
        row_number = rows.row_numbers[row_index]
        raise TableError(
            f"Data row {row_number} repeats the header, as in concatenated files. "
            f"Use --drop-row {row_number} to leave it out."
        )
