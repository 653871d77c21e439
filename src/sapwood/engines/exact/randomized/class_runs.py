"""Counting classes by position, for rows of weight 1.

The root's rows are sorted by class, and the stable partition keeps them so. Each class of a node is
then one run of its rows, and no pass over them reads a label.
"""

import numpy as np

from sapwood.engines.exact.randomized.state import RandomState
from sapwood.engines.exact.splitter.node_statistics import load_sample_indices
from sapwood.engines.exact.splitter.state import NODE_TOTAL, WEIGHT, SplitterState
from sapwood.jit.arithmetic import EPSILON
from sapwood.jit.decorators import inline, routine
from sapwood.jit.intrinsics import mask_low_bits, popcount, to_signed, to_unsigned
from sapwood.jit.simd import VECTOR_WIDTH, maximum, where

FIRST_CLASS = WEIGHT + 1


@routine
def sort_by_class(
    state: SplitterState, random: RandomState, indices: np.ndarray, start: int, stop: int
) -> None:
    """Sort `indices[start:stop]` by label, with a counting sort."""
    labels = state.targets.labels[0]
    load_sample_indices(state, indices, start, stop)
    samples = state.rows.sample_indices[: stop - start]
    offsets = random.class_offsets
    for label in range(len(offsets)):
        offsets[label] = 0
    for sample in samples:
        offsets[labels[sample]] += 1
    for label in range(len(offsets)):
        start, offsets[label] = start + offsets[label], start
    for sample in samples:
        indices[offsets[labels[sample]]] = sample
        offsets[labels[sample]] += 1


@inline
def _find_run_stop(labels: np.ndarray, indices: np.ndarray, start: int, stop: int) -> int:
    """Return the end of the run that starts at `indices[start]`, by binary search."""
    label = labels[indices[to_unsigned(start)]]
    size = stop - start
    while size > 1:
        half = size >> 1
        start += where(labels[indices[to_unsigned(start + half)]] == label, half, 0)
        size -= half
    return start + 1


@inline
def load_class_runs(
    state: SplitterState, random: RandomState, indices: np.ndarray, start: int, stop: int
) -> None:
    """Do what `load_node` does, but without the rows' contributions."""
    node = state.node
    labels = state.targets.labels[0]
    load_sample_indices(state, indices, start, stop)
    node.weight_unit = 1.0
    node.value_unit = 1.0
    node.min_child_weight = maximum(state.params.min_weight_leaf, EPSILON)
    node.first_target = FIRST_CLASS
    state.sums[WEIGHT, NODE_TOTAL] = stop - start
    last_label = labels[indices[to_unsigned(stop - 1)]]
    statistic = FIRST_CLASS
    run_start = start
    while run_start < stop:
        label = labels[indices[to_unsigned(run_start)]]
        run_stop = stop if label == last_label else _find_run_stop(labels, indices, run_start, stop)
        state.statistics[to_unsigned(statistic)].label = label
        state.sums[to_unsigned(statistic), NODE_TOTAL] = run_stop - run_start
        random.run_stops[to_unsigned(statistic)] = run_stop - start
        statistic += 1
        run_start = run_stop
    node.statistic_count = statistic


@inline
def count_left_classes(state: SplitterState, random: RandomState, index: int, left: int) -> None:
    """Set the classes of accumulator `left`, from its weight and the masks of candidate `index`."""
    last_class = to_unsigned(state.node.statistic_count - 1)
    previous_count = 0
    for statistic in range(to_unsigned(FIRST_CLASS), last_class):
        stop = to_signed(random.run_stops[statistic])
        block = to_unsigned(stop) // to_unsigned(VECTOR_WIDTH)
        right_mask = random.right_masks[index, block] & mask_low_bits(stop & (VECTOR_WIDTH - 1))
        left_count = stop - random.block_counts[block] - popcount(right_mask)
        state.sums[statistic, left] = left_count - previous_count
        previous_count = left_count
    state.sums[last_class, left] = state.sums[WEIGHT, left] - previous_count
