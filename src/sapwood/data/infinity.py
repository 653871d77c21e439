"""Clipping infinite features, which boosting accepts but order keys cannot represent."""

from dataclasses import replace

import numpy as np

from sapwood.data.table import ColumnTable, MatrixTable, SparseTable, Table

MAX_FLOAT = np.finfo(np.float64).max


def _clip_array(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind != "f" or not np.isinf(values).any():
        return values
    return values.astype(np.float64).clip(-MAX_FLOAT, MAX_FLOAT)


def clip_infinities(table: Table) -> Table:
    """Return the table with ±inf as the largest floats, copying only the affected arrays."""
    if isinstance(table, MatrixTable):
        return replace(table, values=_clip_array(table.values))
    if isinstance(table, ColumnTable):
        return replace(table, arrays=[_clip_array(array) for array in table.arrays])
    if isinstance(table, SparseTable) and np.isinf(table.values.data).any():
        matrix = table.values.copy()
        matrix.data = _clip_array(matrix.data)
        return replace(table, values=matrix)
    return table
