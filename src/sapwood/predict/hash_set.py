"""Hash sets of small integers, with buckets of eight slots that one SIMD comparison searches.

All sets share one array of slots. A set's handle is `first bucket << 32 | bucket count`. Collisions
use linear probing without wraparound: a set grows so that its last bucket is never full.
"""

import numpy as np

from sapwood.jit.decorators import inline
from sapwood.jit.intrinsics import mask_low_bits, to_unsigned
from sapwood.jit.simd import VECTOR_WIDTH, load, store, to_bitmask

BUCKET_SIZE = VECTOR_WIDTH
EMPTY_SET = 1  # the handle of the first bucket, which stays empty
_EMPTY_SLOT = -1
_MAX_SLOTS_PER_MEMBER = 2 * BUCKET_SIZE
_FIBONACCI_MULTIPLIER = 0x9E3779B1


def allocate_slots(member_count: int) -> np.ndarray:
    """Allocate slots for sets of `member_count` members in total, after the bucket of EMPTY_SET."""
    slots = np.empty(BUCKET_SIZE + _MAX_SLOTS_PER_MEMBER * member_count, np.int32)
    slots[:BUCKET_SIZE] = _EMPTY_SLOT
    return slots


@inline
def _find_first_slot(handle: int, member: int) -> int:
    """Return where the probe for `member` starts: Fibonacci hashing, then multiply-shift."""
    hash_value = (member * _FIBONACCI_MULTIPLIER) & mask_low_bits(32)
    bucket_count = handle & mask_low_bits(32)
    first_bucket = handle >> 32
    return (first_bucket + ((hash_value * bucket_count) >> 32)) * BUCKET_SIZE


@inline
def create_set(slots: np.ndarray, start: int, member_count: int) -> tuple[int, int]:
    """Create an empty set at the bucket boundary `start`. Return its handle and its end."""
    bucket_count = member_count // (BUCKET_SIZE // 2) + 1  # a load factor below one half
    for bucket in range(bucket_count):
        store(_EMPTY_SLOT, slots, start + bucket * BUCKET_SIZE)
    handle = ((start // BUCKET_SIZE) << 32) | bucket_count
    return handle, start + bucket_count * BUCKET_SIZE


@inline
def insert_member(slots: np.ndarray, handle: int, stop: int, member: int) -> int:
    """Add `member` to the last set created, which ends at `stop`, and return its new end."""
    slot = _find_first_slot(handle, member)
    while slots[slot] != _EMPTY_SLOT:
        slot += 1
    slots[slot] = member
    if slot + 1 < stop:
        return stop
    store(_EMPTY_SLOT, slots, stop)
    return stop + BUCKET_SIZE


@inline
def has_member(slots: np.ndarray, handle: int, member: int) -> bool:
    """Return whether the set contains `member`. Only a full bucket takes a conditional branch."""
    start = _find_first_slot(handle, member)
    while slots[to_unsigned(start + BUCKET_SIZE - 1)] != _EMPTY_SLOT:
        if to_bitmask(load(slots, start) == member):
            break
        start += BUCKET_SIZE
    return to_bitmask(load(slots, start) == member) != 0
