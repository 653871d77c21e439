"""Calling the grower, with work sharing: a busy thread donates pending subtrees to an idle one.

Work is measured in *visits*: the rows of a node times the features that it searches.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from sapwood.engines.exact.buffers import (
    can_restart,
    create_grower_state,
    drain_output,
    enlarge_buffers,
    is_nearly_full,
    restart_grower,
)
from sapwood.engines.exact.config import GrowerConfig
from sapwood.engines.exact.grower import grow_nodes
from sapwood.engines.exact.grower_state import GrowerState, TreeBuffers
from sapwood.engines.exact.partition import SampleIndexBuffer
from sapwood.engines.exact.randomized.grower import grow_random_nodes
from sapwood.jit.decorators import bind_arguments
from sapwood.model.topology import concatenate_records
from sapwood.utils.progress import Progress
from sapwood.utils.threads import call_interruptibly, raise_if_cancelled, run_concurrently

MAX_VISITS_PER_CALL = 1 << 24  # bounds the latency of Ctrl-C and of progress reports
VISITS_PER_SHORT_CALL = 1 << 17  # while another thread is idle, or has not been started
MIN_VISITS_TO_DONATE = 1 << 13
MIN_SECONDS_FOR_THREADS = 4e-3  # of estimated remaining work; less would not repay their start
MIN_VISITS_FOR_THREADS = 1 << 16
MIN_DEPTH_FOR_THREADS = 3  # shallower trees have too few subtrees
SORTED_VISIT_COST = 16  # relative to a visit that adds to a histogram
MEDIAN_VISIT_COST = 64


@dataclass(eq=False)
class SubtreeTask:
    """Pending nodes whose subtrees are consecutive in preorder, and their output so far."""

    stack: np.ndarray  # of STACK_RECORD
    index_buffer: SampleIndexBuffer
    outputs: list[TreeBuffers] = field(default_factory=list)
    next_task: SubtreeTask | None = None  # in preorder
    grower: GrowerState | None = None  # from the first kernel call to the last


def _estimate_visit_cost(config: GrowerConfig) -> int:
    """Return the cost of a visit, relative to that of the histogram search of one output."""
    if config.params.is_median:
        return config.output_count * MEDIAN_VISIT_COST
    if config.params.is_fractional:
        return config.output_count * SORTED_VISIT_COST
    return config.output_count


def select_kernel(config: GrowerConfig) -> Callable[..., None]:
    """Return the kernel that grows the nodes of a grower with this configuration."""
    return grow_random_nodes if config.matrix else grow_nodes


def _cancel_search(grower: GrowerState) -> None:
    """Forbid every split of the node being searched, from another thread."""
    grower.splitter_state.node["min_child_weight"] = np.inf


class SubtreeScheduler:
    """Runs a task, and the tasks that are split off from it, on one thread or several."""

    def __init__(
        self, config: GrowerConfig, task: SubtreeTask, thread_count: int, progress: Progress
    ) -> None:
        params = config.params
        self.config = config
        self.kernel = select_kernel(config)
        self.progress = progress
        self.pending_tasks = [task]
        self.running_tasks: list[SubtreeTask] = []
        self.is_stopped = False
        self.condition = threading.Condition()
        self.idle_growers: list[GrowerState] = []  # allocating one takes longer than a small task
        self.feature_count = params.sampled_feature_count
        row_cost = self.feature_count * _estimate_visit_cost(config)
        self.max_rows_per_call = MAX_VISITS_PER_CALL // row_cost
        self.row_count = len(task.index_buffer.indices)
        is_small = self.row_count * self.feature_count < MIN_VISITS_FOR_THREADS
        is_serial = params.max_leaf_nodes or params.max_depth < MIN_DEPTH_FOR_THREADS
        self.thread_count = 1 if is_serial or is_small else thread_count

    def run_tasks(self) -> None:
        """Grow all the subtrees."""
        task = self.pending_tasks[0]
        self._get_grower(task)
        start_time = time.perf_counter()
        while not self._advance_task(task):
            if self.thread_count > 1 and self._are_threads_worthwhile(task, start_time):
                self._donate_subtrees(task)
                self.pending_tasks.reverse()  # this thread continues its own task
                run_concurrently(self._run_worker, self.thread_count, self._stop_workers)
                return

    def _are_threads_worthwhile(self, task: SubtreeTask, start_time: float) -> bool:
        """Return whether the pending rows will take long, at the rate of the finished ones."""
        grower = self._get_grower(task)
        stack = grower.stack[: grower.counters["stack_size"]]
        pending_count = int((stack["stop"] - stack["start"]).sum())
        finished_count = max(self.row_count - pending_count, self.row_count // 4)
        elapsed_seconds = time.perf_counter() - start_time
        return elapsed_seconds * pending_count > MIN_SECONDS_FOR_THREADS * finished_count

    def _stop_workers(self) -> None:
        with self.condition:
            self.is_stopped = True
            self.condition.notify_all()

    def _take_task(self) -> SubtreeTask | None:
        """Return a pending task, after asking the other threads for one; None once all is grown."""
        with self.condition:
            while self.running_tasks and not self.pending_tasks and not self.is_stopped:
                for task in self.running_tasks:
                    if grower := task.grower:
                        grower.counters["is_interrupted"] = True
                self.condition.wait()
            if self.is_stopped or not self.pending_tasks:
                return None
            self.running_tasks.append(self.pending_tasks.pop())
            return self.running_tasks[-1]

    def _has_idle_thread(self) -> bool:
        task_count = len(self.running_tasks) + len(self.pending_tasks)
        return task_count < self.thread_count

    def _run_worker(self) -> None:
        while task := self._take_task():
            while not self._advance_task(task) and not self.is_stopped:
                if self._has_idle_thread():
                    self._donate_subtrees(task)
            with self.condition:
                self.running_tasks.remove(task)
                self.condition.notify_all()

    def _get_grower(self, task: SubtreeTask) -> GrowerState:
        """Return the task's grower. At first, that is an idle one that fits, or else a new one."""
        if task.grower is None:
            with self.condition:
                idle_grower = self.idle_growers.pop() if self.idle_growers else None
            if idle_grower is not None and can_restart(idle_grower, task.stack):
                task.grower = restart_grower(idle_grower, task.stack, task.index_buffer)
            else:
                task.grower = create_grower_state(self.config, task.stack, task.index_buffer)
        return task.grower

    def _advance_task(self, task: SubtreeTask) -> bool:
        """Make one kernel call, and return whether the task is finished."""
        raise_if_cancelled()
        grower = self._get_grower(task)
        counters = grower.counters
        self._call_grower(grower, self._choose_row_budget(grower))
        self.progress.advance(counters["finished_row_count"])
        counters["finished_row_count"] = 0
        if not counters["stack_size"]:
            task.outputs.append(drain_output(grower))
            task.grower = None
            self.idle_growers.append(grower)
            return True
        if is_nearly_full(grower):
            task.outputs.append(drain_output(grower))
            task.grower = enlarge_buffers(grower)
        return False

    def _choose_row_budget(self, grower: GrowerState) -> int:
        grower.counters["is_interrupted"] = False  # first, so that no later request is lost
        visit_count = VISITS_PER_SHORT_CALL if self._has_idle_thread() else MAX_VISITS_PER_CALL
        return min(visit_count // self.feature_count, self.max_rows_per_call) + 1

    def _call_grower(self, grower: GrowerState, row_budget: int) -> None:
        """Call the kernel; interruptibly if a node is large, since it cannot return within one."""
        stack = grower.stack[: grower.counters["stack_size"]]
        if (stack["stop"] - stack["start"]).max() <= self.max_rows_per_call:
            self.kernel(self.config.splitter, grower, row_budget)
        else:
            call_interruptibly(
                bind_arguments(self.kernel, self.config.splitter, grower, row_budget),
                lambda: _cancel_search(grower),
            )

    def _donate_subtrees(self, task: SubtreeTask) -> None:
        """Make a new task of about half the pending rows, from the bottom of the stack.

        Those nodes come last in preorder, so the new task's output follows that of `task`.
        """
        grower = self._get_grower(task)
        stack_size = int(grower.counters["stack_size"])
        stack = grower.stack[:stack_size]
        cumulative_rows = np.cumsum(stack["stop"] - stack["start"])
        row_count = cumulative_rows[-1]
        if stack_size < 2 or row_count * self.feature_count < MIN_VISITS_TO_DONATE:
            return
        donated_count = int(np.abs(2 * cumulative_rows[:-1] - row_count).argmin()) + 1
        donated = stack[:donated_count].copy()
        donated["constant_count"] = 0  # the other thread has its own `feature_order`
        index_buffer = grower.index_buffer
        if self.config.params.is_fractional:  # children may outgrow their parent's span
            stop = donated["stop"].max()
            index_buffer = SampleIndexBuffer(*(array[:stop].copy() for array in index_buffer))
        stack[: stack_size - donated_count] = stack[donated_count:].copy()
        grower.counters["stack_size"] -= donated_count
        grower.splitter_state.node["histogram_stack_size"] = 0  # its spans cover donated rows
        task.next_task = SubtreeTask(donated, index_buffer, next_task=task.next_task)
        with self.condition:
            self.pending_tasks.append(task.next_task)
            self.condition.notify()


def grow_roots(
    config: GrowerConfig, index_buffer: SampleIndexBuffer, roots: np.ndarray, thread_count: int
) -> TreeBuffers:
    """Grow a tree from each of `roots`, last to first, and concatenate them in that order."""
    first_task = SubtreeTask(roots, index_buffer)
    with Progress("Growing", len(index_buffer.indices)) as progress:
        SubtreeScheduler(config, first_task, thread_count, progress).run_tasks()
    outputs: list[TreeBuffers] = []
    task: SubtreeTask | None = first_task
    while task is not None:
        outputs += task.outputs
        task = task.next_task
    if len(outputs) == 1:
        return outputs[0]
    return TreeBuffers(
        *(concatenate_records(list(arrays)) for arrays in zip(*outputs, strict=True))
    )
