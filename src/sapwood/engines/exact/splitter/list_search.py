"""The exact search of attribute lists: bound every threshold, and evaluate the few that could win.

Candidates of any features share the eight lanes at LEFT_SUMS, which are evaluated together.
"""

import numpy as np

from sapwood.criteria.impurities import Criterion
from sapwood.data.bins import get_key
from sapwood.engines.exact.splitter.accumulators import (
    add_accumulators,
    add_row,
    clear_accumulators,
    copy_accumulator,
    sum_class_weights,
)
from sapwood.engines.exact.splitter.attribute_lists import (
    count_missing_rows,
    get_list,
    get_row,
    has_list,
    uses_list,
)
from sapwood.engines.exact.splitter.gain import (
    compute_pruning_threshold,
    compute_split_gains,
    find_first_lane,
    get_pruning_threshold,
    is_better_split,
    set_best_split,
)
from sapwood.engines.exact.splitter.list_bounds import compute_list_bounds, quantize_residuals
from sapwood.engines.exact.splitter.list_sorting import sort_list
from sapwood.engines.exact.splitter.state import (
    EMPTY,
    LEFT_SUMS,
    MISSING_TOTAL,
    NO_MISSING_BRANCH,
    NODE_TOTAL,
    SCRATCH,
    WEIGHT,
    SplitterState,
)
from sapwood.jit.decorators import inline, routine
from sapwood.jit.gather import INDEX_MASK
from sapwood.jit.intrinsics import mask_low_bits, to_signed, to_unsigned
from sapwood.jit.simd import VECTOR_WIDTH, load, maximum, sum_lanes, to_bitmask

FIRST_ROUND_FRACTION = 0.9999  # of the highest bound; if bounds are tight, that round is the last
MIN_THRESHOLD_BOUND = 1e-30  # only a position that is no threshold has less
MAX_SERIAL_ROWS = 16  # that are added to one accumulator, each waiting for the previous one


@routine
def _evaluate_candidates(criterion: Criterion, state: SplitterState) -> None:
    """Update the features' best splits from the candidates in the lanes, and free those."""
    lanes = state.lanes
    valid_mask = mask_low_bits(state.node.candidate_count)
    state.node.candidate_count = 0
    sum_class_weights(state, LEFT_SUMS, LEFT_SUMS + VECTOR_WIDTH)
    constraints = load(lanes.monotonic_constraints, 0)
    gains = compute_split_gains(criterion, state, LEFT_SUMS, EMPTY, NODE_TOTAL, constraints)
    min_gain = compute_pruning_threshold(criterion, state, state.node.best_gain_so_far)
    candidate_mask = to_bitmask(gains >= min_gain) & valid_mask
    while candidate_mask:
        lane = find_first_lane(candidate_mask)
        candidate_mask &= candidate_mask - 1
        feature = lanes.features[lane]
        position = lanes.list_positions[lane]
        row = get_row(get_list(state, feature)[to_unsigned(position)])
        threshold = get_key(state.data, state.rows.sample_indices[row], feature)
        if is_better_split(criterion, state, feature, gains[lane], threshold):
            left_weight = state.sums[WEIGHT, LEFT_SUMS + lane]
            set_best_split(state, feature, gains[lane], threshold, left_weight)
            state.splits[feature].list_position = position
            if lanes.missing_branches[lane] != NO_MISSING_BRANCH:
                state.splits[feature].missing_branch = lanes.missing_branches[lane]


@inline
def _add_candidate(
    criterion: Criterion, state: SplitterState, feature: int, position: int, missing_branch: int
) -> int:
    """Give a lane to the threshold after `position`. Return the accumulator for its left child."""
    if state.node.candidate_count == VECTOR_WIDTH:
        _evaluate_candidates(criterion, state)
    lanes = state.lanes
    lane = to_unsigned(state.node.candidate_count)
    state.node.candidate_count += 1
    lanes.features[lane] = feature
    lanes.monotonic_constraints[lane] = state.params.monotonic_constraints[feature]
    lanes.list_positions[lane] = position
    lanes.missing_branches[lane] = missing_branch
    return LEFT_SUMS + to_signed(lane)


@routine
def _add_many_entries(state: SplitterState, accumulator: int, entries: np.ndarray) -> None:
    """Add the rows of `entries` to an accumulator, by way of eight partial sums."""
    sums = state.sums
    clear_accumulators(state, SCRATCH, SCRATCH + VECTOR_WIDTH)
    for contribution in range(state.node.contribution_count):
        statistic_indices = state.rows.statistic_indices[contribution]
        values = state.rows.contributions[contribution]
        for index in range(len(entries)):
            row = get_row(entries[index])
            sums[statistic_indices[row], SCRATCH + (index & (VECTOR_WIDTH - 1))] += values[row]
    for statistic in range(state.node.statistic_count):
        sums[statistic, accumulator] += sum_lanes(load(sums, statistic, SCRATCH))


