"""The kernel that grows a whole tree in this process, on one thread or several.

Thread 0 runs the grower and posts each parallel phase on a task queue, which the other threads
poll without leaving the kernel.
"""

from typing import NamedTuple

import numpy as np

from sapwood.criteria.losses import Loss
from sapwood.engines.histogram.bitsets import MAX_LISTED_ROWS, list_node_rows
from sapwood.engines.histogram.builder import add_listed_rows, add_node_rows
from sapwood.engines.histogram.cells import (
    add_cells,
    clear_cells,
    is_bundle_needed,
    marginalize_cells,
)
from sapwood.engines.histogram.config import GainCriterion
from sapwood.engines.histogram.gradients import init_root_block, update_quantization_steps
from sapwood.engines.histogram.grower import advance_grower, start_tree
from sapwood.engines.histogram.histograms import search_feature
from sapwood.engines.histogram.leaf_rows import add_to_leaf_rows
from sapwood.engines.histogram.partition import partition_samples
from sapwood.engines.histogram.shard_arrays import ShardArrays
from sapwood.engines.histogram.state import GrowerState, SplitterWorkspace, get_row_count
from sapwood.jit.decorators import inline, kernel, routine
from sapwood.jit.intrinsics import to_reference
from sapwood.jit.task_queue import (
    CLOSED,
    POSTED,
    claim_task,
    finish_tasks,
    get_phase_kind,
    get_task_count,
    poll_for_change,
    post_phase,
    wait_until_finished,
)

# The kinds of phase with a task for each block of rows, then those with one for each group.
INIT_ROOT, PARTITION, PARTITION_AND_BUILD, UPDATE_PREDICTIONS = range(4)
BUILD_AND_SEARCH, REDUCE_AND_SEARCH = range(4, 6)

# From this many rows for each thread, histograms are built data-parallel; below, feature-parallel.
MIN_DATA_PARALLEL_ROWS = 400
MIN_PARALLEL_PARTITION_ROWS = 30_000  # fewer take less time than signalling another thread
MAX_IDLE_SPINS = 100_000  # tens of milliseconds


class SharedState(NamedTuple):
    """The state that all threads of a tree share."""

    loss: Loss
    shard: ShardArrays
    grower: GrowerState
    task_queue: np.ndarray
    n_threads: int
    learning_rate: np.ndarray  # one element; 0 leaves the raw predictions as they are


@inline
def _run_block_task(
    shared: SharedState, loss: Loss, workspace: SplitterWorkspace, kind: int, block_index: int
) -> None:
    shard = shared.shard
    grower = shared.grower
    task = grower.split_tasks[0]
    tree_state = grower.tree_state
    if kind == INIT_ROOT:
        init_root_block(loss, shard, tree_state, block_index)
    elif kind == UPDATE_PREDICTIONS:
        raw_predictions = shard.raw_predictions[tree_state.output_index]
        for leaf in range(grower.counters.node_count):
            if grower.nodes[leaf].is_leaf:
                value = grower.nodes[leaf].value * shared.learning_rate[0]
                add_to_leaf_rows(shard.partition, leaf, block_index, value, raw_predictions)
    else:
        if task.left_child:
            partition_samples(shard, grower.features, task, grower.right_child_bitsets, block_index)
        if kind == PARTITION_AND_BUILD:
            is_splittable = grower.is_splittable[task.histogram_index]
            clear_cells(shard.bins, shard.bins.groups, is_splittable, shard.cells[block_index])
            add_node_rows(shard, task.histogram_node, block_index, workspace.gather_buffers)


@inline
def _run_group_task(
    criterion: GainCriterion,
    shared: SharedState,
    workspace: SplitterWorkspace,
    kind: int,
    group_index: int,
) -> None:
    shard = shared.shard
    grower = shared.grower
    bins = shard.bins
    task = grower.split_tasks[0]
    is_splittable = grower.is_splittable[task.histogram_index]
    groups = bins.groups[group_index : group_index + 1]
    origin = groups[0].cell_offset
    cells = workspace.cells  # reused for every group, so that it stays in the cache
    if not clear_cells(bins, groups, is_splittable, cells):
        return
    if kind == BUILD_AND_SEARCH:
        add_listed_rows(shard, groups, cells, workspace.gather_buffers)

    histogram = grower.histograms[task.histogram_index]
    for bundle in bins.bundles[groups[0].start : groups[0].stop]:
        if kind == REDUCE_AND_SEARCH and is_bundle_needed(bins, bundle, is_splittable):
            for block_index in range(len(shard.cells)):
                add_cells(bundle, shard.cells[block_index], cells, origin)
        cell_offset = bundle.cell_offset - origin
        members = bins.members[bundle.member_start : bundle.member_stop]
        for member in members:
            if is_splittable[member.feature_index]:
                feature = grower.features[member.feature_index]
                marginalize_cells(bins, member, feature, cells, cell_offset, histogram)
        for member in members:  # a second loop, so that no wide load waits for a narrow store
            if is_splittable[member.feature_index]:
                search_feature(criterion, grower, workspace, task, member.feature_index)


