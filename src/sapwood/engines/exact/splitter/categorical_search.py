"""The search of a categorical feature: two subsets, one category against the rest, or multiway.

With two classes or one numerical output, the best subset is a prefix of the categories in order of
their mean (Fisher 1958; Breiman et al. 1984). Otherwise all subsets of a few categories are tried,
and more categories are ordered by each of the heaviest classes in turn.
"""

from sapwood.criteria.impurities import Criterion
from sapwood.data.keys import float_to_key
from sapwood.engines.exact.splitter.accumulators import (
    add_accumulators,
    clear_accumulators,
)
from sapwood.engines.exact.splitter.categories import (
    assign_prefix_routes,
    get_first_known_category,
    is_multiway,
    set_multiway_split,
    set_one_hot_routes,
    set_subset_routes,
)
from sapwood.engines.exact.splitter.gain import (
    compute_split_gains,
    find_first_lane,
    get_pruning_threshold,
    is_better_split,
    set_best_split,
)
from sapwood.engines.exact.splitter.penalty import is_penalized, set_penalty
from sapwood.engines.exact.splitter.state import (
    EMPTY,
    LEFT_SUMS,
    LEFT_SUMS_SIZE,
    NODE_TOTAL,
    WEIGHT,
    SplitterState,
)
from sapwood.engines.params import ONE_HOT
from sapwood.jit.decorators import inline, routine
from sapwood.jit.intrinsics import mask_low_bits
from sapwood.jit.simd import VECTOR_WIDTH, broadcast, load, store, sum_lanes, to_bitmask
from sapwood.jit.sorting import sort_keys

MAX_EXHAUSTIVE_CATEGORIES = 10  # 512 subsets, which fill LEFT_SUMS
MAX_SINGLE_VECTOR_CATEGORIES = 4  # 8 subsets, which cost less than sorting the categories
MAX_CATEGORY_ORDERS = 8
NO_SUBSET = -1


@routine
def _evaluate_subsets(
    criterion: Criterion, state: SplitterState, feature: int, start: int, count: int, first_key: int
) -> int:
    """Update a feature's best split from the `count` left children at accumulator `start`.

    Their split keys count up from `first_key`. Returns the new best one's offset, or NO_SUBSET.
    """
    best_subset = NO_SUBSET
    for offset in range(0, count, VECTOR_WIDTH):
        gains = compute_split_gains(
            criterion, state, start + offset, EMPTY, NODE_TOTAL, broadcast(0)
        )
        candidate_mask = to_bitmask(gains >= get_pruning_threshold(criterion, state, feature))
        candidate_mask &= mask_low_bits(count - offset)
        while candidate_mask:
            lane = find_first_lane(candidate_mask)
            candidate_mask &= candidate_mask - 1
            subset = offset + lane
            gain = gains[lane]
            if is_better_split(criterion, state, feature, gain, first_key + subset):
                left_weight = state.sums[WEIGHT, start + subset]
                set_best_split(state, feature, gain, first_key + subset, left_weight)
                best_subset = subset
    return best_subset


@routine
def _sort_categories(state: SplitterState, category_count: int, statistic: int) -> None:
    """Sort the categories by their mean of `statistic`, into `sorter.items`."""
    sums = state.sums
    for category in range(category_count):
        accumulator = state.first_category + category
        mean = sums[statistic, accumulator] / sums[WEIGHT, accumulator]
        state.sorter.keys[category] = float_to_key(mean)
        state.sorter.items[category] = category
    sort_keys(state.sorter, category_count)


@routine
def evaluate_category_prefixes(
    criterion: Criterion,
    state: SplitterState,
    feature: int,
    category_count: int,
    lengths: tuple[int, int],
    first_key: int,
) -> None:
    """Evaluate the prefixes of the categories in `sorter.items` as left children.

    `lengths` holds the shortest and the longest prefix.
    """
    categories = state.sorter.items
    min_length, max_length = lengths
    previous = EMPTY
    prefix_count = 0  # in LEFT_SUMS and not yet evaluated
    best_length = 0
    for length in range(1, max_length + 1):
        current = LEFT_SUMS + prefix_count
        add_accumulators(state, current, previous, state.first_category + categories[length - 1])
        previous = current
        prefix_count += length >= min_length
        if prefix_count == LEFT_SUMS_SIZE or length == max_length:
            skipped_length = length - prefix_count
            best_prefix = _evaluate_subsets(
                criterion, state, feature, LEFT_SUMS, prefix_count, first_key + skipped_length
            )
            if best_prefix != NO_SUBSET:
                best_length = skipped_length + best_prefix + 1
            prefix_count = 0
    if best_length:
        assign_prefix_routes(state, feature, category_count, best_length)


