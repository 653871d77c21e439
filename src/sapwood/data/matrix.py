"""The features as one matrix of floats, for a grower that needs neither bins nor keys."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from sapwood.data.bins import BinnedData, bin_table
from sapwood.data.keys import MISSING
from sapwood.data.table import ColumnTable, MatrixTable, Table
from sapwood.jit.decorators import kernel
from sapwood.jit.intrinsics import to_unsigned

MAX_MATRIX_CATEGORIES = 1023  # every 64 of them cost a pass over a node's rows
MAX_CELLS = 2**32  # offsets have 32 bits


class MatrixValues(NamedTuple):
    """A matrix as kernels read it, at `row * row_step + feature * column_step`.

    A category is its code, and a missing value is NaN.
    """

    float64: np.ndarray  # one of these two is empty
    float32: np.ndarray
    row_step: int
    column_step: int
    has_missing: bool


NO_MATRIX = MatrixValues(np.empty(0), np.empty(0, np.float32), 0, 0, False)


@dataclass(frozen=True)
class FeatureMatrix:
    """A table with its values as a matrix. It is binned only on demand."""

    table: Table
    values: MatrixValues
    n_threads: int

    @cached_property
    def binned(self) -> BinnedData:
        """The features as the rest of the exact engine reads them."""
        return bin_table(self.table, self.n_threads)


@kernel
def _find_non_finite(values: MatrixValues) -> tuple[bool, bool]:
    """Return whether `values` has a NaN, and whether it has an infinity."""
    missing_count = 0
    infinity_count = 0
    for index in range(to_unsigned(len(values.float64))):
        missing_count += np.isnan(values.float64[index])
        infinity_count += abs(values.float64[index]) == np.inf
    for index in range(to_unsigned(len(values.float32))):
        missing_count += np.isnan(values.float32[index])
        infinity_count += abs(values.float32[index]) == np.inf
    return missing_count > 0, infinity_count > 0


def _choose_float_type(arrays: list[np.ndarray]) -> type:
    return (
        np.float32 if all(np.can_cast(array.dtype, np.float32) for array in arrays) else np.float64
    )


def _stack_columns(table: ColumnTable) -> np.ndarray:
    is_float = table.schema.is_float
    numerical_arrays = list(compress(table.arrays, is_float))
    columns: np.ndarray = np.array(table.arrays, _choose_float_type(numerical_arrays))
    for feature in np.flatnonzero(~is_float):
        columns[feature, table.arrays[feature] == MISSING] = np.nan
    return columns.T


def _convert_to_floats(table: Table) -> np.ndarray | None:
    """Return a dense table's values, as float32 if their types allow, or None if no float does."""
    if isinstance(table, MatrixTable):
        return np.asarray(table.values, _choose_float_type([table.values]))
    category_counts = table.schema.n_categories
    has_few_categories = (category_counts >= 0) & (category_counts <= MAX_MATRIX_CATEGORIES)
    if isinstance(table, ColumnTable) and (table.schema.is_float | has_few_categories).all():
        return _stack_columns(table)
    return None


def read_feature_matrix(table: Table, n_threads: int) -> FeatureMatrix | None:
    """Return a dense table of finite numbers and categories as a matrix, or None for any other.

    A contiguous array of float32 or float64 is not copied.
    """
    feature_count = len(table.schema)
    matrix = _convert_to_floats(table) if table.n_rows * feature_count < MAX_CELLS else None
    if matrix is None:
        return None
    is_column_major = matrix.flags.f_contiguous
    cells = matrix.ravel("F" if is_column_major else "C")
    values = MatrixValues(
        float64=cells if cells.dtype == np.float64 else NO_MATRIX.float64,
        float32=cells if cells.dtype == np.float32 else NO_MATRIX.float32,
        row_step=1 if is_column_major else feature_count,
        column_step=table.n_rows if is_column_major else 1,
        has_missing=False,
    )
    has_missing, has_infinity = _find_non_finite(values)
    if has_infinity:  # binning raises the error that names its column
        return None
    return FeatureMatrix(table, values._replace(has_missing=has_missing), n_threads)