@inline
def _sum_entries(state: SplitterState, target: int, initial: int, entries: np.ndarray) -> None:
    """Set accumulator `target` to accumulator `initial` plus the rows of `entries`."""
    copy_accumulator(state, target, initial)
    if len(entries) > MAX_SERIAL_ROWS:
        _add_many_entries(state, target, entries)
        return
    for entry in entries:
        add_row(state, target, get_row(entry))


@routine
def _collect_candidates(
    criterion: Criterion, state: SplitterState, feature: int, min_bound: float, bound_limit: float
) -> None:
    """Add the thresholds whose `lists.bounds` are from `min_bound` and below `bound_limit`."""
    entries = get_list(state, feature)
    last_position = state.node.row_count - 1
    missing_count = count_missing_rows(entries)
    first_branch = 1 if missing_count else NO_MISSING_BRANCH  # so that a tie sends them right
    if missing_count:
        _sum_entries(state, MISSING_TOTAL, EMPTY, entries[:missing_count])
    left = EMPTY  # holds the rows from `missing_count` to `summed_stop`
    summed_stop = missing_count
    separates_missing_rows = False
    for block in range(0, last_position, VECTOR_WIDTH):
        bounds = load(state.lists.bounds, block)
        candidate_mask = to_bitmask((bounds >= min_bound) & (bounds < bound_limit))
        while candidate_mask:
            position = block + find_first_lane(candidate_mask)
            candidate_mask &= candidate_mask - 1
            if position < missing_count:
                separates_missing_rows = True
                continue
            previous = left
            left = _add_candidate(criterion, state, feature, position, first_branch)
            _sum_entries(state, left, previous, entries[summed_stop : position + 1])
            summed_stop = position + 1
            if missing_count:
                mirrored = _add_candidate(criterion, state, feature, position, 0)
                add_accumulators(state, mirrored, left, MISSING_TOTAL)
    if separates_missing_rows:  # that split has every known value on the left
        known = _add_candidate(criterion, state, feature, last_position, 1)
        _sum_entries(state, known, left, entries[summed_stop : last_position + 1])


@inline
def _list_varying_features(state: SplitterState, start: int, stop: int) -> int:
    """Fill `lists.features` from `feature_order[start:stop]`, sorting as needed. Return a count."""
    last_position = to_unsigned(state.node.row_count - 1)
    count = 0
    for feature in state.feature_order[start:stop]:
        if not has_list(state, feature):
            if not uses_list(state, feature):
                continue
            sort_list(state, feature)
        entries = get_list(state, feature)
        is_varying = (entries[0] ^ entries[last_position]) > INDEX_MASK
        state.splits[to_unsigned(feature)].is_constant = not is_varying
        state.lists.features[to_unsigned(count)] = feature
        count += is_varying
    return count


@routine
def search_lists(criterion: Criterion, state: SplitterState, start: int, stop: int) -> None:
    """Find the best splits of the features in `feature_order[start:stop]` that `uses_list`.

    The first round evaluates the highest bounds. The gain that it finds prunes the second round.
    """
    lists = state.lists
    count = _list_varying_features(state, start, stop)
    if not count:
        return
    bounds_per_gain = 1.0 / quantize_residuals(state)
    node_bound = compute_list_bounds(state, 0, count)
    is_by_feature = state.params.scores_every_feature
    for is_first_round in (True, False):
        for index in range(count):
            feature = lists.features[index]
            feature_bound = lists.max_bounds[index]
            cutoff = FIRST_ROUND_FRACTION * (feature_bound if is_by_feature else node_bound)
            if is_first_round and feature_bound < cutoff:
                continue
            min_bound = get_pruning_threshold(criterion, state, feature) * bounds_per_gain
            min_bound = maximum(min_bound, cutoff if is_first_round else MIN_THRESHOLD_BOUND)
            bound_limit = np.inf if is_first_round else cutoff
            if min_bound <= feature_bound and min_bound < bound_limit:
                compute_list_bounds(state, index, index + 1)
                _collect_candidates(criterion, state, feature, min_bound, bound_limit)
        if state.node.candidate_count:
            _evaluate_candidates(criterion, state)
        min_gain = compute_pruning_threshold(criterion, state, state.node.best_gain_so_far)
        if min_gain * bounds_per_gain >= FIRST_ROUND_FRACTION * node_bound:
            return
