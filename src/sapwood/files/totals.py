"""Detect a totals row at the end of a table."""

import re

import polars as pl

from sapwood.files.numbers import is_numeric_cell, parse_numbers_by_style
from sapwood.files.spelling import BLANKS

MAX_FOOTNOTES = 5
_MAX_COLUMNS_CHECKED = 8
_TOTALS_LABEL = re.compile(
    r"((grand|sub|overall)[ -]?)?(totals?|totale?|totaal|sum|summe|gesamt|合計|合计|итого)"
    r"\s*(:|\(.*\))?",
    re.IGNORECASE,
)


def find_totals_row(frame: pl.DataFrame) -> tuple[int, str] | None:
    """Return the index of a totals row that only footnotes follow, and the evidence for it."""
    for row_index in range(frame.height - 1, 1, -1)[: MAX_FOOTNOTES + 1]:
        if evidence := _find_totals_evidence(frame.head(row_index + 1)):
            return row_index, evidence
        cell_count = sum(bool(cell.strip(BLANKS)) for cell in frame.row(row_index))
        is_footnote = cell_count <= 1 and frame.width > 1
        if not is_footnote:
            break
    return None


def _find_totals_evidence(frame: pl.DataFrame) -> str | None:
    """Return why the last row of `frame` looks like a totals row, or None."""
    last_row = {name: cell.strip(BLANKS) for name, cell in frame.row(-1, named=True).items()}
    for name, cell in last_row.items():
        if (
            _TOTALS_LABEL.fullmatch(cell)
            and (frame[name].str.strip_chars(BLANKS) == cell).sum() == 1
        ):
            return f"column {name!r} says {cell!r}"
    numeric_names = [name for name, cell in last_row.items() if is_numeric_cell(cell)]
    numeric_names = numeric_names[:_MAX_COLUMNS_CHECKED]
    # An unlabelled totals row has empty cells, or a sum in every column.
    is_full = all(last_row.values())
    if is_full and (len(numeric_names) < 2 or not _is_last_value_sum(frame[numeric_names[-1]])):
        return None
    summed_names = [name for name in numeric_names if _is_last_value_sum(frame[name])]
    if len(summed_names) < max(len(numeric_names) / 2, 2 if is_full else 1):
        return None
    return f"column {summed_names[0]!r} holds the sum of the rows above"


def _is_last_value_sum(text: pl.Series) -> bool:
    floats = text.cast(pl.Float64, strict=False)
    is_mostly_plain = floats[-1] is not None and floats.null_count() < len(floats) / 2
    candidates = [floats] if is_mostly_plain else parse_numbers_by_style(text).values()
    for values in candidates:
        addends = values.head(-1).cast(pl.Float64)
        total = values[-1]
        if total and abs(addends.sum() - total) <= 1e-6 * abs(total) and (addends != 0).sum() >= 4:
            return True
    return False
