"""The configuration of a histogram fit, and its size limits."""

from typing import NamedTuple, Protocol

from sapwood.criteria.losses import Loss
from sapwood.engines.params import GrowthParams
from sapwood.jit.simd import Vector

MAX_LEAVES = 1 << 21
MAX_ROWS = 2**30 - 1  # a bin's row count and hessian sum share one 64-bit word


class GainCriterion(Protocol):
    """An impurity or boosting's second-order gain, as a named tuple that kernels can call."""

    def compute_divergence(
        self, total: Vector, weight: Vector, node_total: Vector, node_weight: Vector, /
    ) -> Vector:
        """Return one child's term of a split's gain."""


class HistogramConfig(NamedTuple):
    """The options of a fit with the histogram engine."""

    loss: Loss
    growth_params: GrowthParams
    n_classes: int  # 0 for regression
    max_bins: int = 255
    seed: int = 0
    subsample: float = 1.0
    validation_fraction: float = 0.0  # of the training table; a row count if it is 1 or more
    has_validation_table: bool = False  # the source also holds X_val
    reorders_rows: bool = False  # pays off over many trees, if no caller reads rows by position

    @property
    def has_validation_set(self) -> bool:
        """Whether some rows are used for validation instead of training."""
        return self.has_validation_table or self.validation_fraction > 0


def check_row_count(*arrays: object) -> None:
    """Reject in-memory inputs of more than MAX_ROWS rows, by their shape and before any copy."""
    for array in arrays:
        row_count = next(iter(getattr(array, "shape", ())), None)
        if isinstance(row_count, int) and row_count > MAX_ROWS:
            raise ValueError(f"X has {row_count:,} rows; histogram trees need 1 to {MAX_ROWS:,}.")
