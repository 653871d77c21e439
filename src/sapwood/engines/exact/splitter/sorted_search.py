"""The classic search: sort the rows by a feature, and evaluate every threshold."""

from sapwood.criteria.impurities import Criterion
from sapwood.data.keys import HIGHEST, MISSING
from sapwood.engines.exact.splitter.accumulators import (
    add_accumulators,
    add_row,
    clear_accumulators,
    compute_prefix_sums,
    copy_accumulator,
    round_up_to_vector,
    subtract_accumulators,
    sum_class_weights,
)
from sapwood.engines.exact.splitter.gain import evaluate_thresholds
from sapwood.engines.exact.splitter.gather import gather_keys, gather_sparse_entries
from sapwood.engines.exact.splitter.state import (
    IMPLICIT_ZEROS,
    LEFT_SUMS,
    MISSING_TOTAL,
    NODE_TOTAL,
    SCRATCH,
    SplitterState,
)
from sapwood.jit.decorators import inline, routine
from sapwood.jit.simd import VECTOR_WIDTH, minimum
from sapwood.jit.sorting import sort_keys

CHUNK_SIZE = 64  # distinct values summed at a time, which keeps many classes in the cache
IMPLICIT_ZEROS_ROW = 0xFFFFFFFF  # a sorter item that stands for all rows in IMPLICIT_ZEROS


@routine
def sum_distinct_keys(
    state: SplitterState, first_accumulator: int, capacity: int, start: int, stop: int
) -> tuple[int, int]:
    """Sum the sorted rows from `start` to `stop` into one accumulator for each distinct key.

    It ends early once `capacity` accumulators, rounded up to a vector, are full. Returns the first
    unread index of the sorter, and the first unused accumulator.
    """
    keys = state.sorter.keys
    rows = state.sorter.items
    accumulator_keys = state.accumulator_keys
    accumulator_stop = first_accumulator + round_up_to_vector(minimum(capacity, stop - start))
    clear_accumulators(state, first_accumulator, accumulator_stop)
    accumulator = first_accumulator
    index = start
    while index < stop and accumulator < accumulator_stop:
        if rows[index] == IMPLICIT_ZEROS_ROW:
            add_accumulators(state, accumulator, accumulator, IMPLICIT_ZEROS)
        else:
            add_row(state, accumulator, rows[index])
        accumulator_keys[accumulator] = keys[index]
        index += 1
        accumulator += index == stop or keys[index] != keys[index - 1]
    for padding in range(accumulator, round_up_to_vector(accumulator)):
        accumulator_keys[padding] = HIGHEST  # so that it loses every tie
    sum_class_weights(state, first_accumulator, accumulator)
    return index, accumulator


@inline
def compute_left_sums(state: SplitterState, initial: int, start: int, stop: int) -> tuple[int, int]:
    """Fill LEFT_SUMS for the next chunk of thresholds, on top of accumulator `initial`.

    Returns what `sum_distinct_keys` does.
    """
    copy_accumulator(state, LEFT_SUMS - 1, initial)
    start, accumulator_stop = sum_distinct_keys(state, LEFT_SUMS, CHUNK_SIZE, start, stop)
    compute_prefix_sums(state, LEFT_SUMS, accumulator_stop)
    return start, accumulator_stop


@routine
def scan_sorted_rows(
    criterion: Criterion,
    state: SplitterState,
    feature: int,
    span: tuple[int, int],
    initial: int,
    missing: int,
) -> None:
    """Evaluate every threshold in a `span` of the sorter.

    Accumulator `initial` holds all rows before the span, including those of accumulator `missing`.
    """
    start, stop = span
    while start < stop:
        start, accumulator_stop = compute_left_sums(state, initial, start, stop)
        for index in range(LEFT_SUMS, accumulator_stop, VECTOR_WIDTH):
            evaluate_thresholds(criterion, state, feature, index, missing)
        initial = accumulator_stop - 1


@routine
def sum_leading_rows(state: SplitterState, accumulator: int, row_count: int) -> None:
    """Set an accumulator to the sum of the sorter's first `row_count` rows."""
    # Sum in SCRATCH, because vector stores would overwrite the accumulator's neighbours.
    clear_accumulators(state, SCRATCH, SCRATCH + VECTOR_WIDTH)
    if row_count:
        for index in range(row_count):
            add_row(state, SCRATCH, state.sorter.items[index])
        sum_class_weights(state, SCRATCH, SCRATCH + 1)
    copy_accumulator(state, accumulator, SCRATCH)


@routine
def sort_by_feature(state: SplitterState, feature: int) -> tuple[int, int]:
    """Sort the node's rows and fill MISSING_TOTAL. Return the sorter's span of non-missing rows.

    The span is (0, 0) if the feature is constant. The implicit zeros of a sparse feature are sorted
    as one row, so that the cost depends only on its stored entries.
    """
    sorter = state.sorter
    count = state.node.row_count
    if state.data.is_sparse:
        count = gather_sparse_entries(state, feature)
        if not count:
            state.splits[feature].is_constant = True
            return 0, 0
        if count < state.node.row_count:
            sum_leading_rows(state, IMPLICIT_ZEROS, count)
            subtract_accumulators(state, IMPLICIT_ZEROS, NODE_TOTAL, IMPLICIT_ZEROS)
            sorter.keys[count] = 0
            sorter.items[count] = IMPLICIT_ZEROS_ROW
            count += 1
    else:
        gather_keys(state, feature)
    sort_keys(sorter, count)
    if sorter.keys[0] == sorter.keys[count - 1]:
        state.splits[feature].is_constant = True
        return 0, 0
    missing_count = 0  # MISSING is the lowest key
    while missing_count < count and sorter.keys[missing_count] == MISSING:
        missing_count += 1
    sum_leading_rows(state, MISSING_TOTAL, missing_count)
    return missing_count, count


@inline
def search_sorted(criterion: Criterion, state: SplitterState, feature: int) -> None:
    """Find a numerical feature's best split by sorting all of the node's rows."""
    span = sort_by_feature(state, feature)
    scan_sorted_rows(criterion, state, feature, span, MISSING_TOTAL, MISSING_TOTAL)
