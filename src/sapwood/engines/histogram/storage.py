"""How a shard stores its bins, and the cells of the histogram that its rows are added to.

Bundles are divided into groups, each of which one thread can build and search alone:

- DENSE bundles have one byte for each row.
- SPARSE bundles are single features whose most frequent bin is left out, in CSR format.
- A HIGH_CARDINALITY bundle is one feature with two bytes for each row.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sapwood.engines.histogram.bundling import MAX_CODES, Bundle, bundle_features
from sapwood.engines.histogram.layout import SPARSE_ROW_COST, BinnedRows, Layout, pad_bin_count
from sapwood.engines.histogram.sparse_bins import EMPTY_CSC_BINS, CscBins, to_csc_bins
from sapwood.engines.histogram.sparse_rows import (
    CsrRows,
    build_csr_from_columns,
    build_csr_from_csc,
)
from sapwood.jit.decorators import kernel
from sapwood.jit.simd import BYTE_VECTOR_WIDTH
from sapwood.model.topology import counts_to_offsets

DENSE, SPARSE, HIGH_CARDINALITY = range(3)
EMPTY_CELL = MAX_CODES  # of a dense bundle; no row is added to it
DENSE_STRIDE = MAX_CODES + 4  # in cells; a power of two would cause cache set conflicts
MAX_DENSE_GROUP_COST = 5000  # in cells
ENTRY_BATCH_SIZE = 4  # a member's number of entries is a multiple of this
MAX_SPARSE_GROUP_CELLS = 1 << 14
MIN_PARALLEL_SPARSE_CELLS = 2048
BUNDLE_ROW_COST = 128  # of a small node's rows, in cells, to balance the groups
MAX_CACHED_BYTES = 1 << 21  # of codes, gradient pairs and cells; with more, rows are prefetched
PAIR_BYTES = 16
PREFETCH_DISTANCE = 32
TRANSPOSE_BLOCK_ROWS = 4096

BUNDLE = np.dtype(
    [
        ("cell_offset", np.int64),
        ("cell_count", np.int64),  # padded to whole vectors
        ("member_start", np.int64),
        ("member_stop", np.int64),
    ]
)
MEMBER = np.dtype(
    [
        ("feature_index", np.int64),
        ("entry_start", np.int64),  # a feature that is alone in its bundle has no entries
        ("entry_stop", np.int64),
    ]
)
# One cell of a bundle and the bin of a member that it belongs to, as offsets in words. A member's
# entries are sorted by bin.
ENTRY = np.dtype([("cell_offset", np.uint16), ("bin_offset", np.uint16)])
GROUP = np.dtype(
    [
        ("kind", np.int64),
        ("start", np.int64),  # its range of bundles
        ("stop", np.int64),
        ("index_in_kind", np.int64),
        ("cell_offset", np.int64),
    ]
)


class BinStorage(NamedTuple):
    """A shard's bins by feature, for the data partition, and by row, for histograms."""

    columns: np.ndarray  # [feature, row]
    high_cardinality: np.ndarray  # [high-cardinality feature, row]
    csc: CscBins  # the features of sparse input that have no column
    codes: np.ndarray  # [row × dense bundle], and a vector of padding
    csr: CsrRows
    dense_count: int  # of the bundles, which are in the order of their kinds
    prefetch_distance: int  # in rows; beyond the last one if all fit the cache
    cell_count: int
    max_group_cells: int
    groups: np.ndarray  # of GROUP
    bundles: np.ndarray  # of BUNDLE
    members: np.ndarray  # of MEMBER
    entries: np.ndarray  # of ENTRY


def _choose_dense_bundles(
    layout: Layout, columns: np.ndarray, max_codes: int
) -> tuple[list[Bundle], np.ndarray]:
    """Return the dense bundles, and the features that are cheaper in CSR format."""
    features = layout.features
    bin_counts = features["n_bins"]
    sparse_indices = np.flatnonzero(features["is_sparse"])
    dense_indices = np.arange(len(columns))[~features["is_sparse"][: len(columns)]]
    bundles = bundle_features(columns, bin_counts, dense_indices, max_codes, len(columns)) or []
    if layout.has_sparse_input or not len(sparse_indices):
        return bundles, sparse_indices
    entry_count = sum(
        np.count_nonzero(columns[index] != features["most_frequent_bin"][index])
        for index in sparse_indices.tolist()
    )
    csr_cost = SPARSE_ROW_COST + 2 * int(entry_count) // max(columns.shape[1], 1)
    sparse_bundles = bundle_features(columns, bin_counts, sparse_indices, max_codes, csr_cost)
    if sparse_bundles is None:
        return bundles, sparse_indices
    return bundles + sparse_bundles, sparse_indices[:0]


