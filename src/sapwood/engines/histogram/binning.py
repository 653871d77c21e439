"""Choosing bin edges and validation rows, and binning, for a table in one chunk or many.

Rows are selected by their index in the whole table, so no result depends on the chunk boundaries.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from sapwood.data.edges import MAX_BINS
from sapwood.data.schema import Schema
from sapwood.data.table import SparseTable, Table
from sapwood.engines.histogram.bitsets import allocate_padded
from sapwood.engines.histogram.chunks import BinnedChunk
from sapwood.engines.histogram.layout import Layout, build_layout
from sapwood.engines.histogram.shard_arrays import TRAINING_SET, VALIDATION_SET
from sapwood.engines.histogram.sparse_bins import KeyMatrix, read_sparse_keys
from sapwood.jit.arithmetic import draw_uniform
from sapwood.jit.decorators import kernel
from sapwood.model.model import Model
from sapwood.predict.predictor import Predictor
from sapwood.utils.threads import map_threads

# Limits on the sample that bin edges are computed from.
MAX_SAMPLE_ROWS = 100_000
MAX_SAMPLE_VALUES = 1 << 24
MIN_BLOCK_ROWS = 1024


class DataChunk(NamedTuple):
    """A range of the table's rows, before binning."""

    table: Table
    y: np.ndarray  # values, or class indices as floats
    weights: np.ndarray | None
    is_validation: bool = False
    offset: np.ndarray | None = None  # by row: a fixed term of the raw prediction

    def find_training_rows(self) -> np.ndarray:
        """Return the indices of the rows that training may use: those with non-zero weight."""
        if self.is_validation:
            return np.arange(0)
        return np.arange(len(self.y)) if self.weights is None else np.flatnonzero(self.weights)


class ChunkedTable(Protocol):
    """The chunks of a table, in this process or on a cluster."""

    schema: Schema
    n_threads: int  # for each chunk

    def map_chunks[Result](
        self, function: Callable[..., Result], arguments: Sequence[tuple[Any, ...]] | None = None
    ) -> list[Result]:
        """Return `function(chunk, *arguments[index])` for each chunk."""


class ChunkOffset(NamedTuple):
    """The rows that precede a chunk in the whole table."""

    stratum_counts: np.ndarray  # of training rows
    row_count: int


class DatasetStatistics(NamedTuple):
    """Statistics of the rows that training may use."""

    stratum_counts: np.ndarray  # the row count of each class; for regression, of all rows
    category_counts: dict[int, np.ndarray]  # by high-cardinality input feature
    n_rows: int  # including rows of zero weight and validation rows
    min_y: float
    max_y: float
    min_weight: float  # above zero
    max_weight: float
    stored_counts: np.ndarray | None  # by feature of a sparse table, which is always one chunk


class RowSample(NamedTuple):
    """A systematic sample of the rows that training may use."""

    keys: KeyMatrix
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray  # zeros if there is none


def _compute_chunk_statistics(chunk: DataChunk, n_classes: int) -> DatasetStatistics:
    trains_on_all_rows = chunk.weights is None and not chunk.is_validation
    rows = slice(None) if trains_on_all_rows else chunk.find_training_rows()
    y = chunk.y[rows]
    weights = np.ones(1) if chunk.weights is None else chunk.weights[rows]
    n_categories = chunk.table.schema.n_categories
    category_counts = {}
    for input_index in np.flatnonzero(n_categories > MAX_BINS).tolist():
        codes = chunk.table.read_column_keys(input_index)[rows]
        counts = np.bincount(codes[codes >= 0], minlength=n_categories[input_index])
        category_counts[input_index] = counts
    if n_classes:
        stratum_counts = np.bincount(y.astype(np.intp), minlength=n_classes)
    else:
        stratum_counts = np.array([len(y)])
    stored_counts = None
    if isinstance(chunk.table, SparseTable):
        stored_counts = np.bincount(chunk.table.values.indices, minlength=len(n_categories))
    return DatasetStatistics(
        stratum_counts,
        category_counts,
        n_rows=len(chunk.y),
        min_y=float(y.min(initial=np.inf)),
        max_y=float(y.max(initial=-np.inf)),
        min_weight=float(weights.min(initial=np.inf)),
        max_weight=float(weights.max(initial=0.0)),
        stored_counts=stored_counts,
    )


