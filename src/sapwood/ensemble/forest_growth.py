"""Sampling rows for the trees of a forest, and growing the trees in parallel."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from sapwood.data.class_weights import balance_class_totals
from sapwood.data.table import Table
from sapwood.engines.exact.bootstrap import Bootstrap
from sapwood.engines.exact.trainer import TreeTrainer, WeightedSubset
from sapwood.model.tree import Tree
from sapwood.prune.cost_complexity import prune_at_alpha
from sapwood.utils.parallel_map import get_joblib_dask_client, map_parallel

BATCH_ROWS = 1 << 16  # small trees share one kernel call, or Python overhead would dominate


@dataclass(frozen=True)
class RowSampler:
    """Draws each tree's rows. It holds no estimator, since it may be sent to Dask workers."""

    all_rows: WeightedSubset
    bootstrap: Bootstrap | None
    labels_to_balance: np.ndarray | None  # [output, row], for "balanced_subsample"

    def draw_subset(self, seed: int) -> WeightedSubset:
        """Return the rows and weights of the tree with this seed."""
        if self.bootstrap is None:
            return self.all_rows._replace(seed=seed)
        subset = self.bootstrap.draw_subset(seed)
        if self.labels_to_balance is None:
            return subset
        labels = self.labels_to_balance[:, subset.indices]
        return subset._replace(weights=balance_class_totals(labels, subset.weights))


def _split_into_batches(
    seeds: Sequence[int], rows_per_tree: int, n_threads: int
) -> list[Sequence[int]]:
    """Return the batches, in rounds that have an equal one for each thread."""
    batches: list[Sequence[int]] = []
    while seeds:
        size = max(1, min(math.ceil(len(seeds) / n_threads), BATCH_ROWS // rows_per_tree))
        round_seeds, seeds = seeds[: size * n_threads], seeds[size * n_threads :]
        batches.extend(
            round_seeds[start : start + size] for start in range(0, len(round_seeds), size)
        )
    return batches


def grow_forest(
    trainer: TreeTrainer,
    sampler: RowSampler,
    seeds: Sequence[int],
    ccp_alpha: float,
    n_threads: int,
) -> list[Tree]:
    """Grow one tree for each seed, and prune it at `ccp_alpha`."""
    dask_client = get_joblib_dask_client()
    if dask_client is not None:
        # Workers need only the bins, so the table is replaced by one without values.
        config = trainer.config._replace(features=trainer.config.data)
        table = Table(trainer.table.schema, trainer.table.n_rows)
        trainer = replace(trainer, table=table, config=config)
        n_threads = sum(dask_client.nthreads().values()) or 1
    rows_per_tree = trainer.table.n_rows
    if sampler.bootstrap is not None and not sampler.bootstrap.with_replacement:
        rows_per_tree = sampler.bootstrap.n_draws
    batches = _split_into_batches(seeds, rows_per_tree, n_threads)
    threads_per_batch = n_threads if len(batches) == 1 and dask_client is None else 1

    def grow_batch(batch_seeds: Sequence[int]) -> list[Tree]:
        subsets = [sampler.draw_subset(seed) for seed in batch_seeds]
        trees = trainer.grow_trees(subsets, threads_per_batch)
        return [prune_at_alpha(tree, ccp_alpha) for tree in trees]

    return list(chain.from_iterable(map_parallel(grow_batch, batches, n_threads, "Growing trees")))