@inline
def _search_all_subsets(
    criterion: Criterion, state: SplitterState, feature: int, category_count: int
) -> None:
    """Evaluate every subset. The last category always goes right, which omits mirror images.

    Left child `m` holds the categories whose bits are set in `m`. Each category doubles the table,
    by adding its sums to a copy of the subsets so far.
    """
    sums = state.sums
    for statistic in range(state.node.statistic_count):
        sums[statistic, LEFT_SUMS] = 0.0
        for category in range(category_count - 1):
            category_sum = sums[statistic, state.first_category + category]
            size = 1 << category
            for index in range(LEFT_SUMS, LEFT_SUMS + size, VECTOR_WIDTH):
                store(load(sums, statistic, index) + category_sum, sums, statistic, index + size)
    subset_count = 1 << (category_count - 1)
    subset = _evaluate_subsets(criterion, state, feature, LEFT_SUMS, subset_count, 0)
    if subset != NO_SUBSET:
        for category in range(category_count):
            state.category_branches[category] = (~subset >> category) & 1
        set_subset_routes(state, feature, category_count)


@inline
def _is_among_largest(state: SplitterState, statistic: int) -> bool:
    """Return whether a statistic's total is one of the node's MAX_CATEGORY_ORDERS largest."""
    total = state.sums[statistic, NODE_TOTAL]
    larger_count = 0
    for other in range(state.node.first_target, state.node.independent_stop):
        other_total = state.sums[other, NODE_TOTAL]
        larger_count += other_total > total or (other_total == total and other < statistic)
        if larger_count == MAX_CATEGORY_ORDERS:
            return False
    return True


@inline
def _search_sorted_categories(
    criterion: Criterion, state: SplitterState, feature: int, category_count: int
) -> None:
    """Evaluate the prefixes of the categories in order of each of the largest statistics."""
    lengths = (1, category_count - 1)
    for statistic in range(state.node.first_target, state.node.independent_stop):
        if _is_among_largest(state, statistic):
            _sort_categories(state, category_count, statistic)
            first_key = statistic * category_count
            evaluate_category_prefixes(
                criterion, state, feature, category_count, lengths, first_key
            )


@routine
def evaluate_one_hot_splits(
    criterion: Criterion,
    state: SplitterState,
    feature: int,
    category_count: int,
    span: tuple[int, int],
) -> None:
    """Evaluate each category in the half-open `span` against the rest."""
    start, stop = span
    first_left = state.first_category + start
    offset = _evaluate_subsets(criterion, state, feature, first_left, stop - start, 0)
    if offset != NO_SUBSET:
        set_one_hot_routes(state, feature, category_count, start + offset)


@routine
def compute_multiway_gain(
    criterion: Criterion, state: SplitterState, start: int, child_count: int, parent: int
) -> float:
    """Return the gain of splitting accumulator `parent` into the accumulators from `start`."""
    sums = state.sums
    stop = start + child_count
    clear_accumulators(state, stop, stop + 1)  # pads the last vector
    gain = broadcast(0.0)
    for index in range(start, stop, VECTOR_WIDTH):
        weight = load(sums, WEIGHT, index)
        for statistic in range(state.node.first_target, state.node.statistic_count):
            gain += criterion.compute_divergence(
                load(sums, statistic, index), weight, sums[statistic, parent], sums[WEIGHT, parent]
            )
    return sum_lanes(gain)


@inline
def _has_zero_mean_category(state: SplitterState, category_count: int) -> bool:
    """Return whether some category's mean is 0, which Poisson deviance forbids in a child."""
    for statistic in range(state.node.first_target, state.node.statistic_count):
        for accumulator in range(state.first_category, state.first_category + category_count):
            if state.sums[statistic, accumulator] == 0 and state.sums[statistic, NODE_TOTAL] > 0:
                return True
    return False


@inline
def _get_max_exhaustive_categories(state: SplitterState) -> int:
    """Return the category count up to which every subset is evaluated."""
    params = state.params
    # A limit on the children can forbid the best prefix, and the next best subset need not be one.
    has_limits = params.min_samples_leaf > 0 or params.min_weight_leaf > 0 or params.is_poisson
    has_single_order = state.node.independent_stop - state.node.first_target == 1
    if has_single_order and not has_limits:
        return MAX_SINGLE_VECTOR_CATEGORIES
    return MAX_EXHAUSTIVE_CATEGORIES


@routine
def search_categories(
    criterion: Criterion, state: SplitterState, feature: int, category_count: int
) -> None:
    """Find a categorical feature's best split from the sums of its categories."""
    if category_count < 2:
        return
    if is_penalized(state, category_count):
        set_penalty(state, feature, category_count)
    if is_multiway(state):
        if state.params.is_poisson and _has_zero_mean_category(state, category_count):
            return
        first = state.first_category
        gain = compute_multiway_gain(criterion, state, first, category_count, NODE_TOTAL)
        set_multiway_split(state, feature, category_count, gain)
    elif state.params.categorical_split == ONE_HOT:
        span = (get_first_known_category(state), category_count)
        evaluate_one_hot_splits(criterion, state, feature, category_count, span)
    elif category_count <= _get_max_exhaustive_categories(state):
        _search_all_subsets(criterion, state, feature, category_count)
    else:
        _search_sorted_categories(criterion, state, feature, category_count)
