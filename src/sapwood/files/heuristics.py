"""Heuristics that tell text and codes from numbers and dates."""

import re

import polars as pl

from sapwood.files.numbers import CURRENCY_PATTERN
from sapwood.files.spelling import BLANKS

SAMPLE_SIZE = 400
MAX_LOW_CARDINALITY = 12  # so few distinct numbers beside words are categories
_CODE_COLUMN_NAME = re.compile(r"zip|postal|code|plz", re.IGNORECASE)
_PREFILTER_PATTERNS = {
    "number": rf"^[^\p{{L}}]*\d|^{CURRENCY_PATTERN}",
    "date": r"\d[-/. 年]+\w+[-/., 月]+\d|\p{L}[-/. ]+\d\w*[-/., ]+\d|\d(st|nd|rd|th) ",
}


def can_be_kind(column: pl.Series, kind: str, missing_markers: frozenset[str]) -> bool:
    """Return whether a sample of `column` has any cell that resembles a "number" or "date"."""
    sample = column.gather_every(len(column) // SAMPLE_SIZE + 1).str.strip_chars(BLANKS)
    if sample.is_in(missing_markers).all():
        sample = column.unique().str.strip_chars(BLANKS)
    return bool(sample.str.contains(_PREFILTER_PATTERNS[kind]).any())


def is_text_column(text: pl.Series, invalid_spellings: pl.Series, spelling_count: int) -> bool:
    """Return whether a column that only partly parses is text, rather than values with typos."""
    invalid_count = len(invalid_spellings)
    has_many_values = spelling_count - invalid_count > MAX_LOW_CARDINALITY
    if has_many_values and invalid_count <= spelling_count / 5:
        return False
    invalid_cell_count = text.is_in(invalid_spellings.implode()).sum()
    if invalid_cell_count >= text.count() / 2:
        return True
    if has_many_values:  # ticket numbers, some with letters; not numbers in a second style
        has_letters = invalid_spellings.str.contains(r"\p{L}").all()
        return invalid_count > 2 * MAX_LOW_CARDINALITY and has_letters
    # Categories such as 0, 1, 2, 3+ recur; a typo does not.
    return invalid_cell_count >= 2 * invalid_count and text.count() >= 2 * spelling_count


def is_label_column(column: pl.Series) -> bool:
    """Return whether a declared text column holds labels or codes, not amounts saved as text."""
    spellings = column.drop_nulls().unique()
    if len(spellings) <= 2 * MAX_LOW_CARDINALITY:
        return True
    digits = spellings.filter(spellings.str.contains(r"^\d+$"))
    has_fixed_width = digits.str.len_bytes().n_unique() == 1 and len(digits) > len(spellings) / 2
    return has_fixed_width or bool(_CODE_COLUMN_NAME.search(column.name))


def has_leading_zeros(integer_text: pl.Series) -> bool:
    """Return whether any integer is zero-padded, as 007 is."""
    return (integer_text.str.starts_with("0") & (integer_text.str.len_bytes() > 1)).any()


def are_numeric_codes(spellings: pl.Series, values: pl.Series) -> bool:
    """Return whether digit strings are identifiers: zero-padded, or too long for Int64."""
    if not spellings.str.contains(r"^\d+$").all():
        return False
    return has_leading_zeros(spellings) or values.dtype != pl.Int64
