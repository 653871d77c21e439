"""A lock-free fork-join queue, for tasks too short to be worth leaving a kernel for.

One coordinator thread posts a phase of numbered tasks, and worker threads spin until they see it.
A task belongs to the first thread that claims it. The coordinator runs every task that no worker
has claimed, so it never waits for a worker that is asleep or has no core.

The queue is an int64 array. A phase is one word: `sequence number << 24 | kind << 20 | task count`.
Phases therefore increase, and a task is claimed by an atomic maximum, with no reset between phases.
"""

import os

import numpy as np

from sapwood.jit.decorators import inline
from sapwood.jit.deferred import cgutils, ir, types
from sapwood.jit.intrinsics import Context, Signature, define_intrinsic

_STRIDE = 16  # elements between the words in use, which prevents false sharing
POSTED = 0  # the index of the current phase
_FINISHED = _STRIDE  # the index of its count of finished tasks
_FIRST_CLAIM = 2 * _STRIDE  # the index of the last phase in which task 0 was claimed
CLOSED = -1  # the phase that tells the workers to return

_KIND_SHIFT = 20
_SEQUENCE_SHIFT = 24
_TASK_COUNT_MASK = (1 << _KIND_SHIFT) - 1
_KIND_AND_COUNT_MASK = (1 << _SEQUENCE_SHIFT) - 1
_SPINS_BEFORE_YIELD = 30_000  # about as long as a small node takes; a yield would miss its end
_UNLIMITED_SPINS = 2**62


def allocate_task_queue(max_task_count: int) -> np.ndarray:
    """Allocate an empty queue for phases of up to `max_task_count` tasks."""
    return np.zeros(_FIRST_CLAIM + _STRIDE * max_task_count, np.int64)


def _emit_address(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
) -> ir.Value:
    queue = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.gep(queue.data, [args[1]])


def _emit_atomic_load(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
) -> ir.Value:
    return builder.load_atomic(_emit_address(context, builder, signature, args), "acquire", 8)


@define_intrinsic(lambda *argument_types: types.int64, _emit_atomic_load)
def _load_atomic(queue: np.ndarray, index: int) -> int:
    return int(queue[index])


def _emit_fetch_add(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
) -> ir.Value:
    address = _emit_address(context, builder, signature, args)
    return builder.atomic_rmw("add", address, args[2], "acq_rel")


@define_intrinsic(lambda *argument_types: types.int64, _emit_fetch_add)
def _fetch_add(queue: np.ndarray, index: int, increment: int) -> int:
    previous = int(queue[index])
    queue[index] = previous + increment
    return previous


def _emit_fetch_max(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
) -> ir.Value:
    address = _emit_address(context, builder, signature, args)
    return builder.atomic_rmw("max", address, args[2], "acq_rel")


@define_intrinsic(lambda *argument_types: types.int64, _emit_fetch_max)
def _fetch_max(queue: np.ndarray, index: int, value: int) -> int:
    previous = int(queue[index])
    queue[index] = max(previous, value)
    return previous


def _emit_yield_core(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
) -> ir.Value:
    name = "SwitchToThread" if os.name == "nt" else "sched_yield"
    function_type = ir.FunctionType(cgutils.int32_t, [])
    builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), [])
    return context.get_dummy_value()


@define_intrinsic(lambda: types.none, _emit_yield_core)
def _yield_core() -> None:
    os.sched_yield()


@inline
def poll_for_change(queue: np.ndarray, index: int, old_value: int, max_spin_count: int) -> int:
    """Return `queue[index]` once it differs from `old_value`, or after `max_spin_count` reads."""
    spin_count = 0
    while _load_atomic(queue, index) == old_value and spin_count < max_spin_count:
        spin_count += 1
        if spin_count > _SPINS_BEFORE_YIELD:
            _yield_core()
    return _load_atomic(queue, index)


@inline
def post_phase(queue: np.ndarray, kind: int, task_count: int) -> int:
    """Start and return a new phase. The previous phase must have finished."""
    sequence_number = (queue[POSTED] >> _SEQUENCE_SHIFT) + 1
    phase = (sequence_number << _SEQUENCE_SHIFT) | (kind << _KIND_SHIFT) | task_count
    queue[_FINISHED] = 0
    _fetch_max(queue, POSTED, phase)
    return phase


@inline
def get_phase_kind(phase: int) -> int:
    """Return the `kind` that `phase` was posted with."""
    return (phase & _KIND_AND_COUNT_MASK) >> _KIND_SHIFT


@inline
def get_task_count(phase: int) -> int:
    """Return the `task_count` that `phase` was posted with."""
    return phase & _TASK_COUNT_MASK


@inline
def claim_task(queue: np.ndarray, phase: int, task_index: int) -> bool:
    """Return whether this thread won the task. If so, it must report it to `finish_tasks`."""
    index = _FIRST_CLAIM + _STRIDE * task_index
    # Test and test-and-set: the load avoids taking the cache line for a task that is claimed.
    return _load_atomic(queue, index) < phase and _fetch_max(queue, index, phase) < phase


@inline
def finish_tasks(queue: np.ndarray, count: int) -> None:
    """Report that `count` claimed tasks have finished."""
    _fetch_add(queue, _FINISHED, count)


@inline
def wait_until_finished(queue: np.ndarray, phase: int) -> None:
    """Spin until every task of `phase` has finished."""
    finished_count = _load_atomic(queue, _FINISHED)
    while finished_count < get_task_count(phase):
        finished_count = poll_for_change(queue, _FINISHED, finished_count, _UNLIMITED_SPINS)
