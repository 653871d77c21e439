"""Conversion of one pandas, polars, Arrow, NumPy or list column to a common representation."""

import datetime
import decimal
import numbers
import sys
from itertools import compress
from typing import Any, Literal, NamedTuple

import numpy as np

from sapwood.data.dates import combine_timestamps
from sapwood.data.keys import MISSING


class CategoricalArray(NamedTuple):
    """Dictionary-encoded values: `codes` index `categories`, and -1 is missing."""

    codes: np.ndarray
    categories: list[Any]
    declared: bool = False  # the source's dtype declares the categories and their order
    # The source's type: "string" is polars' and Arrow's, and "object" is any other text.
    dtype: Literal["object", "string", "categorical", "enum", "ordered"] = "object"


class NullableIntegerArray(NamedTuple):
    """Values of int64, in which MISSING marks a missing value."""

    values: np.ndarray


class ZonedTimestampArray(NamedTuple):
    """Timestamps that had a time zone, converted to UTC."""

    values: np.ndarray
    has_naive: bool = False  # some of them had no time zone


Series = np.ndarray | CategoricalArray | NullableIntegerArray | ZonedTimestampArray


def is_library_instance(library: str, value: Any, class_name: str) -> bool:
    """Return whether `value` is a `library.class_name`, without importing `library`."""
    # The class is also absent while another thread is importing the library.
    return isinstance(value, getattr(sys.modules.get(library), class_name, ()))


def create_overflow_error(name: str) -> ValueError:
    """Return the error for a column of integers that overflow int64."""
    return ValueError(
        f"Column {name!r} holds integers of 2**63 or more, which cannot be compared exactly. "
        "Subtract an offset, or convert it to floats."
    )


def read_series(values: Any) -> Series:
    """Convert a list, or a pandas, polars, Arrow or NumPy column."""
    if isinstance(values, list | tuple | range):
        return _from_objects(list(values))
    if isinstance(values, np.ndarray):
        return _from_numpy(values)
    if is_library_instance("pandas", values, "Series"):
        return _from_pandas(values)
    import polars as pl

    return _from_polars(values if isinstance(values, pl.Series) else pl.Series(values))


def factorize_series(series: Series) -> CategoricalArray:
    """Return `series` dictionary-encoded."""
    if isinstance(series, CategoricalArray):
        return series
    values = series if isinstance(series, np.ndarray) else series.values
    is_present = values != MISSING if isinstance(series, NullableIntegerArray) else values == values
    distinct_values, present_codes = np.unique(values[is_present], return_inverse=True)
    codes = np.full(len(values), -1)
    codes[is_present] = present_codes
    if values.dtype.kind == "M":
        return CategoricalArray(codes, np.datetime_as_string(distinct_values, "auto").tolist())
    categories = distinct_values.tolist()
    if values.dtype.kind == "f" and all(category.is_integer() for category in categories):
        categories = [int(category) for category in categories]
    return CategoricalArray(codes, categories)


def _from_numpy(values: np.ndarray) -> Series:
    kind = values.dtype.kind
    if values.ndim != 1:
        raise ValueError(f"A column must be a 1D array, but one has shape {values.shape}.")
    if kind == "b":
        return CategoricalArray(values.astype(np.int8), [False, True])
    if kind == "m":
        return values / np.timedelta64(1, "s")
    if kind == "c":
        raise ValueError("Complex data not supported.")
    return values if kind in "fiuM" else _from_objects(values.tolist())


def _is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def _from_objects(values: list[Any]) -> Series:
    value_codes: dict[Any, int] = {}
    try:
        codes = np.array(
            [value_codes.setdefault(value, len(value_codes)) for value in values], np.intp
        )
    except TypeError as error:
        raise TypeError(
            f"Each cell of the argument must be a string, a number or a date ({error})."
        ) from None
    return _from_distinct_objects(codes, list(value_codes))


def _from_distinct_objects(codes: np.ndarray, objects: list[Any]) -> Series:
    """Convert `objects[codes]` to numbers or dates if all of them are, else to categories."""
    is_present = np.array([*(not _is_missing(value) for value in objects), False])
    codes = np.where(is_present, np.cumsum(is_present) - 1, -1)[codes]
    values = list(compress(objects, is_present))
    types = set(map(type, values))

    def are_all_instances(*classes: type) -> bool:
        return bool not in types and all(issubclass(value_type, classes) for value_type in types)

    # Each lookup table ends with the missing value, which code -1 selects.
    if values and are_all_instances(datetime.timedelta, np.timedelta64, datetime.time):
        return np.array([*map(_to_seconds, values), np.nan])[codes]
    are_integers = bool(values) and are_all_instances(numbers.Integral)
    if are_integers and all(abs(int(value)) < 2**63 for value in values):
        return NullableIntegerArray(np.array([*values, MISSING], np.int64)[codes])
    if are_all_instances(numbers.Real, decimal.Decimal):
        return np.array([*values, np.nan], np.float64)[codes]
    if are_all_instances(datetime.date, np.datetime64):
        lookup = combine_timestamps([*map(_to_datetime64, values), np.datetime64("NaT", "us")])
        has_zone = [getattr(value, "tzinfo", None) is not None for value in values]
        if any(has_zone):
            return ZonedTimestampArray(lookup[codes], has_naive=not all(has_zone))
        return lookup[codes]
    return CategoricalArray(codes, [_normalize_category(value) for value in values])


