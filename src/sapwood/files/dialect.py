"""Infer the delimiter of a text table from its first rows."""

import csv
import io
import re
from collections import Counter
from itertools import islice

from sapwood.files.numbers import is_numeric_cell

HEAD_ROWS = 100  # the header and the delimiter are inferred from this many rows
_DELIMITERS = "\t;|,"  # commas lose a tie, since they also occur in numbers and prose
_SPACE_RUN = re.compile(r'("[^"\n]*")|^ +| +$|( ) +', re.MULTILINE)


def split_rows(head: str, delimiter: str) -> list[list[str]]:
    """Split the first `HEAD_ROWS` non-empty rows of `head` into cells."""
    rows = csv.reader(io.StringIO(head), delimiter=delimiter, skipinitialspace=True)
    return list(islice(filter(None, rows), HEAD_ROWS))


def collapse_spaces(text: str) -> str:
    """Leave one space between the cells of each line, outside quotes."""
    return _SPACE_RUN.sub(r"\1\2", text.replace("\t", " "))


def infer_delimiter(head: str, training_delimiter: str = "") -> str:
    """Return the delimiter that gives most rows one width; `training_delimiter` wins a tie.

    DuckDB's sniffer picks an absent delimiter, or skips the header, when one row is malformed.
    """
    candidates = training_delimiter.strip(" ") + _DELIMITERS
    row_counts = {delimiter: _count_regular_rows(head, delimiter) for delimiter in candidates}
    best = max(row_counts, key=row_counts.__getitem__)
    if row_counts[best]:
        return best
    return " " if training_delimiter == " " or _is_space_separated(head) else ","


def is_space_aligned(head: str) -> bool:
    """Return whether a run of spaces is one delimiter, rather than several around empty cells."""
    lines = _split_lines(head)
    literal_widths = {len(row) for row in csv.reader(lines, delimiter=" ")}
    collapsed_widths = {len(row) for row in split_rows(collapse_spaces(head), " ")}
    return len(collapsed_widths) == 1 or len(literal_widths) > 1


def has_table_shape(head: str) -> bool:
    """Return whether the first bytes of a file hold several rows that nearly all have one width."""
    head = "\n".join(head.splitlines()[:HEAD_ROWS])
    delimiter = infer_delimiter(head)
    rows = split_rows(collapse_spaces(head) if delimiter == " " else head, delimiter)
    # Sentences, as in exported rules, can also have equal numbers of commas.
    short_rows = [row for row in rows if any(len(cell.split()) == 1 for cell in row)]
    return _count_modal_width(short_rows) >= max(0.8 * len(rows), 2)


def _split_lines(head: str) -> list[str]:
    return [line for line in head.split("\n", HEAD_ROWS)[:HEAD_ROWS] if line.strip()]


def _count_modal_width(rows: list[list[str]]) -> int:
    """Count the rows that have the most common width, among rows of two or more cells."""
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)


def _count_regular_rows(head: str, delimiter: str) -> int:
    try:
        rows = split_rows(head, delimiter)
    except csv.Error:  # the wrong delimiter can make an entire file one cell
        return 0
    row_count = _count_modal_width(rows)
    return row_count if row_count > len(rows) / 3 else 0


def _is_space_separated(head: str) -> bool:
    """Return whether spaces separate columns, not the words of a value such as 31 Jan 2024."""
    lines = [line.strip() for line in _split_lines(head)]
    rows = [split_rows(collapse_spaces(line), " ")[0] for line in lines]
    data_rows = []
    for line, row in zip(lines, rows, strict=True):
        number_count = sum(map(is_numeric_cell, row))
        is_padded = "  " in line
        if number_count >= 3 or (number_count and (is_padded or len(row) > 3)):
            data_rows.append(row)
    is_mostly_data = _count_modal_width(data_rows) >= len(rows) / 2 > 0
    return is_mostly_data and _count_modal_width(rows) >= 0.8 * len(rows)
