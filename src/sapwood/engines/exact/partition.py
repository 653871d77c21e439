"""The data partition: reordering a node's rows by the branches that they were assigned.

Branches are laid out last to first, so that the one grown next ends the used part of the buffer.
It may then grow past its parent's end, as C4.5's fractional instances need. The partition is
stable, so sample indices stay ascending.
"""

from typing import NamedTuple

import numpy as np

from sapwood.engines.exact.splitter.categories import is_categorical
from sapwood.engines.exact.splitter.state import MAX_SMALL_NODE_ROWS, SplitterState
from sapwood.jit.compress import compress_store
from sapwood.jit.decorators import inline, routine
from sapwood.jit.intrinsics import mask_low_bits, popcount, to_signed, to_unsigned
from sapwood.jit.simd import (
    BYTE_VECTOR_WIDTH,
    VECTOR_WIDTH,
    load,
    to_bitmask,
    where,
)
from sapwood.model.nodes import ALL_BRANCHES

MIN_WEIGHT_FRACTION = 1e-6  # C4.5 sends no fractional instance down a branch with less
BRANCH = np.dtype([("start", np.int64), ("stop", np.int64), ("weight_fraction", np.float64)])

type Span = tuple[int, int, int]  # start, middle and stop


class SampleIndexBuffer(NamedTuple):
    """The samples of all nodes still to be grown. Each node owns a contiguous span."""

    indices: np.ndarray
    weights: np.ndarray  # empty if all are 1


class PartitionBuffer(NamedTuple):
    """The branches of the node being split, and the rows that they receive."""

    binary_branches: np.ndarray  # by row, as bytes for vector loads; valid in a binary split
    right_words: np.ndarray  # `binary_branches` as a bitset
    right_masks: np.ndarray  # a view of its bytes
    categorical_branches: np.ndarray  # by row; valid in a categorical split
    branch_of_code: np.ndarray  # by category code + 1; the missing values' branch comes first
    branches: np.ndarray  # of BRANCH
    nonempty_branches: np.ndarray  # those that receive fractional instances


