"""Gathering a feature's values for the node's rows, and drawing a split of them."""

import numpy as np

from sapwood.engines.exact.random_draws import (
    draw_fraction,
    draw_missing_branch,
    interpolate_threshold,
)
from sapwood.engines.exact.randomized.state import RandomState
from sapwood.engines.exact.randomized.subsets import BRANCH_THRESHOLD, draw_subset
from sapwood.engines.exact.splitter.categories import is_categorical
from sapwood.engines.exact.splitter.feature_sampling import get_feature_seed
from sapwood.engines.exact.splitter.state import NO_MISSING_BRANCH, SplitterState
from sapwood.jit.decorators import Record, inline
from sapwood.jit.gather import gather
from sapwood.jit.intrinsics import skip_elements, to_unsigned
from sapwood.jit.simd import (
    VECTOR_WIDTH,
    broadcast,
    load,
    maximum,
    minimum,
    reduce_max,
    reduce_min,
    store,
    to_bitmask,
    to_float64,
)


@inline
def set_row_offsets(state: SplitterState, random: RandomState, block_count: int) -> None:
    """Locate the loaded node's rows in the matrix."""
    sample_indices = state.rows.sample_indices
    row_offsets = random.row_offsets
    row_step = random.matrix.row_step
    for block in range(block_count):
        row = block * VECTOR_WIDTH
        store(load(sample_indices, row) * row_step, row_offsets, row)


@inline
def _gather_values(
    random: RandomState, matrix: np.ndarray, feature: int, block_count: int
) -> tuple[float, float]:
    """Fill `values`, and return the minimum and the maximum of those that are not NaN."""
    column = skip_elements(matrix, feature * random.matrix.column_step)
    row_offsets = random.row_offsets
    values = random.values
    lows, highs = broadcast(np.inf), broadcast(-np.inf)
    for block in range(block_count):
        row = block * VECTOR_WIDTH
        vector = to_float64(gather(column, row_offsets, row))
        store(vector, values, row)
        lows = minimum(vector, lows)
        highs = maximum(vector, highs)
    return reduce_min(lows), reduce_max(highs)


@inline
def _replace_missing(values: np.ndarray, block_count: int, branch: int) -> bool:
    """Replace NaN by the infinity that takes `branch`, and return whether there was one."""
    sign = 1.0 - 2 * branch
    has_missing = False
    for block in range(block_count):
        row = block * VECTOR_WIDTH
        vector = load(values, row)
        has_missing |= to_bitmask(vector == vector) != (1 << VECTOR_WIDTH) - 1
        # `where` would compile to a masked store, which is slow.
        store(maximum(vector * sign, -np.inf) * sign, values, row)
    return has_missing


@inline
def draw_candidate(
    state: SplitterState, random: RandomState, feature: int, candidate: Record, block_count: int
) -> tuple[bool, float]:
    """Gather a feature and draw its split. Return whether it varies, and the highest left value."""
    matrix = random.matrix
    if len(matrix.float64):
        low, high = _gather_values(random, matrix.float64, feature, block_count)
    else:
        low, high = _gather_values(random, matrix.float32, feature, block_count)
    candidate.feature = feature
    if is_categorical(state, to_unsigned(feature)):
        is_varying = low <= high and draw_subset(state, random, candidate, int(high), block_count)
        return is_varying, BRANCH_THRESHOLD
    seed = get_feature_seed(state, feature)
    threshold = interpolate_threshold(low, high, draw_fraction(seed))
    candidate.threshold = threshold
    candidate.missing_branch = NO_MISSING_BRANCH
    if matrix.has_missing and low <= high:
        missing_branch = draw_missing_branch(seed) | (low == high)
        if _replace_missing(random.values, block_count, missing_branch):
            candidate.missing_branch = missing_branch
            candidate.threshold = threshold if low < high else np.inf
            return True, threshold
    return low < high, threshold
