"""The sums of a categorical feature's categories, and the routes of its splits.

The categories present at the node are numbered in order of their codes, and category `c` has
accumulator `state.first_category + c`. Missing values count as a category, which comes first.
"""

from sapwood.data.keys import HIGHEST, MISSING
from sapwood.engines.exact.splitter.accumulators import (
    add_row,
    clear_accumulators,
    subtract_accumulators,
    sum_class_weights,
)
from sapwood.engines.exact.splitter.feature_selection import compute_split_information
from sapwood.engines.exact.splitter.gain import get_weight_tolerance, set_best_split
from sapwood.engines.exact.splitter.gather import gather_bins, gather_keys
from sapwood.engines.exact.splitter.sorted_search import sum_distinct_keys
from sapwood.engines.exact.splitter.state import EMPTY, NODE_TOTAL, ROW_COUNT, WEIGHT, SplitterState
from sapwood.engines.params import EVERY_CATEGORY, MULTIWAY
from sapwood.jit.decorators import inline, routine
from sapwood.jit.intrinsics import count_trailing_zeros, mask_low_bits, popcount
from sapwood.jit.sorting import sort_keys

MAX_BITSET_BINS = 63  # with the missing bin, they fill one word
MAX_EMPTY_BRANCHES = 64  # or as many as the node has rows; keeps ID3 and C4.5 linear in the rows


@inline
def is_categorical(state: SplitterState, feature: int) -> bool:
    """Return whether a feature is categorical."""
    return state.data.columns[feature].n_categories >= 0


@inline
def is_multiway(state: SplitterState) -> bool:
    """Return whether categorical splits give each category a branch."""
    params = state.params
    return params.categorical_split == MULTIWAY or params.categorical_split == EVERY_CATEGORY


@inline
def get_first_known_category(state: SplitterState) -> int:
    """Return 1 if category 0 holds the missing values, and otherwise 0."""
    return int(state.accumulator_keys[state.first_category] == MISSING)


@inline
def copy_categories_from_histogram(state: SplitterState, feature: int, start: int) -> int:
    """Make a category of each nonempty bin of the histogram at `start`. Return their count."""
    category_count = 0
    for bin_index in range(state.data.columns[feature].n_bins + 1):
        source = start - 1 + bin_index
        previous = source - 1 if bin_index else EMPTY
        if state.sums[WEIGHT, source] > state.sums[WEIGHT, previous]:
            target = state.first_category + category_count
            subtract_accumulators(state, target, source, previous)
            state.accumulator_keys[target] = state.data.edges[feature, bin_index]
            category_count += 1
    return category_count


@routine
def sum_categories_by_sorting(state: SplitterState, feature: int) -> int:
    """Do what `sum_categories` does, and leave the rows in `sorter` in order of their category."""
    row_count = state.node.row_count
    gather_keys(state, feature)
    sort_keys(state.sorter, row_count)
    if state.sorter.keys[0] == state.sorter.keys[row_count - 1]:
        state.splits[feature].is_constant = True
        return 1
    capacity = state.data.columns[feature].n_categories + 1
    _, stop = sum_distinct_keys(state, state.first_category, capacity, 0, row_count)
    return stop - state.first_category


@inline
def _sum_categories_by_bitset(state: SplitterState, feature: int) -> int:
    """Number each category by the count of lower bits in the bitset of the node's bins."""
    row_count = state.node.row_count
    row_bins = state.rows.bins
    first = state.first_category
    gather_bins(state, feature)
    bitset = 0
    for row in range(row_count):
        bitset |= 1 << (row_bins[row] & 63)
    category_count = popcount(bitset)
    if category_count == 1:
        state.splits[feature].is_constant = True
        return 1
    clear_accumulators(state, first, first + category_count)
    for row in range(row_count):
        add_row(state, first + popcount(bitset & mask_low_bits(row_bins[row] & 63)), row)
    sum_class_weights(state, first, first + category_count)
    for accumulator in range(first, first + category_count):
        bin_index = count_trailing_zeros(bitset)
        state.accumulator_keys[accumulator] = state.data.edges[feature, bin_index]
        bitset &= bitset - 1
    return category_count


