"""Match the spellings in a file to the categories of a fitted model."""

from collections import Counter

import polars as pl

from sapwood.data.schema import Category, Column
from sapwood.files.options import ReadOptions
from sapwood.files.spelling import (
    BLANKS,
    can_be_code,
    fold_spellings,
    get_missing_markers,
    trim_spellings,
)

POLARS_DTYPES = {str: pl.String, bool: pl.Boolean, int: pl.Int64, float: pl.Float64}
_BOOLEAN_SPELLINGS = {"true": True, "false": False, "1": True, "0": False}
_MAX_INTEGER_LENGTH = 19


class CategoryMatcher:
    """Maps a spelling to one of a column's categories, independently of the other rows.

    Attributes
    ----------
    dtype : polars data type
        The type of the categories, or Object if they have several.
    missing_markers : frozenset of str
        The spellings of a missing value.
    category_by_key : dict of str to str
        Text categories by their `fold_spellings` key, for keys that only one category has.
    case_sensitive_keys : set of str
        The keys that match only a spelling with the category's letter case.
    """

    def __init__(self, column: Column, options: ReadOptions) -> None:
        self.column = column
        category_types = {type(category) for category in column.categories} or {str}
        self._has_numbers = not category_types.isdisjoint((int, float))
        self._has_booleans = bool in category_types
        is_mixed = len(category_types) > 1
        self.dtype = pl.Object if is_mixed else POLARS_DTYPES.get(category_types.pop(), pl.Object)
        markers = get_missing_markers(options)
        self.missing_markers = markers.text if self.dtype == pl.String else markers.numeric

        texts = [category for category in column.categories if isinstance(category, str)]
        self._category_by_spelling = {text.strip(BLANKS): text for text in texts}
        self._category_by_spelling |= {text: text for text in texts}
        keys = fold_spellings(pl.Series(texts, dtype=pl.String)).to_list()
        key_counts = Counter(keys)
        self.category_by_key = {
            key: text for key, text in zip(keys, texts, strict=True) if key_counts[key] == 1
        }
        has_cased_codes = options.case != "merge" and any(
            count > 1 and can_be_code(key) for key, count in key_counts.items()
        )
        self.case_sensitive_keys = {
            key
            for key in self.category_by_key
            if options.case == "keep" or (has_cased_codes and can_be_code(key))
        }

    def resolve_spellings(self, spellings: pl.Series) -> list[Category | None]:
        """Return each spelling's category, None if it means missing, or else its unseen value."""
        texts = trim_spellings(spellings)
        return [
            self._resolve_spelling(spelling, text, key)
            for spelling, text, key in zip(spellings, texts, fold_spellings(texts), strict=True)
        ]

    def _resolve_spelling(self, spelling: str, text: str, key: str) -> Category | None:
        exact = self._category_by_spelling
        if spelling in exact:
            return exact[spelling]
        if text in exact:
            return exact[text]
        integer_text = text.removesuffix(".0")  # pandas writes 1.0 in a column with missing values
        if text in self.missing_markers or integer_text in self.missing_markers:
            return None
        category = self.category_by_key.get(key)
        if category is not None and (
            key not in self.case_sensitive_keys or category.split() == text.split()
        ):
            return category
        if self._has_booleans and key in _BOOLEAN_SPELLINGS:
            return _BOOLEAN_SPELLINGS[key]
        if not self._has_numbers:
            return exact.get(integer_text, exact.get(text + ".0", text))
        is_integer = (
            integer_text.lstrip("+-").isdecimal() and len(integer_text) <= _MAX_INTEGER_LENGTH
        )
        can_be_thousands = text[-4:-3] == ","
        try:
            if is_integer and self.dtype != pl.Float64:
                return int(integer_text)
            return float(text if can_be_thousands else text.replace(",", "."))
        except ValueError:
            return text
