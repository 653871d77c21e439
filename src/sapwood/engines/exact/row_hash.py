"""Random orders of rows that depend on the rows' contents, not on their indices."""

import numpy as np

from sapwood.data.keys import KeyBlock
from sapwood.data.table import SparseTable
from sapwood.engines.exact.trainer import TreeTrainer, WeightedSubset
from sapwood.jit.decorators import inline, kernel
from sapwood.jit.intrinsics import to_unsigned
from sapwood.jit.simd import Vector


@inline
def _mix_words(words: Vector) -> Vector:
    """Return a xorshift-multiply hash of uint64 values."""
    words = (words ^ (words >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    return words ^ (words >> np.uint64(29))


def _mix_bits(array: np.ndarray) -> np.ndarray:
    """Return a hash of each 64-bit element."""
    return np.asarray(_mix_words(array.view(np.uint64)))


@kernel
def _add_key_hashes(block: KeyBlock, multipliers: np.ndarray, hashes: np.ndarray) -> None:
    for feature in range(len(multipliers)):
        keys = block.keys[feature * block.column_step :]
        multiplier = multipliers[feature]
        for row in range(block.n_rows):
            key = keys[to_unsigned(row * block.row_step)]
            hashes[row] += _mix_words(to_unsigned(key)) * multiplier


def _rank_values(values: np.ndarray) -> np.ndarray:
    """Return dense ranks from 1, as floats."""
    return np.asarray(np.unique(values, return_inverse=True)[1] + 1.0)


def hash_rows(
    trainer: TreeTrainer,
    subset: WeightedSubset,
    by_rank: bool = True,
    feature_mask: np.ndarray | None = None,
) -> np.ndarray:
    """Return a hash of each row of `subset`: its features in `feature_mask`, targets and weight.

    Weights, and regression targets if `by_rank`, are hashed by rank so that units do not matter.
    """
    table = trainer.table
    targets = trainer.config.targets
    # A linear combination with odd multipliers, in which the implicit zeros add nothing.
    multipliers = _mix_bits(np.arange(1, len(table.schema) + 1)) | np.uint64(1)
    if feature_mask is not None:  # as if the table had only these features
        multipliers = np.where(feature_mask, multipliers[np.cumsum(feature_mask) - 1], np.uint64(0))
    if isinstance(table, SparseTable):
        matrix = table.values
        terms = _mix_bits(table.compute_entry_keys(matrix)) * multipliers[matrix.indices]
        hashes = np.diff(np.append(np.uint64(0), np.cumsum(terms))[matrix.indptr])
    else:
        hashes = np.zeros(table.n_rows, np.uint64)
        for rows in table.iter_blocks():
            _add_key_hashes(table.read_keys(rows), multipliers, hashes[rows])
    hashes = hashes[subset.indices]
    labels = targets.labels[:, subset.indices]
    values = [_rank_values(row) if by_rank else row for row in targets.values[:, subset.indices]]
    weights = np.ones(len(hashes)) if subset.weights is None else _rank_values(subset.weights)
    for column in (*labels, *values, weights):
        hashes = _mix_bits(hashes) + _mix_bits(column + 0.0)  # as float64, without -0.0
    return hashes


def shuffle_stratified(
    hashes: np.ndarray, strata: np.ndarray, seed: int, tie_hashes: np.ndarray | None = None
) -> np.ndarray:
    """Return row indices sorted by stratum and shuffled within it. Every k-th makes a fold.

    `tie_hashes` orders rows that differ although their `hashes` are equal.
    """
    keys = _mix_bits(_mix_bits(hashes + np.uint64(seed)))
    shuffled = np.argsort(keys)
    if tie_hashes is not None:  # `lexsort` is several times slower, so it gets only the tied rows
        equals_next = np.diff(keys[shuffled]) == 0
        is_tied = np.append(equals_next, False) | np.append(False, equals_next)
        tied = shuffled[is_tied]
        tie_keys = _mix_bits(tie_hashes[tied] + np.uint64(seed))
        shuffled[is_tied] = tied[np.lexsort((tied, tie_keys, keys[tied]))]
    return shuffled[np.argsort(strata[shuffled], kind="stable")]
