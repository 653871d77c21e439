"""Detection of numerical features that arrive as text, or as numbers mixed with text."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from sapwood.data.keys import MISSING
from sapwood.data.series import CategoricalArray, NullableIntegerArray, Series

NUMBER = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?\s*", re.IGNORECASE)
INTEGER = re.compile(r"\s*[+-]?\d+\s*")
PADDED_CODE = re.compile(r"\s*(0\d|\+\d{7}|\d{19})")  # 007, a phone number, or beyond int64
MISSING_MARKERS = frozenset({"", "na", "n/a", "<na>", "nan", "none", "null"})
MAX_CODE_COUNT = 32  # up to this many distinct integers written as text are categories
MIN_ROWS_PER_CODE = 10
MAX_INVALID_COUNT = 3  # distinct non-numeric values, or MAX_INVALID_FRACTION if that is more
MAX_INVALID_FRACTION = 0.01


def is_missing_marker(value: Any) -> bool:
    """Return whether `value` is text that stands for a missing value in a numerical feature."""
    return isinstance(value, str) and value.strip().lower() in MISSING_MARKERS


def is_number(value: Any) -> bool:
    """Return whether `value` is a number, or text that represents a finite one."""
    return bool(NUMBER.fullmatch(value)) if isinstance(value, str) else type(value) is not bool


def _are_codes(numbers: Sequence[Any], row_count: int) -> bool:
    """Return whether distinct numeric values are category codes rather than quantities."""
    if not all(isinstance(number, str) for number in numbers):
        return False
    if any(PADDED_CODE.match(number) for number in numbers):
        return True
    values = np.array([*map(float, numbers)])
    is_small = len(values) <= MAX_CODE_COUNT
    if (values != np.rint(values)).any():
        return is_small and len(np.unique(values)) < len(values)  # versions 1.1 and 1.10
    if is_small:
        return True
    is_enumeration = values.min() >= 0 and values.max() < 2 * len(values)
    is_fixed_width = len(set(map(len, numbers))) == 1
    return row_count >= MIN_ROWS_PER_CODE * len(values) and bool(is_enumeration or is_fixed_width)


def parse_numbers(
    categorical: CategoricalArray, as_integers: bool
) -> np.ndarray | NullableIntegerArray:
    """Return the values as int64 or float64. Raise ValueError for one that cannot be parsed."""
    parse = int if as_integers else float
    missing = MISSING if as_integers else np.nan
    numbers = [
        missing if is_missing_marker(value) else parse(value) for value in categorical.categories
    ]
    values = np.array([*numbers, missing], np.int64 if as_integers else np.float64)[
        categorical.codes
    ]
    return NullableIntegerArray(values) if as_integers else values


def infer_numbers(name: str, series: Series) -> Series:
    """Return `series` as numbers if it is numerical data in an untyped column, else unchanged.

    Raise ValueError if it is numerical except for a few values.
    """
    if not isinstance(series, CategoricalArray) or series.dtype not in ("object", "string"):
        return series
    max_invalid_count = max(MAX_INVALID_COUNT, int(MAX_INVALID_FRACTION * len(series.categories)))
    non_numeric = (
        value
        for value in series.categories
        if not is_number(value) and not is_missing_marker(value)
    )
    invalid = list(islice(non_numeric, max_invalid_count + 1))
    if len(invalid) > max_invalid_count:
        return series
    numbers = [value for value in series.categories if is_number(value)]
    if _are_codes(numbers, len(series.codes)) or (invalid and len(numbers) <= MAX_CODE_COUNT):
        return series
    are_integers = all(INTEGER.fullmatch(str(number)) for number in numbers)
    # `read_table` returns the columns that it found to be categories as polars strings.
    if series.dtype == "string" and (invalid or are_integers or len(numbers) <= MAX_CODE_COUNT):
        return series
    if invalid:
        row_index = int(np.argmax(series.codes == series.categories.index(invalid[0])))
        raise ValueError(
            f"Column {name!r} holds numbers, but the row at position {row_index:,} holds "
            f"{invalid[0]!r}. Replace it with a number or None, or list the column in "
            "categorical_features."
        )
    fits_int64 = are_integers and all(abs(int(number)) < 2**63 for number in numbers)
    return parse_numbers(series, fits_int64)
