"""The splitter for absolute error, whose gain does not follow from sums.

Every binary split, numerical or categorical, is found by giving each row a sort key and evaluating
the thresholds of that order.
"""

from typing import NamedTuple

from sapwood.data.keys import HIGHEST, MISSING, float_to_key
from sapwood.engines.exact.splitter.bands import clear_bands, get_bands, sum_all_bands
from sapwood.engines.exact.splitter.categories import (
    get_first_known_category,
    is_categorical,
    is_multiway,
    set_multiway_split,
    set_one_hot_routes,
    set_subset_routes,
    sum_categories_by_sorting,
)
from sapwood.engines.exact.splitter.feature_selection import select_best_feature
from sapwood.engines.exact.splitter.gain import is_better_split, is_monotonic_split, set_best_split
from sapwood.engines.exact.splitter.gather import gather_keys
from sapwood.engines.exact.splitter.medians import (
    LEFT,
    RIGHT,
    add_row_gain,
    compute_child_costs,
    compute_median_and_error,
    rank_targets,
)
from sapwood.engines.exact.splitter.penalty import (
    compute_between_squares,
    compute_penalty_fraction,
    is_penalized,
)
from sapwood.engines.exact.splitter.random_search import (
    NO_MISSING_BRANCH,
    draw_category,
    draw_threshold,
    shuffle_categories,
)
from sapwood.engines.exact.splitter.state import NODE_TOTAL, WEIGHT, SplitterState
from sapwood.engines.exact.subtree.state import UNDECIDED, SubtreeState
from sapwood.engines.params import ONE_HOT
from sapwood.jit.decorators import inline, method, routine
from sapwood.jit.sorting import sort_keys

MAX_EXHAUSTIVE_CATEGORIES = 7  # each subset takes a pass over the rows


class AbsoluteErrorSplitter(NamedTuple):
    """Finds each feature's best split by absolute error, or evaluates a random one."""

    is_random: bool
    tie_tolerance: float = 1e-14

    @method
    def search_features(self, state: SplitterState, start: int, stop: int) -> None:
        """Fill `state.splits` for the features in `feature_order[start:stop]`."""
        rank_targets(state)
        for index in range(start, stop):
            feature = state.feature_order[index]
            if is_categorical(state, feature):
                _search_categories(self, state, feature)
            elif self.is_random:
                _evaluate_random_threshold(self, state, feature)
            else:
                _search_thresholds(self, state, feature)

    @method
    def search_small_node(self, state: SplitterState, subtree: SubtreeState) -> int:
        """Leave every node to `search_features`."""
        return UNDECIDED

    @method
    def select_feature(self, state: SplitterState, start: int, stop: int) -> int:
        """Return the feature with the highest gain, or NO_FEATURE."""
        return select_best_feature(self, state, start, stop)

    @method
    def restore_gain(self, state: SplitterState, gain: float) -> float:
        """Return a split's gain in the target's units, times the node's weight."""
        return gain * state.node.weight_unit * state.node.value_unit

    @method
    def compute_value_and_weighted_impurity(
        self, state: SplitterState, output: int
    ) -> tuple[float, float]:
        """Return the node's median of `output`, and its weighted sum of absolute errors."""
        median, error = compute_median_and_error(state, output)
        return median, self.restore_gain(state, error)


@routine
def _evaluate_order(
    splitter: AbsoluteErrorSplitter, state: SplitterState, feature: int, key_offset: int
) -> bool:
    """Sort the sorter's rows and evaluate every threshold. Return whether one is the new best.

    A split's key is `key_offset` plus the highest sort key of its left child.
    """
    node = state.node
    keys = state.sorter.keys
    children = state.medians.children
    constraint = state.params.monotonic_constraints[feature]
    row_count = node.row_count
    if node.min_child_weight > state.sums[WEIGHT, NODE_TOTAL]:  # `scheduler` has cancelled
        return False
    sort_keys(state.sorter, row_count)
    if keys[0] == keys[row_count - 1]:
        return False
    for output in range(len(state.targets.values)):
        compute_child_costs(state, output, LEFT, constraint != 0)
        compute_child_costs(state, output, RIGHT, constraint != 0)
    has_new_best = False
    min_row_count = max(1, state.params.min_samples_leaf)
    for left_count in range(min_row_count, row_count - min_row_count + 1):
        left, right = children[LEFT, left_count], children[RIGHT, left_count]
        key = keys[left_count - 1]
        is_too_light = min(left.weight, right.weight) < node.min_child_weight
        if is_too_light or key == keys[left_count] or key == MISSING:
            continue
        if constraint and not is_monotonic_split(node, constraint, left.median, right.median):
            continue
        gain = 0.0 - (left.cost + right.cost)
        if is_better_split(splitter, state, feature, gain, key_offset + key):
            set_best_split(state, feature, gain, key_offset + key, left.weight)
            has_new_best = True
    return has_new_best