def _to_datetime64(value: Any) -> np.datetime64:
    if hasattr(value, "to_datetime64"):  # pandas keeps nanoseconds
        return value.to_datetime64()
    if getattr(value, "tzinfo", None):
        # Subtracting in NumPy reaches beyond year 9999, where `astimezone` overflows.
        return np.datetime64(value.replace(tzinfo=None)) - np.timedelta64(value.utcoffset())
    return np.datetime64(value)


def _to_seconds(value: Any) -> float:
    """Return a duration in seconds, or a time of day in seconds since midnight."""
    if isinstance(value, datetime.time):
        return value.hour * 3600 + value.minute * 60 + value.second + value.microsecond / 1e6
    duration = value.to_timedelta64() if hasattr(value, "to_timedelta64") else np.timedelta64(value)
    return float(duration / np.timedelta64(1, "s"))


def _normalize_category(category: Any) -> Any:
    """Return `category` as a str, bool, int or float, independent of the source library."""
    if isinstance(category, datetime.date | np.datetime64):
        return str(np.datetime_as_string(_to_datetime64(category), "auto"))
    value = category.item() if isinstance(category, np.generic) else category
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value if isinstance(value, str | bool | int | float) else str(value)


def _from_pandas(series: Any) -> Series:
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories = dtype.categories.tolist()
        is_normalized = dtype.categories.dtype.kind in "fiub" or dtype.categories.dtype == "str"
        if not is_normalized:
            categories = [_normalize_category(category) for category in categories]
        return CategoricalArray(
            series.array.codes, categories, True, "ordered" if dtype.ordered else "categorical"
        )
    if isinstance(dtype, np.dtype | pd.SparseDtype) and dtype.kind != "O":
        return _from_numpy(series.to_numpy())
    if dtype.kind == "f":
        return np.asarray(series.to_numpy(np.float64, na_value=np.nan))
    if dtype.kind in "iu" and not series.hasnans:
        return series.to_numpy(dtype.numpy_dtype)
    if isinstance(dtype, pd.PeriodDtype):
        return series.dt.start_time.to_numpy()
    if isinstance(dtype, pd.DatetimeTZDtype):
        return ZonedTimestampArray(series.dt.tz_convert(None).to_numpy())
    try:
        codes, categories = series.array.factorize()
    except TypeError:  # cells that cannot be hashed get the same message as in an array
        return _from_objects(series.tolist())
    if isinstance(dtype, pd.StringDtype):
        return CategoricalArray(codes, categories.tolist())
    return _from_distinct_objects(codes, categories.tolist())


def read_ordered_dictionary(column: Any) -> CategoricalArray:
    """Convert a pyarrow ChunkedArray of ordered dictionary type, whose order polars would drop."""
    array = column.combine_chunks()
    codes = array.indices.cast("int64").fill_null(-1).to_numpy()
    return CategoricalArray(
        codes, [*map(_normalize_category, array.dictionary.to_pylist())], True, "ordered"
    )


def _from_polars(series: Any) -> Series:
    import polars as pl

    dtype = series.dtype
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        declared = dtype == pl.Enum
        if not declared:
            series = series.cast(pl.Enum(series.unique().drop_nulls().cast(pl.String)))
        codes = series.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
        categories = series.dtype.categories.to_list()
        if declared:
            return CategoricalArray(codes, categories, True, "enum")
        return CategoricalArray(
            codes, categories, False, "string" if dtype == pl.String else "categorical"
        )
    if dtype == pl.Boolean:
        return CategoricalArray(series.cast(pl.Int8).fill_null(-1).to_numpy(), [False, True])
    if dtype.is_nested():
        raise ValueError(f"Column {series.name!r} holds {dtype}; unnest it into separate columns.")
    if dtype.is_integer() and (series.null_count() or dtype in (pl.Int128, pl.UInt128)):
        int64_series = series.cast(pl.Int64, strict=False)
        if int64_series.null_count() > series.null_count():
            raise create_overflow_error(series.name)
        return NullableIntegerArray(int64_series.fill_null(MISSING).to_numpy())
    if getattr(dtype, "time_zone", None):
        return ZonedTimestampArray(series.to_numpy())
    if dtype.is_decimal() or dtype == pl.Null:
        series = series.cast(pl.Float64)
    return _from_numpy(series.to_numpy())