@routine
def sum_categories(state: SplitterState, feature: int) -> int:
    """Sum the node's rows by category. Return the category count; if it is 1, sum nothing."""
    feature_info = state.data.columns[feature]
    if 0 < feature_info.n_bins <= MAX_BITSET_BINS and feature_info.key_column < 0:
        return _sum_categories_by_bitset(state, feature)
    return sum_categories_by_sorting(state, feature)


@routine
def _write_routes(
    state: SplitterState, feature: int, category_count: int, branch_count: int
) -> None:
    """Make `category_branches` the routes of the feature's best split."""
    split = state.splits[feature]
    branches = state.category_branches
    route_start = state.route_starts[feature]
    first_known = get_first_known_category(state)
    split.branch_count = branch_count
    split.route_count = category_count - first_known
    if first_known:
        split.missing_branch = branches[0]
    for category in range(first_known, category_count):
        route = state.routes[route_start + category - first_known]
        route.code = state.accumulator_keys[state.first_category + category]
        route.branch = branches[category]


@routine
def set_subset_routes(state: SplitterState, feature: int, category_count: int) -> None:
    """Record a binary `category_branches`, swapped so that the first known category goes left."""
    branches = state.category_branches
    split = state.splits[feature]
    if branches[get_first_known_category(state)]:
        for category in range(category_count):
            branches[category] ^= 1
        right_weight = state.sums[WEIGHT, NODE_TOTAL] - split.left_weight
        set_best_split(state, feature, split.gain, split.split_key, right_weight)
    _write_routes(state, feature, category_count, 2)


@inline
def assign_prefix_routes(
    state: SplitterState, feature: int, category_count: int, length: int
) -> None:
    """Separate the first `length` categories in `sorter.items` from the others."""
    for rank in range(category_count):
        state.category_branches[state.sorter.items[rank]] = rank >= length
    set_subset_routes(state, feature, category_count)


@routine
def set_one_hot_routes(
    state: SplitterState, feature: int, category_count: int, left_category: int
) -> None:
    """Send `left_category` left, and all other values right."""
    for category in range(category_count):
        state.category_branches[category] = category != left_category
    state.splits[feature].missing_branch = 1
    _write_routes(state, feature, category_count, 2)


@routine
def set_multiway_split(
    state: SplitterState, feature: int, category_count: int, gain: float
) -> None:
    """Give each category a branch, if the leaf limits allow. Missing values take the last one."""
    sums = state.sums
    params = state.params
    first = state.first_category
    heaviest = 0
    for category in range(category_count):
        weight = sums[WEIGHT, first + category]
        if not params.is_fractional and weight < state.node.min_child_weight:
            return
        if params.min_samples_leaf and sums[ROW_COUNT, first + category] < params.min_samples_leaf:
            return
        if weight - sums[WEIGHT, first + heaviest] > get_weight_tolerance(state):
            heaviest = category

    first_known = get_first_known_category(state)
    present_count = category_count - first_known
    declared_count = state.data.columns[feature].n_categories
    max_absent_count = max(MAX_EMPTY_BRANCHES, state.node.row_count)
    is_every_category = params.categorical_split == EVERY_CATEGORY
    includes_absent = is_every_category and declared_count - present_count <= max_absent_count
    known_branch_count = declared_count if includes_absent else present_count
    branches = state.category_branches
    for category in range(first_known, category_count):
        code = state.accumulator_keys[first + category]
        branches[category] = code if includes_absent else category - first_known
    if first_known:
        branches[0] = known_branch_count

    split = state.splits[feature]
    set_best_split(state, feature, gain, HIGHEST, 0.0)
    split.missing_branch = branches[heaviest]
    split.split_information = compute_split_information(state, first, category_count)
    _write_routes(state, feature, category_count, known_branch_count + first_known)
    if includes_absent:
        split.route_count = known_branch_count
        for branch in range(known_branch_count):
            route = state.routes[state.route_starts[feature] + branch]
            route.code = branch
            route.branch = branch
    elif is_every_category and not params.is_fractional:
        # Categories without a route take the last branch, which is empty unless rows are missing.
        split.branch_count = known_branch_count + 1
        split.missing_branch = known_branch_count
