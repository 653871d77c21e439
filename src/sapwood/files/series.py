"""Helpers for polars series, and the mapping of their types to column kinds."""

import polars as pl

from sapwood.files.options import TableError

TEXT_DTYPES = (pl.String, pl.Categorical, pl.Enum)
_TICKS_PER_SECOND = {"ms": 1e3, "us": 1e6, "ns": 1e9}


def find_first_true(mask: pl.Series) -> int | None:
    """Return the index of the first true element of `mask`, or None."""
    indices = mask.arg_true()
    return None if indices.is_empty() else indices[0]


def get_column_kind(column: pl.Series) -> str:
    """Return "number", "date" or "category" for a typed column."""
    if column.dtype.is_numeric():
        return "number"
    return "date" if column.dtype in (pl.Date, pl.Datetime) else "category"


def convert_declared_type(column: pl.Series) -> pl.Series:
    """Convert a column whose type the file declares to a type that estimators accept."""
    dtype = column.dtype
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        raise TableError(
            f"Column {column.name!r} holds lists, records or bytes, not single values. "
            f"Leave it out with --ignore {column.name!r}."
        )
    if dtype.is_float():
        return column.fill_nan(None)
    if isinstance(dtype, pl.Decimal):
        integers = column.cast(pl.Int64, strict=False)
        is_lossless = dtype.scale == 0 and integers.null_count() == column.null_count()
        return integers if is_lossless else column.cast(pl.String).cast(pl.Float64)
    if dtype in (pl.Time, pl.Duration):
        return column.cast(pl.Int64) / _TICKS_PER_SECOND[getattr(dtype, "time_unit", "ns")]
    return column.cast(pl.String) if dtype == pl.Null else column
