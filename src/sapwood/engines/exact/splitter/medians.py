"""Weighted medians of a node's rows, and of every prefix and suffix of them.

The rows form a doubly linked list in order of their targets. Removing one moves the median by a
step or two, so all the prefixes of one feature's order cost about as much as sorting it.

A child's gain is the absolute error saved by predicting its own median instead of the node's. It
depends only on the targets between those two medians, so an outlier beyond them costs no precision.
"""

import numpy as np

from sapwood.data.keys import float_to_key
from sapwood.engines.exact.splitter.bands import (
    Bands,
    add_deviation,
    clear_bands,
    find_band,
    get_bands,
    quantize_deviation,
    sum_all_bands,
    sum_later_bands,
)
from sapwood.engines.exact.splitter.gain import get_weight_tolerance
from sapwood.engines.exact.splitter.state import NODE_TOTAL, WEIGHT, SplitterState
from sapwood.jit.arithmetic import find_power_of_two_above, quantize_to_step
from sapwood.jit.decorators import Record, inline, routine
from sapwood.jit.intrinsics import to_signed, to_unsigned
from sapwood.jit.simd import maximum, minimum, where
from sapwood.jit.sorting import sort_keys

LEFT, RIGHT = range(2)
MIN_UNIT_RATIO = 2.0**-900  # of `node.value_unit` to the largest deviation; gains stay finite


@inline
def _interpolate_median(
    state: SplitterState, ranked_rows: np.ndarray, rank: int, weight_below: float, weight: float
) -> float:
    """Return the target at `rank`, or its mean with a neighbour's if the two halve `weight`."""
    # Rounding must not decide whether the halves are equal, or scaling the weights would.
    tolerance = get_weight_tolerance(state)
    middle = ranked_rows[rank]
    cumulative_weight = weight_below + middle.weight
    if cumulative_weight < weight and abs(2 * cumulative_weight - weight) <= tolerance:
        return middle.value / 2 + ranked_rows[middle.next].value / 2
    if weight_below > 0 and abs(2 * weight_below - weight) <= tolerance:
        return middle.value / 2 + ranked_rows[middle.previous].value / 2
    return middle.value


@inline
def _sort_targets(state: SplitterState, output: int) -> None:
    """Fill an output's `ranks` and `ranked_rows`, apart from the deviations and the links."""
    row_count = state.node.row_count
    sample_indices = state.rows.sample_indices
    contributions = state.rows.contributions
    values = state.targets.values
    sorter = state.sorter
    for row in range(row_count):
        sorter.keys[row] = float_to_key(contributions[0, row])
        sorter.items[row] = row
    # Order equal targets by weight, or the order of the rows would affect the rounding.
    if not state.params.has_integer_weights:
        sort_keys(sorter, row_count)
    for index in range(row_count):
        sorter.keys[index] = float_to_key(values[output, sample_indices[sorter.items[index]]])
    sort_keys(sorter, row_count)
    for rank in range(1, row_count + 1):
        sorted_row = sorter.items[rank - 1]
        ranked_row = state.medians.ranked_rows[output, rank]
        ranked_row.row = sorted_row
        ranked_row.value = values[output, sample_indices[sorted_row]]
        ranked_row.weight = contributions[0, sorted_row]
        state.medians.ranks[output, sorted_row] = rank


@inline
def _find_lower_median(state: SplitterState, ranked_rows: np.ndarray) -> tuple[int, float]:
    """Return the rank of the node's lower median, and the weight below that rank."""
    rank = 1
    weight_below = 0.0
    while 2 * (weight_below + ranked_rows[rank].weight) < state.sums[WEIGHT, NODE_TOTAL]:
        weight_below += ranked_rows[rank].weight
        rank += 1
    return rank, weight_below


