"""Ranking a small subtree's rows by each feature, once for a node and its descendants."""

from sapwood.data.keys import MISSING
from sapwood.engines.exact.splitter.attribute_lists import get_list, get_row, has_list
from sapwood.engines.exact.splitter.list_sorting import count_lower_values
from sapwood.engines.exact.splitter.state import SplitterState
from sapwood.engines.exact.subtree.state import MAX_ROWS, SubtreeState
from sapwood.jit.compress import LANE_INDICES
from sapwood.jit.decorators import inline, routine
from sapwood.jit.gather import INDEX_BITS
from sapwood.jit.intrinsics import skip_elements, to_signed, to_unsigned
from sapwood.jit.simd import VECTOR_WIDTH, load, store, where


@inline
def get_slot_offset(slot: int) -> int:
    """Return the index of a slot's row 0 in `ranks`. Its rows are VECTOR_WIDTH apart."""
    return (slot & -VECTOR_WIDTH) * MAX_ROWS + (slot & (VECTOR_WIDTH - 1))


@inline
def get_rank(subtree: SubtreeState, slot: int, row: int) -> int:
    """Return the rank of a row in the feature of a slot."""
    return to_signed(subtree.ranks[to_unsigned(get_slot_offset(slot) + row * VECTOR_WIDTH)])


@routine
def rank_feature(state: SplitterState, subtree: SubtreeState, feature: int, slot: int) -> bool:
    """Fill a slot with the feature's ranks, for the current node's rows. Return if they vary."""
    rows = subtree.rows[: subtree.node.row_count]
    sample_indices = subtree.sample_indices
    ranks = skip_elements(subtree.ranks, get_slot_offset(slot))
    key_column = state.data.columns[to_unsigned(feature)].key_column
    rank_union, rank_intersection = 0, -1
    if key_column < 0:
        bins = state.data.bins
        for row in rows:
            rank = to_signed(bins[sample_indices[row], to_unsigned(feature)])
            ranks[to_unsigned(row * VECTOR_WIDTH)] = rank
            rank_union |= rank
            rank_intersection &= rank
        return rank_union != rank_intersection
    stored_keys = state.data.keys
    keys = state.sorter.keys
    lower_counts = state.sorter.scratch_keys
    for index in range(len(rows)):
        keys[index] = stored_keys[sample_indices[rows[index]], to_unsigned(key_column)]
    count_lower_values(keys, lower_counts, len(rows))
    for index in range(len(rows)):
        rank = where(keys[index] == MISSING, 0, lower_counts[index] + 1)
        ranks[to_unsigned(rows[index] * VECTOR_WIDTH)] = rank
        rank_union |= rank
        rank_intersection &= rank
    return rank_union != rank_intersection


@inline
def _copy_list_ranks(state: SplitterState, subtree: SubtreeState, feature: int, slot: int) -> bool:
    """Do what `rank_feature` does, from an attribute list."""
    row_count = subtree.node.row_count
    entries = get_list(state, feature)
    ranks = subtree.ranks
    offset = get_slot_offset(slot)
    for position in range(row_count):
        row = to_signed(get_row(entries[position]))
        ranks[to_unsigned(offset + row * VECTOR_WIDTH)] = entries[position] >> INDEX_BITS
    return entries[0] >> INDEX_BITS != entries[to_unsigned(row_count - 1)] >> INDEX_BITS


@inline
def rank_varying_features(state: SplitterState, subtree: SubtreeState, constant_count: int) -> None:
    """Give consecutive slots to the features from `constant_count` on that vary in the subtree."""
    slot = 0
    for index in range(constant_count, len(state.feature_order)):
        feature = state.feature_order[to_unsigned(index)]
        subtree.slot_features[to_unsigned(slot)] = feature
        if has_list(state, feature):
            slot += _copy_list_ranks(state, subtree, feature, slot)
        else:
            slot += rank_feature(state, subtree, feature, slot)
    subtree.node.slot_count = slot
    # The last group's unused slots become constant.
    factors = where(load(LANE_INDICES, 0) < slot % VECTOR_WIDTH, 1, load(LANE_INDICES, 0) & 0)
    group = skip_elements(subtree.ranks, get_slot_offset(slot & -VECTOR_WIDTH))
    for start in range(0, subtree.node.row_count * VECTOR_WIDTH, VECTOR_WIDTH):
        store(load(group, start) * factors, group, start)
