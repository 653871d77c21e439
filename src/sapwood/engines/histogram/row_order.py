"""Reordering a shard's rows so that similar rows are adjacent. No tree depends on the order.

A node then occupies about a third as many words of the data partition, and half as many cache
lines. The order is a Z-order curve over the features' quantiles, in which a feature gets more and
earlier bits the more of the target's variance it explains.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sapwood.data.edges import MAX_BINS
from sapwood.jit.decorators import kernel
from sapwood.utils.threads import map_threads

MIN_SORTED_ROWS = 2048
SAMPLE_ROWS = 2048
QUANTILE_BITS = 4  # the most that one feature contributes to a key
KEY_BITS = 32
INDEX_BITS = 17  # rows are sorted in segments that stay in the cache
# Sorted runs are regrouped by their index modulo 16, in bit-reversed order, so that each thread's
# block holds a part of every node.
RUN_ROWS = 128
RESIDUE_ORDER = (0, 8, 4, 12, 2, 10, 6, 14, 1, 9, 5, 13, 3, 11, 7, 15)


class KeyTables(NamedTuple):
    """The terms of a row's sort key."""

    feature_indices: np.ndarray
    terms: np.ndarray  # [position in `feature_indices`, bin]


@kernel
def _summarize_quantiles(
    columns: np.ndarray, targets: np.ndarray, quantiles: np.ndarray, sums: np.ndarray
) -> None:
    """Write each bin's quantile, and the row count and target sum of each [feature, quantile].

    `quantiles` is zero on entry, and first holds the bins' row counts.
    """
    quantile_count = sums.shape[1]
    for feature_index in range(len(columns)):
        column = columns[feature_index]
        bin_values = quantiles[feature_index]
        for row in range(len(targets)):
            bin_values[column[row]] += 1
        preceding_rows = 0
        for bin_index in range(len(bin_values)):
            row_count = bin_values[bin_index]
            center = (preceding_rows + row_count / 2) / (len(targets) + 1)
            bin_values[bin_index] = int(center * quantile_count)
            preceding_rows += row_count
        for row in range(len(targets)):
            quantile_sums = sums[feature_index, bin_values[column[row]]]
            quantile_sums[0] += 1
            quantile_sums[1] += targets[row]


def _build_key_tables(columns: np.ndarray, y: np.ndarray) -> KeyTables:
    """Choose the bits of the key from a sample of rows. Class indices count as numbers."""
    rows = slice(0, len(y), len(y) // SAMPLE_ROWS + 1)
    targets = y[rows] / (np.abs(y[rows]).max() or 1.0)
    quantiles = np.zeros((len(columns), MAX_BINS + 1), np.uint32)
    sums = np.zeros((len(columns), 1 << QUANTILE_BITS, 2))
    _summarize_quantiles(columns[:, rows].copy(), targets - targets.mean(), quantiles, sums)
    row_counts, target_sums = sums[:, :, 0], sums[:, :, 1]
    explained_deviations = np.sqrt((target_sums**2 / np.maximum(row_counts, 1)).sum(axis=1))

    # A bit is worth half the one before, and nothing unless it divides an occupied range.
    priorities = np.empty((len(columns), QUANTILE_BITS))
    for level in range(QUANTILE_BITS):
        has_rows = row_counts.reshape(len(columns), 1 << level, 2, -1).any(axis=3)
        priorities[:, level] = has_rows.all(axis=2).any(axis=1) * explained_deviations / 2**level
    bit_count = min(KEY_BITS, int(np.count_nonzero(priorities)))
    features, levels = np.divmod(np.argsort(-priorities.ravel())[:bit_count], QUANTILE_BITS)
    bits = (quantiles[features] >> (QUANTILE_BITS - 1 - levels)[:, None]) & 1
    shifts = INDEX_BITS + KEY_BITS - 1 - np.arange(bit_count)
    feature_indices, positions = np.unique(features, return_inverse=True)
    is_of_feature = np.arange(len(feature_indices))[:, None] == positions
    return KeyTables(feature_indices, is_of_feature @ (bits << shifts[:, None]))


@kernel
def _add_key_terms(columns: np.ndarray, tables: KeyTables, start: int, keys: np.ndarray) -> None:
    for position in range(len(tables.terms)):
        column = columns[tables.feature_indices[position], start:]
        terms = tables.terms[position]
        for row in range(len(keys)):
            keys[row] |= terms[column[row]]


def _regroup_runs(order: np.ndarray) -> np.ndarray:
    run_stop = len(order) // RUN_ROWS * RUN_ROWS
    runs = order[:run_stop].reshape(-1, RUN_ROWS)
    groups = [runs[first :: len(RESIDUE_ORDER)].ravel() for first in RESIDUE_ORDER]
    return np.concatenate([*groups, order[run_stop:]])


def cluster_rows(
    columns: np.ndarray,
    y: np.ndarray,
    training_weights: np.ndarray,
    arrays: Sequence[np.ndarray],
    n_threads: int,
) -> None:
    """Permute the first `len(y)` elements of each of `columns`, `y` and `arrays` alike, in place.

    Rows without training weight are kept apart from the others.
    """
    if len(y) < MIN_SORTED_ROWS or not len(columns):
        return
    tables = _build_key_tables(columns, y)

    def sort_segment(bounds: tuple[int, int]) -> None:
        rows = slice(*bounds)
        keys = (training_weights[rows] == 0).astype(np.int64) << (KEY_BITS + INDEX_BITS)
        keys |= np.arange(len(keys))
        _add_key_terms(columns, tables, rows.start, keys)
        keys.sort()
        order = _regroup_runs(keys & ((1 << INDEX_BITS) - 1))
        for array in (*columns, y, *arrays):
            array[rows] = array[rows].take(order, mode="clip")

    segment_count = (len(y) >> INDEX_BITS) + 1
    segment_size = -(-len(y) // (segment_count * RUN_ROWS)) * RUN_ROWS
    map_threads(sort_segment, list(pairwise([*range(0, len(y), segment_size), len(y)])), n_threads)
