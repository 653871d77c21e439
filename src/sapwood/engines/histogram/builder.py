"""Adding a node's rows to the cells of their bundles: the hottest loop of boosting.

The loops are row-wise, as in XGBoost: a row's gradient pair is loaded once and added to a cell of
several bundles. Rows go in batches, whose codes are first scaled to offsets in vectors. An addition
is then three instructions: load the offset, add the 128-bit cell, and store it.
"""

from typing import NamedTuple

import numpy as np

from sapwood.engines.histogram.bitsets import ROW_BUFFER_SIZE, list_rows
from sapwood.engines.histogram.shard_arrays import ShardArrays
from sapwood.engines.histogram.storage import DENSE, DENSE_STRIDE, SPARSE, BinStorage
from sapwood.jit.decorators import Record, inline, routine, specialize_count, unroll_loop
from sapwood.jit.intrinsics import skip_elements, to_unsigned
from sapwood.jit.simd import (
    WIDENED_VECTOR_WIDTH,
    Vector,
    load_pair,
    load_widened,
    minimum,
    prefetch,
    store,
)

MAX_PASS_BUNDLES = WIDENED_VECTOR_WIDTH
BATCH_ROWS = 32


class GatherBuffers(NamedTuple):
    """One thread's list of some rows of a node, and its copy of a batch of them."""

    rows: np.ndarray
    row_count: np.ndarray  # one element: how many of `rows` are listed
    cell_offsets: np.ndarray  # [row of the batch × bundle of the pass], in words
    gradient_pairs: np.ndarray


class DenseRows(NamedTuple):
    """The arrays that a pass reads its rows from."""

    codes: np.ndarray  # from the first bundle of the pass on
    gradient_pairs: np.ndarray
    row_size: int  # in `codes`


def allocate_gather_buffers() -> GatherBuffers:
    """Allocate buffers for the widest pass."""
    return GatherBuffers(
        rows=np.empty(ROW_BUFFER_SIZE, np.uint32),
        row_count=np.zeros(1, np.int64),
        cell_offsets=np.empty(BATCH_ROWS * MAX_PASS_BUNDLES, np.uint16),
        gradient_pairs=np.empty(2 * BATCH_ROWS, np.int64),
    )


@inline
def _add_to_cell(cells: np.ndarray, offset: int, pair: Vector) -> None:
    store(load_pair(cells, offset) + pair, cells, offset)


@inline
def _add_to_bundle(index: int, cells: np.ndarray, offsets: np.ndarray, pair: Vector) -> None:
    _add_to_cell(cells, 2 * index * DENSE_STRIDE + offsets[to_unsigned(index)], pair)


# Unrolled, so that each bundle's offset is a constant in its instructions.
_add_to_bundles = unroll_loop(_add_to_bundle, MAX_PASS_BUNDLES)


