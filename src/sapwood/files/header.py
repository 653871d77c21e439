"""Locate the header among the first rows of a grid."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median_low

from sapwood.files.names import match_names
from sapwood.files.numbers import is_numeric_cell
from sapwood.files.options import TableError
from sapwood.utils.formatting import format_list

type Head = list[list[str]]  # the first non-empty rows, with cells stripped


def get_used_columns(head: Head) -> list[int]:
    """Return the indices of the columns that are not empty."""
    return [index for index, cells in enumerate(zip(*head, strict=True)) if any(cells)]


def find_named_header(head: Head, names: Sequence[str]) -> int | None:
    """Return the index of the first row that has over half of `names`, or None."""
    for index, row in enumerate(head):
        if len(match_names(names, list(dict.fromkeys(row)))) > len(names) / 2:
            return index
    return None


def infer_header_index(head: Head) -> int:
    """Return the index of the first row as dense as the data: titles and groups are sparser."""
    used_columns = get_used_columns(head)

    def count_cells(row: list[str]) -> int:
        count = sum(map(bool, row))
        has_unnamed_index = (
            len(used_columns) > 1 and not row[used_columns[0]] and row[used_columns[1]]
        )
        return count + 1 if has_unnamed_index else count

    counts = [count_cells(row) for row in head]
    half_width = max(counts) / 2
    median_count = median_low(counts)
    half_full_index = next(
        index
        for index, count in enumerate(counts)
        if count > half_width or count >= max(median_count, 3)
    )
    full_index = next(
        index for index in range(half_full_index, len(head)) if counts[index] >= median_count
    )
    if _has_numbers(head[full_index]):  # a data row, so the header has empty cells
        return half_full_index
    if counts[half_full_index] <= 2 or any(map(_has_numbers, head[full_index:])):
        return full_index
    return half_full_index


def is_mostly_numbers(body: Head, column_index: int) -> bool:
    """Return whether over half of a column's cells are numbers."""
    return sum(is_numeric_cell(row[column_index]) for row in body) > len(body) / 2


def is_data_row(row: list[str], body: Head, *, has_titles: bool) -> bool:
    """Return whether the candidate header `row` is data. Raise TableError if it is ambiguous."""
    numeric_columns = [
        index for index, cell in enumerate(row) if cell and is_mostly_numbers(body, index)
    ]
    cells = [row[index] for index in numeric_columns]
    if not cells or not all(map(is_numeric_cell, cells)):
        return False
    if len(cells) > 1 and _are_consecutive_integers(cells):  # years, or pandas' 0, 1, 2
        return False
    has_recurring_text = all(
        any(other_row[index] == cell for other_row in body)
        for index, cell in enumerate(row)
        if cell and index not in numeric_columns
    )
    if _are_measurements(cells) and has_recurring_text and not has_titles:
        return True
    raise TableError(
        f"The first row ({format_list([cell for cell in row if cell], 5)}) looks like data, "
        "not column names. Use --header-row 0 if there is no header, or --header-row N to "
        "say which non-empty row it is."
    )


def _has_numbers(row: list[str]) -> bool:
    return any(map(is_numeric_cell, row))


def _are_consecutive_integers(cells: list[str]) -> bool:
    if not all(cell.isdecimal() for cell in cells):
        return False
    return all(int(right) == int(left) + 1 for left, right in pairwise(cells))


def _are_measurements(cells: list[str]) -> bool:
    """Return whether numbers are fractional and unsorted, unlike wavelengths or IDs as names."""
    try:
        values = [float(cell) for cell in cells]
    except ValueError:
        return False
    is_sorted = sorted(values) in (values, values[::-1])
    return not is_sorted and not all(value.is_integer() for value in values)
