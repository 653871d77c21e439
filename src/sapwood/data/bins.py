"""Binning: each feature value as the one-byte index of its bin.

The exact engine uses bins only to find the few rows whose keys it must compare, so its trees do
not depend on them. The histogram engine splits only at bin edges.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from sapwood.data.edges import (
    BINS_PER_GROUP,
    MAX_MEMOIZED_BINS,
    MISSING_BIN,
    Edges,
    build_edge_index,
    create_empty_edges,
    find_bin,
    find_bin_group,
)
from sapwood.data.exact_edges import find_exact_edges
from sapwood.data.integer_bins import LOW, bin_integers
from sapwood.data.keys import MISSING, KeyBlock
from sapwood.data.table import ColumnTable, SparseTable, Table
from sapwood.jit.decorators import inline, kernel
from sapwood.jit.intrinsics import to_signed, to_unsigned
from sapwood.utils.threads import map_threads

MAX_SAMPLE_ROWS = 2048
MIN_PARALLEL_ROWS = 256  # with fewer rows, edges are chosen on one thread
MIN_CELLS_PER_THREAD = 2**16  # fewer would not repay its start
GATHER_COST = 8  # NumPy copies this many contiguous values in the time that it gathers one
PREFETCH_DISTANCE = 24  # in rows
MAX_NARROW_ROW_BYTES = 32  # most of such a row is in the cache line of its middle
MAX_DENSIFIED_CELLS_PER_ENTRY = 8  # a sparse matrix at least this dense is searched as bins
ROWS_PER_GROUP = 32
MEMO_BITS = 10
MAX_COLD_MISSES = 160
MIN_ROWS_PER_MISS = 8
FIBONACCI_MULTIPLIER = 0x9E3779B97F4A7C15

FEATURE_INFO = np.dtype(
    [
        ("n_bins", np.int32),
        ("key_column", np.int32),  # index into `BinnedData.keys`; -1 if each bin holds one value
        ("n_categories", np.int32),  # -1 for a numerical feature
        ("is_float", np.bool_),
    ],
    align=True,
)


class Memo(NamedTuple):
    """A direct-mapped cache of the bins of one feature's keys."""

    keys: np.ndarray
    bins: np.ndarray


class SparseEntries(NamedTuple):
    """The keys of a sparse matrix in compressed sparse column (CSC) format."""

    starts: np.ndarray  # the offset of each feature's entries
    rows: np.ndarray
    keys: np.ndarray


class BinnedData(NamedTuple):
    """The training features as kernels read them: bins and keys, or else sparse entries."""

    columns: np.ndarray  # one FEATURE_INFO per feature
    bins: np.ndarray  # [row, feature]
    edges: np.ndarray  # [feature, bin]: the inclusive upper bound
    is_mixed: np.ndarray  # [feature, bin]: whether the bin holds a key other than its edge
    keys: np.ndarray  # [row, key_column]
    entries: SparseEntries
    is_sparse: bool


EMPTY_ENTRIES = SparseEntries(np.zeros(0, np.int64), np.zeros(0, np.uint32), np.zeros(0, np.int64))


@inline
def get_key(data: BinnedData, row: int, feature: int) -> int:
    """Return the key of `X[row, feature]`."""
    if data.is_sparse:
        rows = data.entries.rows
        start = data.entries.starts[feature]
        stop = data.entries.starts[feature + 1]
        entry = find_row(rows, start, stop, row)
        return data.entries.keys[entry] if entry < stop and rows[entry] == row else 0
    key_column = data.columns[feature].key_column
    if key_column >= 0:
        return data.keys[row, key_column]
    return data.edges[feature, data.bins[row, feature]]


@inline
def find_row(rows: np.ndarray, start: int, stop: int, row: int) -> int:
    """Return the insertion point of `row` in the sorted `rows[start:stop]`, like `bisect_left`."""
    while start < stop:
        middle = (start + stop) >> 1
        start, stop = (middle + 1, stop) if rows[middle] < row else (start, middle)
    return start


@inline
def _flag_mixed_bin(
    bin_edges: np.ndarray, feature: int, bin_index: int, key: int, is_mixed: np.ndarray
) -> None:
    # `&` rather than `and`: one branch that is rarely taken, so it is well predicted.
    if (key != bin_edges[feature, bin_index]) & (not is_mixed[feature, bin_index]):
        is_mixed[feature, bin_index] = True


