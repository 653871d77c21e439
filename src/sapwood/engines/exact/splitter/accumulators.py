"""Arithmetic on the accumulators of `SplitterState.sums`."""

from sapwood.engines.exact.splitter.state import WEIGHT, SplitterState
from sapwood.jit.decorators import inline, routine
from sapwood.jit.intrinsics import to_unsigned
from sapwood.jit.simd import VECTOR_WIDTH, broadcast, load, prefix_sum, store


@inline
def round_up_to_vector(count: int) -> int:
    """Return `count` rounded up to a multiple of VECTOR_WIDTH."""
    return (count + VECTOR_WIDTH - 1) & -VECTOR_WIDTH


@inline
def clear_accumulators(state: SplitterState, start: int, stop: int) -> None:
    """Zero the accumulators from `start` to `stop`, rounded up to full vectors."""
    sums = state.sums
    for statistic in range(state.node.statistic_count):
        for index in range(start, stop, VECTOR_WIDTH):
            store(0.0, sums, statistic, index)


@inline
def copy_accumulator(state: SplitterState, target: int, source: int) -> None:
    """Set accumulator `target` to accumulator `source`."""
    sums = state.sums
    for statistic in range(state.node.statistic_count):
        sums[statistic, to_unsigned(target)] = sums[statistic, to_unsigned(source)]


@inline
def add_accumulators(state: SplitterState, target: int, first: int, second: int) -> None:
    """Set accumulator `target` to the sum of `first` and `second`."""
    sums = state.sums
    for statistic in range(state.node.statistic_count):
        total = sums[statistic, to_unsigned(first)] + sums[statistic, to_unsigned(second)]
        sums[statistic, to_unsigned(target)] = total


@inline
def subtract_accumulators(state: SplitterState, target: int, first: int, second: int) -> None:
    """Set accumulator `target` to `first` minus `second`."""
    sums = state.sums
    for statistic in range(state.node.statistic_count):
        difference = sums[statistic, to_unsigned(first)] - sums[statistic, to_unsigned(second)]
        sums[statistic, to_unsigned(target)] = difference


@inline
def add_row(state: SplitterState, accumulator: int, row: int) -> None:
    """Add one of the node's rows to an accumulator. `sum_class_weights` must follow."""
    sums = state.sums
    statistic_indices = state.rows.statistic_indices
    contributions = state.rows.contributions
    for contribution in range(state.node.contribution_count):
        statistic = statistic_indices[contribution, row]
        sums[statistic, to_unsigned(accumulator)] += contributions[contribution, row]


@routine
def sum_class_weights(state: SplitterState, start: int, stop: int) -> None:
    """Set the WEIGHT of accumulators to the sum of their classes. In regression, do nothing.

    A row adds only to its own class, which saves a store per row in the loops that fill them.
    """
    sums = state.sums
    first_class = state.node.first_target
    class_stop = state.node.first_output_stop
    if not class_stop:
        return
    for index in range(start, stop, VECTOR_WIDTH):
        weight = load(sums, first_class, index)
        for statistic in range(first_class + 1, class_stop):
            weight += load(sums, statistic, index)
        store(weight, sums, WEIGHT, index)


@routine
def compute_prefix_sums(state: SplitterState, start: int, stop: int) -> None:
    """Replace each accumulator by the sum of those from `start - 1` up to itself.

    This turns the sums of bins or of distinct values into those of each threshold's left child.
    """
    sums = state.sums
    for statistic in range(state.node.statistic_count):
        carry = broadcast(sums[statistic, start - 1])
        for index in range(start, stop, VECTOR_WIDTH):
            partial_sums = prefix_sum(load(sums, statistic, index))
            store(partial_sums + carry, sums, statistic, index)
            carry += partial_sums[VECTOR_WIDTH - 1]
