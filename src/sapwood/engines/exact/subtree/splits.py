"""Writing the best split of a small node to the tree: its threshold, or its categories' routes."""

import numpy as np

from sapwood.data.bins import get_key
from sapwood.data.keys import HIGHEST, compute_midpoint_key
from sapwood.engines.exact.splitter.gain import choose_heavier_branch
from sapwood.engines.exact.splitter.penalty import is_penalized
from sapwood.engines.exact.splitter.state import SplitterState
from sapwood.engines.exact.subtree.ranks import get_rank
from sapwood.engines.exact.subtree.state import MAX_ROWS, SubtreeState
from sapwood.jit.decorators import Record, inline
from sapwood.jit.intrinsics import to_signed, to_unsigned
from sapwood.jit.simd import minimum, where

NO_ROW = -1


@inline
def _find_lowest_row(subtree: SubtreeState, min_rank: int) -> tuple[int, int]:
    """Return the lowest rank from `min_rank` on in the split's feature, and a row that has it."""
    lowest = HIGHEST
    for index in range(subtree.node.row_count):
        row = to_signed(subtree.rows[index])
        rank = get_rank(subtree, subtree.split.slot, row)
        lowest = minimum(lowest, where(rank >= min_rank, rank * MAX_ROWS + row, HIGHEST))
    return lowest // MAX_ROWS, where(lowest == HIGHEST, NO_ROW, lowest % MAX_ROWS)


@inline
def _get_key(state: SplitterState, subtree: SubtreeState, row: int) -> int:
    return get_key(state.data, subtree.sample_indices[to_unsigned(row)], subtree.split.feature)


@inline
def _get_branch(subtree: SubtreeState, row: int) -> int:
    return ~subtree.split.left_mask >> row & 1


@inline
def write_threshold(state: SplitterState, subtree: SubtreeState, tree_node: Record) -> None:
    """Set a tree node's `cut` midway between the children's values."""
    left_row = to_signed(subtree.rows[to_unsigned(subtree.split.index)])
    _, right_row = _find_lowest_row(subtree, get_rank(subtree, subtree.split.slot, left_row) + 1)
    right_key = HIGHEST if right_row == NO_ROW else _get_key(state, subtree, right_row)
    is_float = state.data.columns[to_unsigned(subtree.split.feature)].is_float
    tree_node.cut = compute_midpoint_key(_get_key(state, subtree, left_row), right_key, is_float)


@inline
def write_routes(
    state: SplitterState, subtree: SubtreeState, tree_node: Record, routes: np.ndarray
) -> bool:
    """Fill `routes` and count them in `cut`. Return False if the feature's gain has a penalty."""
    split = subtree.split
    lowest_rank, _ = _find_lowest_row(subtree, 0)
    rank, row = _find_lowest_row(subtree, 1)
    if _get_branch(subtree, row):  # the first known category goes left
        split.left_mask ^= subtree.node.row_mask
        split.left_weight = subtree.node.weight - split.left_weight
    route_count = 0
    while row != NO_ROW:
        routes[route_count].code = _get_key(state, subtree, row)
        routes[route_count].branch = _get_branch(subtree, row)
        route_count += 1
        rank, row = _find_lowest_row(subtree, rank + 1)
    tree_node.cut = route_count
    return not is_penalized(state, route_count + (lowest_rank == 0))


@inline
def write_missing_branch(subtree: SubtreeState, tree_node: Record) -> None:
    """Send missing values where the node's own went, or else to the heavier child."""
    tree_node.saw_missing = False
    tree_node.missing_branch = choose_heavier_branch(
        subtree.split.left_weight, subtree.node.weight, 0
    )
    if subtree.node.has_missing:
        lowest_rank, row = _find_lowest_row(subtree, 0)
        if lowest_rank == 0:
            tree_node.saw_missing = True
            tree_node.missing_branch = _get_branch(subtree, row)
