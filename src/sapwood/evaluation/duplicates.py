"""Detection of duplicated rows, as opposed to rows that are equal by chance.

A duplicate in the training folds leaks the target of its original. However, a few low-cardinality
features repeat by chance, as they will in new data, and holding out all such rows together would
underestimate the score.
"""

import math
from dataclasses import replace

import numpy as np

from sapwood.data.table import Table
from sapwood.engines.exact.row_hash import hash_rows
from sapwood.engines.exact.trainer import TreeTrainer, WeightedSubset

# A table that repeats more often than this is taken to be a replicated experimental design.
MAX_TABLE_REPETITIONS = 5
# The numbers of distinct rows below which the two tests are unreliable.
MIN_ROWS_FOR_TABLE_TEST = 10
MIN_ROWS_FOR_ROW_TEST = 50
MAX_CONFLICTING_FRACTION = 0.1  # of the repeated feature vectors, those with several targets
MIN_COLLISION_RATIO = 10  # equal row pairs observed, over those expected of independent features
MAX_SAMPLED_CELLS = 1 << 20


def find_original_rows(
    trainer: TreeTrainer, subset: WeightedSubset, row_hashes: np.ndarray
) -> np.ndarray:
    """Return, for each row of `subset`, the index of the row that it duplicates, or its own."""
    order = np.argsort(row_hashes, kind="stable")
    _, run_starts, run_lengths = np.unique(row_hashes[order], return_index=True, return_counts=True)
    n_distinct = len(run_lengths)
    table_repetitions = int(np.gcd.reduce(run_lengths))  # 2 if the table is there twice
    if table_repetitions > MAX_TABLE_REPETITIONS or n_distinct < MIN_ROWS_FOR_TABLE_TEST:
        table_repetitions = 1

    # The rows, and the count of each distinct row, in one repetition of the table.
    base_rows = order[::table_repetitions]
    base_counts = run_lengths // table_repetitions
    distinct_rows = order[run_starts]
    has_duplicated_rows = (
        base_counts.max() > 1
        and n_distinct >= MIN_ROWS_FOR_ROW_TEST
        and _are_targets_consistent(trainer, subset, distinct_rows, base_counts)
        and _has_excess_collisions(trainer.table, subset.indices[base_rows], base_counts)
    )
    originals = np.empty_like(order)
    if has_duplicated_rows:
        originals[order] = distinct_rows.repeat(run_lengths)
    else:
        originals[order] = base_rows.repeat(table_repetitions)
    return originals


def _are_targets_consistent(
    trainer: TreeTrainer, subset: WeightedSubset, distinct_rows: np.ndarray, counts: np.ndarray
) -> bool:
    """Return whether rows with equal features nearly always have equal targets."""
    targets = trainer.config.targets
    no_targets = targets._replace(labels=targets.labels[:0], values=targets.values[:0])
    features_only = replace(trainer, config=trainer.config._replace(targets=no_targets))
    feature_hashes = hash_rows(features_only, subset)[distinct_rows]
    _, groups, target_counts = np.unique(feature_hashes, return_inverse=True, return_counts=True)
    n_conflicting = (target_counts > 1).sum()
    n_repeated = (np.bincount(groups, counts) > 1).sum()
    return bool(n_conflicting <= MAX_CONFLICTING_FRACTION * n_repeated)


def _has_excess_collisions(table: Table, rows: np.ndarray, counts: np.ndarray) -> bool:
    """Return whether `rows` are equal far more often than independent features would make them."""
    sample_size = max(2, MAX_SAMPLED_CELLS // len(table.schema))
    stride = math.ceil(len(rows) / sample_size)
    keys = np.sort(np.asfortranarray(table.read_keys(rows[::stride]).as_matrix()), axis=0)
    # In a sorted column, a value is equal to each earlier value of its run.
    indices = np.arange(1, len(keys))[:, None]
    run_starts = np.maximum.accumulate(np.where(keys[1:] != keys[:-1], indices, 0))
    equal_pair_counts = (indices - run_starts).sum(axis=0)
    expected_rate = np.prod(equal_pair_counts / indices.sum())
    observed_rate = counts @ (counts - 1.0) / (len(rows) * (len(rows) - 1))
    return bool(observed_rate > MIN_COLLISION_RATIO * expected_rate)
