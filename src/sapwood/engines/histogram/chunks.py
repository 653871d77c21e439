"""Joining binned chunks into the rows of a shard: padded, merged where equal, and clustered."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sapwood.data.equal_rows import RowValues, find_first_equal_rows
from sapwood.engines.histogram.bitsets import WORD_ROWS, allocate_padded
from sapwood.engines.histogram.layout import BinnedRows
from sapwood.engines.histogram.row_order import cluster_rows
from sapwood.engines.histogram.shard_arrays import (
    COPY_COUNTS,
    REAL_WEIGHTS,
    TRAINING_SET,
    UNIT_WEIGHTS,
)

MIN_ROWS_PER_DISTINCT_ROW = 2


class BinnedChunk(NamedTuple):
    """A range of the table's rows, after binning."""

    bins: BinnedRows
    encoded_bins: sparse.csc_array | None  # of the sparse features of sparse input
    y: np.ndarray
    sample_weights: np.ndarray  # [TRAINING_SET or VALIDATION_SET, row], padded
    first_row_index: int  # in the whole table
    raw_predictions: np.ndarray | None  # [row, output], the offset plus a warm start's trees


class ShardRows(NamedTuple):
    """The rows of a shard. The last axis of each array is the row, padded to whole words."""

    row_count: int  # without the padding
    weight_kind: int
    encoded_bins: sparse.csc_array | None
    columns: np.ndarray
    high_cardinality: np.ndarray
    y: np.ndarray
    sample_weights: np.ndarray
    global_row_indices: np.ndarray | None  # in the whole table, for subsampling
    raw_predictions: np.ndarray | None


def _concatenate_padded(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Concatenate along the last axis, and pad with zeros to aligned words of rows."""
    row_count = sum(array.shape[-1] for array in arrays)
    result = allocate_padded((*arrays[0].shape[:-1], row_count), arrays[0].dtype.type)
    np.concatenate(arrays, axis=-1, out=result[..., :row_count])
    return result


def concatenate_chunks(
    chunks: Sequence[BinnedChunk], needs_row_indices: bool, owns_chunks: bool
) -> ShardRows:
    """Return the chunks' rows. With `owns_chunks`, one chunk's padded arrays are not copied."""

    def join_arrays(arrays: list[np.ndarray]) -> np.ndarray:
        if owns_chunks and len(arrays) == 1 and not arrays[0].shape[1] % WORD_ROWS:
            return arrays[0]
        pairs = zip(arrays, chunks, strict=True)
        return _concatenate_padded([array[:, : len(chunk.y)] for array, chunk in pairs])

    encoded_bins = global_row_indices = raw_predictions = None
    if chunks[0].encoded_bins is not None:
        matrices = [chunk.encoded_bins for chunk in chunks]
        encoded_bins = sparse.vstack(matrices, format="csc").sorted_indices()
    if needs_row_indices:
        ranges = [chunk.first_row_index + np.arange(len(chunk.y)) for chunk in chunks]
        global_row_indices = _concatenate_padded(ranges)
    if chunks[0].raw_predictions is not None:
        initial = [np.asarray(chunk.raw_predictions).T for chunk in chunks]
        raw_predictions = _concatenate_padded(initial)
    sample_weights = join_arrays([chunk.sample_weights for chunk in chunks])
    training_weights = sample_weights[TRAINING_SET]
    has_unit_weights = ((training_weights == 0) | (training_weights == 1)).all()
    return ShardRows(
        row_count=sum(len(chunk.y) for chunk in chunks),
        weight_kind=UNIT_WEIGHTS if has_unit_weights else REAL_WEIGHTS,
        encoded_bins=encoded_bins,
        columns=join_arrays([chunk.bins.columns for chunk in chunks]),
        high_cardinality=_concatenate_padded([chunk.bins.high_cardinality for chunk in chunks]),
        y=_concatenate_padded([chunk.y for chunk in chunks]),
        sample_weights=sample_weights,
        global_row_indices=global_row_indices,
        raw_predictions=raw_predictions,
    )


def _merge_equal_rows(rows: ShardRows) -> ShardRows:
    """Return the distinct rows with their summed weights, if many repeat."""
    has_own_state = rows.global_row_indices is not None or rows.raw_predictions is not None
    if has_own_state or rows.weight_kind != UNIT_WEIGHTS or len(rows.high_cardinality):
        return rows
    # The padding repeats one row of no weight, and is merged like any other.
    values = RowValues(rows.columns.T, np.empty((0, 0), np.int64), rows.y.view(np.int64))
    first_rows = find_first_equal_rows(values, MIN_ROWS_PER_DISTINCT_ROW)
    if first_rows is None:
        return rows
    distinct_rows = np.flatnonzero(first_rows == np.arange(len(first_rows)))
    weights = np.array([np.bincount(first_rows, row)[distinct_rows] for row in rows.sample_weights])
    is_kept = weights.any(axis=0)
    kept_rows = distinct_rows[is_kept]
    return rows._replace(
        row_count=len(kept_rows),
        weight_kind=COPY_COUNTS,
        columns=_concatenate_padded([rows.columns[:, kept_rows]]),
        high_cardinality=_concatenate_padded([rows.high_cardinality[:, kept_rows]]),
        y=_concatenate_padded([rows.y[kept_rows]]),
        sample_weights=_concatenate_padded([weights[:, is_kept]]),
    )


def reorder_rows(rows: ShardRows, n_threads: int) -> ShardRows:
    """Merge and cluster the rows of dense input. This changes no tree, and overwrites `rows`."""
    if rows.encoded_bins is not None:
        return rows
    rows = _merge_equal_rows(rows)
    arrays = [*rows.high_cardinality, *rows.sample_weights]
    if rows.raw_predictions is not None:
        arrays.extend(rows.raw_predictions)
    if rows.global_row_indices is not None:
        arrays.append(rows.global_row_indices)
    training_weights = rows.sample_weights[TRAINING_SET]
    cluster_rows(rows.columns, rows.y[: rows.row_count], training_weights, arrays, n_threads)
    return rows
