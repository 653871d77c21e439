"""Branch statistics of arbitrary splits of one node, for callers outside the engine.

The splitter keeps only gains. This module sends a node's rows down any splits, including ones that
the tree did not make, and sums additive statistics for each branch. As in the splitter, rows are
summed into a histogram, and exact keys are read only in the bins near a threshold.

Each split owns consecutive *groups* of rows: first the fractional instances, which C4.5 sends down
every branch (`ALL_BRANCHES`), and then one group for each branch.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from sapwood.data.bins import BinnedData, find_row, get_key
from sapwood.data.edges import MAX_BINS
from sapwood.data.keys import HIGHEST, MISSING, compute_midpoint_key
from sapwood.jit.decorators import inline, kernel
from sapwood.jit.intrinsics import to_unsigned
from sapwood.jit.simd import maximum, minimum
from sapwood.model.nodes import ALL_BRANCHES, NODE, ROUTE
from sapwood.model.topology import concatenate_records, counts_to_offsets
from sapwood.model.tree import Tree
from sapwood.predict.route import find_branch

MIN_ROWS_PER_STATISTIC = 32  # in smaller nodes, a histogram costs more than it saves
MAX_HISTOGRAM_SIZE = 1 << 18  # accumulators per pass; all features at once could take gigabytes
ROUNDING_TOLERANCE = 1e-13  # a difference below this fraction of its operands is zero
NO_ROUTES = np.empty(0, ROUTE)

# Stored instead of a bin's branch.
UNRESOLVED_BIN = -2  # the keys of its rows must be read
EMPTY_BIN = -3

type KeyGap = tuple[int, int]  # the nearest keys at or below a threshold, and above it
WIDEST_GAP = (MISSING, HIGHEST)


class NodeRows(NamedTuple):
    """The training rows that reach a node."""

    indices: np.ndarray  # ascending
    weights: np.ndarray  # as used in growth; empty if all are 1

    def get_weights(self) -> np.ndarray:
        """Return one weight for each row."""
        return self.weights if len(self.weights) else np.ones(len(self.indices))


class RowStatistics(NamedTuple):
    """What each row of a node adds to the sums. Either `labels` or `values` has length 0."""

    labels: np.ndarray  # [output, row]: the row adds its weight to the statistic with this index
    weights: np.ndarray  # by row, for `labels`; empty if all are 1
    values: np.ndarray  # [statistic, row], already weighted
    statistic_count: int

    def sum_groups(self, row_groups: np.ndarray, group_count: int) -> np.ndarray:
        """Return the sums as [group, statistic], given each row's group."""
        if len(self.values):
            sums = [np.bincount(row_groups, values, group_count) for values in self.values]
            return np.column_stack(sums)
        weights = self.weights if len(self.weights) else None
        indices = self.labels
        if group_count > 1:
            indices = indices + row_groups * np.int64(self.statistic_count)
        counts = np.zeros(group_count * self.statistic_count)
        for output_indices in indices:
            counts += np.bincount(output_indices, weights, len(counts))
        return counts.reshape(group_count, self.statistic_count)


class Split(NamedTuple):
    """The fields of a `model.nodes.NODE`, and its category-to-child mapping."""

    cut: int
    feature: int
    n_children: int
    missing_branch: int
    saw_missing: bool = False
    routes: np.ndarray = NO_ROUTES

    @classmethod
    def from_tree(cls, tree: Tree, node: int) -> Self:
        """Return the split that `tree` makes at `node`."""
        return cls._make((*tree.nodes[node].item(), tree.get_routes(node)))

    def is_equivalent(self, other: Split) -> bool:
        """Return whether two splits of one node are equal, ignoring an unused `missing_branch`."""
        return (
            self.feature == other.feature
            and self.cut == other.cut
            and self.n_children == other.n_children
            and (not self.saw_missing or self.missing_branch == other.missing_branch)
            and np.array_equal(self.routes, other.routes)
        )


