"""Choosing which nodes sort attribute lists, and allocating their buffers."""

import numpy as np

from sapwood.data.bins import BinnedData
from sapwood.data.edges import MAX_BINS
from sapwood.data.target_arrays import TargetArrays
from sapwood.engines.exact.splitter.state import (
    LIST_INFO,
    MAX_PAIRWISE_ROWS,
    MAX_SMALL_NODE_ROWS,
    MIN_SORTED_LEVELS,
    AttributeLists,
)
from sapwood.engines.params import ONE_HOT, SUBSET, GrowthParams
from sapwood.jit.simd import VECTOR_WIDTH

# Limits on `node.list_cost`. None may reach 2**15, the number of ranks that an entry can hold.
MAX_REGRESSION_COST = 8192
MAX_CLASSIFICATION_COST = 640
MAX_COST_PER_BIN = 4
MAX_UNINHERITED_COST = 64
MAX_ENTRIES = 1 << 19  # on each side, over all features


def _allocate_lists(
    max_costs: np.ndarray, row_count: int, statistic_count: int, is_inherited: bool
) -> AttributeLists:
    sizes = np.minimum(max_costs, row_count) + 2 * VECTOR_WIDTH
    stops = sizes.cumsum()
    infos = np.zeros(len(sizes), LIST_INFO)
    infos["max_cost"] = max_costs
    infos["first_entry"] = stops - sizes
    max_cost = int(max_costs.max())
    max_size = min(max_cost, row_count) + 2 * VECTOR_WIDTH
    # A lane past the end of a list holds a stale row, which may be as large as any node's.
    pair_capacity = max_cost + statistic_count * MAX_SMALL_NODE_ROWS + max_size
    return AttributeLists(
        entries=np.zeros((1 + is_inherited, stops[-1]), np.int32),
        infos=infos,
        is_inherited=is_inherited,
        row_map=np.zeros(max_size, np.int32),
        unsorted_entries=np.empty(MAX_PAIRWISE_ROWS, np.int32),
        positions=np.empty(MAX_BINS + 1, np.int32),
        residual_pairs=np.empty(pair_capacity, np.int64),
        numerators=np.empty(max_size, np.float32),
        bounds=np.empty(max_size, np.float32),
        features=np.empty(len(sizes), np.uint32),
        max_bounds=np.empty(len(sizes)),
    )


NO_LISTS = _allocate_lists(np.zeros(1, np.int64), 0, 0, False)  # for searches that use none


def _can_inherit_lists(data: BinnedData, params: GrowthParams) -> bool:
    """Return whether a tree is deep, binary and grown depth first, on every feature."""
    if params.max_leaf_nodes or params.max_depth < MIN_SORTED_LEVELS:
        return False
    if params.max_features < len(data.columns):
        return False
    is_binary = params.categorical_split in (SUBSET, ONE_HOT)
    return is_binary or bool(data.columns["n_categories"].max() < 0)


def _choose_inherited_costs(data: BinnedData, targets: TargetArrays) -> np.ndarray:
    """Return, by feature, the `node.list_cost` up to which inherited lists beat histograms.

    Histograms last longer for classes, whose counts are subtracted and whose bounds prune more,
    and then longest for a feature of few values.
    """
    max_cost = MAX_ENTRIES // len(data.columns)
    if len(targets.values):
        return np.full(len(data.columns), min(MAX_REGRESSION_COST, max_cost))
    few_value_costs = np.minimum(MAX_COST_PER_BIN * data.columns["n_bins"], min(MAX_BINS, max_cost))
    has_keys = data.columns["key_column"] >= 0
    return np.where(has_keys, min(MAX_CLASSIFICATION_COST, max_cost), few_value_costs)


def create_attribute_lists(
    data: BinnedData,
    targets: TargetArrays,
    params: GrowthParams,
    row_count: int,
    statistic_count: int,
    grows_subtrees: bool,
) -> AttributeLists:
    """Allocate the numerical features' lists, for dense nodes of up to `row_count` rows."""
    is_inherited = grows_subtrees and _can_inherit_lists(data, params)
    if is_inherited:
        max_costs = _choose_inherited_costs(data, targets)
    else:
        max_costs = np.minimum(data.columns["n_bins"], MAX_UNINHERITED_COST)
    max_costs = np.maximum(max_costs, MAX_SMALL_NODE_ROWS) * (data.columns["n_categories"] < 0)
    return _allocate_lists(max_costs, row_count, statistic_count, is_inherited)