@kernel
def _write_entries(
    code_bins: np.ndarray, most_frequent_bin: int, bin_stops: np.ndarray, entries: np.ndarray
) -> int:
    """Write a member's entries by a counting sort of each code's bin, and return their number.

    Every bin gets at least one entry. `bin_stops` has a zero for each bin on entry.
    """
    for bin_index in code_bins:
        bin_stops[bin_index] += bin_index != most_frequent_bin
    entry_count = 0
    for bin_index in range(len(bin_stops)):
        start = entry_count
        entry_count += max(bin_stops[bin_index], 1)
        if bin_index == len(bin_stops) - 1:
            entry_count += -entry_count % ENTRY_BATCH_SIZE
        for entry in entries[start:entry_count]:
            entry.cell_offset = 2 * EMPTY_CELL
            entry.bin_offset = 2 * bin_index
        bin_stops[bin_index] = start
    for code in range(len(code_bins)):
        if code_bins[code] != most_frequent_bin:
            entries[bin_stops[code_bins[code]]].cell_offset = 2 * code
            bin_stops[code_bins[code]] += 1
    return entry_count


def _describe_members(
    features: np.ndarray, dense_bundles: Sequence[Bundle], other_indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the MEMBER and ENTRY records of `dense_bundles`, then of single features."""
    bundled_count = sum(len(bundle.bins) for bundle in dense_bundles if len(bundle.bins) > 1)
    entries = np.empty(bundled_count * (2 * MAX_CODES + ENTRY_BATCH_SIZE), ENTRY)
    bin_counts = pad_bin_count(features["n_bins"]).tolist()
    most_frequent_bins = features["most_frequent_bin"].tolist()
    members = []
    stop = 0
    for bundle in dense_bundles:
        for index, code_bins in zip(bundle.feature_indices, bundle.bins, strict=True):
            start = stop
            if len(bundle.bins) > 1:
                bin_stops = np.zeros(bin_counts[index], np.int64)
                stop += _write_entries(
                    code_bins, most_frequent_bins[index], bin_stops, entries[start:]
                )
            members.append((index, start, stop))
    members.extend((index, 0, 0) for index in other_indices.tolist())
    return np.array(members, MEMBER), entries[:stop]


def _describe_bundles(
    features: np.ndarray, dense_bundles: Sequence[Bundle], other_indices: np.ndarray
) -> np.ndarray:
    """Return the BUNDLE records of `dense_bundles`, then of single features."""
    dense_count = len(dense_bundles)
    last_codes = np.array([bundle.bins.shape[1] - 1 for bundle in dense_bundles], np.int64)
    cell_counts = pad_bin_count(np.concatenate([last_codes, features["n_bins"][other_indices]]))
    strides = cell_counts.copy()
    strides[:dense_count] = DENSE_STRIDE
    member_counts = np.ones(len(strides), np.int64)
    member_counts[:dense_count] = [len(bundle.bins) for bundle in dense_bundles]
    member_offsets = counts_to_offsets(member_counts)
    bundles = np.empty(len(strides), BUNDLE)
    bundles["cell_offset"] = counts_to_offsets(strides)[:-1]
    bundles["cell_count"] = cell_counts
    bundles["member_start"] = member_offsets[:-1]
    bundles["member_stop"] = member_offsets[1:]
    return bundles


def _find_group_stops(costs: np.ndarray, min_group_count: int, n_threads: int) -> list[int]:
    """Split `costs` into ranges of about equal total, as many for each thread; return the stops."""
    group_count = -(-min_group_count // n_threads) * n_threads
    midpoints = np.cumsum(costs) - costs / 2
    boundaries = np.arange(1, group_count + 1) * costs.sum() / max(group_count, 1)
    return sorted(set(np.searchsorted(midpoints, boundaries).tolist()) - {0})


def _group_bundles(
    bundles: np.ndarray, dense_count: int, sparse_count: int, n_threads: int
) -> np.ndarray:
    """Return the GROUP records."""
    cell_counts = bundles["cell_count"]
    sparse_stop = dense_count + sparse_count
    sparse_costs = cell_counts[dense_count:sparse_stop]
    sparse_cells = int(sparse_costs.sum())
    sparse_stops = _find_group_stops(
        sparse_costs,
        -(-sparse_cells // MAX_SPARSE_GROUP_CELLS),
        n_threads if sparse_cells >= MIN_PARALLEL_SPARSE_CELLS else 1,
    )
    dense_costs = cell_counts[:dense_count] + BUNDLE_ROW_COST
    dense_group_count = -(-int(dense_costs.sum()) // MAX_DENSE_GROUP_COST)
    stops_by_kind = {
        DENSE: _find_group_stops(dense_costs, dense_group_count, n_threads),
        SPARSE: [dense_count + stop for stop in sparse_stops],
        HIGH_CARDINALITY: list(range(sparse_stop + 1, len(cell_counts) + 1)),
    }
    groups = []
    start = 0
    for kind, stops in stops_by_kind.items():
        for index_in_kind, stop in enumerate(stops):
            groups.append((kind, start, stop, index_in_kind, bundles["cell_offset"][start]))
            start = stop
    return np.array(groups, GROUP)


def _interleave_codes(bundles: Sequence[Bundle], row_count: int) -> np.ndarray:
    size = row_count * len(bundles)
    codes = np.empty(size + BYTE_VECTOR_WIDTH, np.uint8)
    matrix = codes[:size].reshape(row_count, len(bundles))
    for start in range(0, row_count, TRANSPOSE_BLOCK_ROWS):
        rows = slice(start, start + TRANSPOSE_BLOCK_ROWS)
        for index, bundle in enumerate(bundles):
            matrix[rows, index] = bundle.codes[rows]
    return codes


def build_bin_storage(
    layout: Layout,
    bins: BinnedRows,
    encoded_bins: sparse.csc_array | None,
    row_count: int,
    max_codes: int,
    n_threads: int,
) -> BinStorage:
    """Bundle and store the first `row_count` rows of `bins`; the others are padding."""
    features = layout.features
    columns = bins.columns[:, :row_count]
    dense_bundles, sparse_indices = _choose_dense_bundles(layout, columns, max_codes)
    wide_indices = np.flatnonzero(features["high_cardinality_index"] >= 0)
    other_indices = np.concatenate([sparse_indices, wide_indices])
    bundles = _describe_bundles(features, dense_bundles, other_indices)
    members, entries = _describe_members(features, dense_bundles, other_indices)
    dense_count = len(dense_bundles)
    groups = _group_bundles(bundles, dense_count, len(sparse_indices), n_threads)

    feature_ranges = [
        slice(sparse_indices[start - dense_count], sparse_indices[stop - dense_count - 1] + 1)
        for kind, start, stop, *_ in groups.tolist()
        if kind == SPARSE
    ]
    if encoded_bins is None:
        csr = build_csr_from_columns(features, feature_ranges, bins.columns, row_count)
    else:
        csr = build_csr_from_csc(features, feature_ranges, encoded_bins)
    cell_count = dense_count * DENSE_STRIDE + int(bundles["cell_count"][dense_count:].sum())
    exceeds_cache = (
        row_count * (dense_count + PAIR_BYTES) + cell_count * PAIR_BYTES > MAX_CACHED_BYTES
    )
    return BinStorage(
        columns=bins.columns,
        high_cardinality=bins.high_cardinality,
        csc=EMPTY_CSC_BINS if encoded_bins is None else to_csc_bins(encoded_bins),
        codes=_interleave_codes(dense_bundles, row_count),
        csr=csr,
        dense_count=dense_count,
        prefetch_distance=PREFETCH_DISTANCE if exceeds_cache else row_count,
        cell_count=cell_count,
        max_group_cells=int(np.diff(groups["cell_offset"], append=cell_count).max()),
        groups=groups,
        bundles=bundles,
        members=members,
        entries=entries,
    )
