"""Growing trees one after another with one set of buffers, as boosting does.

A shallow tree takes less time to grow than its buffers take to allocate.
"""

from collections.abc import Callable

import numpy as np

from sapwood.engines.exact.buffers import create_grower_state, drain_output, restart_grower
from sapwood.engines.exact.config import GrowerConfig
from sapwood.engines.exact.grower_state import STACK_RECORD, GrowerState, create_root_record
from sapwood.engines.exact.partition import SampleIndexBuffer
from sapwood.engines.exact.scheduler import MAX_VISITS_PER_CALL, grow_roots, select_kernel
from sapwood.engines.exact.trainer import TreeTrainer, WeightedSubset
from sapwood.jit.decorators import bind_arguments
from sapwood.model.tree import Tree

MIN_CELLS_FOR_THREADS = 1 << 20  # below this, sharing a shallow tree gains less than it costs


class SequentialGrower:
    """Grows binary trees on the current contents of `trainer.config.targets`."""

    def __init__(self, trainer: TreeTrainer, n_threads: int = 1) -> None:
        self.trainer = trainer
        feature_count = len(trainer.table.schema)
        is_large = trainer.table.n_rows * feature_count >= MIN_CELLS_FOR_THREADS
        self._n_threads = n_threads if is_large else 1
        self._row_budget = MAX_VISITS_PER_CALL // feature_count
        # A tree that outgrows the buffers or the row budget needs the scheduler, as will the next.
        self._uses_scheduler = self._n_threads > 1
        self._subset: WeightedSubset | None = None
        self._grower: GrowerState | None = None
        self._run_kernel: Callable[[], None]

    def grow_tree(self, subset: WeightedSubset) -> tuple[Tree, SampleIndexBuffer]:
        """Return a tree and its partition, which is valid until the next call.

        The partition has the rows of each leaf in one span, from the last leaf to the first.
        """
        if not self._uses_scheduler:
            grower = self._reset_grower(subset)
            self._run_kernel()
            if not grower.counters["stack_size"]:
                return self.trainer.assemble_tree(drain_output(grower)), grower.index_buffer
            self._uses_scheduler = True
            self._grower = None
        config, partition, roots = self.trainer.prepare_roots([subset])
        output = grow_roots(config, partition, roots, self._n_threads)
        return self.trainer.assemble_tree(output), partition

    def _reset_grower(self, subset: WeightedSubset) -> GrowerState:
        """Return the grower, with the root of `subset` alone on its stack."""
        previous = self._subset
        self._subset = subset
        grower = self._grower
        # The parameters depend on the weights, and the buffers on the number of rows.
        if (
            grower is None
            or previous is None
            or subset.weights is not previous.weights
            or len(subset.indices) != len(previous.indices)
        ):
            return self._create_grower(*self.trainer.prepare_roots([subset]))
        np.copyto(grower.index_buffer.indices, subset.indices)
        if subset.weights is not None:
            np.copyto(grower.index_buffer.weights, subset.weights)
        root = np.array([create_root_record(0, len(subset.indices), subset.seed)], STACK_RECORD)
        return restart_grower(grower, root, grower.index_buffer)

    def _create_grower(
        self, config: GrowerConfig, partition: SampleIndexBuffer, roots: np.ndarray
    ) -> GrowerState:
        self._grower = create_grower_state(config, roots, partition)
        self._run_kernel = bind_arguments(
            select_kernel(config), config.splitter, self._grower, self._row_budget
        )
        return self._grower