@routine
def _run_task(
    criterion: GainCriterion,
    shared: SharedState,
    loss: Loss,
    workspace: SplitterWorkspace,
    kind: int,
    task_index: int,
    is_first: bool,
) -> None:
    """Run one task. `is_first` is whether it is this thread's first in the phase."""
    if kind == BUILD_AND_SEARCH and is_first:
        node_index = shared.grower.split_tasks[0].histogram_node
        buffers = workspace.gather_buffers
        buffers.row_count[0] = list_node_rows(shared.shard.partition, node_index, buffers.rows)
    if kind >= BUILD_AND_SEARCH:
        _run_group_task(criterion, shared, workspace, kind, task_index)
    else:
        _run_block_task(shared, loss, workspace, kind, task_index)


@routine
def _claim_and_run_tasks(
    criterion: GainCriterion,
    shared: SharedState,
    loss: Loss,
    workspace: SplitterWorkspace,
    phase: int,
    thread_index: int,
) -> None:
    """Run this thread's own tasks, whose memory is in its cache, then steal from the last back."""
    task_count = get_task_count(phase)
    n_threads = shared.n_threads
    own_count = (task_count - thread_index + n_threads - 1) // n_threads
    finished_count = 0
    for attempt in range(own_count + task_count):
        if attempt < own_count:
            task_index = thread_index + attempt * n_threads
        else:
            task_index = task_count - 1 - (attempt - own_count)
        if claim_task(shared.task_queue, phase, task_index):
            kind = get_phase_kind(phase)
            _run_task(criterion, shared, loss, workspace, kind, task_index, finished_count == 0)
            finished_count += 1
    if finished_count:
        finish_tasks(shared.task_queue, finished_count)


@routine
def _run_phase(
    criterion: GainCriterion,
    shared: SharedState,
    loss: Loss,
    workspace: SplitterWorkspace,
    kind: int,
    is_parallel: bool,
) -> None:
    """Run all tasks of one kind, and return when they are finished."""
    is_by_group = kind >= BUILD_AND_SEARCH
    task_count = len(shared.shard.bins.groups) if is_by_group else len(shared.shard.cells)
    if is_parallel and shared.n_threads > 1:
        phase = post_phase(shared.task_queue, kind, task_count)
        _claim_and_run_tasks(criterion, shared, loss, workspace, phase, 0)
        wait_until_finished(shared.task_queue, phase)
    else:
        for task_index in range(task_count):
            _run_task(criterion, shared, loss, workspace, kind, task_index, task_index == 0)


@inline
def _reduce_root_sums(shard: ShardArrays, grower: GrowerState) -> None:
    for channel in range(grower.node_sums.shape[1]):
        for word in range(grower.node_sums.shape[2]):
            grower.node_sums[0, channel, word] = 0
            for block_index in range(len(shard.root_sums)):
                grower.node_sums[0, channel, word] += shard.root_sums[block_index, channel, word]


@inline
def _grow_tree(
    criterion: GainCriterion, shared: SharedState, loss: Loss, workspace: SplitterWorkspace
) -> None:
    shard = shared.shard
    grower = shared.grower
    n_threads = shared.n_threads
    tree_state = grower.tree_state
    steps = shard.quantization_steps[tree_state.output_index]
    for _ in range(2):
        tree_state.gradient_step, tree_state.hessian_step = steps[0], steps[1]
        _run_phase(criterion, shared, loss, workspace, INIT_ROOT, True)
        if not update_quantization_steps(steps, shard.magnitude_sums, tree_state.count_bits):
            break
    _reduce_root_sums(shard, grower)
    start_tree(grower)
    while grower.counters.task_count:
        split_task = grower.split_tasks[0]
        has_histogram = split_task.histogram_node >= 0
        row_count = get_row_count(grower, split_task.histogram_node) if has_histogram else 0
        is_data_parallel = row_count > MAX_LISTED_ROWS or (
            n_threads > 1 and row_count >= MIN_DATA_PARALLEL_ROWS * n_threads
        )
        if is_data_parallel:
            _run_phase(criterion, shared, loss, workspace, PARTITION_AND_BUILD, True)
        elif split_task.left_child:
            is_large = get_row_count(grower, split_task.node_index) >= MIN_PARALLEL_PARTITION_ROWS
            _run_phase(criterion, shared, loss, workspace, PARTITION, is_large)
        if has_histogram:
            search_kind = REDUCE_AND_SEARCH if is_data_parallel else BUILD_AND_SEARCH
            _run_phase(criterion, shared, loss, workspace, search_kind, True)
        advance_grower(criterion, grower, workspace)
    if shared.learning_rate[0]:
        _run_phase(criterion, shared, loss, workspace, UPDATE_PREDICTIONS, True)


@kernel
def run_worker(
    criterion: GainCriterion,
    shared_by_value: SharedState,
    workspace_by_value: SplitterWorkspace,
    thread_index: int,
) -> None:
    """Grow one tree on thread 0; on any other thread, run tasks until the task queue is closed.

    An idle worker also returns, so that it cannot outlive a fit that Ctrl-C has interrupted.
    """
    shared = to_reference(shared_by_value)
    workspace = to_reference(workspace_by_value)
    loss = shared_by_value.loss
    if thread_index == 0:
        _grow_tree(criterion, shared, loss, workspace)
        return
    previous_phase = 0
    phase = poll_for_change(shared.task_queue, POSTED, previous_phase, MAX_IDLE_SPINS)
    while phase != CLOSED and phase != previous_phase:
        _claim_and_run_tasks(criterion, shared, loss, workspace, phase, thread_index)
        previous_phase = phase
        phase = poll_for_change(shared.task_queue, POSTED, previous_phase, MAX_IDLE_SPINS)