@inline
def _map_repeated_keys(
    block: KeyBlock,
    feature: int,
    edges: Edges,
    memo: Memo,
    bins: np.ndarray,
    is_mixed: np.ndarray,
) -> int:
    """Bin a feature through a direct-mapped cache while few keys miss; return the rows done."""
    keys = block.keys[feature * block.column_step :]
    memo.keys[:] = MISSING
    memo.bins[:] = MISSING_BIN
    miss_count = 0
    for row in range(block.n_rows):
        key = keys[to_unsigned(row * block.row_step)]
        key_hash = to_unsigned(key ^ (key >> 32)) * to_unsigned(FIBONACCI_MULTIPLIER)
        slot = key_hash >> to_unsigned(64 - MEMO_BITS)
        if memo.keys[slot] != key:
            miss_count += 1
            if miss_count > MAX_COLD_MISSES + row // MIN_ROWS_PER_MISS:
                return row
            bin_index = find_bin(edges, feature, key, find_bin_group(edges, feature, key))
            _flag_mixed_bin(edges.bin_edges, feature, to_unsigned(bin_index), key, is_mixed)
            memo.keys[slot] = key
            memo.bins[slot] = bin_index
        bins[row, feature] = memo.bins[slot]
    return block.n_rows


@kernel
def _map_to_bins(
    block: KeyBlock,
    feature_infos: np.ndarray,
    edges: Edges,
    memo: Memo,
    ranges: np.ndarray,
    bins: np.ndarray,
    is_mixed: np.ndarray,
) -> None:
    """Write the bin of each key in `block`, and flag the bins that hold more than one value."""
    bin_edges = edges.bin_edges
    row_step = to_unsigned(block.row_step)
    bin_integers(block, feature_infos, bin_edges, ranges, bins)
    for feature in range(len(feature_infos)):
        if not np.isnan(ranges[LOW, feature]):
            continue
        keys = block.keys[feature * block.column_step :]
        bin_count = feature_infos[feature].n_bins
        start = 0
        if bin_count <= MAX_MEMOIZED_BINS and block.n_rows >= len(memo.keys):
            start = _map_repeated_keys(block, feature, edges, memo, bins, is_mixed)
        rows = range(to_unsigned(start), to_unsigned(block.n_rows))
        has_one_group = bin_count < BINS_PER_GROUP
        # One loop per search level (see `find_bin`); `bins` holds the groups in between.
        if not has_one_group:
            for row in rows:
                key = keys[row * row_step]
                bins[row, feature] = find_bin_group(edges, feature, key)
        for row in rows:
            key = keys[row * row_step]
            group_start = 0 if has_one_group else to_signed(bins[row, feature])
            bin_index = to_unsigned(find_bin(edges, feature, key, group_start))
            bins[row, feature] = bin_index
            _flag_mixed_bin(bin_edges, feature, bin_index, key, is_mixed)


@kernel
def _gather_keys(block: KeyBlock, features: np.ndarray, keys: np.ndarray) -> None:
    for row in range(block.n_rows):
        for key_column in range(len(features)):
            offset = row * block.row_step + features[key_column] * block.column_step
            keys[row, key_column] = block.keys[to_unsigned(offset)]


def create_feature_infos(table: Table) -> np.ndarray:
    """Return the FEATURE_INFO records of a table that is not binned yet."""
    feature_infos = np.zeros(len(table.schema), FEATURE_INFO)
    feature_infos["key_column"] = -1
    feature_infos["n_categories"] = table.schema.n_categories
    feature_infos["is_float"] = table.schema.is_float
    return feature_infos


def describe_features(table: Table) -> BinnedData:
    """Return the FEATURE_INFO records of a table, with none of its rows."""
    return BinnedData(
        columns=create_feature_infos(table),
        bins=np.empty((0, 0), np.uint8),
        edges=np.empty((0, 0), np.int64),
        is_mixed=np.empty((0, 0), np.bool_),
        keys=np.empty((0, 0), np.int64),
        entries=EMPTY_ENTRIES,
        is_sparse=False,
    )


