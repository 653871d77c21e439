"""Adapters that give arrays, data frames and Python containers one interface."""

import os
from collections.abc import Callable, Mapping, Sequence, Sized
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sapwood.data.keys import MAX_EXACT_INTEGER
from sapwood.data.schema import ROW_LABELS
from sapwood.data.series import Series, is_library_instance, read_ordered_dictionary, read_series

if TYPE_CHECKING:
    from scipy import sparse

MAX_CONVERTED_ROWS = 8192  # copying a longer column takes more time than looking it up


class Source(NamedTuple):
    """Two-dimensional input whose columns are converted on demand."""

    shape: tuple[int, int]
    names: list[str] | None
    matrix: np.ndarray | sparse.csr_array | None  # all values, if they form one numeric array
    read_column: Callable[[int], Series]
    labels: tuple[str, ...] | None = None  # of a pandas frame that has no `names`, as text


def _from_array(X: Any) -> Source:
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(object), np.nan)
    is_list = isinstance(X, list | tuple)
    if is_list:
        _check_rows(X)
    values = np.asarray(X)
    if is_list and (values.dtype.kind in "US" or _has_inexact_integers(values)):
        values = np.array(X, object)  # keeps each cell's own type
    if values.ndim == 0:
        raise ValueError(f"Expected a 2D array or a table in memory, got {type(X).__name__}.")
    if values.shape == (0,):
        values = values.reshape(0, 0)
    if values.ndim != 2:
        raise ValueError(
            f"Expected a 2D array of rows and columns, got {values.ndim}D. Reshape your data with "
            "X.reshape(-1, 1) for a single feature or X.reshape(1, -1) for a single row."
        )
    matrix = values if values.dtype.kind in "fiub" else None
    return Source(values.shape, None, matrix, lambda index: read_series(values[:, index]))


def _check_rows(rows: Sequence[Any]) -> None:
    if rows and isinstance(rows[0], list | tuple | np.ndarray):
        for index, row in enumerate(rows):
            length = len(row) if isinstance(row, Sized) else 1
            if length != len(rows[0]):
                raise ValueError(
                    f"The rows of X differ in length: row 0 has {len(rows[0])} and row {index} "
                    f"has {length} values. Write None for a missing one."
                )


def _from_columns(columns: Mapping[Any, Any]) -> Source:
    arrays = list(columns.values())
    if any(isinstance(values, str) or not isinstance(values, Sized) for values in arrays):
        raise ValueError("A dict must map names to whole columns; for one row, pass [row].")
    lengths = {len(values) for values in arrays}
    if len(lengths) > 1:
        raise ValueError(f"The columns of X differ in length: {min(lengths)} to {max(lengths)}.")
    shape = (max(lengths, default=0), len(arrays))
    names = [str(name) for name in columns]
    return Source(shape, names, None, lambda index: read_series(arrays[index]))


def _from_records(rows: Sequence[Mapping[Any, Any]]) -> Source:
    if not all(isinstance(row, Mapping) for row in rows):
        raise ValueError("X mixes dicts with other rows; use one type for all rows.")
    names = dict.fromkeys(name for row in rows for name in row)
    return _from_columns({name: [row.get(name) for row in rows] for name in names})


def _has_inexact_integers(values: np.ndarray) -> bool:
    """Return whether a conversion to floats may hide integers that need int64."""
    return values.dtype.kind == "f" and bool((np.abs(values) > MAX_EXACT_INTEGER).any())


def _from_sparse(X: Any) -> Source:
    from scipy import sparse

    if X.ndim != 2 or X.dtype.kind == "c":
        raise ValueError("Sparse input must be a 2D array of real numbers.")
    matrix = sparse.csr_array(X)
    matrix.check_format()  # kernels trust its indices
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return Source(X.shape, None, matrix, lambda index: matrix[:, [index]].toarray().ravel())


def _to_numeric_matrix(frame: Any) -> np.ndarray | None:
    """Return a pandas frame of numbers as one array, if that is exact and faster than by column."""
    dtypes = set(frame.dtypes.tolist())
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in dtypes):
        return None
    if len(dtypes) == 1:
        return np.asarray(frame.to_numpy())
    if len(frame) > MAX_CONVERTED_ROWS:
        return None
    matrix = np.asarray(frame.to_numpy(np.float64))
    return None if _has_inexact_integers(matrix) else matrix


def _from_pandas(frame: Any) -> Source:
    labels = frame.columns.tolist()
    is_named = any(isinstance(label, str) for label in labels)
    unique_labels = labels
    if not frame.columns.is_unique:
        unique_labels = range(len(labels))
        frame = frame.set_axis(unique_labels, axis=1)
    label_strings = [str(label) for label in labels]
    return Source(
        frame.shape,
        label_strings if is_named else None,
        _to_numeric_matrix(frame),
        lambda index: read_series(frame[unique_labels[index]]),
        None if is_named else tuple(label_strings),
    )


def _from_arrow(X: Any) -> Source:
    import polars as pl

    # Arrow keeps a pandas index as a column, and row numbers often leak the target.
    frame = X if isinstance(X, pl.DataFrame) else pl.DataFrame(X).select(pl.exclude(ROW_LABELS))

    def read_column(index: int) -> Series:
        series = frame.to_series(index)
        if is_library_instance("pyarrow", X, "Table") and getattr(
            X[series.name].type, "ordered", False
        ):
            return read_ordered_dictionary(X[series.name])
        return read_series(series)

    return Source(frame.shape, frame.columns, None, read_column)


def read_source(X: Any) -> Source:
    """Wrap an array, data frame, sparse matrix, dict of columns or list of rows."""
    if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        return _from_records(X)
    if isinstance(X, np.ndarray | list | tuple):
        return _from_array(X)
    if any(is_library_instance("scipy.sparse", X, name) for name in ("sparray", "spmatrix")):
        return _from_sparse(X)
    if is_library_instance("pandas", X, "DataFrame"):
        return _from_pandas(X)
    if isinstance(X, Mapping):
        return _from_columns(X)
    if isinstance(X, str | os.PathLike):
        raise ValueError(f"X must be a table, not the name {X!r}; see sapwood.read_table.")
    if hasattr(X, "__dask_graph__"):
        raise ValueError(
            "This estimator needs all its rows in memory and will not collect a Dask collection. "
            "Call X.compute() if they fit, or use an estimator that fits on Dask."
        )
    if hasattr(X, "__arrow_c_stream__") and len(getattr(X, "shape", "2D")) == 2:
        return _from_arrow(X)
    return _from_array(X)
