"""The kernel that grows extremely randomized trees on the grower's stack."""

import numpy as np

from sapwood.data.keys import HIGHEST, float_to_key
from sapwood.engines.exact.grower_state import (
    NODE_OVERHEAD_ROWS,
    GrowerState,
    can_continue,
    can_split,
    push_binary_children,
)
from sapwood.engines.exact.node_output import (
    record_pure_leaf,
    record_routes,
    record_summary,
    write_leaf,
)
from sapwood.engines.exact.partition import move_binary_rows
from sapwood.engines.exact.randomized.class_runs import load_class_runs, sort_by_class
from sapwood.engines.exact.randomized.search import NO_CANDIDATE, find_random_split
from sapwood.engines.exact.splitter.categories import is_categorical
from sapwood.engines.exact.splitter.gain import get_heavier_branch, reaches_min_gain
from sapwood.engines.exact.splitter.node_statistics import load_node
from sapwood.engines.exact.splitter.splitters import RandomSplitter
from sapwood.engines.exact.splitter.state import NO_MISSING_BRANCH
from sapwood.jit.decorators import Record, inline, kernel
from sapwood.jit.intrinsics import to_reference, to_unsigned
from sapwood.jit.simd import where


@inline
def _try_record_pure_leaf(grower: GrowerState, record: Record) -> bool:
    """Record a node without loading it, if it has a single row or a single class run."""
    state = grower.splitter_state
    targets = state.targets
    buffer = grower.index_buffer
    row_count = record.stop - record.start
    sample = buffer.indices[to_unsigned(record.start)]
    if grower.random.has_class_runs:
        last_sample = buffer.indices[to_unsigned(record.stop - 1)]
        if targets.labels[0, sample] != targets.labels[0, last_sample]:
            return False
    elif row_count > 1 or not state.params.has_integer_weights:
        return False
    weight = buffer.weights[to_unsigned(record.start)] if len(buffer.weights) else row_count
    target = targets.values[0, sample] if len(targets.values) else targets.labels[0, sample]
    record_pure_leaf(grower, row_count, weight, target)
    return True


@inline
def _choose_candidate(splitter: RandomSplitter, grower: GrowerState, record: Record) -> int:
    """Load and search a node. Return the index of the candidate that splits it, or NO_CANDIDATE."""
    state = grower.splitter_state
    buffer = grower.index_buffer
    if grower.random.has_class_runs:
        load_class_runs(state, grower.random, buffer.indices, record.start, record.stop)
    elif load_node(state, buffer.indices, buffer.weights, record.start, record.stop):
        return NO_CANDIDATE
    if not can_split(state, record, state.node.row_count):
        return NO_CANDIDATE
    state.node.seed = record.seed
    index = find_random_split(splitter.criterion, state, grower.random)
    if index == NO_CANDIDATE or not state.params.min_gain:
        return index
    gain = splitter.restore_gain(state, grower.random.gains[index])
    return index if reaches_min_gain(state, gain) else NO_CANDIDATE


@inline
def _write_split(grower: GrowerState, candidate: Record) -> None:
    tree_node = grower.output.nodes[to_unsigned(grower.counters.node_count)]
    saw_missing = candidate.missing_branch != NO_MISSING_BRANCH
    heavier_branch = get_heavier_branch(grower.splitter_state, candidate.left_weight)
    tree_node.feature = candidate.feature
    if is_categorical(grower.splitter_state, candidate.feature):
        tree_node.cut = record_routes(grower, candidate.feature)
    else:
        threshold = candidate.threshold
        tree_node.cut = where(threshold == np.inf, HIGHEST, float_to_key(threshold))
    tree_node.n_children = 2
    tree_node.missing_branch = where(saw_missing, candidate.missing_branch, heavier_branch)
    tree_node.saw_missing = saw_missing


@inline
def _apply_split(grower: GrowerState, record: Record, index: int) -> None:
    candidate = grower.random.candidates[index]
    middle = record.start + candidate.right_count
    right_masks = grower.random.right_masks[index]
    _write_split(grower, candidate)
    move_binary_rows(grower.splitter_state, right_masks, grower.index_buffer, middle)
    push_binary_children(grower, record, middle).is_sorted = True


@kernel
def grow_random_nodes(
    splitter: RandomSplitter, grower_by_value: GrowerState, row_budget: int
) -> None:
    """Do what `grow_nodes` does, from the matrix of `grower.random`."""
    grower = to_reference(grower_by_value)
    counters = grower.counters
    while can_continue(grower, row_budget):
        record = grower.stack[to_unsigned(counters.stack_size - 1)]
        row_count = record.stop - record.start
        if grower.random.has_class_runs and not record.is_sorted:
            indices = grower.index_buffer.indices
            sort_by_class(grower.splitter_state, grower.random, indices, record.start, record.stop)
            record.is_sorted = True
        index = NO_CANDIDATE
        if not _try_record_pure_leaf(grower, record):
            row_budget -= row_count + NODE_OVERHEAD_ROWS
            index = _choose_candidate(splitter, grower, record)
            if index == NO_CANDIDATE:
                record_summary(splitter, grower)
        if index == NO_CANDIDATE:
            write_leaf(grower, row_count)
            counters.stack_size -= 1
        else:
            _apply_split(grower, record, to_unsigned(index))
        counters.node_count += 1