def _limit_threads(table: Table, n_threads: int) -> int:
    return max(1, min(n_threads, table.n_rows * len(table.schema) // MIN_CELLS_PER_THREAD))


def fill_bins(
    table: Table, feature_infos: np.ndarray, edges: np.ndarray, n_threads: int
) -> BinnedData:
    """Return `table` binned at `edges`, without keys. No key may exceed its feature's last edge."""
    bins = np.empty((table.n_rows, len(feature_infos)), np.uint8)
    is_mixed = np.zeros(edges.shape, np.bool_)
    group_edges = build_edge_index(edges).group_edges

    def fill_tile(tile: tuple[slice, slice]) -> None:
        rows, features = tile
        tile_bins = np.empty_like(bins[tile])  # a private buffer avoids false sharing
        _map_to_bins(
            table.read_keys(rows, features),
            feature_infos[features],
            Edges(edges[features], group_edges[features]),
            Memo(np.empty(1 << MEMO_BITS, np.int64), np.empty(1 << MEMO_BITS, np.uint8)),
            np.empty((2, tile_bins.shape[1])),
            tile_bins,
            is_mixed[features],
        )
        bins[tile] = tile_bins

    feature_slices = table.list_feature_slices()
    n_threads = _limit_threads(table, n_threads)
    blocks = table.iter_blocks(feature_slices[0].stop, n_threads if len(feature_slices) == 1 else 1)
    map_threads(fill_tile, list(product(blocks, feature_slices)), n_threads)
    empty_keys = np.empty((0, 0), np.int64)
    return BinnedData(feature_infos, bins, edges, is_mixed, empty_keys, EMPTY_ENTRIES, False)


def _convert_to_csc(table: SparseTable) -> BinnedData:
    matrix = table.values.tocsc()
    entries = SparseEntries(
        starts=matrix.indptr.astype(np.int64),
        rows=matrix.indices.astype(np.uint32),
        keys=table.compute_entry_keys(matrix),
    )
    return describe_features(table)._replace(entries=entries, is_sparse=True)


def _sample_edges(table: Table, feature_infos: np.ndarray, n_threads: int) -> np.ndarray:
    """Return the exact engine's edges, from a systematic sample of the rows."""
    sample_size = min(MAX_SAMPLE_ROWS, max(MAX_SAMPLE_ROWS // 2, table.n_rows // 16))
    sampled_rows = slice(None, None, -(-table.n_rows // sample_size))
    edges = create_empty_edges(len(feature_infos))

    def find_edges(features: slice) -> None:
        sample = np.ascontiguousarray(table.read_keys(sampled_rows, features).as_matrix().T)
        sample.sort()
        find_exact_edges(sample, feature_infos[features], edges[features])

    is_parallel = table.n_rows >= MIN_PARALLEL_ROWS
    map_threads(find_edges, table.list_feature_slices(), n_threads if is_parallel else 1)
    return edges


def _read_key_matrix(table: Table, features: np.ndarray, n_threads: int) -> np.ndarray:
    """Return the row-major keys of `features`."""
    keys = np.empty((table.n_rows, len(features)), np.int64)
    is_subset_cheaper = isinstance(table, ColumnTable) or len(features) * GATHER_COST < len(
        table.schema
    )

    def copy_keys(rows: slice) -> None:
        if is_subset_cheaper:
            _gather_keys(table.read_keys(rows, features), np.arange(len(features)), keys[rows])
        else:
            _gather_keys(table.read_keys(rows), features, keys[rows])

    n_threads = _limit_threads(table, n_threads)
    map_threads(copy_keys, table.iter_blocks(n_threads=n_threads), n_threads)
    return keys


def _drop_unused_bins(feature_infos: np.ndarray, bins: np.ndarray) -> None:
    """Lower each numerical feature's `n_bins` to its last bin that has a row."""
    # NumPy reduces long rows much faster, so groups of rows are read as one.
    extra_count = len(bins) % ROWS_PER_GROUP
    groups = bins[extra_count:].reshape(-1, ROWS_PER_GROUP * len(feature_infos))
    group_maxima = groups.max(axis=0, initial=1).reshape(ROWS_PER_GROUP, -1)
    max_bins = np.concatenate([bins[:extra_count], group_maxima]).max(axis=0)
    np.copyto(feature_infos["n_bins"], max_bins, where=feature_infos["n_categories"] < 0)


def bin_table(table: Table, n_threads: int = 1) -> BinnedData:
    """Prepare `table` for the exact engine. Only features with mixed bins keep their keys."""
    if isinstance(table, SparseTable):
        cell_count = table.n_rows * len(table.schema)
        if cell_count > MAX_DENSIFIED_CELLS_PER_ENTRY * table.values.nnz:
            return _convert_to_csc(table)
    feature_infos = create_feature_infos(table)
    edges = _sample_edges(table, feature_infos, n_threads)
    data = fill_bins(table, feature_infos, edges, n_threads)
    _drop_unused_bins(feature_infos, data.bins)
    mixed_features = np.flatnonzero(data.is_mixed.any(axis=1))
    if not len(mixed_features):
        return data
    feature_infos["key_column"][mixed_features] = np.arange(len(mixed_features))
    return data._replace(keys=_read_key_matrix(table, mixed_features, n_threads))
