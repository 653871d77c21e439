"""A stable radix sort and a binary heap, for kernels."""

from typing import NamedTuple

import numpy as np

from sapwood.jit.decorators import inline, routine
from sapwood.jit.intrinsics import count_leading_zeros, to_signed, to_unsigned
from sapwood.jit.simd import VECTOR_WIDTH, load, maximum, minimum, store, where

_MAX_WINDOW_SIZE = 16  # of a range that `_sort_windows` finishes
_LOWEST_KEY = -(2**63)
_HIGHEST_KEY = 2**63 - 1
_MAX_BUCKET_COUNT = 2048


class SortBuffers(NamedTuple):
    """The keys to sort, the items that move with them, and scratch space."""

    keys: np.ndarray
    items: np.ndarray
    scratch_keys: np.ndarray
    scratch_items: np.ndarray
    bucket_offsets: np.ndarray
    range_stack: np.ndarray  # the start and stop of each range that is still unsorted


def allocate_sort_buffers(capacity: int) -> SortBuffers:
    """Allocate the buffers to sort up to `capacity` keys."""
    return SortBuffers(
        keys=np.empty(capacity + VECTOR_WIDTH, np.int64),
        items=np.empty(capacity + VECTOR_WIDTH, np.uint32),
        scratch_keys=np.empty(capacity + 2 * _MAX_WINDOW_SIZE + VECTOR_WIDTH, np.int64),
        scratch_items=np.empty(capacity + VECTOR_WIDTH, np.uint32),
        bucket_offsets=np.empty(_MAX_BUCKET_COUNT + 1, np.uint32),
        range_stack=np.empty(2 * (capacity // _MAX_WINDOW_SIZE + 1), np.int32),
    )


@inline
def _distribute_range(
    buffers: SortBuffers, start: int, stop: int, stack_size: int
) -> tuple[int, int]:
    """Run a counting sort on the leading bits of `keys[start:stop]`.

    Push the buckets that are too large for `_sort_windows`. Return the new `stack_size`, and the
    size of the largest other bucket that may be unsorted.
    """
    keys = buffers.keys
    items = buffers.items
    scratch_keys = buffers.scratch_keys
    scratch_items = buffers.scratch_items
    offsets = buffers.bucket_offsets

    # The digit is taken from the range's own span of keys, so that common bits cost no pass.
    min_key = max_key = keys[start]
    for index in range(to_unsigned(start), to_unsigned(stop)):
        min_key = minimum(min_key, keys[index])
        max_key = maximum(max_key, keys[index])
    if min_key == max_key:
        return stack_size, 0
    key_span = to_unsigned(max_key - min_key)
    max_bucket = minimum(stop - start, _MAX_BUCKET_COUNT - 1)
    shift = to_unsigned(maximum(count_leading_zeros(max_bucket) - count_leading_zeros(key_span), 0))
    bucket_count = to_signed(key_span >> shift) + 1

    for bucket in range(bucket_count):
        offsets[bucket] = 0
    for index in range(to_unsigned(start), to_unsigned(stop)):
        key = keys[index]
        scratch_keys[index] = key
        scratch_items[index] = items[index]
        offsets[to_unsigned(key - min_key) >> shift] += 1

    bucket_start = start
    window_size = 0
    for bucket in range(bucket_count):
        bucket_size = offsets[bucket]
        offsets[bucket] = bucket_start
        if bucket_size <= _MAX_WINDOW_SIZE:
            window_size = maximum(window_size, bucket_size)
        elif shift:
            buffers.range_stack[stack_size] = bucket_start
            buffers.range_stack[stack_size + 1] = bucket_start + bucket_size
            stack_size += 2
        bucket_start += bucket_size

    for index in range(to_unsigned(start), to_unsigned(stop)):
        key = scratch_keys[index]
        item = scratch_items[index]
        digit = to_unsigned(key - min_key) >> shift
        destination = offsets[digit]
        keys[destination] = key
        items[destination] = item
        offsets[digit] = destination + 1
    return stack_size, window_size if shift else 0


@inline
def _sort_windows(buffers: SortBuffers, count: int, window_size: int) -> None:
    """Finish a sort in which no key is `window_size` or more positions from its own.

    A key moves past the later keys that are lower and the earlier ones that are higher. Counting
    them takes no branch, where an insertion sort would mispredict one for every other key.
    """
    keys = buffers.keys
    items = buffers.items
    padded_keys = buffers.scratch_keys
    unsorted_items = buffers.scratch_items
    for index in range(0, count, VECTOR_WIDTH):
        store(load(keys, index), padded_keys, _MAX_WINDOW_SIZE + index)
        store(load(items, index), unsorted_items, index)
    for index in range(0, _MAX_WINDOW_SIZE, VECTOR_WIDTH):
        store(_LOWEST_KEY, padded_keys, index)
        store(_HIGHEST_KEY, padded_keys, _MAX_WINDOW_SIZE + count + index)
    for start in range(0, count, VECTOR_WIDTH):
        center = _MAX_WINDOW_SIZE + start
        own_keys = load(padded_keys, center)
        moves = own_keys & 0
        for distance in range(1, window_size):
            moves = where(load(padded_keys, center + distance) < own_keys, moves + 1, moves)
            moves = where(load(padded_keys, center - distance) > own_keys, moves - 1, moves)
        for lane in range(minimum(count - start, VECTOR_WIDTH)):
            destination = to_unsigned(start + lane + moves[lane])
            keys[destination] = padded_keys[to_unsigned(center + lane)]
            items[destination] = unsorted_items[to_unsigned(start + lane)]


@routine
def sort_keys(buffers: SortBuffers, count: int) -> None:
    """Sort the first `count` keys with their items. Equal keys keep their order.

    An MSD radix sort leaves only short ranges unsorted, and one last pass finishes them all.
    """
    range_stack = buffers.range_stack
    range_stack[0] = 0
    range_stack[1] = count
    stack_size, window_size = (2, 0) if count > _MAX_WINDOW_SIZE else (0, count)
    while stack_size:
        start = to_signed(range_stack[stack_size - 2])
        stop = to_signed(range_stack[stack_size - 1])
        stack_size, unsorted_size = _distribute_range(buffers, start, stop, stack_size - 2)
        window_size = maximum(window_size, unsorted_size)
    if window_size > 1:
        _sort_windows(buffers, count, window_size)


class Heap(NamedTuple):
    """A binary heap: highest priority first, then lowest item. The caller tracks its size."""

    priorities: np.ndarray
    items: np.ndarray


def allocate_heap(capacity: int) -> Heap:
    """Allocate a heap for up to `capacity` items."""
    return Heap(np.empty(capacity), np.empty(capacity, np.int64))


@inline
def _is_popped_before(heap: Heap, index: int, priority: float, item: int) -> bool:
    """Return whether the entry at `index` is popped before `item` with `priority`."""
    entry_priority = heap.priorities[index]
    return entry_priority > priority or (entry_priority == priority and heap.items[index] < item)


@inline
def _set_entry(heap: Heap, index: int, priority: float, item: int) -> None:
    heap.priorities[index] = priority
    heap.items[index] = item


@routine
def push_item(heap: Heap, size: int, priority: float, item: int) -> None:
    """Add `item` to a heap of `size` entries, and sift it up."""
    index = size
    while index:
        parent = (index - 1) >> 1
        if _is_popped_before(heap, parent, priority, item):
            break
        _set_entry(heap, index, heap.priorities[parent], heap.items[parent])
        index = parent
    _set_entry(heap, index, priority, item)


@routine
def pop_item(heap: Heap, size: int) -> int:
    """Remove and return the first item of a heap of `size` entries, and sift the last down."""
    first_item = heap.items[0]
    last_index = size - 1
    priority = heap.priorities[last_index]
    item = heap.items[last_index]
    index = 0
    while 2 * index + 1 < last_index:
        child = 2 * index + 1
        if child + 1 < last_index:  # branchless choice between the two children
            child += _is_popped_before(heap, child + 1, heap.priorities[child], heap.items[child])
        if not _is_popped_before(heap, child, priority, item):
            break
        _set_entry(heap, index, heap.priorities[child], heap.items[child])
        index = child
    _set_entry(heap, index, priority, item)
    return first_item