@inline
def _move_vectors(
    values: np.ndarray, right_masks: np.ndarray, output: np.ndarray, span: Span
) -> None:
    """Move eight values with each compress-store."""
    start, middle, stop = span
    row_count = stop - start
    left_end = middle
    right_end = start
    for row in range(0, row_count, VECTOR_WIDTH):
        vector = load(values, row)
        right_mask = to_signed(right_masks[to_unsigned(row) // to_unsigned(VECTOR_WIDTH)])
        # Lanes past the last row are selected too, but lie beyond the end of either child.
        left_end = compress_store(~right_mask, vector, output, left_end, stop)
        right_end = compress_store(right_mask, vector, output, right_end, middle)


@inline
def _move_rows(values: np.ndarray, right_masks: np.ndarray, output: np.ndarray, span: Span) -> None:
    """Move one value at a time, without a branch."""
    start, middle, stop = span
    right_count = 0
    for row in range(stop - start):
        right_mask = right_masks[to_unsigned(row) // to_unsigned(VECTOR_WIDTH)]
        goes_right = (right_mask >> (row & (VECTOR_WIDTH - 1))) & 1
        index = where(goes_right != 0, start + right_count, middle + row - right_count)
        output[to_unsigned(index)] = values[row]
        right_count += goes_right


@inline
def move_binary_rows(
    state: SplitterState, right_masks: np.ndarray, buffer: SampleIndexBuffer, middle: int
) -> None:
    """Write the node's samples back to its span: the right child, and from `middle` the left.

    `right_masks` has a byte for every eight rows, with a bit for each that goes right.
    """
    rows = state.rows
    node = state.node
    span = (node.start, middle, node.start + node.row_count)
    has_weights = not state.params.has_unit_weights
    if node.row_count > MAX_SMALL_NODE_ROWS:
        _move_vectors(rows.sample_indices, right_masks, buffer.indices, span)
        if has_weights:
            _move_vectors(rows.weights, right_masks, buffer.weights, span)
    else:  # the masked last stores would cost more than vectors save
        _move_rows(rows.sample_indices, right_masks, buffer.indices, span)
        if has_weights:
            _move_rows(rows.weights, right_masks, buffer.weights, span)


@routine
def partition_binary(
    state: SplitterState, partition: PartitionBuffer, buffer: SampleIndexBuffer
) -> None:
    """Partition the node's samples by `binary_branches`, and set the spans of both branches."""
    start = state.node.start
    row_count = state.node.row_count
    row_branches = partition.binary_branches
    middle = start
    for block in range(0, row_count, BYTE_VECTOR_WIDTH):
        right_mask = to_bitmask(load(row_branches, block) != 0) & mask_low_bits(row_count - block)
        partition.right_words[to_unsigned(block) // to_unsigned(BYTE_VECTOR_WIDTH)] = right_mask
        middle += popcount(right_mask)
    move_binary_rows(state, partition.right_masks, buffer, middle)
    left, right = partition.branches[0], partition.branches[1]
    left.start, left.stop = middle, start + row_count
    right.start, right.stop = start, middle


@inline
def _get_row_branch(
    state: SplitterState, partition: PartitionBuffer, feature: int, row: int
) -> int:
    """Return the branch that was assigned to a row, which may be ALL_BRANCHES."""
    if is_categorical(state, feature):
        return to_signed(partition.categorical_branches[row])
    return to_signed(np.int8(partition.binary_branches[row]))


@routine
def partition_multiway(
    state: SplitterState,
    partition: PartitionBuffer,
    buffer: SampleIndexBuffer,
    start: int,
    feature: int,
) -> int:
    """Write the node's samples to `buffer` from `start` by counting sort, and return their end.

    A row of ALL_BRANCHES is copied to each branch, weighted by the branch's fraction of the known
    weight. If the end lies beyond `buffer`, nothing is written.
    """
    rows = state.rows
    branches = partition.branches
    branch_count = state.splits[feature].branch_count
    # Until the layout is known, `stop` sums a branch's rows and `weight_fraction` their weight.
    for branch_index in range(branch_count):
        branches[branch_index].stop = 0
        branches[branch_index].weight_fraction = 0.0
    fractional_count = 0
    known_weight = 0.0
    for row in range(state.node.row_count):
        branch_index = _get_row_branch(state, partition, feature, row)
        if branch_index == ALL_BRANCHES:
            fractional_count += 1
            continue
        branches[branch_index].stop += 1
        if state.params.is_fractional:
            branches[branch_index].weight_fraction += rows.contributions[0, row]
            known_weight += rows.contributions[0, row]

    stop = start
    nonempty_count = 0
    for branch_index in range(branch_count - 1, -1, -1):
        branch = branches[branch_index]
        size = branch.stop
        branch.start = stop
        branch.stop = stop
        branch.weight_fraction = branch.weight_fraction / known_weight if fractional_count else 0.0
        if branch.weight_fraction > MIN_WEIGHT_FRACTION:
            partition.nonempty_branches[nonempty_count] = branch_index
            nonempty_count += 1
            size += fractional_count
        stop += size
    if stop > len(buffer.indices):
        return stop

    for row in range(state.node.row_count):
        branch_index = _get_row_branch(state, partition, feature, row)
        if branch_index == ALL_BRANCHES:
            for index in range(nonempty_count):
                branch = branches[partition.nonempty_branches[index]]
                buffer.indices[branch.stop] = rows.sample_indices[row]
                buffer.weights[branch.stop] = rows.weights[row] * branch.weight_fraction
                branch.stop += 1
        else:
            branch = branches[branch_index]
            buffer.indices[branch.stop] = rows.sample_indices[row]
            if not state.params.has_unit_weights:
                buffer.weights[branch.stop] = rows.weights[row]
            branch.stop += 1
    return stop
