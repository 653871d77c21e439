"""Deciding whether a tree can grow on weighted distinct rows.

That gives the same tree wherever no rule counts rows, and is faster on tables of few values.
"""

import numpy as np

from sapwood.data.equal_rows import (
    RowValues,
    count_probed_rows,
    find_first_equal_rows,
    has_many_repeats,
)
from sapwood.data.schema import Schema
from sapwood.data.table import Table
from sapwood.engines.exact.config import GrowerConfig
from sapwood.engines.exact.splitter.penalty import MAX_UNPENALIZED_CATEGORIES
from sapwood.engines.params import EVERY_CATEGORY

MIN_DEPTH = 8  # a shallower tree takes less time than the search for equal rows
MIN_ROWS_PER_DISTINCT_ROW = 4


def _depends_on_row_counts(config: GrowerConfig, max_category_count: int) -> bool:
    params = config.params
    has_penalty = params.categorical_penalty and max_category_count >= MAX_UNPENALIZED_CATEGORIES
    has_row_limits = params.min_samples_leaf or params.min_samples_split > 2
    is_quinlan = params.is_fractional or params.categorical_split == EVERY_CATEGORY
    counts_internal_nodes = params.max_leaf_nodes or config.summarizes_internal_nodes
    return bool(has_penalty or has_row_limits or is_quinlan or counts_internal_nodes)


def _probe_unbinned_rows(table: Table, labels: np.ndarray) -> bool:
    """Return whether many rows may repeat, without binning the table."""
    probe_count = count_probed_rows(table.n_rows, MIN_ROWS_PER_DISTINCT_ROW)
    if not probe_count:
        return False
    keys = np.ascontiguousarray(table.read_keys(slice(probe_count)).as_matrix())
    no_bins = np.empty((probe_count, 0), np.uint8)
    return has_many_repeats(RowValues(no_bins, keys, labels), probe_count)


def find_mergeable_rows(config: GrowerConfig, schema: Schema) -> np.ndarray | None:
    """Return the first row with each row's features and class, or None if merging would not pay."""
    labels = config.targets.labels
    if len(labels) != 1 or config.params.max_depth < MIN_DEPTH:
        return None
    if _depends_on_row_counts(config, schema.n_categories.max()):
        return None
    if (matrix := config.matrix) and not _probe_unbinned_rows(matrix.table, labels[0]):
        return None
    data = config.data
    if data.is_sparse:
        return None
    values = RowValues(data.bins, data.keys, labels[0])
    return find_first_equal_rows(values, MIN_ROWS_PER_DISTINCT_ROW)
