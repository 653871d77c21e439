"""Open a file as column names and batches of data rows, locating the header in a grid."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain

import polars as pl

from sapwood.files.dialect import HEAD_ROWS
from sapwood.files.header import (
    Head,
    find_named_header,
    get_used_columns,
    infer_header_index,
    is_data_row,
    is_mostly_numbers,
)
from sapwood.files.options import (
    ReadOptions,
    Source,
    TableError,
    TrainingLayout,
    check_column_count,
)
from sapwood.files.rows import (
    RowBatch,
    apply_header,
    assign_row_numbers,
    concatenate_batches,
    drop_empty_rows,
    find_nonempty_rows,
    reject_totals_row,
)
from sapwood.files.sources import RawTable, open_raw_table
from sapwood.files.spelling import BLANKS, NUMERIC_MISSING_MARKERS
from sapwood.utils.formatting import format_count


@dataclass
class OpenTable:
    """A table's column names, and at least one batch of its rows."""

    names: list[str]
    batches: Iterator[RowBatch]
    raw: RawTable

    def read_all(self) -> RowBatch:
        """Read all remaining rows into one batch."""
        return concatenate_batches(list(self.batches))


@contextmanager
def open_table(
    source: Source,
    options: ReadOptions,
    requested_columns: Sequence[str] = (),
    training: TrainingLayout | None = None,
) -> Iterator[OpenTable]:
    """Open `source` and find its header. `training` supplies what `options` leaves unset."""
    training = training or TrainingLayout()
    if training.rename_duplicates:
        options = replace(options, rename_duplicates=True)
    with open_raw_table(source, options, requested_columns, training) as raw:
        first_frame = next(raw.batches)
        if raw.is_grid:
            check_column_count(first_frame.width - 1)  # delimited text has one extra column
            yield _open_grid(first_frame, raw, options, requested_columns, training)
        else:
            check_column_count(first_frame.width)
            batches = assign_row_numbers(chain([first_frame], raw.batches), options.drop_row)
            yield OpenTable(first_frame.columns, batches, raw)


def _open_grid(
    first_grid: pl.DataFrame,
    raw: RawTable,
    options: ReadOptions,
    requested_columns: Sequence[str],
    training: TrainingLayout,
) -> OpenTable:
    """Find the header, and record its position in `raw.layout`."""
    if not first_grid.width or (head_rows := find_nonempty_rows(first_grid).arg_true()).is_empty():
        raise TableError("The file is empty.")
    head_rows = head_rows.head(max(HEAD_ROWS, options.header_row or training.header_row or 0))
    head = [[(cell or "").strip(BLANKS) for cell in row] for row in first_grid[head_rows].rows()]

    header_row = options.header_row
    if header_row is None and training.header_row is not None:
        named_index = find_named_header(head, requested_columns)
        header_row = training.header_row if named_index is None else named_index + 1
    header_index = header_row - 1 if header_row else infer_header_index(head)
    if header_index >= len(head):
        raise TableError(
            f"--header-row is {header_index + 1}, but only {len(head)} rows are not empty."
        )
    header = head[header_index]
    body = head[header_index + 1 :]
    if header_row is None and is_data_row(header, body, has_titles=header_index > 0):
        header_row = 0
        raw.notes.append("The first row is data, so the columns are named x0, x1 and so on.")
    cell_count = sum(cell is not None for cell in first_grid.row(head_rows[0]))
    raw.layout = replace(
        raw.layout,
        header_row=header_row,
        rename_duplicates=options.rename_duplicates,
        cell_count=cell_count,
    )

    if header_row == 0:
        names = _generate_names(head, cell_count, training, raw.notes)
        data_start = 0
    else:
        if header_row is None and header_index:
            skipped = format_count(header_index, "row")
            raw.notes.append(f"Skipped {skipped} above the header (see --header-row).")
        if 1 not in options.drop_row:
            _reject_units_row(header, body, options)
        names = {
            index: _make_column_name(header[index], index)
            for index, raw_cell in enumerate(first_grid.row(head_rows[header_index]))
            if header[index] or (raw_cell is not None and any(row[index] for row in body))
        }
        names = _deduplicate_names(names, options)
        data_start = head_rows[header_index] + 1

    grids: Iterator[pl.DataFrame] = chain([first_grid.slice(data_start)], raw.batches)
    # In delimited text with one column, a quoted empty cell ("") is a row with a missing value.
    if len(names) > 1 or not raw.delimiter:
        grids = map(drop_empty_rows, grids)
    batches: Iterator[RowBatch] = (
        apply_header(rows, names) for rows in assign_row_numbers(grids, options.drop_row)
    )
    if not options.keep_last_row:
        batches = reject_totals_row(batches)
    return OpenTable(list(names.values()), batches, raw)


def _generate_names(
    head: Head, cell_count: int, training: TrainingLayout, notes: list[str]
) -> dict[int, str]:
    """Name the columns x0, x1 and so on, as their counterparts in the training file were."""
    column_count = get_used_columns(head)[-1] + 1
    if training.header_row != 0:
        return {index: f"x{index}" for index in range(column_count)}
    names = [f"x{index}" for index in range(max(column_count, cell_count))]
    if cell_count == training.cell_count - 1:
        names = [name for name in [*names, f"x{len(names)}"] if name != training.target]
        notes.append(f"The file has one column fewer than in training: {training.target!r}.")
    elif cell_count < training.cell_count:
        raise TableError(
            f"The file has no header and {cell_count} columns, and the training file had "
            f"{training.cell_count}. Give it those, or a header with the names x0, x1 and so on."
        )
    return dict(enumerate(names))


def _make_column_name(cell: str, column_index: int) -> str:
    is_polars_selector = re.fullmatch(r"\*|\^.*\$", cell)
    if not cell or is_polars_selector:
        return f"column {column_index + 1}"
    return unicodedata.normalize("NFC", cell)


def _reject_units_row(header: list[str], body: Head, options: ReadOptions) -> None:
    """Reject a first data row that has only words above numbers, whichever columns are used."""
    if len(body) < 3 or sum(map(bool, header)) < 2:
        return
    first_row = body[0]
    if any(re.match(r"\W*\d", cell) for cell in first_row):
        return
    missing_markers = NUMERIC_MISSING_MARKERS.union(options.missing)
    word_columns = [index for index, cell in enumerate(first_row) if cell not in missing_markers]
    if word_columns and all(is_mostly_numbers(body, index) for index in word_columns):
        index = word_columns[0]
        raise TableError(
            f"Data row 1 looks like a row of units: column {header[index]!r} has "
            f"{first_row[index]!r} above its numbers. Use --drop-row 1 to leave it out."
        )


def _deduplicate_names(names: dict[int, str], options: ReadOptions) -> dict[int, str]:
    """Return `names` with repeats numbered (age, age_2), if `options` allows it."""
    distinct_names = dict(names)
    first_indices: dict[str, int] = {}
    used_names = set(names.values())
    repeat_counts: Counter[str] = Counter()
    for index, name in names.items():
        if first_indices.setdefault(name, index) == index:
            continue
        if not options.rename_duplicates:
            raise TableError(
                f"The header row names both column {first_indices[name] + 1} and column "
                f"{index + 1} {name!r}. Rename one, or use --rename-duplicates to number them."
            )
        while distinct_names[index] in used_names:
            repeat_counts[name] += 1
            distinct_names[index] = f"{name}_{repeat_counts[name] + 1}"
        used_names.add(distinct_names[index])
    return distinct_names
