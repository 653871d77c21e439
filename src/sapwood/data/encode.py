"""Inference of a `Column` from a series, and encoding of a series for an existing `Column`."""

from dataclasses import replace

import numpy as np

from sapwood.data.dates import UTC_OFFSET, choose_unit, convert_to_ticks, parse_timestamps
from sapwood.data.keys import HIGHEST, MAX_EXACT_INTEGER, MISSING
from sapwood.data.limits import MAX_CATEGORIES
from sapwood.data.numeric_text import parse_numbers
from sapwood.data.schema import Column, Kind
from sapwood.data.series import (
    CategoricalArray,
    NullableIntegerArray,
    Series,
    ZonedTimestampArray,
    create_overflow_error,
    factorize_series,
)
from sapwood.data.unseen import UnseenCounts


def has_large_integers(values: np.ndarray) -> bool:
    """Return whether `values` has integers too large to be split as float64."""
    if values.dtype.kind not in "iu" or values.dtype.itemsize < 8 or not values.size:
        return False
    return bool(values.max() > MAX_EXACT_INTEGER or values.min() < -MAX_EXACT_INTEGER)


def infer_column(name: str, series: Series) -> Column:
    """Return the `Column` that describes `series`."""
    if isinstance(series, CategoricalArray):
        if len(series.categories) > MAX_CATEGORIES:
            raise ValueError(
                f"Column {name!r} has {len(series.categories):,} categories; the limit is "
                f"{MAX_CATEGORIES:,}. It is probably an ID or free text: leave it out."
            )
        categories = series.categories
        if not series.declared:  # sorted, so that the order of the rows cannot matter
            categories = sorted(
                categories, key=lambda category: (isinstance(category, str), category)
            )
        column = Column(name, Kind.CATEGORY, tuple(dict.fromkeys(categories)))
        is_ordered = series.dtype == "ordered" and not column.is_boolean
        return replace(column, is_ordered=True) if is_ordered else column
    if isinstance(series, ZonedTimestampArray):
        return Column(name, Kind.DATE, unit=choose_unit(series.values), has_time_zone=True)
    if isinstance(series, NullableIntegerArray):
        values = series.values[series.values != MISSING]
    else:
        values = series
    if values.dtype.kind == "M":
        return Column(name, Kind.DATE, unit=choose_unit(values), has_time_zone=False)
    return Column(name, Kind.INTEGER if has_large_integers(values) else Kind.NUMBER)


def restore_categories(column: Column, series: Series) -> Column:
    """Return a redacted `column` with the categories of `series`, as explanations need.

    It stays redacted if `series` has no categories, too many, or lacks the order that it needs.
    """
    categorical = factorize_series(series)
    if not 0 < len(categorical.categories) <= MAX_CATEGORIES or (
        column.is_ordered and not categorical.declared
    ):
        return column
    return replace(infer_column(column.name, categorical), is_ordered=column.is_ordered)


def encode_series(column: Column, series: Series, unseen: UnseenCounts | None = None) -> np.ndarray:
    """Return `series` as numbers for a NUMBER column, and as int64 keys for any other.

    Categories that `column` lacks become MISSING. Their row counts are appended to `unseen`.
    """
    if column.is_redacted:
        return np.full(len(factorize_series(series).codes), MISSING)
    if column.kind is Kind.CATEGORY:
        return _encode_categories(column, factorize_series(series), unseen)
    if isinstance(series, CategoricalArray):
        series = _parse_categories(column, series)
    values = series if isinstance(series, np.ndarray) else series.values
    is_nullable = isinstance(series, NullableIntegerArray)
    has_dates = values.dtype.kind == "M"
    if has_dates != (column.kind is Kind.DATE):
        if not (values == values).any():  # an all-missing column has no meaningful type
            return np.full(len(values), np.nan if column.kind is Kind.NUMBER else MISSING)
        expected, actual = ("numbers", "dates") if has_dates else ("dates", "numbers")
        raise ValueError(
            f"Column {column.name!r} held {expected} in fitting but now holds {actual}."
        )
    if column.kind is Kind.DATE:
        _check_time_zone(column, series, values)
        return convert_to_ticks(values, column.unit)
    if column.kind is Kind.INTEGER:
        # The keys MISSING and HIGHEST are reserved, so real values are clipped to lie between.
        can_be_missing = is_nullable or values.dtype.kind == "f"
        min_key = MISSING if can_be_missing else MISSING + 1
        return np.clip(_convert_to_int64(column, values), min_key, HIGHEST - 1)
    return np.where(values == MISSING, np.nan, values) if is_nullable else values