class SplitBatch(NamedTuple):
    """Splits as kernels read them. Routing sets `midpoints` and each node's `saw_missing`."""

    nodes: np.ndarray  # of NODE
    routes: np.ndarray
    route_offsets: np.ndarray
    group_offsets: np.ndarray
    midpoints: np.ndarray  # each threshold, moved midway between the keys on either side

    @classmethod
    def from_splits(cls, splits: Sequence[Split]) -> Self:
        """Pack `splits` into arrays."""
        nodes = np.array([split[:-1] for split in splits], NODE)
        nodes["saw_missing"] = False
        routes = [split.routes for split in splits if len(split.routes)]
        return cls(
            nodes=nodes,
            routes=concatenate_records([NO_ROUTES, *routes]),
            route_offsets=counts_to_offsets(np.array([len(split.routes) for split in splits])),
            group_offsets=counts_to_offsets(nodes["n_children"] + 1),
            midpoints=np.empty(len(splits), np.int64),
        )


class _Buffers(NamedTuple):
    sums: np.ndarray  # [group, statistic]
    row_branches: np.ndarray  # by row, for a batch of one split; empty if not requested
    histograms: np.ndarray  # [split of the pass, bin, statistic]; empty to read every key
    bin_branches: np.ndarray  # by bin, for the current split


@inline
def _count_terms(statistics: RowStatistics) -> int:
    return len(statistics.labels) + len(statistics.values)


@inline
def _get_term(statistics: RowStatistics, term: int, position: int) -> tuple[int, float]:
    """Return the index of a statistic, and the amount that a row adds to it."""
    if len(statistics.values):
        return to_unsigned(term), statistics.values[term, position]
    weight = statistics.weights[position] if len(statistics.weights) else 1.0
    return to_unsigned(statistics.labels[term, position]), weight


@inline
def _add_row(statistics: RowStatistics, position: int, sums: np.ndarray, group: int) -> None:
    for term in range(_count_terms(statistics)):
        statistic, amount = _get_term(statistics, term, position)
        sums[group, statistic] += amount


@inline
def _route_key(batch: SplitBatch, split_index: int, key: int, gap: KeyGap) -> tuple[int, KeyGap]:
    """Return the branch of `key`, and `gap` narrowed by it."""
    split = batch.nodes[split_index]
    split.saw_missing |= key == MISSING
    route_start = batch.route_offsets[split_index]
    route_stop = batch.route_offsets[split_index + 1]
    branch = find_branch(split, batch.routes, route_start, route_stop, key)
    below, above = gap
    if key > split.cut:
        return branch, (below, minimum(above, key))
    return branch, (maximum(below, key), above)


@inline
def _store_midpoint(data: BinnedData, batch: SplitBatch, split_index: int, gap: KeyGap) -> None:
    split = batch.nodes[split_index]
    column = data.columns[split.feature]
    below, above = gap
    if column.n_categories < 0 and below != MISSING:
        batch.midpoints[split_index] = compute_midpoint_key(below, above, column.is_float)
    else:
        batch.midpoints[split_index] = split.cut


@inline
def _build_histograms(
    data: BinnedData,
    splits: np.ndarray,
    indices: np.ndarray,
    statistics: RowStatistics,
    histograms: np.ndarray,
) -> None:
    bins = data.bins
    # Splits are the inner loop, because a row's bins are contiguous.
    for term in range(_count_terms(statistics)):
        for position in range(len(indices)):
            row = indices[position]
            statistic, amount = _get_term(statistics, term, position)
            for split_index in range(len(splits)):
                feature = to_unsigned(splits[split_index].feature)
                histograms[split_index, bins[row, feature], statistic] += amount