@inline
def _evaluate_random_threshold(
    splitter: AbsoluteErrorSplitter, state: SplitterState, feature: int
) -> None:
    """Draw a threshold, and evaluate it by sorting the rows by their branch."""
    split = state.splits[feature]
    keys = state.sorter.keys
    row_count = state.node.row_count
    gather_keys(state, feature)
    threshold, missing_branch = draw_threshold(state, feature, row_count)
    for row in range(row_count):
        keys[row] = missing_branch if keys[row] == MISSING else keys[row] > threshold
    if _evaluate_order(splitter, state, feature, 0):
        split.split_key = threshold
        if missing_branch != NO_MISSING_BRANCH:
            split.missing_branch = missing_branch


@inline
def _search_thresholds(splitter: AbsoluteErrorSplitter, state: SplitterState, feature: int) -> None:
    """Evaluate every threshold, with any missing values on the right and then on the left."""
    split = state.splits[feature]
    keys = state.sorter.keys
    row_count = state.node.row_count
    for missing_branch in range(RIGHT, LEFT - 1, -1):
        gather_keys(state, feature)
        missing_key = HIGHEST if missing_branch == RIGHT else MISSING
        has_missing = False
        for row in range(row_count):
            has_missing |= keys[row] == MISSING
            keys[row] = missing_key if keys[row] == MISSING else keys[row]
        if _evaluate_order(splitter, state, feature, 0) and has_missing:
            split.missing_branch = missing_branch
        split.is_constant = keys[0] == keys[row_count - 1]
        if not has_missing:
            return


@routine
def _evaluate_category_order(
    splitter: AbsoluteErrorSplitter,
    state: SplitterState,
    feature: int,
    category_count: int,
    key_offset: int,
) -> bool:
    """Evaluate the order `medians.category_ranks`. On a new best, fill `category_branches`."""
    category_ranks = state.medians.category_ranks
    sorter = state.sorter
    for row in range(state.node.row_count):
        sorter.keys[row] = category_ranks[state.medians.row_categories[row]]
        sorter.items[row] = row
    if not _evaluate_order(splitter, state, feature, key_offset):
        return False
    last_left_rank = state.splits[feature].split_key - key_offset
    for category in range(category_count):
        state.category_branches[category] = category_ranks[category] > last_left_rank
    return True


@routine
def _compute_category_medians(state: SplitterState, output: int, category_count: int) -> None:
    """Put each category's lower median in `medians.category_medians`, in one pass by rank."""
    medians = state.medians
    for category in range(category_count):
        weight = state.sums[WEIGHT, state.first_category + category]
        medians.category_medians[category].remaining_weight = weight / 2
    for rank in range(1, state.node.row_count + 1):
        ranked_row = medians.ranked_rows[output, rank]
        entry = medians.category_medians[medians.row_categories[ranked_row.row]]
        if entry.remaining_weight > 0:
            entry.remaining_weight -= ranked_row.weight
            entry.median = ranked_row.value


@inline
def _compute_multiway_gain(state: SplitterState, category_count: int) -> float:
    medians = state.medians
    gain = 0.0
    for output in range(len(state.targets.values)):
        bands = get_bands(state, output)
        clear_bands(bands)
        _compute_category_medians(state, output, category_count)
        for rank in range(1, state.node.row_count + 1):
            ranked_row = medians.ranked_rows[output, rank]
            category = medians.row_categories[ranked_row.row]
            add_row_gain(bands, ranked_row, medians.category_medians[category].median)
        gain += sum_all_bands(bands, state.node.value_unit)
    return gain


