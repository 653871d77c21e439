"""SIMD vectors, arithmetic, sorting and the heap, against NumPy."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from sapwood.jit import simd
from sapwood.jit.arithmetic import exp, log2_ratio, to_float, to_integer
from sapwood.jit.compress import compress_store, copy_padded
from sapwood.jit.decorators import inline, specialize_count
from sapwood.jit.gather import accumulate_pairs, gather, gather_by_low_halves, gather_pairs
from sapwood.jit.intrinsics import count_trailing_zeros, mask_low_bits, popcount, skip_elements
from sapwood.jit.shuffles import select_middle_cells
from sapwood.jit.sorting import allocate_heap, allocate_sort_buffers, pop_item, push_item, sort_keys

# The functions here use `numba.njit`, since the cache of `kernel` would miss an edit to this file.
pytestmark = pytest.mark.kernels


@numba.njit
def apply_lanewise_operations(left_values, right_values, results):
    left = simd.load(left_values, 0)
    right = simd.load(right_values, 0)
    simd.store(left + right - 1, results, 0, 0)
    simd.store(left * right, results, 1, 0)
    simd.store(simd.maximum(left, right), results, 2, 0)
    simd.store(simd.minimum(left, right), results, 3, 0)
    simd.store(simd.where(left > right, 7, right), results, 4, 0)
    return simd.to_bitmask(left <= right), simd.reduce_max(left), simd.reduce_min(left)


@given(st.sampled_from([np.float64, np.int64, np.uint8]), st.integers(0, 999))
def test_lanewise_operations_match_numpy(dtype, seed):
    lane_count = 64 if dtype is np.uint8 else 8
    left, right = np.random.default_rng(seed).integers(-9, 9, (2, lane_count)).astype(dtype)
    results = np.zeros((5, lane_count), dtype)
    bitmask, max_lane, min_lane = apply_lanewise_operations(left, right, results)
    expected = [
        left + right - 1,
        left * right,
        np.maximum(left, right),
        np.minimum(left, right),
        np.where(left > right, 7, right),
    ]
    np.testing.assert_array_equal(results, expected)
    assert [(bitmask >> lane) & 1 for lane in range(lane_count)] == (left <= right).tolist()
    assert (min_lane, max_lane) == (left.min(), left.max())


@numba.njit
def combine_lanes(integers, floats):
    words = simd.load(integers, 0)
    widened = simd.to_float64(simd.load(floats, 0))
    return simd.sum_lanes(words), simd.reduce_or(words), simd.sum_lanes(widened)


@given(arrays(np.int64, 8, elements=st.integers(-(2**24), 2**24)))
def test_sums_and_unions_of_lanes_match_numpy(integers):
    expected = (integers.sum(), np.bitwise_or.reduce(integers), integers.sum())
    assert combine_lanes(integers, integers.astype(np.float32)) == expected


@numba.njit
def permute_lanes(values, deinterleaved, interleaved):
    even_lanes, odd_lanes = simd.deinterleave(simd.load(values, 0), simd.load(values, 8))
    simd.store(even_lanes, deinterleaved, 0, 0)
    simd.store(odd_lanes, deinterleaved, 1, 0)
    first, second = simd.interleave(even_lanes, odd_lanes)
    simd.store(first, interleaved, 0)
    simd.store(second, interleaved, 8)


def test_interleave_inverts_deinterleave():
    values = np.arange(16.0)
    deinterleaved = np.empty((2, 8))
    interleaved = np.empty(16)
    permute_lanes(values, deinterleaved, interleaved)
    np.testing.assert_array_equal(deinterleaved, [values[::2], values[1::2]])
    np.testing.assert_array_equal(interleaved, values)


@numba.njit
def scan_and_compress(values, bitmask, prefix_sums, compressed, limit):
    simd.store(simd.prefix_sum(simd.load(values, 0)), prefix_sums, 0)
    stop = compress_store(bitmask, simd.load(values, 0), compressed, 1, limit)
    return stop, popcount(bitmask), count_trailing_zeros(bitmask), mask_low_bits(bitmask)


@given(arrays(float, 8, elements=st.integers(-99, 99)), st.integers(1, 255), st.integers(0, 8))
def test_prefix_sum_bit_counts_and_compress_store(values, bitmask, padding):
    prefix_sums = np.empty(8)
    compressed = np.full(20, 0.5)
    limit = 1 + bitmask.bit_count() + padding
    stop, bit_count, lowest_bit, low_bits = scan_and_compress(
        values, bitmask, prefix_sums, compressed, limit
    )
    selected_lanes = [lane for lane in range(8) if (bitmask >> lane) & 1]
    np.testing.assert_array_equal(prefix_sums, values.cumsum())
    assert compressed[:stop].tolist() == [0.5, *values[selected_lanes]]
    assert (compressed[limit:] == 0.5).all()
    assert stop - 1 == bit_count == len(selected_lanes)
    assert lowest_bit == selected_lanes[0]
    assert low_bits % 2**64 == 2 ** min(bitmask, 64) - 1


@numba.njit
def run_padded_copy(source, start, stop, target):
    copy_padded(source, start, stop, target, 7)


@given(st.sampled_from([np.uint32, np.float64]), st.integers(0, 20), st.integers(0, 20))
def test_copy_padded_fills_the_last_vector(dtype, start, count):
    source = np.arange(100, 100 + start + count).astype(dtype)
    target = np.zeros(32, dtype)
    run_padded_copy(source, start, start + count, target)
    padding = [7] * (8 - count % 8)
    assert np.trim_zeros(target).tolist() == [*source[start:], *padding]


@numba.njit
def look_up_lanes(table, words, indices, elements, halves):
    simd.store(gather(skip_elements(table, 2), indices, 1), elements, 0, 0)
    simd.store(gather_by_low_halves(table, words, 1), elements, 1, 0)
    first_elements, second_elements = gather_pairs(table, indices, 1)
    simd.store(first_elements, elements, 2, 0)
    simd.store(second_elements, elements, 3, 0)
    total = simd.load_pair(table, 0) & 0
    for start in (0, 8):
        low_halves, high_halves, total = accumulate_pairs(table, words, start, total)
        simd.store(low_halves, halves, 0, start)
        simd.store(high_halves, halves, 1, start)


@given(st.integers(0, 999))
def test_gathers_and_running_sums_match_numpy(seed):
    rng = np.random.default_rng(seed)
    table = rng.integers(-(2**58), 2**58, 50_003)
    indices = rng.integers(50_000, size=16).astype(np.uint32)
    words = (rng.integers(2**15, size=16) << 16 | indices).astype(np.int32)
    elements = np.empty((4, 8), np.int64)
    halves = np.empty((2, 16), np.int32)
    look_up_lanes(table, words, indices, elements, halves)
    np.testing.assert_array_equal(elements, table[indices[1:9] + np.c_[[2, 0, 0, 1]]])
    np.testing.assert_array_equal(halves.T.ravel(), table[indices].cumsum().view(np.int32))


@numba.njit
def convert_and_swap(integers, floats):
    converted_integers = to_float(simd.load(integers, 0))
    rounded_floats = to_integer(simd.load(floats, 0))
    simd.store(converted_integers, floats, 0)
    simd.store(rounded_floats, integers, 0)


@given(
    arrays(np.int64, 8), arrays(float, 8, elements=st.floats(-(2**62), 2**62) | st.floats(-9, 9))
)
def test_conversions_round_like_numpy(integers, floats):
    expected_integers = np.rint(floats).astype(np.int64).tolist()
    expected_floats = integers.astype(float).tolist()
    convert_and_swap(integers, floats)
    assert integers.tolist() == expected_integers
    assert floats.tolist() == expected_floats


@numba.njit
def compute_log_ratios(numerators, denominators, results):
    simd.store(log2_ratio(simd.load(numerators, 0), simd.load(denominators, 0)), results, 0)


@given(arrays(float, (2, 8), elements=st.floats(1e-100, 1e100) | st.floats(0.5, 2)))
def test_log2_ratio_matches_numpy(operands):
    numerators, denominators = operands
    results = np.empty(8)
    compute_log_ratios(numerators, denominators, results)
    np.testing.assert_allclose(results, np.log2(numerators / denominators), rtol=1e-15, atol=4e-16)


@numba.njit
def compute_exponentials(arguments, results):
    simd.store(exp(simd.load(arguments, 0)), results, 0)


@given(arrays(float, 8, elements=st.floats(-1000, 1000) | st.floats(-3, 3)))
def test_exp_matches_numpy_within_its_range(arguments):
    results = np.empty(8)
    compute_exponentials(arguments, results)
    np.testing.assert_allclose(results, np.exp(arguments.clip(-200, 200)), rtol=5e-14)


@numba.njit
def load_partial_vectors(codes, widened, words, middle):
    simd.store(simd.load_widened(codes, 1) << 1, widened, 0)
    simd.store(select_middle_cells(simd.load_half(words, 0), simd.load_half(words, 8)), middle, 0)


def test_widened_and_half_vectors():
    codes = np.arange(239, 256, dtype=np.uint8)
    widened = np.empty(16, np.uint16)
    middle = np.empty(4, np.int64)
    load_partial_vectors(codes, widened, np.arange(12), middle)
    assert widened.tolist() == list(range(480, 512, 2)) and middle.tolist() == [2, 3, 8, 9]


@inline
def add_count(count, totals):
    totals[count] += count


add_specialized_count = specialize_count(add_count, 3)


@numba.njit
def add_each_count(totals):
    for count in range(1, 4):
        add_specialized_count(count, totals)


def test_specialize_count_runs_one_copy_for_each_count():
    totals = np.zeros(4, np.int64)
    add_each_count(totals)
    assert totals.tolist() == [0, 1, 2, 3]


@numba.njit
def run_sort(buffers, count):
    sort_keys(buffers, count)


@given(st.sampled_from([0, 1, 2, 16, 17, 100, 5000]), st.integers(1, 64), st.integers(0, 99))
def test_sort_is_stable(count, max_key_bits, seed):
    rng = np.random.default_rng(seed)
    keys = rng.integers(-(2**63), 2**63, count) >> rng.integers(64 - max_key_bits, 64, count)
    buffers = allocate_sort_buffers(count + 1)
    buffers.keys[:count] = keys
    buffers.items[:count] = np.arange(count)
    run_sort(buffers, count)
    np.testing.assert_array_equal(buffers.items[:count], np.argsort(keys, kind="stable"))
    np.testing.assert_array_equal(buffers.keys[:count], np.sort(keys))


@numba.njit
def run_heapsort(heap, priorities, order):
    for item in range(len(order)):
        push_item(heap, item, priorities[item], item)
    for index in range(len(order)):
        order[index] = pop_item(heap, len(order) - index)


@given(arrays(float, st.integers(1, 60), elements=st.integers(0, 9)))
def test_heap_pops_the_highest_priority_then_the_lowest_item(priorities):
    order = np.empty(len(priorities), np.int64)
    run_heapsort(allocate_heap(len(order)), priorities, order)
    np.testing.assert_array_equal(order, np.argsort(-priorities, kind="stable"))