@inline
def _compute_deviations(state: SplitterState, output: int) -> float:
    """Set an output's median and weighted deviations. Return the band unit of a typical one."""
    row_count = state.node.row_count
    ranked_rows = state.medians.ranked_rows[output]
    median_rank, _ = _find_lower_median(state, ranked_rows)
    median = ranked_rows[median_rank].value
    max_deviation = maximum(median - ranked_rows[1].value, ranked_rows[row_count].value - median)
    info = state.statistics[state.node.first_target + output]
    info.median = median
    info.top_band_unit = find_power_of_two_above(max_deviation)
    bands = get_bands(state, output)
    below_count = 0
    above_count = 0
    for rank in range(1, row_count + 1):
        row = ranked_rows[rank]
        _, unit = find_band(bands, row.value)
        deviation = quantize_deviation(bands, row.value, unit)
        row.weighted_deviation = quantize_to_step(deviation * row.weight, bands.quantization_step)
        below_count += row.value < median
        above_count += row.value > median
    _, unit_below = find_band(bands, ranked_rows[1 + below_count // 2].value)
    _, unit_above = find_band(bands, ranked_rows[row_count - above_count // 2].value)
    return minimum(unit_below if below_count else np.inf, unit_above if above_count else np.inf)


@routine
def rank_targets(state: SplitterState) -> None:
    """Rank the loaded node's rows by each output, unless that has been done.

    `node.value_unit`, to which the tie tolerance is relative, shrinks to the typical deviation.
    """
    node = state.node
    if node.is_ranked:
        return
    min_unit = node.value_unit * MIN_UNIT_RATIO
    for output in range(len(state.targets.values)):
        _sort_targets(state, output)
        node.value_unit = minimum(node.value_unit, _compute_deviations(state, output))
    node.value_unit = maximum(node.value_unit, min_unit)
    node.is_ranked = True


@inline
def _is_at_or_above_median(
    bands: Bands, ranked_row: Record, cumulative_weight: float, weight: float
) -> bool:
    """Return whether a row is at or above the list's median: of two, that nearer the node's."""
    is_nearer_median = (2 * cumulative_weight == weight) & (ranked_row.value >= bands.median)
    return (2 * cumulative_weight > weight) | is_nearer_median


@inline
def _move_to_median(
    bands: Bands, ranked_rows: np.ndarray, rank: int, weight_below: float, weight: float
) -> tuple[int, float]:
    """Follow the links from `rank` to the median of a list of total `weight`.

    Returns its rank and the weight below it. `bands` keep the deviations between the two medians.
    """
    previous_rank = ranked_rows[to_unsigned(rank)].previous
    previous = ranked_rows[to_unsigned(previous_rank)]
    while _is_at_or_above_median(bands, previous, weight_below, weight):
        rank = to_signed(previous_rank)
        weight_below -= previous.weight
        add_deviation(bands, previous, -1.0)
        previous_rank = previous.previous
        previous = ranked_rows[to_unsigned(previous_rank)]
    middle = ranked_rows[to_unsigned(rank)]
    while not _is_at_or_above_median(bands, middle, weight_below + middle.weight, weight):
        weight_below += middle.weight
        add_deviation(bands, middle, 1.0)
        rank = to_signed(middle.next)
        middle = ranked_rows[to_unsigned(rank)]
    return rank, weight_below


@inline
def _compute_child_gain(bands: Bands, median: float, imbalance: float) -> float:
    """Return a child's gain. `imbalance` is its weight from `median` up, less that below."""
    band, unit = find_band(bands, median)
    deviation = quantize_deviation(bands, median, unit)
    gain_in_band = deviation * imbalance + 2 * bands.sums[to_unsigned(band)]
    return (gain_in_band + 2 * sum_later_bands(bands, band)) * unit


@routine
def compute_child_costs(state: SplitterState, output: int, side: int, needs_medians: bool) -> None:
    """Fill `medians.children[side]` for every split of the sorted rows in `sorter.items`.

    A child's cost is the negative of its gain, summed over the outputs so far. The largest child
    comes first, because a row is removed from a linked list in constant time but not inserted.
    """
    row_count = state.node.row_count
    sorted_rows = state.sorter.items
    ranked_rows = state.medians.ranked_rows[output]
    ranks = state.medians.ranks[output]
    children = state.medians.children[side]
    bands = get_bands(state, output)
    scale = 1.0 / state.node.value_unit
    weight = state.sums[WEIGHT, NODE_TOTAL]
    median_rank = 1
    weight_below = 0.0
    for rank in range(1, row_count + 1):
        row = ranked_rows[to_unsigned(rank)]
        row.previous = rank - 1
        row.next = rank + 1
        median_rank += row.value < bands.median
        weight_below += where(row.value < bands.median, row.weight, 0.0)
    clear_bands(bands)
    for removed_count in range(row_count):
        median_rank, weight_below = _move_to_median(
            bands, ranked_rows, median_rank, weight_below, weight
        )
        left_count = removed_count if side == RIGHT else row_count - removed_count
        child = children[to_unsigned(left_count)]
        median = ranked_rows[to_unsigned(median_rank)].value
        gain = _compute_child_gain(bands, median, weight - 2 * weight_below) * scale
        child.cost = (child.cost if output else 0.0) - gain
        child.weight = weight
        if needs_medians:
            child.median = _interpolate_median(
                state, ranked_rows, median_rank, weight_below, weight
            )

        boundary_index = left_count if side == RIGHT else left_count - 1
        removed_rank = ranks[sorted_rows[to_unsigned(boundary_index)]]
        removed = ranked_rows[to_unsigned(removed_rank)]
        ranked_rows[to_unsigned(removed.previous)].next = removed.next
        ranked_rows[to_unsigned(removed.next)].previous = removed.previous
        is_below = removed_rank < median_rank
        weight -= removed.weight
        weight_below -= where(is_below, removed.weight, 0.0)
        if (removed.value < bands.median) != is_below:  # it lies between the two medians
            add_deviation(bands, removed, where(is_below, -1.0, 1.0))
        median_rank = where(removed_rank == median_rank, to_signed(removed.next), median_rank)


@inline
def add_row_gain(bands: Bands, ranked_row: Record, median: float) -> None:
    """Add to `bands` the error that a row saves if `median` is predicted instead of the node's."""
    band, unit = find_band(bands, median)
    low, high = minimum(median, bands.median), maximum(median, bands.median)
    clipped = minimum(maximum(ranked_row.value, low), high)
    gain = 2 * abs(quantize_deviation(bands, clipped, unit))
    gain -= abs(quantize_deviation(bands, median, unit))
    bands.sums[band] += quantize_to_step(gain * ranked_row.weight, bands.quantization_step)


@routine
def compute_median_and_error(state: SplitterState, output: int) -> tuple[float, float]:
    """Return an output's median at the loaded node, and its absolute error in the node's units."""
    rank_targets(state)
    ranked_rows = state.medians.ranked_rows[output]
    bands = get_bands(state, output)
    clear_bands(bands)
    for rank in range(1, state.node.row_count + 1):
        row = ranked_rows[rank]
        row.previous = rank - 1
        row.next = rank + 1
        add_deviation(bands, row, 1.0 if row.weighted_deviation > 0 else -1.0)
    median_rank, weight_below = _find_lower_median(state, ranked_rows)
    node_weight = state.sums[WEIGHT, NODE_TOTAL]
    median = _interpolate_median(state, ranked_rows, median_rank, weight_below, node_weight)
    return median, sum_all_bands(bands, state.node.value_unit)
