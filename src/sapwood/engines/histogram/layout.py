"""The position of each feature's bins in a histogram, chosen once from a sample of rows.

A histogram is cumulative: a feature's entry for bin b is the sum of bins 0 to b, where bin 0 holds
the missing values. Each feature is padded with its total to a whole number of vectors.

Dense features come first, then sparse ones, which are mostly constant, then those with more
categories than a byte can hold. In this package a `feature_index` is a position in that order;
`input_index` is the column of X.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sapwood.data.bins import create_feature_infos, fill_bins
from sapwood.data.edges import MAX_BINS, MISSING_BIN, create_empty_edges
from sapwood.data.histogram_edges import BinEdgeSummary, find_bin_edges, find_frequent_categories
from sapwood.data.schema import Schema
from sapwood.data.table import Table
from sapwood.engines.histogram.bitsets import allocate_padded
from sapwood.engines.histogram.sparse_bins import KeyMatrix, bin_sparse_table
from sapwood.jit.decorators import inline
from sapwood.jit.simd import VECTOR_WIDTH, Vector
from sapwood.model.topology import counts_to_offsets
from sapwood.utils.threads import map_threads

MIN_SPARSE_FRACTION = 0.7  # of the rows in a feature's most frequent bin
SPARSE_ROW_COST = 8  # the overhead of a row in CSR format, in dense features
MIN_PARALLEL_SAMPLE_ROWS = 10_000  # a smaller sample's features are sorted on one thread

FEATURE_INFO = np.dtype(
    [
        ("input_index", np.int32),
        ("bin_offset", np.int32),  # of its missing bin
        ("n_bins", np.int32),  # without the missing bin
        ("most_frequent_bin", np.int32),  # which a shard may leave out of its histograms
        ("high_cardinality_index", np.int32),  # in `BinnedRows.high_cardinality`, or -1
        ("is_categorical", np.bool_),
        ("is_sparse", np.bool_),
    ],
    align=True,
)


class BinnedRows(NamedTuple):
    """The bin of each row in each feature, with the features in the layout's order."""

    columns: np.ndarray  # [feature, row], perhaps padded; sparse input has none for sparse features
    high_cardinality: np.ndarray  # [high-cardinality feature, row]


@inline
def pad_bin_count(n_bins: Vector) -> Vector:
    """Return the size in a histogram of a feature with `n_bins` bins besides the missing one."""
    return (n_bins + VECTOR_WIDTH) & -VECTOR_WIDTH


@dataclass(frozen=True, eq=False)
class Layout:
    """The bin edges of every feature, and the position of its bins in a histogram."""

    features: np.ndarray  # of FEATURE_INFO
    histogram_size: int  # in bins, including padding
    edges: np.ndarray  # [feature, bin]: the bin's highest key
    frequent_categories: dict[int, np.ndarray]  # by high-cardinality input: the codes of bins 1...
    has_sparse_input: bool  # then some inputs may be unused

    def bin_table(self, table: Table, n_threads: int) -> tuple[BinnedRows, sparse.csc_array | None]:
        """Return the table's bins and, for sparse input, the sparse features' XOR-encoded bins.

        A category without a bin of its own goes to the missing bin.
        """
        input_indices = self.features["input_index"]
        high_cardinality = np.empty((len(self.frequent_categories), table.n_rows), np.uint16)
        if self.has_sparse_input:
            dense_count = int((~self.features["is_sparse"]).sum())
            columns, encoded_bins = bin_sparse_table(table, input_indices, self.edges, dense_count)
            return BinnedRows(columns, high_cardinality), encoded_bins

        infos = create_feature_infos(table)
        infos["n_bins"][input_indices] = np.minimum(self.features["n_bins"], MAX_BINS)
        bins = fill_bins(table, infos, self.edges[np.argsort(input_indices)], n_threads).bins
        column_indices = input_indices[: len(input_indices) - len(high_cardinality)]
        columns = allocate_padded((len(column_indices), table.n_rows), np.uint8)
        for rows in table.iter_blocks():
            columns[:, rows] = bins[rows].T[column_indices]
        for index, (input_index, codes) in enumerate(self.frequent_categories.items()):
            # The extra last entry is the bin of code -1, a missing value.
            code_to_bin = np.zeros(table.schema.n_categories[input_index] + 1, np.uint16)
            code_to_bin[codes] = np.arange(1, len(codes) + 1)
            row_codes = np.maximum(table.read_column_keys(input_index), -1)
            high_cardinality[index] = code_to_bin[row_codes]
        return BinnedRows(columns, high_cardinality), None


def build_layout(
    schema: Schema,
    input_indices: np.ndarray,
    sample_keys: KeyMatrix,
    category_counts: dict[int, np.ndarray],
    max_bins: int,
    n_threads: int,
) -> Layout:
    """Build the layout of the features `input_indices`. Sorts `sample_keys` in place.

    `category_counts` holds the row count of each category of each high-cardinality input.
    """
    sample_size = sample_keys.shape[0]
    has_sparse_input = not isinstance(sample_keys, np.ndarray)
    edges = create_empty_edges(len(input_indices))
    frequent_categories = {
        input_index: find_frequent_categories(counts)
        for input_index, counts in category_counts.items()
    }

    def find_feature_edges(index: int) -> BinEdgeSummary:
        input_index = input_indices.item(index)
        if input_index in frequent_categories:
            return BinEdgeSummary(len(frequent_categories[input_index]), MISSING_BIN, 0)
        if isinstance(sample_keys, np.ndarray):
            keys = sample_keys[:, input_index]
        else:
            start, stop = sample_keys.indptr[input_index], sample_keys.indptr[input_index + 1]
            keys = sample_keys.data[start:stop]
        return find_bin_edges(schema, input_index, keys, sample_size, max_bins, edges[index])

    is_parallel = sample_size > MIN_PARALLEL_SAMPLE_ROWS and not has_sparse_input
    summaries = map_threads(
        find_feature_edges, range(len(input_indices)), n_threads if is_parallel else 1
    )
    bin_counts, most_frequent_bins, most_frequent_counts = np.transpose(summaries)
    if not isinstance(sample_keys, np.ndarray):  # only the implicit zeros can be left unstored
        most_frequent_counts = sample_size - np.diff(sample_keys.indptr)[input_indices]
    most_frequent_fractions = most_frequent_counts / sample_size
    is_sparse = most_frequent_fractions >= MIN_SPARSE_FRACTION
    is_sparse &= most_frequent_fractions[is_sparse].sum() > SPARSE_ROW_COST

    features = np.zeros(len(input_indices), FEATURE_INFO)
    features["input_index"] = input_indices
    features["n_bins"] = bin_counts
    features["most_frequent_bin"] = most_frequent_bins
    features["is_categorical"] = schema.n_categories[input_indices] >= 0
    features["is_sparse"] = is_sparse
    high_cardinality_indices = features["high_cardinality_index"]
    high_cardinality_indices[:] = -1
    high_cardinality_indices[list(frequent_categories)] = np.arange(len(frequent_categories))

    order = np.lexsort((is_sparse, high_cardinality_indices >= 0))
    features = features[order]
    offsets = counts_to_offsets(pad_bin_count(features["n_bins"]))
    features["bin_offset"] = offsets[:-1]
    return Layout(features, int(offsets[-1]), edges[order], frequent_categories, has_sparse_input)