def compute_statistics(
    table: ChunkedTable, n_classes: int
) -> tuple[DatasetStatistics, list[ChunkOffset]]:
    """Return the whole table's statistics, and the offset of each chunk."""
    chunks = table.map_chunks(partial(_compute_chunk_statistics, n_classes=n_classes))
    offsets = []
    stratum_counts = np.zeros_like(chunks[0].stratum_counts)
    row_count = 0
    for chunk in chunks:
        offsets.append(ChunkOffset(stratum_counts, row_count))
        stratum_counts = stratum_counts + chunk.stratum_counts
        row_count += chunk.n_rows
    category_counts = {
        input_index: np.sum([chunk.category_counts[input_index] for chunk in chunks], axis=0)
        for input_index in chunks[0].category_counts
    }
    statistics = DatasetStatistics(
        stratum_counts,
        category_counts,
        n_rows=row_count,
        min_y=min(chunk.min_y for chunk in chunks),
        max_y=max(chunk.max_y for chunk in chunks),
        min_weight=min(chunk.min_weight for chunk in chunks),
        max_weight=max(chunk.max_weight for chunk in chunks),
        stored_counts=chunks[0].stored_counts,
    )
    return statistics, offsets


@kernel
def _mark_selected_rows(
    strata: np.ndarray, counts: np.ndarray, fraction: float, seed: int, is_selected: np.ndarray
) -> None:
    """Select one random row from each window of 1 / `fraction` consecutive rows of a stratum.

    `counts` holds the number of rows before these in each stratum, and is updated.
    """
    for row in range(len(strata)):
        stratum = strata[row]
        window = int(counts[stratum] * fraction)
        start, stop = np.ceil(window / fraction), np.ceil((window + 1) / fraction)
        selected = int(start + draw_uniform(seed + stratum, window) * (stop - start))
        is_selected[row] = counts[stratum] == selected
        counts[stratum] += 1


def _select_stratified(
    rows: np.ndarray, strata: np.ndarray, preceding_counts: np.ndarray, fraction: float, seed: int
) -> np.ndarray:
    """Return `fraction` of the `rows` of each stratum."""
    if fraction >= 1:
        return rows
    is_selected = np.empty(len(rows), np.bool_)
    _mark_selected_rows(strata, preceding_counts.copy(), fraction, seed, is_selected)
    return rows[is_selected]


