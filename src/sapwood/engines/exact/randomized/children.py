"""Assigning a node's rows to the children of a candidate, and summing the left child."""

from sapwood.engines.exact.randomized.class_runs import count_left_classes
from sapwood.engines.exact.randomized.state import RandomState
from sapwood.engines.exact.splitter.random_search import sum_rows_up_to
from sapwood.engines.exact.splitter.state import LEFT_SUMS, WEIGHT, SplitterState
from sapwood.jit.decorators import inline
from sapwood.jit.intrinsics import popcount, to_signed, to_unsigned
from sapwood.jit.simd import VECTOR_WIDTH, broadcast, load, sum_lanes, to_bitmask, where


@inline
def _assign_rows(
    state: SplitterState,
    random: RandomState,
    index: int,
    threshold: float,
    block_count: int,
    sums_targets: bool,
) -> tuple[int, float]:
    """Fill a candidate's `right_masks`. Return the right row count, and the left target sum."""
    values = random.values
    right_masks = random.right_masks[index]
    block_counts = random.block_counts
    targets = state.rows.contributions[to_unsigned(sums_targets)]
    right_count = right_mask = 0
    total = broadcast(0.0)
    for block in range(block_count):
        row = block * VECTOR_WIDTH
        goes_right = load(values, row) > threshold
        right_mask = to_bitmask(goes_right)
        right_masks[block] = right_mask
        if sums_targets:
            total += where(goes_right, 0.0, load(targets, row))
        else:
            block_counts[block] = right_count
        right_count += popcount(right_mask)
    # The padding of the last block has no weight, and is not counted.
    right_count -= popcount(right_mask >> (((state.node.row_count - 1) & (VECTOR_WIDTH - 1)) + 1))
    return right_count, sum_lanes(total) if sums_targets else 0.0


@inline
def sum_left_child(
    state: SplitterState, random: RandomState, index: int, threshold: float, block_count: int
) -> None:
    """Sum the left child of candidate `index` into its lane of the vector at LEFT_SUMS."""
    node = state.node
    left = to_unsigned(LEFT_SUMS + (index & (VECTOR_WIDTH - 1)))
    if state.params.has_unit_weights and not random.has_class_runs:  # regression
        right_count, total = _assign_rows(
            state, random, to_unsigned(index), threshold, block_count, True
        )
        state.sums[WEIGHT + 1, left] = total
    else:
        right_count, _ = _assign_rows(
            state, random, to_unsigned(index), threshold, block_count, False
        )
    random.candidates[to_unsigned(index)].right_count = right_count
    state.sums[WEIGHT, left] = node.row_count - right_count
    if random.has_class_runs:
        count_left_classes(state, random, to_unsigned(index), left)
    elif not state.params.has_unit_weights:
        sum_rows_up_to(state, to_signed(left), random.values, threshold)
