"""The sums and gain bounds of every threshold of eight features, one feature in each lane.

Each row's value is a candidate threshold, and its right child is summed by comparing all pairs of
rows. That is quadratic, but it needs no sorting, no table to clear and no branch.
"""

import numpy as np

from sapwood.engines.exact.subtree.state import BYTE_MASK, MAX_ROWS, SubtreeState
from sapwood.jit.decorators import inline
from sapwood.jit.gather import gather
from sapwood.jit.intrinsics import skip_elements, to_signed, to_unsigned
from sapwood.jit.simd import (
    VECTOR_WIDTH,
    Vector,
    float32_to_bits,
    load,
    maximum,
    minimum,
    reduce_max,
    store,
    to_bitmask,
    to_float32,
    where,
)

KEY_INDEX_MASK = MAX_ROWS - 1  # the bits of a bound key that hold its index
MISSING_RIGHT_RANK = 1 << 30
ZEROS = np.zeros(VECTOR_WIDTH, np.int32)
LANE_BITS = 1 << np.arange(VECTOR_WIDTH, dtype=np.int32)


@inline
def load_lane_ranks(subtree: SubtreeState, is_sampled: bool) -> tuple[int, int]:
    """Fill `lane_ranks`. Return the bitmasks of the lanes that vary, and of those with missing.

    Unless the features are sampled, the lanes are eight adjacent slots.
    """
    ranks = subtree.ranks
    rows = subtree.rows
    lane_offsets = subtree.lane_offsets
    lane_ranks = subtree.lane_ranks
    max_ranks = load(ZEROS, 0)
    min_ranks = max_ranks + MISSING_RIGHT_RANK
    for index in range(subtree.node.row_count):
        row_ranks = skip_elements(ranks, rows[index] * VECTOR_WIDTH)
        if is_sampled:
            vector = gather(row_ranks, lane_offsets, 0)
        else:
            vector = load(row_ranks, lane_offsets[0])
        store(vector, lane_ranks, index * VECTOR_WIDTH)
        min_ranks = minimum(min_ranks, vector)
        max_ranks = maximum(max_ranks, vector)
    varying_mask = to_bitmask(min_ranks != max_ranks)
    return varying_mask, to_bitmask(min_ranks == 0) & varying_mask


@inline
def _add_if(
    total: Vector, word: int, ranks: Vector, own_ranks: Vector, is_equality: bool
) -> Vector:
    is_added = ranks == own_ranks if is_equality else ranks > own_ranks
    return total + where(is_added, word, total & 0)


@inline
def _sum_pairs(subtree: SubtreeState, word: int, is_equality: bool) -> None:
    """Fill a word's `right_sums` with the rows above each row's rank, or with those equal to it."""
    ranks = subtree.lane_ranks
    words = subtree.words[word]
    sums = subtree.right_sums[word]
    row_count = subtree.node.row_count
    for start in range(0, row_count * VECTOR_WIDTH, 4 * VECTOR_WIDTH):  # four rows share each load
        ranks_0 = load(ranks, start)
        ranks_1 = load(ranks, start + VECTOR_WIDTH)
        ranks_2 = load(ranks, start + 2 * VECTOR_WIDTH)
        ranks_3 = load(ranks, start + 3 * VECTOR_WIDTH)
        sum_0 = sum_1 = sum_2 = sum_3 = ranks_0 & 0
        for index in range(row_count):
            other_ranks = load(ranks, index * VECTOR_WIDTH)
            sum_0 = _add_if(sum_0, words[index], other_ranks, ranks_0, is_equality)
            sum_1 = _add_if(sum_1, words[index], other_ranks, ranks_1, is_equality)
            sum_2 = _add_if(sum_2, words[index], other_ranks, ranks_2, is_equality)
            sum_3 = _add_if(sum_3, words[index], other_ranks, ranks_3, is_equality)
        store(sum_0, sums, start)
        store(sum_1, sums, start + VECTOR_WIDTH)
        store(sum_2, sums, start + 2 * VECTOR_WIDTH)
        store(sum_3, sums, start + 3 * VECTOR_WIDTH)


@inline
def load_weights(subtree: SubtreeState, start: int) -> Vector:
    """Return the weights in the vector of `right_sums` at `start`."""
    return load(subtree.right_sums, 0, start) & BYTE_MASK


@inline
def load_field(subtree: SubtreeState, field_index: int, start: int) -> Vector:
    """Return a field of the vector of `right_sums` at `start`."""
    field = subtree.fields[field_index]
    return (load(subtree.right_sums, field.word, start) >> field.shift) & field.mask


