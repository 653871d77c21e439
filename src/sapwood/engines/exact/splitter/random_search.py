"""Random splits. Each depends only on the node's seed, the feature and the node's values."""

import numpy as np

from sapwood.criteria.impurities import Criterion
from sapwood.data.keys import HIGHEST, MISSING
from sapwood.engines.exact.random_draws import draw_index, draw_missing_branch, draw_threshold_key
from sapwood.engines.exact.splitter.accumulators import (
    round_up_to_vector,
    subtract_accumulators,
    sum_class_weights,
)
from sapwood.engines.exact.splitter.categorical_search import (
    evaluate_category_prefixes,
    evaluate_one_hot_splits,
    search_categories,
)
from sapwood.engines.exact.splitter.categories import (
    get_first_known_category,
    is_categorical,
    is_multiway,
)
from sapwood.engines.exact.splitter.feature_sampling import get_feature_seed
from sapwood.engines.exact.splitter.gain import compute_split_gains, set_best_split
from sapwood.engines.exact.splitter.gather import gather_leading_keys, gather_sparse_entries
from sapwood.engines.exact.splitter.sorted_search import sum_leading_rows
from sapwood.engines.exact.splitter.state import (
    EMPTY,
    LEFT_SUMS,
    NO_MISSING_BRANCH,
    NODE_TOTAL,
    WEIGHT,
    SplitterState,
)
from sapwood.engines.params import ONE_HOT
from sapwood.jit.arithmetic import hash_splitmix64
from sapwood.jit.compress import list_selected_lanes
from sapwood.jit.decorators import inline, routine
from sapwood.jit.intrinsics import mask_low_bits, popcount, to_signed, to_unsigned
from sapwood.jit.simd import (
    VECTOR_WIDTH,
    Vector,
    broadcast,
    load,
    maximum,
    minimum,
    reduce_max,
    reduce_min,
    store,
    sum_lanes,
    to_bitmask,
    where,
)

MAX_MASKED_STATISTICS = 6  # with more classes, adding each row to its own is faster

type KeyRange = tuple[Vector, Vector, Vector]  # minimum, non-missing minimum, maximum


@inline
def _extend_range(key_range: KeyRange, key: Vector) -> KeyRange:
    min_key, min_known_key, max_key = key_range
    known_key = where(key == MISSING, HIGHEST, key)
    return minimum(min_key, key), minimum(min_known_key, known_key), maximum(max_key, key)


@routine
def _draw_split(
    state: SplitterState, feature: int, min_key: int, min_known_key: int, max_key: int
) -> tuple[int, int]:
    """Draw a uniform threshold and the missing values' branch, and set `is_constant`."""
    state.splits[feature].is_constant = min_key == max_key
    if min_known_key >= max_key:  # the only possible split is known against missing
        return HIGHEST, 1
    seed = get_feature_seed(state, feature)
    is_float = state.data.columns[feature].is_float
    missing_branch = draw_missing_branch(seed) if min_key == MISSING else NO_MISSING_BRANCH
    return draw_threshold_key(seed, min_known_key, max_key, is_float), missing_branch


@inline
def draw_threshold(state: SplitterState, feature: int, key_count: int) -> tuple[int, int]:
    """Draw a threshold among the sorter's first `key_count` keys, and a missing branch."""
    key_range = (HIGHEST, HIGHEST, MISSING)
    for index in range(key_count):
        key_range = _extend_range(key_range, state.sorter.keys[index])
    min_key, min_known_key, max_key = key_range
    return _draw_split(state, feature, min_key, min_known_key, max_key)


@inline
def _set_random_split(
    state: SplitterState, feature: int, gain: float, left: int, threshold: int, missing_branch: int
) -> None:
    """Record a drawn split, whose left child is accumulator `left`."""
    set_best_split(state, feature, gain, threshold, state.sums[WEIGHT, left])
    if missing_branch != NO_MISSING_BRANCH:
        state.splits[feature].missing_branch = missing_branch


@routine
def evaluate_random_sparse_threshold(
    criterion: Criterion, state: SplitterState, feature: int
) -> None:
    """Draw and evaluate a threshold of a sparse feature, reading only its stored entries."""
    keys = state.sorter.keys
    rows = state.sorter.items
    entry_count = gather_sparse_entries(state, feature)
    keys[entry_count] = 0
    has_zeros = entry_count < state.node.row_count
    threshold, missing_branch = draw_threshold(state, feature, entry_count + has_zeros)
    if state.splits[feature].is_constant:
        return
    # Sum the child without the implicit zeros; the other child is the node minus that.
    zeros_go_left = threshold >= 0
    row_count = 0
    for entry in range(entry_count):
        goes_left = missing_branch == 0 if keys[entry] == MISSING else keys[entry] <= threshold
        rows[row_count] = rows[entry]
        row_count += goes_left != zeros_go_left
    sum_leading_rows(state, LEFT_SUMS, row_count)
    if zeros_go_left:
        subtract_accumulators(state, LEFT_SUMS, NODE_TOTAL, LEFT_SUMS)
    constraint = broadcast(state.params.monotonic_constraints[feature])
    gains = compute_split_gains(criterion, state, LEFT_SUMS, EMPTY, NODE_TOTAL, constraint)
    _set_random_split(state, feature, gains[0], LEFT_SUMS, threshold, missing_branch)


