"""The interfaces through which the engine gets its rows, and their in-memory implementations."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, Concatenate, Protocol

import numpy as np

from sapwood.engines.histogram.binning import ChunkBinner, ChunkedTable, ChunkOffset, DataChunk
from sapwood.engines.histogram.local_growth import SharedState, run_worker
from sapwood.engines.histogram.shard import Shard, ShardConfig, prepare_rows
from sapwood.engines.histogram.state import SplitterWorkspace, allocate_grower, allocate_workspace
from sapwood.engines.histogram.trees import GrownTree, extract_tree
from sapwood.jit.decorators import bind_arguments
from sapwood.jit.task_queue import CLOSED, POSTED, allocate_task_queue
from sapwood.utils.thread_pool import submit_task
from sapwood.utils.threads import map_threads

MIN_VALUES_PER_THREAD = 1 << 14  # rows times features
SERIAL_FRACTION = 0.4  # of one tree's time, in Amdahl's law


class Shards(Protocol):
    """All shards of a fit."""

    def call_method[**P](
        self, method: Callable[Concatenate[Shard, P], None], /, *args: P.args, **kwargs: P.kwargs
    ) -> None:
        """Call a method of `Shard` on every shard."""

    def call_and_sum[**P](
        self,
        method: Callable[Concatenate[Shard, P], np.ndarray],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> np.ndarray:
        """Call a method of `Shard` on every shard, and return the sum of the results."""

    def grow_tree(self, output_index: int, seed: int, learning_rate: float) -> GrownTree:
        """Grow a tree, and add its leaf values times `learning_rate` to the raw predictions."""

    def map_classes[Result](
        self, function: Callable[[Shards, int], Result], class_count: int
    ) -> list[Result]:
        """Update softmax's normalizer, then return `function(shards, class_index)` for each class.

        Calls may run concurrently, each on shards that hold only its own latest tree.
        """


class Source(ChunkedTable, Protocol):
    """A table that the histogram engine can fit on."""

    batch_size: int  # the number of split tasks to issue at a time

    def open_shards(
        self, binner: ChunkBinner, offsets: list[ChunkOffset], config: ShardConfig
    ) -> AbstractContextManager[Shards]:
        """Bin the chunks, and hold them for the duration of a `with` block."""


class LocalShards:
    """One shard in this process, and the threads that grow trees on it."""

    def __init__(self, shard: Shard, config: ShardConfig) -> None:
        self.shard = shard
        self.criterion = config.criterion
        n_threads = len(shard.arrays.cells)
        self.shared = SharedState(
            loss=config.loss,
            shard=shard.arrays,
            grower=allocate_grower(config.capacity, config.criterion),
            task_queue=allocate_task_queue(max(len(shard.arrays.bins.groups), n_threads)),
            n_threads=n_threads,
            learning_rate=np.zeros(1),
        )
        self.workers: dict[int, Future[None]] = {}  # by thread index, from 1
        self.replicas: list[LocalShards] = []  # for the trees of other classes
        workspace = self._allocate_workspace()
        self._run_grower = bind_arguments(run_worker, self.criterion, self.shared, workspace, 0)

    def _allocate_workspace(self) -> SplitterWorkspace:
        return allocate_workspace(self.shared.grower, self.shared.shard.bins.max_group_cells)

    def _run_worker(self, thread_index: int) -> None:
        run_worker(self.criterion, self.shared, self._allocate_workspace(), thread_index)

    def _start_workers(self) -> None:
        """Start each worker thread that is not running, as after its idle timeout."""
        for thread_index in range(1, self.shared.n_threads):
            if thread_index not in self.workers or self.workers[thread_index].done():
                self.workers[thread_index] = submit_task(partial(self._run_worker, thread_index))

    def stop_workers(self) -> None:
        """Close the task queue, and wait until the worker threads have returned."""
        self.shared.task_queue[POSTED] = CLOSED
        wait([worker for worker in self.workers.values() if not worker.cancel()])

    def call_method[**P, Result](
        self, method: Callable[Concatenate[Shard, P], Result], /, *args: P.args, **kwargs: P.kwargs
    ) -> Result:
        """Call `method` on the shard, and return its result."""
        return method(self.shard, *args, **kwargs)

    call_and_sum = call_method  # a sum of one term

    def grow_tree(self, output_index: int, seed: int, learning_rate: float) -> GrownTree:
        """Grow a tree in one kernel call."""
        grower = self.shared.grower
        grower.tree_state["output_index"] = output_index
        grower.tree_state["seed"] = seed
        self.shared.learning_rate[0] = learning_rate
        self._start_workers()
        self._run_grower()
        return extract_tree(grower, learning_rate)

    def map_classes[Result](
        self, function: Callable[[Shards, int], Result], class_count: int
    ) -> list[Result]:
        """Run `function` for as many classes at a time as there are replicas of the shard."""
        idle_shards = [self, *self.replicas]
        n_threads = len(idle_shards)
        update_slice = partial(self.shard.update_log_sum_exp, slice_count=n_threads)
        map_threads(update_slice, range(n_threads), n_threads)

        def call_on_idle_shards(class_index: int) -> Result:
            shards = idle_shards.pop()
            try:
                return function(shards, class_index)
            finally:
                idle_shards.append(shards)

        return map_threads(call_on_idle_shards, range(class_count), n_threads)


def _count_concurrent_trees(n_outputs: int, n_threads: int) -> int:
    """Return the number of an iteration's trees to grow at a time that finishes it soonest."""

    def estimate_time(tree_count: int) -> float:
        tree_time = SERIAL_FRACTION + (1 - SERIAL_FRACTION) / (n_threads // tree_count)
        return math.ceil(n_outputs / tree_count) * tree_time

    return min(range(1, min(n_outputs, n_threads) + 1), key=estimate_time)


class LocalSource:
    """A table in memory, and optionally a second chunk to validate on."""

    batch_size = 1

    def __init__(self, chunks: Sequence[DataChunk], n_threads: int) -> None:
        self.chunks = chunks
        self.schema = chunks[0].table.schema
        value_count = len(chunks[0].y) * len(self.schema)
        self.n_threads = max(1, min(n_threads, value_count // MIN_VALUES_PER_THREAD))

    def map_chunks[Result](
        self, function: Callable[..., Result], arguments: Sequence[tuple[Any, ...]] | None = None
    ) -> list[Result]:
        """Return `function(chunk, *arguments[index])` for each chunk."""
        calls = zip(self.chunks, arguments or [()] * len(self.chunks), strict=True)
        return [function(chunk, *chunk_arguments) for chunk, chunk_arguments in calls]

    @contextmanager
    def open_shards(
        self, binner: ChunkBinner, offsets: list[ChunkOffset], config: ShardConfig
    ) -> Iterator[LocalShards]:
        """Bin and release the table, and stop the worker threads when the `with` block ends."""
        tree_count = _count_concurrent_trees(config.n_outputs, self.n_threads)
        chunks = self.map_chunks(binner.bin_chunk, offsets)
        rows = prepare_rows(chunks, config, self.n_threads, owns_chunks=True)
        self.chunks = []  # `rows` has its own copy of y
        del chunks  # this generator would hold both for the whole fit
        shard = Shard(rows, config, self.n_threads // tree_count)
        del rows
        shards = LocalShards(shard, config)
        shards.replicas = [LocalShards(shard.replicate(), config) for _ in range(tree_count - 1)]
        try:
            yield shards
        finally:
            for replica in (shards, *shards.replicas):
                replica.stop_workers()
