"""The package's only thread pool.

`ThreadPoolExecutor` refuses tasks once the main thread has ended, and joins its threads at exit.
This pool's daemon threads serve any thread that is still running, and never delay the exit.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

type Task = tuple[Callable[[], Any], Future[Any]]
_idle_queues: list[SimpleQueue[Task]] = []  # one for each thread that has no task

if hasattr(os, "register_at_fork"):  # a forked child has none of its parent's threads
    os.register_at_fork(after_in_child=_idle_queues.clear)


def _run_next_task(queue: SimpleQueue[Task]) -> None:
    function, future = queue.get()
    if not future.set_running_or_notify_cancel():
        _idle_queues.append(queue)
        return
    # The thread is idle before the caller resumes, so that the caller's next task reuses it.
    try:
        result = function()
    except BaseException as error:
        _idle_queues.append(queue)
        future.set_exception(error)
    else:
        _idle_queues.append(queue)
        future.set_result(result)


def _run_worker(queue: SimpleQueue[Task]) -> None:
    while True:
        _run_next_task(queue)  # a separate frame, so that an idle thread references no task


def submit_task[Result](function: Callable[[], Result]) -> Future[Result]:
    """Start `function` on an idle thread, or on a new one if all are busy."""
    try:
        queue = _idle_queues.pop()
    except IndexError:
        queue = SimpleQueue()
        threading.Thread(target=_run_worker, args=(queue,), name="sapwood", daemon=True).start()
    future: Future[Result] = Future()
    queue.put((function, future))
    return future