@inline
def _resolve_bins(
    data: BinnedData, batch: SplitBatch, split_index: int, histogram: np.ndarray, buffers: _Buffers
) -> tuple[bool, KeyGap]:
    """Route and sum each bin whose edge can represent its rows. Return whether all bins could.

    Of the numerical bins with several keys, at most three need their keys read: the last one
    below the threshold, the next, which the threshold may divide, and the one after that, which
    may hold the nearest key above.
    """
    split = batch.nodes[split_index]
    feature = split.feature
    bin_branches = buffers.bin_branches
    last_bin_below = 0
    for bin_index in range(len(histogram)):
        bin_branches[bin_index] = EMPTY_BIN
        for statistic in range(histogram.shape[1]):
            if histogram[bin_index, statistic] > 0:  # every row has a positive weight
                bin_branches[bin_index] = UNRESOLVED_BIN
        if bin_branches[bin_index] != EMPTY_BIN and data.edges[feature, bin_index] <= split.cut:
            last_bin_below = bin_index

    is_numerical = data.columns[feature].n_categories < 0
    first_group = batch.group_offsets[split_index] + 1
    gap = WIDEST_GAP
    bins_above = 0
    is_complete = True
    for bin_index in range(len(histogram)):
        if bin_branches[bin_index] == EMPTY_BIN:
            continue
        bins_above += bin_index > last_bin_below
        is_far = is_numerical and (bin_index < last_bin_below or bins_above > 2)
        if data.is_mixed[feature, bin_index] and not is_far:
            is_complete = False
            continue
        branch, gap = _route_key(batch, split_index, data.edges[feature, bin_index], gap)
        bin_branches[bin_index] = branch
        for statistic in range(histogram.shape[1]):
            buffers.sums[first_group + branch, statistic] += histogram[bin_index, statistic]
    return is_complete, gap


@kernel
def _route_rows(
    data: BinnedData,
    batch: SplitBatch,
    start: int,
    stop: int,
    indices: np.ndarray,
    statistics: RowStatistics,
    buffers: _Buffers,
) -> None:
    """Sum the rows into the groups of splits `start` to `stop`."""
    has_histograms = len(buffers.histograms) > 0
    stores_branches = len(buffers.row_branches) > 0
    if has_histograms:
        _build_histograms(data, batch.nodes[start:stop], indices, statistics, buffers.histograms)
    for split_index in range(start, stop):
        feature = to_unsigned(batch.nodes[split_index].feature)
        first_group = batch.group_offsets[split_index] + 1
        gap = WIDEST_GAP
        is_complete = False
        if has_histograms:
            histogram = buffers.histograms[split_index - start]
            is_complete, gap = _resolve_bins(data, batch, split_index, histogram, buffers)
        if stores_branches or not is_complete:
            for position in range(len(indices)):
                row = indices[position]
                branch = UNRESOLVED_BIN
                if has_histograms:
                    branch = buffers.bin_branches[data.bins[row, feature]]
                if branch == UNRESOLVED_BIN:
                    branch, gap = _route_key(batch, split_index, get_key(data, row, feature), gap)
                    _add_row(statistics, position, buffers.sums, first_group + branch)
                if stores_branches:
                    buffers.row_branches[position] = branch
        _store_midpoint(data, batch, split_index, gap)


@kernel
def _route_sparse_entries(
    data: BinnedData,
    batch: SplitBatch,
    indices: np.ndarray,
    statistics: RowStatistics,
    sums: np.ndarray,
    zero_groups: np.ndarray,
) -> None:
    """Sum only the rows with a stored entry, and record the group of each split's zeros."""
    entries = data.entries
    for split_index in range(len(batch.nodes)):
        feature = batch.nodes[split_index].feature
        first_group = batch.group_offsets[split_index] + 1
        gap = WIDEST_GAP
        entry_count = 0
        for entry in range(entries.starts[feature], entries.starts[feature + 1]):
            position = find_row(indices, 0, len(indices), entries.rows[entry])
            if position < len(indices) and indices[position] == entries.rows[entry]:
                branch, gap = _route_key(batch, split_index, entries.keys[entry], gap)
                _add_row(statistics, position, sums, first_group + branch)
                entry_count += 1
        zero_branch, gap_with_zero = _route_key(batch, split_index, 0, gap)
        zero_groups[split_index] = first_group + zero_branch
        has_zeros = entry_count < len(indices)
        _store_midpoint(data, batch, split_index, gap_with_zero if has_zeros else gap)


