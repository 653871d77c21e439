"""Stratified k-fold splits that depend on the contents of the rows, not on their order."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sapwood.engines.exact.row_hash import shuffle_stratified


class Fold(NamedTuple):
    """The row indices of one train-test split."""

    train_rows: np.ndarray
    test_rows: np.ndarray


def assign_folds(row_keys: np.ndarray, strata: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    """Return each row's fold, round-robin over a shuffle of `row_keys` within each stratum."""
    fold_indices = np.empty(len(row_keys), np.intp)
    fold_indices[shuffle_stratified(row_keys, strata, seed)] = np.arange(len(row_keys)) % n_folds
    return fold_indices


def iter_repeated_folds(
    groups: np.ndarray, strata: np.ndarray, n_folds: int, seeds: Sequence[int]
) -> Iterator[Fold]:
    """Yield the splits of stratified group k-fold cross-validation, once for each of `seeds`.

    Only duplicates may share a group. Rows that are equal by chance need distinct groups, and must
    not be spread evenly either: the folds would be too similar and the interval too narrow.
    """
    group_keys, first_rows, group_indices = np.unique(
        groups, return_index=True, return_inverse=True
    )
    for seed in seeds:
        fold_indices = assign_folds(group_keys, strata[first_rows], n_folds, seed)[group_indices]
        for fold_index in range(n_folds):
            is_test = fold_indices == fold_index
            yield Fold(np.flatnonzero(~is_test), np.flatnonzero(is_test))
