"""Type aliases and protocols for the arguments of public functions.

The protocols are structural, so that pandas, polars, pyarrow, SciPy and Dask need not be imported.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike


class SupportsShape(Protocol):
    """An array, sparse matrix, data frame, series or Arrow table."""

    @property
    def shape(self) -> tuple[Any, ...]:
        """The size of each dimension."""


class SupportsColumns(Protocol):
    """A data frame, including a lazy one that has no shape."""

    @property
    def columns(self) -> Any:
        """The columns or their names."""


type MatrixLike = (
    ArrayLike
    | SupportsShape
    | SupportsColumns
    | Mapping[str, Any]
    | Sequence[Sequence[Any]]
    | Sequence[Mapping[str, Any]]
)
"""X: an array, sparse matrix, data frame, mapping of columns, or sequence of rows."""

type TargetLike = ArrayLike | SupportsShape | Sequence[Any]
"""y: labels or values, with one column for each output."""

type WeightLike = ArrayLike | SupportsShape
"""sample_weight: one weight for each row."""

type RowLike = MatrixLike | Sequence[Any]
"""One row of X: its values in order or by name, or a table of one row."""

type FeatureSelection = str | Sequence[str | int | bool] | np.ndarray
"""Features by name, index or boolean mask, as in `categorical_features`."""

type FilePath = str | os.PathLike[str]
type RandomStateLike = int | np.random.RandomState | None
