"""Validated input behind one interface: a schema, and blocks of order keys on demand.

A table refers to the caller's arrays, and copies only the block that is being read.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sapwood.data.keys import KeyBlock, floats_to_keys, write_float_keys
from sapwood.data.schema import Schema
from sapwood.jit.decorators import kernel
from sapwood.jit.intrinsics import to_unsigned
from sapwood.jit.simd import where

if TYPE_CHECKING:
    from scipy import sparse

KEYS_PER_BLOCK = 2**16  # half a megabyte, which stays in the L2 cache
BLOCK_ALIGNMENT = 64  # in rows
FEATURES_PER_SLICE = 32
ALL = slice(None)
type Rows = slice | np.ndarray
type Columns = slice | np.ndarray


def _split_range(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def _equalize_step(length: int, max_step: int, n_threads: int) -> int:
    """Return a step that gives each of several threads the same share of a range."""
    if n_threads == 1:
        return max_step
    steps_per_thread = math.ceil(length / (max_step * n_threads))
    return math.ceil(length / (steps_per_thread * n_threads))


class Offset(NamedTuple):
    """A column that is no feature: boosting adds it to the raw predictions."""

    name: str
    values: np.ndarray


@dataclass(frozen=True)
class Table:
    """A feature matrix. Subclasses differ in how they store the values."""

    schema: Schema
    n_rows: int
    offset: Offset | None = field(default=None, kw_only=True)

    def read_keys(self, rows: Rows, features: Columns = ALL) -> KeyBlock:
        """Return the keys of `X[rows][:, features]`."""
        raise NotImplementedError

    def take_rows(self, rows: np.ndarray) -> Table:
        """Return the table of `X[rows]`."""
        table = self._take_features(rows)
        if self.offset is None:
            return table
        return replace(table, offset=Offset(self.offset.name, self.offset.values[rows]))

    def _take_features(self, rows: np.ndarray) -> Table:
        raise NotImplementedError

    def get_block_size(self, min_rows: int, n_features: int) -> int:
        """Return the number of rows per block when `n_features` features are read together."""
        return max(min_rows, KEYS_PER_BLOCK // n_features // BLOCK_ALIGNMENT * BLOCK_ALIGNMENT)

    def list_feature_slices(self) -> list[slice]:
        """Return slices that cover the features, so that a wide table is read in long blocks."""
        n_features = len(self.schema)
        is_wide = n_features > 2 * FEATURES_PER_SLICE
        return _split_range(n_features, FEATURES_PER_SLICE if is_wide else n_features)

    def iter_blocks(self, n_features: int | None = None, n_threads: int = 1) -> list[slice]:
        """Return slices that cover the rows, sized for reading `n_features` (default: all)."""
        block_size = self.get_block_size(BLOCK_ALIGNMENT, n_features or len(self.schema))
        return _split_range(self.n_rows, _equalize_step(self.n_rows, block_size, n_threads))

    def read_column_keys(self, feature: int) -> np.ndarray:
        """Return the keys of `X[:, feature]`."""
        return self.read_keys(ALL, np.array([feature])).keys

    def _get_feature_indices(self, features: Columns) -> np.ndarray:
        if isinstance(features, slice):
            return np.arange(*features.indices(len(self.schema)))
        return features

    def _create_infinity_error(self, feature: int) -> ValueError:
        return ValueError(
            f"Input X contains infinity in column {self.schema.names[feature]!r}. "
            "Replace it with a finite number, or with NaN for missing."
        )


@dataclass(frozen=True)
class MatrixTable(Table):
    """A dense numeric array."""

    values: np.ndarray

    def read_keys(self, rows: Rows, features: Columns = ALL) -> KeyBlock:
        values = self.values[rows]
        if isinstance(features, np.ndarray) and values.flags.c_contiguous:
            values = values.take(features, axis=1)  # faster than fancy indexing
        else:
            values = values[:, features]
        # The keys keep the memory order of the values, which avoids a transposing copy.
        is_column_major = abs(values.strides[0]) < abs(values.strides[1])
        keys, infinity_count = floats_to_keys(values.T if is_column_major else values)
        if infinity_count:
            index = int(np.isinf(values.astype(np.float64)).any(axis=0).argmax())
            raise self._create_infinity_error(self._get_feature_indices(features)[index])
        n_rows, n_features = values.shape
        if is_column_major:
            return KeyBlock(keys, n_rows, 1, n_rows)
        return KeyBlock(keys, n_rows, n_features, 1)

    def _take_features(self, rows: np.ndarray) -> Table:
        return MatrixTable(self.schema, len(rows), self.values[rows])


@kernel
def _scatter_entries(
    csr_arrays: tuple[np.ndarray, ...],
    rows: np.ndarray,
    features: np.ndarray,
    output_columns: np.ndarray,
    keys: np.ndarray,
) -> None:
    """Densify `rows` and `features` of a CSR matrix into `keys`.

    `output_columns` is zeroed scratch space that receives each selected feature's 1-based column.
    Entries of other features go to the last element of `keys`, which avoids a branch.
    """
    row_offsets, entry_features, entry_keys = csr_arrays
    n_features = len(features)
    discard_offset = len(keys) - 1
    for index in range(n_features):
        output_columns[features[index]] = index + 1
    for output_row in range(len(rows)):
        row = rows[output_row]
        for entry in range(to_unsigned(row_offsets[row]), to_unsigned(row_offsets[row + 1])):
            column = output_columns[entry_features[entry]]
            offset = where(column > 0, output_row * n_features + column - 1, discard_offset)
            keys[to_unsigned(offset)] = entry_keys[entry]


@dataclass(frozen=True)
class SparseTable(Table):
    """A numeric SciPy array in compressed sparse row (CSR) format."""

    values: sparse.csr_array

    def read_keys(self, rows: Rows, features: Columns = ALL) -> KeyBlock:
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(self.n_rows))
        rows = rows.astype(np.int64, copy=False)
        features = self._get_feature_indices(features)
        output_columns = np.zeros(len(self.schema), np.int32)
        keys = np.zeros(len(rows) * len(features) + 1, np.int64)  # the key of 0.0 is 0
        _scatter_entries(self._csr_arrays, rows, features, output_columns, keys)
        return KeyBlock(keys[:-1], len(rows), len(features), 1)

    def list_feature_slices(self) -> list[slice]:
        return [slice(0, len(self.schema))]  # every read scans all the entries of its rows

    @cached_property
    def _csr_arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        matrix = self.values
        return (
            matrix.indptr.astype(np.int64),
            matrix.indices.astype(np.uint32),
            self.compute_entry_keys(matrix),
        )

    def _take_features(self, rows: np.ndarray) -> Table:
        return SparseTable(self.schema, len(rows), self.values[rows])

    def compute_entry_keys(self, matrix: sparse.csr_array | sparse.csc_array) -> np.ndarray:
        """Return the keys of the stored entries of `matrix`, which is `values` as CSR or CSC."""
        keys, infinity_count = floats_to_keys(matrix.data)
        if infinity_count:
            entry = np.isinf(self.values.data).argmax()
            raise self._create_infinity_error(self.values.indices[entry])
        return keys


@dataclass(frozen=True)
class ColumnTable(Table):
    """One array per feature: numbers for a NUMBER column, and keys for any other."""

    arrays: list[np.ndarray]

    def read_keys(self, rows: Rows, features: Columns = ALL) -> KeyBlock:
        feature_indices = self._get_feature_indices(features).tolist()
        n_rows = len(self.arrays[0][rows])
        keys = np.empty((len(feature_indices), n_rows), np.int64)
        is_float = self.schema.is_float
        for index, feature in enumerate(feature_indices):
            if not is_float[feature]:
                keys[index] = self.arrays[feature][rows]
                continue
            floats = np.ascontiguousarray(self.arrays[feature][rows], np.float64)
            if write_float_keys(floats, keys[index]):
                raise self._create_infinity_error(feature)
        return KeyBlock(keys.ravel(), n_rows, 1, n_rows)

    def _take_features(self, rows: np.ndarray) -> Table:
        return ColumnTable(self.schema, len(rows), [array[rows] for array in self.arrays])

    def get_block_size(self, min_rows: int, n_features: int) -> int:
        # Each feature of each block costs several Python calls, which long blocks amortize.
        amortizing_rows = BLOCK_ALIGNMENT * max(1, min(128, KEYS_PER_BLOCK // len(self.schema)))
        return super().get_block_size(max(min_rows, amortizing_rows), n_features)
