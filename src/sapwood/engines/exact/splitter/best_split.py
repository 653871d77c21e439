"""The entry point of a node's search: sample features, search them, and select the best."""

from sapwood.data.bins import get_key
from sapwood.data.keys import HIGHEST
from sapwood.engines.exact.splitter.feature_sampling import draw_feature, swap_features, undo_draws
from sapwood.engines.exact.splitter.feature_selection import get_tie_rank
from sapwood.engines.exact.splitter.penalty import NOT_COMPUTED
from sapwood.engines.exact.splitter.splitters import Splitter
from sapwood.engines.exact.splitter.state import NO_FEATURE, NO_GAIN, NO_POSITION, SplitterState
from sapwood.jit.decorators import Record, inline, routine
from sapwood.jit.simd import minimum, where


@inline
def _reset_split(split: Record) -> None:
    """Clear a feature's best split, but keep its `max_gain`."""
    split.gain = NO_GAIN
    split.penalty_fraction = 0.0
    split.split_key = HIGHEST
    split.split_information = NOT_COMPUTED
    split.branch_count = 2
    split.route_count = 0
    split.list_position = NO_POSITION
    split.is_constant = False


@routine
def _search_features(splitter: Splitter, state: SplitterState, start: int, stop: int) -> None:
    """Search `feature_order[start:stop]`, twice if there is a tie chain (see `is_better_split`)."""
    for index in range(start, stop):
        state.splits[state.feature_order[index]].max_gain = NO_GAIN
    for _ in range(2):
        state.node.has_tie_chain = False
        for index in range(start, stop):
            _reset_split(state.splits[state.feature_order[index]])
        splitter.search_features(state, start, stop)
        if not state.node.has_tie_chain:
            return


@inline
def _find_pair_winner(state: SplitterState, start: int, stop: int) -> int:
    """Return the index in `feature_order` that wins a node of two rows, or else NO_FEATURE.

    All splits of two rows tie, so the tie rule decides among the features that vary. A third of the
    splits of a full regression tree are of this kind.
    """
    params = state.params
    if state.node.row_count != 2 or params.scores_every_feature or params.is_fractional:
        return NO_FEATURE
    first_sample, second_sample = state.rows.sample_indices[0], state.rows.sample_indices[1]
    best_index = NO_FEATURE
    best_rank = HIGHEST
    for index in range(start, stop):
        feature = state.feature_order[index]
        first_key = get_key(state.data, first_sample, feature)
        is_varying = first_key != get_key(state.data, second_sample, feature)
        rank = where(is_varying, get_tie_rank(state, feature), HIGHEST)
        best_index = where(rank < best_rank, index, best_index)
        best_rank = minimum(rank, best_rank)
    return best_index


@routine
def find_best_split(
    splitter: Splitter, state: SplitterState, constant_count: int
) -> tuple[int, int]:
    """Search the loaded node. Return the best feature or NO_FEATURE, and the new `constant_count`.

    Without `max_features`, the first `constant_count` of `feature_order` are known to be constant.
    Newly constant features join them, so that the node's descendants skip them too. With it, a new
    sample is drawn for each node, and extended for as long as all of it is constant.
    """
    node = state.node
    node.best_gain_so_far = NO_GAIN
    node.variance = NOT_COMPUTED
    node.observation_weight = NOT_COMPUTED
    order = state.feature_order
    feature_count = len(order)
    is_sampled = state.params.max_features < feature_count
    start = 0 if is_sampled else constant_count
    stop = minimum(state.params.max_features, feature_count)

    unsearched_start = start
    if is_sampled:
        for index in range(stop):
            draw_feature(state, index)
    best_feature = NO_FEATURE
    pair_index = _find_pair_winner(state, start, stop)
    if pair_index != NO_FEATURE:
        _search_features(splitter, state, pair_index, pair_index + 1)
        if state.splits[order[pair_index]].gain > NO_GAIN:  # unless a limit forbids the split
            best_feature = order[pair_index]
    is_pair_split = best_feature != NO_FEATURE
    while not is_pair_split:
        _search_features(splitter, state, unsearched_start, stop)
        has_varying_feature = False
        for index in range(unsearched_start, stop):
            has_varying_feature |= not state.splits[order[index]].is_constant
        if has_varying_feature or stop == feature_count:
            best_feature = splitter.select_feature(state, start, stop)
            break
        draw_feature(state, stop)
        unsearched_start = stop
        stop += 1

    if is_sampled:
        undo_draws(state, stop)
    elif not (is_pair_split or state.params.max_leaf_nodes):  # the prefix needs depth-first order
        for index in range(start, stop):
            is_constant = state.splits[order[index]].is_constant  # unpredictable, so no branch
            swap_features(state, index, where(is_constant, constant_count, index))
            constant_count += is_constant
    return best_feature, constant_count
