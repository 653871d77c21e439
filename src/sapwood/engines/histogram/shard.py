"""The rows that one process holds while trees are grown on them."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from sapwood.criteria.losses import (
    CUSTOM,
    SOFTMAX,
    Loss,
    compute_log_sum_exp,
    sum_losses,
    sum_negative_gradients,
)
from sapwood.engines.histogram.bitsets import WORD_ROWS, allocate_partition
from sapwood.engines.histogram.bundling import MAX_CODES
from sapwood.engines.histogram.chunks import (
    BinnedChunk,
    ShardRows,
    concatenate_chunks,
    reorder_rows,
)
from sapwood.engines.histogram.config import GainCriterion
from sapwood.engines.histogram.layout import BinnedRows
from sapwood.engines.histogram.leaf_rows import add_leaf_values, sum_digit_weights, sum_leaf_rows
from sapwood.engines.histogram.partition import assign_block_to_root
from sapwood.engines.histogram.shard_arrays import COPY_COUNTS, TRAINING_SET, ShardArrays
from sapwood.engines.histogram.state import GrowerCapacity
from sapwood.engines.histogram.storage import BinStorage, build_bin_storage
from sapwood.jit.decorators import kernel
from sapwood.jit.intrinsics import to_reference
from sapwood.jit.simd import VECTOR_WIDTH, allocate_aligned, store

ROWS_ADDED_PER_TREE = 2  # to histograms, as a multiple of the table's rows
MIN_ROWS_PER_CODE = 4  # of a bundle, in an average histogram
SLICE_ROWS = 1 << 16


class ShardConfig(NamedTuple):
    """The trees that will be grown on a shard."""

    loss: Loss
    criterion: GainCriterion
    capacity: GrowerCapacity
    n_outputs: int  # raw predictions for each row
    subsample: float
    reorders_rows: bool


def prepare_rows(
    chunks: Sequence[BinnedChunk], config: ShardConfig, n_threads: int, *, owns_chunks: bool
) -> ShardRows:
    """Return the rows for a `Shard`. This may overwrite `chunks` if the caller owns them."""
    rows = concatenate_chunks(chunks, config.subsample < 1, owns_chunks)
    return reorder_rows(rows, n_threads) if config.reorders_rows else rows


def _build_bin_storage(rows: ShardRows, capacity: GrowerCapacity, n_threads: int) -> BinStorage:
    # Marginalizing a code costs about as much as adding a row, so bundles suit only larger nodes.
    rows_per_histogram = ROWS_ADDED_PER_TREE * rows.row_count / (capacity.max_nodes // 2)
    max_codes = min(MAX_CODES, int(rows_per_histogram / MIN_ROWS_PER_CODE))
    bins = BinnedRows(rows.columns, rows.high_cardinality)
    return build_bin_storage(
        capacity.layout, bins, rows.encoded_bins, rows.row_count, max_codes, n_threads
    )


def _allocate_tree_arrays(
    bins: BinStorage, capacity: GrowerCapacity, size: int, n_blocks: int
) -> dict[str, Any]:
    """Return the fields of `ShardArrays` that belong to the tree being grown."""
    word_count = size // WORD_ROWS
    cells = allocate_aligned((n_blocks, capacity.n_channels, 2 * bins.cell_count), np.int64)
    return {
        "block_offsets": (np.arange(n_blocks + 1) * word_count // n_blocks) * WORD_ROWS,
        "gradient_pairs": allocate_aligned((capacity.n_channels, 2 * size), np.int64),
        "partition": allocate_partition(word_count, n_blocks, capacity.max_nodes),
        "scatter_buffer": np.zeros(size if capacity.layout.has_sparse_input else 0, np.uint8),
        "cells": cells,
        "magnitude_sums": np.empty((n_blocks, 2)),
        "root_sums": np.empty((n_blocks, capacity.n_channels, 3), np.int64),
    }


def _build_shard_arrays(rows: ShardRows, config: ShardConfig, n_blocks: int) -> ShardArrays:
    size = len(rows.y)
    bins = _build_bin_storage(rows, config.capacity, n_blocks)
    # The larger arrays first, so that they can reuse the memory that binning has freed.
    tree_arrays = _allocate_tree_arrays(bins, config.capacity, size, n_blocks)
    raw_predictions = allocate_aligned((config.n_outputs, size), np.float64)
    raw_predictions[:] = 0.0 if rows.raw_predictions is None else rows.raw_predictions
    has_weight = rows.sample_weights[TRAINING_SET] > 0
    row_indices = rows.global_row_indices
    return ShardArrays(
        bins=bins,
        row_count=rows.row_count,
        y=rows.y,
        sample_weights=rows.sample_weights,
        weight_kind=rows.weight_kind,
        training_masks=np.packbits(has_weight, bitorder="little").view(np.int64),
        global_row_indices=np.empty(0, np.int64) if row_indices is None else row_indices,
        subsample=config.subsample,
        raw_predictions=raw_predictions,
        log_sum_exp=allocate_aligned((size if config.loss.kind == SOFTMAX else 0,), np.float64),
        custom_gradient_pairs=np.zeros((2, size if config.loss.kind == CUSTOM else 0)),
        quantization_steps=np.ones((config.n_outputs, 2)),
        **tree_arrays,
    )


def _round_up(weights: np.ndarray, step: float) -> np.ndarray:
    return np.asarray(np.ceil(weights / step) * step)


@kernel
def _write_log_sum_exp(
    raw_predictions: np.ndarray, start: int, stop: int, log_sum_exp: np.ndarray
) -> None:
    for row in range(start, stop, VECTOR_WIDTH):
        store(compute_log_sum_exp(raw_predictions, row), log_sum_exp, row)


@kernel
def _assign_rows_to_root(shard_by_value: ShardArrays) -> None:
    shard = to_reference(shard_by_value)
    for block_index in range(len(shard.cells)):
        assign_block_to_root(shard, 0, 1.0, block_index)


class Shard:
    """The rows of some binned chunks. The results of the `sum_` methods add up across shards.

    `leaves` are node indices in the latest tree. Weights are rounded up to multiples of
    `weight_step`, so that their sums are exact.
    """

    def __init__(self, rows: ShardRows, config: ShardConfig, n_blocks: int) -> None:
        self.loss = config.loss
        self.capacity = config.capacity
        self.arrays = _build_shard_arrays(rows, config, n_blocks)
        self._quantized_weights: dict[float, np.ndarray] = {}  # by `weight_step`

    def replicate(self) -> Self:
        """Return a shard of the same rows, on which another output's tree can grow meanwhile."""
        arrays = self.arrays
        replica = copy.copy(self)
        replica.arrays = arrays._replace(
            **_allocate_tree_arrays(arrays.bins, self.capacity, len(arrays.y), len(arrays.cells))
        )
        return replica

    def update_log_sum_exp(self, slice_index: int = 0, slice_count: int = 1) -> None:
        """Compute softmax's normalizer for one of `slice_count` equal slices of the rows."""
        vector_count = len(self.arrays.y) // VECTOR_WIDTH
        start = slice_index * vector_count // slice_count * VECTOR_WIDTH
        stop = (slice_index + 1) * vector_count // slice_count * VECTOR_WIDTH
        _write_log_sum_exp(self.arrays.raw_predictions, start, stop, self.arrays.log_sum_exp)

    def assign_rows_to_root(self) -> None:
        """Assign all training rows to node 0, before any tree has been grown."""
        _assign_rows_to_root(self.arrays)

    def add_baseline(self, baseline: np.ndarray) -> None:
        """Add `baseline` to every row's raw predictions."""
        self.arrays.raw_predictions[:] += baseline[:, None]

    def add_leaf_values(self, output_index: int, leaves: np.ndarray, values: np.ndarray) -> None:
        """Add each leaf's value to the raw predictions of its rows."""
        add_leaf_values(self.arrays, output_index, leaves, values)

    def _iter_training_slices(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield y and the training weights in slices, so that temporary arrays stay small."""
        for start in range(0, len(self.arrays.y), SLICE_ROWS):
            rows = slice(start, start + SLICE_ROWS)
            yield self.arrays.y[rows], self.arrays.sample_weights[TRAINING_SET, rows]

    def sum_class_weights(self, n_classes: int, weight_step: float) -> np.ndarray:
        """Return the training weight of each class."""
        sums = np.zeros(n_classes)
        for y, weights in self._iter_training_slices():
            sums += np.bincount(y.astype(np.intp), _round_up(weights, weight_step), n_classes)
        return sums

    def sum_targets(self, origin: float, weight_step: float, target_step: float) -> np.ndarray:
        """Return the training weight, and the weighted sum of `y - origin`."""
        sums = np.zeros(2)
        for y, weights in self._iter_training_slices():
            sums[0] += _round_up(weights, weight_step).sum()
            if self.arrays.weight_kind == COPY_COUNTS:  # rounded as each copy would be
                steps = np.rint((y - origin) / target_step) * weights
            else:
                steps = np.rint(weights * (y - origin) / target_step)
            sums[1] += steps.sum() * target_step
        return sums

    def _get_quantized_weights(self, weight_step: float) -> np.ndarray:
        """Return the rounded training weights from a cache, for the sums that every tree needs."""
        if weight_step not in self._quantized_weights:
            weights = self.arrays.sample_weights[TRAINING_SET]
            self._quantized_weights[weight_step] = _round_up(weights, weight_step)
        return self._quantized_weights[weight_step]

    def sum_digit_weights(
        self, leaves: np.ndarray, prefixes: np.ndarray, shift: int, weight_step: float
    ) -> np.ndarray:
        """Return one pass of a radix select: the weight of each [leaf, digit] of the residuals."""
        weights = self._get_quantized_weights(weight_step)
        return sum_digit_weights(self.arrays, leaves, weights, prefixes, shift)

    def sum_leaf_weights(self, leaves: np.ndarray, weight_step: float) -> np.ndarray:
        """Return each leaf's in-bag weight."""
        return sum_leaf_rows(self.arrays, leaves, self._get_quantized_weights(weight_step))

    def sum_losses(self) -> np.ndarray:
        """Return the weighted sum of the loss in the training set and any validation set."""
        arrays = self.arrays
        sums = np.zeros((len(arrays.sample_weights), VECTOR_WIDTH))
        sum_losses(self.loss, arrays.y, arrays.raw_predictions, arrays.sample_weights, sums)
        return sums[:, 0].copy()

    def sum_negative_gradients(self, shift: float) -> np.ndarray:
        """Return the training set's weighted negative gradient, at raw predictions plus `shift`."""
        arrays = self.arrays
        weights = arrays.sample_weights[TRAINING_SET]
        raw_predictions = arrays.raw_predictions[0]
        return np.array(
            sum_negative_gradients(self.loss, arrays.y, raw_predictions, weights, shift)
        )

    def sum_set_weights(self) -> np.ndarray:
        """Return the weight of the training set and of any validation set."""
        return np.asarray(self.arrays.sample_weights.sum(axis=1))

    def sum_squared_residuals(self, leaves: np.ndarray) -> np.ndarray:
        """Return each leaf's weighted sum of squared residuals."""
        arrays = self.arrays
        squares = arrays.sample_weights[TRAINING_SET] * (arrays.y - arrays.raw_predictions[0]) ** 2
        return sum_leaf_rows(arrays, leaves, squares)