@inline
def _draw_dense_threshold(state: SplitterState, feature: int) -> tuple[int, int]:
    """Gather a feature's keys, and draw a threshold and the missing values' branch."""
    keys = state.sorter.keys
    padded_count = round_up_to_vector(state.node.row_count)
    gather_leading_keys(state, feature, padded_count)
    key_range = (broadcast(HIGHEST), broadcast(HIGHEST), broadcast(MISSING))
    for row in range(0, padded_count, VECTOR_WIDTH):
        key_range = _extend_range(key_range, load(keys, row))
    min_keys, min_known_keys, max_keys = key_range
    min_known_key = reduce_min(min_known_keys)
    min_key = MISSING if to_bitmask(min_keys == MISSING) else min_known_key
    return _draw_split(state, feature, min_key, min_known_key, reduce_max(max_keys))


@inline
def _send_missing_right(state: SplitterState) -> None:
    """Subtract 1 from the gathered keys, which wraps MISSING around to the highest key."""
    keys = state.sorter.keys
    for row in range(0, state.node.row_count, VECTOR_WIDTH):
        store(load(keys, row) - 1, keys, row)


@routine
def sum_rows_up_to(state: SplitterState, left: int, values: np.ndarray, threshold: float) -> None:
    """Set accumulator `left` to the rows whose `values`, or keys, are at most `threshold`."""
    node = state.node
    if node.first_output_stop > MAX_MASKED_STATISTICS:
        rows = state.sorter.items
        left_count = 0
        for row in range(0, node.row_count, VECTOR_WIDTH):
            left_mask = to_bitmask(load(values, row) <= threshold)
            left_mask &= mask_low_bits(node.row_count - row)
            store(list_selected_lanes(left_mask) + row, rows, left_count)
            left_count += popcount(left_mask)
        sum_leading_rows(state, left, left_count)
        return
    for statistic in range(WEIGHT + (node.first_output_stop > 0), node.statistic_count):
        contribution = to_unsigned(state.statistics[statistic].contribution)
        statistic_indices = state.rows.statistic_indices[contribution]
        contributions = state.rows.contributions[contribution]
        total = broadcast(0.0)
        for row in range(0, node.row_count, VECTOR_WIDTH):
            is_added = (load(statistic_indices, row) == statistic) & (
                load(values, row) <= threshold
            )
            total += where(is_added, load(contributions, row), 0.0)
        state.sums[statistic, left] = sum_lanes(total)
    sum_class_weights(state, left, left + 1)


@routine
def evaluate_random_thresholds(
    criterion: Criterion, state: SplitterState, start: int, stop: int
) -> int:
    """Draw and evaluate a threshold for the next numerical features in `feature_order[start:stop]`.

    Up to eight that vary take one lane each. Returns the `start` of the next call.
    """
    lanes = state.lanes
    lane_count = 0
    while start < stop and lane_count < VECTOR_WIDTH:
        feature = state.feature_order[start]
        start += 1
        if is_categorical(state, feature):
            continue
        threshold, missing_branch = _draw_dense_threshold(state, feature)
        if state.splits[feature].is_constant:
            continue
        if missing_branch == 1:
            _send_missing_right(state)
        max_left_key = threshold - (missing_branch == 1)
        sum_rows_up_to(state, LEFT_SUMS + lane_count, state.sorter.keys, max_left_key)
        lanes.features[lane_count] = feature
        lanes.monotonic_constraints[lane_count] = state.params.monotonic_constraints[feature]
        lanes.thresholds[lane_count] = threshold
        lanes.missing_branches[lane_count] = missing_branch
        lane_count += 1
    if not lane_count:
        return start
    constraints = load(lanes.monotonic_constraints, 0)
    gains = compute_split_gains(criterion, state, LEFT_SUMS, EMPTY, NODE_TOTAL, constraints)
    for lane in range(lane_count):
        feature = to_signed(lanes.features[lane])
        threshold = lanes.thresholds[lane]
        missing_branch = lanes.missing_branches[lane]
        _set_random_split(state, feature, gains[lane], LEFT_SUMS + lane, threshold, missing_branch)
    return start


@routine
def shuffle_categories(state: SplitterState, feature: int, category_count: int) -> int:
    """Shuffle the categories into `sorter.items`, and return how many of them go left."""
    seed = get_feature_seed(state, feature)
    categories = state.sorter.items
    for category in range(category_count):  # inside-out Fisher-Yates
        other = to_unsigned(draw_index(seed, category + 1, category + 1))
        categories[category] = categories[other]
        categories[other] = category
    return 1 + hash_splitmix64(seed, 0) % (category_count - 1)


@inline
def draw_category(state: SplitterState, feature: int, category_count: int) -> int:
    """Return a random category, other than that of the missing values."""
    first_known = get_first_known_category(state)
    random_bits = hash_splitmix64(get_feature_seed(state, feature), 0)
    return first_known + random_bits % (category_count - first_known)


@routine
def evaluate_random_categories(
    criterion: Criterion, state: SplitterState, feature: int, category_count: int
) -> None:
    """Draw and evaluate a subset of the categories, or one category against the rest."""
    if category_count < 2 or is_multiway(state):  # there is nothing to draw
        search_categories(criterion, state, feature, category_count)
    elif state.params.categorical_split == ONE_HOT:
        category = draw_category(state, feature, category_count)
        evaluate_one_hot_splits(criterion, state, feature, category_count, (category, category + 1))
    else:
        length = shuffle_categories(state, feature, category_count)
        evaluate_category_prefixes(criterion, state, feature, category_count, (length, length), 0)