@inline
def _rank_categories(
    splitter: AbsoluteErrorSplitter, state: SplitterState, feature: int, category_count: int
) -> None:
    """Fill `medians.category_ranks`: 0 or 1 at random, or in order of the categories' medians."""
    sorter = state.sorter
    category_ranks = state.medians.category_ranks
    if splitter.is_random:
        left_count = shuffle_categories(state, feature, category_count)
        for index in range(category_count):
            category_ranks[sorter.items[index]] = index >= left_count
        return
    _compute_category_medians(state, 0, category_count)
    for category in range(category_count):
        sorter.keys[category] = float_to_key(state.medians.category_medians[category].median)
        sorter.items[category] = category
    sort_keys(sorter, category_count)
    for rank in range(category_count):
        category_ranks[sorter.items[rank]] = rank


@inline
def _set_median_penalty(state: SplitterState, feature: int, category_count: int) -> None:
    """Apply Mood's median test: `set_penalty` on the sign of each target's deviation.

    An outlier would dominate the targets' own variance, although it cannot move a median. This
    splitter never reads the categories' target statistics, so they are replaced by sums of signs.
    """
    sums = state.sums
    medians = state.medians
    node_weight = sums[WEIGHT, NODE_TOTAL]
    variance = 0.0
    between_squares = 0.0
    for output in range(len(state.targets.values)):
        statistic = state.node.first_target + output
        median = state.statistics[statistic].median
        for category in range(category_count):
            sums[statistic, state.first_category + category] = 0.0
        sign_sum = 0.0
        square_sum = 0.0
        for rank in range(1, state.node.row_count + 1):
            row = medians.ranked_rows[output, rank]
            weighted_sign = row.weight * (int(row.value > median) - (row.value < median))
            sums[statistic, state.first_category + medians.row_categories[row.row]] += weighted_sign
            sign_sum += weighted_sign
            square_sum += abs(weighted_sign)
        variance += square_sum / node_weight - (sign_sum / node_weight) ** 2
        between_squares += compute_between_squares(state, statistic, category_count)
    state.splits[feature].penalty_fraction = compute_penalty_fraction(
        state, category_count, variance, between_squares
    )


@inline
def _search_one_hot_splits(
    splitter: AbsoluteErrorSplitter, state: SplitterState, feature: int, category_count: int
) -> None:
    """Evaluate each known category, or a random one, against the rest."""
    start, stop = get_first_known_category(state), category_count
    if splitter.is_random:
        start = draw_category(state, feature, category_count)
        stop = start + 1
    for left_category in range(start, stop):
        for category in range(category_count):
            state.medians.category_ranks[category] = category != left_category
        if _evaluate_category_order(splitter, state, feature, category_count, left_category):
            set_one_hot_routes(state, feature, category_count, left_category)


@inline
def _search_subsets(
    splitter: AbsoluteErrorSplitter, state: SplitterState, feature: int, category_count: int
) -> None:
    """Evaluate every subset of a few categories, or else the prefixes of one order."""
    if splitter.is_random or category_count > MAX_EXHAUSTIVE_CATEGORIES:
        _rank_categories(splitter, state, feature, category_count)
        if _evaluate_category_order(splitter, state, feature, category_count, 0):
            set_subset_routes(state, feature, category_count)
        return
    for subset in range(1, 1 << (category_count - 1)):
        for category in range(category_count):
            state.medians.category_ranks[category] = (~subset >> category) & 1
        if _evaluate_category_order(splitter, state, feature, category_count, subset):
            set_subset_routes(state, feature, category_count)


@inline
def _search_categories(splitter: AbsoluteErrorSplitter, state: SplitterState, feature: int) -> None:
    category_count = sum_categories_by_sorting(state, feature)
    if category_count < 2:
        return
    sorter = state.sorter
    category = 0
    for index in range(state.node.row_count):
        category += index > 0 and sorter.keys[index] != sorter.keys[index - 1]
        state.medians.row_categories[sorter.items[index]] = category
    is_drawn = splitter.is_random and not is_multiway(state)  # a drawn subset cannot overfit
    if is_penalized(state, category_count) and not is_drawn:
        _set_median_penalty(state, feature, category_count)
    if is_multiway(state):
        gain = _compute_multiway_gain(state, category_count)
        set_multiway_split(state, feature, category_count, gain)
    elif state.params.categorical_split == ONE_HOT:
        _search_one_hot_splits(splitter, state, feature, category_count)
    else:
        _search_subsets(splitter, state, feature, category_count)
