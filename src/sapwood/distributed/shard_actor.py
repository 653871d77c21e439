"""One Dask worker's shard: it runs the grower's split tasks and returns histograms."""

import asyncio
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sapwood.criteria.losses import Loss
from sapwood.engines.histogram.builder import (
    GatherBuffers,
    add_node_rows,
    allocate_gather_buffers,
)
from sapwood.engines.histogram.cells import clear_cells, marginalize_cells
from sapwood.engines.histogram.chunks import BinnedChunk
from sapwood.engines.histogram.gradients import init_root_block
from sapwood.engines.histogram.partition import partition_samples
from sapwood.engines.histogram.shard import Shard, ShardConfig, prepare_rows
from sapwood.engines.histogram.shard_arrays import SPLIT_TASK, TREE_STATE, ShardArrays
from sapwood.jit.decorators import kernel
from sapwood.jit.intrinsics import to_reference
from sapwood.jit.shuffles import BYTE_BITSET_WORDS
from sapwood.utils.threads import map_threads

MAX_EVENT_LOOP_VALUES = 1 << 27  # a pass over this many takes about a tenth of a second


class WorkerLostError(RuntimeError):
    """A worker left the cluster during a fit, and its binned rows with it."""


class MethodCall(NamedTuple):
    """A method of `ShardActor` or `Shard`, which is pickled by reference, and its arguments."""

    method: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


@dataclass(frozen=True)
class RootSums:
    """A shard's sums at the root, which add up across shards."""

    magnitudes: np.ndarray  # of absolute gradients and of hessians, as floats
    gradient_pairs: np.ndarray  # [channel, word]
    histograms: np.ndarray  # of the root's task

    def __add__(self, other: RootSums) -> RootSums:
        return RootSums(
            self.magnitudes + other.magnitudes,
            self.gradient_pairs + other.gradient_pairs,
            self.histograms + other.histograms,
        )


class WorkerWorkspace(NamedTuple):
    """What one thread needs to run split tasks."""

    features: np.ndarray
    is_needed: np.ndarray  # by feature: all, since only the coordinator knows which can be split
    tree_state: np.ndarray  # one TREE_STATE, shared by all threads
    gather_buffers: GatherBuffers


@kernel
def _process_block(
    loss: Loss,
    shard_by_value: ShardArrays,
    workspace_by_value: WorkerWorkspace,
    tasks: np.ndarray,
    bitsets: np.ndarray,
    block_index: int,
    histograms: np.ndarray,
) -> None:
    """Run split tasks on a block of rows. The root's task starts a tree."""
    shard = to_reference(shard_by_value)
    workspace = to_reference(workspace_by_value)
    bins = shard.bins
    cells = shard.cells[block_index]
    histogram_count = 0
    for task in tasks:
        if task.left_child:
            partition_samples(shard, workspace.features, task, bitsets, block_index)
        else:
            init_root_block(loss, shard, workspace.tree_state[0], block_index)
        if task.histogram_node < 0:
            continue
        clear_cells(bins, bins.groups, workspace.is_needed, cells)
        add_node_rows(shard, task.histogram_node, block_index, workspace.gather_buffers)
        histogram = histograms[histogram_count]
        for bundle in bins.bundles:
            for member in bins.members[bundle.member_start : bundle.member_stop]:
                feature = workspace.features[member.feature_index]
                marginalize_cells(bins, member, feature, cells, bundle.cell_offset, histogram)
        histogram_count += 1


class ShardActor(Shard):
    """A shard in a Dask actor. Records arrive as bytes, which pickle faster than arrays."""

    def __init__(self, chunks: Sequence[BinnedChunk], config: ShardConfig, n_threads: int) -> None:
        rows = prepare_rows(chunks, config, n_threads, owns_chunks=False)
        super().__init__(rows, config, n_threads)
        layout = config.capacity.layout
        self.message_count = 0
        self.n_channels = config.capacity.n_channels
        self.tree_state = np.zeros(1, TREE_STATE)
        self.histogram_size = layout.histogram_size
        is_needed = np.ones(len(layout.features), np.bool_)
        self.workspaces = [
            WorkerWorkspace(layout.features, is_needed, self.tree_state, allocate_gather_buffers())
            for _ in range(n_threads)
        ]

    def run_calls(self, message: bytes) -> Any:
        """Run a pickled sequence number and list of `MethodCall`; return the last call's result."""
        sequence_number, calls = pickle.loads(message)
        if sequence_number != self.message_count:  # Dask rebuilds a lost actor in its initial state
            raise WorkerLostError(f"expected message {self.message_count}, got {sequence_number}")
        self.message_count += 1
        results = [call.method(self, *call.args, **call.kwargs) for call in calls]
        return results[-1]

    async def handle_message(self, message: bytes) -> Any:
        """Call `run_calls`; for a small shard on the event loop, as switching threads is slow."""
        if self.arrays.bins.columns.size * self.n_channels <= MAX_EVENT_LOOP_VALUES:
            return self.run_calls(message)
        return await asyncio.to_thread(self.run_calls, message)

    def _run_pass(self, tasks: np.ndarray, bitsets: bytes = b"") -> np.ndarray:
        """Process a block on each thread, and return histograms [task, channel, 2 × bin]."""
        histogram_count = np.count_nonzero(tasks["histogram_node"] >= 0)
        shape = (histogram_count, self.n_channels, 2 * self.histogram_size)
        bitset_words = np.frombuffer(bytearray(bitsets + bytes(8 * BYTE_BITSET_WORDS)), np.int64)

        def process_block(block_index: int) -> np.ndarray:
            workspace = self.workspaces[block_index]
            histograms = np.empty(shape, np.int64)
            _process_block(
                self.loss,
                self.arrays,
                workspace,
                tasks,
                bitset_words,
                block_index,
                histograms,
            )
            return histograms

        n_threads = len(self.workspaces)
        first, *others = map_threads(process_block, range(n_threads), n_threads)
        return sum(others, first)

    def init_root(self, tree_state: bytes) -> RootSums:
        """Compute the next tree's gradient pairs, and sum them."""
        self.tree_state[:] = np.frombuffer(tree_state, TREE_STATE)
        histograms = self._run_pass(np.zeros(1, SPLIT_TASK))
        arrays = self.arrays
        return RootSums(arrays.magnitude_sums.sum(axis=0), arrays.root_sums.sum(axis=0), histograms)

    def run_split_tasks(self, tasks: bytes, bitsets: bytes) -> np.ndarray:
        """Partition the nodes of `tasks`, and return the histograms that they request."""
        return self._run_pass(np.frombuffer(tasks, SPLIT_TASK).copy(), bitsets)
