"""Attribute lists: a node's rows in the order of one feature (Shafer et al. 1996, SPRINT).

An entry is one 32-bit word, `rank << 16 | row`. Equal values share a rank, and missing values have
rank 0. A list is sorted once, at the first node that searches it, and is then partitioned stably
with the node, so that no descendant sorts again.

A list mirrors the node's span of the sample index buffer, on one of two *sides*. The right child
stays on its parent's side, and the left child moves to the other one. Everything beyond a node's
span is finished, so a vector store may overrun it.
"""

import numpy as np

from sapwood.engines.exact.splitter.state import SplitterState
from sapwood.jit.compress import compress_lanes
from sapwood.jit.decorators import inline, routine
from sapwood.jit.gather import INDEX_BITS, INDEX_MASK, gather_by_low_halves
from sapwood.jit.intrinsics import popcount, skip_elements, to_signed, to_unsigned
from sapwood.jit.simd import VECTOR_WIDTH, load, store, to_bitmask, where

RANK_MASK = 0x7FFF << INDEX_BITS
GOES_LEFT = -(1 << 31)  # a flag in `AttributeLists.row_map`


@inline
def get_row(entry: int) -> int:
    """Return the row of a list entry."""
    return to_unsigned(entry & INDEX_MASK)


@inline
def is_in_sorted_span(state: SplitterState, feature: int) -> bool:
    """Return whether this node or one of its ancestors has sorted a feature for its subtree."""
    info = state.lists.infos[to_unsigned(feature)]
    return (info.start <= state.node.start) & (state.node.start < info.stop)


@inline
def has_list(state: SplitterState, feature: int) -> bool:
    """Return whether the node's attribute list of a feature is ready."""
    return state.node.inherits_lists & is_in_sorted_span(state, feature)


@inline
def uses_list(state: SplitterState, feature: int) -> bool:
    """Return whether the node searches a feature by its attribute list instead of a histogram."""
    is_worth_sorting = state.node.list_cost <= state.lists.infos[to_unsigned(feature)].max_cost
    return is_worth_sorting | has_list(state, feature)


@inline
def get_list_start(state: SplitterState, feature: int) -> int:
    """Return the index at which the node's list of a feature starts, on either side."""
    return state.lists.infos[to_unsigned(feature)].offset + state.node.start


@inline
def get_list(state: SplitterState, feature: int) -> np.ndarray:
    """Return a view that starts with the node's list of a feature, and extends past its end."""
    side = state.lists.entries[to_unsigned(state.node.list_side)]
    return skip_elements(side, get_list_start(state, feature))


@inline
def count_missing_rows(entries: np.ndarray) -> int:
    """Return the number of missing values at the front of a list that is not constant."""
    count = 0
    while entries[to_unsigned(count)] <= INDEX_MASK:
        count += 1
    return count


@inline
def _fill_row_map(state: SplitterState, row_branches: np.ndarray) -> int:
    """Map each row to its row in the child, with the flag GOES_LEFT. Return the right's count."""
    row_map = state.lists.row_map
    right_count = 0
    for row in range(state.node.row_count):
        goes_right = row_branches[row] != 0
        row_map[row] = where(goes_right, right_count, GOES_LEFT + row - right_count)
        right_count += goes_right
    return right_count


@routine
def partition_lists(state: SplitterState, row_branches: np.ndarray, constant_count: int) -> None:
    """Partition the lists of the features from `constant_count` on between the two children."""
    lists = state.lists
    row_count = state.node.row_count
    if row_count > len(lists.row_map):  # too large to have any list
        return
    row_map = lists.row_map
    right_count = _fill_row_map(state, row_branches)
    own_side = lists.entries[to_unsigned(state.node.list_side)]
    other_side = lists.entries[to_unsigned(1 - state.node.list_side)]
    for feature in state.feature_order[constant_count:]:
        if not has_list(state, feature):
            continue
        start = get_list_start(state, feature)
        right_end = start
        left_end = start + right_count
        for index in range(start, start + row_count, VECTOR_WIDTH):
            new_rows = gather_by_low_halves(row_map, own_side, index)
            left_mask = to_bitmask(new_rows < 0)
            entries = (load(own_side, index) & RANK_MASK) | (new_rows & INDEX_MASK)
            store(compress_lanes(entries, left_mask), other_side, left_end)
            store(compress_lanes(entries, ~left_mask), own_side, right_end)
            left_count = to_signed(popcount(left_mask))
            left_end += left_count
            right_end += VECTOR_WIDTH - left_count
