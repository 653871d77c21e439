"""Finding the rows that equal an earlier one, so that an engine can merge them into weights."""

import math
from typing import NamedTuple

import numpy as np

from sapwood.jit.arithmetic import hash_splitmix64
from sapwood.jit.decorators import inline, kernel
from sapwood.jit.intrinsics import to_signed, to_unsigned

MIN_MERGED_ROWS = 8192
MIN_PROBE_REPEATS = 64
EMPTY_SLOT = -1


class RowValues(NamedTuple):
    """The integers in which equal rows agree."""

    bins: np.ndarray  # [row, feature]
    keys: np.ndarray  # [row, key_column]
    labels: np.ndarray


@inline
def _are_rows_equal(values: RowValues, first: int, second: int) -> bool:
    differences = to_signed(values.labels[first] ^ values.labels[second])
    for feature in range(values.bins.shape[1]):
        differences |= values.bins[first, feature] ^ values.bins[second, feature]
    for key_column in range(values.keys.shape[1]):
        differences |= values.keys[first, key_column] ^ values.keys[second, key_column]
    return differences == 0


@inline
def _hash_row(values: RowValues, row: int) -> int:
    word = to_unsigned(values.labels[row])
    for feature in range(values.bins.shape[1]):
        word = word * to_unsigned(257) + values.bins[row, feature]
    for key_column in range(values.keys.shape[1]):
        word = to_unsigned(hash_splitmix64(word, 0) ^ values.keys[row, key_column])
    return hash_splitmix64(word, 0)


@kernel
def _find_first_equals(
    values: RowValues, max_distinct: int, slots: np.ndarray, firsts: np.ndarray
) -> bool:
    """Fill `firsts` through a hash table. Return False on more than `max_distinct` rows."""
    slot_mask = len(slots) - 1
    distinct_count = 0
    for row in range(len(firsts)):
        slot = to_unsigned(_hash_row(values, row) & slot_mask)
        while slots[slot] != EMPTY_SLOT:
            if _are_rows_equal(values, to_unsigned(slots[slot]), to_unsigned(row)):
                break
            slot = to_unsigned((to_signed(slot) + 1) & slot_mask)
        if slots[slot] == EMPTY_SLOT:
            slots[slot] = row
            distinct_count += 1
            if distinct_count > max_distinct:
                return False
        firsts[row] = slots[slot]
    return True


def _search_rows(values: RowValues, row_count: int, max_distinct: int) -> np.ndarray | None:
    slots = np.full(2 << max_distinct.bit_length(), EMPTY_SLOT, np.int32)
    firsts = np.empty(row_count, np.intp)
    return firsts if _find_first_equals(values, max_distinct, slots, firsts) else None


def count_probed_rows(row_count: int, min_rows_per_distinct_row: int) -> int:
    """Return how many leading rows `has_many_repeats` needs, or 0 if merging would not pay."""
    if row_count < MIN_MERGED_ROWS:
        return 0
    # By the birthday bound, this many of the distinct rows repeat twice MIN_PROBE_REPEATS times.
    return math.isqrt(4 * MIN_PROBE_REPEATS * (row_count // min_rows_per_distinct_row))


def has_many_repeats(values: RowValues, probe_count: int) -> bool:
    """Return whether enough of the first `probe_count` rows repeat to search all the others."""
    max_distinct = probe_count - MIN_PROBE_REPEATS
    return probe_count > 0 and _search_rows(values, probe_count, max_distinct) is not None


def find_first_equal_rows(values: RowValues, min_rows_per_distinct_row: int) -> np.ndarray | None:
    """Return the first row that equals each row; None for few rows, or for few that repeat."""
    row_count = len(values.labels)
    if not has_many_repeats(values, count_probed_rows(row_count, min_rows_per_distinct_row)):
        return None
    return _search_rows(values, row_count, row_count // min_rows_per_distinct_row)
