"""Growing finished trees on weighted subsets of one prepared table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sapwood.data.table import Table
from sapwood.engines.exact.config import GrowerConfig
from sapwood.engines.exact.grower_state import STACK_RECORD, TreeBuffers, create_root_record
from sapwood.engines.exact.partition import SampleIndexBuffer
from sapwood.engines.exact.row_merging import find_mergeable_rows
from sapwood.engines.exact.scheduler import grow_roots
from sapwood.engines.params import GrowthParams
from sapwood.model.topology import counts_to_offsets, take_runs
from sapwood.model.tree import NO_BOUNDS, Task, Tree, split_concatenated_trees

# Integer weights are summed unscaled, so a total far above the row count costs target precision.
MAX_INTEGER_WEIGHT_SUM = 2**24
WEIGHT_RELATIVE_TOLERANCE = 1e-12  # lets a leaf of exactly the minimum weight pass


class WeightedSubset(NamedTuple):
    """The rows that one tree grows on."""

    indices: np.ndarray  # ascending, as uint32
    weights: np.ndarray | None  # of those rows, all positive; None if all are 1
    seed: int

    @property
    def total_weight(self) -> float:
        """The sum of the weights, which does not depend on their order."""
        return float(len(self.indices) if self.weights is None else np.sort(self.weights).sum())

    def select_rows(self, mask: np.ndarray) -> WeightedSubset:
        """Return the subset of the rows that `mask` selects."""
        weights = None if self.weights is None else self.weights[mask]
        return WeightedSubset(self.indices[mask], weights, self.seed)

    def scale_weights(self, row_factors: np.ndarray | None) -> WeightedSubset:
        """Return the subset weighted by `row_factors` of all rows too, without rows of weight 0."""
        if row_factors is None:
            return self
        weights = row_factors[self.indices]
        if self.weights is not None:
            weights = weights * self.weights
        return self._replace(weights=weights).select_rows(weights > 0)


def create_subset(n_rows: int, weights: np.ndarray | None, seed: int) -> WeightedSubset:
    """Return the subset of all rows whose weight is not zero."""
    if weights is None:
        return WeightedSubset(np.arange(n_rows, dtype=np.uint32), None, seed)
    indices = np.flatnonzero(weights)
    return WeightedSubset(indices.astype(np.uint32), weights[indices], seed)


def _are_small_integers(weights: np.ndarray) -> bool:
    max_sum = MAX_INTEGER_WEIGHT_SUM + 2 * len(weights)
    return bool((weights == np.rint(weights)).all() and weights.sum() < max_sum)


def _has_summable_weights(subset: WeightedSubset) -> bool:
    """Return whether the weights are integers, and remain small ones if rows are merged."""
    is_integer = subset.weights is None or _are_small_integers(subset.weights)
    total = len(subset.indices) if subset.weights is None else subset.weights.sum()
    return bool(is_integer and total < MAX_INTEGER_WEIGHT_SUM)


def _depends_on_root_weight(params: GrowthParams) -> bool:
    return bool(params.min_weight_fraction_leaf or params.min_impurity_decrease)


def _resolve_params(config: GrowerConfig, subsets: Sequence[WeightedSubset]) -> GrowthParams:
    """Return `config.params` with the weight flags, and with limits scaled by the first subset."""
    params = config.params
    weight_arrays = [subset.weights for subset in subsets if subset.weights is not None]
    has_unit_weights = not params.is_fractional and not weight_arrays
    has_integer_weights = not params.is_fractional and all(map(_are_small_integers, weight_arrays))
    root_weight = subsets[0].total_weight if _depends_on_root_weight(params) else 0.0
    min_weight_leaf = params.min_weight_fraction_leaf * root_weight
    min_samples_leaf = params.min_samples_leaf
    if has_unit_weights and min_samples_leaf:  # the weight is the row count: one statistic fewer
        min_weight_leaf = max(min_weight_leaf, float(min_samples_leaf))
        min_samples_leaf = 0
    return params._replace(
        has_unit_weights=has_unit_weights,
        has_integer_weights=has_integer_weights,
        min_samples_leaf=min_samples_leaf,
        min_weight_leaf=min_weight_leaf * (1 - WEIGHT_RELATIVE_TOLERANCE),
        min_gain=params.min_impurity_decrease * root_weight * config.output_count,
    )


@dataclass(frozen=True)
class TreeTrainer:
    """Grows exact trees on subsets of one table."""

    table: Table
    config: GrowerConfig
    task: Task
    cost_class_weights: np.ndarray | None = None  # by label; they weight growth but not the leaves

    def replace_params(self, **changes: Any) -> TreeTrainer:
        """Return the trainer with these fields of its `GrowthParams` changed."""
        params = self.config.params._replace(**changes)
        return replace(self, config=self.config._replace(params=params))

    def apply_cost_weights(self, subset: WeightedSubset) -> WeightedSubset:
        """Return `subset` with the weights that growth uses."""
        if self.cost_class_weights is None:
            return subset
        weights = self.cost_class_weights[self.config.targets.labels[0, subset.indices]]
        if subset.weights is not None:
            weights = weights * subset.weights
        return subset._replace(weights=weights)

    def remove_cost_weights(self, tree: Tree) -> Tree:
        """Return `tree` with its class weights divided by `cost_class_weights`."""
        if self.cost_class_weights is None:
            return tree
        entries = tree.entries.copy()
        entries["weight"] /= self.cost_class_weights[entries["label"]]
        return replace(tree, entries=entries)

    def prepare_roots(
        self, subsets: Sequence[WeightedSubset]
    ) -> tuple[GrowerConfig, SampleIndexBuffer, np.ndarray]:
        """Return the configuration, the index buffer and the stack that grow a tree per subset.

        The first subset's root is on top, and its weight scales the limits that are fractions.
        """
        subsets = [self.apply_cost_weights(subset) for subset in subsets]
        params = _resolve_params(self.config, subsets)
        subsets.reverse()
        indices = np.concatenate([subset.indices for subset in subsets])
        weights = np.empty(0)
        if not params.has_unit_weights:
            weights = np.concatenate(
                [
                    np.ones(len(subset.indices)) if subset.weights is None else subset.weights
                    for subset in subsets
                ]
            )
        roots = np.zeros(len(subsets), STACK_RECORD)
        start = 0
        for index, subset in enumerate(subsets):
            stop = start + len(subset.indices)
            roots[index] = create_root_record(start, stop, subset.seed)
            start = stop
        return self.config._replace(params=params), SampleIndexBuffer(indices, weights), roots

    def grow_trees(self, subsets: Sequence[WeightedSubset], n_threads: int = 1) -> list[Tree]:
        """Return one unpruned tree for each subset."""
        first_equal_rows = self._first_equal_rows  # first: it is cached, and usually None
        if first_equal_rows is not None and all(map(_has_summable_weights, subsets)):
            return [self._grow_merged(subset, first_equal_rows, n_threads) for subset in subsets]
        params = self.config.params
        # Trees that are grown together share their limits and the best-first heap.
        if len(subsets) > 1 and (params.max_leaf_nodes or _depends_on_root_weight(params)):
            return [self.grow_trees([subset], n_threads)[0] for subset in subsets]
        output = grow_roots(*self.prepare_roots(subsets), n_threads)
        concatenated = self.assemble_tree(output)
        trees = [concatenated] if len(subsets) == 1 else split_concatenated_trees(concatenated)
        return [self.remove_cost_weights(tree) for tree in trees]

    @cached_property
    def _first_equal_rows(self) -> np.ndarray | None:
        if self.cost_class_weights is not None:
            return None
        return find_mergeable_rows(self.config, self.table.schema)

    def _grow_merged(
        self, subset: WeightedSubset, first_equal_rows: np.ndarray, n_threads: int
    ) -> Tree:
        """Grow a tree on the distinct rows of `subset`, then count the rows that they stand for."""
        firsts = first_equal_rows[subset.indices]
        row_counts = np.bincount(firsts)
        weights = row_counts if subset.weights is None else np.bincount(firsts, subset.weights)
        indices = np.flatnonzero(row_counts)
        merged = WeightedSubset(indices.astype(np.uint32), weights[indices] * 1.0, subset.seed)
        config, index_buffer, roots = self.prepare_roots([merged])
        tree = self.assemble_tree(grow_roots(config, index_buffer, roots, n_threads))
        # The buffer ends with the rows of the first leaf.
        leaf_starts = counts_to_offsets(tree.n_rows)[:-1]
        n_rows = np.add.reduceat(row_counts[index_buffer.indices[::-1]], leaf_starts)
        return replace(tree, n_rows=n_rows.astype(np.int32))

    def assemble_tree(self, output: TreeBuffers) -> Tree:
        """Return the grower's output as a tree in preorder, or as several concatenated."""
        params = self.config.params
        *arrays, records = output
        nodes, routes, n_rows, n_entries, entries, moments = arrays
        bounds = NO_BOUNDS
        if params.monotonic_constraints.any():
            bounds = np.column_stack([records["lower_bound"], records["upper_bound"]])
        concatenated = Tree(self.task, nodes, routes, n_rows, n_entries, entries, moments, bounds)
        if params.max_leaf_nodes:
            keeps_all_summaries = self.config.summarizes_internal_nodes
            return _sort_into_preorder(concatenated, records, keeps_all_summaries)
        return concatenated


def _sort_into_preorder(tree: Tree, records: np.ndarray, keeps_all_summaries: bool) -> Tree:
    """Finish a best-first tree, whose nodes are in search order and include unaccepted splits."""
    # Branches are laid out last to first, so preorder is by descending `stop`, then by depth.
    order = np.lexsort((records["depth"], -records["stop"]))
    is_leaf = np.diff(records["depth"][order], append=0) <= 0
    summarized = order if keeps_all_summaries else order[is_leaf]
    tree = replace(tree.select_nodes(order, is_leaf), n_rows=tree.n_rows[summarized])
    if not tree.is_classifier:
        return replace(tree, moments=tree.moments[summarized])
    entries = take_runs(tree.entries, tree.n_entries, summarized)
    return replace(tree, n_entries=tree.n_entries[summarized], entries=entries)
