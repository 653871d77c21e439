"""The buffers of the search for random splits."""

from typing import NamedTuple

import numpy as np

from sapwood.data.matrix import MAX_MATRIX_CATEGORIES, NO_MATRIX, MatrixValues
from sapwood.engines.params import GrowthParams
from sapwood.jit.simd import VECTOR_WIDTH

# The random split of a feature that varies in the node.
CANDIDATE = np.dtype(
    [
        ("feature", np.int64),
        ("threshold", np.float64),  # infinite if only missing values go right
        ("missing_branch", np.int64),  # NO_MISSING_BRANCH if the node has no missing value
        ("left_weight", np.float64),
        ("right_count", np.int64),  # of rows
    ]
)


class RandomState(NamedTuple):
    """One thread's view of the matrix, with its buffers. A block is a vector of a node's rows."""

    matrix: MatrixValues
    has_class_runs: bool  # whether rows have weight 1, and are in order of their classes
    has_limits: bool  # whether a split of a feature that varies can be forbidden
    run_stops: np.ndarray  # by statistic: the row that ends its class
    class_offsets: np.ndarray  # by label, for the counting sort
    row_offsets: np.ndarray  # by row, into the matrix
    values: np.ndarray  # by row, of the current feature
    code_indices: np.ndarray  # by row: its category's code plus 1, or 0 if it is missing
    branch_values: np.ndarray  # by that index: the branch of the current subset, as a float
    block_counts: np.ndarray  # by block: the earlier rows that the current feature sends right
    candidates: np.ndarray  # of CANDIDATE
    gains: np.ndarray  # by candidate
    right_masks: np.ndarray  # [candidate, block]: a bit for each row that goes right


def allocate_random_state(
    matrix: MatrixValues, params: GrowthParams, row_count: int, run_count: int
) -> RandomState:
    """Allocate the buffers for nodes of up to `row_count` rows and `run_count` class runs."""
    max_features = params.sampled_feature_count
    block_count = row_count // VECTOR_WIDTH + 1
    return RandomState(
        matrix=matrix,
        has_class_runs=run_count > 0,
        has_limits=bool(
            params.min_samples_leaf
            or params.min_weight_leaf
            or params.min_gain
            or params.is_poisson
        ),
        run_stops=np.empty(1 + run_count, np.uint32),
        class_offsets=np.empty(run_count, np.uint32),
        row_offsets=np.empty(block_count * VECTOR_WIDTH, np.uint32),
        values=np.empty(block_count * VECTOR_WIDTH),
        code_indices=np.empty(block_count * VECTOR_WIDTH, np.int64),
        branch_values=np.empty(MAX_MATRIX_CATEGORIES + 1),
        block_counts=np.empty(block_count, np.uint32),
        candidates=np.empty(max_features, CANDIDATE),
        gains=np.empty(max_features + VECTOR_WIDTH),
        right_masks=np.empty((max_features, block_count), np.uint8),
    )


# A placeholder of the same type, for the general grower.
NO_RANDOM_STATE = allocate_random_state(NO_MATRIX, GrowthParams(np.empty(0)), 0, 0)