@inline
def rank_categories_by_mean(subtree: SubtreeState, lane_mask: int) -> None:
    """Replace categories by their mean target, of which the best subset is a threshold."""
    is_replaced = (load(LANE_BITS, 0) & lane_mask) != 0
    _sum_pairs(subtree, 0, True)
    for start in range(0, subtree.node.row_count * VECTOR_WIDTH, VECTOR_WIDTH):
        means = to_float32(load_field(subtree, 0, start)) / to_float32(load_weights(subtree, start))
        mean_ranks = float32_to_bits(means + 1.0)  # positive floats order as their bits do
        ranks = load(subtree.lane_ranks, start)
        store(where(is_replaced, mean_ranks, ranks), subtree.lane_ranks, start)


@inline
def send_missing_right(subtree: SubtreeState, lane_mask: int) -> None:
    """Rank missing values last in the lanes of `lane_mask`, and make the other lanes constant."""
    is_kept = (load(LANE_BITS, 0) & lane_mask) != 0
    for start in range(0, subtree.node.row_count * VECTOR_WIDTH, VECTOR_WIDTH):
        ranks = load(subtree.lane_ranks, start)
        ranks = where(ranks == 0, MISSING_RIGHT_RANK, ranks)
        store(where(is_kept, ranks, 0), subtree.lane_ranks, start)


@inline
def _compute_bounds(subtree: SubtreeState, field_index: int, is_last: bool) -> Vector:
    """Add a field's term to the numerators of the bounds. With `is_last`, finish their keys."""
    node = subtree.node
    field = subtree.fields[field_index]
    weight_words = subtree.right_sums[0]
    field_words = subtree.right_sums[field.word]
    lane_ranks = subtree.lane_ranks
    numerators = subtree.numerators
    bound_keys = subtree.bound_keys
    shift, mask, total, scale = field.shift, field.mask, field.total, field.bound_scale
    node_weight = node.weight
    min_product = node.min_child_weight * (node_weight - node.min_child_weight)
    max_keys = load(ZEROS, 0)
    for index in range(node.row_count):
        start = index * VECTOR_WIDTH
        weights = to_float32(load(weight_words, start) & BYTE_MASK)
        sums = to_float32((load(field_words, start) >> shift) & mask)
        excess = sums * node_weight - weights * total
        numerator = excess * scale * excess
        if field_index:
            numerator += load(numerators, start)
        if not is_last:
            store(numerator, numerators, start)
            continue
        product = weights * (node_weight - weights)
        keys = (float32_to_bits(numerator / product) | KEY_INDEX_MASK) + (1 + index)  # rounded up
        keys = where(product >= min_product, keys, 0)
        keys = where(load(lane_ranks, start) == 0, 0, keys)
        store(keys, bound_keys, start)
        max_keys = maximum(max_keys, keys)
    return max_keys


@inline
def _apply_min_samples_leaf(subtree: SubtreeState, min_samples_leaf: int) -> None:
    """Empty the right child of each threshold that leaves either child too few rows."""
    node = subtree.node
    for start in range(0, node.row_count * VECTOR_WIDTH, VECTOR_WIDTH):
        counts = load(subtree.right_sums, node.word_count - 1, start)
        is_valid = minimum(counts, node.row_count - counts) >= min_samples_leaf
        factors = where(is_valid, 1, load(ZEROS, 0))
        store(load(subtree.right_sums, 0, start) * factors, subtree.right_sums, 0, start)


@inline
def compute_bound_keys(subtree: SubtreeState, min_samples_leaf: int) -> int:
    """Fill `right_sums` and `bound_keys`, and return the highest key.

    A key is the bits of a float32 bound on a split's gain, with its index in the lowest ones. It
    is 0 where a limit forbids the split, and where missing values would be alone on the left.
    """
    for word in range(subtree.node.word_count):
        _sum_pairs(subtree, word, False)
    if min_samples_leaf:
        _apply_min_samples_leaf(subtree, min_samples_leaf)
    last_field = subtree.node.bounded_field_count - 1
    for field_index in range(last_field):
        _compute_bounds(subtree, field_index, False)
    return to_signed(reduce_max(_compute_bounds(subtree, to_unsigned(last_field), True)))


@inline
def remove_thresholds(subtree: SubtreeState, index: int) -> tuple[int, Vector]:
    """Clear the bound keys of a row's value in each lane.

    Returns the highest remaining key, and each lane's bitmask of the rows above that value.
    """
    lane_ranks = subtree.lane_ranks
    bound_keys = subtree.bound_keys
    row_bits = subtree.row_bits
    own_ranks = load(lane_ranks, index * VECTOR_WIDTH)
    max_keys = own_ranks & 0
    right_masks = max_keys
    for other in range(subtree.node.row_count):
        start = other * VECTOR_WIDTH
        ranks = load(lane_ranks, start)
        # -1 for an equal rank. `where` would compile to a masked store, which is slow.
        keys = load(bound_keys, start) | (((ranks ^ own_ranks) - 1) >> 31)
        store(keys, bound_keys, start)
        max_keys = maximum(max_keys, keys)
        right_masks |= where(ranks > own_ranks, row_bits[other], own_ranks & 0)
    return to_signed(reduce_max(max_keys)), right_masks