def _route_in_passes(
    data: BinnedData,
    batch: SplitBatch,
    indices: np.ndarray,
    statistics: RowStatistics,
    row_branches: np.ndarray,
) -> np.ndarray:
    """Return the sums as [group, statistic], with as many splits in a pass as memory allows."""
    statistic_count = statistics.statistic_count
    split_count = len(batch.nodes)
    sums = np.zeros((batch.group_offsets[-1], statistic_count))
    bin_branches = np.empty(MAX_BINS + 1, np.int32)
    uses_histograms = not data.is_sparse and len(indices) > MIN_ROWS_PER_STATISTIC * statistic_count
    pass_size = split_count
    if uses_histograms:
        pass_size = max(1, MAX_HISTOGRAM_SIZE // (MAX_BINS * statistic_count))
    for start in range(0, split_count, pass_size):
        stop = min(start + pass_size, split_count)
        histogram_count = stop - start if uses_histograms else 0
        histograms = np.zeros((histogram_count, MAX_BINS + 1, statistic_count))
        buffers = _Buffers(sums, row_branches, histograms, bin_branches)
        _route_rows(data, batch, start, stop, indices, statistics, buffers)
    return sums


def _has_fewer_entries_than_rows(data: BinnedData, batch: SplitBatch, row_count: int) -> bool:
    features = batch.nodes["feature"]
    starts = data.entries.starts
    return bool((starts[features + 1] - starts[features]).sum() < row_count * len(features))


def sum_branch_statistics(
    data: BinnedData,
    batch: SplitBatch,
    indices: np.ndarray,
    statistics: RowStatistics,
    node_sums: np.ndarray,
) -> np.ndarray:
    """Return the sums of each group as [group, statistic]. `node_sums` are those of all rows."""
    if not (data.is_sparse and _has_fewer_entries_than_rows(data, batch, len(indices))):
        return _route_in_passes(data, batch, indices, statistics, np.empty(0, np.int32))
    sums = np.zeros((batch.group_offsets[-1], statistics.statistic_count))
    zero_groups = np.empty(len(batch.nodes), np.int64)
    _route_sparse_entries(data, batch, indices, statistics, sums, zero_groups)
    # Histogram subtraction: the zeros have the node's sums less those of the stored entries.
    zero_sums = node_sums - np.add.reduceat(sums, batch.group_offsets[:-1])
    is_significant = abs(zero_sums) > ROUNDING_TOLERANCE * abs(node_sums)
    sums[zero_groups] += np.where(is_significant, zero_sums, 0.0)
    return sums


def find_row_branches(
    data: BinnedData, batch: SplitBatch, split_index: int, indices: np.ndarray
) -> np.ndarray:
    """Return each row's branch at one split of `batch`, or `ALL_BRANCHES`."""
    selection = slice(split_index, split_index + 1)
    single_split = batch._replace(
        nodes=batch.nodes[selection],
        route_offsets=batch.route_offsets[split_index:],
        group_offsets=np.array([0, batch.nodes["n_children"][split_index] + 1], np.int64),
        midpoints=batch.midpoints[selection],
    )
    # Row counts are enough to tell which bins are empty.
    labels = np.zeros((1, len(indices)), np.uint16)
    row_counts = RowStatistics(labels, np.empty(0), np.empty((0, 0)), 1)
    row_branches = np.empty(len(indices), np.int32)
    _route_in_passes(data, single_split, indices, row_counts, row_branches)
    return row_branches


def partition_node_rows(data: BinnedData, split: Split, rows: NodeRows) -> list[NodeRows]:
    """Return the rows of each branch, with its fraction of those that take every branch."""
    row_branches = find_row_branches(data, SplitBatch.from_splits([split]), 0, rows.indices)
    if split.n_children == 2:
        branch_positions = [np.flatnonzero(row_branches == branch) for branch in range(2)]
    else:
        order = np.argsort(row_branches, kind="stable")
        starts = np.searchsorted(row_branches[order], range(split.n_children))
        branch_positions = np.split(order, starts)[1:]
    if not len(rows.weights):  # fractional instances always have weights
        return [NodeRows(rows.indices.take(chosen), rows.weights) for chosen in branch_positions]

    is_fractional = row_branches == ALL_BRANCHES
    fractional_positions = np.flatnonzero(is_fractional)
    known_weight = rows.weights[~is_fractional].sum()
    children = []
    for positions in branch_positions:
        fraction = rows.weights[positions].sum() / (known_weight or 1.0)
        if len(fractional_positions) and fraction:
            positions = np.sort(np.append(positions, fractional_positions))
        weights = rows.weights[positions] * np.where(is_fractional[positions], fraction, 1.0)
        children.append(NodeRows(rows.indices[positions], weights))
    return children