def _read_dense_keys(table: Table, rows: np.ndarray, n_threads: int) -> np.ndarray:
    """Return the order keys of `rows`, stored by column."""
    keys = np.empty((len(table.schema), len(rows)), np.int64)
    block_size = table.get_block_size(MIN_BLOCK_ROWS, len(table.schema))

    def read_block(start: int) -> None:
        block = slice(start, start + block_size)
        block_rows = block if len(rows) == table.n_rows else rows[block]
        keys[:, block] = table.read_keys(block_rows).as_matrix().T

    starts = range(0, len(rows), block_size)
    map_threads(read_block, starts, min(n_threads, len(starts) // 2))
    return keys.T


def _sample_chunk(
    chunk: DataChunk,
    preceding_count: int,
    fraction: float,
    seed: int,
    is_sparse: bool,
    n_threads: int,
) -> RowSample:
    rows = chunk.find_training_rows()
    strata = np.zeros(len(rows), np.intp)
    rows = _select_stratified(rows, strata, np.array([preceding_count]), fraction, seed)
    weights = np.ones(len(rows)) if chunk.weights is None else chunk.weights[rows]
    offset = np.zeros(len(rows)) if chunk.offset is None else chunk.offset[rows]
    if is_sparse and len(rows):
        keys = read_sparse_keys(chunk.table.take_rows(rows))
        return RowSample(keys, chunk.y[rows], weights, offset)
    return RowSample(_read_dense_keys(chunk.table, rows, n_threads), chunk.y[rows], weights, offset)


def sample_rows(
    table: ChunkedTable, statistics: DatasetStatistics, offsets: list[ChunkOffset], seed: int
) -> RowSample:
    """Draw the sample that bin edges and scales are estimated from."""
    is_sparse = statistics.stored_counts is not None
    sample_size = MAX_SAMPLE_ROWS
    if not is_sparse:
        rows_in_budget = MAX_SAMPLE_VALUES // len(table.schema)
        sample_size = min(MAX_SAMPLE_ROWS, max(MAX_SAMPLE_ROWS // 20, rows_in_budget))
    fraction = sample_size / statistics.stratum_counts.sum()
    samples = table.map_chunks(
        _sample_chunk,
        [
            (int(offset.stratum_counts.sum()), fraction, seed, is_sparse, table.n_threads)
            for offset in offsets
        ],
    )
    if len(samples) == 1 or is_sparse:
        return RowSample(*samples[0])  # Dask may return a plain tuple
    return RowSample(
        np.concatenate([sample.keys.T for sample in samples], axis=1).T,
        np.concatenate([sample.y for sample in samples]),
        np.concatenate([sample.weights for sample in samples]),
        np.concatenate([sample.offset for sample in samples]),
    )


def choose_layout(
    schema: Schema,
    statistics: DatasetStatistics,
    sample_keys: KeyMatrix,
    max_bins: int,
    min_samples_leaf: int,
    n_threads: int,
) -> Layout:
    """Build the layout of the features that can be split. Sorts `sample_keys` in place."""
    input_indices = np.arange(len(schema))
    stored_counts = statistics.stored_counts
    if stored_counts is not None:
        # One child of any split has only stored entries, which rules out most features of text.
        input_indices = input_indices[stored_counts >= min(min_samples_leaf, stored_counts.max())]
    return build_layout(
        schema,
        input_indices,
        sample_keys,
        statistics.category_counts,
        max_bins,
        n_threads,
    )


class ChunkBinner(NamedTuple):
    """The settings that turn each `DataChunk` into a `BinnedChunk`."""

    layout: Layout
    validation_fraction: float
    has_validation_set: bool
    seed: int
    initial_model: Model | None  # of a warm start
    n_threads: int
    weight_scale: float  # divides the weights of the training table

    def bin_chunk(
        self, chunk: DataChunk, preceding_counts: np.ndarray, first_row_index: int
    ) -> BinnedChunk:
        """Bin a chunk and assign its rows to a set. The other arguments are its `ChunkOffset`."""
        weights = allocate_padded((2 if self.has_validation_set else 1, len(chunk.y)), np.float64)
        weights[:] = 0.0
        set_index = VALIDATION_SET if chunk.is_validation else TRAINING_SET
        weights[set_index, : len(chunk.y)] = 1.0 if chunk.weights is None else chunk.weights
        weights[TRAINING_SET] /= self.weight_scale
        if self.validation_fraction:
            rows = chunk.find_training_rows()
            is_stratified = len(preceding_counts) > 1
            strata = chunk.y[rows].astype(np.intp) if is_stratified else np.zeros_like(rows)
            validation_rows = _select_stratified(
                rows, strata, preceding_counts, self.validation_fraction, ~self.seed
            )
            weights[VALIDATION_SET, validation_rows] = weights[TRAINING_SET, validation_rows]
            weights[TRAINING_SET, validation_rows] = 0.0
        raw_predictions = None if chunk.offset is None else chunk.offset[:, None]
        if self.initial_model is not None:
            initial = Predictor(self.initial_model).predict_raw(chunk.table, self.n_threads)
            raw_predictions = initial if raw_predictions is None else initial + raw_predictions
        bins, encoded_bins = self.layout.bin_table(chunk.table, self.n_threads)
        return BinnedChunk(bins, encoded_bins, chunk.y, weights, first_row_index, raw_predictions)
