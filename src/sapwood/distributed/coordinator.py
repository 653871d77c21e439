"""Data-parallel tree growth on all shards, coordinated from the worker of one of them.

Workers reach each other directly, whereas the client's calls go through the scheduler and may
cross a slower network. So the client requests only whole trees.
"""

import asyncio
import pickle
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Concatenate, Protocol, cast

import numpy as np

from sapwood.distributed.shard_actor import MethodCall, ShardActor
from sapwood.engines.histogram.chunks import BinnedChunk
from sapwood.engines.histogram.config import GainCriterion
from sapwood.engines.histogram.gradients import update_quantization_steps
from sapwood.engines.histogram.grower import advance_grower, start_tree
from sapwood.engines.histogram.histograms import search_feature
from sapwood.engines.histogram.shard import ShardConfig
from sapwood.engines.histogram.state import (
    GrowerState,
    SplitterWorkspace,
    allocate_grower,
    allocate_workspace,
)
from sapwood.engines.histogram.trees import GrownTree, extract_tree
from sapwood.jit.decorators import kernel
from sapwood.jit.intrinsics import to_reference
from sapwood.jit.simd import VECTOR_WIDTH, load, store


class ShardActorProxy(Protocol):
    """Dask's proxy of a `ShardActor` on another worker."""

    _future: object

    def handle_message(self, message: bytes) -> Awaitable[Any]:
        """Send `message` at once, and return the future reply."""


@kernel
def _search_and_advance(
    criterion: GainCriterion,
    grower_by_value: GrowerState,
    workspace_by_value: SplitterWorkspace,
    task_histograms: np.ndarray,
) -> None:
    """Search the histograms of the issued tasks, or else of a new root, and issue more tasks."""
    grower = to_reference(grower_by_value)
    workspace = to_reference(workspace_by_value)
    if not grower.counters.task_count:
        start_tree(grower)
    source_index = 0
    for task in grower.split_tasks[: grower.counters.task_count]:
        if task.histogram_node < 0:
            continue
        histogram = grower.histograms[task.histogram_index]
        for channel in range(len(histogram)):
            for offset in range(0, histogram.shape[1], VECTOR_WIDTH):
                store(
                    load(task_histograms, source_index, channel, offset), histogram, channel, offset
                )
        source_index += 1
        for feature_index in range(len(grower.features)):
            if grower.is_splittable[task.histogram_index, feature_index]:
                search_feature(criterion, grower, workspace, task, feature_index)
    advance_grower(criterion, grower, workspace)


class CoordinatorActor:
    """A Dask actor that holds the grower, one shard, and proxies of the other shards."""

    def __init__(
        self,
        chunks: Sequence[BinnedChunk],
        config: ShardConfig,
        n_threads: int,
        remote_shards: Sequence[ShardActorProxy],
    ) -> None:
        self.local_shard = ShardActor(chunks, config, n_threads)
        self.remote_shards = remote_shards
        self.criterion = config.criterion
        self.grower = allocate_grower(config.capacity, config.criterion)
        self.workspace = allocate_workspace(self.grower)
        self.pending_calls: list[MethodCall] = []
        for shard in remote_shards:
            shard._future = None  # or a call to a lost actor would wait for Dask to rebuild it

    def _defer_call[**P](
        self,
        method: Callable[Concatenate[ShardActor, P], object],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> None:
        """Queue a call whose result is not needed, to be sent with the next message."""
        self.pending_calls.append(MethodCall(method, args, kwargs))

    async def _call_and_sum[**P, Result](
        self,
        method: Callable[Concatenate[ShardActor, P], Result],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Result:
        return cast(Result, await self.broadcast_call(method, *args, **kwargs))

    async def broadcast_call(
        self, method: Callable[..., object], /, *args: object, **kwargs: object
    ) -> Any:
        """Call `method` on every shard, and return the sum of the results if there are any."""
        calls = [*self.pending_calls, MethodCall(method, args, kwargs)]
        self.pending_calls = []
        message = pickle.dumps((self.local_shard.message_count, calls))
        replies = [shard.handle_message(message) for shard in self.remote_shards]
        for _ in range(2):  # the event loop sends the messages before the local shard blocks it
            await asyncio.sleep(0)
        local_result = await self.local_shard.handle_message(message)
        remote_results = [await reply for reply in replies]
        return None if local_result is None else sum(remote_results, local_result)

    async def grow_tree(self, output_index: int, seed: int, learning_rate: float) -> GrownTree:
        """Grow a tree, with one round trip for each batch of split tasks."""
        grower = self.grower
        grower.tree_state["output_index"] = output_index
        grower.tree_state["seed"] = seed
        histograms = await self._init_root()
        bitset_start = 0
        while True:
            _search_and_advance(self.criterion, grower, self.workspace, histograms)
            if not grower.counters["task_count"]:
                break
            histograms = await self._run_split_tasks(bitset_start)
            bitset_start = int(grower.counters["bitset_word_count"])
        tree = extract_tree(grower, learning_rate)
        if learning_rate:
            values = tree.get_leaf_field("value")
            self._defer_call(ShardActor.add_leaf_values, output_index, tree.leaves, values)
        return tree

    async def _init_root(self) -> np.ndarray:
        """Set the quantization steps and the root's sums, and return the root's histogram."""
        tree_state = self.grower.tree_state
        steps = self.local_shard.arrays.quantization_steps[tree_state["output_index"]]
        for _ in range(2):
            tree_state["gradient_step"], tree_state["hessian_step"] = steps
            sums = await self._call_and_sum(ShardActor.init_root, tree_state.tobytes())
            if not update_quantization_steps(
                steps, sums.magnitudes[None], int(tree_state["count_bits"])
            ):
                break
        self.grower.node_sums[0] = sums.gradient_pairs
        return sums.histograms

    async def _run_split_tasks(self, bitset_start: int) -> np.ndarray:
        """Send the issued tasks, whose bitsets start at `bitset_start`; return their histograms."""
        grower = self.grower
        tasks = grower.split_tasks[: grower.counters["task_count"]].copy()
        tasks["bitset_offset"] -= bitset_start
        bitsets = grower.right_child_bitsets[bitset_start : grower.counters["bitset_word_count"]]
        arguments = (tasks.tobytes(), bitsets.tobytes())
        if (tasks["histogram_node"] >= 0).any():
            return await self._call_and_sum(ShardActor.run_split_tasks, *arguments)
        self._defer_call(ShardActor.run_split_tasks, *arguments)
        return np.empty((0, 0, 0), np.int64)