@inline
def _add_batch_rows(
    width: int,
    offsets: np.ndarray,
    pairs: np.ndarray,
    cells: np.ndarray,
    source: DenseRows,
    upcoming_rows: np.ndarray,
) -> None:
    """Add a batch to `width` bundles, and meanwhile prefetch as many of `upcoming_rows`."""
    for index in range(len(pairs) // 2):
        if index < len(upcoming_rows):
            row = upcoming_rows[index]
            prefetch(source.gradient_pairs, 2 * row)
            prefetch(source.codes, row * source.row_size)
            prefetch(source.codes, row * source.row_size + width)  # a row can span two cache lines
        row_offsets = skip_elements(offsets, index * width)
        _add_to_bundles(width, cells, row_offsets, load_pair(pairs, 2 * index))


_add_batch = specialize_count(_add_batch_rows, MAX_PASS_BUNDLES)


@inline
def _load_batch(
    source: DenseRows, rows: np.ndarray, width: int, buffers: GatherBuffers
) -> np.ndarray:
    """Write the cell offsets of `rows` to `buffers`, and return their gradient pairs."""
    offsets = buffers.cell_offsets
    is_contiguous = rows[len(rows) - 1] - rows[0] == len(rows) - 1
    if is_contiguous and width == source.row_size:
        codes = skip_elements(source.codes, rows[0] * width)
        for start in range(0, len(rows) * width, WIDENED_VECTOR_WIDTH):
            store(load_widened(codes, start) << 1, offsets, start)
        return skip_elements(source.gradient_pairs, 2 * rows[0])[: 2 * len(rows)]
    pairs = buffers.gradient_pairs
    for index in range(len(rows)):
        row = rows[index]
        store(load_widened(source.codes, row * source.row_size) << 1, offsets, index * width)
        store(load_pair(source.gradient_pairs, 2 * row), pairs, 2 * index)
    return pairs[: 2 * len(rows)]


@routine
def _run_pass(
    source: DenseRows,
    rows: np.ndarray,
    width: int,
    prefetch_distance: int,
    cells: np.ndarray,
    buffers: GatherBuffers,
) -> None:
    """Add `rows` to the `width` bundles at the start of `cells`."""
    for start in range(0, len(rows), BATCH_ROWS):
        pairs = _load_batch(source, rows[start : start + BATCH_ROWS], width, buffers)
        upcoming_rows = rows[start + prefetch_distance :]
        _add_batch(width, buffers.cell_offsets, pairs, cells, source, upcoming_rows)


@inline
def _add_dense_rows(
    bins: BinStorage,
    bundle_range: tuple[int, int],
    rows: np.ndarray,
    pairs: np.ndarray,
    cells: np.ndarray,
    buffers: GatherBuffers,
) -> None:
    """Add `rows` to a range of the dense bundles, in the fewest passes of equal width."""
    start, stop = bundle_range
    if start >= stop:
        return
    pass_count = (stop - start - 1) // MAX_PASS_BUNDLES + 1
    pass_width = (stop - start - 1) // pass_count + 1
    for first in range(start, stop, pass_width):
        source = DenseRows(skip_elements(bins.codes, first), pairs, bins.dense_count)
        pass_cells = skip_elements(cells, 2 * (first - start) * DENSE_STRIDE)
        width = minimum(stop - first, pass_width)
        _run_pass(source, rows, width, bins.prefetch_distance, pass_cells, buffers)


@inline
def _add_other_rows(
    bins: BinStorage, group: Record, rows: np.ndarray, pairs: np.ndarray, cells: np.ndarray
) -> None:
    """Add `rows` to a SPARSE or HIGH_CARDINALITY group, whose first cell is that of `cells`."""
    if group.kind == SPARSE:
        offsets = bins.csr.offsets[group.index_in_kind]
        entry_cells = bins.csr.cells
        for row in rows:
            pair = load_pair(pairs, 2 * row)
            for entry in range(to_unsigned(offsets[row]), to_unsigned(offsets[row + 1])):
                _add_to_cell(cells, 2 * entry_cells[entry], pair)
    else:
        column = bins.high_cardinality[group.index_in_kind]
        for row in rows:
            _add_to_cell(cells, 2 * column[row], load_pair(pairs, 2 * row))


@routine
def add_listed_rows(
    shard: ShardArrays, groups: np.ndarray, cells: np.ndarray, buffers: GatherBuffers
) -> None:
    """Add the rows listed in `buffers` to `groups`, whose cells start `cells`."""
    bins = shard.bins
    rows = buffers.rows[: buffers.row_count[0]]
    dense_range = (groups[0].start, minimum(groups[len(groups) - 1].stop, bins.dense_count))
    for channel in range(len(cells)):
        pairs = shard.gradient_pairs[channel]
        _add_dense_rows(bins, dense_range, rows, pairs, cells[channel], buffers)
        for group in groups:
            if group.kind != DENSE:
                offset = 2 * (group.cell_offset - groups[0].cell_offset)
                _add_other_rows(bins, group, rows, pairs, skip_elements(cells[channel], offset))


@inline
def add_node_rows(
    shard: ShardArrays, node_index: int, block_index: int, buffers: GatherBuffers
) -> None:
    """Add one block's in-bag rows of a node to the block's cells."""
    position, stop = shard.partition.node_ranges[block_index, node_index]
    while position < stop:
        buffers.row_count[0], position = list_rows(shard.partition, position, stop, buffers.rows)
        add_listed_rows(shard, shard.bins.groups, shard.cells[block_index], buffers)