def _encode_categories(
    column: Column, categorical: CategoricalArray, unseen: UnseenCounts | None
) -> np.ndarray:
    if tuple(categorical.categories) == column.categories:
        keys = categorical.codes.astype(np.int64)
        keys[categorical.codes < 0] = MISSING
        return keys
    category_codes = column.category_codes
    codes = [category_codes.get(category, MISSING) for category in categorical.categories]
    if unseen is not None and MISSING in codes:
        counts = np.bincount(categorical.codes.astype(np.intp) + 1, minlength=len(codes) + 1)
        entries = zip(categorical.categories, codes, counts[1:].tolist(), strict=True)
        row_counts = {
            category: count for category, code, count in entries if code == MISSING and count
        }
        if row_counts:
            unseen.append((column, row_counts))
    return np.array([*codes, MISSING], np.int64).take(categorical.codes)


def _parse_categories(
    column: Column, categorical: CategoricalArray
) -> np.ndarray | NullableIntegerArray | ZonedTimestampArray:
    """Parse text, booleans or declared categories for a numerical or date `column`."""
    try:
        if column.kind is Kind.DATE:
            return _parse_dates(categorical)
        return parse_numbers(categorical, column.kind is Kind.INTEGER)
    except (ValueError, OverflowError) as error:
        expected = "dates" if column.kind is Kind.DATE else "numbers"
        raise ValueError(f"Column {column.name!r} held {expected} in fitting: {error}.") from None


def _parse_dates(categorical: CategoricalArray) -> np.ndarray | ZonedTimestampArray:
    texts = [*map(str, categorical.categories), "NaT"]
    timestamps = parse_timestamps(texts)
    has_offset = np.array([bool(UTC_OFFSET.search(text)) for text in texts])
    has_offset = has_offset[~np.isnat(timestamps)]
    values = timestamps[categorical.codes]
    return ZonedTimestampArray(values, not has_offset.all()) if has_offset.any() else values


def _check_time_zone(column: Column, series: Series, dates: np.ndarray) -> None:
    """Reject a mix of naive and zoned timestamps, which differ by an unknown offset."""
    if column.has_time_zone is None:
        return
    if isinstance(series, ZonedTimestampArray) and series.has_naive:
        raise ValueError(
            f"Column {column.name!r} mixes timestamps with and without a time zone. "
            "Give all of them a time zone, or none."
        )
    if isinstance(series, ZonedTimestampArray) == column.has_time_zone or np.isnat(dates).all():
        return
    if column.has_time_zone:
        raise ValueError(
            f"Column {column.name!r} had a time zone in fitting but now has none. "
            "Set the time zone of its timestamps, as with tz_localize or a UTC offset."
        )
    raise ValueError(
        f"Column {column.name!r} had no time zone in fitting but now has one. Convert its "
        "timestamps to the training data's local time and remove the time zone."
    )


def _convert_to_int64(column: Column, values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f":
        largest_float = np.nextafter(float(HIGHEST), 0)
        rounded = np.clip(
            np.ceil(np.nan_to_num(values.astype(np.float64))), -largest_float, largest_float
        )
        return np.where(np.isnan(values), MISSING, rounded.astype(np.int64))
    if values.dtype == np.uint64 and values.max() > HIGHEST:
        raise create_overflow_error(column.name)
    return values.astype(np.int64, copy=False)
