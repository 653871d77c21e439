"""The search of one node: draw features, evaluate a random split of each, and select the best."""

from sapwood.criteria.impurities import Criterion
from sapwood.data.keys import HIGHEST
from sapwood.engines.exact.randomized.children import sum_left_child
from sapwood.engines.exact.randomized.draws import draw_candidate, set_row_offsets
from sapwood.engines.exact.randomized.state import RandomState
from sapwood.engines.exact.splitter.feature_sampling import (
    draw_feature,
    is_known_constant,
    mark_constant,
    undo_draws,
)
from sapwood.engines.exact.splitter.feature_selection import get_tie_rank
from sapwood.engines.exact.splitter.gain import (
    compute_split_gains,
    find_first_lane,
    get_gain_tolerance,
)
from sapwood.engines.exact.splitter.state import (
    EMPTY,
    LEFT_SUMS,
    NO_GAIN,
    NODE_TOTAL,
    WEIGHT,
    SplitterState,
)
from sapwood.jit.compress import LANE_INDICES
from sapwood.jit.decorators import inline, routine
from sapwood.jit.intrinsics import to_signed, to_unsigned
from sapwood.jit.simd import (
    VECTOR_WIDTH,
    broadcast,
    load,
    maximum,
    minimum,
    reduce_max,
    store,
    to_bitmask,
    where,
)

NO_CANDIDATE = -1


@inline
def _compute_gains(
    criterion: Criterion, state: SplitterState, random: RandomState, count: int
) -> float:
    """Fill the gains of the last vector of `count` candidates, and return the highest."""
    start = (count - 1) & -VECTOR_WIDTH
    gains = compute_split_gains(criterion, state, LEFT_SUMS, EMPTY, NODE_TOTAL, broadcast(0))
    gains = where(load(LANE_INDICES, 0) < count - start, gains, NO_GAIN)
    store(gains, random.gains, start)
    return reduce_max(gains)


@inline
def _break_tie(
    criterion: Criterion, state: SplitterState, random: RandomState, count: int, max_gain: float
) -> int:
    """Return the candidate of the lowest tie rank among those that tie with `max_gain`."""
    best_index = NO_CANDIDATE
    best_rank = HIGHEST
    for start in range(0, count, VECTOR_WIDTH):
        gains = load(random.gains, start)
        tied_mask = to_bitmask(gains + get_gain_tolerance(criterion, state, gains) >= max_gain)
        while tied_mask:
            index = start + find_first_lane(tied_mask)
            tied_mask &= tied_mask - 1
            rank = get_tie_rank(state, random.candidates[to_unsigned(index)].feature)
            best_index = where(rank < best_rank, index, best_index)
            best_rank = minimum(rank, best_rank)
    return best_index


@inline
def _search_blocks(
    criterion: Criterion, state: SplitterState, random: RandomState, block_count: int
) -> int:
    """Draw `max_features` features, and then one more for as long as all of them are constant."""
    feature_count = len(state.feature_order)
    max_features = minimum(state.params.max_features, feature_count)
    is_sampled = max_features < feature_count
    is_pair = state.node.row_count == 2  # all its splits tie, so only the tie ranks matter
    pair_rank = HIGHEST
    set_row_offsets(state, random, block_count)
    drawn_count = 0
    count = 0
    max_gain = NO_GAIN
    while drawn_count < (max_features if count else feature_count):
        feature = draw_feature(state, drawn_count) if is_sampled else drawn_count
        drawn_count += 1
        if is_known_constant(state, to_unsigned(feature)):
            continue
        if is_pair and get_tie_rank(state, feature) > pair_rank:
            continue
        candidate = random.candidates[to_unsigned(count)]
        is_varying, threshold = draw_candidate(state, random, feature, candidate, block_count)
        if not is_varying:
            mark_constant(state, to_unsigned(feature))
            continue
        if is_pair:
            pair_rank = get_tie_rank(state, feature)
        sum_left_child(state, random, count, threshold, block_count)
        candidate.left_weight = state.sums[WEIGHT, LEFT_SUMS + (count & (VECTOR_WIDTH - 1))]
        count += 1
        if not count & (VECTOR_WIDTH - 1):
            max_gain = maximum(max_gain, _compute_gains(criterion, state, random, count))
    if is_sampled:
        undo_draws(state, drawn_count)
    if count == 1 and not random.has_limits:  # it wins, whatever its gain
        return 0
    if count & (VECTOR_WIDTH - 1):
        max_gain = maximum(max_gain, _compute_gains(criterion, state, random, count))
    if not max_gain > NO_GAIN:
        return NO_CANDIDATE
    return _break_tie(criterion, state, random, count, max_gain)


@routine
def find_random_split(criterion: Criterion, state: SplitterState, random: RandomState) -> int:
    """Search the loaded node, and return the index of its best candidate or NO_CANDIDATE."""
    block_count = (state.node.row_count + VECTOR_WIDTH - 1) // VECTOR_WIDTH
    if block_count > 1:
        return _search_blocks(criterion, state, random, block_count)
    # Most nodes have one block, and a constant argument compiles their copy without row loops.
    return _search_blocks(criterion, state, random, to_signed(1))
