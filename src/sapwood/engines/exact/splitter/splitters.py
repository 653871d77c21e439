"""The splitter protocol, and CART's best and random splitters.

The grower is compiled once for each splitter class. See also `absolute_error` and `c45`.
"""

from typing import NamedTuple, Protocol

from sapwood.criteria.impurities import Criterion
from sapwood.engines.exact.splitter.binned_search import can_use_histogram, search_histograms
from sapwood.engines.exact.splitter.bounds import set_bound_scales
from sapwood.engines.exact.splitter.categorical_search import search_categories
from sapwood.engines.exact.splitter.categories import is_categorical, sum_categories
from sapwood.engines.exact.splitter.feature_selection import select_best_feature
from sapwood.engines.exact.splitter.list_search import search_lists
from sapwood.engines.exact.splitter.node_values import (
    compute_mean_and_weighted_impurity,
    to_target_units,
)
from sapwood.engines.exact.splitter.random_search import (
    evaluate_random_categories,
    evaluate_random_sparse_threshold,
    evaluate_random_thresholds,
)
from sapwood.engines.exact.splitter.sorted_search import search_sorted
from sapwood.engines.exact.splitter.state import MAX_SMALL_NODE_ROWS, SplitterState
from sapwood.engines.exact.subtree.search import search_small_node
from sapwood.engines.exact.subtree.state import UNDECIDED, SubtreeState
from sapwood.jit.decorators import method


class Splitter(Protocol):
    """What the grower needs of a splitter: a NamedTuple with these as its `@method`s."""

    def search_features(self, state: SplitterState, start: int, stop: int) -> None:
        """Fill `state.splits` for the features in `feature_order[start:stop]`."""

    def search_small_node(self, state: SplitterState, subtree: SubtreeState) -> int:
        """Fill `subtree.split` and return SPLIT, or else return NO_SPLIT or UNDECIDED."""

    def select_feature(self, state: SplitterState, start: int, stop: int) -> int:
        """Return the one of those features to split on, or NO_FEATURE."""

    def restore_gain(self, state: SplitterState, gain: float) -> float:
        """Return a split's gain in the impurity's units, times the node's weight."""

    def compute_value_and_weighted_impurity(
        self, state: SplitterState, output: int
    ) -> tuple[float, float]:
        """Return a regression node's prediction for `output`, and its impurity times its weight."""


class BestSplitter(NamedTuple):
    """Finds each feature's exact best split."""

    criterion: Criterion

    @method
    def search_features(self, state: SplitterState, start: int, stop: int) -> None:
        """Search by sorting for sparse data, or else by attribute lists and histograms."""
        criterion = self.criterion
        if state.data.is_sparse:
            for index in range(start, stop):
                search_sorted(criterion, state, state.feature_order[index])
            return
        set_bound_scales(criterion, state)
        search_lists(criterion, state, start, stop)
        is_small = state.node.row_count <= MAX_SMALL_NODE_ROWS
        if not is_small:
            search_histograms(criterion, state, start, stop)
        if not len(state.routes):  # no feature is categorical
            return
        for index in range(start, stop):
            feature = state.feature_order[index]
            if not is_categorical(state, feature):
                continue
            if is_small or not can_use_histogram(state, feature):
                category_count = sum_categories(state, feature)
                search_categories(criterion, state, feature, category_count)

    @method
    def search_small_node(self, state: SplitterState, subtree: SubtreeState) -> int:
        """Search the listed node of a small subtree, and return the outcome."""
        return search_small_node(self.criterion, state, subtree)

    @method
    def select_feature(self, state: SplitterState, start: int, stop: int) -> int:
        """Return the feature with the highest gain or gain ratio, or NO_FEATURE."""
        return select_best_feature(self.criterion, state, start, stop)

    @method
    def restore_gain(self, state: SplitterState, gain: float) -> float:
        """Return a split's gain in the impurity's units, times the node's weight."""
        return to_target_units(state, gain)

    @method
    def compute_value_and_weighted_impurity(
        self, state: SplitterState, output: int
    ) -> tuple[float, float]:
        """Return the node's mean of `output`, and its impurity times its weight."""
        return compute_mean_and_weighted_impurity(self.criterion, state, output)


class RandomSplitter(NamedTuple):
    """Draws one random split of each feature, as in extremely randomized trees."""

    criterion: Criterion

    @method
    def search_features(self, state: SplitterState, start: int, stop: int) -> None:
        """Evaluate one random split of each feature in `feature_order[start:stop]`."""
        criterion = self.criterion
        if state.data.is_sparse:
            for index in range(start, stop):
                evaluate_random_sparse_threshold(criterion, state, state.feature_order[index])
            return
        for index in range(start, stop):
            feature = state.feature_order[index]
            if is_categorical(state, feature):
                category_count = sum_categories(state, feature)
                evaluate_random_categories(criterion, state, feature, category_count)
        while start < stop:
            start = evaluate_random_thresholds(criterion, state, start, stop)

    @method
    def search_small_node(self, state: SplitterState, subtree: SubtreeState) -> int:
        """Leave every node to `search_features`."""
        return UNDECIDED

    # A NamedTuple cannot inherit, so these repeat `BestSplitter`.

    @method
    def select_feature(self, state: SplitterState, start: int, stop: int) -> int:
        """Return the feature with the highest gain or gain ratio, or NO_FEATURE."""
        return select_best_feature(self.criterion, state, start, stop)

    @method
    def restore_gain(self, state: SplitterState, gain: float) -> float:
        """Return a split's gain in the impurity's units, times the node's weight."""
        return to_target_units(state, gain)

    @method
    def compute_value_and_weighted_impurity(
        self, state: SplitterState, output: int
    ) -> tuple[float, float]:
        """Return the node's mean of `output`, and its impurity times its weight."""
        return compute_mean_and_weighted_impurity(self.criterion, state, output)
