"""Splitting any kind of y into columns, and reading each as classes or as numbers."""

import sys
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sapwood.data.keys import MISSING
from sapwood.data.series import (
    CategoricalArray,
    NullableIntegerArray,
    ZonedTimestampArray,
    is_library_instance,
    read_series,
)
from sapwood.utils.formatting import format_count

MAX_LABELS = 65_000  # classes over all outputs; labels are stored as uint16


class TargetColumns(NamedTuple):
    """The columns of y, one for each output, in their original types."""

    columns: list[Any]
    name: str | None
    is_2d: bool


class ClassColumn(NamedTuple):
    """One output of a classifier."""

    classes: np.ndarray  # sorted
    labels: np.ndarray  # each row's index in `classes`
    order: np.ndarray | None  # class indices in declared order, if that is not the sorted order
    n_declared: int  # the number of classes, including declared ones that no row has


def require_target(y: object) -> None:
    """Raise ValueError if y is None."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")


def split_outputs(y: Any, n_rows: int) -> TargetColumns:
    """Split y into columns, and check that it has `n_rows` rows."""
    require_target(y)
    if sparse.issparse(y):
        raise ValueError("y must be dense; call y.toarray().")
    if isinstance(y, str):
        raise ValueError(f"y must be the target's values, not the name {y!r}; pass table[{y!r}].")
    if isinstance(y, np.ma.MaskedArray):
        _reject_missing(np.ma.getmaskarray(y).reshape(len(y), -1).max(axis=1))
    if is_library_instance("pandas", y, "Categorical"):
        y = sys.modules["pandas"].Series(y)  # a NumPy array would lose the declared order

    if is_library_instance("pandas", y, "Series") or is_library_instance("polars", y, "Series"):
        outputs = TargetColumns([y], _get_text_name(y.name), is_2d=False)
    elif is_library_instance("pandas", y, "DataFrame") or is_library_instance(
        "polars", y, "DataFrame"
    ):
        name = _get_text_name(y.columns[0]) if len(y.columns) == 1 else None
        outputs = TargetColumns([y[label] for label in y.columns], name, is_2d=True)
    else:
        outputs = _split_array(y)

    y_row_count = len(outputs.columns[0]) if outputs.columns else 0
    if not outputs.columns or y_row_count != n_rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"X has {n_rows:,} rows but y has {y_row_count:,}."
        )
    return outputs


def _get_text_name(label: object) -> str | None:
    return str(label) if isinstance(label, str) and label else None


def _split_array(y: Any) -> TargetColumns:
    values = np.asarray(y)
    if values.ndim not in (1, 2):
        raise ValueError(f"y should be a 1d array or a 2d one, but has shape {values.shape}.")
    if values.dtype.kind == "U" and isinstance(y, list | tuple):
        objects = np.array(y, object)
        if (objects != objects).any():  # as text, NaN would become the class "nan"
            values = objects
    is_2d = values.ndim == 2
    return TargetColumns(list(values.T) if is_2d else [values], None, is_2d)


def _reject_missing(is_missing: np.ndarray) -> None:
    if missing_count := int(np.count_nonzero(is_missing)):
        raise ValueError(
            f"Input y contains NaN or missing values in {format_count(missing_count, 'row')}, the "
            f"first at position {is_missing.argmax():,}. Drop those rows or fill them in."
        )


def _get_finite_values(
    series: np.ndarray | NullableIntegerArray | ZonedTimestampArray,
) -> np.ndarray:
    """Return the series as an array, after checking that no value is missing or infinite."""
    if isinstance(series, NullableIntegerArray):
        _reject_missing(series.values == MISSING)
        return series.values
    values = series.values if isinstance(series, ZonedTimestampArray) else series
    if values.dtype.kind in "fM":
        _reject_missing(values != values)
    if values.dtype.kind == "f" and np.isinf(values).any():
        raise ValueError("Input y contains infinity.")
    return values


def _encode_numeric_classes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes and each row's index among them."""
    if values.dtype.kind == "f" and (values != np.rint(values)).any():
        raise ValueError(
            "Unknown label type: continuous. y has non-integer values, so it looks like a "
            "regression target; use a regressor."
        )
    if values.dtype.kind == "M" or not 0 <= values.min() <= values.max() < MAX_LABELS:
        return np.unique(values, return_inverse=True)
    # Small non-negative integers index a presence table, which avoids the sort of `np.unique`.
    integers = values.astype(np.intp, copy=False)
    is_present = np.zeros(integers.max() + 1, np.bool_)
    is_present[integers] = True
    classes = np.flatnonzero(is_present).astype(values.dtype)
    if len(classes) == len(is_present):
        return classes, integers
    label_by_value = np.cumsum(is_present) - 1
    return classes, label_by_value[integers]


def _encode_categorical_classes(series: CategoricalArray, text_dtype: Any) -> ClassColumn:
    _reject_missing(series.codes < 0)
    present_codes = np.flatnonzero(np.bincount(series.codes)).tolist()
    is_text = [isinstance(series.categories[code], str) for code in present_codes]
    if any(is_text) and not all(is_text):
        raise ValueError("Unknown label type: y mixes text with numbers; make it one or the other.")
    sorted_codes = sorted(present_codes, key=series.categories.__getitem__)
    label_by_code = np.zeros(len(series.categories), np.intp)
    label_by_code[sorted_codes] = np.arange(len(sorted_codes))
    dtype = text_dtype if any(is_text) else None
    classes = np.array([series.categories[code] for code in sorted_codes], dtype)
    has_custom_order = series.declared and sorted_codes != present_codes
    order = label_by_code[present_codes] if has_custom_order else None
    n_declared = len(series.categories if series.declared else classes)
    return ClassColumn(classes, label_by_code[series.codes], order, n_declared)


def read_class_column(column: Any) -> ClassColumn:
    """Encode one column of y as classes."""
    dtype_kind = column.dtype.kind if isinstance(column, np.ndarray) else None
    if dtype_kind in ("S", "m"):  # `read_series` would convert bytes and durations
        _reject_missing(column != column)
        classes, labels = np.unique(column, return_inverse=True)
        return ClassColumn(classes, labels, None, len(classes))
    series = read_series(column)
    if isinstance(series, CategoricalArray):
        return _encode_categorical_classes(series, column.dtype if dtype_kind == "U" else object)
    classes, labels = _encode_numeric_classes(_get_finite_values(series))
    return ClassColumn(classes, labels, None, len(classes))


def read_numeric_column(column: Any) -> np.ndarray:
    """Return one column of y as numbers, parsing any that are written as text."""
    series = read_series(column)
    if isinstance(series, CategoricalArray):
        try:
            value_by_code = np.array([*map(float, series.categories), np.nan])  # code -1 is missing
        except ValueError as error:
            raise ValueError(
                f"y must be numbers ({error}); for classes, use a classifier."
            ) from None
        series = value_by_code[series.codes]
    values = _get_finite_values(series)
    if values.dtype.kind == "M":
        raise ValueError("y holds dates; convert them to numbers, such as days since a start date.")
    return values
